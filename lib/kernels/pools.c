/* Pooling with the channels last. */
#include "kernels/pools.h"

#include "kernels/simd/simd.h"

#include <float.h>

#define EACH_PIXEL(type, pixel, w, ...)                                                     \
    for (int64_t row = 0; row < (w)->rows; row++) {                                         \
        for (int64_t column = 0; column < (w)->columns; column++) {                         \
            const type *pixel =                                                             \
                (const type *)(w)->first + row * (w)->row_step + column * (w)->column_step; \
            __VA_ARGS__;                                                                    \
        }                                                                                   \
    }

static void max_codes(const pool_window *w, uint8_t *y) {
    EACH_BLOCK((int)sizeof(vb), i, n, w->channels, {
        vb highest = {0};
        EACH_PIXEL(uint8_t, x, w, highest = vb_max(highest, vb_load(x + i, n)))
        vb_store(y + i, highest, n);
    });
}

static void max_floats(const pool_window *w, float *y) {
    EACH_VECTOR(i, n, w->channels, {
        vf highest = vf_set(w->rows && w->columns ? -INFINITY : -FLT_MAX);
        vf squares = vf_set(1); /* which only NaN makes NaN, while vf_max() skips it */
        EACH_PIXEL(float, x, w, {
            vf value = vf_load(x + i, n);
            highest = vf_max(value, highest);
            squares = vf_fma(value, value, squares);
        })
        vf_store(y + i, vf_if_less(vf_set(0), squares, highest, squares), n);
    });
}

INLINE vf centred_sum(const pool_window *w, int64_t channel, int n, int32_t zero_point) {
    vi sum = vi_set(-zero_point * (int32_t)(w->rows * w->columns));
    EACH_PIXEL(uint8_t, x, w, sum += vi_load_codes(x + channel, n))
    return vf_from(sum);
}

static void average_codes(const pool_window *w, int32_t zero_point, float multiplier,
                          code_limits limits, uint8_t *y) {
    EACH_BLOCK(PANEL, i, n, w->channels,
               STORE_CODES(y + i, n, limits, at, lanes,
                           centred_sum(w, i + at, lanes, zero_point) * multiplier));
}

/* Several sums at once, since each waits for its last addition. */
static void average_few(const pool_window *w, float multiplier, float *y) {
    enum { VECTORS = 4 };
    EACH_BLOCK((int64_t)VECTORS * LANES, i, n, w->channels, {
        vf sums[VECTORS] = {{0}};
        EACH_PIXEL(float, x, w, {
            UNROLLED
            for (int v = 0; v < VECTORS; v++)
                if (lanes_in(n, v))
                    sums[v] += vf_load(x + i + (ptrdiff_t)v * LANES, lanes_in(n, v));
        })
        for (int v = 0; v < VECTORS && lanes_in(n, v); v++)
            vf_store(y + i + (ptrdiff_t)v * LANES, sums[v] * multiplier, lanes_in(n, v));
    });
}

enum { CHANNELS_AT_ONCE = 256 };

/* Adds up blocks of a large window in double. */
static void average_many(const pool_window *w, int64_t channel, float multiplier, float *y) {
    double totals[CHANNELS_AT_ONCE] = {0};
    pool_window part = *w;
    part.channels = min64(CHANNELS_AT_ONCE, w->channels - channel);
    const int64_t height = max64(LONGEST_FLOAT_SUM / w->columns, 1);
    for (int64_t row = 0; row < w->rows; row += height) {
        for (int64_t column = 0; column < w->columns; column += LONGEST_FLOAT_SUM) {
            part.first =
                (const float *)w->first + row * w->row_step + column * w->column_step + channel;
            part.rows = min64(height, w->rows - row);
            part.columns = min64(LONGEST_FLOAT_SUM, w->columns - column);
            average_few(&part, 1, y);
            for (int64_t i = 0; i < part.channels; i++)
                totals[i] += y[i];
        }
    }
    for (int64_t i = 0; i < part.channels; i++)
        y[i] = (float)(totals[i] * multiplier);
}

static void average_floats(const pool_window *w, float multiplier, float *y) {
    if (w->rows * w->columns <= LONGEST_FLOAT_SUM)
        average_few(w, multiplier, y);
    else
        for (int64_t channel = 0; channel < w->channels; channel += CHANNELS_AT_ONCE)
            average_many(w, channel, multiplier, y + channel);
}

const pool_kernels FOR_ISA(pools) = {max_codes, max_floats, average_codes, average_floats};
