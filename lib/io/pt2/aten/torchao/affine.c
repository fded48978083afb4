/* torchao's operators, which a model has after quantize_(). Their `block_size` gives, for each
 * axis, how many neighbouring elements share a scale and a zero point. */
#include "io/pt2/aten/torchao/torchao.h"

#include <float.h>

typedef struct blocking {
    sizes block;
    fxq_tensor parameters; /* the shape of the scales, at the tensor's rank */
    int axis;              /* from which a block has every axis whole */
    bool is_by_rows;       /* it has one index of each axis before that */
} blocking;

static blocking blocking_of(aten *a, const fxq_node *x) {
    const fxq_tensor *type = type_at(x);
    blocking b = {sizes_of(a, named(a, "block_size")), {.rank = type->rank}, type->rank, true};
    bool divides = b.block.count == type->rank;
    for (int axis = type->rank - 1; divides && axis >= 0; axis--) {
        fxq_dim size = type->shape[axis];
        fxq_dim block = b.block.at[axis];
        bool is_whole = block == size || !fxq_dim_is_constant(block);
        divides =
            is_whole || block == 1 || (block > 0 && fxq_dim_is_constant(size) && size % block == 0);
        b.parameters.shape[axis] = is_whole || !divides ? 1 : DIM(a, FLOOR_DIV, size, block);
        if (is_whole && b.axis == axis + 1)
            b.axis = axis;
        else
            b.is_by_rows = b.is_by_rows && block == 1;
    }
    if (!divides)
        error_set(a->ctx, FXQ_ERROR_INVALID, "`block_size` does not divide the tensor's shape");
    return b;
}

static const fxq_node *behind_reshapes(const fxq_node *n) {
    while (fxq_node_is_call(n, "reshape"))
        n = fxq_node_arg(n, 0);
    return n;
}

static bool keeps_every_element(const fxq_node *cast) {
    const fxq_node *source = behind_reshapes(fxq_node_arg(cast, 0));
    const fxq_dtype from = type_at(source)->dtype;
    const fxq_dtype to = type_at(cast)->dtype;
    const bool holds_any_code = dtypes[to].is_float || dtypes[to].size >= 4;
    const fxq_node *choice = from == FXQ_S32 ? argument_of(source, "getitem", 0) : NULL;
    fxq_literal codes = {0};
    /* A chosen zero point is one of the codes. */
    if (fxq_node_is_call(choice, "choose_qparams") &&
        fxq_node_find_literal(choice, "dtype", &codes))
        return dtypes[to].size >= 4 || strcmp(or_empty(codes.word), dtype_names[to]) == 0;
    return dtypes[from].size == 1 ? holds_any_code : from == FXQ_F16 && to == FXQ_F32;
}

fxq_node *behind_conversions(fxq_node *n) {
    while (fxq_node_is_call(n, "reshape") ||
           (fxq_node_is_call(n, "cast") && keeps_every_element(n)))
        n = fxq_node_arg(n, 0);
    return n;
}

/* Lowering must see that parameters come straight from their choose_qparams. */
static fxq_node *parameter(aten *a, const char *name, fxq_dtype dtype, const fxq_tensor *shape) {
    fxq_node *given = node_of(a, named(a, name));
    if (!given && dtype == FXQ_F32)
        return INVALID(a, "expected `%s` to be a tensor", name);
    given = given ? behind_conversions(given)
                  : fxq_node_fold(expanded_like(a, emit_scalar(a, dtype, 0), shape));
    return fxq_node_fold(shaped_like(a, fxq_node_fold(emit_cast(a, given, dtype)), shape));
}

static fxq_dtype code_dtype(aten *a, fxq_dtype dtype) {
    if (dtype != FXQ_S8 && dtype != FXQ_U8 && dtype != FXQ_S32)
        error_set(a->ctx, FXQ_ERROR_UNSUPPORTED, "codes of type %s are not supported",
                  dtype_names[dtype]);
    return dtype;
}

/* With a scale for the tensor, for each row or, in a weight, for each output channel. */
static fxq_node *convert_rows(aten *a, const char *op, fxq_node *x, const blocking *b,
                              fxq_dtype codes) {
    fxq_tensor shape = b->axis ? b->parameters : (fxq_tensor){0};
    if (b->axis == 1 && type_at(x)->data)
        shape.rank = 1;
    fxq_node *scale = parameter(a, "scale", FXQ_F32, &shape);
    return emit(a, op, ARGS(x, scale, parameter(a, "zero_point", FXQ_S32, &shape)),
                WITH(int_literal("qmin", int_argument(a, "quant_min", dtypes[codes].lowest)),
                     int_literal("qmax", int_argument(a, "quant_max", dtypes[codes].highest)),
                     word_literal("dtype", dtype_names[code_dtype(a, codes)])));
}

static bool has_float_zero_points(aten *a) {
    const fxq_node *zero = node_of(a, named(a, "zero_point"));
    return zero && dtypes[type_at(zero)->dtype].is_float;
}

static void *refuse_groups(aten *a) {
    return UNSUPPORTED(
        a, "expected activations to have one scale, or one for each row, and integer zero points");
}

static fxq_node *quantize(aten *a) {
    fxq_node *x = single_at(a, 0);
    blocking b = blocking_of(a, x);
    return b.is_by_rows && !has_float_zero_points(a)
               ? convert_rows(a, "quantize", x, &b, result_dtype(a))
               : refuse_groups(a);
}

static fxq_node *choose(aten *a) {
    fxq_node *x = single_at(a, 0);
    blocking b = blocking_of(a, x);
    const char *mapping = text_argument(a, "mapping_type", "");
    bool is_symmetric = strcmp(mapping, "SYMMETRIC") == 0;
    int64_t qmin = int_argument(a, "quant_min", 0);
    int64_t qmax = int_argument(a, "quant_max", 0);
    if (!b.is_by_rows)
        return refuse_groups(a);
    if (!is_symmetric && strcmp(mapping, "ASYMMETRIC") != 0)
        return UNSUPPORTED(a, "the mapping '%s' is not supported", mapping);
    /* The symmetric zero point must be where choose_qparams has it. */
    bool is_signed = qmin >= INT8_MIN && qmin < 0 && qmax > 0 && qmax <= INT8_MAX &&
                     (!is_symmetric || (qmin + qmax + 1) / 2 == 0);
    if (!is_signed &&
        !(qmin == 0 && qmax > 0 && qmax <= UINT8_MAX && (!is_symmetric || qmax == UINT8_MAX)))
        return UNSUPPORTED(
            a, "expected `quant_min` and `quant_max` to give a usual range of 8-bit codes");
    fxq_node *pair =
        emit(a, "choose_qparams", ARGS(x),
             WITH(int_literal("axis", b.axis), int_literal("qmin", qmin), int_literal("qmax", qmax),
                  word_literal("dtype", is_signed ? "s8" : "u8"),
                  word_literal("method", is_symmetric ? "symmetric" : "affine"),
                  float_literal("eps", real_argument(a, "eps", FLT_MIN))));
    give(a, 1, as_result(a, COMPOSE(a, item, pair, 1)));
    return as_result(a, COMPOSE(a, item, pair, 0));
}

static fxq_node *spread(aten *a, const char *name, const blocking *b, const fxq_tensor *to) {
    fxq_node *values = parameter(a, name, FXQ_F32, &b->parameters);
    for (int axis = 0; axis < to->rank; axis++)
        if (b->parameters.shape[axis] != 1 && b->block.at[axis] != 1)
            values = COMPOSE(a, repeat, values, axis, b->block.at[axis], true);
    return values;
}

static fxq_node *dequantize(aten *a) {
    fxq_node *x = operand(a, 0);
    blocking b = blocking_of(a, x);
    fxq_node *scale = node_of(a, named(a, "scale"));
    fxq_node *zero_point = node_of(a, named(a, "zero_point"));
    bool is_along_rows = !failed(a->ctx) && b.block.count == 2 && b.block.at[0] == 1;
    fxq_node *packed = is_along_rows ? packed_weight(a, x, scale, zero_point, b.block.at[1]) : NULL;
    if (packed || failed(a->ctx))
        return packed;
    if (b.is_by_rows && !has_float_zero_points(a))
        return convert_rows(a, "dequantize", x, &b, type_at(x)->dtype);
    fxq_node *centred = emit_cast(a, x, FXQ_F32);
    if (zero_point)
        centred = EMIT(a, "sub", centred, spread(a, "zero_point", &b, type_at(x)));
    return EMIT(a, "mul", centred, spread(a, "scale", &b, type_at(x)));
}

/* In f32 for now. aten_finish() makes it an int8 layer, or else exact. */
static fxq_node *integer_product(aten *a) {
    fxq_node *x = operand(a, 0);
    fxq_node *y = operand(a, 1);
    if (dtypes[type_at(x)->dtype].size != 1 || dtypes[type_at(y)->dtype].size != 1 ||
        type_at(x)->rank != 2 || type_at(y)->rank != 2)
        return INVALID(a, "expected matrices of 8-bit integers");
    x = emit_cast(a, x, FXQ_F32);
    return EMIT(a, "matmul", x, emit_cast(a, y, FXQ_F32));
}

const aten_op aten_affine_ops[] = {
    {"choose_qparams_affine", choose, NULL, " target_dtype scale_dtype zero_point_dtype keepdim "},
    {"dequantize_affine", dequantize, NULL, " input_dtype output_dtype quant_min quant_max "},
    {"quantize_affine", quantize, NULL, " output_dtype "},
    {"_int_mm", integer_product},
    {0},
};
