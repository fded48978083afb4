/* Making the graph's block weights (base/blocks.h) from matrices as other formats lay them out. A
 * matrix in a file is read a piece at a time, so only the packed form is ever whole in memory.
 * Errors pass through as in io/build.h. */
#ifndef FXQ_IO_BLOCKS_H
#define FXQ_IO_BLOCKS_H

#include "base/blocks.h"
#include "base/os/input.h"
#include "io/build.h"

/* A matrix stored line after line. Whoever fills this in has checked that all its bytes exist. */
typedef struct flat_matrix {
    const char *name;
    fxq_dtype dtype; /* s8 or u8 for integers of any width, or else a float type */
    int bits;        /* of an element; narrow ones fill each byte from its low bits up */
    int64_t pitch;   /* elements from the start of one line to that of the next */
    bool lines_are_columns;
    const uint8_t *bytes; /* or NULL, if they are in `file` from `offset` on */
    const input_file *file;
    uint64_t offset;
    uint64_t checksum; /* takes in what is read from the file */
} flat_matrix;

/* Whether the graph's form can hold blocks of that length in rows of that length. */
static inline bool is_packable(int64_t rows, int64_t columns, int64_t block) {
    return rows >= 1 && rows <= INT32_MAX && columns >= 1 && columns <= INT32_MAX && block >= 1 &&
           (block % BLOCK_COLUMN_STEP == 0 || block >= columns);
}

static inline block_layout packed_layout(int64_t rows, int64_t columns, int bits, int64_t block) {
    bool keeps_block = block % BLOCK_COLUMN_STEP == 0 && block <= INT32_MAX;
    return (block_layout){rows, columns, bits <= 4 ? 4 : 8, keeps_block ? block : 0};
}

/* Packed codes are unsigned, so this is added to signed ones and to their zero points. */
static inline int signed_code_offset(const block_layout *l) {
    return 1 << (l->bits - 1);
}

/* Each makes an argument of dequantize_blocks. Codes must fit the layout's bits. */
fxq_node *pack_codes(fxq_graph *g, const block_layout *l, flat_matrix *codes);
/* Scales or zero points, with `offset` added to floats. */
fxq_node *pack_parameters(fxq_graph *g, const block_layout *l, flat_matrix *m, int offset);
fxq_node *uniform_zero_points(fxq_graph *g, const block_layout *l, int zero_point);

/* Leaves out zero points that are all the default, and joins the blocks of rows that all have one
 * scale and one zero point. */
fxq_node *build_block_matrix(fxq_graph *g, block_layout l, fxq_node *codes, fxq_node *scale,
                             fxq_node *zero_point);
/* The literals of a dequantize_blocks. */
block_layout layout_of(const fxq_node *matrix);

/* The integers as a plain constant of that shape, whose last axis runs along the lines. */
fxq_node *unpack_integers(fxq_graph *g, const fxq_tensor *shape, flat_matrix *m);

#endif
