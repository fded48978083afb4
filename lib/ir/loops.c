#include "ir/loops.h"

#include "base/arith.h"

const fxq_node *loop_end(const fxq_node *n) {
    for (const use *u = is_call(n, &op_loop) ? n->uses : NULL; u; u = u->next)
        if (u->user->op == &op_repeat && u == &u->user->args[REPEAT_LOOP])
            return u->user;
    return NULL;
}

bool makes_no_trip(const fxq_node *loop, const int64_t *dim_values) {
    const loop_attrs *a = is_call(loop, &op_loop) ? loop->attrs : NULL;
    return a && (dim_value(a->most, dim_values) == 0 || dim_value(a->when, dim_values) == 0);
}

bool has_conditional_loop(const fxq_graph *g) {
    for (const fxq_node *n = graph_may_call(g, &op_repeat) ? g->first : NULL; n; n = n->next)
        if (n->op == &op_repeat && arg(n, REPEAT_CONDITION))
            return true;
    return false;
}

static int64_t trips_of(const fxq_node *loop, const int64_t *dim_values) {
    int64_t most = dim_value(((const loop_attrs *)loop->attrs)->most, dim_values);
    if (makes_no_trip(loop, dim_values))
        return 0;
    return most < 0 || arg(loop_end(loop), REPEAT_CONDITION) ? 1 : most;
}

const int64_t *count_trips(arena *a, const fxq_graph *g, const int64_t *dim_values) {
    int64_t *counts = ARENA_NEW(a, int64_t, g->id_count);
    int64_t count = 1;
    for (const fxq_node *n = counts ? g->first : NULL; n; n = n->next) {
        counts[n->id] = count;
        if (loop_end(n))
            count = size_mul(count, trips_of(n, dim_values));
        else if (n->op == &op_repeat)
            count = counts[arg(n, REPEAT_LOOP)->id];
    }
    return counts;
}

typedef struct nest {
    /* By node id: the innermost loop on whose trip it depends. */
    const fxq_node **owner;
    /* By a loop's id: the loop around it, and whether its `repeat` has been passed. */
    const fxq_node **outer;
    bool *has_ended;
    const fxq_node *innermost;
} nest;

static const char *end_fault(nest *s, const fxq_node *n) {
    const fxq_node *loop = arg(n, REPEAT_LOOP);
    if (!loop || loop != s->innermost)
        return "its first argument must be the innermost `loop` that has not ended";
    if (n->arg_count - REPEAT_FIRST_SLOT < carried_count(loop))
        return "it must have a value for each argument of its `loop`";
    s->has_ended[loop->id] = true;
    s->owner[n->id] = s->innermost = s->outer[loop->id];
    return NULL;
}

static const char *slot_fault(const fxq_node *n) {
    const fxq_node *source = arg(n, 0);
    int count = source->op == &op_loop     ? carried_count(source)
                : source->op == &op_repeat ? source->arg_count - REPEAT_FIRST_SLOT
                                           : 0;
    return ((const loop_value_attrs *)n->attrs)->slot < count
               ? NULL
               : "its argument must be a `loop` or a `repeat` that has that `slot`";
}

static const char *nesting_fault(nest *s, const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++) {
        const fxq_node *loop = arg(n, i) ? s->owner[arg(n, i)->id] : NULL;
        if (loop && s->has_ended[loop->id])
            return "it reads a value of a loop that has ended; use `loop_value`";
        if (loop && (!s->owner[n->id] || s->owner[n->id]->order < loop->order))
            s->owner[n->id] = loop;
    }
    if (loop_end(n)) {
        s->outer[n->id] = s->innermost;
        s->owner[n->id] = s->innermost = n;
    }
    return n->op == &op_repeat ? end_fault(s, n) : n->op == &op_loop_value ? slot_fault(n) : NULL;
}

bool check_loops(fxq_context *ctx, const fxq_graph *g) {
    const fxq_node *first = g->first;
    while (first && !is_loop_op(first->op))
        first = first->next;
    if (!first)
        return !failed(ctx);
    arena scratch = {.ctx = ctx};
    nest s = {ARENA_NEW(&scratch, const fxq_node *, g->id_count),
              ARENA_NEW(&scratch, const fxq_node *, g->id_count),
              ARENA_NEW(&scratch, bool, g->id_count)};
    for (const fxq_node *n = first; n && !failed(ctx); n = n->next) {
        const char *fault = nesting_fault(&s, n);
        if (fault) {
            error_set(ctx, FXQ_ERROR_INVALID, "%s", fault);
            blame(ctx, n);
        }
    }
    arena_free(&scratch);
    return !failed(ctx);
}
