/* What the processor and the operating system offer. */
#ifndef FXQ_BASE_OS_CPU_H
#define FXQ_BASE_OS_CPU_H

enum {
    CPU_AVX2 = 1,     /* with FMA */
    CPU_AVX_VNNI = 2, /* the 256-bit form */
    CPU_AVX512 = 4,   /* F, BW, DQ and VL */
    CPU_AVX512_VNNI = 8,
    CPU_NEON_DOT = 16,
    CPU_I8MM = 32, /* Arm's int8 matrix multiplication */
};

unsigned cpu_features(void);

/* The cores in this process's affinity mask, or its container's quota if that is fewer. */
int cpu_core_count(void);

/* Call in each round of a spin loop. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
