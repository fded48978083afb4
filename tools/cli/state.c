#include "state.h"

const option state_options[] = {
    STATE_OPTION,
    {"cache-limit", SCALAR, "N", "the most rows that state may grow to", WHOLE(1, 2000000000)},
    {0},
};

const fxq_state_options *state_options_of(job *j) {
    if (!given(j, "state") && !given(j, "cached") && !given(j, "prompt")) {
        if (given_as_flag(j, "cache-limit"))
            misuse(j, "--cache-limit needs --state");
        return NULL;
    }
    int count = 0;
    const fxq_setting *settings = option_settings(j, "state", &count);
    const char **pairs = allocate(j, (size_t)count, sizeof *pairs);
    fxq_state_options *options = allocate(j, 1, sizeof *options);
    for (int i = 0; options && i < count; i++)
        pairs[i] = settings[i].value;
    if (options)
        *options =
            (fxq_state_options){sizeof *options, pairs, count, number_option(j, "cache-limit")};
    return options;
}

const int *state_sources(job *j) {
    const fxq_state_options *options = state_options_of(j);
    int *sources =
        options ? allocate(j, (size_t)fxq_graph_input_count(j->model), sizeof *sources) : NULL;
    if (sources)
        fxq_state_sources(j->model, options, sources);
    blame_file(j, sources != NULL, j->model_path);
    return ok(j) ? sources : NULL;
}

void keep_state(job *j, fxq_session *session) {
    const fxq_state_options *options = state_options_of(j);
    if (options)
        fxq_keep_state(session, options);
}

void take_out_state(job *j, const int *sources, fxq_tensor *inputs, fxq_session *starts) {
    for (int i = 0; sources && i < fxq_graph_input_count(j->model); i++) {
        if (sources[i] < 0)
            continue;
        if (starts && inputs[i].data)
            fxq_state_set(starts, fxq_node_target(fxq_graph_input(j->model, i)), &inputs[i]);
        inputs[i] = (fxq_tensor){0};
    }
}

bool open_samples(job *j, const char *path, const fxq_quantize_options *running) {
    const bool has_state = state_sources(j) != NULL;
    if (!open_data(j, path, FXQ_DATA_SAMPLES) || !has_state)
        return ok(j);
    j->calls = j->data;
    j->data = fxq_stream_new(j->model, j->calls, state_options_of(j), running);
    blame_file(j, true, path);
    return ok(j);
}
