/* WebAssembly's SIMD128, without the relaxed instructions, whose results depend on the processor.
 * See simd.h. */
#ifndef FXQ_KERNELS_SIMD_SIMD128_H
#define FXQ_KERNELS_SIMD_SIMD128_H

#include <wasm_simd128.h>

enum { LANES = 4, TILE_ROWS = 4, TILE_VECTORS = 2, CODES_PER_WORD = 4, CODE_OFFSET = 0 };

typedef float vf __attribute__((vector_size(16)));
typedef v128_t vi;
typedef uint8_t vb __attribute__((vector_size(16)));

INLINE vb vb_load(const uint8_t *p, int n) {
    vb x = {0};
    if (n == sizeof x)
        return (vb)wasm_v128_load(p);
    if (__builtin_constant_p(n) && n == sizeof x / 2)
        return (vb)wasm_v128_load64_zero(p);
    copy_few(&x, p, n & 15);
    return x;
}

INLINE void vb_store(uint8_t *p, vb x, int n) {
    if (n == sizeof x)
        wasm_v128_store(p, (vi)x);
    else
        copy_few(p, &x, n & 15);
}

INLINE vf vf_load(const float *p, int n) {
    return (vf)vb_load((const uint8_t *)p, n * (int)sizeof *p);
}

INLINE void vf_store(float *p, vf x, int n) {
    vb_store((uint8_t *)p, (vb)x, n * (int)sizeof *p);
}

INLINE vb vb_max(vb a, vb b) {
    return (vb)wasm_u8x16_max((vi)a, (vi)b);
}

INLINE vb vb_clamp(vb x, uint8_t low, uint8_t high) {
    return (vb)wasm_u8x16_min((vi)vb_max(x, low + (vb){0}), (vi)(high + (vb){0}));
}

/* Sixteen swizzles of sixteen entries each would be slower. */
INLINE vb vb_look_up(const uint8_t *table, vb x) {
    UNROLLED
    for (size_t i = 0; i < sizeof x; i++)
        x[i] = table[x[i]];
    return x;
}

INLINE vi vi_load_codes(const uint8_t *p, int n) {
    const vi codes = n == LANES ? wasm_v128_load32_zero(p) : (vi)vb_load(p, n);
    return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(codes));
}

INLINE vb vi_pack_codes(const vi *x, int32_t zero_point) {
    const vi zero = wasm_i16x8_splat((int16_t)zero_point);
    return (vb)wasm_u8x16_narrow_i16x8(
        wasm_i16x8_add_sat(wasm_i16x8_narrow_i32x4(x[0], x[1]), zero),
        wasm_i16x8_add_sat(wasm_i16x8_narrow_i32x4(x[2], x[3]), zero));
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    return (vf)wasm_v128_bitselect((vi)then, (vi)otherwise, a < b);
}

/* pmin and pmax give their first operand if either is NaN. */
INLINE vf vf_min(vf a, vf b) {
    return (vf)wasm_f32x4_pmin((vi)b, (vi)a);
}

INLINE vf vf_max(vf a, vf b) {
    return (vf)wasm_f32x4_pmax((vi)b, (vi)a);
}

typedef double two_doubles __attribute__((vector_size(16)));

/* The low bits of a double that a float lacks, and their value midway between two floats. */
enum { DROPPED_BITS = 0x1fffffff, HALFWAY = 0x10000000 };

INLINE two_doubles low_doubles(vf x) {
    return (two_doubles)wasm_f64x2_promote_low_f32x4((vi)x);
}

INLINE two_doubles high_doubles(vf x) {
    return low_doubles((vf)wasm_i64x2_shuffle((vi)x, (vi)x, 1, 1));
}

INLINE vf floats_from(two_doubles low, two_doubles high) {
    return (vf)wasm_i64x2_shuffle(wasm_f32x4_demote_f64x2_zero((vi)low),
                                  wasm_f32x4_demote_f64x2_zero((vi)high), 0, 2);
}

static __attribute__((noinline, cold, const, unused)) vf fma_of_each_lane(vf a, vf b, vf c) {
    for (int i = 0; i < LANES; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

/* There is no fused multiply-add, but the product of two floats is exact in a double. Rounding the
 * sum twice goes wrong only if the first rounding leaves it halfway between two floats. Its low
 * bits show that, unless the result is subnormal. */
INLINE vf vf_fma(vf a, vf b, vf c) {
    enum { LEAST_NORMAL = 0x800000 };
    const two_doubles low = low_doubles(a) * low_doubles(b) + low_doubles(c);
    const two_doubles high = high_doubles(a) * high_doubles(b) + high_doubles(c);
    const vf rounded = floats_from(low, high);
    const vi dropped = wasm_i32x4_shuffle((vi)low, (vi)high, 0, 2, 4, 6) & DROPPED_BITS;
    const vi size = (vi)rounded & INT32_MAX;
    const vi doubts = (dropped == HALFWAY) | ((size > 0) & (size <= LEAST_NORMAL));
    return __builtin_expect(wasm_v128_any_true(doubts), false) ? fma_of_each_lane(a, b, c)
                                                               : rounded;
}

INLINE vf vf_sqrt(vf x) {
    return (vf)wasm_f32x4_sqrt((vi)x);
}

INLINE void vf_zip(vf *to, vf a, vf b) {
    to[0] = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    to[1] = __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

/* Adding 1.5 * 2^23 leaves the integer in the low bits. On x86, trunc_sat takes more instructions.
 */
INLINE vi vi_round(vf x) {
    const vf rounder = 0x1.8p23F + (vf){0};
    return wasm_i32x4_sub((vi)(vf_max(x, -rounder) + rounder), (vi)rounder);
}

INLINE float vf_total(vf x) {
    return (x[0] + x[2]) + (x[1] + x[3]);
}

INLINE float vf_highest(vf x) {
    x = vf_max(x, __builtin_shufflevector(x, x, 2, 3, 0, 1));
    return x[0] > x[1] ? x[0] : x[1];
}

/* The only dot product takes pairs of 16 bits. */
typedef struct dot_operand {
    vi even, odd;
} dot_operand;

INLINE dot_operand dot_codes(vi x) {
    return (dot_operand){x & 0x00ff00ff, wasm_u16x8_shr(x, 8)};
}

INLINE dot_operand dot_weights(const void *p) {
    const vi w = wasm_v128_load(p);
    return (dot_operand){wasm_i16x8_shr(wasm_i16x8_shl(w, 8), 8), wasm_i16x8_shr(w, 8)};
}

INLINE vi vi_dot_pairs(vi sum, vi x, vi w) {
    return wasm_i32x4_add(sum, wasm_i32x4_dot_i16x8(x, w));
}

INLINE vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    return vi_dot_pairs(vi_dot_pairs(sum, x.even, w.even), x.odd, w.odd);
}

#define WINOGRAD_CODE_PATCHES 4

INLINE vi widen_codes(const uint8_t *p) {
    return wasm_u16x8_load8x8(p);
}

INLINE vi widen_weights(const void *p, int pair) {
    const vi w = wasm_v128_load(p);
    return wasm_i16x8_extend_low_i8x16(pair ? wasm_i16x8_shuffle(w, w, 1, 3, 5, 7, 1, 3, 5, 7)
                                            : wasm_i16x8_shuffle(w, w, 0, 2, 4, 6, 0, 2, 4, 6));
}

INLINE vi zip_bytes(vb a, vb b) {
    return (vi)__builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7,
                                       23);
}

INLINE void interleave_codes(vi *words, const uint8_t *const *lines, int count, int n) {
    vb line[CODES_PER_WORD];
    EACH_OF(k, CODES_PER_WORD) {
        line[k] = vb_load(lines[min64(k, count - 1)], n);
    }
    const vi upper = zip_bytes(line[0], line[1]);
    const vi lower = zip_bytes(line[2], line[3]);
    words[0] = wasm_i16x8_shuffle(upper, lower, 0, 8, 1, 9, 2, 10, 3, 11);
    words[1] = wasm_i16x8_shuffle(upper, lower, 4, 12, 5, 13, 6, 14, 7, 15);
}

#endif
