/* Choosing an instruction set at run time. */
#include "base/cpu.h"
#include "base/text.h"
#include "kernels/kernels.h"

#include <fxq/run.h>
#include <string.h>

#if defined(__x86_64__)
#define PAIRED_SET(isa)                                           \
    extern const gemm_kernels gemm_##isa##_paired;                \
    extern const winograd_kernels winograd_##isa##_paired;        \
    static const kernel_set isa##_paired = {&gemm_##isa##_paired, \
                                            .winograd = &winograd_##isa##_paired}
PAIRED_SET(avx2);
PAIRED_SET(avx512);

#define WIDE_SETS(X)                                 \
    X(avx2, CPU_AVX2, &avx2_paired)                  \
    X(avx512, CPU_AVX2 | CPU_AVX512, &avx512_paired) \
    X(avxvnni, CPU_AVX2 | CPU_AVX_VNNI, NULL)        \
    X(avx512vnni, CPU_AVX2 | CPU_AVX512 | CPU_AVX512_VNNI, NULL)
#elif defined(__aarch64__)
#define WIDE_SETS(X) X(neon, CPU_NEON_DOT, NULL)
#else
#define WIDE_SETS(X)
#endif
#define ALL_SETS(X) X(scalar, 0, NULL) WIDE_SETS(X)

#define DECLARE_SET(isa, features, paired)        \
    extern const gemm_kernels gemm_##isa;         \
    extern const float_kernels floats_##isa;      \
    extern const code_kernels codes_##isa;        \
    extern const winograd_kernels winograd_##isa; \
    extern const window_kernels windows_##isa;
ALL_SETS(DECLARE_SET)

#define SET_ROW(isa, features, paired) \
    {#isa,                             \
     (features),                       \
     {&gemm_##isa, &floats_##isa, &codes_##isa, &windows_##isa, &winograd_##isa, (paired)}},
static const instruction_set sets[] = {ALL_SETS(SET_ROW)};

bool pairs_fit(const int8_t *weights, int64_t count) {
    enum { LIMIT = INT16_MAX / UINT8_MAX };
    uint16_t largest = 0;
    for (int64_t i = 0; i < count; i += 2) {
        uint16_t shifted = (uint16_t)(weights[i] + weights[i + 1] + LIMIT);
        largest = shifted > largest ? shifted : largest;
    }
    return largest <= 2 * LIMIT;
}

static bool is_available(const instruction_set *set, unsigned features) {
    return (set->features & features) == set->features;
}

const instruction_set *instruction_set_find(fxq_context *ctx, const char *name) {
    unsigned features = cpu_features();
    if (!name || strcmp(name, "auto") == 0) {
        const instruction_set *best = &sets[COUNT_OF(sets) - 1];
        while (!is_available(best, features))
            best--;
        return best;
    }
    const instruction_set *set = FIND_NAMED(ctx, "instruction set", name, sets);
    if (!set || is_available(set, features))
        return set;
    error_set(ctx, FXQ_ERROR_UNSUPPORTED, "this processor does not have %s", name);
    return NULL;
}

const char *fxq_isa_name(int index) {
    return (size_t)index < COUNT_OF(sets) ? sets[index].name : NULL;
}

bool fxq_isa_available(const char *name) {
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (strcmp(sets[i].name, name) == 0)
            return is_available(&sets[i], cpu_features());
    return false;
}
