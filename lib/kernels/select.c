/* Choosing an instruction set at run time. */
#include "base/cpu.h"
#include "base/text.h"
#include "kernels/kernels.h"

#include <fxq/run.h>
#include <string.h>

#define PRODUCTS(isa)                     \
    extern const gemm_kernels gemm_##isa; \
    extern const winograd_kernels winograd_##isa
#define BASE_SET(isa)                        \
    PRODUCTS(isa);                           \
    extern const float_kernels floats_##isa; \
    extern const code_kernels codes_##isa;   \
    extern const window_kernels windows_##isa
#define FASTER_PRODUCTS(isa) \
    PRODUCTS(isa);           \
    static const kernel_set isa = {&gemm_##isa, .winograd = &winograd_##isa}
#define TABLES(isa) &gemm_##isa, &floats_##isa, &codes_##isa, &windows_##isa, &winograd_##isa

BASE_SET(scalar);
#if defined(__x86_64__)
BASE_SET(avx2);
BASE_SET(avx512);
FASTER_PRODUCTS(avx2_paired);
FASTER_PRODUCTS(avx512_paired);
FASTER_PRODUCTS(avxvnni);
FASTER_PRODUCTS(avx512vnni);
#elif defined(__aarch64__)
BASE_SET(neon);
#endif

/* From the slowest to the fastest. */
static const instruction_set sets[] = {
    {"scalar", 0, {TABLES(scalar)}},
#if defined(__x86_64__)
    {"avx2", CPU_AVX2, {TABLES(avx2), .paired = &avx2_paired}},
    {"avx512", CPU_AVX2 | CPU_AVX512, {TABLES(avx512), .paired = &avx512_paired}},
    {"avxvnni", CPU_AVX2 | CPU_AVX_VNNI, {TABLES(avx2), .dots = &avxvnni}},
    {"avx512vnni", CPU_AVX2 | CPU_AVX512 | CPU_AVX512_VNNI, {TABLES(avx512), .dots = &avx512vnni}},
#elif defined(__aarch64__)
    {"neon", CPU_NEON_DOT, {TABLES(neon)}},
#endif
};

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
