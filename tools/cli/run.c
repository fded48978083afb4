#include "cli.h"

static const option options[] = {
    {"output", SCALAR, "OUT", "the .npz or .npy file to write", .writes = plain_file},
    {0},
};

static const char *check(const job *j) {
    const char *path = given(j, "output");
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

static const fxq_tensor *run_call(job *j, fxq_session *session, int64_t call) {
    const fxq_tensor *inputs = j->data->read(j->data->user, call);
    const fxq_tensor *outputs = fxq_run(session, inputs, fxq_graph_input_count(j->model));
    blame_file(j, inputs != NULL, given(j, "input"));
    return outputs;
}

static void run_all(job *j, fxq_session *session) {
    int count = fxq_graph_output_count(j->model);
    const char **names = allocate(j, (size_t)count, sizeof *names);
    fxq_tensor *joined = allocate(j, (size_t)count, sizeof *joined);
    if (!names || !joined)
        return;
    for (int i = 0; i < count; i++)
        names[i] = fxq_graph_output_name(j->model, i);
    const fxq_tensor *results = j->data->count == 1 ? run_call(j, session, 0) : joined;
    for (int64_t call = 0; results == joined && call < j->data->count && ok(j); call++) {
        const fxq_tensor *outputs = run_call(j, session, call);
        for (int i = 0; outputs && i < count; i++)
            append(j, &joined[i], outputs[i], call, names[i]);
    }
    if (given(j, "output"))
        fxq_save_arrays(j->ctx, given(j, "output"), names, results, count);
    for (int i = 0; i < count; i++) {
        if (ok(j))
            report_tensor(j, "output", "outputs", names[i], &results[i]);
        free(joined[i].data);
    }
}

static void run(job *j) {
    if (load_model(j))
        open_data(j, given(j, "input"), FXQ_DATA_BOUNDED_CALLS);
    fxq_program *program = compile(j, j->model);
    fxq_session *session = new_session(j, program);
    if (session)
        run_all(j, session);
    fxq_session_free(session);
    fxq_program_free(program);
}

const command run_command = {
    "run",
    "MODEL --input DATA [-o OUT.npz]",
    "Run a float or quantized model",
    {input_options, options, backend_options, scheduler_options, data_options, machine_options,
     json_options},
    check,
    run,
};
