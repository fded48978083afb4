/* The calls that `fxq bench` times for a model with state. */
#include "bench.h"

/* A cache is filled in calls of this many tokens, which bounds their logits. */
enum { FILLING_TOKENS = 64 };

/* Of the inputs that the caller gives, those with the size by which the caches grow. */
static bool counts_tokens(const job *j, const timed_state *t, fxq_dim size) {
    for (int i = 0; !fxq_dim_is_constant(size) && i < fxq_graph_input_count(j->model); i++) {
        const char *name = fxq_node_target(fxq_graph_input(j->model, i));
        const fxq_tensor *type = fxq_node_tensor(fxq_graph_input(j->model, i));
        if (t->sources[i] == FXQ_INPUT_GIVEN && type->rank > 1 && type->shape[1] == size &&
            !starts_with(name, "encoder"))
            return true;
    }
    return false;
}

/* Token ids vary, so that they read different rows of the embedding. Other integers are 1, as an
 * encoder's mask is. */
static void generate_call(job *j, fxq_tensor *input, bool has_tokens) {
    enum { LEAST_VOCABULARY = 16 };
    generate(j, input);
    for (int64_t i = 0; input->data && i < fxq_tensor_count(input); i++) {
        const int32_t value = has_tokens ? (int32_t)(i % LEAST_VOCABULARY) : 1;
        if (input->dtype == FXQ_S64)
            ((int64_t *)input->data)[i] = value;
        else if (input->dtype == FXQ_S32)
            ((int32_t *)input->data)[i] = value;
    }
}

/* Masks, positions and state are left blank. Other free sizes are those of --input, or else 1. */
static const fxq_tensor *call_of(job *j, const timed_state *t, const fxq_tensor *read, int tokens) {
    const int count = fxq_graph_input_count(j->model);
    fxq_tensor *inputs = allocate(j, (size_t)count, sizeof *inputs);
    for (int i = 0; inputs && i < count; i++) {
        if (t->sources[i] != FXQ_INPUT_GIVEN)
            continue;
        fxq_tensor *input = &inputs[i];
        bool has_tokens = false;
        *input = *fxq_node_tensor(fxq_graph_input(j->model, i));
        for (int axis = 0; axis < input->rank; axis++) {
            fxq_dim *size = &input->shape[axis];
            const bool is_tokens = counts_tokens(j, t, *size);
            has_tokens = has_tokens || is_tokens;
            *size = is_tokens                        ? tokens
                    : fxq_dim_is_constant(*size)     ? *size
                    : read && axis < read[i].rank    ? read[i].shape[axis]
                    : axis == 0 && given(j, "batch") ? number_option(j, "batch")
                                                     : 1;
        }
        if (read && !has_tokens)
            *input = read[i];
        else
            generate_call(j, input, has_tokens);
    }
    return ok(j) ? inputs : NULL;
}

static bool has_free_tokens(const job *j, const timed_state *t) {
    for (int i = 0; i < fxq_graph_input_count(j->model); i++) {
        const fxq_tensor *type = fxq_node_tensor(fxq_graph_input(j->model, i));
        if (type->rank > 1 && counts_tokens(j, t, type->shape[1]))
            return true;
    }
    return false;
}

const fxq_tensor *token_call(job *j, timed_state *t, const fxq_tensor *read) {
    t->read = read;
    t->cached = number_option(j, "cached");
    t->tokens = given(j, "prompt") ? number_option(j, "prompt") : 1;
    t->rewinds = true;
    if (t->tokens > 1 && !has_free_tokens(j, t))
        fail(j, "%s: --prompt needs an input whose second axis is free", j->model_path);
    t->one_token = call_of(j, t, read, 1);
    return call_of(j, t, read, t->tokens);
}

static void fill_cache(job *j, const timed_state *t, fxq_session *session, int64_t length) {
    const int most = has_free_tokens(j, t) ? FILLING_TOKENS : 1;
    for (int64_t now = fxq_state_length(session); now < length && ok(j);) {
        const int tokens = length - now < most ? (int)(length - now) : most;
        fxq_run(session, tokens == 1 ? t->one_token : call_of(j, t, t->read, tokens),
                fxq_graph_input_count(j->model));
        if (ok(j) && fxq_state_length(session) <= now)
            fail(j, "--cached %d: the state does not grow past %lld rows", t->cached,
                 (long long)now);
        now = fxq_state_length(session);
    }
}

void prepare_call(job *j, timed_state *t, fxq_session *session) {
    if (!t->rewinds || !ok(j))
        return;
    /* A real token follows one that was a row shorter, and pays for binding the new sizes. */
    const int64_t before = t->cached > 0 ? t->cached - 1 : 0;
    if (fxq_state_length(session) > before && fxq_state_truncate(session, before) != FXQ_OK) {
        note(j, LOG_WARNING, "the cache grows with each timed call: %s", fxq_error_message(j->ctx));
        fxq_error_clear(j->ctx);
        t->rewinds = false;
    }
    fill_cache(j, t, session, before);
    fill_cache(j, t, session, t->cached);
}
