/* Elementwise kernels on 8-bit codes. */
#include "kernels/simd/simd.h"

static bool range(const float *x, int64_t count, float *min, float *max) {
    vf lowest = vf_set(0);
    vf highest = vf_set(0);
    vi not_finite = vi_set(0);
    EACH_VECTOR(i, n, count, {
        vf value = vf_load(x + i, n);
        lowest = vf_min(lowest, value);
        highest = vf_max(highest, value);
        not_finite |= (vi)(value * 0);
    });
    *min = -vf_highest(-lowest);
    *max = vf_highest(highest);
    return vf_total((vf)not_finite) == 0;
}

static void quantize(const float *x, float reciprocal, code_limits limits, uint8_t *y,
                     int64_t count) {
    EACH_BLOCK(PANEL, i, n, count,
               STORE_CODES(y + i, n, limits, at, lanes, vf_load(x + i + at, lanes) * reciprocal));
}

INLINE vf value_of(const uint8_t *x, int n, float scale, int32_t zero_point) {
    return vf_from(vi_load_codes(x, n) - zero_point) * scale;
}

static void dequantize(const uint8_t *x, float scale, int32_t zero_point, float *y, int64_t count) {
    EACH_VECTOR(i, n, count, vf_store(y + i, value_of(x + i, n, scale, zero_point), n));
}

static void add(const uint8_t *const x[2], const float scales[2], const int32_t zero_points[2],
                float reciprocal, code_limits limits, uint8_t *y, int64_t count) {
    EACH_BLOCK(PANEL, i, n, count,
               STORE_CODES(y + i, n, limits, at, lanes,
                           (value_of(x[0] + i + at, lanes, scales[0], zero_points[0]) +
                            value_of(x[1] + i + at, lanes, scales[1], zero_points[1])) *
                               reciprocal));
}

const code_kernels FOR_ISA(codes) = {range, quantize, dequantize, add};
