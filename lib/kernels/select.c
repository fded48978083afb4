/* Choosing an instruction set at run time. */
#include "base/os/cpu.h"
#include "base/text/text.h"
#include "kernels/products/products.h"

#include <fxq/run.h>
#include <string.h>

#define PRODUCTS(build) extern const product_list products_##build
#define ATTENTION(build) extern const struct attention_kernels attention_##build
#define BASE_SET(isa)                                    \
    PRODUCTS(isa);                                       \
    ATTENTION(isa);                                      \
    extern const product matrix_product_##isa;           \
    extern const struct chain_kernels chains_##isa;      \
    extern const struct copy_kernels copies_##isa;       \
    extern const float_kernels floats_##isa;             \
    extern const code_kernels codes_##isa;               \
    extern const struct reduce_kernels reductions_##isa; \
    extern const struct norm_kernels norms_##isa;        \
    extern const struct pool_kernels pools_##isa;        \
    extern const struct element_kernels elements_##isa;  \
    extern const struct integer_kernels integers_##isa;  \
    extern const window_kernels windows_##isa
#define TABLES(isa)                                                                            \
    &matrix_product_##isa, &chains_##isa, &floats_##isa, &codes_##isa, &windows_##isa,         \
        .elements = &elements_##isa, .copies = &copies_##isa, .reductions = &reductions_##isa, \
        .norms = &norms_##isa, .pools = &pools_##isa, .integers = &integers_##isa

BASE_SET(scalar);
#if defined(__x86_64__)
BASE_SET(avx2);
BASE_SET(avx512);
PRODUCTS(avx2_paired);
PRODUCTS(avx512_paired);
PRODUCTS(avxvnni);
PRODUCTS(avx512vnni);
ATTENTION(avxvnni);
ATTENTION(avx512vnni);
#elif defined(__aarch64__)
BASE_SET(neon);
PRODUCTS(i8mm);
#endif

/* From the slowest to the fastest. */
static const instruction_set sets[] = {
    {"scalar", 0, {&products_scalar, TABLES(scalar), .attention = &attention_scalar}},
#if defined(__x86_64__)
    {"avx2", CPU_AVX2, {&products_avx2_paired, TABLES(avx2), .attention = &attention_avx2}},
    {"avx512",
     CPU_AVX2 | CPU_AVX512,
     {&products_avx512_paired, TABLES(avx512), .attention = &attention_avx512}},
    {"avxvnni",
     CPU_AVX2 | CPU_AVX_VNNI,
     {&products_avxvnni, TABLES(avx2), .attention = &attention_avxvnni}},
    {"avx512vnni",
     CPU_AVX2 | CPU_AVX512 | CPU_AVX512_VNNI,
     {&products_avx512vnni, TABLES(avx512), .attention = &attention_avx512vnni}},
#elif defined(__aarch64__)
    {"neon", CPU_NEON_DOT, {&products_neon, TABLES(neon), .attention = &attention_neon}},
    {"i8mm", CPU_NEON_DOT | CPU_I8MM, {&products_i8mm, TABLES(neon), .attention = &attention_neon}},
#endif
};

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
