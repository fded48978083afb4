/* How a matrix of 4-bit or 8-bit codes is stored, with a scale for each block of a row. Graphs and
 * files hold this form, and the kernels compute straight from it, so it can never change.
 *
 * Rows go in *panels* of 16, one row for each lane of a vector. A *word* is four bytes of one row:
 * four 8-bit codes, or eight 4-bit codes, of which the first four are in the bytes' low halves.
 *
 *     codes         u8                [panels, words in a row, 16 rows * 4 bytes]
 *     scale         f32 or f16        [panels, blocks in a row, 16 rows]
 *     zero_point    u8, f32 or f16    the same; 2^(bits - 1) if there is none
 *
 * Rows are padded to a multiple of 16, and columns to one of 8. The padding may hold anything. */
#ifndef FXQ_BASE_BLOCKS_H
#define FXQ_BASE_BLOCKS_H

#include "base/arith.h"
#include "base/tensor.h"

#include <math.h>

enum { BLOCK_PANEL_ROWS = 16, BLOCK_WORD_BYTES = 4, BLOCK_COLUMN_STEP = 8 };
enum { BLOCK_LINE_BYTES = BLOCK_PANEL_ROWS * BLOCK_WORD_BYTES };

/* Also the literals of dequantize_blocks. */
typedef struct block_layout {
    int64_t rows, columns;
    int64_t bits;  /* 4 or 8 */
    int64_t block; /* columns that share a scale: a multiple of 8, or 0 for the whole row */
} block_layout;

static inline int64_t block_panels(const block_layout *l) {
    return ceil_div(l->rows, BLOCK_PANEL_ROWS);
}

static inline int64_t block_words(const block_layout *l) {
    return ceil_div(l->columns, BLOCK_COLUMN_STEP) * (l->bits / 4);
}

/* Columns in each block but the last, which may have fewer. */
static inline int64_t block_length(const block_layout *l) {
    return l->block ? l->block : l->columns;
}

static inline int64_t blocks_in_row(const block_layout *l) {
    return ceil_div(l->columns, block_length(l));
}

static inline fxq_tensor block_codes_type(const block_layout *l) {
    return (fxq_tensor){FXQ_U8, 3, {block_panels(l), block_words(l), BLOCK_LINE_BYTES}};
}

/* The type of the scales, or of the zero points. */
static inline fxq_tensor block_params_type(const block_layout *l, fxq_dtype dtype) {
    return (fxq_tensor){dtype, 3, {block_panels(l), blocks_in_row(l), BLOCK_PANEL_ROWS}};
}

/* Which element of the scales, and of the zero points, serves block `index` of that row. */
static inline int64_t block_param_index(const block_layout *l, int64_t row, int64_t index) {
    return (row / BLOCK_PANEL_ROWS * blocks_in_row(l) + index) * BLOCK_PANEL_ROWS +
           row % BLOCK_PANEL_ROWS;
}

static inline int64_t block_row_offset(const block_layout *l, int64_t row) {
    return row / BLOCK_PANEL_ROWS * block_words(l) * BLOCK_LINE_BYTES +
           row % BLOCK_PANEL_ROWS * BLOCK_WORD_BYTES;
}

static inline int64_t block_column_offset(const block_layout *l, int64_t column) {
    return (column >> (l->bits == 4 ? 3 : 2)) * BLOCK_LINE_BYTES + (column & 3);
}

/* Stores a row from `columns` bytes, each an unsigned code. `packed` must start as zeros. */
static inline void block_pack_row(const block_layout *l, uint8_t *packed, int64_t row,
                                  const uint8_t *codes) {
    const block_layout own = *l;
    packed += block_row_offset(l, row);
    for (int64_t k = 0; k < own.columns; k++)
        packed[block_column_offset(&own, k)] |=
            (uint8_t)(own.bits == 4 ? (codes[k] & 15) << (k & 4) : codes[k]);
}

/* `row` is at block_row_offset() in the codes. */
static inline uint8_t block_code(const block_layout *l, const uint8_t *row, int64_t column) {
    uint8_t byte = row[block_column_offset(l, column)];
    return l->bits == 4 ? byte >> (column & 4) & 15 : byte;
}

static inline void block_unpack_row(const block_layout *l, const uint8_t *packed, int64_t row,
                                    uint8_t *codes) {
    const block_layout own = *l;
    packed += block_row_offset(l, row);
    for (int64_t k = 0; k < own.columns; k++)
        codes[k] = block_code(&own, packed, k);
}

/* A stored matrix. Only the types and data of the scales and zero points are read. */
typedef struct block_matrix {
    block_layout layout;
    const uint8_t *codes;
    fxq_tensor scale, zero_point; /* the latter has no data if there are none */
} block_matrix;

/* At an index from block_param_index(). Only the low `bits` of a u8 zero point count. */
static inline float block_zero_point(const block_matrix *m, int64_t index) {
    if (!m->zero_point.data)
        return (float)(1 << (m->layout.bits - 1));
    if (m->zero_point.dtype == FXQ_U8)
        return (float)(((const uint8_t *)m->zero_point.data)[index] & ((1 << m->layout.bits) - 1));
    return (float)element_real(&m->zero_point, index);
}

static inline void block_dequantize_row(const block_matrix *m, int64_t row, float *y) {
    const block_layout l = m->layout;
    const uint8_t *codes = m->codes + block_row_offset(&l, row);
    int64_t index = block_param_index(&l, row, 0);
    for (int64_t k = 0; k < l.columns; index += BLOCK_PANEL_ROWS) {
        float scale = (float)element_real(&m->scale, index);
        float zero = block_zero_point(m, index);
        for (int64_t end = min64(l.columns, k + block_length(&l)); k < end; k++)
            y[k] = ((float)block_code(&l, codes, k) - zero) * scale;
    }
}

/* Activations are rounded to codes from -127 to 127, a block at a time, as each call runs. */

/* The longest block whose sums of products stay below 2^22, which the kernels rely on. */
enum { LONGEST_ROUNDED_BLOCK = 128 };

/* Whether a layer with these weights can multiply integers, if its input is rounded in blocks of
 * that length. */
static inline bool rounded_block_suits(const block_layout *weights, int64_t length) {
    return length > 0 && length <= LONGEST_ROUNDED_BLOCK && length % BLOCK_COLUMN_STEP == 0 &&
           weights->block % length == 0;
}

/* A length that suits the weights, and is a good trade of accuracy for speed. */
static inline int64_t usual_rounded_block(const block_layout *weights) {
    int64_t length = weights->block % 128 == 0 ? 64 : 32;
    while (weights->block % length)
        length /= 2;
    return length;
}

/* The scale of a rounded block is a *unit*, which is a power of two, times a *factor* of
 * 1, 1.25, 1.5 or 1.75. Its *rank* is its bits less the zeros that end them: the exponent and two
 * more. */
enum { SCALE_FACTORS = 4, RANK_SHIFT = 21 };
enum { LEAST_SCALE_RANK = SCALE_FACTORS, GREATEST_SCALE_RANK = 232 * SCALE_FACTORS - 1 };

/* Adding this to the bits of a magnitude makes it at least 128 / 127.5 times as large. A 128th of
 * the next rank above that is a scale that brings it below 127.5. */
enum { ROUNDING_MARGIN = 0x10000, RANK_DROP = 7 * SCALE_FACTORS - 1 };

static inline float scale_unit(float scale) {
    uint32_t bits = 0;
    memcpy(&bits, &scale, sizeof bits);
    memcpy(&scale, &(uint32_t){bits & 0x7f800000}, sizeof scale);
    return scale;
}

/* Gives the scale of a block, and its codes. The scale is NaN if a value is, or is about 2^112 in
 * size or more. */
static inline float round_block(const float *x, int64_t count, int8_t *codes) {
    uint32_t greatest = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &x[i], sizeof bits);
        greatest = (bits & INT32_MAX) > greatest ? bits & INT32_MAX : greatest;
    }
    int64_t rank = (int64_t)((greatest + ROUNDING_MARGIN) >> RANK_SHIFT) - RANK_DROP;
    float scale = NAN;
    if (rank <= GREATEST_SCALE_RANK)
        memcpy(&scale, &(uint32_t){(uint32_t)max64(rank, LEAST_SCALE_RANK) << RANK_SHIFT},
               sizeof scale);
    const float reciprocal = 1 / scale;
    for (int64_t i = 0; i < count; i++)
        codes[i] = (int8_t)(isnan(scale) ? 0 : x[i] * reciprocal + 0x1.8p23F - 0x1.8p23F);
    return scale;
}

#endif
