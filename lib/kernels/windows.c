/* Transposes and copies. */
#include "kernels/simd/simd.h"

enum { MOST_PLANES = 4, SIDE = 16 };

INLINE void transpose_block(const char *restrict x, int64_t x_step, char *restrict y,
                            int64_t y_step, int64_t rows, int64_t columns, int64_t size) {
    NOT_UNROLLED /* or it would be before it could be vectorized */
        for (int64_t j = 0; j < columns; j++) for (int64_t i = 0; i < rows; i++)
            memcpy(y + (j * y_step + i) * size, x + (i * x_step + j) * size, (size_t)size);
}

/* With the count of an image's planes or a shuffle's groups known, the compiler interleaves them
 * with vectors. The last block overlaps the one before, so that it too is whole. */
INLINE void interleave_planes(const transposition t, int64_t planes, int64_t size) {
    const int64_t last = t.columns - SIDE;
    for (int64_t m = 0; m < t.matrices; m++) {
        const char *x = t.x + m * t.matrix_step * size;
        char *y = t.y + m * t.columns * planes * size;
        transpose_block(x, t.row_step, y, planes, planes, round_up(last, SIDE), size);
        transpose_block(x + last * size, t.row_step, y + last * planes * size, planes, planes, SIDE,
                        size);
    }
}

INLINE void transpose_sized(const transposition *t, int64_t size) {
    if (t->rows == 2 && t->columns >= SIDE)
        interleave_planes(*t, 2, size);
    else if (t->rows == 3 && t->columns >= SIDE)
        interleave_planes(*t, 3, size);
    else if (t->rows == 4 && t->columns >= SIDE)
        interleave_planes(*t, 4, size);
    else
        for (int64_t m = 0; m < t->matrices; m++)
            for (int64_t i = 0; i < t->rows; i += SIDE)
                transpose_block(t->x + (m * t->matrix_step + i * t->row_step) * size, t->row_step,
                                t->y + (m * t->rows * t->columns + i) * size, t->rows,
                                min64(SIDE, t->rows - i), t->columns, size);
}

/* Each row of `y` is written in whole vectors if it is `padded`, with zeros at its end. */
static void transpose_words(const float *x, int64_t x_step, float *y, int64_t y_step, int64_t rows,
                            int64_t columns, bool padded) {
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
                    vf_store(y + (j + r) * y_step + i, square[r], padded ? LANES : height);
            }
        }
    }
}

static void transpose(const transposition *t) {
    if (t->element_size == 1)
        transpose_sized(t, 1);
    else if (t->rows <= MOST_PLANES)
        transpose_sized(t, sizeof(float));
    else
        for (int64_t m = 0; m < t->matrices; m++)
            transpose_words((const float *)t->x + m * t->matrix_step, t->row_step,
                            (float *)t->y + m * t->rows * t->columns, t->rows, t->rows, t->columns,
                            false);
}

static void copy_rows(const uint8_t *x, int64_t x_step, uint8_t *y, int64_t y_step, int64_t rows,
                      int64_t length) {
    enum { LONG_ROW = 2048 };
    for (int64_t row = 0; row < rows; row++, x += x_step, y += y_step) {
        if (length == sizeof(float))
            memcpy(y, x, sizeof(float));
        else if (length >= LONG_ROW)
            memcpy(y, x, (size_t)length);
        else
            EACH_BLOCK((int)sizeof(vb), i, n, length, vb_store(y + i, vb_load(x + i, n), n));
    }
}

static void pack_floats(float *panel, const float *from, int64_t depth, int64_t depth_step,
                        int64_t columns, int64_t column_step) {
    int64_t width = round_up(columns, LANES);
    if (column_step != 1) {
        transpose_words(from, column_step, panel, width, columns, depth, true);
        return;
    }
    for (int64_t k = 0; k < depth; k++, panel += width, from += depth_step)
        EACH_VECTOR(j, n, columns, vf_store(panel + j, vf_load(from + j, n), LANES));
}

const window_kernels FOR_ISA(windows) = {transpose, copy_rows, pack_floats};
