/* The microkernels for block weights.
 *
 * A vector holds one word of neighbouring outputs, as it is stored, so no sum crosses lanes. A
 * *strip* is the few vectors of outputs that a microkernel makes. A few rows of input each read the
 * stored strip. For more, it is unpacked once: to floats for the GEMM, or to bytes for tiles.
 *
 * For integer products, a row of input is rounded in blocks, here called *segments*. The scale of
 * each is a unit, which is a power of two, times one of four factors. The segment's integer sum
 * starts from the bits of the float 1.5 * 2^23 * unit, its *base*, in which the lowest bit is worth
 * the unit. Read as a float and less the base, it is then exactly sum * unit, with no conversion.
 * An unpacked strip has the weights' scales times each factor, so one fused multiply-add completes
 * the segment.
 *
 * Codes are multiplied as they are. A zero point that all share is taken off through the start, and
 * others as zero point * the total of the segment's inputs. */
#ifndef FXQ_KERNELS_BLOCKS_MICROKERNELS_H
#define FXQ_KERNELS_BLOCKS_MICROKERNELS_H

#include "kernels/blocks.h"

/* In a rounded row, this comes before each segment's codes. The last codes are padded with zeros to
 * a multiple of eight. */
typedef struct segment {
    uint32_t start;
    float base, negated_total;
    uint32_t factor; /* its number, times the bytes that a strip has of scales */
} segment;

/* Unpacked 4-bit codes less their zero points have this added, to stay unsigned. */
enum { FOLDED_ZERO_CODE = 15 };

/* `output` is the strip's first. */
typedef struct block_float_kernels {
    int strip;
    void (*round_row)(const block_plan *p, const float *x, uint8_t *rounded);
    void (*multiply_row)(const block_call *c, int64_t row, int64_t output);
    /* Writes one vector of outputs for each input, `step` floats apart. */
    void (*expand)(const block_call *c, int64_t output, float *to, int64_t step);
    /* Packs plain codes. `to` stands for the start of the strip's first panel, and may be written
     * up to BLOCK_PANEL_ROWS words beyond its last. */
    void (*pack_plain)(const block_call *c, int64_t output, uint8_t *to);
} block_float_kernels;

typedef struct block_code_kernels {
    const block_float_kernels *floats;
    int tile_rows;
    int byte_offset; /* what the products take off each 8-bit code */
    void (*multiply_row)(const block_call *c, const uint8_t *rounded, int64_t row, int64_t output);
    /* Each segment becomes the strip's scales for each factor, its zero points, and its codes as
     * bytes. */
    void (*unpack)(const block_call *c, int64_t output, void *to);
    /* `rounded` has whole tiles. */
    void (*multiply_tiles)(const block_call *c, const uint8_t *rounded, int64_t first_row,
                           int64_t end_row, int64_t output, const void *unpacked);
} block_code_kernels;

#endif
