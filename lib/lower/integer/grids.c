/* From scales to integers. */
#include "lower/integer/lowering.h"

#include <float.h>

grid grid_of(const fxq_node *conversion) {
    const coded_tensor t = tensors_of(conversion_of(conversion));
    if (!t.scale || !has_sound_qparams(t) || !is_scalar(t.scale) ||
        !(T_INTEGER_CODES & 1U << t.encoding.dtype))
        return (grid){0};
    const qparams p = coded_qparams(&t, 0);
    return (grid){t.encoding.dtype, p.scale, p.zero_point, t.encoding.qmin, t.encoding.qmax};
}

bool same_grid(grid a, grid b) {
    return a.dtype == b.dtype && a.scale == b.scale && a.zero_point == b.zero_point;
}

double extent_of(grid g) {
    return (double)reach_of(g.dtype, g.zero_point) * g.scale;
}

grid grid_holding(fxq_dtype dtype, double extent) {
    const int64_t most = dtype == FXQ_S32 ? 1 << 30 : dtypes[dtype].highest;
    int exponent = 0;
    const double fraction = frexp(fmin(fmax(extent / (double)most, FLT_MIN), 0x1p127), &exponent);
    return (grid){dtype, ldexpf(1, exponent - (fraction == 0.5)), 0, dtypes[dtype].lowest,
                  dtypes[dtype].highest};
}

int64_t code_on(grid g, double value) {
    const double code = (isnan(value) ? 0 : nearbyint(value / g.scale)) + (double)g.zero_point;
    return (int64_t)fmin(fmax(code, (double)g.qmin), (double)g.qmax);
}

grid grid_within(grid g, float low, float high) {
    grid narrow = g;
    narrow.qmax = code_on(g, high);
    narrow.qmin = min64(code_on(g, low), narrow.qmax);
    return narrow;
}

bool is_power_of_two(float x) {
    int exponent = 0;
    return frexpf(x, &exponent) == 0.5F;
}

static fixed_ratio without_bits(fixed_ratio r, int bits) {
    const int64_t rounded = shift_ties_up(r.multiplier, bits);
    return (fixed_ratio){(int32_t)min64(rounded, INT32_MAX >> min64(bits, MULTIPLIER_BITS)),
                         r.shift + bits};
}

static fixed_ratio ratio_without(double ratio, int dropped_bits, int64_t largest_sum) {
    int exponent = 0;
    int64_t multiplier = llround(ldexp(frexp(ratio, &exponent), MULTIPLIER_BITS));
    if (multiplier > INT32_MAX) {
        multiplier /= 2;
        exponent++;
    }
    const fixed_ratio whole = {(int32_t)multiplier, exponent};
    int bits = (int)min64(max64(dropped_bits, LEAST_SHIFT - exponent), 62);
    while (bits < 62 && !can_requantize(largest_sum, without_bits(whole, bits).multiplier, 0))
        bits++;
    fixed_ratio r = without_bits(whole, bits);
    /* A ratio that needs a greater shift sends any sum but 0 past the ends of 16 bits. */
    r.shift = (int32_t)min64(max64(r.shift, LEAST_SHIFT), MOST_SHIFT);
    return r;
}

fixed_ratio ratio_for(double ratio, int64_t largest_sum) {
    return ratio_without(ratio, 0, largest_sum);
}

fixed_ratio wide_ratio_for(const lowering *l, double ratio, int64_t largest_sum) {
    enum { DROPPED_BITS = 16 };
    const bool is_short = follows_tflite(l) && ratio < 1 << (MOST_SHIFT - DROPPED_BITS - 1);
    return ratio_without(ratio, is_short ? DROPPED_BITS : 0, largest_sum);
}

integer_rounding wide_rounding(const lowering *l) {
    return follows_tflite(l) ? ROUNDING_SINGLE : l->options.rounding;
}

integer_attrs attrs_between(const lowering *l, grid x, fixed_ratio r, grid y) {
    return (integer_attrs){x.zero_point,
                           y.zero_point,
                           y.qmin,
                           y.qmax,
                           r.multiplier,
                           r.shift,
                           .dtype = (int)y.dtype,
                           .rounding = (int)l->options.rounding};
}

fxq_node *add_blank(fxq_graph *g, const char *path, const fxq_tensor *type) {
    return failed(g->ctx) ? NULL : graph_constant(g, path, constant_new(g->ctx, type));
}

fxq_node *add_vector(fxq_graph *g, const char *path, fxq_dtype dtype, int64_t length) {
    return add_blank(g, path, &(fxq_tensor){dtype, 1, {length}});
}

fxq_node *add_dequantize(fxq_graph *g, held x) {
    const grid *y = &x.grid;
    /* An encoding has at least two codes. */
    const encoding e = y->qmin < y->qmax
                           ? encoding_of_range(y->dtype, (code_range){y->qmin, y->qmax})
                           : encoding_of_type(y->dtype);
    fxq_node *scale = graph_scalar(g, "scale", FXQ_F32, y->scale);
    fxq_node *zero_point = graph_scalar(g, "zero_point", FXQ_S32, (double)y->zero_point);
    return dequantize_coded(g, (coded){x.codes, scale, zero_point, e});
}
