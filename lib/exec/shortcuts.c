#include "exec/shortcuts.h"

#include "base/arith.h"
#include "ops/ops.h"

static void mark_arguments(const fxq_program *p, const fxq_node *n, bool *buffers) {
    for (const use *u = n->args; u < n->args + n->arg_count; u++)
        if (u->value && p->buffer_of[u->value->id] != NO_BUFFER)
            buffers[p->buffer_of[u->value->id]] = true;
}

/* A caller's op, and one that must not be folded, such as an observer, is seen in every run. */
static bool is_steady(const steady_values *v, const fxq_program *p, const fxq_node *n) {
    if (!n->op)
        return n->kind == FXQ_GET_ATTR;
    bool steady = !has_trait(n, OP_KEEP | OP_CUSTOM | OP_CHECKS) &&
                  (!p->delegate.regions || p->delegate.regions[n->id] == NO_REGION);
    for (int i = 0; steady && i < n->arg_count; i++)
        steady = !arg(n, i) || v->is_steady[arg(n, i)->id];
    return steady;
}

bool steady_init(steady_values *v, arena *a, const fxq_program *p) {
    v->is_steady = ARENA_NEW(a, bool, p->graph->id_count);
    v->feeds_others = ARENA_NEW(a, bool, p->last_step.count);
    v->is_read_again = ARENA_NEW(a, bool, p->last_step.count);
    if (failed(a->ctx))
        return false;
    EACH_NODE(n, p->graph) {
        v->is_steady[n->id] = is_steady(v, p, n);
        if (!v->is_steady[n->id])
            mark_arguments(p, n, v->feeds_others);
    }
    return true;
}

static bool keeps_order_of_long_axes(const op_call *c) {
    const int_list *perm = &((const transpose_attrs *)c->attrs)->perm;
    int64_t previous = -1;
    for (int i = 0; i < perm->count; i++) {
        if (c->out->shape[i] != 1 && perm->at[i] < previous)
            return false;
        previous = c->out->shape[i] != 1 ? perm->at[i] : previous;
    }
    return true;
}

/* Whether the result has its first argument's bytes at these sizes. */
static bool moves_nothing(const op_call *c) {
    bool may = c->op == &op_expand || c->op == &op_concat ||
               (c->op == &op_transpose && keeps_order_of_long_axes(c)) ||
               (c->op == &op_slice && ((const slice_attrs *)c->attrs)->step == 1) ||
               (c->op == &op_pad && ((const pad_attrs *)c->attrs)->before == 0);
    return may && tensor_count(c->out) == tensor_count(c->in[0]);
}

static int64_t result_bytes(const op_call *c) {
    int64_t bytes = 0;
    for (int i = 0; i < op_result_count(c->op); i++)
        bytes += (int64_t)tensor_bytes(&c->out[i]);
    return bytes;
}

/* Of the steady steps, those whose results are read in later runs keep them while there is room.
 * The sweep goes backwards, since a step that has to run again needs its arguments again. */
static void keep_results(const steady_values *v, const fxq_program *p, bound_step *calls,
                         size_t first, size_t end, int64_t room) {
    for (size_t i = end; i-- > first;) {
        const step *s = &p->steps.at[i];
        bound_step *b = &calls[i];
        if (b->varies)
            mark_arguments(p, s->node, v->is_read_again);
        if (!b->runs_once || step_is_view(s))
            continue;
        bool is_needed = false;
        bool is_output = false; /* which the caller might write over */
        for (int k = 0; k < op_result_count(s->node->op); k++) {
            int64_t buffer = p->buffer_of[s->node->id] + k;
            is_needed = is_needed || v->is_read_again[buffer] || p->last_step.at[buffer] >= end;
            is_output = is_output || p->last_step.at[buffer] == SIZE_MAX;
        }
        b->is_kept = is_needed && !is_output && result_bytes(b->op) <= room;
        b->runs_once = b->is_kept || !is_needed;
        room -= b->is_kept ? result_bytes(b->op) : 0;
        if (!b->runs_once)
            mark_arguments(p, s->node, v->is_read_again);
    }
}

/* An output may lie at another address in each run. */
static bool is_view_of_output(const fxq_program *p, const step *s) {
    const int64_t buffer = p->buffer_of[s->node->id];
    return step_is_view(s) && buffer != NO_BUFFER && p->last_step.at[buffer] == SIZE_MAX;
}

void find_shortcuts(const steady_values *v, const fxq_program *p, bound_step *calls, size_t first,
                    size_t end, bool may_keep) {
    int64_t largest = 0;
    for (size_t i = first; i < end; i++) {
        const step *s = &p->steps.at[i];
        bound_step *b = &calls[i];
        b->is_idle = b->op && !b->varies && s->region == NO_REGION && moves_nothing(b->op);
        b->runs_once = b->op && !b->varies && v->is_steady[s->node->id] && !is_view_of_output(p, s);
        b->is_kept = false;
        if (!b->runs_once || step_is_view(s))
            continue;
        largest = max64(largest, result_bytes(b->op));
        for (int k = 0; k < op_result_count(s->node->op); k++) {
            int64_t buffer = p->buffer_of[s->node->id] + k;
            v->is_read_again[buffer] = v->feeds_others[buffer];
        }
    }
    keep_results(v, p, calls, first, end, may_keep ? largest + MOST_KEPT_BYTES : 0);
}
