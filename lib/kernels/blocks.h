/* Linear layers on block weights, straight from the stored form of base/blocks.h. */
#ifndef FXQ_KERNELS_BLOCKS_H
#define FXQ_KERNELS_BLOCKS_H

#include "base/blocks.h"
#include "base/os/pool.h"
#include "kernels/kernels.h"

/* What block_linear computes, and how. */
typedef struct block_plan {
    /* The caller gives these. The weights' rows are the layer's outputs. */
    block_layout weights;
    int64_t rows, x_block; /* of the input; without `x_block` it stays in floats */
    fxq_dtype scale_type, zero_type;
    bool has_zero_points;
    bool is_plain; /* for floats alone: the codes are s8 [rows, columns], and 128 lower */
    float min, max;
    /* block_bind() fills in the rest. */
    bool by_rows;      /* each row reads the stored weights, which are otherwise unpacked first */
    bool folds_zeros;  /* unpacking takes the zero points off the codes */
    int32_t zero_code; /* what the integer products must take off every code */
    int64_t words, blocks;                /* in a row of the weights */
    int64_t segments, segments_per_block; /* the blocks of a rounded row */
    int64_t rounded_bytes, rounded_step;  /* in a rounded row, and from one to the next */
    int64_t strip;                        /* the outputs that a microkernel makes */
    int64_t chunk_rows, chunk_outputs, output_chunks, tasks;
    /* Each thread's scratch space has an unpacked strip, and then rounded rows or a strip that was
     * packed from plain codes. */
    int64_t packed_bytes, strip_bytes, thread_bytes;
} block_plan;

typedef struct block_call {
    const kernel_set *isa;
    const block_plan *plan;
    const float *x;
    const uint8_t *codes;
    const void *scales, *zero_points;
    const float *bias, *residual; /* either may be NULL, and the residual may be `out` */
    float *out;
    void *scratch;
    pool *pool;
    /* For block_run() itself, when `codes` is a strip that it packed from plain ones. */
    int64_t first_panel;
    const void *upcoming;
} block_call;

/* Returns the bytes of scratch space. */
int64_t block_bind(const kernel_set *isa, int threads, block_plan *plan);
void block_run(const block_call *call);

#endif
