/* What the files that import torchao's quantized models share. */
#ifndef FXQ_IO_ATEN_TORCHAO_H
#define FXQ_IO_ATEN_TORCHAO_H

#include "io/pt2/aten/ops.h"

/* An argument of a call of that op, or else NULL. */
static inline fxq_node *argument_of(const fxq_node *n, const char *op, int index) {
    return fxq_node_is_call(n, op) ? fxq_node_arg(n, index) : NULL;
}

static inline bool is_signed_byte(double number) {
    return number >= INT8_MIN && number <= INT8_MAX && number == trunc(number);
}

/* affine.c */

/* The value before any reshapes, and casts that change no element. NULL for NULL. */
fxq_node *behind_conversions(fxq_node *n);

/* weights.c */

/* A dequantize of signed bytes. */
fxq_node *dequantized(aten *a, fxq_node *codes, fxq_node *scale, fxq_node *zero_point);
/* A dequantize_blocks, for parameters that each serve `block` neighbours in a row. NULL, and no
 * error, unless it is a stored matrix that gains from being packed. `zero_point` may be NULL. */
fxq_node *packed_weight(aten *a, fxq_node *codes, fxq_node *scale, fxq_node *zero_point,
                        int64_t block);
/* Finds the weights whose dequantize_affine has been decomposed. */
void find_decomposed_weights(aten *a);

#endif
