/* Operators that draw random numbers. */
#include "io/draws.h"
#include "io/onnx/ops/tables.h"

#include <math.h>

/* The stream goes by the result's name, which other tools keep when they quantize a model. Nodes
 * with the same `seed` draw the same numbers, as in ONNX Runtime, but the rounds of a loop do not.
 */
static draw draw_of(importer *im, double seed) {
    draw d = {im->graph, stream_of_seed(seed), im->loops};
    const char *name = !isnan(seed)          ? arena_format(&im->arena, "%lld", (long long)d.stream)
                       : im->node->n_outputs ? im->node->outputs[0]
                                             : "";
    if (isnan(seed) || im->unrolled_loops)
        d.stream = new_stream(&im->arena, &im->streams, or_empty(name));
    return d;
}

static draw own_draw(importer *im) {
    return draw_of(im, float_attribute(im, "seed", NAN));
}

/* The `dtype` attribute's. A half is computed as f32. */
static fxq_dtype result_dtype(importer *im, fxq_dtype fallback) {
    fxq_dtype dtype = onnx_dtype(im, int_attribute(im, "dtype", onnx_element_types[fallback]));
    im->half = dtype == FXQ_F16 || dtype == FXQ_BF16 ? dtype : FXQ_F32;
    return im->half == dtype ? FXQ_F32 : dtype;
}

static fxq_tensor type_to_draw(importer *im) {
    const bool is_like = strstr(im->row->name, "Like");
    fxq_tensor type = is_like ? *type_at(input(im, 0)) : (fxq_tensor){0};
    sizes shape = is_like ? (sizes){0} : list_argument(im, "shape", -1);
    if (shape.count > FXQ_MAX_RANK)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "expected a rank of at most %d", FXQ_MAX_RANK);
    for (int i = 0; i < shape.count && !failed(im->ctx); i++)
        type.shape[type.rank++] = shape.at[i];
    type.dtype = result_dtype(im, is_like ? declared_dtype(im, 0) : FXQ_F32);
    if (!dtypes[type.dtype].is_float)
        error_set(im->ctx, FXQ_ERROR_INVALID, "`dtype` must be a float type");
    return type;
}

static fxq_node *scaled(importer *im, fxq_node *x, double scale, double offset) {
    x = scale != 1 ? COMPOSE(im, with, "mul", x, scale) : x;
    return offset != 0 ? COMPOSE(im, with, "add", x, offset) : x;
}

static fxq_node *uniform(importer *im) {
    fxq_tensor type = type_to_draw(im);
    type.dtype = im->half == FXQ_F32 ? type.dtype : im->half;
    const double low = float_attribute(im, "low", 0);
    const double high = float_attribute(im, "high", 1);
    return scaled(im, draw_uniform(own_draw(im), &type), high - low, low);
}

static fxq_node *normal(importer *im) {
    const fxq_tensor type = type_to_draw(im);
    const double mean = float_attribute(im, "mean", 0);
    const double scale = float_attribute(im, "scale", 1);
    return scaled(im, draw_normal(own_draw(im), &type), scale, mean);
}

static fxq_node *bernoulli(importer *im) {
    fxq_node *probabilities = input(im, 0);
    fxq_dtype dtype = result_dtype(im, declared_dtype(im, 0));
    return emit_cast(im, draw_bernoulli(own_draw(im), type_at(probabilities), probabilities),
                     dtype);
}

static fxq_node *multinomial(importer *im) {
    fxq_node *logits = emit_cast(im, ranked_input(im, 0, 2), FXQ_F32);
    fxq_dtype dtype = result_dtype(im, FXQ_S32);
    fxq_node *weights = emit(im, "softmax", ARGS(logits), WITH(int_literal("axis", 1)));
    fxq_dim count = int_attribute(im, "sample_size", 1);
    return emit_cast(im, draw_classes(own_draw(im), weights, count), dtype);
}

/* True where an element stays. NULL in inference mode, or if the ratio is 0. */
static fxq_node *dropout_mask(importer *im, const fxq_tensor *type, fxq_node **share) {
    if (!optional_input(im, 2))
        return NULL;
    fxq_node *ratio = optional_input(im, 1) ? scalar_input(im, 1) : emit_scalar(im, FXQ_F32, 0.5);
    fxq_node *drops = EMIT(im, "and", scalar_input(im, 2), emit_cast(im, ratio, FXQ_BOOL));
    if (!decide(im, whole_part(im, drops), 2))
        return NULL;
    *share = EMIT(im, "sub", emit_scalar(im, type->dtype, 1), emit_cast(im, ratio, type->dtype));
    double seed = attribute(im, "seed") ? (double)int_attribute(im, "seed", 0) : NAN;
    return draw_bernoulli(draw_of(im, seed), type, *share);
}

static fxq_node *dropout(importer *im) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    fxq_node *share = NULL;
    fxq_node *mask = dropout_mask(im, type, &share);
    if (mask)
        x = EMIT(im, "where", mask, EMIT(im, "div", x, share), emit_scalar(im, type->dtype, 0));
    else if (wants_output(im, 1))
        mask = COMPOSE(im, expand, emit_scalar(im, im->opset < 10 ? type->dtype : FXQ_BOOL, 1),
                       type->shape, type->rank);
    if (wants_output(im, 1))
        define_output(im, 1, mask);
    return x;
}

const onnx_op onnx_random_ops[] = {
    {"Bernoulli", bernoulli},       {"Dropout", dropout, .ignored = " ratio seed "},
    {"Multinomial", multinomial},   {"RandomNormal", normal},
    {"RandomNormalLike", normal},   {"RandomUniform", uniform},
    {"RandomUniformLike", uniform}, {0},
};
