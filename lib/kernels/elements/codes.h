/* Microkernels that quantize and dequantize. The operands are the values or the codes, their scales
 * and their zero points. Signed bytes are handled as unsigned ones that are 128 higher. */
#ifndef FXQ_KERNELS_ELEMENTS_CODES_H
#define FXQ_KERNELS_ELEMENTS_CODES_H

#include "kernels/elements/rounds.h"

extern const code_kernels FOR_ISA(codes);

/* Whether all the zero points are small enough for the vector code's sums. */
static __attribute__((noinline)) bool are_near_codes(const int32_t *zero_points, int64_t count) {
    vi far = vi_set(0);
    EACH_VECTOR(i, n, count,
                { far |= (vbits)vf_load((const float *)zero_points + i, n) + 512 >= 1024; });
    return !vi_any(far);
}

/* For any codes and any zero point. */
static __attribute__((noinline, cold)) unsigned
quantize_each(const float *x, const float *scales, const int32_t *zero_points, void *out,
              int64_t count, const element_action *l, bool to_bytes) {
    unsigned flags = 0;
    for (int64_t i = 0; i < count; i++) {
        float value = x[i * l->step[0]];
        float scale = scales[i * l->step[1]];
        float steps = l->divides ? value / scale : value * (1 / scale);
        double code = (isnan(steps) ? 0 : (double)rintf(steps)) + zero_points[i * l->step[2]];
        int32_t held = code < l->codes[0]   ? l->codes[0]
                       : code > l->codes[1] ? l->codes[1]
                                            : (int32_t)code;
        flags |= isnan(value) || isnan(scale) ? ELEMENTS_LOST_NAN : 0;
        if (to_bytes)
            ((uint8_t *)out)[i] = (uint8_t)held;
        else
            ((int32_t *)out)[i] = held;
    }
    return flags;
}

TAKES_ANY_COUNT(quantize_F32_S32);
static unsigned quantize_F32_S32(const void *x, const void *scales, const void *zero_points,
                                 void *out, int64_t count, const element_action *l) {
    return quantize_each(x, scales, zero_points, out, count, l, false);
}

/* With a scale and a zero point for each element. False if one of those is NaN. */
static __attribute__((noinline)) bool quantize_apart(const float *x, const float *scales,
                                                     const int32_t *zero_points, uint8_t *out,
                                                     int64_t count, element_action l,
                                                     code_limits limits) {
    vi nans = vi_set(0);
    for (int64_t i = 0; i < count; i += PANEL) {
        const int n = (int)min64(count - i, PANEL);
        vi codes[TILE_VECTORS] = {{0}};
        NOT_UNROLLED
        for (int v = 0; v * LANES < n; v++) {
            const int64_t at = i + (int64_t)v * LANES;
            const int lanes = lanes_in(n, v);
            vf value = vf_load(x + at * l.step[0], lanes);
            vf scale = vf_load(scales + at * l.step[1], lanes);
            vf steps = l.divides ? value / scale : value * (1 / scale);
            nans |= ~((value <= INFINITY) & (scale <= INFINITY));
            codes[v] = vi_round_code(vf_max(vf_set(-BEYOND_CODES), steps)) +
                       (vi)vf_load((const float *)zero_points + at * l.step[2], lanes);
        }
        vi_store_codes(out + i, codes, limits, n);
    }
    return !vi_any(nans);
}

static __attribute__((noinline)) unsigned quantize_bytes(const float *x, const float *scales,
                                                         const int32_t *zero_points, uint8_t *out,
                                                         int64_t count, const element_action *l,
                                                         int offset) {
    if (!are_near_codes(zero_points, l->step[2] ? count : 1))
        return quantize_each(x, scales, zero_points, out, count, l, true);
    code_limits limits = {offset, l->codes[0] + offset, l->codes[1] + offset};
    bool is_shared = l->step[0] && !l->step[1] && !l->step[2] && isnormal(*scales);
    limits.zero_point += is_shared ? *zero_points : 0;
    bool kept = is_shared ? FOR_ISA(codes).quantize(x, *scales, l->divides, limits, out, count)
                          : quantize_apart(x, scales, zero_points, out, count, *l, limits);
    if (offset)
        FOR_ISA(codes).flip_signs(out, count);
    return kept ? 0 : ELEMENTS_LOST_NAN;
}

TAKES_ANY_COUNT(quantize_F32_U8);
static unsigned quantize_F32_U8(const void *x, const void *scales, const void *zero_points,
                                void *out, int64_t count, const element_action *l) {
    return quantize_bytes(x, scales, zero_points, out, count, l, 0);
}

TAKES_ANY_COUNT(quantize_F32_S8);
static unsigned quantize_F32_S8(const void *x, const void *scales, const void *zero_points,
                                void *out, int64_t count, const element_action *l) {
    return quantize_bytes(x, scales, zero_points, out, count, l, 128);
}

static __attribute__((noinline, cold)) unsigned
dequantize_each(const void *x, const float *scales, const int32_t *zero_points, float *out,
                int64_t count, const element_action *l, fxq_dtype dtype) {
    for (int64_t i = 0; i < count; i++) {
        int64_t at = i * l->step[0];
        int64_t code = dtype == FXQ_S32  ? ((const int32_t *)x)[at]
                       : dtype == FXQ_S8 ? ((const int8_t *)x)[at]
                                         : ((const uint8_t *)x)[at];
        out[i] = (float)(code - zero_points[i * l->step[2]]) * scales[i * l->step[1]];
    }
    return 0;
}

TAKES_ANY_COUNT(dequantize_S32_F32);
static unsigned dequantize_S32_F32(const void *x, const void *scales, const void *zero_points,
                                   void *out, int64_t count, const element_action *l) {
    return dequantize_each(x, scales, zero_points, out, count, l, FXQ_S32);
}

static __attribute__((noinline)) unsigned dequantize_bytes(const uint8_t *x, const float *scales,
                                                           const int32_t *zero_points, float *out,
                                                           int64_t count, const element_action *l,
                                                           int offset) {
    if (!are_near_codes(zero_points, l->step[2] ? count : 1))
        return dequantize_each(x, scales, zero_points, out, count, l, offset ? FXQ_S8 : FXQ_U8);
    const uint8_t steps[] = {l->step[0], l->step[1], l->step[2]};
    do {
        vi code = (vi_load_codes(x, LANES) ^ offset) - offset;
        vf_store(out, vf_from(code - vi_load(zero_points)) * vf_load(scales, LANES), LANES);
        ADVANCE(x, steps, 0, LANES), ADVANCE(scales, steps, 1, LANES);
        ADVANCE(zero_points, steps, 2, LANES), out += LANES;
    } while (count -= LANES);
    return 0;
}

DESCRIBE(dequantize_U8_F32, LANES, 1, sizeof(float));
static unsigned dequantize_U8_F32(const void *x, const void *scales, const void *zero_points,
                                  void *out, int64_t count, const element_action *l) {
    return dequantize_bytes(x, scales, zero_points, out, count, l, 0);
}

DESCRIBE(dequantize_S8_F32, LANES, 1, sizeof(float));
static unsigned dequantize_S8_F32(const void *x, const void *scales, const void *zero_points,
                                  void *out, int64_t count, const element_action *l) {
    return dequantize_bytes(x, scales, zero_points, out, count, l, 128);
}

#endif
