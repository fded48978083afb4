/* Finding torchao's int8 layers, which an exported graph spells out as arithmetic on codes. With
 * `w` for the weight's codes, transposed, and `q` for the input's:
 *
 *     weight-only   (x @ w) * w_scale
 *     dynamic       ((q @ w) * x_scale - (x_zero * x_scale) * sum(w)) * w_scale
 *
 * A symmetric input has no term with x_zero. A model that was exported on a processor with VNNI has
 * (q + 128) @ w - sum(w) * 128 for q @ w. Each becomes a `linear` of dequantized operands, which
 * lowering knows. A float16 model also rounds the terms, which the layer does not. */
#include "io/pt2/aten/torchao/torchao.h"

#include <fxq/encoding.h>

enum { CODE_SHIFT = 128, MOST_EXACT_TERMS = 256 /* of 8-bit products, in f32 */ };

static fxq_node *cast_from(const fxq_node *n, fxq_dtype from, fxq_dtype to) {
    fxq_node *source = argument_of(n, "cast", 0);
    return source && type_at(source)->dtype == from && type_at(n)->dtype == to ? source : NULL;
}

/* The f32 value before it was rounded to float16, if it was. */
static fxq_node *unrounded(fxq_node *n) {
    fxq_node *exact = cast_from(cast_from(n, FXQ_F16, FXQ_F32), FXQ_F32, FXQ_F16);
    return exact ? exact : n;
}

static bool is_all(const fxq_node *n, double number) {
    const fxq_tensor *t = type_at(n);
    for (int64_t i = 0; t->data && i < tensor_count(t); i++)
        if (element_real(t, i) != number)
            return false;
    return t->data;
}

static bool has_literal(const fxq_node *n, const char *name, const char *word) {
    fxq_literal literal = {0};
    return fxq_node_find_literal(n, name, &literal) && strcmp(or_empty(literal.word), word) == 0;
}

static bool is_flipped(const fxq_node *n) {
    fxq_literal perm = {0};
    return fxq_node_is_call(n, "transpose") && fxq_node_find_literal(n, "perm", &perm) &&
           perm.count == 2 && perm.ints[0] == 1;
}

/* The stored s8 matrix whose transpose a matmul multiplies by. */
static fxq_node *weight_of(const fxq_node *product) {
    const fxq_node *right = argument_of(product, "matmul", 1);
    const fxq_node *half = cast_from(right, FXQ_F16, FXQ_F32);
    const fxq_node *flipped =
        half ? cast_from(half, FXQ_S8, FXQ_F16) : cast_from(right, FXQ_S8, FXQ_F32);
    return is_flipped(flipped) && type_at(fxq_node_arg(flipped, 0))->data ? fxq_node_arg(flipped, 0)
                                                                          : NULL;
}

/* Whether it has one value, or one for each of `count` along that axis from the end. */
static bool lies_along(const fxq_node *n, int from_end, fxq_dim count) {
    const fxq_tensor *t = type_at(n);
    for (int axis = 0; axis < t->rank; axis++)
        if (t->shape[axis] != 1 && (axis != t->rank - from_end || t->shape[axis] != count))
            return false;
    return n && t->rank <= 2;
}

static bool sums_rows_of(fxq_node *n, const fxq_node *weight) {
    const fxq_node *wide =
        argument_of(n, "cast", 0) && type_at(n)->dtype == FXQ_F32 ? fxq_node_arg(n, 0) : n;
    const fxq_node *sum = behind_conversions((fxq_node *)wide);
    const fxq_node *summed = argument_of(argument_of(sum, "sum", 0), "cast", 0);
    fxq_literal axes = {0};
    return summed && type_at(sum)->dtype != FXQ_BOOL && dtypes[type_at(sum)->dtype].size >= 4 &&
           lies_along(n, 1, type_at(weight)->shape[0]) &&
           fxq_node_find_literal(sum, "axes", &axes) && axes.count == 1 &&
           (axes.ints[0] == 0 ? is_flipped(summed) && fxq_node_arg(summed, 0) == weight
                              : summed == weight);
}

/* Whether `n` is that parameter of the input's codes, as a column. */
static bool is_parameter(fxq_node *n, fxq_node *parameter, fxq_dim rows) {
    const fxq_node *a = behind_conversions(n);
    const fxq_node *b = behind_conversions(parameter);
    bool is_number = type_at(b)->data && is_scalar(type_at(b));
    return lies_along(n, 2, rows) &&
           (a == b || (is_number && is_all(a, element_real(type_at(b), 0))));
}

static bool is_known_to_be_zero(const fxq_operand *x) {
    const fxq_node *choice = argument_of(x->zero_point, "getitem", 0);
    return is_all(x->zero_point, 0) ||
           (fxq_node_is_call(choice, "choose_qparams") &&
            has_literal(choice, "method", "symmetric") && has_literal(choice, "dtype", "s8"));
}

/* NULL, and no error, if the scales are not those of the weight's rows. */
static fxq_node *layer(aten *a, const fxq_node *product, fxq_node *x, fxq_node *scale) {
    fxq_node *codes = weight_of(product);
    fxq_node *stored = behind_conversions(scale);
    fxq_node *before_half = cast_from(stored, FXQ_F32, FXQ_F16);
    stored = before_half ? behind_conversions(before_half) : stored;
    if (!type_at(stored)->data || type_at(stored)->dtype != FXQ_F32 ||
        !lies_along(scale, 1, type_at(codes)->shape[0]))
        return NULL;
    fxq_graph_set_origin(a->graph, fxq_node_origin(product), fxq_node_scope(product));
    fxq_tensor shape = {.rank = !is_scalar(type_at(stored)), .shape = {type_at(codes)->shape[0]}};
    scale = fxq_node_fold(shaped_like(a, stored, &shape));
    if (before_half)
        scale = fxq_node_fold(emit_cast(a, fxq_node_fold(emit_cast(a, scale, FXQ_F16)), FXQ_F32));
    fxq_node *zeros = fxq_node_fold(expanded_like(a, emit_scalar(a, FXQ_S32, 0), &shape));
    return EMIT(a, "linear", x, dequantized(a, codes, scale, zeros));
}

static fxq_node *weight_only_layer(fxq_graph *g, const fxq_match *m) {
    (void)g;
    const fxq_node *product = fxq_match_value(m, "product");
    return weight_of(product) ? layer(fxq_match_user(m), product, fxq_node_arg(product, 0),
                                      fxq_match_value(m, "w_scale"))
                              : NULL;
}

/* The matmul of `sums`, if that is q @ w in s32, and in `codes` the q. */
static const fxq_node *product_of_codes(const fxq_node *sums, fxq_node **codes) {
    const fxq_node *shift = argument_of(sums, "sub", 1);
    const fxq_node *product = cast_from(shift ? fxq_node_arg(sums, 0) : sums, FXQ_F32, FXQ_S32);
    const fxq_node *weight = weight_of(product);
    if (!weight)
        return NULL;
    *codes = cast_from(fxq_node_arg(product, 0), shift ? FXQ_U8 : FXQ_S8, FXQ_F32);
    if (!shift)
        return *codes ? product : NULL;
    const fxq_node *shifted = cast_from(*codes, FXQ_S32, FXQ_U8);
    *codes = cast_from(argument_of(shifted, "add", 0), FXQ_S8, FXQ_S32);
    return *codes && is_all(fxq_node_arg(shifted, 1), CODE_SHIFT) &&
                   is_all(argument_of(shift, "mul", 1), CODE_SHIFT) &&
                   sums_rows_of(fxq_node_arg(shift, 0), weight)
               ? product
               : NULL;
}

/* What a dynamic layer does before it applies the weight's scales. */
typedef struct scaled_sums {
    const fxq_node *product;
    fxq_node *rows, *scale; /* the input's codes, as a matrix, and their scales */
    fxq_node *offsets;      /* x_zero * x_scale, or NULL */
} scaled_sums;

static bool match_scaled_sums(fxq_node *n, scaled_sums *s) {
    const fxq_node *correction = unrounded(argument_of(n, "sub", 1));
    const fxq_node *scaled = unrounded(correction ? fxq_node_arg(n, 0) : n);
    s->product =
        product_of_codes(cast_from(argument_of(scaled, "mul", 0), FXQ_S32, FXQ_F32), &s->rows);
    s->scale = argument_of(scaled, "mul", 1);
    s->offsets = argument_of(correction, "mul", 0);
    return s->product && type_at(s->rows)->rank == 2 &&
           lies_along(s->scale, 2, type_at(s->rows)->shape[0]) &&
           (!correction ||
            (s->offsets && sums_rows_of(fxq_node_arg(correction, 1), weight_of(s->product))));
}

static bool has_offsets_of(const scaled_sums *s, const fxq_operand *x) {
    const fxq_dim rows = type_at(s->rows)->shape[0];
    if (!s->offsets)
        return is_known_to_be_zero(x);
    if (type_at(x->scale)->data && type_at(x->zero_point)->data &&
        x->encoding.per == FXQ_PER_TENSOR)
        return lies_along(s->offsets, 2, rows) &&
               is_all(s->offsets, (float)element_real(type_at(x->zero_point), 0) *
                                      (float)element_real(type_at(x->scale), 0));
    return is_parameter(argument_of(s->offsets, "mul", 0), x->zero_point, rows) &&
           is_parameter(fxq_node_arg(s->offsets, 1), x->scale, rows);
}

/* The input, if a quantize made its codes with those parameters. Lowering fuses that pair. */
static fxq_node *input_from_quantize(aten *a, const scaled_sums *s) {
    fxq_node *codes = behind_conversions(s->rows);
    const fxq_tensor *type = type_at(codes);
    fxq_operand x = {sizeof x};
    if (!fxq_node_is_call(codes, "quantize") || !fxq_node_operand(codes, NULL, &x) ||
        type->rank == 0)
        return NULL;
    bool is_by_rows = x.encoding.per == FXQ_PER_ROW && x.encoding.axis == type->rank - 1;
    return (is_by_rows || x.encoding.per == FXQ_PER_TENSOR) &&
                   last_dim(type) == last_dim(type_at(s->rows)) &&
                   is_parameter(s->scale, x.scale, type_at(s->rows)->shape[0]) &&
                   has_offsets_of(s, &x)
               ? dequantized(a, codes, x.scale, x.zero_point)
               : NULL;
}

static fxq_node *shifted_up(aten *a, fxq_node *codes) {
    codes = emit_cast(a, codes, FXQ_S32);
    return EMIT(a, "add", codes, emit_scalar(a, FXQ_S32, CODE_SHIFT));
}

/* The x_zero of x_zero * x_scale. NULL, and no error, unless those are signed bytes. */
static fxq_node *zero_points_of(aten *a, const scaled_sums *s) {
    const fxq_dim rows = type_at(s->rows)->shape[0];
    const fxq_tensor *scale = type_at(s->scale);
    if (!s->offsets)
        return emit_scalar(a, FXQ_S32, 0);
    if (type_at(s->offsets)->data && scale->data && is_scalar(scale) &&
        is_scalar(type_at(s->offsets))) {
        const float step = (float)element_real(scale, 0);
        const float zero = roundf((float)element_real(type_at(s->offsets), 0) / step);
        return is_signed_byte(zero) && is_all(s->offsets, zero * step)
                   ? emit_scalar(a, FXQ_S32, zero)
                   : NULL;
    }
    fxq_node *zero = argument_of(s->offsets, "mul", 0);
    return type_at(behind_conversions(zero))->dtype == FXQ_S8 && lies_along(zero, 2, rows) &&
                   is_parameter(fxq_node_arg(s->offsets, 1), s->scale, rows)
               ? zero
               : NULL;
}

/* The input, whatever computed its codes, as after run_decompositions(). */
static fxq_node *input_from_any_codes(aten *a, const scaled_sums *s) {
    const fxq_tensor column = {.rank = 2, .shape = {type_at(s->rows)->shape[0], 1}};
    fxq_node *zero = zero_points_of(a, s);
    if (!zero)
        return NULL;
    zero = expanded_like(a, shifted_up(a, zero), &column);
    fxq_node *codes = emit_cast(a, shifted_up(a, s->rows), FXQ_U8);
    return emit(
        a, "dequantize", ARGS(codes, expanded_like(a, s->scale, &column), zero),
        WITH(int_literal("qmin", 0), int_literal("qmax", UINT8_MAX), word_literal("dtype", "u8")));
}

static fxq_node *integer_layer(fxq_graph *g, const fxq_match *m) {
    (void)g;
    aten *a = fxq_match_user(m);
    scaled_sums s = {0};
    if (!match_scaled_sums(fxq_match_value(m, "y"), &s))
        return NULL;
    fxq_node *x = input_from_quantize(a, &s);
    x = x ? x : input_from_any_codes(a, &s);
    fxq_node *y = x ? layer(a, s.product, x, fxq_match_value(m, "w_scale")) : NULL;
    return y ? shaped_like(a, y, type_at(s.product)) : NULL;
}

/* A long sum that is used as an integer could lose its last bits in f32. Those of short pieces of
 * the inner axis cannot. */
static fxq_node *exact_product(fxq_graph *g, const fxq_match *m) {
    (void)g;
    aten *a = fxq_match_user(m);
    fxq_node *x = fxq_match_value(m, "x");
    fxq_node *y = fxq_match_value(m, "y");
    const fxq_tensor *left = type_at(x);
    const fxq_tensor *right = type_at(y);
    if (dtypes[left->dtype].size != 1 || dtypes[right->dtype].size != 1 || left->rank != 2 ||
        right->rank != 2 ||
        (fxq_dim_is_constant(left->shape[1]) && left->shape[1] <= MOST_EXACT_TERMS))
        return NULL;
    fxq_dim pieces =
        DIM(a, FLOOR_DIV, DIM(a, ADD, left->shape[1], MOST_EXACT_TERMS - 1), MOST_EXACT_TERMS);
    fxq_dim missing = DIM(a, SUB, DIM(a, MUL, pieces, MOST_EXACT_TERMS), left->shape[1]);
    x = COMPOSE(a, pad, emit_cast(a, x, FXQ_F32), 1, 0, missing, "constant", 0);
    x = COMPOSE(a, swap, emit_reshape(a, x, LIST(left->shape[0], pieces, MOST_EXACT_TERMS)), 0, 1);
    y = COMPOSE(a, pad, emit_cast(a, y, FXQ_F32), 0, 0, missing, "constant", 0);
    y = emit_reshape(a, y, LIST(pieces, MOST_EXACT_TERMS, right->shape[1]));
    fxq_node *sums = emit_cast(a, EMIT(a, "matmul", x, y), FXQ_S32);
    return emit_squeeze(a, COMPOSE(a, reduce, "sum", sums, 1), 1);
}

void aten_finish(aten *a) {
    const fxq_rule_def layers[] = {
        {.pattern = "mul(product@matmul(x, w), w_scale)", .build = weight_only_layer, .user = a},
        {.pattern = "mul(y, w_scale)", .build = integer_layer, .user = a},
    };
    const fxq_rule_def others[] = {
        {.pattern = "cast(matmul(cast(x, dtype=f32), cast(y, dtype=f32)), dtype=s32)",
         .build = exact_product,
         .user = a},
    };
    find_decomposed_weights(a);
    build_rewrite(a->graph, "int8-layer", layers, COUNT_OF(layers));
    build_rewrite(a->graph, "integer-product", others, COUNT_OF(others));
}
