/* Where ONNX has no operator for a conversion, the exporter spells it as arithmetic on codes. These
 * rules bring back the quantizes and dequantizes, which are what the twin can switch off. */
#include "flow/harm/twin.h"

#include "base/arith.h"
#include "lower/qdq.h"

#define VALUE(name) fxq_match_value(m, (name))

static bool is_filled_with(const fxq_node *n, double value) {
    const fxq_tensor *t = constant_of(n);
    for (int64_t i = 0; t && i < tensor_count(t); i++)
        if (element_real(t, i) != value)
            return false;
    return t;
}

static fxq_node *narrow_quantize(fxq_graph *g, const fxq_match *m) {
    quantize_attrs a = *(const quantize_attrs *)VALUE("q")->attrs;
    if (!is_scalar(VALUE("low")->results) || !is_scalar(VALUE("high")->results))
        return NULL;
    a.qmin = max64(a.qmin, element_integer(VALUE("low")->results, 0));
    a.qmax = min64(a.qmax, element_integer(VALUE("high")->results, 0));
    return CALL(g, &op_quantize, &a, VALUE("x"), VALUE("s"), VALUE("z"));
}

static fxq_node *quantize_rows(fxq_graph *g, const fxq_match *m) {
    const activation_attrs *bounds = VALUE("bounded")->attrs;
    encoding all = encoding_of_type(fxq_match_root(m)->results->dtype);
    if (!has_byte_codes(all) ||
        !(bounds->min >= (float)all.qmin && bounds->min < bounds->max &&
          bounds->max <= (float)all.qmax) ||
        VALUE("s")->results->rank != VALUE("x")->results->rank)
        return NULL;
    quantize_attrs a = {0, (int64_t)bounds->min, (int64_t)bounds->max, all.dtype, .divide = true};
    return CALL(g, &op_quantize, &a, VALUE("x"), VALUE("s"), VALUE("z"));
}

/* Whether each element of `sums` is the sum of (code - zero point) down its column. */
static bool are_column_sums(const fxq_tensor *sums, const fxq_tensor *codes,
                            const fxq_tensor *zeros) {
    bool agree = codes->rank == 2 && sums->rank == 1 && sums->shape[0] == codes->shape[1];
    for (int64_t column = 0; agree && column < codes->shape[1]; column++) {
        int64_t sum = -codes->shape[0] * element_integer(zeros, zeros->rank ? column : 0);
        for (int64_t row = 0; row < codes->shape[0]; row++)
            sum += element_integer(codes, row * codes->shape[1] + column);
        agree = element_real(sums, column) == (float)sum;
    }
    return agree;
}

/* For a dynamic layer with a scale for each row, the exporter multiplies the bare codes, and
 * applies the row's zero point and both scales afterwards. This makes it a product of two
 * dequantizes. */
static fxq_node *product_of_rows(fxq_graph *g, const fxq_match *m) {
    const fxq_node *q = VALUE("q");
    const quantize_attrs *weight_attrs = VALUE("b")->attrs;
    fxq_tensor scales = *VALUE("ws")->results;
    const fxq_tensor *zeros = VALUE("wz")->results;
    if (!is_call(q, &op_quantize) || conversion_of(q).scale != VALUE("s") ||
        conversion_of(q).zero_point != VALUE("z") || !is_filled_with(VALUE("unit"), 1) ||
        (zeros->rank && weight_attrs->axis != 1) || scales.rank > 1 ||
        tensor_count(&scales) != tensor_count(zeros) ||
        !are_column_sums(VALUE("sums")->results, VALUE("w")->results, zeros))
        return NULL;
    scales.rank = zeros->rank;
    graph_inherit_origin(g, VALUE("layer"));
    fxq_node *x = CALL(g, &op_dequantize, q->attrs, VALUE("q"), VALUE("s"), VALUE("z"));
    fxq_node *ws = graph_constant(g, "weight_scale", constant_copy(g->ctx, &scales));
    return CALL(g, &op_matmul, NULL, x,
                CALL(g, &op_dequantize, weight_attrs, VALUE("w"), ws, VALUE("wz")));
}

/* The exporter gathers an embedding's codes, scales and zero points separately. This makes that one
 * gather from a dequantized table. */
static fxq_node *rows_of_table(fxq_graph *g, const fxq_match *m) {
    fxq_node *codes = VALUE("codes");
    fxq_node *scales = VALUE("scales");
    if (dtypes[codes->results->dtype].size != 1 || !is_concrete(scales->results) ||
        scales->results->rank != codes->results->rank)
        return NULL;
    fxq_tensor type = *scales->results;
    type.dtype = FXQ_S32;
    type.data = NULL;
    constant *none = VALUE("zeros") ? NULL : constant_new(g->ctx, &type);
    if (none)
        memset(none->tensor.data, 0, tensor_bytes(&type));
    fxq_node *zeros = VALUE("zeros") ? CALL(g, &op_cast, &(cast_attrs){FXQ_S32}, VALUE("zeros"))
                                     : graph_constant(g, "zero_point", none);
    quantize_attrs a = conversion_attrs(encoding_of_type(codes->results->dtype));
    graph_inherit_origin(g, VALUE("rows"));
    return CALL(g, &op_gather, VALUE("rows")->attrs,
                CALL(g, &op_dequantize, &a, codes, scales, zeros), VALUE("i"));
}

static const rule conversions[] = {
    {"narrow-codes", "minimum(maximum(q@quantize(x, s, z), low:const), high:const)",
     .build = narrow_quantize},
    {"codes-of-rows", "cast(bounded@clamp(add(round(div(x, s)), cast(z))))",
     .build = quantize_rows},
    {0},
};

#define LOOKED_UP "cast(rows@gather(codes:const, i, axis=0))"

static const rule layers[] = {
    {"product-of-rows",
     "mul(mul(sub(layer@matmul(dequantize(q, 1, 0), b@dequantize(w:const, unit, wz:const)), "
     "mul(cast(z), sums:const)), ws:const), s)",
     .build = product_of_rows},
    {"table", "d@dequantize(rows@gather(codes:const, i), s:scalar, z:scalar)",
     "gather(dequantize(codes, s, z, ..d), i, ..rows)"},
    {"table-by-rows", "mul(" LOOKED_UP ", gather(scales, i, axis=0))", .build = rows_of_table},
    {"affine-table-by-rows",
     "mul(sub(" LOOKED_UP ", gather(zeros, i, axis=0)), gather(scales, i, axis=0))",
     .build = rows_of_table},
    {0},
};

void respell_conversions(fxq_graph *g) {
    rewrite(g, conversions);
    rewrite(g, layers);
}
