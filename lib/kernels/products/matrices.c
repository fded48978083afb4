/* Two float matrices on the GEMM, with the right side packed into panels as it runs. */
#include "kernels/matrices.h"

#include "kernels/products/panels.h"

#include <assert.h>
#include <math.h>

int64_t matrix_padded_row(const kernel_set *isa, int64_t columns) {
    return round_up(columns, isa->matrix_product->tile.lanes);
}

int64_t matrix_room(const kernel_set *isa, int64_t rows, int64_t columns) {
    int64_t count = size_mul(rows, matrix_padded_row(isa, columns));
    return round_up(count, MEMORY_ALIGNMENT / sizeof(float));
}

void matrix_pack(const kernel_set *isa, float *packed, matrix right) {
    assert(right.row_step == 1 || right.column_step == 1);
    for (int64_t j = 0, width = isa->matrix_product->tile.columns; j < right.columns; j += width)
        isa->windows->pack_floats(packed + j * right.rows, right.data + j * right.column_step,
                                  right.rows, right.row_step, min64(width, right.columns - j),
                                  right.column_step);
}

void matrix_multiply(const kernel_set *isa, matrix left, const float *packed_right, matrix out) {
    static const float no_bias[GEMM_MOST_COLUMNS];
    assert(left.column_step == 1 && out.column_step == 1 && left.rows == out.rows);
    const panel_kernels *kernels = isa->matrix_product->microkernels;
    gemm_source source = {
        .base = (const uint8_t *)left.data,
        .width = left.rows,
        .height = 1,
        .x_step = left.row_step * GEMM_WORD,
        .runs_x = 1,
        .runs_y = 1,
        .run_words = left.columns,
    };
    gemm g = {
        .kind = PRODUCT_FLOAT,
        .columns = {no_bias},
        .out_step = out.row_step,
        .min = -INFINITY,
        .max = INFINITY,
    };
    for (int64_t j = 0, width = isa->matrix_product->tile.columns; j < out.columns; j += width) {
        g.panel = packed_right + j * left.columns;
        g.column_count = (int)min64(width, out.columns - j);
        g.out = out.data + j;
        kernels->dense(&g, &source, 0, left.rows);
    }
}
