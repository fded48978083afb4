/* The microkernels of pools.h. */
#include "kernels/pools.h"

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

static void pick_evens(const line_set *job) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        const int32_t *x = (const int32_t *)s.x + b * s.x_block;
        int32_t *y = (int32_t *)s.y + b * s.y_block;
        EACH_VECTOR(j, n, s.width,
                    store_part(y + j, evens_of(vi_load(x + 2 * j), vi_load(x + 2 * j + LANES)), n,
                               sizeof *y));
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

const pool_kernels FOR_ISA(pools) = {requantize, pick_evens, find_peaks};
