#include "cli.h"

enum { DEFAULT_LIMIT_MS = 5000, MOST_PROFILED_CALLS = 100 };

static const option options[] = {
    {"repeats", SCALAR, "N", "timed calls; if not given, no more than take 5 s", "100",
     WHOLE(1, 10000000)},
    {"warmup", SCALAR, "N", "calls before timing starts", "5", WHOLE(0, 10000000)},
    {"profile", SWITCH, NULL, "add a row for each step"},
    {0},
};

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the times. */
static double median(double *times, int count) {
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* Floats are spread over 0 to 1. Integers are 0, which is a valid index into anything. */
static void generate(job *j, fxq_tensor *input) {
    input->data = allocate(j, fxq_tensor_bytes(input), 1);
    uint32_t state = 1;
    for (int64_t i = 0; input->data && input->dtype == FXQ_F32 && i < fxq_tensor_count(input);
         i++) {
        state = state * 1664525 + 1013904223;
        ((float *)input->data)[i] = (float)(state >> 8) * 0x1p-24F;
    }
}

/* Gives the number of timed calls. */
static int time_calls(job *j, fxq_session *session, const fxq_tensor *inputs) {
    int input_count = fxq_graph_input_count(j->model);
    int repeats = number_option(j, "repeats");
    double *times = allocate(j, (size_t)repeats, sizeof *times);
    for (int i = number_option(j, "warmup"); i > 0; i--)
        fxq_run(session, inputs, input_count);
    int count = 0;
    for (double total = 0;
         times && count < repeats && (given(j, "repeats") || total < DEFAULT_LIMIT_MS); count++) {
        double start = now_ms();
        fxq_run(session, inputs, input_count);
        times[count] = now_ms() - start;
        total += times[count];
    }
    blame_file(j, times != NULL, given(j, "input") ? given(j, "input") : j->model_path);
    if (!times || !ok(j))
        return 0;
    double middle = median(times, count);
    double p99 = times[(count * 99 - 1) / 100];
    say(j, "%-15s%.3f ms median, %.3f ms least, %.3f ms at the 99th percentile, over %d calls\n",
        "latency", middle, times[0], p99, count);
    json_object_update_new(j->report, json_pack("{sf sf sf si}", "median_ms", middle, "min_ms",
                                                times[0], "p99_ms", p99, "repeats", count));
    return count;
}

typedef struct profile_row {
    fxq_step step;
    fxq_tensor result;
    double times[MOST_PROFILED_CALLS];
} profile_row;

typedef struct profile {
    profile_row *rows; /* NULL while the steps are being counted */
    int step_count, call;
    double last_ms;
} profile;

static void record_step(void *user, const fxq_step *step) {
    profile *p = user;
    p->step_count = p->rows ? p->step_count : step->index + 1;
    if (p->rows) {
        profile_row *row = &p->rows[step->index];
        row->times[p->call] = now_ms() - p->last_ms;
        row->step = *step;
        row->result = *step->result;
    }
    p->last_ms = now_ms();
}

static void report_step(job *j, profile_row *row, int calls, json_t *steps) {
    const fxq_node *n = row->step.node;
    const char *name = *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n);
    double ms = median(row->times, calls);
    char *type = fxq_type_text(j->model, &row->result);
    char rate[32] = "";
    if (row->step.macs && ms > 0)
        snprintf(rate, sizeof rate, "%.1f", (double)row->step.macs / ms / 1e6);
    say(j, "%9.4f %8s  %-17s%-17s%-25s%s\n", ms, rate, fxq_node_target(n), row->step.kernel,
        type ? type : "", name);
    json_array_append_new(steps, json_pack("{so ss ss sf sI}", "name", json_name(name), "op",
                                           fxq_node_target(n), "kernel", row->step.kernel,
                                           "median_ms", ms, "macs", (json_int_t)row->step.macs));
    fxq_text_free(j->ctx, type);
}

static void profile_steps(job *j, const fxq_program *program, const fxq_tensor *inputs, int calls) {
    profile p = {0};
    fxq_session *session =
        fxq_session_new(j->ctx, program,
                        &(fxq_session_options){sizeof(fxq_session_options),
                                               number_option(j, "threads"), &p, record_step});
    fxq_run(session, inputs, fxq_graph_input_count(j->model));
    p.rows = allocate(j, (size_t)p.step_count, sizeof *p.rows);
    for (; p.call < calls && p.call < MOST_PROFILED_CALLS; p.call++) {
        p.last_ms = now_ms();
        fxq_run(session, inputs, fxq_graph_input_count(j->model));
    }
    json_t *steps = json_array();
    say(j, "\n%9s %8s  %-17s%-17s%-25s%s\n", "ms", "GMAC/s", "op", "kernel", "result", "from");
    for (int i = 0; i < p.step_count && ok(j); i++)
        report_step(j, &p.rows[i], p.call, steps);
    json_object_set_new(j->report, "steps", steps);
    fxq_session_free(session);
}

static void report_setting(job *j, const fxq_program *program, const fxq_session *session) {
    int threads = fxq_session_threads(session);
    int64_t arena_bytes = (int64_t)fxq_session_arena_bytes(session);
    say(j, "%-15s%s, %d thread%s\n", "kernels", fxq_program_isa(program), threads,
        threads == 1 ? "" : "s");
    say(j, "%-15s%s\n", "arena", scaled(j, arena_bytes, "B"));
    json_object_update_new(j->report,
                           json_pack("{ss si sI}", "isa", fxq_program_isa(program), "threads",
                                     threads, "arena_bytes", (json_int_t)arena_bytes));
}

static void run(job *j) {
    fxq_tensor *inputs =
        load_model(j) ? (fxq_tensor *)first_inputs(j, given(j, "input"), FXQ_DATA_CALLS) : NULL;
    for (int i = 0; inputs && i < fxq_graph_input_count(j->model); i++) {
        if (!given(j, "input"))
            generate(j, &inputs[i]);
        report_tensor(j, "input", "inputs", fxq_node_target(fxq_graph_input(j->model, i)),
                      &inputs[i]);
    }
    fxq_program *program = compile(j, j->model);
    fxq_session *session = new_session(j, program);
    int calls = session ? time_calls(j, session, inputs) : 0;
    if (calls)
        report_setting(j, program, session);
    fxq_session_free(session);
    if (calls && given(j, "profile"))
        profile_steps(j, program, inputs, calls);
    fxq_program_free(program);
}

const command bench_command = {
    "bench",
    "MODEL [--input DATA] [--repeats N]",
    "Time one call of a model, after warming up",
    {input_options, options, backend_options, data_options, machine_options, json_options},
    NULL,
    run,
};
