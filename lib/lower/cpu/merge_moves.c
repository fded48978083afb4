/* Merging moves that would each pass over memory. Importers spell a slice or a pad one axis at a
 * time, PyTorch's gather and scatter need their indices expanded, and a concat may only feed a
 * batch norm (see affine.c). */
#include "lower/cpu/affine.h"
#include "ops/moves.h"

#include <math.h>

/* The node's first argument, if it calls one of the two ops and has no other reader. */
static fxq_node *private_source(const fxq_node *n, const fxq_op *single, const fxq_op *merged) {
    fxq_node *source = arg(n, 0);
    return (source->op == single || source->op == merged) && only_user(source) ? source : NULL;
}

static bool has_axis(const int_list *axes, int64_t axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] == axis)
            return true;
    return false;
}

static void append(int_list *list, fxq_dim value) {
    list->at[list->count++] = value;
}

static fxq_node *merge_slice(fxq_graph *g, const fxq_node *n, const fxq_pass_args *args) {
    (void)args;
    const fxq_node *inner = private_source(n, &op_slice, &op_slice_axes);
    const slice_attrs *a = n->attrs;
    slice_axes_attrs all = inner ? slices_of(inner->op, inner->attrs) : (slice_axes_attrs){0};
    if (!inner || has_axis(&all.axes, a->axis))
        return NULL;
    append(&all.axes, a->axis);
    append(&all.starts, a->start);
    append(&all.counts, a->count);
    append(&all.steps, a->step);
    return CALL(g, &op_slice_axes, &all, arg(inner, 0));
}

static fxq_node *merge_pad(fxq_graph *g, const fxq_node *n, const fxq_pass_args *args) {
    (void)args;
    const fxq_node *inner = private_source(n, &op_pad, &op_pad_axes);
    const pad_attrs *a = n->attrs;
    pad_axes_attrs all = inner ? pads_of(inner->op, inner->attrs) : (pad_axes_attrs){0};
    if (!inner || has_axis(&all.axes, a->axis) || all.mode != a->mode || all.value != a->value ||
        !signbit(all.value) != !signbit(a->value))
        return NULL;
    append(&all.axes, a->axis);
    append(&all.before, a->before);
    append(&all.after, a->after);
    return CALL(g, &op_pad_axes, &all, arg(inner, 0));
}

static fxq_node *broadcast_indices(fxq_graph *g, const fxq_node *n, const fxq_pass_args *args) {
    const fxq_node *expanded = arg(n, 1);
    if (!is_call(expanded, &op_expand) || pass_keeps(args, &op_expand))
        return NULL;
    broadcast_index_attrs a = index_literals_of(n->op, n->attrs);
    a.shape = ((const shape_attrs *)expanded->attrs)->shape;
    return is_scatter(n->op)
               ? CALL(g, &op_scatter_broadcast, &a, arg(n, 0), arg(expanded, 0), arg(n, 2))
               : CALL(g, &op_gather_broadcast, &a, arg(n, 0), arg(expanded, 0));
}

static void merge_moves(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    static const struct {
        const fxq_op *op;
        fxq_node *(*merge)(fxq_graph *g, const fxq_node *n, const fxq_pass_args *args);
    } mergers[] = {
        {&op_qadd, fuse_affine},
        {&op_slice, merge_slice},
        {&op_pad, merge_pad},
        {&op_gather_elements, broadcast_indices},
        {&op_scatter_elements, broadcast_indices},
    };
    EACH_NODE(n, g) {
        for (size_t i = 0; i < COUNT_OF(mergers); i++) {
            if (n->op != mergers[i].op || pass_keeps(args, n->op))
                continue;
            graph_insert_before(g, n);
            fxq_node *merged = mergers[i].merge(g, n, args);
            if (merged)
                node_replace(n, merged);
            break;
        }
    }
}

const pass pass_merge_moves = {
    "merge-moves", "merge slices, pads, expanded indices and concats into the ops that read them",
    .def = {.run = merge_moves, .options = "keep"}};
