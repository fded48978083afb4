/* 64-bit Arm NEON, with the dot product instructions, and perhaps i8mm. See simd.h. */
#ifndef FXQ_KERNELS_SIMD_NEON_H
#define FXQ_KERNELS_SIMD_NEON_H

#include <arm_neon.h>

enum { LANES = 4, TILE_ROWS = 6, TILE_VECTORS = 4, CODES_PER_WORD = 4 };

typedef float vf __attribute__((vector_size(16)));
typedef int32_t vi __attribute__((vector_size(16)));
typedef uint8_t vb __attribute__((vector_size(16)));

#define HOLD_IN_REGISTER(x) __asm__ volatile("" : "+w"(x))

INLINE vb vb_load(const uint8_t *p, int n) {
    vb x = {0};
    if (n == sizeof x)
        return vld1q_u8(p);
    copy_few(&x, p, n & 15);
    return x;
}

INLINE void vb_store(uint8_t *p, vb x, int n) {
    if (n == sizeof x)
        vst1q_u8(p, x);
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
    return vmaxq_u8(a, b);
}

/* A look-up reads 64 entries, and leaves alone the bytes whose index is beyond them. */
INLINE vb vb_look_up(const uint8_t *table, vb x) {
    vb y = x;
    UNROLLED
    for (int first = 0; first < 256; first += 64)
        y = vqtbx4q_u8(y, vld1q_u8_x4(table + first), x - (uint8_t)first);
    return y;
}

INLINE vi vi_load_codes(const uint8_t *p, int n) {
    uint32_t word = 0;
    if (n == LANES)
        memcpy(&word, p, sizeof word);
    for (int i = 0; n < LANES && i < n; i++)
        word |= (uint32_t)p[i] << 8 * i;
    return (vi)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
}

INLINE uint8x8_t narrow_codes(vi first, vi second, int32_t zero_point) {
    int16x8_t words = vcombine_s16(vqmovn_s32(first), vqmovn_s32(second));
    return vqmovun_s16(vqaddq_s16(words, vdupq_n_s16((int16_t)zero_point)));
}

INLINE vb vi_pack_codes(const vi *x, int32_t zero_point) {
    return vcombine_u8(narrow_codes(x[0], x[1], zero_point), narrow_codes(x[2], x[3], zero_point));
}

INLINE vb vb_clamp(vb x, uint8_t low, uint8_t high) {
    return vminq_u8(vmaxq_u8(x, vdupq_n_u8(low)), vdupq_n_u8(high));
}

INLINE vf vf_if_less(vf a, vf b, vf then, vf otherwise) {
    uint32x4_t is_less = vcltq_f32(a, b);
#if defined(__clang__)
    /* Hides the comparison, or Clang turns one with zero into fmax, which makes +0 of -0. */
    __asm__("" : "+w"(is_less));
#endif
    return vbslq_f32(is_less, then, otherwise);
}

/* NEON's own minimum and maximum treat NaN in other ways. */
INLINE vf vf_min(vf a, vf b) {
    return vf_if_less(a, b, a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return vf_if_less(b, a, a, b);
}

INLINE vf vf_fma(vf a, vf b, vf c) {
    return vfmaq_f32(c, a, b);
}

INLINE vf vf_sqrt(vf x) {
    return vsqrtq_f32(x);
}

INLINE void vf_zip(vf *to, vf a, vf b) {
    to[0] = vzip1q_f32(a, b);
    to[1] = vzip2q_f32(a, b);
}

INLINE vi vi_round(vf x) {
    return vcvtnq_s32_f32(x);
}

INLINE float vf_total(vf x) {
    return vaddvq_f32(x);
}

INLINE float vf_highest(vf x) {
    return vmaxvq_f32(x);
}

typedef int8x16_t dot_operand;

#if defined(FXQ_SIMD_I8MM)
enum { CODE_OFFSET = 0 };

INLINE vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    return vusdotq_s32(sum, (uint8x16_t)x, w);
}
#else
/* sdot wants both sides signed, so codes lose 128 as they are loaded. */
enum { CODE_OFFSET = 128 };

INLINE vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    return vdotq_s32(sum, x, w);
}
#endif

INLINE dot_operand dot_codes(vi x) {
    return (dot_operand)((vb)x ^ (uint8_t)CODE_OFFSET);
}

INLINE dot_operand dot_weights(const void *p) {
    return vld1q_s8(p);
}

INLINE void interleave_codes(vi *words, const uint8_t *const *lines, int count, int n) {
    uint8x16x4_t x;
    EACH_OF(k, CODES_PER_WORD) {
        x.val[k] = vb_load(lines[min64(k, count - 1)], n);
    }
    vst4q_u8((uint8_t *)words, x);
}

#endif
