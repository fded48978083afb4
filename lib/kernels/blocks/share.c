/* Choosing how to multiply by block weights, and sharing that among threads. A task is a chunk of
 * rows by a chunk of outputs. It rounds its own rows, so the threads meet only once. */
#include "base/layer_order.h"
#include "kernels/blocks/microkernels.h"
#include "kernels/products/panels.h"

#include <assert.h>

enum {
    /* Up to here, reading the stored weights again for each row beats unpacking them. */
    MOST_SINGLE_ROWS = 4,
    MOST_SINGLE_FLOAT_ROWS = 2,
    /* A chunk's rounded rows stay in the second-level cache. */
    MOST_CHUNK_BYTES = 512 << 10,
    MOST_CHUNK_ROWS = 528,
    /* With fewer rows for each thread, they split the outputs, and so unpack each strip once. */
    LEAST_CHUNK_ROWS = 64,
    LEAST_TASK_MACS = 1 << 15,
};

static void plan_codes(const block_code_kernels *k, block_plan *p) {
    const block_layout *l = &p->weights;
    p->by_rows = p->rows <= MOST_SINGLE_ROWS;
    p->folds_zeros = !p->by_rows && l->bits == 4 && p->has_zero_points && p->zero_type == FXQ_U8;
    p->zero_code = p->folds_zeros ? FOLDED_ZERO_CODE : p->has_zero_points ? 0 : 1 << (l->bits - 1);
    p->zero_code -= l->bits == 8 ? k->byte_offset : 0;
    p->segments = ceil_div(l->columns, p->x_block);
    p->segments_per_block = ceil_div(block_length(l), p->x_block);
    p->rounded_bytes =
        round_up(l->columns, BLOCK_COLUMN_STEP) + p->segments * (int64_t)sizeof(segment);
    /* Rounding writes whole segments, and up to a step beyond. */
    p->rounded_step = round_up(p->rounded_bytes + p->x_block + BLOCK_COLUMN_STEP, MEMORY_ALIGNMENT);
    p->strip = k->floats->strip;
    p->strip_bytes =
        p->segments * p->strip * (p->x_block + (SCALE_FACTORS + 1) * (int64_t)sizeof(float));
}

static void plan_floats(const kernel_set *isa, block_plan *p) {
    /* Only the GEMM cuts a long sum into pieces. */
    p->by_rows = p->rows <= MOST_SINGLE_FLOAT_ROWS && p->weights.columns <= LONGEST_CHAIN;
    p->strip =
        p->by_rows ? isa->products->blocks->floats->strip : isa->matrix_product->tile.columns;
    p->strip_bytes = p->weights.columns * p->strip * (int64_t)sizeof(float);
}

int64_t block_bind(const kernel_set *isa, int threads, block_plan *p) {
    const block_code_kernels *k = isa->products->blocks;
    const block_layout *l = &p->weights;
    p->words = block_words(l);
    p->blocks = blocks_in_row(l);
    if (p->x_block)
        plan_codes(k, p);
    else
        plan_floats(isa, p);
    int64_t macs = size_mul(p->rows, size_mul(l->rows, l->columns));
    int64_t workers = min64(threads, ceil_div(macs, LEAST_TASK_MACS));
    int64_t most_rows = min64(MOST_CHUNK_ROWS, MOST_CHUNK_BYTES / max64(p->rounded_step, 1));
    int64_t row_chunks = ceil_div(p->rows, max64(most_rows, LEAST_CHUNK_ROWS));
    if (p->rows >= workers * LEAST_CHUNK_ROWS)
        row_chunks = round_up(row_chunks, workers);
    p->chunk_rows = round_up(ceil_div(p->rows, row_chunks), p->by_rows ? 1 : k->tile_rows);
    p->chunk_outputs = round_up(ceil_div(l->rows, row_chunks % workers ? workers : 1), p->strip);
    p->output_chunks = ceil_div(l->rows, p->chunk_outputs);
    p->tasks = ceil_div(p->rows, p->chunk_rows) * p->output_chunks;
    p->strip_bytes = p->by_rows ? 0 : round_up(p->strip_bytes, MEMORY_ALIGNMENT);
    if (p->is_plain)
        p->packed_bytes =
            (ceil_div(p->strip, BLOCK_PANEL_ROWS) * p->words + BLOCK_PANEL_ROWS) * BLOCK_LINE_BYTES;
    p->thread_bytes = p->packed_bytes + p->strip_bytes + p->chunk_rows * p->rounded_step;
    return size_mul(p->thread_bytes, threads);
}

typedef struct chunk {
    int64_t first_row, end_row, first_output, end_output;
    uint8_t *scratch;
} chunk;

static void multiply_codes(const block_call *c, chunk part) {
    const block_plan *p = c->plan;
    const block_code_kernels *k = c->isa->products->blocks;
    const int64_t rows = part.end_row - part.first_row;
    assert(part.scratch);
    uint8_t *rounded = part.scratch + p->strip_bytes;
    for (int64_t i = 0; i < rows; i++)
        k->floats->round_row(p, c->x + (part.first_row + i) * p->weights.columns,
                             rounded + i * p->rounded_step);
    if (!p->by_rows)
        memset(rounded + rows * p->rounded_step, 0,
               (size_t)((round_up(rows, k->tile_rows) - rows) * p->rounded_step));
    for (int64_t output = part.first_output; output < part.end_output; output += p->strip) {
        for (int64_t i = 0; p->by_rows && i < rows; i++)
            k->multiply_row(c, rounded + i * p->rounded_step, part.first_row + i, output);
        if (!p->by_rows) {
            k->unpack(c, output, part.scratch);
            k->multiply_tiles(c, rounded, part.first_row, part.end_row, output, part.scratch);
        }
    }
}

/* Makes one panel of floats for the GEMM, and runs that. */
static void multiply_expanded(const block_call *c, chunk part, int64_t output) {
    const block_layout *l = &c->plan->weights;
    const product *floats = c->isa->matrix_product;
    const int count = (int)min64(c->plan->strip, l->rows - output);
    float *panel = (float *)part.scratch;
    float start[GEMM_MOST_COLUMNS] = {0};
    if (c->bias)
        memcpy(start, c->bias + output, (size_t)count * sizeof *start);
    for (int i = 0; i < count; i += floats->tile.lanes)
        c->isa->products->blocks->floats->expand(c, output + i, panel + i,
                                                 round_up(count, floats->tile.lanes));
    const gemm_source source = {
        .base = (const uint8_t *)c->x,
        .width = c->plan->rows,
        .height = 1,
        .x_step = l->columns * GEMM_WORD,
        .runs_x = 1,
        .runs_y = 1,
        .run_words = l->columns,
    };
    const gemm g = {
        .kind = PRODUCT_FLOAT,
        .panel = panel,
        .columns = {start},
        .column_count = count,
        .out = c->out + output,
        .residual = c->residual ? c->residual + output : NULL,
        .out_step = l->rows,
        .min = c->plan->min,
        .max = c->plan->max,
    };
    ((const panel_kernels *)floats->microkernels)->dense(&g, &source, part.first_row, part.end_row);
}

static void multiply_floats(const block_call *call, chunk part) {
    const block_plan *p = call->plan;
    const block_float_kernels *k = call->isa->products->blocks->floats;
    block_call c = *call;
    for (int64_t output = part.first_output; output < part.end_output; output += p->strip) {
        if (p->is_plain) {
            uint8_t *packed = part.scratch + p->strip_bytes;
            k->pack_plain(call, output, packed);
            c.codes = packed;
            c.first_panel = output / BLOCK_PANEL_ROWS;
            c.upcoming =
                call->codes + min64(output + p->strip, p->weights.rows) * p->weights.columns;
        }
        for (int64_t row = part.first_row; p->by_rows && row < part.end_row; row++)
            k->multiply_row(&c, row, output);
        if (!p->by_rows)
            multiply_expanded(&c, part, output);
    }
}

static void run_task(const void *job, int64_t task, int thread) {
    const block_call *c = job;
    const block_plan *p = c->plan;
    const int64_t row = task / p->output_chunks * p->chunk_rows;
    const int64_t output = task % p->output_chunks * p->chunk_outputs;
    const chunk part = {row, min64(p->rows, row + p->chunk_rows), output,
                        min64(p->weights.rows, output + p->chunk_outputs),
                        p->thread_bytes ? (uint8_t *)c->scratch + thread * p->thread_bytes : NULL};
    (p->x_block ? multiply_codes : multiply_floats)(c, part);
}

void block_run(const block_call *call) {
    pool_run(call->pool, call->plan->tasks, run_task, call);
}
