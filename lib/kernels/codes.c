/* Elementwise kernels on 8-bit codes. */
#include "kernels/simd/maths.h"

static bool range(const float *x, int64_t count, float *min, float *max) {
    enum { CHAINS = 2 };
    vf lowest[CHAINS] = {{0}};
    vf highest[CHAINS] = {{0}};
    vi not_finite = vi_set(0);
    EACH_BLOCK((int64_t)CHAINS * LANES, i, n, count, {
        EACH_OF(v, CHAINS) {
            if (!lanes_in(n, v))
                continue;
            vf value = vf_load(x + i + (ptrdiff_t)v * LANES, lanes_in(n, v));
            lowest[v] = vf_min(lowest[v], value);
            highest[v] = vf_max(highest[v], value);
            not_finite |= (vi)(value * 0);
}
});
*min = -vf_highest(-vf_min(lowest[0], lowest[1]));
*max = vf_highest(vf_max(highest[0], highest[1]));
return vf_total((vf)not_finite) == 0;
}

/* Sums of squares, which only NaN can turn into NaN: one instruction for each vector. */
typedef struct nan_watch {
    vf squares[TILE_VECTORS];
} nan_watch;

INLINE nan_watch watch_begin(void) {
    nan_watch w;
    EACH_OF(v, TILE_VECTORS) {
        w.squares[v] = vf_set(1); /* so that no sum is subnormal, which is slow */
    }
    return w;
}

/* Gives back `x`, the vector at that offset of a panel. */
INLINE vf watched(nan_watch *w, int at, int lanes, vf x) {
    vf real = vf_first(x, lanes, 0);
    vf *sum = &w->squares[at / LANES];
    *sum = IS_PORTABLE ? real * real + *sum : vf_fma(real, real, *sum);
    return x;
}

INLINE bool saw_no_nan(const nan_watch *w) {
    vf all = w->squares[0];
    EACH_OF(v, TILE_VECTORS - 1) {
        all += w->squares[v + 1];
    }
    return !isnan(vf_total(all));
}

static bool quantize_with_care(const float *x, float scale, bool divide, code_limits limits,
                               uint8_t *y, int64_t count) {
    nan_watch w = watch_begin();
    EACH_BLOCK(PANEL, i, n, count,
               STORE_CODES(y + i, n, limits, at, lanes,
                           divide
                               ? watched(&w, at, lanes, vf_load(x + i + at, lanes)) / scale
                               : watched(&w, at, lanes, vf_load(x + i + at, lanes)) * (1 / scale)));
    return saw_no_nan(&w);
}

/* Watching for NaN is faster than giving it the zero point, which takes a second pass. */
static bool quantize(const float *x, float scale, bool divide, code_limits limits, uint8_t *y,
                     int64_t count) {
    if (IS_PORTABLE)
        return quantize_with_care(x, scale, divide, limits, y, count);
    float reciprocal = 1 / scale;
    nan_watch w = watch_begin();
    if (divide)
        EACH_BLOCK(PANEL, i, n, count,
                   STORE_CODES_BY(vi_round_number, y + i, n, limits, at, lanes,
                                  watched(&w, at, lanes, vf_load(x + i + at, lanes) / scale)));
    else
        EACH_BLOCK(PANEL, i, n, count,
                   STORE_CODES_BY(vi_round_number, y + i, n, limits, at, lanes,
                                  watched(&w, at, lanes, vf_load(x + i + at, lanes) * reciprocal)));
    return saw_no_nan(&w) || quantize_with_care(x, scale, divide, limits, y, count);
}

INLINE vf shifted_steps(vf x, float reciprocal, float shift) {
    return vf_round(vf_fma(x, vf_set(reciprocal), vf_set(shift))) - shift;
}

static void quantize_shifted(const float *x, float scale, float shift, code_limits limits,
                             uint8_t *y, int64_t count) {
    float reciprocal = 1 / scale;
    for (int64_t i = 0; i < count; i += PANEL)
        STORE_CODES(y + i, (int)min64(count - i, PANEL), limits, at, lanes,
                    shifted_steps(vf_load(x + i + at, lanes), reciprocal, shift));
}

static void flip_signs(uint8_t *codes, int64_t count) {
    const vb signs = (vb)(0x80808080U + (vbits){0});
    EACH_BLOCK((int)sizeof(vb), i, n, count, vb_store(codes + i, vb_load(codes + i, n) ^ signs, n));
}

INLINE vf value_of(const uint8_t *x, int n, float scale, int32_t zero_point) {
    return vf_from(vi_load_codes(x, n) - zero_point) * scale;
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

INLINE bool combine_rows(row_operand a, row_operand b, bool multiply, float reciprocal,
                         code_limits limits, uint8_t *y, int64_t rows, int64_t length) {
    nan_watch w = watch_begin();
    for (int64_t row = 0; row < rows; row++, y += length) {
        EACH_BLOCK(PANEL, i, n, length, {
            vf left[TILE_VECTORS];
            vf right[TILE_VECTORS];
            load_operand(left, a, row * a.row_step + i * a.step, n);
            load_operand(right, b, row * b.row_step + i * b.step, n);
            if (multiply)
                STORE_CODES(y + i, n, limits, at, lanes,
                            watched(&w, at, lanes, left[at / LANES] * right[at / LANES]) *
                                reciprocal);
            else
                STORE_CODES(y + i, n, limits, at, lanes,
                            watched(&w, at, lanes, left[at / LANES] + right[at / LANES]) *
                                reciprocal);
        });
    }
    return saw_no_nan(&w);
}

INLINE void multiply_run(nan_watch *w, row_operand x, int64_t from, const float *factors,
                         float reciprocal, code_limits limits, uint8_t *y, int64_t count) {
    if (x.scale == 0)
        EACH_BLOCK(PANEL, i, n, count,
                   STORE_CODES(y + i, n, limits, at, lanes,
                               watched(w, at, lanes,
                                       vf_load((const float *)x.data + from + i + at, lanes) *
                                           vf_load(factors + i + at, lanes)) *
                                   reciprocal));
    else
        EACH_BLOCK(PANEL, i, n, count,
                   STORE_CODES(y + i, n, limits, at, lanes,
                               watched(w, at, lanes,
                                       value_of((const uint8_t *)x.data + from + i + at, lanes,
                                                x.scale, x.zero_point) *
                                           vf_load(factors + i + at, lanes)) *
                                   reciprocal));
}

/* Every row times the same row, as in squeeze-and-excite. */
static bool is_gate(row_operand x, row_operand gate, int64_t length) {
    return gate.scale == 0 && x.step && gate.step && !gate.row_step && x.row_step == length;
}

/* The factors are repeated to whole panels, so that short rows cost no more than long ones. */
static bool gate_rows(row_operand x, row_operand gate, float reciprocal, code_limits limits,
                      uint8_t *y, int64_t rows, int64_t length) {
    enum { MOST_FACTORS = 2048 };
    int64_t period = length;
    while (period % PANEL && period + length <= min64(MOST_FACTORS, rows * length / 4))
        period += length;
    float repeated[MOST_FACTORS];
    for (int64_t at = 0; period > length && at < period; at += length)
        memcpy(repeated + at, gate.data, (size_t)length * sizeof *repeated);
    const float *factors = period > length ? repeated : gate.data;
    nan_watch w = watch_begin();
    for (int64_t from = 0, total = rows * length; from < total; from += period)
        multiply_run(&w, x, from, factors, reciprocal, limits, y + from,
                     min64(total - from, period));
    return saw_no_nan(&w);
}

static bool combine(const row_operand x[2], bool multiply, float scale, code_limits limits,
                    uint8_t *y, int64_t rows, int64_t length) {
    bool swapped = !x[0].row_step;
    return multiply && is_gate(x[swapped], x[!swapped], length)
               ? gate_rows(x[swapped], x[!swapped], 1 / scale, limits, y, rows, length)
               : combine_rows(x[0], x[1], multiply, 1 / scale, limits, y, rows, length);
}

static void look_up(const uint8_t *x, const uint8_t *table, uint8_t *y, int64_t count) {
    EACH_BLOCK((int)sizeof(vb), i, n, count,
               vb_store(y + i, vb_look_up(table, vb_load(x + i, n)), n));
}

const code_kernels FOR_ISA(codes) = {range,      quantize, quantize_shifted,
                                     flip_signs, combine,  look_up};
