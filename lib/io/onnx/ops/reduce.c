/* Reductions, softmax and the losses. */
#include "io/onnx/ops/tables.h"

#include <math.h>

static unsigned reduced_axes(importer *im) {
    int rank = type_at(input(im, 0))->rank;
    sizes given = list_argument(im, "axes", 1);
    bool all = !int_attribute(im, "noop_with_empty_axes", 0) && given.count == 0;
    return all                                ? (1U << rank) - 1
           : int_attribute(im, "keepdims", 1) ? axis_set(im, given, rank)
                                              : distinct_axes(im, given, rank);
}

static fxq_node *unless_kept(importer *im, fxq_node *y, unsigned axes) {
    return int_attribute(im, "keepdims", 1) ? y : emit_squeeze(im, y, axes);
}

static fxq_node *reduce_value(importer *im, const char *op, fxq_node *x) {
    unsigned axes = reduced_axes(im);
    return unless_kept(im, COMPOSE(im, reduce, op, x, axes), axes);
}

/* An operator that is written as several ops must not round to integers between them. */
static fxq_node *widened(importer *im, fxq_node *x) {
    return dtypes[type_at(x)->dtype].is_float ? x : emit_cast(im, x, FXQ_F64);
}

static fxq_node *narrowed(importer *im, fxq_node *y) {
    return emit_cast(im, y, type_at(input(im, 0))->dtype);
}

static fxq_node *reduce(importer *im) {
    return reduce_value(im, im->row->target, input(im, 0));
}

static fxq_node *reduce_l1(importer *im) {
    return reduce_value(im, "sum", EMIT(im, "abs", input(im, 0)));
}

static fxq_node *sum_of_squares(importer *im) {
    fxq_node *x = im->row->target ? widened(im, input(im, 0)) : input(im, 0);
    fxq_node *sum = reduce_value(im, "sum", EMIT(im, "mul", x, x));
    return narrowed(im, im->row->target ? EMIT(im, im->row->target, sum) : sum);
}

static fxq_node *log_sum(importer *im) {
    return narrowed(im, EMIT(im, "log", reduce_value(im, "sum", widened(im, input(im, 0)))));
}

static fxq_node *log_of_summed_exp(importer *im, fxq_node *x, unsigned axes) {
    return EMIT(im, "log", COMPOSE(im, reduce, "sum", EMIT(im, "exp", x), axes));
}

static fxq_node *log_sum_exp(importer *im) {
    fxq_node *x = widened(im, input(im, 0));
    unsigned axes = reduced_axes(im);
    fxq_node *peak = COMPOSE(im, reduce, "amax", x, axes);
    peak = COMPOSE(im, fill, COMPOSE(im, with, "equal", EMIT(im, "abs", peak), INFINITY), 0, peak);
    fxq_node *y = EMIT(im, "add", log_of_summed_exp(im, EMIT(im, "sub", x, peak), axes), peak);
    return narrowed(im, unless_kept(im, y, axes));
}

static fxq_node *running(importer *im) {
    fxq_node *x = input(im, 0);
    int axis = axis_of(im, size_input(im, 1), type_at(x)->rank);
    return emit(im, im->row->target, ARGS(x),
                WITH(int_literal("axis", axis),
                     int_literal("exclusive", int_attribute(im, "exclusive", 0)),
                     int_literal("reverse", int_attribute(im, "reverse", 0))));
}

static fxq_node *extreme(importer *im) {
    fxq_node *x = input(im, 0);
    int axis = axis_of(im, int_attribute(im, "axis", 0), type_at(x)->rank);
    fxq_node *y = emit(im, im->row->target, ARGS(x),
                       WITH(int_literal("axis", axis),
                            int_literal("last", int_attribute(im, "select_last_index", 0))));
    return unless_kept(im, y, 1U << axis);
}

static fxq_node *top_k(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_dim count = im->opset < 10 ? int_attribute(im, "k", -1) : size_input(im, 1);
    fxq_node *both = fxq_add_call(im->graph, "topk", ARGS(x),
                                  WITH(int_literal("axis", int_attribute(im, "axis", -1)),
                                       int_literal("count", count),
                                       int_literal("smallest", !int_attribute(im, "largest", 1))));
    define_output(im, 1, COMPOSE(im, item, both, 1));
    return COMPOSE(im, item, both, 0);
}

/* Before opset 13, these span all the axes from `axis` on. */
static fxq_node *along_lines(importer *im, fxq_node *(*line)(importer *im, fxq_node *x, int axis)) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    int axis = axis_of(im, int_attribute(im, "axis", im->opset < 13 ? 1 : -1), type->rank);
    fxq_node *y = line(im, im->opset < 13 ? emit_merge_from(im, x, axis) : x, axis);
    return emit_reshape(im, narrowed(im, y), type->shape, type->rank);
}

static fxq_node *softmax_lines(importer *im, fxq_node *x, int axis) {
    return emit(im, "softmax", ARGS(x), WITH(int_literal("axis", axis)));
}

static fxq_node *log_softmax_lines(importer *im, fxq_node *x, int axis) {
    fxq_node *shifted = EMIT(im, "sub", x, COMPOSE(im, reduce, "amax", x, 1U << axis));
    return EMIT(im, "sub", shifted, log_of_summed_exp(im, shifted, 1U << axis));
}

static fxq_node *hardmax_lines(importer *im, fxq_node *x, int axis) {
    fxq_node *best = emit(im, "argmax", ARGS(x), WITH(int_literal("axis", axis)));
    return EMIT(im, "equal", best,
                COMPOSE(im, iota, type_at(x)->shape[axis], type_at(x)->rank - 1 - axis));
}

static fxq_node *softmax(importer *im) {
    return along_lines(im, softmax_lines);
}

static fxq_node *log_softmax(importer *im) {
    return along_lines(im, log_softmax_lines);
}

static fxq_node *hardmax(importer *im) {
    return along_lines(im, hardmax_lines);
}

static fxq_node *total(importer *im, fxq_node *x) {
    return emit_squeeze(im, COMPOSE(im, reduce, "sum", x, ~0U), ~0U);
}

static fxq_node *loss_of(importer *im, fxq_node *log_probabilities) {
    enum { MEAN, SUM, NONE };
    int reduction = CHOICE(im, "reduction", "mean", "sum", "none");
    fxq_node *labels = emit_cast(im, input(im, 1), FXQ_S64);
    fxq_node *weight = optional_input(im, 2);
    fxq_node *ignored =
        EMIT(im, "equal", labels,
             COMPOSE(im, size, int_attribute(im, "ignore_index", INT64_MAX), FXQ_S64));
    labels = COMPOSE(im, fill, ignored, 0, labels);
    fxq_node *picked =
        emit(im, "gather_elements", ARGS(log_probabilities, COMPOSE(im, unsqueeze, labels, 1)),
             WITH(int_literal("axis", 1)));
    weight =
        weight ? EMIT(im, "gather", weight, labels) : emit_scalar(im, type_at(picked)->dtype, 1);
    fxq_node *losses = EMIT(im, "mul", EMIT(im, "neg", emit_squeeze(im, picked, 2)), weight);
    losses = COMPOSE(im, fill, ignored, 0, losses);
    fxq_node *sum = reduction == NONE ? losses : total(im, losses);
    return reduction == MEAN
               ? EMIT(im, "div", sum, total(im, COMPOSE(im, fill, ignored, 0, weight)))
               : sum;
}

static fxq_node *likelihood_loss(importer *im) {
    return loss_of(im, input(im, 0));
}

static fxq_node *cross_entropy_loss(importer *im) {
    fxq_node *log_probabilities = log_softmax_lines(im, input(im, 0), 1);
    define_output(im, 1, log_probabilities);
    return loss_of(im, log_probabilities);
}

const onnx_op onnx_reduce_ops[] = {
    {"ArgMax", extreme, "argmax"},
    {"ArgMin", extreme, "argmin"},
    {"CumProd", running, "cumprod"},
    {"CumSum", running, "cumsum"},
    {"Hardmax", hardmax},
    {"LogSoftmax", log_softmax},
    {"NegativeLogLikelihoodLoss", likelihood_loss},
    {"ReduceL1", reduce_l1},
    {"ReduceL2", sum_of_squares, "sqrt"},
    {"ReduceLogSum", log_sum},
    {"ReduceLogSumExp", log_sum_exp},
    {"ReduceMax", reduce, "amax"},
    {"ReduceMean", reduce, "mean"},
    {"ReduceMin", reduce, "amin"},
    {"ReduceProd", reduce, "prod"},
    {"ReduceSum", reduce, "sum"},
    {"ReduceSumSquare", sum_of_squares},
    {"Softmax", softmax},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
    {"TopK", top_k, .ignored = " sorted "},
    {0},
};
