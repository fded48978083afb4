/* Lowering softmax, the norms and argmax. */
#include "base/maths/doubles.h"
#include "lower/integer/lowering.h"

static int64_t fraction_of(double x) {
    return min64(llround(ldexp(x, MULTIPLIER_BITS)), INT32_MAX);
}

/* exp(x) for x <= 0, with 26 bits after the point in x and 31 in the result. It rounds as gemmlowp
 * does: a polynomial about -1/8 serves the last quarter, and each higher bit of x gives a factor.
 */
static int64_t fixed_exp(int64_t x) {
    enum { POINT = 26, QUARTER = 1 << (POINT - 2) };
    if (x == 0)
        return INT32_MAX;
    const int64_t rest = (x & (QUARTER - 1)) - QUARTER;
    const int64_t t = (rest + QUARTER / 2) * (1 << (MULTIPLIER_BITS - POINT));
    const int64_t square = multiply_fractions(t, t);
    const int64_t high =
        shift_ties_away(multiply_fractions(square, square), 2) + multiply_fractions(square, t);
    const int64_t bend =
        shift_ties_away(multiply_fractions(high, fraction_of(1.0 / 3)) + square, 1);
    const int64_t centre = fraction_of(double_exp(-0.125));
    int64_t y = centre + multiply_fractions(centre, t + bend);
    for (int bit = POINT - 2; bit < MULTIPLIER_BITS; bit++)
        if ((rest - x) >> bit & 1)
            y = multiply_fractions(y, fraction_of(double_exp(-ldexp(1, bit - POINT))));
    return y;
}

/* Entry d is exp(-d * scale). The second half, for s16, has d in steps of 256. */
static fxq_node *add_exponentials(const lowering *l, grid x) {
    const int64_t count = x.dtype == FXQ_S16 ? 2 * EXP_TABLE_SIZE : EXP_TABLE_SIZE;
    const bool as_tflite =
        follows_tflite(l) && x.dtype != FXQ_S16 && x.scale >= 0x1p-26F && x.scale < 16;
    const fixed_ratio r = ratio_for(ldexp(x.scale, 26), 0);
    fxq_node *table = add_vector(l->graph, "exponentials", FXQ_S32, count);
    for (int64_t i = 0; table && i < count; i++) {
        const int64_t d = i < EXP_TABLE_SIZE ? i : (i - EXP_TABLE_SIZE) * EXP_TABLE_SIZE;
        int64_t value = fraction_of(double_exp(fmax((double)-d * x.scale, -64)));
        if (as_tflite)
            value = d << r.shift > INT64_C(31) << 26
                        ? 0
                        : fixed_exp(requantize(-d, r, ROUNDING_SINGLE));
        element_set_integer(table->results, i, value);
    }
    return table;
}

static double reciprocal_of_one_more(double x) {
    return 1 / (1 + x);
}

/* One of the tables of TFLite's 16-bit softmax: f from `low` to `high`, with 15 bits after the
 * point. Each entry takes on half of the error that interpolation makes after it. */
static fxq_node *add_fractions(fxq_graph *g, const char *path, double (*f)(double), double low,
                               double high) {
    enum { SEGMENTS = 1 << (16 - SOFTMAX16_SEGMENT_BITS) };
    const double step = (high - low) / SEGMENTS;
    const double one = 1 << 15;
    fxq_node *table = add_vector(g, path, FXQ_S16, SEGMENTS + 1);
    for (int i = 0; table && i <= SEGMENTS; i++) {
        const double x = low + (double)i * step;
        double value = round(f(x) * one);
        const double halfway = round((f(low + (double)(i + 1) * step) * one + value) / 2);
        value -= i < SEGMENTS ? round((halfway - round(f(x + step / 2) * one)) / 2) : 0;
        element_set_integer(table->results, i, (int64_t)fmin(value, INT16_MAX));
    }
    return table;
}

/* For a softmax that nothing quantizes. TFLite's has all the codes for 0 to 1. A symmetric input
 * whose scale is a power of two gets a result of the same kind. */
static grid probabilities_for(grid x) {
    const dtype_info *type = &dtypes[x.dtype];
    const bool is_symmetric =
        x.dtype == FXQ_S16 || (x.dtype == FXQ_S8 && !x.zero_point && is_power_of_two(x.scale));
    const int64_t zero = is_symmetric ? 0 : type->lowest;
    return (grid){x.dtype, 1 / (float)(type->highest + 1 - zero), zero, type->lowest,
                  type->highest};
}

held lower_softmax_node(lowering *l, fxq_node *n, grid y) {
    fxq_graph *g = l->graph;
    const held x = narrow_argument(l, n, 0);
    if (!x.codes)
        return x;
    y = y.scale > 0 ? y : probabilities_for(x.grid);
    const bool is_tflite16 =
        follows_tflite(l) && x.grid.dtype == FXQ_S16 && same_grid(y, probabilities_for(x.grid));
    /* Its table of exponentials spreads -10 to 0 over all the codes. */
    const double ratio = is_tflite16 ? x.grid.scale / (10.0 / UINT16_MAX) : 1.0 / y.scale;
    const integer_line_attrs a = {attrs_between(l, (grid){0}, ratio_for(ratio, 0), y),
                                  ((const axis_attrs *)n->attrs)->axis};
    if (!is_tflite16)
        return (held){CALL(g, &op_int_softmax, &a, x.codes, add_exponentials(l, x.grid)), y};
    fxq_node *exponentials = add_fractions(g, "exponentials", double_exp, -10, 0);
    fxq_node *reciprocals = add_fractions(g, "reciprocals", reciprocal_of_one_more, 0, 1);
    return (held){CALL(g, &op_int_softmax16, &a, x.codes, exponentials, reciprocals), y};
}

/* Sets `extra_bits` and `epsilon`, for the finest root that leaves room. False if there is none. */
static bool fit_norm(integer_line_attrs *a, grid x, int64_t length, float eps) {
    const double epsilon = eps / squared(x.scale) * squared((double)length);
    for (int bits = NORM_ROOT_BITS; bits >= 0 && length <= LONGEST_NORM && eps >= 0; bits--) {
        if (length << 8 * dtypes[x.dtype].size <= 1 << (NORM_ROOT_BITS - bits) &&
            ldexp(epsilon, 2 * bits) <= 0x1p61) {
            a->common.extra_bits = bits;
            a->epsilon = llrint(ldexp(epsilon, 2 * bits));
            return true;
        }
    }
    return false;
}

held lower_norm_node(lowering *l, fxq_node *n, grid y) {
    fxq_graph *g = l->graph;
    const fxq_dim length = last_dim(n->results);
    const fxq_tensor *weight = arg(n, 1) ? constant_values(l, arg(n, 1)) : NULL;
    const fxq_tensor *bias = arg(n, 2) ? constant_values(l, arg(n, 2)) : NULL;
    const double gain = weight ? largest_size(weight) : 1;
    const double offset = bias ? largest_size(bias) : 0;
    if (!dim_is_constant(length) || !weight != !arg(n, 1) || !bias != !arg(n, 2) ||
        !isfinite(gain + offset))
        return refuse(l, n, "its length, weight and bias are not constant and finite");
    const held x = narrow_argument(l, n, 0);
    if (!x.codes)
        return x;
    y = y.scale > 0 ? y : grid_holding(FXQ_S16, sqrt((double)length) * gain + offset);
    const grid weights = grid_holding(FXQ_S16, gain);
    const double bias_scale = ldexp(y.scale, -NORM_BIAS_BITS);
    const fixed_ratio r = ratio_for(ldexp(weights.scale, -NORM_FRACTION_BITS) / bias_scale,
                                    INT64_C(1) << (62 - NORM_MULTIPLIER_BITS));
    integer_line_attrs a = {attrs_between(l, x.grid, r, y), .rms = n->op == &op_rms_norm};
    if (!fit_norm(&a, x.grid, length, ((const norm_attrs *)n->attrs)->eps) ||
        offset / bias_scale > INT32_MAX)
        return refuse(l, n, "its sums could overflow");
    fxq_node *factors = add_vector(g, "norm_weight", FXQ_S16, length);
    fxq_node *shifts = add_vector(g, "norm_bias", FXQ_S32, length);
    for (int64_t i = 0; factors && shifts && i < length; i++) {
        element_set_integer(factors->results, i,
                            code_on(weights, weight ? element_real(weight, i) : 1));
        element_set_integer(shifts->results, i,
                            bias ? llrint(element_real(bias, i) / bias_scale) : 0);
    }
    return (held){CALL(g, &op_int_layer_norm, &a, x.codes, factors, shifts), y};
}

/* Its result is positions, so it has no grid. */
held lower_search_node(lowering *l, fxq_node *n, grid y) {
    (void)y;
    const held x = codes_of(l, arg(n, 0));
    if (!x.codes)
        return refuse(l, n, NOT_QUANTIZED);
    const order_attrs *order = n->attrs;
    const integer_line_attrs a = {
        .axis = order->axis, .smallest = n->op == &op_argmin, .last = order->last};
    return (held){CALL(l->graph, &op_int_argmax, &a, x.codes)};
}
