/* Packing floats into panels. */
#include "kernels/simd/simd.h"

/* Each row of `y` is written in whole vectors, with zeros at its end. */
static void transpose_words(const float *x, int64_t x_step, float *y, int64_t y_step, int64_t rows,
                            int64_t columns) {
    for (int64_t i = 0; i < rows; i += LANES) {
        int height = (int)min64(rows - i, LANES);
        for (int64_t j = 0; j < columns; j += LANES) {
            int width = (int)min64(columns - j, LANES);
            vf square[LANES];
            EACH_OF(r, LANES) {
                square[r] = r < height ? vf_load(x + (i + r) * x_step + j, width) : vf_set(0);
            }
            vf_transpose(square);
            EACH_OF(r, LANES) {
                if (r < width)
                    vf_store(y + (j + r) * y_step + i, square[r], LANES);
            }
        }
    }
}

static void pack_floats(float *panel, const float *from, int64_t depth, int64_t depth_step,
                        int64_t columns, int64_t column_step) {
    int64_t width = round_up(columns, LANES);
    if (column_step != 1) {
        transpose_words(from, column_step, panel, width, columns, depth);
        return;
    }
    for (int64_t k = 0; k < depth; k++, panel += width, from += depth_step)
        EACH_VECTOR(j, n, columns, vf_store(panel + j, vf_load(from + j, n), LANES));
}

const window_kernels FOR_ISA(windows) = {pack_floats};
