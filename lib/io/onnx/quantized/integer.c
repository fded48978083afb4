/* The dynamic form: products of codes as s32, which later nodes cast and scale.
 *
 * Such a product is first written as a float one with scales of 1, cast to s32. Once the whole
 * graph is there, the scales that follow it move into its dequantizes. */
#include "io/compose.h"
#include "io/onnx/quantized/quantized.h"

#include <fxq/encoding.h>
#include <fxq/rewrite.h>

enum {
    LARGEST_PRODUCT = 255 * 255,
    EXACT_IN_F32 = 1 << 24,
    MOST_EXACT_TERMS = 256, /* whose sum is below EXACT_IN_F32 */
    DIGIT = 16,
    MOST_DIGIT_TERMS = EXACT_IN_F32 / 2 / (DIGIT * DIGIT),
};

static fxq_node *integer_product(importer *im, int64_t a_axis, int64_t b_axis) {
    fxq_node *a = input(im, 0);
    fxq_node *b = input(im, 1);
    if (dtypes[type_at(a)->dtype].size != 1 || dtypes[type_at(b)->dtype].size != 1)
        return INVALID(im, "expected 8-bit codes");
    a = emit_dequantize(im, a, (coding){NULL, optional_input(im, 2), a_axis});
    b = emit_dequantize(im, b, (coding){NULL, optional_input(im, 3), b_axis});
    if (strcmp(im->row->target, "Conv") == 0 || (type_at(a)->rank > 1 && type_at(b)->rank > 1))
        return emit_cast(im, import_as_float(im, ARGS(a, b)), FXQ_S32);
    return UNSUPPORTED(im, "expected matrices, not vectors");
}

static fxq_node *matmul_integer(importer *im) {
    return integer_product(im, -2, -1);
}

static fxq_node *conv_integer(importer *im) {
    return integer_product(im, 1, 0);
}

static fxq_node *float_product(importer *im, fxq_node *a, coding b_coding, int bias) {
    fxq_node *b = emit_dequantize(im, input(im, 1), b_coding);
    fxq_node *y = import_as_float(im, ARGS(a, b));
    return optional_input(im, bias) ? EMIT(im, "add", y, input(im, bias)) : y;
}

static fxq_node *dynamic_matmul(importer *im) {
    coding chosen = {0};
    fxq_node *codes = emit_dynamic_quantize(im, input(im, 0), &chosen);
    return float_product(im, emit_dequantize(im, codes, chosen), coding_at(im, 2, -1), 4);
}

static bool varies_on(const fxq_tensor *scale, int from_end) {
    return scale->rank >= from_end && scale->shape[scale->rank - from_end] != 1;
}

/* ONNX Runtime's fusion may leave the two scales swapped. Their shapes tell: a's is the one for the
 * rows, and b's for the columns. Of two scalars, the weight is better off with the constant. */
static bool are_swapped(const fxq_tensor *a, const fxq_tensor *b) {
    if (is_scalar(a) && is_scalar(b))
        return a->data && !b->data;
    return varies_on(a, 1) || (is_scalar(a) && varies_on(b, 2));
}

static fxq_node *matmul_to_float(importer *im) {
    coding a = {input(im, 2), optional_input(im, 4), -2};
    coding b = {input(im, 3), optional_input(im, 5), -1};
    if (are_swapped(type_at(a.scale), type_at(b.scale))) {
        b.scale = a.scale;
        a.scale = input(im, 3);
    }
    return float_product(im, emit_dequantize(im, input(im, 0), a), b, 6);
}

const onnx_op onnx_integer_ops[] = {
    {"ConvInteger", conv_integer, "Conv", " kernel_shape "},
    {"DynamicQuantizeMatMul", dynamic_matmul, "MatMul", MICROSOFT},
    {"MatMulInteger", matmul_integer, "MatMul"},
    {"MatMulIntegerToFloat", matmul_to_float, "MatMul", MICROSOFT},
    {0},
};

/* The same call on other arguments. */
static fxq_node *with_arguments(importer *im, const fxq_node *call, fxq_node *const *args,
                                int arg_count) {
    fxq_literal literals[8];
    int count = 0;
    while (count < (int)COUNT_OF(literals) && fxq_node_literal(call, count, &literals[count]))
        count++;
    fxq_graph_set_origin(im->graph, fxq_node_origin(call), fxq_node_scope(call));
    return emit(im, fxq_node_target(call), args, arg_count, literals, count);
}

static fxq_node *with_operands(importer *im, const fxq_node *layer, fxq_node *a, fxq_node *b) {
    return with_arguments(im, layer, ARGS(a, b));
}

static bool is_conv(const fxq_node *layer) {
    return fxq_node_is_call(layer, "conv");
}

/* Whether the factor is the same but along the result's channels, which come from b. */
static bool scales_channels(const fxq_node *layer, const fxq_tensor *factor) {
    int rank = type_at(layer)->rank;
    int channels = is_conv(layer) ? 1 : rank - 1;
    for (int i = 0; i < factor->rank; i++)
        if (factor->shape[i] != 1 && (i + rank - factor->rank != channels ||
                                      factor->shape[i] != type_at(layer)->shape[channels]))
            return false;
    return true;
}

static fxq_node *absorb_scales(fxq_graph *g, const fxq_match *m) {
    (void)g;
    importer *im = fxq_match_user(m);
    const fxq_node *layer = fxq_match_value(m, "layer");
    fxq_node *b_scale = fxq_match_value(m, "b_scale");
    coding a = {fxq_match_value(m, "a_scale"), fxq_match_value(m, "a_zero"),
                is_conv(layer) ? 1 : -2};
    coding b = {NULL, fxq_match_value(m, "b_zero"), is_conv(layer) ? 0 : -1};
    if (type_at(a.zero_point)->rank || type_at(b.zero_point)->rank > 1 ||
        !scales_channels(layer, type_at(b_scale)))
        return NULL;
    b.scale =
        fxq_node_fold(emit_reshape(im, b_scale, &(fxq_dim){tensor_count(type_at(b_scale))}, 1));
    fxq_node *x = emit_dequantize(im, fxq_match_value(m, "a"), a);
    return with_operands(im, layer, x, emit_dequantize(im, fxq_match_value(m, "b"), b));
}

static bool is_all_ones(const fxq_tensor *t) {
    for (int64_t i = 0; t->data && i < tensor_count(t); i++)
        if (element_real(t, i) != 1)
            return false;
    return t->data;
}

static bool multiplies_codes(const fxq_match *m) {
    return is_all_ones(type_at(fxq_match_value(m, "a_unit"))) &&
           is_all_ones(type_at(fxq_match_value(m, "b_unit"))) &&
           dtypes[type_at(fxq_match_value(m, "a"))->dtype].size == 1 &&
           dtypes[type_at(fxq_match_value(m, "b"))->dtype].size == 1;
}

static void split_digits(importer *im, fxq_node *x, fxq_node *digits[2]) {
    fxq_node *base = emit_scalar(im, FXQ_F32, DIGIT);
    digits[1] = EMIT(im, "floor", EMIT(im, "div", x, base));
    digits[0] = EMIT(im, "sub", x, EMIT(im, "mul", digits[1], base));
}

/* Whether both operands have that many terms, which share their zero points. */
static bool can_cut_inner_axis(const fxq_node *matmul, fxq_dim terms) {
    for (int i = 0; i < 2; i++) {
        fxq_operand x = {sizeof x};
        fxq_node_operand(fxq_node_arg(matmul, i), "x", &x);
        const int inner = type_at(x.codes)->rank - 1 - i;
        if (type_at(x.codes)->shape[inner] != terms ||
            (x.encoding.per == FXQ_PER_CHANNEL && x.encoding.axis == inner) ||
            (x.encoding.per == FXQ_PER_ROW && x.encoding.axis > inner))
            return false;
    }
    return true;
}

/* Adds up, in s32, the products of short pieces of the inner axis. Each still multiplies codes. */
static fxq_node *sum_of_pieces(importer *im, const fxq_node *matmul, fxq_dim terms) {
    fxq_node *sum = NULL;
    for (fxq_dim start = 0; start < terms; start += MOST_EXACT_TERMS) {
        const fxq_dim count = terms - start < MOST_EXACT_TERMS ? terms - start : MOST_EXACT_TERMS;
        fxq_node *pieces[2];
        for (int i = 0; i < 2; i++) {
            const fxq_node *whole = fxq_node_arg(matmul, i);
            fxq_node *codes = fxq_node_arg(whole, 0);
            codes = COMPOSE(im, slice, codes, type_at(codes)->rank - 1 - i, start, count, 1);
            pieces[i] = with_arguments(im, whole,
                                       ARGS(codes, fxq_node_arg(whole, 1), fxq_node_arg(whole, 2)));
        }
        fxq_node *part = emit_cast(im, with_operands(im, matmul, pieces[0], pieces[1]), FXQ_S32);
        sum = sum ? EMIT(im, "add", sum, part) : part;
    }
    return sum;
}

/* A long sum that is used as an integer could lose its last bits in f32. The sums of short pieces
 * cannot, and nor can those of its operands' hexadecimal digits, which suit any layer. */
static fxq_node *exact_product(fxq_graph *g, const fxq_match *m) {
    (void)g;
    importer *im = fxq_match_user(m);
    const fxq_node *layer = fxq_match_value(m, "layer");
    const fxq_tensor *b = type_at(fxq_match_value(m, "b"));
    fxq_dim terms =
        is_conv(layer) ? product_of(im, b->shape + 1, b->rank - 1) : b->shape[b->rank - 2];
    if (!fxq_dim_is_constant(terms) || terms > MOST_DIGIT_TERMS)
        return UNSUPPORTED(im, "a sum that stays s32 must have a fixed length of at most %d",
                           MOST_DIGIT_TERMS);
    if (terms <= EXACT_IN_F32 / LARGEST_PRODUCT)
        return NULL;
    if (!is_conv(layer) && can_cut_inner_axis(layer, terms))
        return sum_of_pieces(im, layer, terms);
    fxq_node *digits[2][2];
    for (int i = 0; i < 2; i++)
        split_digits(im, fxq_node_arg(layer, i), digits[i]);
    fxq_node *sum = NULL;
    for (int i = 0; i < 4; i++) {
        fxq_node *part = with_operands(im, layer, digits[0][i / 2], digits[1][i % 2]);
        part = EMIT(im, "floor", EMIT(im, "add", part, emit_scalar(im, FXQ_F32, 0.5)));
        part = EMIT(im, "mul", emit_cast(im, part, FXQ_S32),
                    emit_scalar(im, FXQ_S32, (i / 2 ? DIGIT : 1) * (i % 2 ? DIGIT : 1)));
        sum = sum ? EMIT(im, "add", sum, part) : part;
    }
    return sum;
}

static bool scales_stored_columns(const fxq_match *m) {
    const fxq_tensor *codes = type_at(fxq_match_value(m, "codes"));
    const fxq_tensor *scale = type_at(fxq_match_value(m, "scale"));
    return codes->dtype == FXQ_S8 && codes->rank == 2 && scale->dtype == FXQ_F32 &&
           (scale->rank == 0 || (scale->rank == 1 && scale->shape[0] == codes->shape[1]));
}

/* The exporter spells out the dequantize of a weight that multiplies floats. */
static fxq_node *dequantize_weight(fxq_graph *g, const fxq_match *m) {
    (void)g;
    importer *im = fxq_match_user(m);
    coding c = {fxq_match_value(m, "scale"), NULL, 1};
    return EMIT(im, "matmul", fxq_match_value(m, "x"),
                emit_dequantize(im, fxq_match_value(m, "codes"), c));
}

#define PRODUCT(op) "layer@" op "(dequantize(a, a_unit, a_zero), dequantize(b, b_unit, b_zero))"
#define BOTH(before, after, ...)                                \
    {.pattern = before PRODUCT("matmul") after, __VA_ARGS__}, { \
        .pattern = before PRODUCT("conv") after, __VA_ARGS__    \
    }

static const fxq_rule_def to_floats[] = {
    BOTH("cast(cast(", ", dtype=s32), dtype=f32)", .replacement = "layer"),
    BOTH("mul(", ", mul(a_scale:scalar, b_scale:const))", .build = absorb_scales),
    BOTH("mul(mul(", ", a_scale:scalar), b_scale:const)", .build = absorb_scales),
    {.pattern = "matmul(x, mul(cast(codes:const), scale:const))",
     .when = scales_stored_columns,
     .build = dequantize_weight},
};
static const fxq_rule_def to_integers[] = {BOTH("cast(", ", dtype=s32)", .build = exact_product)};

static void apply(importer *im, const fxq_rule_def *table, size_t count) {
    fxq_rules *rules = fxq_rules_new(im->ctx);
    for (size_t i = 0; i < count; i++) {
        fxq_rule_def one = table[i];
        one.size = sizeof one;
        one.name = "integer-product";
        one.when = one.when ? one.when : multiplies_codes;
        one.user = im;
        one.flags = FXQ_RULE_IF_TYPES_FIT;
        fxq_rules_add(rules, &one);
    }
    fxq_rewrite(im->graph, rules);
    fxq_rules_free(rules);
}

void onnx_quantized_finish(importer *im) {
    apply(im, to_floats, COUNT_OF(to_floats));
    apply(im, to_integers, COUNT_OF(to_integers));
}
