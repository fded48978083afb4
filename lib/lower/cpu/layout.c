/* Moving activations to channels-last order.
 *
 * Each conv and pool gets a transpose on both sides. The one after it then sinks through the ops
 * that do not care about layout, until it meets the one before the next conv and both vanish. */
#include "lower/cpu/cpu.h"

static transpose_attrs to_channels_last(int rank) {
    transpose_attrs t = {{rank}};
    for (int axis = 1; axis < rank; axis++)
        t.perm.at[axis] = axis + 1 < rank ? axis + 1 : 1;
    return t;
}

/* Also maps each axis to its channels-last place. */
static transpose_attrs to_channels_first(int rank) {
    transpose_attrs t = {{rank}};
    for (int axis = 1; axis < rank; axis++)
        t.perm.at[axis] = axis > 1 ? axis - 1 : rank - 1;
    return t;
}

static bool was_channels_last(const fxq_node *n, int rank) {
    transpose_attrs back = to_channels_first(rank);
    return is_call(n, &op_transpose) && n->results->rank == rank && rank >= 3 &&
           memcmp(((const transpose_attrs *)n->attrs)->perm.at, back.perm.at,
                  (size_t)rank * sizeof(fxq_dim)) == 0;
}

static fxq_node *channels_last(fxq_graph *g, fxq_node *value, int rank) {
    if (was_channels_last(value, rank))
        return arg(value, 0);
    const fxq_tensor *type = value->results;
    if (type->rank < rank) {
        shape_attrs widened = {{rank, {1, 1, 1, 1, 1, 1, 1, 1}}};
        memcpy(widened.shape.at + rank - type->rank, type->shape,
               (size_t)type->rank * sizeof(fxq_dim));
        value = CALL(g, &op_reshape, &widened, value);
    }
    transpose_attrs forward = to_channels_last(rank);
    return CALL(g, &op_transpose, &forward, value);
}

static bool needs_channels_last(const fxq_node *n) {
    return has_trait(n, OP_WINDOWED) && !((const layer_attrs *)n->attrs)->channels_last;
}

static bool lets_transpose_sink(const fxq_node *n) {
    bool per_tensor = (n->op == &op_quantize || n->op == &op_dequantize) &&
                      arg(n, QUANTIZE_SCALE)->results->rank == 0;
    for (int i = 0; i < n->arg_count && (per_tensor || has_trait(n, OP_ANY_LAYOUT)); i++)
        if (was_channels_last(arg(n, i), n->results->rank))
            return true;
    return false;
}

static bool holds_pixels(const fxq_node *n, int index) {
    if (!needs_channels_last(n))
        return arg(n, index) && arg(n, index)->results->rank > 0 &&
               (index == 0 || has_trait(n, OP_ELEMENTWISE | OP_VARIADIC));
    return index == 0 || (arg(n, index) && index == op_param_index(n->op, "residual"));
}

static void remap_axes(const fxq_op *op, void *attrs, int rank) {
    transpose_attrs places = to_channels_first(rank);
    EACH_FIELD(f, op->fields) {
        int count = 0;
        fxq_dim *axes = field_ints(f, attrs, &count);
        for (int i = 0; i < count && (f->kind == FIELD_AXIS || f->kind == FIELD_AXES); i++)
            axes[i] = places.perm.at[axes[i]];
    }
}

static void move_node(fxq_graph *g, fxq_node *n, arena *scratch) {
    int rank = n->results->rank;
    fxq_node **args = ARENA_NEW(scratch, fxq_node *, n->arg_count);
    void *attrs = arena_copy(scratch, n->attrs, n->op->attrs_size);
    if (!args || !attrs)
        return;
    graph_insert_before(g, n);
    for (int i = 0; i < n->arg_count; i++)
        args[i] = holds_pixels(n, i) ? channels_last(g, arg(n, i), rank) : arg(n, i);
    if (needs_channels_last(n))
        ((layer_attrs *)attrs)->channels_last = true;
    remap_axes(n->op, attrs, rank);
    transpose_attrs back = to_channels_first(rank);
    node_replace(n, CALL(g, &op_transpose, &back, graph_call(g, n->op, attrs, args, n->arg_count)));
}

static void move_to_channels_last(fxq_graph *g) {
    arena scratch = {.ctx = g->ctx};
    EACH_NODE(n, g) {
        if (n->op && (needs_channels_last(n) || lets_transpose_sink(n)))
            move_node(g, n, &scratch);
    }
    arena_free(&scratch);
}

const pass pass_channels_last = {
    "channels-last",
    "run convolutions and pools, and the ops between them, with the channels last",
    move_to_channels_last,
};
