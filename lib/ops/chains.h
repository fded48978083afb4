/* The sums of float layers, in plain C and in the order that base/layer_order.h gives. */
#ifndef FXQ_OPS_CHAINS_H
#define FXQ_OPS_CHAINS_H

#include "base/layer_order.h"
#include "ir/op/op.h"

/* chains.c */

/* Term `k` of sum `j` has the weight data[k * term_step + j * sum_step]. */
typedef struct chain_weights {
    const float *data;
    int64_t terms, sums, term_step, sum_step;
} chain_weights;

/* Fills `sums` with the bias from channel `first` on, or with zeros if it is NULL. Returns them. */
float *start_chains(float *sums, const fxq_tensor *bias, int64_t first, int64_t count);
/* Continues each sum with x[k] times its weight `k`. */
void add_products(float *sums, const float *x, chain_weights w);
/* One result of a matmul with one column. */
float dot_product(const float *a, const float *b, int64_t terms);

/* conv_floats.c */

void eval_conv(const op_call *c);
void eval_conv_transpose(const op_call *c);

#endif
