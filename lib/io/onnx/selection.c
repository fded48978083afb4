/* Operators whose results have as many rows as the data gives them. */
#include "io/onnx/structure.h"

static fxq_node *flattened(importer *im, fxq_node *x) {
    fxq_dim count = product_of(im, type_at(x)->shape, type_at(x)->rank);
    return emit_reshape(im, x, &count, 1);
}

static fxq_node *used_rows(importer *im, fxq_node *tuple, int index, fxq_dim count) {
    return COMPOSE(im, slice, COMPOSE(im, item, tuple, index), 0, 0, count, 1);
}

static fxq_node *nonzero(importer *im) {
    return COMPOSE(im, nonzero, input(im, 0));
}

/* With no `axis`, the input is flattened. */
static int optional_axis(importer *im, fxq_node **x) {
    if (!attribute(im, "axis"))
        *x = flattened(im, *x);
    return axis_of(im, int_attribute(im, "axis", 0), type_at(*x)->rank);
}

static fxq_node *compress(importer *im) {
    fxq_node *x = input(im, 0);
    int axis = optional_axis(im, &x);
    fxq_node *kept = flattened(im, COMPOSE(im, nonzero, flattened(im, input(im, 1))));
    return emit(im, "gather", ARGS(x, kept), WITH(int_literal("axis", axis)));
}

static fxq_node *unique(importer *im) {
    fxq_node *x = input(im, 0);
    int axis = optional_axis(im, &x);
    fxq_node *found = fxq_add_call(
        im->graph, "unique", ARGS(x),
        WITH(int_literal("axis", axis), int_literal("sorted", int_attribute(im, "sorted", 1))));
    fxq_dim count = known_extents(im, COMPOSE(im, item, found, 3)).at[0];
    fxq_node *firsts = used_rows(im, found, 0, count);
    define_output(im, 1, firsts);
    define_output(im, 2, COMPOSE(im, item, found, 1));
    define_output(im, 3, used_rows(im, found, 2, count));
    return emit(im, "gather", ARGS(x, firsts), WITH(int_literal("axis", axis)));
}

static fxq_node *suppress(importer *im) {
    fxq_node *boxes = input(im, 0);
    fxq_node *scores = input(im, 1);
    fxq_node *iou = optional_input(im, 3);
    fxq_node *least_score = optional_input(im, 4);
    fxq_dim most = DIM(im, MAX, known_sizes(im, optional_input(im, 2)).at[0], 0);
    fxq_node *kept =
        fxq_add_call(im->graph, "nms", ARGS(boxes, scores, iou, least_score),
                     WITH(int_literal("most", most),
                          int_literal("centered", int_attribute(im, "center_point_box", 0))));
    return used_rows(im, kept, 0, known_extents(im, COMPOSE(im, item, kept, 1)).at[0]);
}

const onnx_op onnx_selection_ops[] = {
    {"Compress", compress},
    {"NonMaxSuppression", suppress},
    {"NonZero", nonzero},
    {"Unique", unique},
    {0},
};
