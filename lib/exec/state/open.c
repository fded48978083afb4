/* Finding, from a program's graph, how each state grows and which steps have a part in it. */
#include "exec/state/state.h"

#include "base/arith.h"
#include "ops/ops.h"

enum { MOST_BRANCH_DEPTH = 3, LARGE_SIZE = 4096 };

static void set_symbols(const fxq_graph *g, const fxq_tensor *type, int64_t *sizes, int64_t value) {
    for (int axis = 0; axis < type->rank; axis++)
        if (dim_is_symbol(&g->dims, type->shape[axis]))
            sizes[dim_index(type->shape[axis])] = value;
}

/* Evaluates every size, with `own` for those that only the state has, and `other` for the other
 * inputs'. */
static void try_sizes(const session_state *state, const fxq_graph *g, int64_t *sizes, int64_t own,
                      int64_t other) {
    for (size_t i = 0; i < g->dims.expressions.count; i++)
        sizes[i] = DIM_UNSET;
    for (size_t i = 0; i < g->inputs.count; i++)
        set_symbols(g, g->inputs.at[i]->results, sizes, own);
    for (size_t i = 0; i < g->inputs.count; i++)
        if (state->sources[i] == FXQ_INPUT_GIVEN)
            set_symbols(g, g->inputs.at[i]->results, sizes, other);
    dim_evaluate_all(&g->dims, sizes);
}

/* Sizes with states of length 1 and of length 2. */
typedef struct trial_sizes {
    int64_t *shorter, *longer;
} trial_sizes;

/* The axis along which the value, or one that a branch may choose for it, is longer than the state,
 * and follows its length. Sets `grown` to that value. */
static int growing_axis(const state_value *v, const fxq_node *n, trial_sizes t, int depth,
                        const fxq_node **grown) {
    for (int i = 0; has_trait(n, OP_CHOOSES) && depth < MOST_BRANCH_DEPTH && i < n->arg_count;
         i++) {
        int axis = arg(n, i) ? growing_axis(v, arg(n, i), t, depth + 1, grown) : NOT_A_CACHE;
        if (axis != NOT_A_CACHE)
            return axis;
    }
    for (int axis = 0; axis < n->results->rank; axis++) {
        int64_t size = dim_value(n->results->shape[axis], t.shorter);
        if (!dim_is_constant(v->input->results->shape[axis]) && size > 1 &&
            dim_value(n->results->shape[axis], t.longer) == size + 1) {
            *grown = n;
            return axis;
        }
    }
    return NOT_A_CACHE;
}

static int outputs_in_buffer(const fxq_program *p, const fxq_node *n) {
    int count = 0;
    for (int i = 0; i < p->graph->output->arg_count; i++)
        count += p->buffer_of[arg(p->graph->output, i)->id] == p->buffer_of[n->id];
    return count;
}

static bool is_in_region(const fxq_program *p, const fxq_node *n) {
    return p->delegate.regions && n->op && p->delegate.regions[n->id] != NO_REGION;
}

static bool is_relay(const fxq_program *p, const state_value *v) {
    const fxq_node *n = v->output;
    return only_user(n) && !is_in_region(p, n) &&
           (has_trait(n, OP_CHOOSES) || (is_call(n, &op_expand) && arg(n, 0) == v->input &&
                                         same_shape(n->results, v->input->results)));
}

static bool is_argument(const fxq_node *n, const fxq_node *value) {
    for (int i = 0; n && i < n->arg_count; i++)
        if (arg(n, i) == value)
            return true;
    return false;
}

/* The caller may write over an output, so none but the state's own may lie in the cache. */
static bool can_append(const fxq_program *p, const state_value *v, const fxq_node *n) {
    return is_call(n, &op_concat) && arg(n, 0) == v->input &&
           ((const axis_attrs *)n->attrs)->axis == v->axis && !is_in_region(p, n) &&
           (n == v->output || is_argument(v->relay, n)) &&
           outputs_in_buffer(p, n) == (n == v->output);
}

/* The concat of a cache that is narrowed on the way in and widened on the way out, or NULL. */
static const fxq_node *narrow_append(const fxq_program *p, const state_value *v) {
    const fxq_node *n = is_call(v->output, &op_cast) ? arg(v->output, 0) : NULL;
    const fxq_node *past = only_user(v->input);
    if (!is_call(n, &op_concat) || !is_call(past, &op_cast) || arg(n, 0) != past)
        return NULL;
    return only_user(past) && only_user(v->output) && !outputs_in_buffer(p, n) &&
                   v->input->results->dtype == FXQ_F32 && n->results->dtype == FXQ_F16 &&
                   ((const axis_attrs *)n->attrs)->axis == v->axis && !is_in_region(p, past) &&
                   !is_in_region(p, n) && !is_in_region(p, v->output)
               ? n
               : NULL;
}

/* The first axis of the caller's inputs on which that size depends, or else `otherwise`. */
static given_axis source_of(const session_state *state, const fxq_graph *g, fxq_dim size,
                            bool *marks, given_axis otherwise) {
    memset(marks, 0, g->dims.expressions.count * sizeof *marks);
    dim_mark(&g->dims, size, marks);
    for (int i = 0; i < (int)g->inputs.count; i++) {
        const fxq_tensor *type = g->inputs.at[i]->results;
        for (int axis = 0; state->sources[i] == FXQ_INPUT_GIVEN && axis < type->rank; axis++)
            if (!dim_is_constant(type->shape[axis]) && marks[dim_index(type->shape[axis])])
                return (given_axis){i, axis};
    }
    return otherwise;
}

/* Sizes do not show the growth of a cache whose new rows are counted from the data. */
static int joined_axis(const state_value *v) {
    if (!is_call(v->output, &op_concat) || !is_argument(v->output, v->input))
        return NOT_A_CACHE;
    const int axis = (int)((const axis_attrs *)v->output->attrs)->axis;
    return dim_is_constant(v->input->results->shape[axis]) ? NOT_A_CACHE : axis;
}

/* The output's size on the state's first free axis, other than the one along which it grows. */
static fxq_dim batch_size(const state_value *v) {
    for (int axis = 0; axis < v->input->results->rank; axis++)
        if (axis != v->axis && !dim_is_constant(v->input->results->shape[axis]))
            return v->output->results->shape[axis];
    return 1;
}

static bool find_caches(fxq_session *s, session_state *state) {
    const fxq_graph *g = s->program->graph;
    trial_sizes t = {state->sizes, ARENA_NEW(&s->arena, int64_t, g->dims.expressions.count)};
    bool *marks = ARENA_NEW(&s->arena, bool, g->dims.expressions.count);
    /* A window that slides shows its growth only at small sizes, and a stride only at large ones.
     */
    for (int64_t other = 1; other <= LARGE_SIZE && !failed(s->ctx); other *= LARGE_SIZE) {
        try_sizes(state, g, t.shorter, 1, other);
        try_sizes(state, g, t.longer, 2, other);
        for (state_value *v = state->values; v < state->values + state->count; v++) {
            const fxq_node *grown = NULL;
            if (v->axis == NOT_A_CACHE)
                v->axis = growing_axis(v, v->output, t, 0, &grown);
            if (!grown)
                continue;
            v->append = can_append(s->program, v, grown) ? grown : narrow_append(s->program, v);
            v->past = v->append ? arg(v->append, 0) : v->input;
            state->new_rows =
                source_of(state, g, grown->results->shape[v->axis], marks, state->new_rows);
        }
    }
    if (failed(s->ctx))
        return false;
    for (state_value *v = state->values; v < state->values + state->count; v++) {
        v->axis = v->axis == NOT_A_CACHE ? joined_axis(v) : v->axis;
        v->batch = source_of(state, g, batch_size(v), marks, (given_axis){-1});
    }
    return true;
}

static void place_cache(fxq_session *s, session_state *state, state_value *v) {
    const fxq_node *const views[] = {v->input, v->append, v->past, v->output};
    for (size_t i = 0; i < (v->past == v->input ? 2 : COUNT_OF(views)); i++) {
        state->lies_in[views[i]->id] = v;
        if (views[i]->op)
            s->plan.least_bytes[s->program->buffer_of[views[i]->id]] = OUTSIDE_PLAN;
        EACH_USE(u, views[i]) {
            v->is_read_by_region = v->is_read_by_region || is_in_region(s->program, u->user);
        }
    }
}

/* Takes the output out of the memory plan, if the state can be its only owner. */
static void place_output(fxq_session *s, session_state *state, state_value *v) {
    const fxq_program *p = s->program;
    const int64_t buffer = p->buffer_of[v->output->id];
    for (int i = 0; v->relay && i < v->relay->arg_count; i++) {
        const fxq_tensor *value = constant_of(arg(v->relay, i));
        v->may_stay =
            v->may_stay || arg(v->relay, i) == v->input || (value && !tensor_count(value));
    }
    if (buffer == NO_BUFFER || (p->delegate.regions && !v->relay) || v->output == v->append ||
        outputs_in_buffer(p, v->output) > 1 || s->plan.least_bytes[buffer] == OUTSIDE_PLAN)
        return;
    state->output_of[buffer] = v;
    s->plan.least_bytes[buffer] = OUTSIDE_PLAN;
}

static void find_steps(const fxq_program *p, session_state *state, const size_watch *watch) {
    for (size_t i = 0; i < p->steps.count; i++) {
        const step *s = &p->steps.at[i];
        state->has_part[i] = state_is_read_by(state, s->node);
        watch->always_changes[i] |= state->has_part[i];
        for (int k = 0; !step_is_view(s) && k < op_result_count(s->node->op); k++)
            state->has_part[i] |= state->output_of[p->buffer_of[s->node->id] + k] != NULL;
    }
}

static int count_of(const int *sources, size_t count, int source) {
    int found = 0;
    for (size_t i = 0; i < count; i++)
        found += sources[i] == source;
    return found;
}

static void list_values(const fxq_program *p, session_state *state) {
    const fxq_graph *g = p->graph;
    for (int i = (int)g->inputs.count; i-- > 0;) {
        if (state->sources[i] == FXQ_INPUT_GIVEN && g->inputs.at[i]->results->rank > 1)
            state->new_rows.input = i;
        if (state->sources[i] == FXQ_INPUT_FILLED)
            state->filled[i].how = filling_of(g->inputs.at[i]);
    }
    for (int i = 0; i < (int)g->inputs.count; i++) {
        if (state->sources[i] < 0)
            continue;
        state_value *v = &state->values[state->count++];
        *v = (state_value){g->inputs.at[i], arg(g->output, state->sources[i]), i, state->sources[i],
                           NOT_A_CACHE};
        v->past = v->input;
        v->relay = is_relay(p, v) ? v->output : NULL;
    }
}

static session_state *new_state(fxq_session *s, const fxq_state_options *options) {
    const fxq_program *p = s->program;
    const fxq_graph *g = p->graph;
    arena *a = &s->arena;
    session_state own = {ARENA_NEW(a, state_value, g->inputs.count),
                         .limit = options->cache_limit ? options->cache_limit : INT64_MAX,
                         .sources = ARENA_NEW(a, int, g->inputs.count),
                         .filled = ARENA_NEW(a, filled_input, g->inputs.count),
                         .new_rows = {-1, 1},
                         .lies_in = ARENA_NEW(a, state_value *, g->id_count),
                         .output_of = ARENA_NEW(a, state_value *, p->last_step.count),
                         .has_part = ARENA_NEW(a, bool, p->steps.count),
                         .inputs = ARENA_NEW(a, fxq_tensor, g->inputs.count),
                         .stored = ARENA_NEW(a, fxq_tensor, s->most_arguments),
                         .stored_pointers = ARENA_NEW(a, const fxq_tensor *, s->most_arguments),
                         .sizes = ARENA_NEW(a, int64_t, g->dims.expressions.count)};
    if (failed(s->ctx) || !state_match(s->ctx, g, options, own.sources))
        return NULL;
    for (size_t i = 0; i < g->inputs.count; i++) {
        if (own.sources[i] >= 0 && count_of(own.sources, i, own.sources[i])) {
            error_set(s->ctx, FXQ_ERROR_INVALID, "output '%s' is the state of two inputs",
                      g->output_names.at[own.sources[i]]);
            return NULL;
        }
    }
    return arena_copy(a, &own, sizeof own);
}

fxq_status fxq_keep_state(fxq_session *session, const fxq_state_options *options) {
    fxq_session *s = session;
    fxq_state_options own;
    if (!s || failed(s->ctx) || !options_read(s->ctx, &own, sizeof own, options))
        return status_of(s ? s->ctx : NULL);
    if (s->state)
        error_set(s->ctx, FXQ_ERROR_INVALID, "the session already keeps state");
    session_state *state = failed(s->ctx) ? NULL : new_state(s, &own);
    if (state)
        list_values(s->program, state);
    if (!state || !find_caches(s, state) || !size_watch_init(&s->watch, &s->arena, s))
        return s->ctx->status;
    forget_lent(s);
    for (state_value *v = state->values; v < state->values + state->count; v++)
        if (v->append)
            place_cache(s, state, v);
    for (state_value *v = state->values; v < state->values + state->count; v++)
        place_output(s, state, v);
    find_steps(s->program, state, &s->watch);
    s->state = state;
    s->bound_stages = 0;
    return FXQ_OK;
}

void state_close(fxq_session *s) {
    const session_state *state = s->state;
    for (const state_value *v = state->values; v < state->values + state->count; v++) {
        mem_free(s->ctx, v->memory.memory);
        mem_free(s->ctx, v->next.memory);
        mem_free(s->ctx, v->dense[PAST].memory);
        mem_free(s->ctx, v->dense[PRESENT].memory);
    }
    for (size_t i = 0; i < s->program->graph->inputs.count; i++)
        mem_free(s->ctx, state->filled[i].memory.memory);
    mem_free(s->ctx, state->shown_memory.memory);
}
