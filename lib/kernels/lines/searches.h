/* Microkernels that find where the largest or smallest floats are. */
#ifndef FXQ_KERNELS_LINES_SEARCHES_H
#define FXQ_KERNELS_LINES_SEARCHES_H

#include "kernels/lines/lines.h"

/* A bit for each of the first `n` lanes in which a comparison holds. */
INLINE uint32_t lane_bits(vi mask, int64_t n) {
#if defined(FXQ_SIMD_AVX512)
    uint32_t bits = _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(FXQ_SIMD_AVX2)
    uint32_t bits = (uint32_t)_mm256_movemask_ps((vf)mask);
#elif defined(FXQ_SIMD_SIMD128)
    uint32_t bits = wasm_i32x4_bitmask(mask);
#else
    uint32_t bits = (uint32_t)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
#endif
    return bits & ((1U << n) - 1);
}

INLINE int64_t find_centre(const float *x, float centre, int64_t length, bool last) {
    int64_t found = 0;
    EACH_VECTOR(i, n, length, {
        vf value = load_floats(x + i, n);
        uint32_t bits = lane_bits((value == centre) | vf_is_nan(value), n);
        if (bits && !last)
            return i + __builtin_ctz(bits);
        found = bits ? i + 31 - __builtin_clz(bits) : found;
    });
    return found;
}

static void find_centres(const line_set *job, bool last) {
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++)
        ((int64_t *)s.y)[b] =
            find_centre((const float *)s.x + b * s.x_block, s.centres[b], s.length, last);
}

/* The last extreme is the first from the far end. */
INLINE void find_in_strip(const line_set *s, extreme_search search, const float *x, int64_t *y,
                          int vectors, int64_t n) {
    const vi sign = vi_set(search.smallest ? INT32_MIN : 0);
    const int32_t direction = search.last ? -1 : 1;
    int32_t k = search.last ? (int32_t)s->length - 1 : 0;
    vf best[STRIP_VECTORS];
    vi positions[STRIP_VECTORS];
    EACH_OF(v, vectors) {
        best[v] = vf_set(-INFINITY);
        positions[v] = vi_set(k);
    }
    NOT_UNROLLED
    for (int64_t left = s->length; left > 0; left--, k += direction) {
        EACH_OF(v, vectors) {
            vf value = (vf)((vi)load_floats(x + k * s->step + (ptrdiff_t)v * LANES, n) ^ sign);
            vi stays = (value <= best[v]) | vf_is_nan(best[v]);
            best[v] = (vf)vi_select(stays, (vi)best[v], (vi)value);
            positions[v] = vi_select(stays, positions[v], vi_set(k));
        }
    }
    EACH_OF(v, vectors) {
        store_positions(y + (ptrdiff_t)v * LANES, positions[v], n);
    }
}

static void find_column_extremes(const line_set *job, extreme_search search) {
    enum { STRIP = STRIP_VECTORS * LANES };
    const line_set s = *job;
    for (int64_t b = 0; b < s.blocks; b++) {
        const float *x = (const float *)s.x + b * s.x_block;
        int64_t *y = (int64_t *)s.y + b * s.y_block;
        int64_t j = 0;
        for (; STRIP_VECTORS > 1 && j + STRIP <= s.width; j += STRIP)
            find_in_strip(&s, search, x + j, y + j, STRIP_VECTORS, LANES);
        NOT_UNROLLED
        for (; j < s.width; j += LANES)
            find_in_strip(&s, search, x + j, y + j, 1, min64(s.width - j, LANES));
    }
}

static uint64_t above(const float *x, int count, float sign, float limit) {
    uint64_t bits = 0;
    EACH_VECTOR(i, n, count,
                bits |= (uint64_t)lane_bits(~(load_floats(x + i, n) * sign <= limit), n) << i);
    return bits;
}

/* Rises with the value, from above INT32_MIN to below INT32_MAX. Zeros are equal, and so are NaNs.
 */
INLINE vi order_of(vf x) {
    vi bits = (vi)(x + 0.0F);
    return vi_select(vf_is_nan(x), vi_set(INT32_MAX - 1), bits ^ ((bits >> 31) & INT32_MAX));
}

/* Each lane keeps a sorted list, and takes an element by moving the worse ones down. */
static void rank_columns(const line_set *job, bool smallest, int64_t count) {
    const line_set s = *job;
    EACH_PART(LANES, j, n, s.width) {
        vi keys[MOST_RANKED];
        vi positions[MOST_RANKED];
        NOT_UNROLLED
        for (int64_t i = 0; i < count; i++)
            keys[i] = positions[i] = vi_set(INT32_MIN);
        for (int32_t k = 0; k < s.length; k++) {
            const vi key =
                order_of(load_floats((const float *)s.x + k * s.step + j, n)) ^ -(int32_t)smallest;
            if (!lane_bits(key > keys[count - 1], n))
                continue;
            vi moved_key = key;
            vi moved_position = vi_set(k);
            NOT_UNROLLED
            for (int64_t i = 0; i < count; i++) {
                const vi old_key = keys[i];
                const vi old_position = positions[i];
                const vi beaten = key > old_key;
                keys[i] = vi_select(beaten, moved_key, old_key);
                positions[i] = vi_select(beaten, moved_position, old_position);
                moved_key = vi_select(beaten, old_key, moved_key);
                moved_position = vi_select(beaten, old_position, moved_position);
            }
        }
        NOT_UNROLLED
        for (int64_t i = 0; i < count; i++)
            store_part((int32_t *)s.y + i * s.y_step + j, positions[i], n, sizeof(int32_t));
    }
}

#endif
