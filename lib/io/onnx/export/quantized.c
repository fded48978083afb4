/* Quantizes, dequantizes, and the layers between them. */
#include "io/onnx/export/exporter.h"

enum {
    /* Runtimes sum in s32. */
    MOST_SUMMED = INT32_MAX / (UINT8_MAX * (1 - INT8_MIN)),
    /* The places, among a choice's values, of the two that DynamicQuantizeLinear adds. */
    CHOSEN_CODES = MOST_ITEMS - 2,
    CHOSEN_ZERO_POINT,
};

fxq_dtype code_type(const fxq_node *n) {
    return word_is(n, "dtype", "u8") ? FXQ_U8 : word_is(n, "dtype", "s8") ? FXQ_S8 : FXQ_S32;
}

static bool has_all_codes(const fxq_node *n) {
    return integer_of(n, "qmin") == dtypes[code_type(n)].lowest &&
           integer_of(n, "qmax") == dtypes[code_type(n)].highest;
}

/* The values of the tuple that `n` is an item of. */
static const value *siblings(const exporter *ex, const fxq_node *n) {
    static const node_values none;
    return (fxq_node_is_call(n, "getitem") ? &ex->values[fxq_node_id(arg_of(n, 0))] : &none)->items;
}

static bool is_all(const fxq_tensor *t, double low, double high) {
    for (int64_t i = 0; t->data && i < tensor_count(t); i++)
        if (!(element_real(t, i) >= low && element_real(t, i) <= high))
            return false;
    return t->data;
}

/* ONNX gives a zero point the type of its codes. */
static value zero_point_of(exporter *ex, const fxq_node *conversion) {
    fxq_node *zero = arg_of(conversion, ZERO_POINT);
    fxq_dtype dtype = code_type(conversion);
    if (dtype == FXQ_U8 && siblings(ex, zero)[CHOSEN_ZERO_POINT])
        return siblings(ex, zero)[CHOSEN_ZERO_POINT];
    value *narrow = &ex->values[fxq_node_id(zero)].items[dtype == FXQ_U8 ? 1 : 2];
    if (dtype == FXQ_S32 || *narrow)
        return dtype == FXQ_S32 ? value_of(ex, zero) : *narrow;
    const fxq_node *stored = fxq_node_fold(emit_cast(ex, zero, dtype));
    return *narrow = type_at(stored)->data
                         ? add_initializer(ex, fxq_node_target(zero), type_at(stored))
                         : cast_value(ex, value_of(ex, zero), dtype);
}

/* Whether QuantizeLinear and DequantizeLinear can take these parameters. */
static bool has_linear_form(const fxq_node *n) {
    const fxq_tensor *scale = type_at(arg_of(n, SCALE));
    const fxq_tensor *zero = type_at(arg_of(n, ZERO_POINT));
    const dtype_info *codes = &dtypes[code_type(n)];
    bool along_axis =
        scale->rank == 1 && scale->shape[0] == type_at(n)->shape[integer_of(n, "axis")];
    if (scale->rank != 0 && !along_axis)
        return false;
    if (code_type(n) == FXQ_S32)
        return fxq_node_is_call(n, "dequantize") && is_all(zero, 0, 0);
    return !zero->data || is_all(zero, (double)codes->lowest, (double)codes->highest);
}

static value linear_form(exporter *ex, const fxq_node *n, value x, int64_t axis) {
    value y = add_node(ex, fxq_node_is_call(n, "quantize") ? "QuantizeLinear" : "DequantizeLinear",
                       VALUES(x, value_of(ex, arg_of(n, SCALE)), zero_point_of(ex, n)));
    if (type_at(arg_of(n, SCALE))->rank)
        add_attribute(ex, int_literal("axis", axis));
    return y;
}

/* A scale or a zero point in a form that broadcasts. */
static value spread(exporter *ex, const fxq_node *n, int index) {
    static const int64_t column[] = {-1, 1, 1, 1, 1, 1, 1, 1};
    value x = value_of(ex, arg_of(n, index));
    int axes =
        type_at(arg_of(n, index))->rank == 1 ? type_at(n)->rank - (int)integer_of(n, "axis") : 0;
    return axes > 1 ? add_node(ex, "Reshape", VALUES(x, integers_value(ex, column, axes))) : x;
}

static value dequantize_by_arithmetic(exporter *ex, const fxq_node *n) {
    fxq_dtype wide = code_type(n) == FXQ_S32 ? FXQ_S64 : FXQ_F32;
    value centred = add_node(ex, "Sub",
                             VALUES(cast_value(ex, value_of(ex, arg_of(n, CODES)), wide),
                                    cast_value(ex, spread(ex, n, ZERO_POINT), wide)));
    return add_node(
        ex, "Mul",
        VALUES(wide == FXQ_F32 ? centred : cast_value(ex, centred, FXQ_F32), spread(ex, n, SCALE)));
}

static value dequantize(exporter *ex) {
    const fxq_node *n = ex->node;
    return has_linear_form(n) ? linear_form(ex, n, arg_value(ex, CODES), integer_of(n, "axis"))
                              : dequantize_by_arithmetic(ex, n);
}

static value within_codes(exporter *ex, value x, fxq_dtype dtype) {
    return add_node(ex, "Clip",
                    VALUES(x, scalar_value(ex, dtype, (double)integer_of(ex->node, "qmin")),
                           scalar_value(ex, dtype, (double)integer_of(ex->node, "qmax"))));
}

static value quantize_by_arithmetic(exporter *ex, value scale, value zero_point) {
    fxq_dtype wide = code_type(ex->node) == FXQ_S32 ? FXQ_F64 : FXQ_F32;
    value steps = spell(ex, VALUES(arg_value(ex, 0), scale), "Round(Div(a, b))");
    value code = add_node(ex, "Add",
                          VALUES(wide == FXQ_F32 ? steps : cast_value(ex, steps, wide),
                                 cast_value(ex, zero_point, wide)));
    return cast_value(ex, within_codes(ex, code, wide), code_type(ex->node));
}

/* A narrow range is clipped after the quantize, so that the layer before can still fuse with it. */
static value quantize(exporter *ex) {
    const fxq_node *n = ex->node;
    const fxq_node *scale = arg_of(n, SCALE);
    const value *chosen = siblings(ex, scale);
    if (chosen[CHOSEN_CODES] && chosen == siblings(ex, arg_of(n, ZERO_POINT)) &&
        arg_of(arg_of(scale, 0), 0) == arg_of(n, 0) && code_type(n) == FXQ_U8 && has_all_codes(n))
        return chosen[CHOSEN_CODES];
    if (!has_linear_form(n))
        return quantize_by_arithmetic(ex, spread(ex, n, SCALE), spread(ex, n, ZERO_POINT));
    value codes = linear_form(ex, n, arg_value(ex, 0), integer_of(n, "axis"));
    return has_all_codes(n) ? codes : within_codes(ex, codes, code_type(n));
}

/* Sets a scale and an s32 zero point, by the formulas of docs/quantization.md. */
static void choose_by_reductions(exporter *ex, value *params) {
    const fxq_node *n = ex->node;
    int64_t first = integer_of(n, "axis");
    int64_t qmin = integer_of(n, "qmin");
    int64_t qmax = integer_of(n, "qmax");
    int64_t list[FXQ_MAX_RANK];
    int count = type_at(arg_of(n, 0))->rank - (int)first;
    for (int i = 0; i < count; i++)
        list[i] = first + i;
    value x_and_axes[] = {arg_value(ex, 0), first ? integers_value(ex, list, count) : ""};
    value ends[] = {
        spell(ex, x_and_axes, 2, "Min(ReduceMin(a, b, keepdims=%d), 0)", first != 0),
        spell(ex, x_and_axes, 2, "Max(ReduceMax(a, b, keepdims=%d), 0)", first != 0),
        scalar_value(ex, FXQ_F32, (double)(qmax - qmin)),
    };
    if (word_is(n, "method", "symmetric")) {
        int64_t middle = qmin < 0 ? 0 : qmax >= 128 ? 128 : (qmin + qmax) / 2;
        params[0] = spell(ex, ends, 3, "Max(Div(Max(Neg(a), b), Div(c, 2)), $eps)");
        params[1] = spell(ex, VALUES(scalar_value(ex, FXQ_S32, (double)middle), params[0]),
                          "Expand(a, Shape(b))");
        return;
    }
    value scale = spell(ex, ends, 3, "Div(Sub(b, a), c)");
    scale = word_is(n, "method", "affine") ? spell(ex, &scale, 1, "Max(a, $eps)")
                                           : spell(ex, &scale, 1, "Where(Equal(a, 0), %s, a)",
                                                   word_is(n, "method", "aten") ? "0.1" : "1");
    value zero = spell(ex, VALUES(scalar_value(ex, FXQ_F32, (double)qmin), ends[0], scale),
                       "Sub(a, Round(Div(b, c)))");
    params[0] = word_is(n, "method", "aten") ? spell(ex, &scale, 1, "Max(a, 6.1e-5)") : scale;
    params[1] = cast_value(ex, within_codes(ex, zero, FXQ_F32), FXQ_S32);
}

static value choose(exporter *ex) {
    const fxq_node *n = ex->node;
    value *items = ex->values[fxq_node_id(n)].items;
    bool gives_codes = fxq_node_item(n, ZERO_POINT) != NULL;
    value *params = items + gives_codes;
    if (integer_of(n, "axis") == 0 && code_type(n) == FXQ_U8 && has_all_codes(n) &&
        (word_is(n, "method", "onnx") || word_is(n, "method", "affine"))) {
        items[CHOSEN_CODES] = add_node(ex, "DynamicQuantizeLinear", VALUES(arg_value(ex, 0)));
        params[0] = add_output(ex);
        items[CHOSEN_ZERO_POINT] = add_output(ex);
        params[1] = cast_value(ex, items[CHOSEN_ZERO_POINT], FXQ_S32);
        return gives_codes ? items[CHOSEN_CODES] : params[0];
    }
    choose_by_reductions(ex, params);
    return gives_codes ? quantize_by_arithmetic(ex, params[0], params[1]) : params[0];
}

const fxq_node *stored_codes(const fxq_node *d) {
    return fxq_node_is_call(d, "dequantize") && type_at(arg_of(d, CODES))->data &&
                   code_type(d) != FXQ_S32 && has_linear_form(d)
               ? d
               : NULL;
}

static bool sums_fit(const fxq_node *weight) {
    return shape_product(type_at(weight), 1, type_at(weight)->rank) <= MOST_SUMMED;
}

/* Of a matrix. Each constant is stored transposed at most once. */
static value transposed(exporter *ex, fxq_node *n) {
    value *flipped = &ex->values[fxq_node_id(n)].items[MOST_ITEMS - 1];
    if (*flipped || !type_at(n)->data)
        return *flipped ? *flipped
                        : spell(ex, VALUES(value_of(ex, n)), "Transpose(a, perm=[1, 0])");
    fxq_node *stored = fxq_node_fold(
        emit(ex, "transpose", ARGS(n), WITH(list_literal("perm", (fxq_dim[]){1, 0}, 2))));
    return *flipped = stored ? add_initializer(ex, fxq_node_target(n), type_at(stored)) : "";
}

/* ONNX Runtime takes a MatMul of floats and a dequantized weight for its MatMulNBits, which rounds
 * the floats to int8. A Cast and a Mul it computes once, when it loads the model. */
static bool would_round_input(const fxq_node *n) {
    const fxq_node *d = stored_codes(arg_of(n, 1));
    return d && type_at(d)->rank == 2 && !fxq_node_is_call(arg_of(n, 0), "dequantize");
}

static value float_matrix(exporter *ex, const fxq_node *d, bool transpose) {
    bool by_column = !type_at(arg_of(d, SCALE))->rank || integer_of(d, "axis") != transpose;
    if (!by_column || !is_all(type_at(arg_of(d, ZERO_POINT)), 0, 0))
        return spell(ex, VALUES(dequantize_by_arithmetic(ex, d)),
                     transpose ? "Transpose(a, perm=[1, 0])" : "a");
    value codes = transpose ? transposed(ex, arg_of(d, CODES)) : value_of(ex, arg_of(d, CODES));
    return add_node(ex, "Mul",
                    VALUES(cast_value(ex, codes, FXQ_F32), value_of(ex, arg_of(d, SCALE))));
}

static value float_matmul(exporter *ex) {
    return add_node(
        ex, "MatMul",
        VALUES(layer_input(ex, arg_value(ex, 0)), float_matrix(ex, arg_of(ex->node, 1), false)));
}

/* A sum that could overflow is kept in float, by a form that runtimes do not take for int8. */
value layer_weight(exporter *ex, bool transpose) {
    const fxq_node *d = stored_codes(arg_of(ex->node, 1));
    if (!d)
        return transpose ? transposed(ex, arg_of(ex->node, 1)) : arg_value(ex, 1);
    if (transpose && (!sums_fit(d) || would_round_input(ex->node)))
        return float_matrix(ex, d, true);
    if (!sums_fit(d))
        return dequantize_by_arithmetic(ex, d);
    return transpose
               ? linear_form(ex, d, transposed(ex, arg_of(d, CODES)), 1 - integer_of(d, "axis"))
               : value_of(ex, d);
}

static bool carries_codes(const fxq_node *n) {
    return fxq_node_is_call(n, "reshape") || fxq_node_is_call(n, "transpose") ||
           fxq_node_is_call(n, "slice") || fxq_node_is_call(n, "max_pool");
}

static bool leads_to_quantize(const fxq_node *layer) {
    fxq_node *user = NULL;
    for (const fxq_node *n = layer; fxq_node_users(n, &user, 1) == 1; n = user) {
        bool may_fold = fxq_node_is_call(user, "relu") || fxq_node_is_call(user, "clamp") ||
                        type_at(arg_of(user, 1))->data;
        if (fxq_node_is_call(user, "quantize") || !(may_fold || carries_codes(user)))
            return fxq_node_is_call(user, "quantize");
    }
    return false;
}

/* ONNX Runtime quantizes any layer that it finds between a dequantize and a quantize, with one
 * scale and weights that saturate. A Max of one argument hides the dequantize, for a copy. */
value layer_input(exporter *ex, value x) {
    const fxq_node *source = arg_of(ex->node, 0);
    const fxq_node *weight = stored_codes(arg_of(ex->node, 1));
    if (weight && sums_fit(weight) && fxq_node_is_call(source, "dequantize"))
        return x;
    while (carries_codes(source))
        source = arg_of(source, 0);
    return fxq_node_is_call(source, "dequantize") && leads_to_quantize(ex->node)
               ? add_node(ex, "Max", &x, 1)
               : x;
}

/* Padding the codes keeps the dequantize next to its layer. */
value zero_padded(exporter *ex, const fxq_node *x, value pads, value axes) {
    if (!fxq_node_is_call(x, "dequantize") || !has_linear_form(x) ||
        type_at(arg_of(x, SCALE))->rank)
        return add_node(ex, "Pad", VALUES(value_of(ex, x), pads, "", axes));
    value codes = value_of(ex, arg_of(x, CODES));
    return linear_form(ex, x, add_node(ex, "Pad", VALUES(codes, pads, zero_point_of(ex, x), axes)),
                       0);
}

static bool is_dynamic_linear(const fxq_node *n) {
    const fxq_node *x = arg_of(n, 0);
    const fxq_node *w = stored_codes(arg_of(n, 1));
    const fxq_tensor *scale = type_at(fxq_node_is_call(x, "dequantize") ? arg_of(x, SCALE) : NULL);
    return w && fxq_node_is_call(x, "dequantize") && code_type(x) != FXQ_S32 && !scale->data &&
           type_at(x)->rank > 1 && sums_fit(w) && type_at(arg_of(w, ZERO_POINT))->data &&
           (scale->rank == 0 || (scale->rank == type_at(x)->rank && last_dim(scale) == 1)) &&
           (type_at(arg_of(w, SCALE))->rank == 0 || integer_of(w, "axis") == 0);
}

/* The sum of (code - zero point) over each row of the weight. */
static value weight_sums(exporter *ex, const fxq_node *weight) {
    const fxq_tensor *codes = type_at(arg_of(weight, CODES));
    const fxq_tensor *zero = type_at(arg_of(weight, ZERO_POINT));
    float *sums = ARENA_NEW(&ex->arena, float, codes->shape[0] + 1);
    for (int64_t row = 0; sums && row < codes->shape[0]; row++) {
        int64_t sum = -codes->shape[1] * element_integer(zero, zero->rank ? row : 0);
        for (int64_t k = 0; k < codes->shape[1]; k++)
            sum += element_integer(codes, row * codes->shape[1] + k);
        sums[row] = (float)sum;
    }
    return add_initializer(ex, "weight_sums", &(fxq_tensor){FXQ_F32, 1, {codes->shape[0]}, sums});
}

/* Runtimes take one zero point for MatMulInteger's rows, so several are taken off afterwards. */
static value dynamic_linear(exporter *ex) {
    const fxq_node *x = arg_of(ex->node, 0);
    const fxq_node *w = stored_codes(arg_of(ex->node, 1));
    bool per_row = type_at(arg_of(x, SCALE))->rank != 0;
    value sums = add_node(ex, "MatMulInteger",
                          VALUES(value_of(ex, arg_of(x, CODES)), transposed(ex, arg_of(w, CODES)),
                                 per_row ? "" : zero_point_of(ex, x), zero_point_of(ex, w)));
    value y = spell(ex,
                    VALUES(cast_value(ex, sums, FXQ_F32), value_of(ex, arg_of(x, SCALE)),
                           value_of(ex, arg_of(w, SCALE)),
                           cast_value(ex, value_of(ex, arg_of(x, ZERO_POINT)), FXQ_F32),
                           per_row ? weight_sums(ex, w) : ""),
                    per_row ? "Mul(Mul(Sub(a, Mul(d, e)), c), b)" : "Mul(a, Mul(b, c))");
    return arg_of(ex->node, 2) ? add_node(ex, "Add", VALUES(y, arg_value(ex, 2))) : y;
}

static bool reads_table(const fxq_node *n) {
    const fxq_node *table = stored_codes(arg_of(n, 0));
    return table && (type_at(arg_of(table, SCALE))->rank == 0 ||
                     (integer_of(table, "axis") == 0 && integer_of(n, "axis") == 0));
}

/* A runtime would dequantize the whole table for each call. */
static value table_rows(exporter *ex) {
    const fxq_node *table = arg_of(ex->node, 0);
    value indices = arg_value(ex, 1);
    value codes =
        spell(ex, VALUES(value_of(ex, arg_of(table, CODES)), indices), "Gather(a, b, axis=$axis)");
    if (type_at(arg_of(table, SCALE))->rank == 0)
        return linear_form(ex, table, codes, 0);
    value rows = cast_value(ex, codes, FXQ_F32);
    if (!is_all(type_at(arg_of(table, ZERO_POINT)), 0, 0))
        rows =
            spell(ex, VALUES(rows, cast_value(ex, spread(ex, table, ZERO_POINT), FXQ_F32), indices),
                  "Sub(a, Gather(b, c))");
    return spell(ex, VALUES(rows, spread(ex, table, SCALE), indices), "Mul(a, Gather(b, c))");
}

static bool is_between_codes(const fxq_node *n) {
    const fxq_node *x = arg_of(n, 0);
    fxq_node *user = NULL;
    return fxq_node_is_call(x, "dequantize") && code_type(x) == FXQ_U8 &&
           type_at(arg_of(x, SCALE))->data && fxq_node_users(n, &user, 1) == 1 &&
           fxq_node_is_call(user, "quantize") && code_type(user) == FXQ_U8;
}

/* With its gate in codes too, it becomes a table and an int8 product. */
static value silu_of_codes(exporter *ex) {
    return spell(ex,
                 VALUES(arg_value(ex, 0), scalar_value(ex, FXQ_F32, 1.0 / UINT8_MAX),
                        scalar_value(ex, FXQ_U8, 0)),
                 "Mul(a, DequantizeLinear(QuantizeLinear(Sigmoid(a), b, c), b, c))");
}

const export_row export_quantized_ops[] = {
    {"choose_qparams", .write = choose},
    {"dequantize", .write = dequantize},
    {"gather", .write = table_rows, reads_table},
    {"linear", .write = dynamic_linear, is_dynamic_linear},
    {"matmul", .write = float_matmul, would_round_input},
    {"quantize", .write = quantize},
    {"quantize_dynamic", .write = choose},
    {"silu", .write = silu_of_codes, is_between_codes},
    {0},
};
