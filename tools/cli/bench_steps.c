/* The time of each step: as a table, and as a trace. */
#include "bench.h"

enum { MOST_PROFILED_CALLS = 100, MOST_TRACED_CALLS = 10, MOST_OPS_TO_CODES = 4 };

typedef struct profile_row {
    fxq_step step;
    fxq_tensor result;
    double *times; /* by call */
} profile_row;

typedef struct profile {
    profile_row *rows; /* NULL while the steps are being counted */
    int step_count, calls;
    double last_ms;
    bool records; /* false in the calls that fill a cache */
} profile;

static void record_step(void *user, const fxq_step *step) {
    profile *p = user;
    if (!p->rows && step->index >= p->step_count)
        p->step_count = step->index + 1;
    if (p->rows && p->records && step->index < p->step_count) {
        profile_row *row = &p->rows[step->index];
        row->times[p->calls] = now_ms() - p->last_ms;
        row->step = *step;
        row->result = *step->result;
    }
    p->last_ms = now_ms();
}

static const char *label_of(const fxq_node *n) {
    return *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n);
}

static bool is_dequantized(const fxq_node *n) {
    for (int i = 0; n && i < MOST_OPS_TO_CODES; i++) {
        if (fxq_node_is_call(n, "dequantize"))
            return true;
        n = fxq_node_is_call(n, "reshape") || fxq_node_is_call(n, "transpose") ? fxq_node_arg(n, 0)
                                                                               : NULL;
    }
    return false;
}

/* From the label of each of the model's products, to why it would run in float. NULL if the model
 * is not quantized. */
static json_t *reasons_by_layer(const fxq_graph *model) {
    json_t *reasons = json_object();
    bool quantized = false;
    for (const fxq_node *n = fxq_graph_first(model); n; n = fxq_node_next(n)) {
        quantized = quantized || fxq_node_is_call(n, "dequantize");
        if (!fxq_node_is_call(n, "conv") && !fxq_node_is_call(n, "linear") &&
            !fxq_node_is_call(n, "conv_transpose") && !fxq_node_is_call(n, "matmul"))
            continue;
        const char *reason = !is_dequantized(fxq_node_arg(n, 1))   ? "its weight is not quantized"
                             : !is_dequantized(fxq_node_arg(n, 0)) ? "only its weight is quantized"
                                                                   : "its scales fit no int8 op";
        json_object_set_new_nocheck(reasons, label_of(n), json_string(reason));
    }
    if (quantized)
        return reasons;
    json_decref(reasons);
    return NULL;
}

/* NULL for a step on codes, for one that converts, and for a view, which computes nothing. */
static const char *why_float(const profile_row *row, const json_t *reasons) {
    const fxq_node *n = row->step.node;
    if (!reasons || row->result.dtype != FXQ_F32 || fxq_node_is_call(n, "qconv") ||
        fxq_node_is_call(n, "qconv_transpose") || fxq_node_is_call(n, "qlinear") ||
        fxq_node_is_call(n, "dequantize") || strcmp(row->step.kernel, "view") == 0)
        return NULL;
    if (strstr(row->step.kernel, "-int8"))
        return NULL;
    if (fxq_node_is_call(n, "attention"))
        return "it was excluded, has few queries, or cost accuracy";
    if (strcmp(row->step.kernel, "recurrent") == 0)
        return "it was excluded, is narrow, or cost accuracy";
    if (fxq_node_is_call(n, "matmul"))
        return "multiplies two activations";
    const char *known = json_string_value(json_object_get(reasons, label_of(n)));
    if (row->step.macs && known)
        return known;
    return row->step.macs ? "has no int8 form"
           : is_dequantized(fxq_node_arg(n, 0))
               ? "its result is not quantized, or it has no int8 form"
               : "its input is not quantized";
}

static void report_step(job *j, const profile *p, const profile_row *row, const json_t *reasons,
                        json_t *steps) {
    const fxq_node *n = row->step.node;
    double ms = median(row->times, p->calls);
    const char *why = why_float(row, reasons);
    char *type = fxq_type_text(j->model, &row->result);
    char rate[32] = "";
    if (row->step.macs && ms > 0)
        snprintf(rate, sizeof rate, "%.1f", (double)row->step.macs / ms / 1e6);
    say(j, "%9.4f %8s  %-17s%-17s%-25s%s%s%s\n", ms, rate, fxq_node_target(n), row->step.kernel,
        type ? type : "", label_of(n), why ? "  float: " : "", why ? why : "");
    json_array_append_new(
        steps, json_pack("{so ss ss sf sf sI ss?}", "name", json_name(label_of(n)), "op",
                         fxq_node_target(n), "kernel", row->step.kernel, "median_ms", ms, "min_ms",
                         row->times[0], "macs", (json_int_t)row->step.macs, "why_float", why));
    fxq_text_free(j->ctx, type);
}

static void report_steps(job *j, const profile *p) {
    json_t *steps = json_array();
    json_t *reasons = reasons_by_layer(j->model);
    say(j, "\n%9s %8s  %-17s%-17s%-25s%s\n", "ms", "GMAC/s", "op", "kernel", "result", "from");
    for (int i = 0; i < p->step_count && ok(j); i++)
        if (p->rows[i].step.node)
            report_step(j, p, &p->rows[i], reasons, steps);
    json_object_set_new(j->report, "steps", steps);
    json_decref(reasons);
}

/* A "complete" event, in microseconds. */
static json_t *trace_event(json_t *name, const char *category, double start_ms, double ms) {
    return json_pack("{so ss ss sf sf si si}", "name", name, "cat", category, "ph", "X", "ts",
                     1e3 * start_ms, "dur", 1e3 * ms, "pid", 1, "tid", 1);
}

/* The steps lie end to end, which leaves out the time that recording them took. */
static void write_trace(job *j, const profile *p, const char *path) {
    json_t *events = json_array();
    double now = 0;
    for (int call = 0; call < p->calls && call < MOST_TRACED_CALLS; call++) {
        double start = now;
        for (const profile_row *row = p->rows; row < p->rows + p->step_count; row++) {
            if (!row->step.node)
                continue;
            json_t *event = trace_event(json_name(label_of(row->step.node)),
                                        fxq_node_target(row->step.node), now, row->times[call]);
            json_object_set_new(event, "args",
                                json_pack("{ss sI}", "kernel", row->step.kernel, "macs",
                                          (json_int_t)row->step.macs));
            json_array_append_new(events, event);
            now += row->times[call];
        }
        json_array_append_new(events, trace_event(json_string("call"), "call", start, now - start));
    }
    json_t *trace = json_pack("{so ss}", "traceEvents", events, "displayTimeUnit", "ms");
    char *text = json_dumps(trace, JSON_COMPACT);
    if (text)
        fxq_save_bytes(j->ctx, path, text, strlen(text));
    else
        fail(j, "out of memory");
    free(text);
    json_decref(trace);
}

void profile_steps(job *j, const fxq_program *program, timed_state *t, const fxq_tensor *inputs,
                   int calls) {
    profile p = {0};
    int input_count = fxq_graph_input_count(j->model);
    fxq_session *session = fxq_session_new(j->ctx, program,
                                           &(fxq_session_options){sizeof(fxq_session_options),
                                                                  number_option(j, "threads"), &p,
                                                                  record_step, FXQ_RUN_ALLOW_NAN});
    keep_state(j, session);
    prepare_call(j, t, session);
    fxq_run(session, inputs, input_count);
    calls = calls < MOST_PROFILED_CALLS ? calls : MOST_PROFILED_CALLS;
    double *times = allocate(j, (size_t)p.step_count, (size_t)calls * sizeof *times);
    p.rows = allocate(j, (size_t)p.step_count, sizeof *p.rows);
    for (int i = 0; p.rows && i < p.step_count; i++)
        p.rows[i].times = times + (size_t)i * (size_t)calls;
    for (; p.calls < calls && ok(j); p.calls++) {
        prepare_call(j, t, session);
        p.records = true;
        p.last_ms = now_ms();
        fxq_run(session, inputs, input_count);
        p.records = false;
    }
    if (p.rows && ok(j) && given(j, "trace"))
        write_trace(j, &p, given(j, "trace"));
    if (p.rows && ok(j) && given(j, "profile"))
        report_steps(j, &p);
    fxq_session_free(session);
}
