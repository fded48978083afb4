/* The dot products of AVX2 and AVX-512, which differ only in their registers.
 *
 * With intrinsics, GCC copies each sum to another register and back in every round, or forms all
 * products first and runs out of registers. */
#ifndef FXQ_KERNELS_SIMD_X86_DOTS_H
#define FXQ_KERNELS_SIMD_X86_DOTS_H

#if defined(FXQ_SIMD_AVX512)
#define VECTOR "v"
#define ENCODING ""
#define INTRINSIC(name) _mm512_##name
#else
#define VECTOR "x"
#define ENCODING "%{vex%} "
#define INTRINSIC(name) _mm256_##name
#endif

/* Hundreds of inlined copies of an emulated product take minutes to compile. */
#if defined(FXQ_SIMD_EMULATED)
#define DOT static __attribute__((noinline, unused))
#else
#define DOT INLINE
#define HOLD_IN_REGISTER(x) __asm__ volatile("" : "+" VECTOR(x))
#endif

#if defined(FXQ_SIMD_VNNI)

#define WINOGRAD_CODE_PATCHES 32

DOT vi vi_dot(vi sum, dot_operand x, dot_operand w) {
#if defined(FXQ_SIMD_EMULATED)
    return (vi)INTRINSIC(dpbusd_epi32)((vb)sum, (vb)x, (vb)w);
#else
    __asm__(ENCODING "vpdpbusd %2, %1, %0" : "+" VECTOR(sum) : VECTOR(x), VECTOR(w));
    return sum;
#endif
}

DOT vi vi_dot_pairs(vi sum, vi x, vi w) {
#if defined(FXQ_SIMD_EMULATED)
    return (vi)INTRINSIC(dpwssd_epi32)((vb)sum, (vb)x, (vb)w);
#else
    __asm__(ENCODING "vpdpwssd %2, %1, %0" : "+" VECTOR(sum) : VECTOR(x), VECTOR(w));
    return sum;
#endif
}

#else

#define WINOGRAD_CODE_PATCHES 4

DOT vi vi_dot_pairs(vi sum, vi x, vi w) {
#if defined(FXQ_SIMD_EMULATED)
    return (vi)INTRINSIC(add_epi32)((vb)sum, INTRINSIC(madd_epi16)((vb)x, (vb)w));
#else
    vi partial;
    __asm__("vpmaddwd %2, %3, %1\n\tvpaddd %1, %0, %0"
            : "+" VECTOR(sum), "=" VECTOR(partial)
            : VECTOR "m"(x), VECTOR(w));
    return sum;
#endif
}

#if defined(FXQ_SIMD_PAIRED)

/* vpmaddubsw saturates, so the packer takes only weights for which it cannot. AVX2 has no register
 * left for the ones, and reads them from memory. */
DOT vi vi_dot(vi sum, dot_operand x, dot_operand w) {
    vi partial;
#if defined(FXQ_SIMD_EMULATED)
    partial = (vi)INTRINSIC(maddubs_epi16)((vb)x, (vb)w);
    return vi_dot_pairs(sum, partial, (vi){0} + 0x10001);
#else
#if defined(FXQ_SIMD_AVX512)
#define ONES "v"((vi){0} + 0x10001)
#else
    static const vi ones = {0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};
#define ONES "m"(ones)
#endif
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+" VECTOR(sum), "=&" VECTOR(partial)
            : VECTOR(x), VECTOR(w), ONES);
    return sum;
#endif
}

#else
#define vi_dot vi_dot_pairs
#endif

#endif
#endif
