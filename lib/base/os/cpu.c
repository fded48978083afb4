#include "base/os/cpu.h"

#include <stdbool.h>

#if defined(FXQ_EMULATE_SIMD)
unsigned cpu_features(void) {
    return ~0U;
}
#elif defined(__x86_64__)
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

unsigned cpu_features(void) {
    enum { EAX, EBX, ECX, EDX };
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6, AVX_VNNI_BIT = 1 << 4 };
    unsigned basic[4] = {0};
    unsigned extended[4] = {0};
    unsigned latest[4] = {0};
    __get_cpuid(1, &basic[EAX], &basic[EBX], &basic[ECX], &basic[EDX]);
    __get_cpuid_count(7, 0, &extended[EAX], &extended[EBX], &extended[ECX], &extended[EDX]);
    if (extended[EAX] >= 1)
        __get_cpuid_count(7, 1, &latest[EAX], &latest[EBX], &latest[ECX], &latest[EDX]);
    if (!has_all(basic[ECX], bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
        !has_all(extended[EBX], bit_AVX2))
        return 0;

    /* The operating system must save the wide registers too. */
    unsigned saved = 0;
    __asm__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    if (!has_all(saved, YMM_STATE))
        return 0;
    bool avx512 = has_all(saved, ZMM_STATE) &&
                  has_all(extended[EBX], bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    return CPU_AVX2 | (has_all(latest[EAX], AVX_VNNI_BIT) ? CPU_AVX_VNNI : 0) |
           (avx512 ? CPU_AVX512 : 0) |
           (has_all(extended[ECX], bit_AVX512VNNI) ? CPU_AVX512_VNNI : 0);
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

unsigned cpu_features(void) {
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_NEON_DOT : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? CPU_I8MM : 0);
}
#elif defined(__aarch64__) && defined(__APPLE__)
#include <stddef.h>
#include <sys/sysctl.h>

static bool has_feature(const char *name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value;
}

unsigned cpu_features(void) {
    return (has_feature("hw.optional.arm.FEAT_DotProd") ? CPU_NEON_DOT : 0) |
           (has_feature("hw.optional.arm.FEAT_I8MM") ? CPU_I8MM : 0);
}
#elif defined(__ARM_FEATURE_DOTPROD) && defined(__ARM_FEATURE_MATMUL_INT8)
unsigned cpu_features(void) {
    return CPU_NEON_DOT | CPU_I8MM;
}
#elif defined(__ARM_FEATURE_DOTPROD)
unsigned cpu_features(void) {
    return CPU_NEON_DOT;
}
#else
unsigned cpu_features(void) {
    return 0;
}
#endif
