#include "ops/qparams.h"

#include "base/arith.h"

enum { LANES = 16 };

int64_t ranges_include(float *restrict low, float *restrict high, const float *restrict values,
                       int64_t count) {
    int64_t skipped = 0;
    for (int64_t start = 0; start < count; start += INT32_MAX) {
        int32_t piece_skipped = 0;
        for (int64_t i = start, end = min64(count, start + INT32_MAX); i < end; i++) {
            float x = finite_or_nan(values[i]);
            low[i] = x < low[i] ? x : low[i];
            high[i] = x > high[i] ? x : high[i];
            piece_skipped += x != x;
        }
        skipped += piece_skipped;
    }
    return skipped;
}

static int64_t include_few(value_range *range, const float *values, int64_t count) {
    value_range seen = *range;
    int64_t skipped = 0;
    for (int64_t i = 0; i < count; i++) {
        float x = finite_or_nan(values[i]);
        seen = range_union(seen, (value_range){x, x});
        skipped += x != x;
    }
    *range = seen;
    return skipped;
}

int64_t range_include(value_range *range, const float *values, int64_t count) {
    if (count <= 2 * LANES)
        return include_few(range, values, count);
    float low[4 * LANES];
    float high[4 * LANES];
    int64_t width = count < 1024 ? LANES : 4 * LANES;
    int64_t skipped = 0;
    for (int64_t i = 0; i < width; i++) {
        low[i] = INFINITY;
        high[i] = -INFINITY;
    }
    for (int64_t at = 0; at < count; at += width)
        skipped += ranges_include(low, high, values + at, min64(width, count - at));
    for (int64_t i = 0; i < width; i++)
        *range = range_union(*range, (value_range){low[i], high[i]});
    return skipped;
}

static float steps_of(code_range codes) {
    return (float)(codes.qmax - codes.qmin);
}

static float affine_scale(float low, float high, code_range codes) {
    float span = high - low;
    return isinf(span) ? (float)(((double)high - low) / steps_of(codes)) : span / steps_of(codes);
}

static qparams choose_affine(float low, float high, code_range codes, float eps) {
    float scale = fmaxf(affine_scale(low, high, codes), eps);
    return (qparams){scale, (int32_t)code_of(-low / scale, codes.qmin, codes)};
}

static qparams choose_symmetric(float low, float high, code_range codes, float eps) {
    int64_t middle = codes.qmin < 0      ? 0
                     : codes.qmax >= 128 ? 128
                                         : floor_div(codes.qmin + codes.qmax, 2);
    return (qparams){fmaxf(fmaxf(-low, high) / (steps_of(codes) / 2), eps), (int32_t)middle};
}

static qparams choose_onnx(float low, float high, code_range codes, float eps) {
    (void)eps;
    return low == high ? (qparams){1, (int32_t)codes.qmin} : choose_affine(low, high, codes, 0);
}

static qparams choose_aten(float low, float high, code_range codes, float eps) {
    (void)eps;
    const float least = 6.1e-5F;
    double qmin = (double)codes.qmin;
    double qmax = (double)codes.qmax;
    double scale = ((double)high - low) / (qmax - qmin);
    if (isinf(1 / (float)scale))
        scale = 0.1;
    if (scale < least) {
        float stretch = least / (float)scale;
        float span = least * steps_of(codes);
        float stretched_low = high == 0 ? -span : low * stretch;
        high = low == 0 ? span : high * stretch;
        low = stretched_low;
        scale = least;
    }
    double u = low / scale;
    double v = high / scale;
    double zero = fabs(qmin) - fabs(u) < fabs(qmax) - fabs(v) ? qmin - u : qmax - v;
    return (qparams){(float)scale, (int32_t)nearbyint(fmin(fmax(zero, qmin), qmax))};
}

qparams qparams_choose(qparams_method method, value_range range, code_range codes, float eps) {
    static qparams (*const choosers[])(float, float, code_range, float) = {
        [METHOD_AFFINE] = choose_affine,
        [METHOD_SYMMETRIC] = choose_symmetric,
        [METHOD_ONNX] = choose_onnx,
        [METHOD_ATEN] = choose_aten,
    };
    return choosers[method](fminf(range.min, 0), fmaxf(range.max, 0), codes, eps);
}
