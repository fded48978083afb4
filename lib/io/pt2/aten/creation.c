/* Operators that make tensors from numbers and sizes. */
#include "io/pt2/aten/ops.h"

static fxq_node *fill(aten *a) {
    return expanded_like(a, evaluate_formula(a, a->frame->row->detail, result_dtype(a)),
                         result_type(a));
}

/* PyTorch, too, computes float ranges in double. */
static fxq_node *progression(aten *a, fxq_node *start, fxq_node *step) {
    fxq_node *values = emit_cast(a, COMPOSE(a, iota, result_size(a, 0), 0), type_at(start)->dtype);
    return EMIT(a, "add", EMIT(a, "mul", values, step), start);
}

static fxq_node *arange(aten *a) {
    fxq_dtype dtype = dtypes[result_dtype(a)].is_float ? FXQ_F64 : FXQ_S64;
    if (!is_given(named(a, "start")))
        return COMPOSE(a, iota, result_size(a, 0), 0);
    fxq_node *start = evaluate_formula(a, "start", dtype);
    return progression(a, start, evaluate_formula(a, "step=1", dtype));
}

/* As in PyTorch, the ends take the result's type, and the second half counts back from the end. */
static fxq_node *linspace(aten *a) {
    fxq_node *start = emit_cast(a, evaluate_formula(a, "start", result_dtype(a)), FXQ_F64);
    fxq_node *end = emit_cast(a, evaluate_formula(a, "end", result_dtype(a)), FXQ_F64);
    fxq_node *last = evaluate_formula(a, "maximum(sub(steps, 1), 1)", FXQ_F64);
    fxq_node *step = EMIT(a, "div", EMIT(a, "sub", end, start), last);
    fxq_node *place = emit_cast(a, COMPOSE(a, iota, result_size(a, 0), 0), FXQ_F64);
    fxq_node *half = evaluate_formula(a, "maximum(floor(div(steps, 2)), 1)", FXQ_F64);
    fxq_node *falling = EMIT(a, "sub", end, EMIT(a, "mul", EMIT(a, "sub", last, place), step));
    return EMIT(a, "where", EMIT(a, "less", place, half), progression(a, start, step), falling);
}

static fxq_node *eye(aten *a) {
    fxq_node *rows = COMPOSE(a, iota, result_size(a, 0), 1);
    return EMIT(a, "equal", rows, COMPOSE(a, iota, result_size(a, 1), 0));
}

static fxq_node *number(aten *a) {
    return as_result(a, promoted(a, 0));
}

static fxq_node *nothing(aten *a) {
    return UNSUPPORTED(a, "expected no result");
}

#define SIZES " self size stride "

/* clang-format off */
const aten_op aten_creation_ops[] = {
    {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided",
     fill, "0", SIZES},
    {"empty_permuted", fill, "0", " size physical_layout "},
    {"ones ones_like new_ones", fill, "1", SIZES},
    {"full full_like new_full", fill, "fill_value", SIZES},
    {"fill copy", fill, "y", SIZES},
    {"arange", arange, NULL, " end "},
    {"linspace", linspace},
    {"eye", eye, NULL, " n m "},
    {"scalar_tensor item _local_scalar_dense sym_float sym_int", number},
    /* Types are checked at import, and those of the inputs on each run. */
    {"_assert_tensor_metadata", nothing},
    {0},
};
/* clang-format on */
