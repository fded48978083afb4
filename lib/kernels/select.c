/* Choosing an instruction set at run time. */
#include "base/cpu.h"
#include "base/text.h"
#include "kernels/kernels.h"

#include <fxq/run.h>
#include <string.h>

#if defined(__x86_64__)
#define WIDE_SETS(X) \
    X(avx2, CPU_AVX2) X(avxvnni, CPU_AVX2 | CPU_AVX_VNNI) X(avx512vnni, CPU_AVX2 | CPU_AVX512_VNNI)
#else
#define WIDE_SETS(X)
#endif
#define ALL_SETS(X) X(scalar, 0) WIDE_SETS(X)

#define DECLARE_SET(isa, features)           \
    extern const gemm_kernels gemm_##isa;    \
    extern const float_kernels floats_##isa; \
    extern const code_kernels codes_##isa;   \
    extern const window_kernels windows_##isa;
ALL_SETS(DECLARE_SET)

#define SET_ROW(isa, features) \
    {#isa, (features), {&gemm_##isa, &floats_##isa, &codes_##isa, &windows_##isa}},
static const instruction_set sets[] = {ALL_SETS(SET_ROW)};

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
