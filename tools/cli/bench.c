#include "bench.h"

enum { DEFAULT_LIMIT_MS = 5000, MOST_CALLS = 64 };

/* Inputs that are timed in turn. */
typedef struct calls {
    const fxq_tensor *inputs[MOST_CALLS];
    int count;
    timed_state state;
} calls;

#define MOST_INPUT_BYTES 0x1p40

static const option options[] = {
    {"repeats", SCALAR, "N", "timed calls; if not given, no more than take 5 s", "100",
     WHOLE(1, 10000000)},
    {"warmup", SCALAR, "N", "calls before timing starts", "5", WHOLE(0, 10000000)},
    {"batch", SCALAR, "N", "the size of a free first axis; given samples repeat to fill it",
     WHOLE(1, 1000000)},
    {"cached", SCALAR, "N", "time a decoder's next token, with N tokens in its cache",
     WHOLE(0, 100000000)},
    {"prompt", SCALAR, "N", "time N new tokens of a decoder, with an empty cache",
     WHOLE(1, 100000000)},
    {"profile", SWITCH, NULL, "add a row for each step"},
    {"trace", SCALAR, "FILE", "write the steps' times in Chrome's trace format",
     .writes = plain_file},
    {0},
};

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *times, int count) {
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* Floats are spread over 0 to 1. Integers are 0, which is a valid index into anything. */
void generate(job *j, fxq_tensor *input) {
    input->data = allocate(j, fxq_tensor_bytes(input), 1);
    uint32_t state = 1;
    for (int64_t i = 0; input->data && input->dtype == FXQ_F32 && i < fxq_tensor_count(input);
         i++) {
        state = state * 1664525 + 1013904223;
        ((float *)input->data)[i] = (float)(state >> 8) * 0x1p-24F;
    }
}

static const fxq_tensor *declared_input(const job *j, int index) {
    return fxq_node_tensor(fxq_graph_input(j->model, index));
}

/* A batch is whatever free size an input starts with. */
static bool is_batch(const job *j, fxq_dim size) {
    for (int i = 0; !fxq_dim_is_constant(size) && i < fxq_graph_input_count(j->model); i++)
        if (declared_input(j, i)->rank > 0 && declared_input(j, i)->shape[0] == size)
            return true;
    return false;
}

/* Repeats or cuts the data, if there is any, along the axis. */
static void resize_axis(job *j, fxq_tensor *input, int axis, int64_t size) {
    const fxq_tensor old = *input;
    input->shape[axis] = size;
    if ((double)fxq_tensor_bytes(&old) * (double)size > MOST_INPUT_BYTES) {
        fail(j, "--batch %lld makes an input too large", (long long)size);
        return;
    }
    input->data = old.data ? allocate(j, fxq_tensor_bytes(input), 1) : NULL;
    if (!input->data || fxq_tensor_count(&old) == 0)
        return;
    int64_t outer = 1;
    for (int i = 0; i < axis; i++)
        outer *= old.shape[i];
    size_t bytes = fxq_tensor_bytes(&old) / (size_t)(outer * old.shape[axis]);
    for (int64_t i = 0; i < outer * size; i++) {
        int64_t from = i / size * old.shape[axis] + i % size % old.shape[axis];
        memcpy((char *)input->data + (size_t)i * bytes, (char *)old.data + (size_t)from * bytes,
               bytes);
    }
}

static void set_batch(job *j, fxq_tensor *inputs, int batch) {
    bool found = false;
    for (int i = 0; i < fxq_graph_input_count(j->model); i++) {
        const fxq_tensor *declared = declared_input(j, i);
        found = found || (i == 0 && declared->rank > 0 && declared->shape[0] == batch);
        for (int axis = 0; axis < declared->rank && declared->rank == inputs[i].rank; axis++) {
            if (is_batch(j, declared->shape[axis])) {
                resize_axis(j, &inputs[i], axis, batch);
                found = true;
            }
        }
    }
    if (!found)
        fail(j, "%s: --batch %d needs an input whose first axis is free", j->model_path, batch);
}

/* Whether the session supplies the input. A mask from --input would not grow with the cache. */
static bool is_supplied(const int *sources, int index) {
    return sources && sources[index] != FXQ_INPUT_GIVEN;
}

/* A copy that outlasts the next read, at the chosen batch size. */
static const fxq_tensor *own_inputs(job *j, const fxq_tensor *read, const int *sources) {
    int count = read ? fxq_graph_input_count(j->model) : 0;
    fxq_tensor *inputs = allocate(j, (size_t)count, sizeof *inputs);
    if (!read || !inputs)
        return NULL;
    for (int i = 0; i < count; i++) {
        if (is_supplied(sources, i))
            continue;
        inputs[i] = read[i];
        inputs[i].data = j->data ? allocate(j, fxq_tensor_bytes(&read[i]), 1) : NULL;
        if (inputs[i].data && read[i].data)
            memcpy(inputs[i].data, read[i].data, fxq_tensor_bytes(&read[i]));
    }
    if (given(j, "batch"))
        set_batch(j, inputs, number_option(j, "batch"));
    for (int i = 0; !j->data && i < count && ok(j); i++)
        if (!is_supplied(sources, i))
            generate(j, &inputs[i]);
    return inputs;
}

/* Made-up inputs cannot be expected to pass what the model asserts of its values. */
static void drop_checks_of_values(job *j) {
    bool reads_sizes = false;
    for (fxq_node *n = fxq_graph_first(j->model); n; n = fxq_node_next(n)) {
        reads_sizes = reads_sizes || fxq_node_is_call(n, "read_sizes");
        if (fxq_node_is_call(n, "check") && (reads_sizes || fxq_node_arg(n, 0)))
            fxq_node_erase(n);
    }
}

static bool times_tokens(const job *j) {
    return given(j, "cached") || given(j, "prompt");
}

const fxq_tensor *first_call(job *j, timed_state *t) {
    const fxq_tensor *inputs = NULL;
    t->sources = load_model(j) ? state_sources(j) : NULL;
    if (ok(j) && (given(j, "input") || !times_tokens(j)))
        inputs = own_inputs(j, first_inputs(j, given(j, "input"), FXQ_DATA_CALLS), t->sources);
    if (ok(j) && times_tokens(j))
        inputs = token_call(j, t, inputs);
    for (int i = 0; ok(j) && i < fxq_graph_input_count(j->model); i++)
        if (!is_supplied(t->sources, i))
            report_tensor(j, "input", "inputs", fxq_node_target(fxq_graph_input(j->model, i)),
                          &inputs[i]);
    if (ok(j) && !j->data)
        drop_checks_of_values(j);
    return inputs;
}

const char *inputs_source(job *j) {
    return given(j, "input") ? given(j, "input")
                             : formatted(j, "%s, on generated inputs (see --input)", j->model_path);
}

static calls make_calls(job *j) {
    calls c = {.count = 1};
    c.inputs[0] = first_call(j, &c.state);
    for (; ok(j) && j->data && !times_tokens(j) && c.count < j->data->count && c.count < MOST_CALLS;
         c.count++)
        c.inputs[c.count] = own_inputs(j, j->data->read(j->data->user, c.count), c.state.sources);
    return c;
}

static int64_t samples_per_call(const job *j, const fxq_tensor *inputs) {
    for (int i = 0; inputs && i < fxq_graph_input_count(j->model); i++)
        if (inputs[i].rank > 0 && is_batch(j, declared_input(j, i)->shape[0]))
            return inputs[i].shape[0];
    return given(j, "batch") ? number_option(j, "batch") : 1;
}

static void report_times(job *j, double *times, int count, double total, double samples) {
    double middle = median(times, count);
    double p90 = times[(count * 90 - 1) / 100];
    double p99 = times[(count * 99 - 1) / 100];
    double rate = total > 0 ? 1e3 * samples / total : 0;
    say(j, "%-15s%.3f ms median, %.3f ms least, over %d calls\n", "latency", middle, times[0],
        count);
    say(j, "%-15s%.3f ms at the 90th, %.3f ms at the 99th\n", "percentiles", p90, p99);
    say(j, "%-15s%.1f samples a second\n", "throughput", rate);
    json_object_update_new(j->report, json_pack("{sf sf sf sf sf si}", "median_ms", middle,
                                                "min_ms", times[0], "p90_ms", p90, "p99_ms", p99,
                                                "samples_per_second", rate, "repeats", count));
}

/* Gives the number of timed calls. */
static int time_calls(job *j, fxq_session *session, calls *c) {
    int input_count = fxq_graph_input_count(j->model);
    int repeats = number_option(j, "repeats");
    const char *source = inputs_source(j);
    double *times = allocate(j, (size_t)repeats, sizeof *times);
    int warmup = number_option(j, "warmup");
    for (int i = 0; i < warmup; i++) {
        prepare_call(j, &c->state, session);
        fxq_run(session, c->inputs[i % c->count], input_count);
    }
    int count = 0;
    double samples = 0;
    double total = 0;
    for (; times && ok(j) && count < repeats && (given(j, "repeats") || total < DEFAULT_LIMIT_MS);
         count++) {
        const fxq_tensor *inputs = c->inputs[(warmup + count) % c->count];
        samples += (double)samples_per_call(j, inputs);
        prepare_call(j, &c->state, session);
        double start = now_ms();
        fxq_run(session, inputs, input_count);
        times[count] = now_ms() - start;
        total += times[count];
    }
    blame_file(j, times != NULL, source);
    if (!times || !ok(j))
        return 0;
    report_times(j, times, count, total, samples);
    if (c->state.tokens) {
        const double rate = total > 0 ? 1e3 * samples * c->state.tokens / total : 0;
        say(j, "%-15s%.1f a second, %d new after %d cached\n", "tokens", rate, c->state.tokens,
            c->state.cached);
        json_object_update_new(j->report,
                               json_pack("{sf si si}", "tokens_per_second", rate, "tokens",
                                         c->state.tokens, "cached", c->state.cached));
    }
    return count;
}

void report_kernels(job *j, const fxq_program *program, const fxq_session *session) {
    int threads = fxq_session_threads(session);
    say(j, "%-15s%s, %d thread%s\n", "kernels", fxq_program_isa(program), threads,
        threads == 1 ? "" : "s");
    json_object_update_new(
        j->report, json_pack("{ss si}", "isa", fxq_program_isa(program), "threads", threads));
}

static void report_setting(job *j, const fxq_program *program, const fxq_session *session) {
    int64_t arena_bytes = (int64_t)fxq_session_arena_bytes(session);
    report_kernels(j, program, session);
    say(j, "%-15s%s\n", "arena", scaled(j, arena_bytes, "B"));
    json_object_set_new(j->report, "arena_bytes", json_integer(arena_bytes));
}

/* Generated inputs may be outside the model's domain. */
fxq_session *lenient_session(job *j, const fxq_program *program) {
    fxq_session *session = fxq_session_new(j->ctx, program,
                                           &(fxq_session_options){sizeof(fxq_session_options),
                                                                  number_option(j, "threads"),
                                                                  .flags = FXQ_RUN_ALLOW_NAN});
    keep_state(j, session);
    return session;
}

static void run(job *j) {
    calls c = make_calls(j);
    fxq_program *program = compile(j, j->model);
    fxq_session *session = lenient_session(j, program);
    int timed = ok(j) ? time_calls(j, session, &c) : 0;
    if (timed)
        report_setting(j, program, session);
    fxq_session_free(session);
    if (timed && (given(j, "profile") || given(j, "trace")))
        profile_steps(j, program, &c.state, c.inputs[0], timed);
    fxq_program_free(program);
}

const command bench_command = {
    "bench",
    "MODEL [--input DATA] [--repeats N]",
    "Time one call of a model, after warming up",
    {input_options, options, state_options, backend_options, scheduler_options, data_options,
     machine_options, json_options},
    NULL,
    run,
};
