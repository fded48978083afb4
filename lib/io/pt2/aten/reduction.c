/* Reductions, running sums, softmax and sorting. */
#include "io/pt2/aten/ops.h"

/* A bit for each axis that `dim` lists. If it lists none, it means all. */
static unsigned listed_axes(aten *a, const fxq_node *x) {
    sizes list = sizes_of(a, named(a, "dim"));
    unsigned axes = list.count ? 0 : ~0U;
    for (int i = 0; i < list.count; i++)
        axes |= 1U << axis_of(a, list.at[i], (int)max64(type_at(x)->rank, 1));
    return axes;
}

static fxq_node *unless_kept(aten *a, fxq_node *y, unsigned axes) {
    return int_argument(a, "keepdim", false) ? y : emit_squeeze(a, y, axes);
}

static fxq_node *reduce(aten *a) {
    fxq_node *x = promoted(a, 0);
    unsigned axes = listed_axes(a, x);
    return unless_kept(a, COMPOSE(a, reduce, a->frame->row->detail, x, axes), axes);
}

static fxq_node *any_or_all(aten *a) {
    fxq_node *x = evaluate_formula(a, "x", FXQ_BOOL);
    bool none = named(a, "dim")->kind == ATEN_LIST && named(a, "dim")->count == 0;
    unsigned axes = none ? 0 : listed_axes(a, x);
    return unless_kept(a, COMPOSE(a, reduce, a->frame->row->detail, x, axes), axes);
}

static fxq_node *position_of(aten *a, const char *op) {
    fxq_node *x = operand(a, 0);
    x = type_at(x)->dtype == FXQ_BOOL ? emit_cast(a, x, FXQ_U8) : x;
    if (!is_given(named(a, "dim")) || type_at(x)->rank == 0) {
        named(a, "keepdim");
        return as_result(a,
                         emit(a, op, ARGS(emit_merge_from(a, x, 0)), WITH(int_literal("axis", 0))));
    }
    int axis = axis_argument(a, "dim", 0, x);
    return unless_kept(a, emit(a, op, ARGS(x), WITH(int_literal("axis", axis))), 1U << axis);
}

static fxq_node *arg_extreme(aten *a) {
    return position_of(a, a->frame->row->names);
}

static fxq_node *extreme_and_position(aten *a) {
    give(a, 1, position_of(a, strcmp(a->frame->row->detail, "amax") == 0 ? "argmax" : "argmin"));
    return reduce(a);
}

static fxq_node *variance(aten *a) {
    fxq_node *x = promoted(a, 0);
    unsigned axes = listed_axes(a, x);
    fxq_dim count = 1;
    for (int axis = 0; axis < type_at(x)->rank; axis++)
        count = axes >> axis & 1 ? DIM(a, MUL, count, type_at(x)->shape[axis]) : count;
    double correction = real_argument(a, "correction", (double)int_argument(a, "unbiased", true));
    fxq_node *mean = COMPOSE(a, reduce, "mean", x, axes);
    fxq_node *centred = EMIT(a, "sub", x, mean);
    fxq_node *y = COMPOSE(a, reduce, correction == 0 ? "mean" : "sum",
                          EMIT(a, "mul", centred, centred), axes);
    if (correction != 0) {
        fxq_node *total = COMPOSE(a, size, count, result_dtype(a));
        fxq_node *freedom = EMIT(a, "sub", total, emit_scalar(a, result_dtype(a), correction));
        y = EMIT(a, "div", y, EMIT(a, "relu", freedom));
    }
    give(a, 1, unless_kept(a, mean, axes));
    return unless_kept(a, a->frame->row->detail ? EMIT(a, "sqrt", y) : y, axes);
}

static fxq_node *norm_over(aten *a, fxq_node *x, double order, unsigned axes) {
    fxq_dtype dtype = type_at(x)->dtype;
    if (order == 2)
        return EMIT(a, "sqrt", COMPOSE(a, reduce, "sum", EMIT(a, "mul", x, x), axes));
    if (order == 0)
        return COMPOSE(a, reduce, "sum", emit_cast(a, emit_cast(a, x, FXQ_BOOL), dtype), axes);
    fxq_node *size = EMIT(a, "abs", x);
    if (order == 1 || isinf(order))
        return COMPOSE(a, reduce, order == 1 ? "sum" : order > 0 ? "amax" : "amin", size, axes);
    fxq_node *total =
        COMPOSE(a, reduce, "sum", EMIT(a, "pow", size, emit_scalar(a, dtype, order)), axes);
    return EMIT(a, "pow", total, emit_scalar(a, dtype, 1 / order));
}

static fxq_node *norm(aten *a) {
    fxq_node *x = promoted(a, 0);
    unsigned axes = listed_axes(a, x);
    double order = real_argument(a, a->frame->row->detail, 2);
    return unless_kept(a, norm_over(a, x, order, axes), axes);
}

/* With an order, two axes stand for a matrix. Of those norms only Frobenius's is a vector's too. */
static fxq_node *vector_or_matrix_norm(aten *a) {
    fxq_node *x = promoted(a, 0);
    unsigned axes = listed_axes(a, x);
    const aten_value *order = named(a, "ord");
    bool is_matrix = __builtin_popcount(axes & ((1U << type_at(x)->rank) - 1)) > 1;
    if (order->kind == ATEN_WORD ? strcmp(order->word, "fro") != 0 : is_given(order) && is_matrix)
        return UNSUPPORTED(a, "of the norms of a matrix, only \"fro\" is supported");
    double power = order->kind == ATEN_WORD ? 2 : real_argument(a, "ord", 2);
    return unless_kept(a, norm_over(a, x, power, axes), axes);
}

static fxq_node *count_nonzero(aten *a) {
    fxq_node *x = emit_cast(a, evaluate_formula(a, "x", FXQ_BOOL), FXQ_S64);
    unsigned axes = listed_axes(a, x);
    return emit_squeeze(a, COMPOSE(a, reduce, "sum", x, axes), axes);
}

static fxq_node *both_extremes(aten *a) {
    fxq_node *x = promoted(a, 0);
    unsigned axes = listed_axes(a, x);
    give(a, 1, unless_kept(a, COMPOSE(a, reduce, "amax", x, axes), axes));
    return reduce(a);
}

static unsigned last_axis(const fxq_node *x) {
    return 1U << type_at(x)->rank >> 1;
}

static fxq_node *pairwise_distance(aten *a) {
    fxq_node *apart = evaluate_formula(a, "add(sub(x, y), eps=1e-6)", result_dtype(a));
    fxq_node *length = norm_over(a, apart, real_argument(a, "p", 2), last_axis(apart));
    return unless_kept(a, length, last_axis(apart));
}

static fxq_node *squared_lengths(aten *a, fxq_node *rows) {
    return COMPOSE(a, reduce, "sum", EMIT(a, "mul", rows, rows), last_axis(rows));
}

static bool has_few_rows(const fxq_node *x) {
    enum { MOST_ROWS = 25 };
    fxq_dim rows = type_at(x)->shape[type_at(x)->rank - 2];
    return fxq_dim_is_constant(rows) && rows <= MOST_ROWS;
}

/* As in PyTorch, many rows take a matrix product, which is less exact but needs far less memory. */
static fxq_node *distances(aten *a) {
    enum { IF_MANY, ALWAYS };
    fxq_node *x = promoted(a, 0);
    fxq_node *y = promoted(a, 1);
    double order = real_argument(a, "p", 2);
    int64_t mode = int_argument(a, "compute_mode", IF_MANY);
    if (type_at(x)->rank < 2 || type_at(y)->rank < 2)
        return INVALID(a, "expected at least 2 axes");
    int y_rows = type_at(y)->rank - 2;
    if (order == 2 && result_dtype(a) == FXQ_F32 &&
        (mode == ALWAYS || (mode == IF_MANY && !(has_few_rows(x) && has_few_rows(y))))) {
        fxq_node *dots = EMIT(a, "matmul", x, COMPOSE(a, swap, y, y_rows, y_rows + 1));
        fxq_node *squares = EMIT(a, "add", squared_lengths(a, x),
                                 COMPOSE(a, swap, squared_lengths(a, y), y_rows, y_rows + 1));
        return EMIT(a, "sqrt",
                    EMIT(a, "relu", EMIT(a, "sub", squares, COMPOSE(a, with, "mul", dots, 2))));
    }
    x = COMPOSE(a, unsqueeze, x, type_at(x)->rank - 1);
    fxq_node *apart = EMIT(a, "sub", x, COMPOSE(a, unsqueeze, y, y_rows));
    return emit_squeeze(a, norm_over(a, apart, order, last_axis(apart)), last_axis(apart));
}

static fxq_node *weight_norm(aten *a) {
    fxq_node *v = operand(a, 0);
    unsigned kept = int_argument(a, "dim", 0) == -1 ? 0 : 1U << axis_argument(a, "dim", 0, v);
    fxq_node *length = norm_over(a, v, 2, ~kept);
    return EMIT(a, "mul", v, EMIT(a, "div", operand(a, 1), length));
}

static fxq_node *cosine_similarity(aten *a) {
    fxq_node *x = promoted(a, 0);
    fxq_node *y = promoted(a, 1);
    const fxq_tensor *both = type_at(EMIT(a, "add", x, y));
    unsigned axes = 1U << axis_of(a, int_argument(a, "dim", 1), (int)max64(both->rank, 1));
    fxq_node *units[] = {expanded_like(a, x, both), expanded_like(a, y, both)};
    for (int i = 0; i < 2; i++) {
        fxq_node *least = evaluate_formula(a, "eps=1e-8", both->dtype);
        units[i] =
            EMIT(a, "div", units[i], EMIT(a, "maximum", norm_over(a, units[i], 2, axes), least));
    }
    return emit_squeeze(a, COMPOSE(a, reduce, "sum", EMIT(a, "mul", units[0], units[1]), axes),
                        axes);
}

/* The largest element of each line, or 0 where that is infinite, to subtract before exp(). */
static fxq_node *safe_peak(aten *a, fxq_node *x, unsigned axes) {
    fxq_node *peak = COMPOSE(a, reduce, "amax", x, axes);
    fxq_node *infinity = emit_scalar(a, type_at(x)->dtype, INFINITY);
    fxq_node *infinite = EMIT(a, "equal", EMIT(a, "abs", peak), infinity);
    return EMIT(a, "where", infinite, emit_scalar(a, type_at(x)->dtype, 0), peak);
}

static fxq_node *log_of_sum(aten *a, fxq_node *exponents, unsigned axes) {
    return EMIT(a, "log", COMPOSE(a, reduce, "sum", EMIT(a, "exp", exponents), axes));
}

static fxq_node *logsumexp(aten *a) {
    fxq_node *x = promoted(a, 0);
    unsigned axes = listed_axes(a, x);
    fxq_node *peak = safe_peak(a, x, axes);
    return unless_kept(a, EMIT(a, "add", log_of_sum(a, EMIT(a, "sub", x, peak), axes), peak), axes);
}

static fxq_node *log_softmax(aten *a) {
    fxq_node *x = promoted(a, 0);
    unsigned axes = listed_axes(a, x);
    fxq_node *shifted = EMIT(a, "sub", x, COMPOSE(a, reduce, "amax", x, axes));
    return EMIT(a, "sub", shifted, log_of_sum(a, shifted, axes));
}

/* To PyTorch a scalar is also a line of one element. */
static fxq_node *as_lines(aten *a, fxq_node *x) {
    return type_at(x)->rank ? x : COMPOSE(a, unsqueeze, x, 0);
}

static fxq_node *along_dim(aten *a, const char *op, fxq_node *x) {
    fxq_node *y =
        emit(a, op, ARGS(as_lines(a, x)), WITH(int_literal("axis", axis_argument(a, "dim", 0, x))));
    return shaped_like(a, y, type_at(x));
}

static fxq_node *softmax(aten *a) {
    return along_dim(a, "softmax", evaluate_formula(a, "x", FXQ_F32));
}

/* A line that is masked throughout gives zeros. */
static fxq_node *safe_softmax(aten *a) {
    fxq_node *weights = softmax(a);
    fxq_node *masked = evaluate_formula(a, "equal(x, -1e999)", FXQ_F32);
    fxq_node *seen = COMPOSE(a, reduce, "amax", EMIT(a, "not", masked), listed_axes(a, weights));
    return EMIT(a, "where", EMIT(a, "not", seen), emit_scalar(a, FXQ_F32, 0), weights);
}

static fxq_node *running(aten *a) {
    return along_dim(a, a->frame->row->names, promoted(a, 0));
}

static fxq_node *ordered(aten *a, int item) {
    fxq_node *x = operand(a, 0);
    int axis = axis_argument(a, "dim", -1, x);
    bool is_scalar = type_at(x)->rank == 0;
    x = as_lines(a, type_at(x)->dtype == FXQ_BOOL ? emit_cast(a, x, FXQ_U8) : x);
    bool is_topk = strcmp(a->frame->row->names, "topk") == 0;
    bool largest = int_argument(a, is_topk ? "largest" : "descending", is_topk);
    fxq_node *pair = emit(a, "topk", ARGS(x),
                          WITH(int_literal("axis", axis),
                               int_literal("count", is_scalar ? 1 : result_size(a, axis)),
                               int_literal("smallest", !largest)));
    give(a, 1, emit_squeeze(a, COMPOSE(a, item, pair, 1), is_scalar));
    return emit_squeeze(a, COMPOSE(a, item, pair, item), is_scalar);
}

static fxq_node *sort(aten *a) {
    return ordered(a, 0);
}

static fxq_node *argsort(aten *a) {
    return ordered(a, 1);
}

/* clang-format off */
const aten_op aten_reduction_ops[] = {
    {"sum", reduce, "sum"},
    {"mean", reduce, "mean"},
    {"prod", reduce, "prod"},
    {"amax max", reduce, "amax"},
    {"amin min", reduce, "amin"},
    {"max.dim", extreme_and_position, "amax"},
    {"min.dim", extreme_and_position, "amin"},
    {"argmax", arg_extreme},
    {"argmin", arg_extreme},
    {"any", any_or_all, "amax"},
    {"all", any_or_all, "amin"},
    {"var var_mean", variance},
    {"std std_mean", variance, "root"},
    {"linalg_vector_norm", norm, "ord"},
    {"norm", norm, "p"},
    {"linalg_norm", vector_or_matrix_norm},
    {"count_nonzero", count_nonzero},
    {"aminmax", both_extremes, "amin"},
    {"pairwise_distance", pairwise_distance},
    {"cdist _cdist_forward", distances},
    {"_weight_norm _weight_norm_interface", weight_norm},
    {"cosine_similarity", cosine_similarity},
    {"logsumexp", logsumexp},
    {"softmax _softmax", softmax, NULL, " half_to_float "},
    {"_safe_softmax", safe_softmax},
    {"log_softmax _log_softmax", log_softmax, NULL, " half_to_float "},
    {"cumsum", running},
    {"cumprod", running},
    {"topk", sort, NULL, " k sorted "},
    {"sort", sort, NULL, " stable "},
    {"argsort", argsort, NULL, " stable "},
    {0},
};
/* clang-format on */
