/* Products of two float matrices that are both known only at run time. */
#ifndef FXQ_KERNELS_MATRICES_H
#define FXQ_KERNELS_MATRICES_H

#include "kernels/kernels.h"

/* Steps are in floats. */
typedef struct matrix {
    float *data;
    int64_t rows, columns, row_step, column_step;
} matrix;

/* The least row step at which each row starts a vector. */
int64_t matrix_padded_row(const kernel_set *isa, int64_t columns);
/* The floats that hold such a matrix, packed or with padded rows, up to the next aligned address.
 */
int64_t matrix_room(const kernel_set *isa, int64_t rows, int64_t columns);

/* Packs a right side into aligned memory. Either its rows or its columns are contiguous. */
void matrix_pack(const kernel_set *isa, float *packed, matrix right);
/* out = left * right. Both `left` and `out` have contiguous rows, and neither is empty. */
void matrix_multiply(const kernel_set *isa, matrix left, const float *packed_right, matrix out);

#endif
