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

static void quantize(const float *x, float scale, bool divide, code_limits limits, uint8_t *y,
                     int64_t count) {
    float reciprocal = 1 / scale;
    if (divide)
        EACH_BLOCK(PANEL, i, n, count,
                   STORE_CODES(y + i, n, limits, at, lanes, vf_load(x + i + at, lanes) / scale));
    else
        EACH_BLOCK(
            PANEL, i, n, count,
            STORE_CODES(y + i, n, limits, at, lanes, vf_load(x + i + at, lanes) * reciprocal));
}

INLINE vf value_of(const uint8_t *x, int n, float scale, int32_t zero_point) {
    return vf_from(vi_load_codes(x, n) - zero_point) * scale;
}

static void dequantize(const uint8_t *x, float scale, int32_t zero_point, float *y, int64_t count) {
    EACH_VECTOR(i, n, count, vf_store(y + i, value_of(x + i, n, scale, zero_point), n));
}

/* The `n` values from element `at` on. The choices are made once for several vectors. */
INLINE void load_operand(vf *to, row_operand x, int64_t at, int n) {
    const float *floats = x.data;
    const uint8_t *codes = x.data;
    if (!x.step) {
        float value = x.scale != 0 ? (float)(codes[at] - x.zero_point) * x.scale : floats[at];
        for (int v = 0; v < TILE_VECTORS; v++)
            to[v] = vf_set(value);
    } else if (x.scale != 0) {
        UNROLLED
        for (int v = 0; v < TILE_VECTORS; v++)
            to[v] = value_of(codes + at + min64((int64_t)v * LANES, n), lanes_in(n, v), x.scale,
                             x.zero_point);
    } else {
        UNROLLED
        for (int v = 0; v < TILE_VECTORS; v++)
            to[v] = vf_load(floats + at + min64((int64_t)v * LANES, n), lanes_in(n, v));
    }
}

static void combine(const row_operand x[2], bool multiply, float scale, code_limits limits,
                    uint8_t *y, int64_t rows, int64_t length) {
    const row_operand a = x[0];
    const row_operand b = x[1];
    float reciprocal = 1 / scale;
    for (int64_t row = 0; row < rows; row++, y += length) {
        EACH_BLOCK(PANEL, i, n, length, {
            vf left[TILE_VECTORS];
            vf right[TILE_VECTORS];
            load_operand(left, a, row * a.row_step + i * a.step, n);
            load_operand(right, b, row * b.row_step + i * b.step, n);
            if (multiply)
                STORE_CODES(y + i, n, limits, at, lanes,
                            left[at / LANES] * right[at / LANES] * reciprocal);
            else
                STORE_CODES(y + i, n, limits, at, lanes,
                            (left[at / LANES] + right[at / LANES]) * reciprocal);
        });
    }
}

static void look_up(const uint8_t *x, const uint8_t *table, uint8_t *y, int64_t count) {
    EACH_BLOCK((int)sizeof(vb), i, n, count,
               vb_store(y + i, vb_look_up(table, vb_load(x + i, n)), n));
}

const code_kernels FOR_ISA(codes) = {range, quantize, dequantize, combine, look_up};
