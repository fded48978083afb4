/* Moving activations to channels-last order.
 *
 * Each conv and pool gets a transpose on both sides. The one after it then sinks through the ops
 * that do not care about layout, until it meets the one before the next conv and both vanish. */
#include "lower/cpu/cpu.h"
#include "lower/qdq.h"
#include "ops/reduce.h"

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

static bool takes_any_layout(const fxq_node *n) {
    if (has_trait(n, OP_ANY_LAYOUT))
        return keeps_order_with_channels_last(n->op, n->attrs, n->results->dtype);
    return (n->op == &op_quantize || n->op == &op_dequantize) &&
           conversion_of(n).encoding.per == FXQ_PER_TENSOR;
}

/* By node id: whether a transpose that sinks through the node could reach a conv or a pool. */
static bool *find_paths_to_windows(fxq_graph *g, arena *scratch) {
    bool *leads = ARENA_NEW(scratch, bool, g->id_count);
    for (const fxq_node *n = g->output; leads && n; n = n->previous) {
        leads[n->id] = needs_channels_last(n);
        for (const use *u = takes_any_layout(n) ? n->uses : NULL; u; u = u->next)
            leads[n->id] = leads[n->id] || leads[u->user->id];
    }
    return leads;
}

/* A transpose of the model's own, whose id is below `old_ids`, stays unless it could then vanish.
 * From channels to tokens, it would otherwise drag a transformer's ops into the wrong order. */
static bool lets_transpose_sink(const fxq_node *n, size_t old_ids, const bool *leads_to_window) {
    for (int i = 0; i < n->arg_count && takes_any_layout(n); i++)
        if (was_channels_last(arg(n, i), n->results->rank) &&
            (arg(n, i)->id >= old_ids || leads_to_window[n->id]))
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

fxq_node *between_transposes(const fxq_node *n) {
    fxq_graph *g = n->graph;
    const transpose_attrs forward = to_channels_last(n->results->rank);
    const transpose_attrs back = to_channels_first(n->results->rank);
    fxq_node *args[MAX_PARAMS];
    for (int i = 0; i < n->arg_count; i++)
        args[i] = holds_pixels(n, i) ? CALL(g, &op_transpose, &forward, arg(n, i)) : arg(n, i);
    layer_attrs a = *(const layer_attrs *)n->attrs;
    a.channels_last = true;
    return CALL(g, &op_transpose, &back, graph_call(g, n->op, &a, args, n->arg_count));
}

/* The image whose channels the node shuffles: it splits them in two axes, swaps and joins those. */
static fxq_node *shuffled_image(const fxq_node *n) {
    static const fxq_dim swap[] = {0, 2, 1, 3, 4};
    const fxq_node *turn = is_call(n, &op_reshape) ? arg(n, 0) : NULL;
    if (!is_call(turn, &op_transpose) || !is_call(arg(turn, 0), &op_reshape) ||
        turn->results->rank != COUNT_OF(swap) ||
        memcmp(((const transpose_attrs *)turn->attrs)->perm.at, swap, sizeof swap) != 0)
        return NULL;
    fxq_node *image = arg(arg(turn, 0), 0);
    const fxq_dim *whole = n->results->shape;
    const fxq_dim *split = turn->results->shape;
    bool fits = was_channels_last(image, 4) && same_shape(image->results, n->results) &&
                split[0] == whole[0] && split[3] == whole[2] && split[4] == whole[3];
    return fits ? image : NULL;
}

static void move_shuffle(fxq_graph *g, fxq_node *n) {
    fxq_node *pixels = arg(shuffled_image(n), 0);
    const fxq_dim *size = pixels->results->shape;
    const fxq_dim *swapped = arg(n, 0)->results->shape;
    shape_attrs split = {{5, {size[0], size[1], size[2], swapped[2], swapped[1]}}};
    shape_attrs joined = {{4, {size[0], size[1], size[2], size[3]}}};
    transpose_attrs swap = {{5, {0, 1, 2, 4, 3}}};
    transpose_attrs back = to_channels_first(4);
    graph_insert_before(g, n);
    fxq_node *turned = CALL(g, &op_transpose, &swap, CALL(g, &op_reshape, &split, pixels));
    node_replace(n, CALL(g, &op_transpose, &back, CALL(g, &op_reshape, &joined, turned)));
}

/* A pool whose input lies with its channels first saves two transposes by running so, unless its
 * lines are too short for vectors. */
static bool pools_in_place(const fxq_node *n) {
    enum { LEAST_WIDTH = 24, LEAST_CHANNELS = 8 };
    if (n->op != &op_max_pool && n->op != &op_avg_pool && n->op != &op_qavg_pool)
        return false;
    const fxq_node *source = arg(n, 0);
    while (has_trait(source, OP_VIEW))
        source = arg(source, 0);
    const fxq_tensor *x = arg(n, 0)->results;
    bool is_global = true;
    for (int axis = 2; axis < x->rank; axis++)
        is_global =
            is_global && ((const layer_attrs *)n->attrs)->kernel.at[axis - 2] == x->shape[axis];
    return !is_call(source, &op_transpose) &&
           (is_global || !dim_is_constant(last_dim(x)) || last_dim(x) >= LEAST_WIDTH ||
            (dim_is_constant(x->shape[1]) && x->shape[1] < LEAST_CHANNELS));
}

/* In QDQ form an op must read its dequantize directly, so the new moves are made on the codes. */
static void move_codes(fxq_graph *g, size_t old_ids) {
    EACH_NODE(n, g) {
        const bool is_new_move =
            n->id >= old_ids && (n->op == &op_transpose || n->op == &op_reshape);
        const fxq_node *d = is_new_move ? arg(n, 0) : NULL;
        if (!is_call(d, &op_dequantize) || !is_per_tensor(d))
            continue;
        graph_insert_before(g, n);
        node_replace(n, convert_like(d, CALL(g, n->op, n->attrs, conversion_of(d).codes)));
    }
}

static void move_to_channels_last(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    arena scratch = {.ctx = g->ctx};
    size_t old_ids = g->id_count;
    const bool *leads_to_window = find_paths_to_windows(g, &scratch);
    for (fxq_node *n = g->first; leads_to_window && n; n = node_next(n)) {
        if (allows_any_layout(args) && pools_in_place(n))
            continue;
        if (n->op && (needs_channels_last(n) || lets_transpose_sink(n, old_ids, leads_to_window)))
            move_node(g, n, &scratch);
        else if (shuffled_image(n))
            move_shuffle(g, n);
    }
    const char *is_qdq = fxq_pass_arg(args, "qdq");
    if (is_qdq && strcmp(is_qdq, "false") != 0)
        move_codes(g, old_ids);
    arena_free(&scratch);
}

const pass pass_channels_last = {
    "channels-last",
    "run convolutions and pools, and the ops between them, with the channels last",
    .def = {.run = move_to_channels_last, .options = "any_layout, qdq"},
};
