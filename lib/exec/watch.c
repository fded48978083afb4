#include "exec/watch.h"

#include "exec/session.h"

/* Keeps the lists linear in the steps. */
enum { MOST_SIZES_OF_A_STEP = 32 };

typedef struct lister {
    size_watch *watch;
    arena *arena;
    size_t step_index;
    size_t *step_of; /* by node id */
    bool *steers;    /* by expression */
} lister;

static void add_index(const lister *l, size_t index) {
    size_watch *w = l->watch;
    const size_t first = w->firsts[l->step_index];
    for (size_t i = first; i < w->sizes.count; i++)
        if (w->sizes.at[i].index == index)
            return;
    if (w->sizes.count - first == MOST_SIZES_OF_A_STEP)
        w->always_changes[l->step_index] = true;
    else
        (void)VEC_PUSH(l->arena, &w->sizes, ((watched_size){index, DIM_UNSET}));
}

static void add_sizes(const lister *l, const fxq_dim *sizes, int count) {
    for (int i = 0; i < count; i++)
        if (!dim_is_constant(sizes[i]))
            add_index(l, dim_index(sizes[i]));
}

static void add_those_of_step(const lister *l, const fxq_node *value) {
    size_watch *w = l->watch;
    const size_t source = l->step_of[(value->op == &op_getitem ? arg(value, 0) : value)->id];
    w->always_changes[l->step_index] |= w->always_changes[source];
    for (size_t i = w->firsts[source]; i < w->firsts[source + 1]; i++)
        add_index(l, w->sizes.at[i].index);
}

static void add_steering(const lister *l, const fxq_dim *sizes, int count) {
    for (int i = 0; i < count; i++) {
        if (dim_is_constant(sizes[i]) || l->steers[dim_index(sizes[i])])
            continue;
        l->steers[dim_index(sizes[i])] = true;
        (void)VEC_PUSH(l->arena, &l->watch->steering,
                       ((watched_size){dim_index(sizes[i]), DIM_UNSET}));
    }
}

static void list_step(const lister *l, const fxq_node *n, bool is_steady) {
    for (int i = 0; i < n->arg_count; i++) {
        if (arg(n, i))
            add_sizes(l, arg(n, i)->results->shape, arg(n, i)->results->rank);
        if (i < 64 && arg(n, i) && arg(n, i)->kind != FXQ_GET_ATTR)
            l->watch->variables[l->step_index] |= (uint64_t)1 << i;
        if (is_steady && arg(n, i) && arg(n, i)->op)
            add_those_of_step(l, arg(n, i));
    }
    EACH_FIELD(f, has_trait(n, OP_DEFINES_SIZES) ? NULL : n->op->fields) {
        int count = 0;
        const fxq_dim *sizes = field_ints(f, (void *)n->attrs, &count);
        add_sizes(l, sizes, count);
    }
    if (has_trait(n, OP_CHOOSES))
        add_steering(l, &((const choose_attrs *)n->attrs)->index, 1);
    if (n->op == &op_loop) {
        const loop_attrs *a = n->attrs;
        add_steering(l, (const fxq_dim[]){a->most, a->when}, 2);
    }
    const int_list *when = has_trait(n, OP_CHECKS) ? &((const check_attrs *)n->attrs)->when : NULL;
    if (when)
        add_steering(l, when->at, when->count);
}

bool size_watch_init(size_watch *w, arena *a, const fxq_session *s) {
    const fxq_program *p = s->program;
    *w = (size_watch){.firsts = ARENA_NEW(a, size_t, p->steps.count + 1),
                      .always_changes = ARENA_NEW(a, bool, p->steps.count),
                      .variables = ARENA_NEW(a, uint64_t, p->steps.count),
                      .changed = ARENA_NEW(a, size_t, p->steps.count)};
    lister l = {w, a, 0, ARENA_NEW(a, size_t, p->graph->id_count),
                ARENA_NEW(a, bool, p->graph->dims.expressions.count)};
    for (; l.step_index < p->steps.count && !failed(a->ctx); l.step_index++) {
        const fxq_node *n = p->steps.at[l.step_index].node;
        l.step_of[n->id] = l.step_index;
        list_step(&l, n, s->steady.is_steady[n->id]);
        w->firsts[l.step_index + 1] = w->sizes.count;
    }
    return !failed(a->ctx);
}

bool step_sizes_changed(const size_watch *w, size_t step_index, const int64_t *values) {
    bool changed = w->always_changes[step_index];
    for (size_t i = w->firsts[step_index]; i < w->firsts[step_index + 1]; i++) {
        watched_size *size = &w->sizes.at[i];
        if (size->value != values[size->index]) {
            size->value = values[size->index];
            changed = true;
        }
    }
    return changed;
}

/* A size that a later stage defines is looked at when that stage is bound. */
bool steering_changed(const size_watch *w, const int64_t *values) {
    bool changed = false;
    for (size_t i = 0; i < w->steering.count; i++) {
        watched_size *size = &w->steering.at[i];
        if (values[size->index] != DIM_UNSET && size->value != values[size->index]) {
            size->value = values[size->index];
            changed = true;
        }
    }
    return changed;
}
