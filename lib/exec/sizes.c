/* What a run would need, for a caller who brings the memory. */
#include "base/arith.h"
#include "base/os/float_mode.h"
#include "exec/state/state.h"

const fxq_tensor *with_zeros(const fxq_session *s, arena *a, const fxq_tensor *inputs, int count) {
    fxq_tensor *own = NULL;
    for (int i = 0; inputs && i < count; i++) {
        const fxq_tensor *t = &inputs[i];
        if (t->data || (s->state && is_blank(t)))
            continue;
        own = own ? own : arena_copy(a, inputs, (size_t)count * sizeof *own);
        if (own && tensor_check(s->ctx, t))
            own[i].data = arena_alloc(a, 1, tensor_bytes(t));
    }
    return own ? own : inputs;
}

/* The sizes that follow from the inputs' alone. The binding may also hold those that the last run
 * read from its data. */
static void evaluate_before_data(const binding *b, int64_t *values) {
    const dim_table *dims = &b->graph->dims;
    for (size_t i = 0; i < dims->expressions.count; i++)
        values[i] = b->has_clash ? DIM_UNSET : b->given[i];
    for (size_t i = 0; i < b->readers.count; i++) {
        const int_list *symbols = &((const read_attrs *)b->readers.at[i]->attrs)->sizes;
        for (int k = 0; k < symbols->count; k++)
            values[dim_index(symbols->at[k])] = DIM_UNSET;
    }
    dim_evaluate_all(dims, values);
}

static void list_types(const fxq_session *s, bool is_all_bound) {
    const fxq_node *output = s->program->graph->output;
    if (!is_all_bound)
        evaluate_before_data(&s->binding, s->known_sizes);
    for (int i = 0; i < output->arg_count; i++) {
        fxq_tensor *type = &s->output_types[i];
        *type =
            type_of(is_all_bound ? bound(&s->binding, arg(output, i)) : arg(output, i)->results);
        for (fxq_dim *size = type->shape; !is_all_bound && size < type->shape + type->rank; size++)
            *size = max64(dim_value(*size, s->known_sizes), FXQ_UNKNOWN_SIZE);
        if (!(s->options.flags & FXQ_RUN_KEEP_AXES))
            *type = squeezed_output(s->program->graph, i, *type);
    }
}

static bool measure_arena(fxq_session *s, const fxq_tensor *inputs, int count, size_t *bytes) {
    /* The call after one that has moved a cache binds its readers again, which changes the plan. */
    for (int calls = s->state ? 2 : 1; calls > 0 && !failed(s->ctx); calls--)
        if (take_inputs(s, inputs, count) && begin_trial(s) && bind_first_stage(s) &&
            s->stage_count > 1)
            run_stages(s);
    *bytes = failed(s->ctx)
                 ? 0
                 : saturated_size(s->stage_count > 1 ? s->lent.peak_bytes : s->stages->bytes);
    end_trial(s);
    return !failed(s->ctx);
}

const fxq_tensor *fxq_run_sizes(fxq_session *session, const fxq_tensor *inputs, int input_count,
                                size_t *arena_bytes) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_session *s = session;
    if (!s || failed(s->ctx))
        return NULL;
    const fxq_graph *g = s->program->graph;
    if (!s->output_types || !s->known_sizes) {
        s->output_types = ARENA_NEW(&s->arena, fxq_tensor, g->output->arg_count);
        s->known_sizes = ARENA_NEW(&s->arena, int64_t, g->dims.expressions.count);
    }
    arena zeros = {.ctx = s->ctx};
    const fxq_tensor *whole = with_zeros(s, &zeros, inputs, input_count);
    const bool is_bound = !failed(s->ctx) &&
                          (arena_bytes ? measure_arena(s, whole, input_count, arena_bytes)
                                       : take_inputs(s, whole, input_count) && bind_first_stage(s));
    arena_free(&zeros);
    if (is_bound)
        list_types(s, arena_bytes || s->stage_count == 1);
    return is_bound ? s->output_types : NULL;
}
