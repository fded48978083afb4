/* Quantized values: how their codes are encoded, and which scale and zero point a call gives them.
 * Code q stands for the real number (q - zero_point) * scale. */
#ifndef FXQ_ENCODING_H
#define FXQ_ENCODING_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

/* Which codes share a scale and a zero point. */
typedef enum fxq_granularity {
    FXQ_PER_TENSOR,  /* all of them; the scale is a scalar */
    FXQ_PER_CHANNEL, /* those with the same index along `axis`; the scale is a vector */
    FXQ_PER_ROW, /* those with the same indices before `axis`; the scale has size 1 from there on */
    FXQ_PER_BLOCK, /* `block` neighbours along `axis`; all are packed, as docs/ops.md describes */
} fxq_granularity;

typedef struct fxq_encoding {
    fxq_dtype dtype;    /* of the tensor that holds the codes */
    int bits;           /* the fewest that tell the codes apart; 0 for floats */
    int64_t qmin, qmax; /* the lowest and the highest code */
    fxq_granularity per;
    int axis;      /* 0 for FXQ_PER_TENSOR */
    int64_t block; /* 0 but for FXQ_PER_BLOCK */
} fxq_encoding;

/* An argument or the result of a call, with the parameters that the call gives its codes. */
typedef struct fxq_operand {
    size_t size;
    fxq_node *codes;              /* or the plain value, if there is no scale; NULL if absent */
    fxq_node *scale, *zero_point; /* f32 and s32, but for blocks; NULL if the call gives none */
    fxq_encoding encoding;
} fxq_operand;

/* The call's argument of that name, as in "x" or "weight", or its result if `name` is NULL. All but
 * `size` is zero, and the result false, if there is no such argument. Set `operand->size` first. */
FXQ_API bool fxq_node_operand(const fxq_node *call, const char *name, fxq_operand *operand);

FXQ_END_DECLS
#endif
