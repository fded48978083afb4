#include "state.h"
#include "vectors.h"

static const option options[] = {
    {"output", SCALAR, "OUT", "the .npz or .npy file to write", .writes = plain_file},
    {"vectors", SCALAR, "DIR", "also write each step's inputs and outputs, as test vectors",
     .writes = vector_folder},
    {"seed", SCALAR, "N", "of the random numbers that the model draws", "0", WHOLE(0, UINT32_MAX)},
    {0},
};

static const char *check(const job *j) {
    const char *path = given(j, "output");
    if (given(j, "vectors") && given(j, "state"))
        return "--vectors cannot go with --state; give the state as ordinary inputs";
    if (given(j, "vectors") && given_as_flag(j, "seed"))
        return "--vectors cannot go with --seed; each call is recorded as a first run under seed 0";
    return !given(j, "input") ? "expected --input"
           : path && !ends_with(path, ".npz") && !ends_with(path, ".npy")
               ? "the output's name must end in .npz or .npy"
               : NULL;
}

/* The results of several calls are joined along axis 0, which scalars gain. */
static void append(job *j, fxq_tensor *all, fxq_tensor part, int64_t call, const char *name) {
    if (part.rank == 0)
        part.shape[part.rank++] = 1;
    if (call == 0) {
        *all = part;
        all->shape[0] = 0;
        all->data = NULL;
    }
    if (memcmp(all->shape + 1, part.shape + 1, (size_t)(part.rank - 1) * sizeof(fxq_dim)) != 0) {
        fail(j,
             "%s: output '%s' changes shape at call %lld, so the results cannot be joined; run "
             "each file alone",
             given(j, "input"), name, (long long)call);
        return;
    }
    char *grown = realloc(all->data, fxq_tensor_bytes(all) + fxq_tensor_bytes(&part) + 1);
    if (!grown) {
        fail(j, "out of memory");
        return;
    }
    memcpy(grown + fxq_tensor_bytes(all), part.data, fxq_tensor_bytes(&part));
    all->data = grown;
    all->shape[0] += part.shape[0];
}

/* This comes after joining, since a call with one row would otherwise have lost its axis 0. */
static void squeeze(fxq_tensor *t, unsigned axes) {
    int rank = 0;
    for (int axis = 0; axis < t->rank; axis++)
        if (!(axes >> axis & 1) || t->shape[axis] != 1)
            t->shape[rank++] = t->shape[axis];
    t->rank = rank;
}

typedef struct runner {
    fxq_session *session;
    const int *sources; /* NULL without state */
    fxq_tensor *inputs;
    int *shown; /* the indices of the outputs that are not state */
    int count;
} runner;

static const fxq_tensor *run_call(job *j, const runner *r, int64_t call) {
    const int count = fxq_graph_input_count(j->model);
    const fxq_tensor *inputs = j->data->read(j->data->user, call);
    if (!inputs)
        return NULL;
    memcpy(r->inputs, inputs, (size_t)count * sizeof *inputs);
    take_out_state(j, r->sources, r->inputs, call == 0 ? r->session : NULL);
    const fxq_tensor *outputs = fxq_run(r->session, r->inputs, count);
    char place[MESSAGE_BYTES];
    snprintf(place, sizeof place, "%s: call %lld", given(j, "input"), (long long)call);
    blame_file(j, true, r->sources ? place : given(j, "input"));
    return outputs;
}

static bool is_state(const job *j, const int *sources, int output) {
    for (int i = 0; sources && i < fxq_graph_input_count(j->model); i++)
        if (sources[i] == output)
            return true;
    return false;
}

static void run_all(job *j, runner *r) {
    const size_t outputs = (size_t)fxq_graph_output_count(j->model);
    const char **names = allocate(j, outputs, sizeof *names);
    fxq_tensor *results = allocate(j, outputs, sizeof *results);
    r->shown = allocate(j, outputs, sizeof *r->shown);
    r->inputs = allocate(j, (size_t)fxq_graph_input_count(j->model), sizeof *r->inputs);
    if (!names || !results || !r->shown || !r->inputs)
        return;
    for (int i = 0; i < (int)outputs; i++) {
        names[r->count] = fxq_graph_output_name(j->model, i);
        r->shown[r->count] = i;
        r->count += !is_state(j, r->sources, i);
    }
    const bool joins = j->data->count > 1;
    for (int64_t call = 0; call < j->data->count && ok(j); call++) {
        const fxq_tensor *all = run_call(j, r, call);
        for (int i = 0; all && i < r->count; i++) {
            if (joins)
                append(j, &results[i], all[r->shown[i]], call, names[i]);
            else
                results[i] = all[r->shown[i]];
        }
    }
    for (int i = 0; i < r->count; i++)
        squeeze(&results[i], fxq_graph_squeezed_axes(j->model, r->shown[i]));
    if (given(j, "output"))
        fxq_save_arrays(j->ctx, given(j, "output"), names, results, r->count);
    for (int i = 0; i < r->count; i++) {
        if (ok(j))
            report_tensor(j, "output", "outputs", names[i], &results[i]);
        if (joins)
            free(results[i].data);
    }
}

static void run(job *j) {
    runner r = {.sources = load_model(j) ? state_sources(j) : NULL};
    if (ok(j))
        open_data(j, given(j, "input"), FXQ_DATA_BOUNDED_CALLS);
    fxq_program *program = compile(j, j->model);
    r.session = fxq_session_new(j->ctx, program,
                                &(fxq_session_options){sizeof(fxq_session_options),
                                                       number_option(j, "threads"),
                                                       .flags = FXQ_RUN_KEEP_AXES});
    fxq_session_seed(r.session, (uint64_t)real_option(j, "seed"), 0);
    keep_state(j, r.session);
    if (ok(j))
        run_all(j, &r);
    fxq_session_free(r.session);
    fxq_program_free(program);
    if (ok(j) && given(j, "vectors"))
        save_vectors(j);
}

const command run_command = {
    "run",
    "MODEL --input DATA [-o OUT.npz]",
    "Run a float or quantized model",
    {input_options, options, state_options, backend_options, scheduler_options, data_options,
     machine_options, json_options},
    check,
    run,
};
