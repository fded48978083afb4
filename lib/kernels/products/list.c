/* Each instruction set's products, best first. A layer gets the first whose method accepts it and
 * whose packer takes its weights. To add one, include its header here and give it a row.
 *
 * This file is compiled once for each set, with that set's vectors. A build that only multiplies
 * codes faster, such as VNNI, lists its int8 products ahead of all those of its base set. */
#include "kernels/products/panels.h"
#include "kernels/tiles/tiles.h"

#if defined(FXQ_SIMD_PAIRED)
enum { SATURATES = true };
#else
enum { SATURATES = false };
#endif

/* The portable set is written to be small, and has only the general depthwise product. */
#if defined(FXQ_SIMD_PAIRED) || defined(FXQ_KERNELS_SIMD_PORTABLE_H)
#define HAS_SQUARES 0
#else
#define HAS_SQUARES 1
#endif

#if defined(FXQ_SIMD_I8MM)
#include "kernels/products/blocks.h"
#define DENSE_CODE_PACKER block_packer
#else
#define DENSE_CODE_PACKER panel_packer
#endif

/* clang-format off */
#define CODES_TILE FXQ_S8, {TILE_ROWS, PANEL, CODES_PER_WORD, LANES, CODE_OFFSET, SATURATES}
#define FLOATS_TILE FXQ_F32, {TILE_ROWS, PANEL, 1, LANES}
#define ROW(form, packer, method)                                                                  \
    {form##_TILE, IF_USED(product, packing, &packer),                                              \
     IF_USED(product, FOR_ISA(form##_##method), &method##_method, &kernels)}
/* clang-format on */
#define QUOTED(word) #word
#define NAME(build) QUOTED(build)

static const panel_kernels kernels = {
    .dense = FOR_ISA(gemm),
#if !defined(FXQ_SIMD_PAIRED)
    .depthwise = IF_USED(window, any, FOR_ISA(depthwise)),
#endif
#if HAS_SQUARES
    .squares = FOR_ISA(squares),
#endif
    .copy_codes = FOR_ISA(copy_codes),
    .winograd_input = FOR_ISA(winograd_input),
    .winograd = FOR_ISA(winograd),
    .least_code_patches = WINOGRAD_CODE_PATCHES,
};

static const product rows[] = {
#if HAS_SQUARES
    ROW(CODES, panel_packer, square),
#endif
#if !defined(FXQ_SIMD_PAIRED) /* a depthwise filter's few weights nearly always could saturate */
    ROW(CODES, panel_packer, depthwise),
#endif
#if WINOGRAD_CODE_PATCHES
    ROW(CODES, panel_packer, winograd),
#endif
    ROW(CODES, DENSE_CODE_PACKER, dense),
#if !defined(FXQ_BASE_ISA)
#if HAS_SQUARES
    ROW(FLOATS, panel_packer, square),
#endif
    ROW(FLOATS, panel_packer, depthwise), ROW(FLOATS, panel_packer, winograd),
    ROW(FLOATS, panel_packer, dense),
#endif
};

extern const struct block_code_kernels FOR_ISA(block_codes);

#if defined(FXQ_BASE_ISA)
extern const product_list FOR_BASE(products);
const product_list FOR_ISA(products) = {NAME(FXQ_ISA), rows, COUNT_OF(rows), &FOR_BASE(products),
                                        &FOR_ISA(block_codes)};
#else
#if defined(FXQ_SIMD_AVX2) || defined(FXQ_SIMD_AVX512) /* a paired or VNNI list comes first */
const product_list FOR_ISA(products) = {NAME(FXQ_ISA), rows, COUNT_OF(rows)};
#else
const product_list FOR_ISA(products) = {NAME(FXQ_ISA), rows, COUNT_OF(rows), NULL,
                                        &FOR_ISA(block_codes)};
#endif
const product FOR_ISA(matrix_product) = {FLOATS_TILE, .microkernels = &kernels};
#endif
