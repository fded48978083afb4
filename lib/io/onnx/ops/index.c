/* Operators that follow indices, or that choose elements by their position. */
#include "io/onnx/ops/tables.h"

static fxq_literal axis_literal(importer *im, int64_t fallback) {
    return int_literal("axis", int_attribute(im, "axis", fallback));
}

static fxq_node *gather(importer *im) {
    fxq_node *x = input(im, 0);
    return emit(im, im->row->target, ARGS(x, input(im, 1)), WITH(axis_literal(im, 0)));
}

static fxq_node *gather_nd(importer *im) {
    fxq_node *x = input(im, 0);
    return emit(im, "gather_nd", ARGS(x, input(im, 1)),
                WITH(int_literal("batch_axes", int_attribute(im, "batch_dims", 0))));
}

static fxq_node *emit_scatter(importer *im, const char *reduction, fxq_node *x, fxq_node *updates) {
    fxq_literal literals[] = {word_literal("reduce", reduction), axis_literal(im, 0)};
    return emit(im, im->row->target, ARGS(x, input(im, 1), updates), literals,
                strcmp(im->row->target, "scatter_nd") == 0 ? 1 : 2);
}

static fxq_node *ones_like(importer *im, const fxq_node *x) {
    const fxq_tensor *type = type_at(x);
    return COMPOSE(im, expand, emit_scalar(im, type->dtype, 1), type->shape, type->rank);
}

/* The old value counts too. The sums are wide, and a mean of integers is rounded down. */
static fxq_node *scatter_mean(importer *im, fxq_node *x, fxq_node *updates) {
    fxq_dtype dtype = type_at(x)->dtype;
    fxq_dtype wide = dtypes[dtype].is_float ? FXQ_F64 : dtype == FXQ_U64 ? dtype : FXQ_S64;
    x = emit_cast(im, x, wide);
    updates = emit_cast(im, updates, wide);
    fxq_node *sums = emit_scatter(im, "add", x, updates);
    fxq_node *ones = ones_like(im, x);
    fxq_node *counts = emit_scatter(im, "add", ones, ones_like(im, updates));
    sums = wide == FXQ_S64 ? EMIT(im, "sub", sums, EMIT(im, "mod", sums, counts)) : sums;
    return emit_cast(im, EMIT(im, "div", sums, counts), dtype);
}

static fxq_node *scatter(importer *im) {
    fxq_node *x = input(im, 0);
    const char *reduction = word_attribute(im, "reduction", "none");
    return strcmp(reduction, "mean") == 0 ? scatter_mean(im, x, input(im, 2))
                                          : emit_scatter(im, reduction, x, input(im, 2));
}

static fxq_node *tensor_scatter(importer *im) {
    fxq_node *cache = input(im, 0);
    int rank = type_at(cache)->rank;
    fxq_node *update = ranked_input(im, 1, rank);
    fxq_node *starts = optional_input(im, 2);
    int axis = axis_of(im, int_attribute(im, "axis", -2), rank);
    fxq_node *places = COMPOSE(im, iota, type_at(update)->shape[axis], rank - 1 - axis);
    places = starts ? EMIT(im, "add", places, COMPOSE(im, column, starts, rank - 1)) : places;
    if (CHOICE(im, "mode", "linear", "circular"))
        places = EMIT(im, "mod", places, COMPOSE(im, size, type_at(cache)->shape[axis], FXQ_S64));
    places = COMPOSE(im, expand, places, type_at(update)->shape, rank);
    return emit(im, "scatter_elements", ARGS(cache, places, update),
                WITH(int_literal("axis", axis)));
}

static fxq_node *reverse_sequence(importer *im) {
    fxq_node *x = input(im, 0);
    const fxq_tensor *type = type_at(x);
    int time = axis_of(im, int_attribute(im, "time_axis", 0), type->rank);
    int batch = axis_of(im, int_attribute(im, "batch_axis", 1), type->rank);
    fxq_node *steps = COMPOSE(im, iota, type->shape[time], type->rank - 1 - time);
    fxq_node *lengths = COMPOSE(im, column, input(im, 1), type->rank - 1 - batch);
    fxq_node *back = COMPOSE(im, with, "sub", EMIT(im, "sub", lengths, steps), 1);
    fxq_node *sources = EMIT(im, "where", EMIT(im, "less", steps, lengths), back, steps);
    return emit(im, "gather_elements",
                ARGS(x, COMPOSE(im, expand, sources, type->shape, type->rank)),
                WITH(int_literal("axis", time)));
}

static fxq_node *one_hot(importer *im) {
    fxq_node *indices = emit_cast(im, input(im, 0), FXQ_S64);
    fxq_dim depth = size_input(im, 1);
    fxq_node *values = ranked_input(im, 2, 1);
    int rank = type_at(indices)->rank;
    im->half = type_at(values)->dtype == FXQ_F32 ? declared_dtype(im, 2) : FXQ_F32;
    int axis = axis_of(im, int_attribute(im, "axis", -1), rank + 1);
    fxq_node *from_end = EMIT(im, "add", indices, COMPOSE(im, size, depth, FXQ_S64));
    indices = EMIT(im, "where", COMPOSE(im, with, "less", indices, 0), from_end, indices);
    indices = COMPOSE(im, unsqueeze, indices, axis);
    fxq_node *hot = EMIT(im, "equal", indices, COMPOSE(im, iota, depth, rank - axis));
    fxq_node *on = COMPOSE(im, select, values, 0, 1);
    return EMIT(im, "where", hot, on, COMPOSE(im, select, values, 0, 0));
}

/* Which diagonal each element of a matrix is on. Those above the main one are positive. */
static fxq_node *diagonals(importer *im, const fxq_tensor *x) {
    if (x->rank < 2)
        return INVALID(im, "expected at least 2 axes");
    fxq_node *columns = COMPOSE(im, iota, last_dim(x), 0);
    return EMIT(im, "sub", columns, COMPOSE(im, iota, x->shape[x->rank - 2], 1));
}

static fxq_node *triangle(importer *im) {
    fxq_node *x = input(im, 0);
    fxq_node *k = optional_input(im, 1) ? scalar_input(im, 1) : emit_scalar(im, FXQ_S64, 0);
    fxq_node *d = diagonals(im, type_at(x));
    bool upper = int_attribute(im, "upper", 1);
    return COMPOSE(im, fill, EMIT(im, "less", upper ? d : k, upper ? k : d), 0, x);
}

static fxq_node *eye_like(importer *im) {
    const fxq_tensor *x = type_at(ranked_input(im, 0, 2));
    fxq_dtype dtype =
        attribute(im, "dtype") ? onnx_dtype(im, int_attribute(im, "dtype", 0)) : x->dtype;
    im->half = attribute(im, "dtype") ? FXQ_F32 : im->half;
    double k = (double)int_attribute(im, "k", 0);
    return emit_cast(im, COMPOSE(im, with, "equal", diagonals(im, x), k), dtype);
}

const onnx_op onnx_index_ops[] = {
    {"EyeLike", eye_like},
    {"Gather", gather, "gather"},
    {"GatherElements", gather, "gather_elements"},
    {"GatherND", gather_nd},
    {"OneHot", one_hot},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter, "scatter_elements"},
    {"ScatterElements", scatter, "scatter_elements"},
    {"ScatterND", scatter, "scatter_nd"},
    {"TensorScatter", tensor_scatter},
    {"Trilu", triangle},
    {0},
};
