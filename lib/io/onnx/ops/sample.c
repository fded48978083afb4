/* Sampling at places that come from data. */
#include "io/onnx/ops/tables.h"

static fxq_node *grid_sample(importer *im) {
    static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "bicubic", NULL};
    const char *mode = modes[choice_attribute(im, "mode", modes)];
    fxq_node *x = input(im, 0);
    fxq_node *grid = emit_cast(im, input(im, 1), type_at(x)->dtype);
    return emit(im, "grid_sample", ARGS(x, grid),
                WITH(word_literal("mode", *mode == 'b' ? mode + strlen("bi") : mode),
                     word_literal("padding", word_attribute(im, "padding_mode", "zeros")),
                     int_literal("align_corners", int_attribute(im, "align_corners", 0))));
}

/* The centres of the pixels along an axis that runs from -1 to 1. */
static fxq_node *centres(importer *im, fxq_dim size, int trailing, fxq_dtype dtype) {
    bool aligned = int_attribute(im, "align_corners", 0);
    fxq_node *steps = emit_cast(im, COMPOSE(im, iota, size, trailing), dtype);
    steps = COMPOSE(im, with, "add", COMPOSE(im, with, "mul", steps, 2), !aligned);
    fxq_dim span = DIM(im, MAX, DIM(im, SUB, size, aligned), 1);
    return COMPOSE(im, with, "sub", EMIT(im, "div", steps, COMPOSE(im, size, span, dtype)), 1);
}

/* Each axis adds its centres times its column of the matrix. The last column is the shift. */
static fxq_node *affine_grid(importer *im) {
    fxq_node *theta = ranked_input(im, 0, 3);
    const fxq_tensor *type = type_at(theta);
    sizes size = known_extents(im, input(im, 1));
    int spatial = size.count - 2;
    if (spatial != 2 && spatial != 3)
        return INVALID(im, "expected a `size` with 2 or 3 spatial axes");
    sizes spread = {spatial + 3, {type->shape[0], 1, 1, 1}};
    spread.at[spatial + 1] = spatial;
    spread.at[spatial + 2] = spatial + 1;
    theta = emit_reshape(im, theta, spread.at, spread.count);
    fxq_node *grid = COMPOSE(im, select, theta, spatial + 2, spatial);
    for (int i = 0; i < spatial; i++) {
        fxq_node *along = centres(im, size.at[size.count - 1 - i], i + 1, type->dtype);
        grid = EMIT(im, "add", grid,
                    EMIT(im, "mul", along, COMPOSE(im, select, theta, spatial + 2, i)));
    }
    return grid;
}

static fxq_node *roi_align(importer *im) {
    bool aligned = !CHOICE(im, "coordinate_transformation_mode", "half_pixel", "output_half_pixel");
    fxq_node *x = input(im, 0);
    fxq_node *boxes = input(im, 1);
    return emit(im, "roi_align", ARGS(x, boxes, input(im, 2)),
                WITH(int_literal("height", int_attribute(im, "output_height", 1)),
                     int_literal("width", int_attribute(im, "output_width", 1)),
                     int_literal("samples", int_attribute(im, "sampling_ratio", 0)),
                     float_literal("scale", float_attribute(im, "spatial_scale", 1)),
                     int_literal("aligned", aligned && im->opset >= 16),
                     int_literal("max", CHOICE(im, "mode", "avg", "max"))));
}

const onnx_op onnx_sample_ops[] = {
    {"AffineGrid", affine_grid},
    {"GridSample", grid_sample},
    {"RoiAlign", roi_align},
    {0},
};
