/* Choosing an instruction set at run time. */
#include "base/os/cpu.h"
#include "base/text/text.h"
#include "kernels/products/products.h"

#include <fxq/run.h>
#include <string.h>

#define BASE_SET(isa)                                    \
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

/* `fxq emit` finds each set by the name of this object. */
#define KERNEL_SET(name, base, its_products, its_attention)                              \
    extern const product_list products_##its_products;                                   \
    extern const struct attention_kernels attention_##its_attention;                     \
    static const kernel_set kernel_set_##name = {&products_##its_products, TABLES(base), \
                                                 .attention = &attention_##its_attention}

/* simd/meson.build defines FXQ_WITH_* for the sets that it builds. */
#if defined(FXQ_WITH_SCALAR)
BASE_SET(scalar);
KERNEL_SET(scalar, scalar, scalar, scalar);
#endif
#if defined(FXQ_WITH_AVX2)
BASE_SET(avx2);
KERNEL_SET(avx2, avx2, avx2_paired, avx2);
#endif
#if defined(FXQ_WITH_AVX512)
BASE_SET(avx512);
KERNEL_SET(avx512, avx512, avx512_paired, avx512);
#endif
#if defined(FXQ_WITH_AVXVNNI)
KERNEL_SET(avxvnni, avx2, avxvnni, avxvnni);
#endif
#if defined(FXQ_WITH_AVX512VNNI)
KERNEL_SET(avx512vnni, avx512, avx512vnni, avx512vnni);
#endif
#if defined(FXQ_WITH_NEON)
BASE_SET(neon);
KERNEL_SET(neon, neon, neon, neon);
#endif
#if defined(FXQ_WITH_I8MM)
KERNEL_SET(i8mm, neon, i8mm, neon);
#endif
#if defined(FXQ_WITH_SIMD128)
BASE_SET(simd128);
KERNEL_SET(simd128, simd128, simd128, simd128);
#endif

/* From the slowest to the fastest. */
static const instruction_set sets[] = {
#if defined(FXQ_WITH_SCALAR)
    {"scalar", 0, &kernel_set_scalar},
#endif
#if defined(FXQ_WITH_AVX2)
    {"avx2", CPU_AVX2, &kernel_set_avx2},
#endif
#if defined(FXQ_WITH_AVX512)
    {"avx512", CPU_AVX2 | CPU_AVX512, &kernel_set_avx512},
#endif
#if defined(FXQ_WITH_AVXVNNI)
    {"avxvnni", CPU_AVX2 | CPU_AVX_VNNI, &kernel_set_avxvnni},
#endif
#if defined(FXQ_WITH_AVX512VNNI)
    {"avx512vnni", CPU_AVX2 | CPU_AVX512 | CPU_AVX512_VNNI, &kernel_set_avx512vnni},
#endif
#if defined(FXQ_WITH_NEON)
    {"neon", CPU_NEON_DOT, &kernel_set_neon},
#endif
#if defined(FXQ_WITH_I8MM)
    {"i8mm", CPU_NEON_DOT | CPU_I8MM, &kernel_set_i8mm},
#endif
#if defined(FXQ_WITH_SIMD128) /* an engine that lacks it refuses the whole module */
    {"simd128", 0, &kernel_set_simd128},
#endif
};

static bool is_available(const instruction_set *set, unsigned features) {
    return (set->features & features) == set->features;
}

static const instruction_set *fastest_available(fxq_context *ctx, unsigned features) {
    for (size_t i = COUNT_OF(sets); i--;)
        if (is_available(&sets[i], features))
            return &sets[i];
    text names = {.ctx = ctx};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        text_add_item(&names, sets[i].name);
    error_set(ctx, FXQ_ERROR_UNSUPPORTED,
              "this processor has none of the instruction sets that fxq was built with: %s",
              text_string(&names));
    text_free(&names);
    return NULL;
}

const instruction_set *instruction_set_find(fxq_context *ctx, const char *name) {
    unsigned features = cpu_features();
    if (!name || strcmp(name, "auto") == 0)
        return fastest_available(ctx, features);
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
