/* A stream of calls as samples. Each gets the state that the float model had at that call, so the
 * jobs that take samples need know nothing of state. Nothing is stored: reading forwards runs the
 * model once for each call, and going back starts it again. */
#include "flow/stream.h"

#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "exec/state/state.h"

/* Between scored calls that are further apart, a quantized model starts from the float model's
 * state this many calls early. */
enum { MOST_CALLS_FOLLOWED = 64 };

typedef struct stream {
    fxq_samples samples; /* first, so that the caller's pointer is ours */
    arena arena;
    fxq_samples calls;
    fxq_state_options options;
    runner model;
    bool restarts; /* at each call */
    int64_t next;  /* the call for which the session has the state */
    fxq_tensor *given, *inputs;
    growing_buffer *dense; /* by input */
    size_t input_count;
} stream;

static bool open_model(stream *s, runner model) {
    runner_close(&s->model);
    s->model = model;
    return model.program && model.session && fxq_keep_state(model.session, &s->options) == FXQ_OK;
}

/* Reads a call, less any state that it holds. */
static const fxq_tensor *read_given(stream *s, int64_t index) {
    fxq_session *session = s->model.session;
    const fxq_tensor *call = samples_read(s->arena.ctx, &s->calls, index);
    const bool starts = index == 0 || s->restarts;
    if (call && starts)
        fxq_state_truncate(session, 0);
    for (int i = 0; call && i < s->model.input_count; i++) {
        const bool is_state = session->state->sources[i] >= 0;
        s->given[i] = is_state ? (fxq_tensor){0} : call[i];
        if (is_state && starts && !is_blank(&call[i]))
            fxq_state_set(session, session->program->graph->inputs.at[i]->target, &call[i]);
    }
    return failed(s->arena.ctx) ? NULL : s->given;
}

static const fxq_tensor *complete(stream *s, const fxq_tensor *given) {
    const session_state *state = s->model.session->state;
    const fxq_tensor *inputs =
        given ? state_inputs(s->model.session, given, s->model.input_count) : NULL;
    if (!inputs)
        return NULL;
    memcpy(s->inputs, inputs, (size_t)s->model.input_count * sizeof *inputs);
    for (const state_value *v = state->values; v < state->values + state->count; v++) {
        fxq_tensor *t = &s->inputs[v->input_index];
        if (!v->append)
            continue;
        if (!reserve_growing(s->arena.ctx, &s->dense[v->input_index], tensor_bytes(t)))
            return NULL;
        t->data = s->dense[v->input_index].memory;
        state_read(v, t->data);
    }
    return s->inputs;
}

/* Draws the noise that the call gets as a sample, of which its state is a part. */
static bool run_next_call(stream *s) {
    const fxq_graph *g = s->model.program->graph;
    const fxq_tensor *given = read_given(s, s->next);
    const uint64_t seed = draws_noise(g) ? sample_seed(g, complete(s, given)) : 0;
    return runner_run_seeded(&s->model, given, seed);
}

static const fxq_tensor *read_call(void *user, int64_t index) {
    IN_DEFAULT_FLOAT_MODE;
    stream *s = user;
    fxq_context *ctx = s->arena.ctx;
    s->next = s->restarts ? index : index < s->next ? 0 : s->next;
    while (s->next < index && progress_poll(ctx) && run_next_call(s))
        s->next++;
    const fxq_tensor *inputs = failed(ctx) ? NULL : complete(s, read_given(s, index));
    if (!inputs && !must_stop(ctx) && ctx->cause != FXQ_CAUSE_SAMPLE)
        blame_sample(ctx, s->next);
    return inputs;
}

static bool has_cache(const session_state *state) {
    for (size_t i = 0; i < state->count; i++)
        if (state->values[i].axis != NOT_A_CACHE)
            return true;
    return false;
}

/* A model that only has to say what its inputs are is not compiled, since that packs its weights.
 */
static runner idle_runner(const fxq_graph *g) {
    fxq_graph *copy = graph_clone_unindexed(g);
    runner r = {copy ? program_new(copy) : NULL, .input_count = (int)g->inputs.count};
    r.session = fxq_session_new(g->ctx, r.program,
                                &(fxq_session_options){sizeof(fxq_session_options), .threads = 1});
    return r;
}

static bool open_stream(stream *s, const fxq_graph *g, const fxq_quantize_options *running) {
    fxq_context *ctx = g->ctx;
    if (s->calls.count <= 0 || !s->calls.read)
        return FAIL(ctx, FXQ_ERROR_INVALID, "there are no samples");
    s->samples = (fxq_samples){sizeof s->samples, false, s->calls.count, s, read_call};
    s->given = ARENA_NEW(&s->arena, fxq_tensor, g->inputs.count);
    s->inputs = ARENA_NEW(&s->arena, fxq_tensor, g->inputs.count);
    s->dense = ARENA_NEW(&s->arena, growing_buffer, g->inputs.count);
    s->input_count = g->inputs.count;
    if (failed(ctx) || !open_model(s, idle_runner(g)) || !read_call(s, 0))
        return false;
    const session_state *state = s->model.session->state;
    s->restarts = s->calls.stackable && has_cache(state) && state->tokens > 1;
    return s->restarts || s->calls.count == 1 ||
           open_model(s, runner_open(graph_clone_unindexed(g), running, NULL));
}

fxq_samples *fxq_stream_new(const fxq_graph *graph, const fxq_samples *calls,
                            const fxq_state_options *state, const fxq_quantize_options *running) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_quantize_options own;
    stream *s = failed(ctx) ? NULL : mem_zeroed(ctx, 1, sizeof *s);
    if (!s)
        return NULL;
    s->arena.ctx = ctx;
    if (options_read(ctx, &s->calls, sizeof s->calls, calls) &&
        options_read(ctx, &s->options, sizeof s->options, state) &&
        options_read(ctx, &own, sizeof own, running) && open_stream(s, graph, &own))
        return &s->samples;
    fxq_stream_free(&s->samples);
    return NULL;
}

void fxq_stream_free(fxq_samples *samples) {
    stream *s = (stream *)samples;
    if (!s)
        return;
    fxq_context *ctx = s->arena.ctx;
    for (size_t i = 0; s->dense && i < s->input_count; i++)
        mem_free(ctx, s->dense[i].memory);
    runner_close(&s->model);
    arena_free(&s->arena);
    mem_free(ctx, s);
}

static const stream *stream_of(const fxq_samples *samples) {
    samples = samples_source(samples);
    return samples->read == read_call ? samples->user : NULL;
}

const int *stream_sources(const fxq_samples *samples) {
    const stream *s = stream_of(samples);
    return s ? s->model.session->state->sources : NULL;
}

follower follower_of(arena *a, const fxq_samples *samples, const runner *r) {
    const stream *s = stream_of(samples);
    if (!s || s->restarts)
        return (follower){samples, r};
    return (follower){samples, r, s->model.session->state->sources,
                      ARENA_NEW(a, fxq_tensor, r->input_count)};
}

const fxq_tensor *follow(follower *f, int64_t index, const fxq_tensor *inputs) {
    const bool carries = f->inputs && inputs && f->outputs && index == f->next;
    for (int i = 0; carries && i < f->runner->input_count; i++) {
        /* An output of another type leaves its state unchanged, or depends on the data. */
        const fxq_tensor *own = f->sources[i] >= 0 ? &f->outputs[f->sources[i]] : NULL;
        f->inputs[i] = own && same_type(own, &inputs[i]) ? *own : inputs[i];
    }
    f->next = index + 1;
    const uint64_t seed = f->runner->program ? sample_seed(f->runner->program->graph, inputs) : 0;
    f->outputs = runner_run_seeded(f->runner, carries ? f->inputs : inputs, seed);
    return f->outputs;
}

void follow_up_to(follower *f, int64_t index) {
    if (!f->inputs || !f->runner->session)
        return;
    fxq_context *ctx = f->runner->session->ctx;
    const int64_t earliest = max64(index - MOST_CALLS_FOLLOWED, 0);
    for (int64_t i = f->next <= index ? max64(f->next, earliest) : earliest;
         i < index && !failed(ctx); i++)
        follow(f, i, samples_read(ctx, f->samples, i));
}
