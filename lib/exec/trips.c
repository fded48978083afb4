#include "exec/trips.h"

typedef struct slot {
    fxq_tensor type; /* of the value, or of each that has been collected */
    growing_buffer held;
} slot;

typedef struct running_loop {
    size_t stage;  /* that the `loop` ends */
    int64_t trips; /* that have ended */
    int carried, slot_count;
    slot slots[];
} running_loop;

bool loops_init(running_loops *loops, const binding *b) {
    const fxq_graph *g = b->graph;
    *loops = (running_loops){b};
    if (check_loops(b->arena->ctx, g) && b->has_loops)
        loops->by_id = ARENA_NEW(b->arena, running_loop *, g->id_count);
    for (const fxq_node *n = loops->by_id ? g->first : NULL; n; n = n->next) {
        if (n->op != &op_loop)
            continue;
        int count = loop_end(n) ? loop_end(n)->arg_count - REPEAT_FIRST_SLOT : carried_count(n);
        running_loop *l = arena_alloc(b->arena, 1, sizeof *l + (size_t)count * sizeof(slot));
        if (!l)
            return false;
        l->carried = carried_count(n);
        l->slot_count = count;
        loops->by_id[n->id] = l;
    }
    return !failed(b->arena->ctx);
}

void loops_free(running_loops *loops) {
    for (size_t id = 0; loops->by_id && id < loops->binding->graph->id_count; id++)
        for (int i = 0; loops->by_id[id] && i < loops->by_id[id]->slot_count; i++)
            mem_free(loops->binding->arena->ctx, loops->by_id[id]->slots[i].held.memory);
}

/* Puts the value after `kept` others of its type. */
static void store(fxq_context *ctx, slot *s, const fxq_tensor *value, int64_t kept) {
    uint64_t bytes = tensor_bytes(value);
    uint64_t used = (uint64_t)kept * bytes;
    s->type = *value;
    if (used + bytes > s->held.capacity) {
        growing_buffer larger = {0};
        if (!buffer_reserve(ctx, &larger, 1, used + bytes + s->held.capacity))
            return;
        if (used)
            memcpy(larger.memory, s->held.memory, used);
        mem_free(ctx, s->held.memory);
        s->held = larger;
    }
    if (bytes)
        memcpy(s->held.memory + used, value->data, bytes);
}

static void refuse_type(const op_call *c, int64_t index, const fxq_tensor *held,
                        const fxq_tensor *other) {
    text types = {.ctx = c->ctx};
    type_print(&types, c->dims, held);
    text_add(&types, ", not ");
    type_print(&types, c->dims, other);
    error_set(c->ctx, FXQ_ERROR_INVALID, "the loop's slot %lld holds %s", (long long)index,
              text_string(&types));
    text_free(&types);
}

static void begin(running_loop *l, const op_call *c) {
    *(int64_t *)c->out->data = l->trips = 0;
    for (int i = 0; i < l->carried && !failed(c->ctx); i++)
        store(c->ctx, &l->slots[i], c->in[i], 0);
}

static void read_slot(const running_loop *l, const op_call *c) {
    int64_t index = ((const loop_value_attrs *)c->attrs)->slot;
    const slot *s = &l->slots[index];
    fxq_tensor held = s->type;
    if (index >= l->carried) {
        if (held.rank == FXQ_MAX_RANK) {
            error_set(c->ctx, FXQ_ERROR_INVALID, "the collected values have too many axes");
            return;
        }
        memcpy(held.shape + 1, s->type.shape, (size_t)held.rank++ * sizeof *held.shape);
        held = l->trips ? held : *c->out;
        held.rank += !held.rank;
        held.shape[0] = l->trips;
    }
    if (!same_type(&held, c->out))
        refuse_type(c, index, &held, c->out);
    else if (tensor_count(&held))
        memcpy(c->out->data, s->held.memory, tensor_bytes(&held));
}

/* True if another trip follows. */
static bool end_trip(running_loop *l, const op_call *loop, const op_call *c) {
    const loop_attrs *a = loop->attrs;
    *(int64_t *)c->out->data = 0;
    if (!a->most || !a->when)
        return false;
    for (int i = 0; i < l->slot_count && !failed(c->ctx); i++) {
        const fxq_tensor *value = c->in[REPEAT_FIRST_SLOT + i];
        int64_t kept = i < l->carried ? 0 : l->trips;
        if (kept && !same_type(&l->slots[i].type, value))
            refuse_type(c, i, &l->slots[i].type, value);
        else
            store(c->ctx, &l->slots[i], value, kept);
    }
    const fxq_tensor *condition = c->in[REPEAT_CONDITION];
    *(int64_t *)c->out->data = *(int64_t *)loop->out->data = ++l->trips;
    return !failed(c->ctx) && l->trips != a->most && (!condition || element_integer(condition, 0));
}

bool loops_step(const running_loops *loops, const fxq_node *n, size_t *stage) {
    const op_call *calls = loops->binding->calls;
    const fxq_node *loop = n;
    while (loop->op != &op_loop)
        loop = arg(loop, 0);
    running_loop *l = loops->by_id[loop->id];
    if (n->op == &op_loop) {
        l->stage = *stage;
        begin(l, &calls[n->id]);
    } else if (n->op == &op_loop_value) {
        read_slot(l, &calls[n->id]);
    } else if (end_trip(l, &calls[loop->id], &calls[n->id])) {
        *stage = l->stage;
        return true;
    }
    return false;
}
