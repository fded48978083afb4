/* Weights that an operator reads as the file stores them, so that they never become constants in
 * that form: packed codes, and their scales and zero points. */
#ifndef FXQ_IO_ONNX_STORED_H
#define FXQ_IO_ONNX_STORED_H

#include "io/blocks.h"
#include "io/onnx/structure.h"

typedef struct stored_tensor {
    const char *name; /* NULL for an input that is absent, or whose value is not stored */
    fxq_tensor type;  /* s8 or u8 for narrower integers too; without data */
    int bits;         /* of an element */
    int64_t pitch;    /* elements from one run along the last axis to the next */
    fxq_dtype half;   /* as in onnx_value */
    /* One of these has the elements. */
    const Onnx__Tensor *tensor;
    const fxq_node *constant;
    size_t bytes;
} stored_tensor;

bool has_input(const importer *im, int index);
stored_tensor stored_input(importer *im, int index);
/* The same, but an input that is not stored is an error that calls it `what`. */
stored_tensor required_stored_input(importer *im, int index, const char *what);

/* Sees bytes as packed integers, in a shape whose runs along the last axis start on whole bytes.
 * The number of bytes must suit. */
void view_as_packed(stored_tensor *t, int bits, fxq_tensor shape);

/* The arguments of a dequantize_blocks, as matrices that are all transposed or all not. */
typedef struct stored_blocks {
    stored_tensor codes, scale, zero_point;
    int default_zero_point; /* of unsigned codes; that of signed ones is 0 */
    block_layout layout;
    bool is_transposed;
} stored_blocks;

/* Each is made once, however many nodes read it. */
fxq_node *import_blocks(importer *im, const stored_blocks *b);
bool has_imported_codes(importer *im, const stored_blocks *b);
/* With a byte for each integer. */
fxq_node *import_unpacked(importer *im, const stored_tensor *t);

#endif
