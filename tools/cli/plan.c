/* fxq plan: the steps and the arena of one call. */
#include "bench.h"

static const option options[] = {
    {"output", SCALAR, "FILE", "a chart (.svg), or the tables (.txt or .json)",
     .writes = plain_file},
    {"batch", SCALAR, "N", "the size of a free first axis", WHOLE(1, 1000000)},
    {"cached", SCALAR, "N", "plan a decoder's next token, with N tokens in its cache",
     WHOLE(0, 100000000)},
    {"prompt", SCALAR, "N", "plan N new tokens of a decoder, with an empty cache",
     WHOLE(1, 100000000)},
    {0},
};

static const char *check(const job *j) {
    const char *path = given(j, "output");
    return !path || ends_with(path, ".svg") || ends_with(path, ".txt") || ends_with(path, ".json")
               ? NULL
               : "the output's name must end in .svg, .txt or .json";
}

static json_t *json_index(int index) {
    return index < 0 ? json_null() : json_integer(index);
}

static json_t *json_value(job *j, const fxq_plan_value *v) {
    char *type = fxq_type_text(j->model, &v->type);
    json_t *value =
        json_pack("{ss ss? sI so so}", "name", fxq_node_name(v->node), "type", type, "bytes",
                  (json_int_t)fxq_tensor_bytes(&v->type), "buffer", json_index(v->buffer), "offset",
                  v->buffer == FXQ_NO_BUFFER ? json_null() : json_integer(v->offset));
    fxq_text_free(j->ctx, type);
    return value;
}

static json_t *json_step(job *j, const fxq_plan_step *s) {
    json_t *results = json_array();
    for (int i = 0; i < s->result_count; i++)
        json_array_append_new(results, json_value(j, s->results[i]));
    return json_pack("{ss so ss so so sI si sb so so sI}", "name", fxq_node_name(s->node), "origin",
                     json_name(fxq_node_origin(s->node)), "op", fxq_node_target(s->node), "kernel",
                     json_name(s->kernel), "region", json_index(s->region), "macs",
                     (json_int_t)s->macs, "loop_depth", s->loop_depth, "runs_once", s->runs_once,
                     "results", results, "scratch", json_index(s->scratch), "live_bytes",
                     (json_int_t)s->live_bytes);
}

static json_t *json_buffer(const fxq_plan_buffer *b) {
    return json_pack("{ss so sb sI sI si si}", "name", fxq_node_name(b->node), "origin",
                     json_name(fxq_node_origin(b->node)), "is_scratch", b->is_scratch, "offset",
                     (json_int_t)b->offset, "bytes", (json_int_t)b->bytes, "first_step",
                     b->first_step, "last_step", b->last_step);
}

static void report_plan(job *j, const fxq_plan *plan) {
    json_t *steps = json_array();
    json_t *buffers = json_array();
    for (int i = 0; i < plan->step_count; i++)
        json_array_append_new(steps, json_step(j, plan->steps[i]));
    for (int i = 0; i < plan->buffer_count; i++)
        json_array_append_new(buffers, json_buffer(plan->buffers[i]));
    json_object_update_new(j->report,
                           json_pack("{sI sI so so}", "arena_bytes", (json_int_t)plan->arena_bytes,
                                     "peak_bytes", (json_int_t)plan->peak_bytes, "steps", steps,
                                     "buffers", buffers));
}

static void save_report(job *j, const char *path) {
    char *text = json_dumps(j->report, JSON_INDENT(2));
    if (text)
        fxq_save_bytes(j->ctx, path, text, strlen(text));
    else
        fail(j, "%s: out of memory", path);
    free(text);
}

static void show(job *j, const fxq_plan *plan) {
    const char *path = given(j, "output");
    const bool saves_json = path && ends_with(path, ".json");
    if (saves_json || given(j, "json"))
        report_plan(j, plan);
    if (saves_json)
        save_report(j, path);
    else if (path)
        fxq_save_plan(j->ctx, plan, path);
    if (path) {
        say(j, "%-15s%s, with at most %s live\n", "arena", scaled(j, plan->arena_bytes, "B"),
            scaled(j, plan->peak_bytes, "B"));
    } else if (!given(j, "json")) {
        say(j, "\n");
        print_text(j, fxq_plan_text(j->ctx, plan));
    }
}

static void warn_of_guessed_sizes(job *j, const int *sources) {
    if (given(j, "input") || given(j, "cached") || given(j, "prompt"))
        return;
    for (int i = 0; i < fxq_graph_input_count(j->model); i++) {
        const fxq_node *input = fxq_graph_input(j->model, i);
        const fxq_tensor *type = fxq_node_tensor(input);
        const bool is_given = !sources || sources[i] == FXQ_INPUT_GIVEN;
        for (int axis = 1; is_given && axis < type->rank; axis++) {
            if (!fxq_dim_is_constant(type->shape[axis])) {
                note(j, LOG_WARNING,
                     "input '%s' has free sizes, so this plan is for small ones; choose them with "
                     "--shape or --input",
                     fxq_node_target(input));
                return;
            }
        }
    }
}

static void run(job *j) {
    timed_state state = {0};
    const fxq_tensor *inputs = first_call(j, &state);
    if (ok(j))
        warn_of_guessed_sizes(j, state.sources);
    fxq_program *program = compile(j, j->model);
    fxq_session *session = lenient_session(j, program);
    prepare_call(j, &state, session);
    const char *source = inputs_source(j);
    const bool was_ok = ok(j);
    fxq_plan *plan = was_ok ? fxq_plan_new(session, inputs, fxq_graph_input_count(j->model)) : NULL;
    blame_file(j, was_ok, source);
    if (plan) {
        report_kernels(j, program, session);
        show(j, plan);
    }
    fxq_plan_free(plan);
    fxq_session_free(session);
    fxq_program_free(program);
}

const command plan_command = {
    "plan",
    "MODEL [--backend NAME] [-o OUT.svg|.txt|.json]",
    "Show the steps with their kernels, and the buffers in the arena",
    {options, input_options, state_options, backend_options, scheduler_options, data_options,
     machine_options, json_options},
    check,
    run,
};
