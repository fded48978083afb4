/* The microkernels of pools.h. */
#include "kernels/pools.h"
#include "kernels/used.h"

#include "kernels/lines/lines.h"

static void requantize(const line_set *job, int32_t offset, float multiplier, code_limits limits) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        const int32_t *sums = (const int32_t *)s.x + b * s.x_block;
        EACH_PART(PANEL, i, n, s.width) {
            STORE_CODES((uint8_t *)s.y + b * s.y_block + i, (int)n, limits, at, lanes,
                        vf_from(load_part(sums + i + at, lanes, sizeof *sums) + offset) *
                            multiplier);
        }
    }
}

/* The even lanes of two vectors. */
INLINE vi evens_of(vi first, vi second) {
#if defined(FXQ_SIMD_AVX512)
    const vi evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (vi)_mm512_permutex2var_ps((vf)first, (vb)evens, (vf)second);
#elif defined(FXQ_SIMD_AVX2)
    vf mixed = _mm256_shuffle_ps((vf)first, (vf)second, _MM_SHUFFLE(2, 0, 2, 0));
    return (vi)_mm256_permute4x64_epi64((vb)mixed, _MM_SHUFFLE(3, 1, 2, 0));
#else
    return (vi){first[0], first[2], second[0], second[2]};
#endif
}

INLINE vi tap_at(const float *x, int64_t stride) {
    return stride == 1 ? vi_load(x) : evens_of(vi_load(x), vi_load(x + LANES));
}

INLINE void slide_along(fold_kind kind, const line_set s, int64_t stride, const float *divisors,
                        float divisor) {
    EACH_PART(LANES, j, n, s.width) {
        const vf shares = kind == FOLD_SUM ? (vf)vi_load(divisors + j) * divisor : vf_set(1);
        for (int64_t b = 0; b < s.blocks; b++) {
            const float *x = (const float *)s.x + b * s.x_block + j * stride;
            vi total = tap_at(x, stride);
            NOT_UNROLLED
            for (int64_t k = 1; k < s.length; k++)
                total = combine(kind, total, tap_at(x + k, stride));
            store_floats((float *)s.y + b * s.y_block + j,
                         kind == FOLD_SUM ? ((vf)total + 0.0F) / shares : (vf)total, n);
        }
    }
}

static void slide(const line_set *s, int64_t stride, const float *divisors, float divisor) {
    if (divisors)
        slide_along(FOLD_SUM, *s, stride, divisors, divisor);
    else
        slide_along(FOLD_MAX, *s, stride, NULL, 0);
}

INLINE void average_strip(const window_set *w, const float *x, float divisor, float *y, int vectors,
                          int64_t n) {
    vf totals[STRIP_VECTORS] = {{0}};
    for (int64_t k = 0; k < w->lines.length; k++) {
        const float *column = x + k * w->lines.step;
        vf sums[STRIP_VECTORS];
        EACH_OF(v, vectors) {
            sums[v] = load_floats(column + (ptrdiff_t)v * LANES, n);
        }
        NOT_UNROLLED
        for (int64_t row = 1; row < w->rows; row++) {
            EACH_OF(v, vectors) {
                sums[v] += load_floats(column + row * w->row_step + (ptrdiff_t)v * LANES, n);
            }
        }
        EACH_OF(v, vectors) {
            totals[v] += sums[v];
        }
    }
    EACH_OF(v, vectors) {
        store_floats(y + (ptrdiff_t)v * LANES, totals[v] / divisor, n);
    }
}

static void average_floats(const window_set *job, float divisor) {
    enum { STRIP = STRIP_VECTORS * LANES };
    const window_set w = *job;
    const int64_t stripped = STRIP_VECTORS > 1 ? w.lines.width & -STRIP : 0;
    for (int64_t b = 0; b < w.lines.blocks; b++) {
        const float *x = (const float *)w.lines.x + b * w.lines.x_block;
        float *y = (float *)w.lines.y + b * w.lines.y_block;
        for (int64_t j = 0; j < stripped; j += STRIP)
            average_strip(&w, x + j, divisor, y + j, STRIP_VECTORS, LANES);
        EACH_PART(LANES, j, n, w.lines.width - stripped) {
            average_strip(&w, x + stripped + j, divisor, y + stripped + j, 1, n);
        }
    }
}

static void average_codes(const window_set *job, int32_t offset, float multiplier,
                          code_limits limits) {
    const window_set w = *job;
    for (int64_t b = 0; b < w.lines.blocks; b++) {
        EACH_PART(VECTOR_BYTES, j, n, w.lines.width) {
            const uint8_t *x = (const uint8_t *)w.lines.x + b * w.lines.x_block + j;
            code_sums narrow = {{0}};
            for (int64_t row = 0; row < w.rows; row++)
                for (int64_t k = 0; k < w.lines.length; k++)
                    add_codes(&narrow, x + row * w.row_step + k * w.lines.step, n);
            vf sums[4];
            widen_sums(narrow, sums);
            vi codes[4];
            EACH_OF(v, 4) {
                codes[v] = vi_round_code(vf_from((vi)sums[v] + offset) * multiplier);
            }
            uint8_t *y = (uint8_t *)w.lines.y + b * w.lines.y_block + j;
            vi_store_codes(y, codes, limits, (int)min64(n, PANEL));
            if (TILE_VECTORS < 4 && n > PANEL)
                vi_store_codes(y + PANEL, codes + 2, limits, (int)n - PANEL);
        }
    }
}

INLINE vf load_tap(const pool_window *w, int64_t at, int64_t n) {
    if (w->dtype == FXQ_F32)
        return load_floats((const float *)w->image + at, n);
    vi codes = vi_load_codes((const uint8_t *)w->image + at, (int)n);
    return vf_from(codes ^ (w->dtype == FXQ_S8 ? 128 : 0));
}

static void find_peaks(const pool_window *job, int64_t *y) {
    const pool_window w = *job;
    EACH_PART(LANES, channel, n, w.channels) {
        vf best = vf_set(-INFINITY);
        vi found = vi_set((int32_t)w.first);
        for (int64_t plane = 0; plane < w.counts[0]; plane++) {
            for (int64_t row = 0; row < w.counts[1]; row++) {
                const int64_t start = w.first + plane * w.steps[0] + row * w.steps[1];
                for (int64_t column = 0; column < w.counts[2]; column++) {
                    int64_t pixel = start + column * w.steps[2];
                    vf value = load_tap(&w, pixel * w.channels + channel, n);
                    vi wins = (value > best) | vf_is_nan(value);
                    best = (vf)vi_select(wins, (vi)value, (vi)best);
                    found = vi_select(wins, vi_set((int32_t)pixel), found);
                }
            }
        }
        store_positions(y + channel, found, n);
    }
}

const pool_kernels FOR_ISA(pools) = {
    IF_USED(fold, SUM_CODES, requantize),
    IF_USED(pool, DIRECTLY, IF_USED(fold, SUM, average_floats)),
    IF_USED(pool, DIRECTLY, IF_USED(fold, SUM_CODES, average_codes)), IF_USED(pool, PLANES, slide),
    find_peaks};
