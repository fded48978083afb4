#include "exec/repeats.h"

#include "exec/state/state.h"

bool repeats_init(repeat_lists *lists, arena *a, const fxq_program *p) {
    size_t count = 0;
    *lists = (repeat_lists){ARENA_NEW(a, repeat, p->steps.count),
                            .firsts = ARENA_NEW(a, size_t, p->steps.count),
                            .stays = ARENA_NEW(a, bool, p->graph->id_count)};
    for (size_t i = 0; lists->firsts && i < p->steps.count; i++) {
        lists->firsts[i] = count;
        count += (size_t)(p->steps.at[i].node->arg_count + node_result_count(p->steps.at[i].node));
    }
    lists->addresses = ARENA_NEW(a, void *, count);
    return !failed(a->ctx);
}

static bool stays(const repeat_lists *lists, const fxq_node *n) {
    return !n || n->kind == FXQ_GET_ATTR ||
           lists->stays[(n->op == &op_getitem ? arg(n, 0) : n)->id];
}

/* Whether a result lies in memory of the state's or the caller's, which changes from run to run. */
static bool has_outside_result(const fxq_session *s, const fxq_node *n) {
    for (int i = 0; !has_trait(n, OP_VIEW) && i < op_result_count(n->op); i++)
        if (s->plan.least_bytes[s->program->buffer_of[n->id] + i] == OUTSIDE_PLAN)
            return true;
    return false;
}

/* NULL if one of them may move. */
static void **list_operands(const repeat_lists *lists, size_t index, const fxq_node *n,
                            const op_call *c) {
    void **operands = lists->addresses + lists->firsts[index];
    for (int i = 0; i < c->count; i++) {
        if (!stays(lists, arg(n, i)))
            return NULL;
        operands[i] = c->in[i] ? c->in[i]->data : NULL;
    }
    for (int i = 0; i < op_result_count(c->op); i++)
        operands[c->count + i] = c->out[i].data;
    return operands;
}

size_t list_repeats(const fxq_session *s, size_t first, size_t end) {
    const repeat_lists *lists = &s->repeats;
    size_t count = 0;
    for (size_t i = first; i < end; i++) {
        const fxq_node *n = s->program->steps.at[i].node;
        const bound_step *b = &s->calls[i];
        if (!b->op)
            continue;
        const bool is_plain = !s->state || !s->state->has_part[i];
        const bool is_view = b->is_view || has_trait(n, OP_VIEW);
        const bool follows = is_view || b->is_idle; /* its first argument's address */
        const bool is_outside = has_outside_result(s, n);
        lists->stays[n->id] = !is_outside && (!follows || (is_plain && stays(lists, arg(n, 0))));
        const bool moves_nothing =
            is_view || (b->is_idle && b->op->out->data == b->op->in[0]->data);
        if (b->runs_once || (moves_nothing && lists->stays[n->id] && !b->varies))
            continue;
        const bool is_direct = b->kernel && is_plain && !is_outside && !moves_nothing && !b->varies;
        lists->repeats[first + count++] =
            (repeat){i, is_direct ? list_operands(lists, i, n, b->op) : NULL, b->op->count};
    }
    return count;
}
