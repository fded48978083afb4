/* Reading float16 keys and values. */
#ifndef FXQ_KERNELS_ATTENTION_HALVES_H
#define FXQ_KERNELS_ATTENTION_HALVES_H

#include "kernels/simd/maths.h"

/* LANES of them. */
INLINE vf vf_load_halves(const void *p) {
#if defined(FXQ_SIMD_AVX512) && !defined(FXQ_SIMD_EMULATED)
    return _mm512_cvtph_ps(_mm256_loadu_si256(p));
#elif defined(FXQ_SIMD_AVX2) && !defined(FXQ_SIMD_EMULATED)
    /* The set is only chosen with F16C, but its intrinsic would need a flag for the whole build. */
    vf x;
    __asm__("vcvtph2ps %1, %0" : "=x"(x) : "xm"(_mm_loadu_si128(p)));
    return x;
#elif defined(FXQ_SIMD_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
#else
    /* Scaling moves the exponent's bias from 15 to 127, and also normalizes a subnormal. */
    typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
    halves given;
    memcpy(&given, p, sizeof given);
    vbits half = __builtin_convertvector(given, vbits);
    vbits size = (vbits)((vf)((half & 0x7fff) << 13) * 0x1p112F);
    vbits special = (vbits)((half & 0x7c00) == 0x7c00) & 0x7f800000;
    return (vf)(size | special | (half & 0x8000) << 16);
#endif
}

#endif
