/* The functions of base/maths/, on the vectors of the instruction set that is being compiled. */
#ifndef FXQ_KERNELS_SIMD_MATHS_H
#define FXQ_KERNELS_SIMD_MATHS_H

#include "kernels/simd/simd.h"

/* Whether a comparison holds in any lane. */
INLINE bool vi_any(vi mask) {
#if defined(FXQ_SIMD_AVX512)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(FXQ_SIMD_AVX2)
    return _mm256_movemask_ps((vf)mask) != 0;
#elif defined(FXQ_SIMD_SIMD128)
    return wasm_v128_any_true(mask);
#else
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
#endif
}

#if defined(FXQ_SIMD_AVX512) && !defined(FXQ_SIMD_EMULATED)
/* x * 2^n, rounded once. Lanes that are sure to be 0 are skipped, since underflow is slow. */
#define vf_scale(x, n) \
    _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask((n), vf_set(-200), _CMP_NLT_UQ), (x), (n))
#endif

#include "base/maths/circular.h"
#include "base/maths/logarithm.h"

#endif
