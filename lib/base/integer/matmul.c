/* The product of two matrices of codes, neither of which is constant. */
#include "base/integer/tasks.h"

enum { COLUMNS_AT_ONCE = 32 };

/* Adds `factor` times the codes from `first` on. Both fit 16 bits and a sign. */
static void add_multiples(int64_t *sums, int32_t factor, const void *codes, int32_t type,
                          ptrdiff_t first, int count) {
    if (type == CODES_S8)
        for (int j = 0; j < count; j++)
            sums[j] += (int32_t)(factor * ((const int8_t *)codes)[first + j]);
    else if (type == CODES_U8)
        for (int j = 0; j < count; j++)
            sums[j] += (int32_t)(factor * ((const uint8_t *)codes)[first + j]);
    else
        for (int j = 0; j < count; j++)
            sums[j] += (int32_t)(factor * ((const int16_t *)codes)[first + j]);
}

void multiply_code_matrices(const void *numbers, const void *const *in, void *out, int32_t first,
                            int32_t end) {
    const integer_matmul *m = numbers;
    for (int32_t row = first; row < end; row++) {
        const ptrdiff_t a =
            (pair_offset(&m->batches, 0, row / m->rows) * m->rows + row % m->rows) * m->depth;
        const ptrdiff_t b = pair_offset(&m->batches, 1, row / m->rows) * m->depth * m->columns;
        for (int32_t column = 0; column < m->columns; column += COLUMNS_AT_ONCE) {
            const int count =
                m->columns - column < COLUMNS_AT_ONCE ? m->columns - column : COLUMNS_AT_ONCE;
            int64_t sums[COLUMNS_AT_ONCE] = {0};
            int64_t row_sum = 0;
            for (ptrdiff_t k = 0; k < m->depth; k++) {
                const int32_t factor = (int32_t)steps_at(in[0], m->x[0], a + k);
                add_multiples(sums, factor, in[1], m->x[1].type, b + k * m->columns + column,
                              count);
                row_sum += factor;
            }
            for (int j = 0; j < count; j++)
                store_steps(
                    out, &m->y, (ptrdiff_t)row * m->columns + column + j,
                    requantize(sums[j] - row_sum * m->x[1].zero_point, m->ratio, m->y.rounding));
        }
    }
}
