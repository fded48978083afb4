/* Writing quantizes, dequantizes, and the layers between them.
 *
 * A conversion becomes QuantizeLinear or DequantizeLinear where those can take its parameters, and
 * plain arithmetic otherwise. Runtimes find int8 layers by matching patterns around those two
 * operators, so much of this file chooses a spelling to be matched, or not to be. */
#include "io/onnx/export/exporter.h"

enum {
    /* The longest dot product that cannot overflow the s32 in which runtimes sum. */
    MOST_SUMMED = INT32_MAX / (UINT8_MAX * (1 - INT8_MIN)),
    /* Spare slots of `node_values`, in which a choose_qparams or quantize_dynamic that became a
     * DynamicQuantizeLinear keeps that operator's codes and u8 zero point. */
    CHOSEN_CODES = MOST_ITEMS - 2,
    CHOSEN_ZERO_POINT,
    WIDE_CODES_OPSET = 21,
};

fxq_operand converted_codes(const fxq_node *n) {
    fxq_operand q = {sizeof q};
    if (fxq_node_is_call(n, "dequantize"))
        fxq_node_operand(n, "x", &q);
    else if (fxq_node_is_call(n, "quantize") || fxq_node_is_call(n, "quantize_native"))
        fxq_node_operand(n, NULL, &q);
    return q;
}

/* The type of the codes of a conversion, or of an op that chooses parameters. */
static fxq_dtype code_type(const fxq_node *n) {
    int dtype = 0;
    while (dtype + 1 < DTYPE_COUNT && !word_is(n, "dtype", dtype_names[dtype]))
        dtype++;
    return (fxq_dtype)dtype;
}

static bool has_all_codes(const fxq_node *n) {
    const dtype_info *type = &dtypes[code_type(n)];
    return integer_of(n, "qmin") == type->lowest && integer_of(n, "qmax") == type->highest;
}

/* The values of the tuple that `n` is an item of. */
static const value *siblings(const exporter *ex, const fxq_node *n) {
    static const node_values none;
    return (fxq_node_is_call(n, "getitem") ? &ex->values[fxq_node_id(arg_of(n, 0))] : &none)->items;
}

/* Whether the tensor is a constant with every element in that range. */
static bool is_all(const fxq_tensor *t, double low, double high) {
    for (int64_t i = 0; t->data && i < tensor_count(t); i++)
        if (!(element_real(t, i) >= low && element_real(t, i) <= high))
            return false;
    return t->data;
}

/* ONNX gives a zero point the type of its codes. The u8, s8 and s16 forms are each made once, and
 * kept in spare slots of the zero point's values. */
static value zero_point_of(exporter *ex, fxq_operand q) {
    fxq_node *zero = q.zero_point;
    fxq_dtype dtype = q.encoding.dtype;
    if (dtype == FXQ_S32)
        return value_of(ex, zero);
    if (dtype == FXQ_U8 && siblings(ex, zero)[CHOSEN_ZERO_POINT])
        return siblings(ex, zero)[CHOSEN_ZERO_POINT];
    value *narrow = &ex->values[fxq_node_id(zero)].items[dtype == FXQ_U8   ? 1
                                                         : dtype == FXQ_S8 ? 2
                                                                           : 3];
    if (*narrow)
        return *narrow;
    const fxq_node *stored = fxq_node_fold(emit_cast(ex, zero, dtype));
    return *narrow = type_at(stored)->data
                         ? add_initializer(ex, fxq_node_target(zero), type_at(stored))
                         : cast_value(ex, value_of(ex, zero), dtype);
}

/* Whether QuantizeLinear or DequantizeLinear can take the conversion's parameters. */
static bool has_linear_form(const fxq_node *n) {
    fxq_operand q = converted_codes(n);
    const fxq_tensor *zero = type_at(q.zero_point);
    const dtype_info *codes = &dtypes[q.encoding.dtype];
    bool along_axis = q.encoding.per == FXQ_PER_CHANNEL &&
                      type_at(q.scale)->shape[0] == type_at(n)->shape[q.encoding.axis];
    if (q.encoding.per != FXQ_PER_TENSOR && !along_axis)
        return false;
    if (q.encoding.dtype == FXQ_S32)
        return fxq_node_is_call(n, "dequantize") && is_all(zero, 0, 0);
    /* ONNX Runtime cannot clip 16-bit codes to a narrower range. */
    if (!has_8_bit_type(q) && fxq_node_is_call(n, "quantize") && !has_all_codes(n))
        return false;
    return !zero->data || is_all(zero, (double)codes->lowest, (double)codes->highest);
}

/* The conversion `n` as ONNX's operator, but on the value `x`, with its channels along `axis`. */
static value linear_form(exporter *ex, const fxq_node *n, value x, int64_t axis) {
    fxq_operand q = converted_codes(n);
    value y = add_node(ex, fxq_node_is_call(n, "quantize") ? "QuantizeLinear" : "DequantizeLinear",
                       VALUES(x, value_of(ex, q.scale), zero_point_of(ex, q)));
    if (q.encoding.per != FXQ_PER_TENSOR)
        add_attribute(ex, int_literal("axis", axis));
    if (q.encoding.dtype == FXQ_S16)
        ex->opset = (int)max64(ex->opset, WIDE_CODES_OPSET);
    return y;
}

/* The operand's scale or zero point, shaped to broadcast against its codes. */
static value spread(exporter *ex, fxq_operand q, const fxq_node *parameter) {
    static const int64_t column[] = {-1, 1, 1, 1, 1, 1, 1, 1};
    value x = value_of(ex, parameter);
    int axes = q.encoding.per == FXQ_PER_CHANNEL ? type_at(q.codes)->rank - q.encoding.axis : 0;
    return axes > 1 ? add_node(ex, "Reshape", VALUES(x, integers_value(ex, column, axes))) : x;
}

static value dequantize_by_arithmetic(exporter *ex, fxq_operand q) {
    fxq_dtype wide = has_8_bit_type(q) ? FXQ_F32 : FXQ_S64;
    value centred = add_node(ex, "Sub",
                             VALUES(cast_value(ex, value_of(ex, q.codes), wide),
                                    cast_value(ex, spread(ex, q, q.zero_point), wide)));
    return add_node(ex, "Mul",
                    VALUES(wide == FXQ_F32 ? centred : cast_value(ex, centred, FXQ_F32),
                           spread(ex, q, q.scale)));
}

static value dequantize(exporter *ex) {
    fxq_operand q = converted_codes(ex->node);
    return has_linear_form(ex->node)
               ? linear_form(ex, ex->node, value_of(ex, q.codes), q.encoding.axis)
               : dequantize_by_arithmetic(ex, q);
}

static value within_codes(exporter *ex, value x, fxq_dtype dtype) {
    return add_node(ex, "Clip",
                    VALUES(x, scalar_value(ex, dtype, (double)integer_of(ex->node, "qmin")),
                           scalar_value(ex, dtype, (double)integer_of(ex->node, "qmax"))));
}

static value quantize_by_arithmetic(exporter *ex, value scale, value zero_point) {
    fxq_dtype wide = dtypes[code_type(ex->node)].size > 1 ? FXQ_F64 : FXQ_F32;
    value steps = spell(ex, VALUES(arg_value(ex, 0), scale), "Round(Div(a, b))");
    value code = add_node(ex, "Add",
                          VALUES(wide == FXQ_F32 ? steps : cast_value(ex, steps, wide),
                                 cast_value(ex, zero_point, wide)));
    return cast_value(ex, within_codes(ex, code, wide), code_type(ex->node));
}

/* A narrow range is clipped after QuantizeLinear, so that a runtime can still fuse that operator
 * into the layer before it. */
static value quantize(exporter *ex) {
    const fxq_node *n = ex->node;
    fxq_operand q = converted_codes(n);
    const value *chosen = siblings(ex, q.scale);
    if (chosen[CHOSEN_CODES] && chosen == siblings(ex, q.zero_point) &&
        arg_of(arg_of(q.scale, 0), 0) == arg_of(n, 0) && q.encoding.dtype == FXQ_U8 &&
        has_all_codes(n))
        return chosen[CHOSEN_CODES];
    if (!has_linear_form(n))
        return quantize_by_arithmetic(ex, spread(ex, q, q.scale), spread(ex, q, q.zero_point));
    value codes = linear_form(ex, n, arg_value(ex, 0), q.encoding.axis);
    return has_all_codes(n) ? codes : within_codes(ex, codes, q.encoding.dtype);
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
    bool gives_codes = fxq_node_is_call(n, "quantize_dynamic");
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
    fxq_operand q = converted_codes(d);
    return fxq_node_is_call(d, "dequantize") && type_at(q.codes)->data && has_8_bit_type(q) &&
                   has_linear_form(d)
               ? d
               : NULL;
}

static bool sums_fit(const fxq_node *weight) {
    return shape_product(type_at(weight), 1, type_at(weight)->rank) <= MOST_SUMMED;
}

/* The transpose of a matrix. Each constant is stored transposed at most once. */
static value transposed(exporter *ex, fxq_node *n) {
    value *flipped = &ex->values[fxq_node_id(n)].items[MOST_ITEMS - 1];
    if (*flipped || !type_at(n)->data)
        return *flipped ? *flipped
                        : spell(ex, VALUES(value_of(ex, n)), "Transpose(a, perm=[1, 0])");
    fxq_node *stored = fxq_node_fold(
        emit(ex, "transpose", ARGS(n), WITH(list_literal("perm", (fxq_dim[]){1, 0}, 2))));
    return *flipped = stored ? add_initializer(ex, fxq_node_target(n), type_at(stored)) : "";
}

/* Whether the weight is a transpose of a matrix, as it may be in a graph that is not simplified. */
static bool has_transposed_weight(const fxq_node *n) {
    const fxq_node *w = arg_of(n, 1);
    return fxq_node_is_call(n, "matmul") && fxq_node_is_call(w, "transpose") &&
           literal_of(w, "perm").ints[0] == 1;
}

static const fxq_node *weight_before_transpose(const fxq_node *n) {
    return has_transposed_weight(n) ? arg_of(arg_of(n, 1), 0) : arg_of(n, 1);
}

/* ONNX Runtime takes a MatMul of floats and a dequantized weight for its MatMulNBits, which rounds
 * the floats to int8. A Cast and a Mul it computes once, when it loads the model. */
static bool would_round_input(const fxq_node *n) {
    const fxq_node *d = stored_codes(weight_before_transpose(n));
    return d && type_at(d)->rank == 2 && !has_8_bit_type(converted_codes(arg_of(n, 0)));
}

/* A dequantized weight matrix, spelled so that no runtime takes it for int8. */
static value float_matrix(exporter *ex, const fxq_node *d, bool transpose) {
    fxq_operand w = converted_codes(d);
    bool by_column = w.encoding.per == FXQ_PER_TENSOR || w.encoding.axis != transpose;
    if (!by_column || !is_all(type_at(w.zero_point), 0, 0))
        return spell(ex, VALUES(dequantize_by_arithmetic(ex, w)),
                     transpose ? "Transpose(a, perm=[1, 0])" : "a");
    value codes = transpose ? transposed(ex, w.codes) : value_of(ex, w.codes);
    return add_node(ex, "Mul", VALUES(cast_value(ex, codes, FXQ_F32), value_of(ex, w.scale)));
}

static value float_matmul(exporter *ex) {
    return add_node(ex, "MatMul",
                    VALUES(layer_input(ex, arg_value(ex, 0)),
                           float_matrix(ex, weight_before_transpose(ex->node),
                                        has_transposed_weight(ex->node))));
}

/* A sum that could overflow is kept in float, by a form that runtimes do not take for int8. */
value layer_weight(exporter *ex, bool transpose) {
    const fxq_node *d = stored_codes(arg_of(ex->node, 1));
    if (!d)
        return transpose ? transposed(ex, arg_of(ex->node, 1)) : arg_value(ex, 1);
    if (transpose && (!sums_fit(d) || would_round_input(ex->node)))
        return float_matrix(ex, d, true);
    fxq_operand w = converted_codes(d);
    if (!sums_fit(d))
        return dequantize_by_arithmetic(ex, w);
    return transpose ? linear_form(ex, d, transposed(ex, w.codes), 1 - w.encoding.axis)
                     : value_of(ex, d);
}

/* Whether ONNX Runtime moves a quantize or a dequantize across the op. */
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
 * scale and weights that saturate. A Max of one argument hides the dequantize from it, at the cost
 * of a copy. */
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
    fxq_operand q = converted_codes(x);
    if (!fxq_node_is_call(x, "dequantize") || !has_linear_form(x) || !has_8_bit_type(q) ||
        q.encoding.per != FXQ_PER_TENSOR)
        return add_node(ex, "Pad", VALUES(value_of(ex, x), pads, "", axes));
    value codes = value_of(ex, q.codes);
    return linear_form(ex, x, add_node(ex, "Pad", VALUES(codes, pads, zero_point_of(ex, q), axes)),
                       0);
}

/* Whether it is a linear layer with stored codes, whose input's scale is chosen at run time for the
 * whole tensor or for each row. */
static bool is_dynamic_linear(const fxq_node *n) {
    const fxq_node *weight = stored_codes(arg_of(n, 1));
    if (!weight || !fxq_node_is_call(arg_of(n, 0), "dequantize"))
        return false;
    fxq_operand x = converted_codes(arg_of(n, 0));
    fxq_operand w = converted_codes(weight);
    int rank = type_at(x.codes)->rank;
    bool by_rows = x.encoding.per == FXQ_PER_ROW && x.encoding.axis < rank;
    return has_8_bit_type(x) && !type_at(x.scale)->data && rank > 1 && sums_fit(weight) &&
           type_at(w.zero_point)->data && (x.encoding.per == FXQ_PER_TENSOR || by_rows) &&
           w.encoding.axis == 0;
}

/* The sum of (code - zero point) over each row of the weight. */
static value weight_sums(exporter *ex, fxq_operand weight) {
    const fxq_tensor *codes = type_at(weight.codes);
    const fxq_tensor *zero = type_at(weight.zero_point);
    float *sums = ARENA_NEW(&ex->arena, float, codes->shape[0] + 1);
    for (int64_t row = 0; sums && row < codes->shape[0]; row++) {
        int64_t sum = -codes->shape[1] * element_integer(zero, zero->rank ? row : 0);
        for (int64_t k = 0; k < codes->shape[1]; k++)
            sum += element_integer(codes, row * codes->shape[1] + k);
        sums[row] = (float)sum;
    }
    return add_initializer(ex, "weight_sums", &(fxq_tensor){FXQ_F32, 1, {codes->shape[0]}, sums});
}

/* Runtimes take only one zero point for MatMulInteger's input. With one for each row, the product
 * runs without any, and zero point times weight_sums() is subtracted afterwards. */
static value dynamic_linear(exporter *ex) {
    fxq_operand x = converted_codes(arg_of(ex->node, 0));
    fxq_operand w = converted_codes(arg_of(ex->node, 1));
    bool per_row = x.encoding.per == FXQ_PER_ROW;
    value sums = add_node(ex, "MatMulInteger",
                          VALUES(value_of(ex, x.codes), transposed(ex, w.codes),
                                 per_row ? "" : zero_point_of(ex, x), zero_point_of(ex, w)));
    value y =
        spell(ex,
              VALUES(cast_value(ex, sums, FXQ_F32), value_of(ex, x.scale), value_of(ex, w.scale),
                     cast_value(ex, value_of(ex, x.zero_point), FXQ_F32),
                     per_row ? weight_sums(ex, w) : ""),
              per_row ? "Mul(Mul(Sub(a, Mul(d, e)), c), b)" : "Mul(a, Mul(b, c))");
    return arg_of(ex->node, 2) ? add_node(ex, "Add", VALUES(y, arg_value(ex, 2))) : y;
}

static bool multiplies_wide_rows(const fxq_node *n) {
    const fxq_node *x = arg_of(n, 0);
    fxq_encoding codes = converted_codes(x).encoding;
    return fxq_node_is_call(x, "dequantize") && codes.dtype == FXQ_S16 &&
           codes.per == FXQ_PER_TENSOR && has_linear_form(x) && stored_codes(arg_of(n, 1)) &&
           type_at(n)->rank != 2;
}

/* ONNX Runtime would take a MatMul for its MatMulNBits, which rounds 16-bit inputs to 8 bits. */
static value linear_as_gemm(exporter *ex) {
    const fxq_node *x = arg_of(ex->node, 0);
    const fxq_tensor *result = type_at(ex->node);
    value rows = spell(ex, VALUES(value_of(ex, converted_codes(x).codes)), "Flatten(a, axis=%d)",
                       result->rank - 1);
    return spell(ex,
                 VALUES(linear_form(ex, x, rows, 0), layer_weight(ex, false), arg_value(ex, 2),
                        sizes_value(ex, result->shape, result->rank)),
                 "Reshape(Gemm(a, b, c, transB=1), d, allowzero=1)");
}

/* Whether the gather picks from stored codes whose parameters can be picked along with them. */
static bool reads_table(const fxq_node *n) {
    fxq_encoding table = converted_codes(arg_of(n, 0)).encoding;
    return stored_codes(arg_of(n, 0)) &&
           (table.per == FXQ_PER_TENSOR || (table.axis == 0 && integer_of(n, "axis") == 0));
}

/* Gathers the codes first, since a runtime would dequantize the whole table for each call. */
static value table_rows(exporter *ex) {
    fxq_operand table = converted_codes(arg_of(ex->node, 0));
    value indices = arg_value(ex, 1);
    value codes = spell(ex, VALUES(value_of(ex, table.codes), indices), "Gather(a, b, axis=$axis)");
    if (table.encoding.per == FXQ_PER_TENSOR)
        return linear_form(ex, arg_of(ex->node, 0), codes, 0);
    value rows = cast_value(ex, codes, FXQ_F32);
    if (!is_all(type_at(table.zero_point), 0, 0))
        rows = spell(
            ex, VALUES(rows, cast_value(ex, spread(ex, table, table.zero_point), FXQ_F32), indices),
            "Sub(a, Gather(b, c))");
    return spell(ex, VALUES(rows, spread(ex, table, table.scale), indices), "Mul(a, Gather(b, c))");
}

/* Whether the op reads u8 codes with a constant scale, and only a quantize to u8 reads it. */
static bool is_between_codes(const fxq_node *n) {
    fxq_operand x = converted_codes(arg_of(n, 0));
    fxq_node *user = NULL;
    return fxq_node_is_call(arg_of(n, 0), "dequantize") && x.encoding.dtype == FXQ_U8 &&
           type_at(x.scale)->data && fxq_node_users(n, &user, 1) == 1 &&
           fxq_node_is_call(user, "quantize") && converted_codes(user).encoding.dtype == FXQ_U8;
}

/* With the sigmoid quantized too, a runtime runs a silu as a lookup table and an int8 product. */
static value silu_of_codes(exporter *ex) {
    return spell(ex,
                 VALUES(arg_value(ex, 0), scalar_value(ex, FXQ_F32, 1.0 / UINT8_MAX),
                        scalar_value(ex, FXQ_U8, 0)),
                 "Mul(a, DequantizeLinear(QuantizeLinear(Sigmoid(a), b, c), b, c))");
}

const export_row export_quantized_ops[] = {
    {"choose_qparams", .write = choose},
    {"dequantize", .write = dequantize},
    {"encoded", "a"},
    {"gather", .write = table_rows, reads_table},
    {"linear", .write = dynamic_linear, is_dynamic_linear},
    {"linear", .write = linear_as_gemm, multiplies_wide_rows},
    {"matmul", .write = float_matmul, would_round_input},
    {"quantize", .write = quantize},
    {"quantize_dynamic", .write = choose},
    {"silu", .write = silu_of_codes, is_between_codes},
    {0},
};
