/* The inputs that a caller leaves blank: the state, and the masks and positions that follow from
 * its length. */
#include "exec/state/state.h"

#include "base/arith.h"

enum { LEAST_FILLED_BYTES = 4096 };

typedef enum fill_kind { MASK, POSITIONS, TOTAL, LAST_INDEX, HAS_PAST } fill_kind;

typedef struct filling {
    const char *name;
    fill_kind kind;
    int least_rank, most_rank;
} filling;

/* The names that Optimum, the GenAI builder and ONNX Runtime's operators give them. */
static const filling fillings[] = {
    {"attention_mask", MASK, 2, 2},         {"decoder_attention_mask", MASK, 2, 2},
    {"position_ids", POSITIONS, 1, 3},      {"cache_position", POSITIONS, 1, 1},
    {"total_sequence_length", TOTAL, 0, 1}, {"seqlens_k", LAST_INDEX, 1, 2},
    {"use_cache_branch", HAS_PAST, 0, 1},
};

const filling *filling_of(const fxq_node *input) {
    for (const filling *f = fillings; f < fillings + COUNT_OF(fillings); f++)
        if (strcmp(f->name, input->target) == 0 && input->results->rank >= f->least_rank &&
            input->results->rank <= f->most_rank)
            return f;
    return NULL;
}

static bool fill(fxq_session *s, size_t index, int64_t past) {
    const session_state *state = s->state;
    filled_input *f = &state->filled[index];
    const fill_kind kind = f->how->kind;
    const int64_t total = past + state->tokens;
    fxq_tensor *t = &state->inputs[index];
    *t = *s->program->graph->inputs.at[index]->results;
    for (int axis = 0; axis < t->rank; axis++)
        if (!dim_is_constant(t->shape[axis]))
            t->shape[axis] = kind == TOTAL || kind == HAS_PAST ? 1 : state->batch;
    if (kind == MASK || kind == POSITIONS)
        t->shape[t->rank - 1] = kind == MASK ? total : state->tokens;
    if (!tensor_check(s->ctx, t))
        return false;
    const size_t bytes = (size_t)max64((int64_t)tensor_bytes(t), LEAST_FILLED_BYTES);
    f->ones = bytes > f->memory.capacity ? 0 : f->ones;
    if (!reserve_growing(s->ctx, &f->memory, bytes))
        return false;
    t->data = f->memory.memory;
    const int64_t values[] = {[MASK] = 1,
                              [POSITIONS] = past + state->dropped,
                              [TOTAL] = total,
                              [LAST_INDEX] = total - 1,
                              [HAS_PAST] = past > 0};
    const int64_t count = tensor_count(t);
    for (int64_t i = f->ones; i < count; i++)
        element_set_integer(t, i, values[kind] + (kind == POSITIONS ? i % state->tokens : 0));
    f->ones = kind == MASK ? max64(f->ones, count) : 0;
    return true;
}

/* Evaluates the sizes that follow from the inputs which are there so far. */
static void find_sizes(const session_state *state, const fxq_graph *g) {
    for (size_t i = 0; i < g->dims.expressions.count; i++)
        state->sizes[i] = DIM_UNSET;
    for (size_t i = 0; i < g->inputs.count; i++) {
        const fxq_tensor *declared = g->inputs.at[i]->results;
        for (int axis = 0; declared->rank == state->inputs[i].rank && axis < declared->rank; axis++)
            if (!dim_is_constant(declared->shape[axis]))
                state->sizes[dim_index(declared->shape[axis])] = state->inputs[i].shape[axis];
    }
    dim_evaluate_all(&g->dims, state->sizes);
}

static int64_t size_at(const session_state *state, given_axis place, int64_t otherwise) {
    return place.input >= 0 && place.axis < state->inputs[place.input].rank
               ? state->inputs[place.input].shape[place.axis]
               : otherwise;
}

/* A free size is the one that other inputs give it, or else the output's. Failing that, the first
 * is taken for the batch, and the others start at 0. */
static fxq_tensor first_type(const session_state *state, const state_value *v) {
    fxq_tensor type = *v->input->results;
    int64_t guess = size_at(state, v->batch, state->batch);
    for (int axis = 0; axis < type.rank; axis++) {
        if (dim_is_constant(type.shape[axis]))
            continue;
        int64_t size = dim_value(type.shape[axis], state->sizes);
        size = size < 0 ? dim_value(v->output->results->shape[axis], state->sizes) : size;
        type.shape[axis] = axis == v->axis ? 0 : size < 0 ? guess : size;
        guess = axis == v->axis ? guess : 0;
    }
    return type;
}

static bool take_given(fxq_session *s, const fxq_tensor *given, int count) {
    const fxq_graph *g = s->program->graph;
    const session_state *state = s->state;
    if (count < 0 || count > (int)g->inputs.count || (count && !given))
        return check_inputs(s->ctx, g, given, count);
    for (int i = 0; i < (int)g->inputs.count; i++) {
        const fxq_tensor *t = &state->inputs[i];
        state->inputs[i] = i < count ? given[i] : (fxq_tensor){0};
        if (is_blank(t) && state->sources[i] == FXQ_INPUT_GIVEN)
            error_set(s->ctx, FXQ_ERROR_INVALID, "it is not state, so it must be given");
        else if (!is_blank(t) && state->sources[i] >= 0)
            error_set(s->ctx, FXQ_ERROR_INVALID, "the session keeps it, so it must be left blank");
        else if (is_blank(t) || tensor_check(s->ctx, t))
            continue;
        error_prefix(s->ctx, "input '%s'", g->inputs.at[i]->target);
        return false;
    }
    return true;
}

const fxq_tensor *state_inputs(fxq_session *s, const fxq_tensor *given, int count) {
    const fxq_graph *g = s->program->graph;
    session_state *state = s->state;
    if (!take_given(s, given, count))
        return NULL;
    const fxq_tensor t =
        state->new_rows.input < 0 ? (fxq_tensor){0} : state->inputs[state->new_rows.input];
    const int64_t tokens = size_at(state, state->new_rows, 1);
    /* Nearly every step has another size then, and the plan should be made for those. */
    s->patchable_stages = tokens == state->tokens ? s->patchable_stages : 0;
    state->tokens = tokens;
    state->batch = t.rank > 1 ? t.shape[state->new_rows.axis == 0] : 1;
    const int64_t past = fxq_state_length(s);
    for (size_t i = 0; i < g->inputs.count; i++)
        if (state->filled[i].how && is_blank(&state->inputs[i]) && !fill(s, i, past))
            return NULL;
    bool has_sizes = false;
    for (state_value *v = state->values; v < state->values + state->count; v++) {
        if (!v->is_set && !has_sizes)
            find_sizes(state, g);
        has_sizes = has_sizes || !v->is_set;
        const fxq_tensor type = v->is_set ? v->type : first_type(state, v);
        if (!v->is_set && !state_start(s, v, &type))
            return NULL;
        state->inputs[v->input_index] = type;
        state->inputs[v->input_index].data = v->memory.memory;
    }
    s->bound_stages = state->has_moved ? 0 : s->bound_stages;
    state->has_moved = false;
    return state->inputs;
}
