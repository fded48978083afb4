/* The op `expression`, which holds several elementwise ops as text:
 *
 *   steps="c=mul(a,b) d=sin(c) e=clamp(d,min=0.0) f=add(a,e)"
 *
 * Values are letters: first the arguments, and then each step's result. The last is the op's. */
#ifndef FXQ_OPS_EXPRESSION_H
#define FXQ_OPS_EXPRESSION_H

#include "ops/lowered.h"

enum { MOST_EXPRESSION_ARGS = 10, MOST_EXPRESSION_STEPS = 16, MOST_STEP_ARGS = 3 };

typedef struct expression_attrs {
    char steps[FIELD_TEXT_BYTES];
} expression_attrs;

typedef struct expression_step {
    const fxq_op *op;
    int in[MOST_STEP_ARGS]; /* the numbers of values; the first again where the op has fewer */
    union {
        activation_attrs activation;
        cast_attrs cast;
        quantize_attrs quantize;
    } attrs;
} expression_step;

typedef struct expression {
    int arg_count, step_count;
    fxq_dtype dtypes[MOST_EXPRESSION_ARGS + MOST_EXPRESSION_STEPS];
    expression_step steps[MOST_EXPRESSION_STEPS];
} expression;

/* In a step, quantize and dequantize broadcast their scale and zero point as any other operand. */
bool can_be_step(const fxq_op *op);
/* The steps of a call of `expression`, or the one step of a call of an op that can be one. False
 * after an error. It allocates nothing otherwise. */
bool expression_of(const op_call *c, expression *e);
/* Adds the step, which gives value number `result`, to the text. */
void step_print(text *out, const expression_step *s, int result);

#endif
