/* Operators that draw random numbers. They have PyTorch's distributions, but not its numbers. */
#include "io/draws.h"
#include "io/pt2/aten/ops.h"

/* Streams go by the order of the calls, which quantizing in PyTorch keeps. */
static draw next_draw(aten *a) {
    return (draw){a->graph, new_stream(&a->arena, &a->streams, "")};
}

static fxq_tensor drawn_type(aten *a, fxq_dtype dtype) {
    fxq_tensor type = *result_type(a);
    type.dtype = dtype;
    return type;
}

/* A distribution's parameter, in the dtype of `like`. */
static fxq_node *parameter(aten *a, const char *formula, const fxq_node *like) {
    return evaluate_formula(a, formula, type_at(like)->dtype);
}

/* The row's detail has formulas for the factor and the offset, with a semicolon between them. */
static fxq_node *scaled(aten *a, fxq_node *x) {
    const char *detail = a->frame->row->detail;
    if (!detail)
        return x;
    x = EMIT(a, "mul", x, parameter(a, detail, x));
    return EMIT(a, "add", x, parameter(a, strchr(detail, ';') + 1, x));
}

static fxq_node *uniform(aten *a) {
    const fxq_tensor type =
        drawn_type(a, current_result(a)->is_half ? FXQ_F16 : result_type(a)->dtype);
    return scaled(a, draw_uniform(next_draw(a), &type));
}

static fxq_node *normal(aten *a) {
    return scaled(a, draw_normal(next_draw(a), result_type(a)));
}

static fxq_node *log_normal(aten *a) {
    return EMIT(a, "exp", normal(a));
}

/* Of rate 1. Callers divide by it or take its logarithm, so it is never 0. */
static fxq_node *waiting_times(aten *a, const fxq_tensor *type) {
    fxq_node *points = COMPOSE(a, with, "maximum", draw_uniform(next_draw(a), type), 0x1p-54);
    return EMIT(a, "neg", EMIT(a, "log", points));
}

static fxq_node *exponential(aten *a) {
    fxq_node *x = waiting_times(a, result_type(a));
    return EMIT(a, "div", x, parameter(a, "lambd=1", x));
}

/* From `low` up to, but not including, `high`. */
static fxq_node *integers(aten *a) {
    const fxq_tensor type = drawn_type(a, FXQ_F64);
    fxq_node *low = evaluate_formula(a, "low=0", FXQ_S64);
    fxq_node *span = evaluate_formula(a, "sub(high, low=0)", FXQ_F64);
    fxq_node *offsets = EMIT(a, "mul", draw_uniform(next_draw(a), &type), span);
    return EMIT(a, "add", emit_cast(a, emit_cast(a, offsets, FXQ_U64), FXQ_S64), low);
}

static fxq_node *bernoulli(aten *a) {
    return draw_bernoulli(next_draw(a), result_type(a),
                          evaluate_formula(a, a->frame->row->detail, FXQ_F32));
}

static fxq_node *places_of_largest(aten *a, fxq_node *x) {
    const int last = result_type(a)->rank - 1;
    fxq_node *top = emit(a, "topk", ARGS(x),
                         WITH(int_literal("axis", -1), int_literal("count", result_size(a, last))));
    return COMPOSE(a, item, top, 1);
}

static fxq_node *permutation(aten *a) {
    const fxq_tensor type = drawn_type(a, FXQ_F64);
    return type.rank == 1 ? places_of_largest(a, draw_uniform(next_draw(a), &type))
                          : INVALID(a, "expected a vector as the result");
}

static void check_weights(aten *a, fxq_node *weights) {
    const unsigned last = 1U << (type_at(weights)->rank - 1);
    fxq_node *least = COMPOSE(a, reduce, "amin", weights, last);
    fxq_node *most = COMPOSE(a, reduce, "amax", weights, last);
    fxq_node *is_finite = COMPOSE(a, with, "less", most, INFINITY);
    fxq_node *is_faulty =
        EMIT(a, "or", COMPOSE(a, with, "less", least, 0), COMPOSE(a, with, "equal", most, 0));
    emit(a, "check", ARGS(EMIT(a, "and", is_finite, EMIT(a, "not", is_faulty))),
         WITH(word_literal("message", "the probabilities of multinomial must be finite, not "
                                      "negative, and not all zero")));
}

/* Without replacement, the classes race: each waits for a time that falls with its weight. */
static fxq_node *multinomial(aten *a) {
    fxq_node *weights = single_at(a, 0);
    const int rank = type_at(weights)->rank;
    if (rank == 0 || rank != result_type(a)->rank)
        return INVALID(a, "expected probabilities with the rank of the result");
    check_weights(a, weights);
    if (int_argument(a, "replacement", false))
        return draw_classes(next_draw(a), weights, result_size(a, rank - 1));
    return places_of_largest(a, EMIT(a, "div", weights, waiting_times(a, type_at(weights))));
}

#define SIZES " self size "

/* clang-format off */
const aten_op aten_random_ops[] = {
    {"rand rand_like", uniform, NULL, SIZES},
    {"uniform", uniform, "sub(to=1, from=0); from=0", SIZES},
    {"randn randn_like", normal, NULL, SIZES},
    {"normal normal_functional", normal, "std=1; mean=0", SIZES},
    {"log_normal", log_normal, "std=2; mean=1", SIZES},
    {"exponential", exponential, NULL, SIZES},
    {"randint randint_like", integers, NULL, SIZES},
    {"randperm", permutation, NULL, " n "},
    {"bernoulli.default", bernoulli, "x"},
    {"bernoulli", bernoulli, "p=0.5", SIZES},
    {"multinomial", multinomial, NULL, " num_samples "},
    {0},
};
/* clang-format on */
