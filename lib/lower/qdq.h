/* Quantized graphs come from many tools, in many spellings. These steps give them the one that the
 * int8 rules and kernels know. */
#ifndef FXQ_LOWER_QDQ_H
#define FXQ_LOWER_QDQ_H

#include "ops/lowered.h"
#include "pass/rewrite.h"

static inline bool is_per_tensor(const fxq_node *conversion) {
    return arg(conversion, QUANTIZE_SCALE)->results->rank == 0;
}

static inline bool is_stored_codes(const fxq_node *n) {
    return is_call(n, &op_dequantize) && constant_of(arg(n, QUANTIZE_X));
}

/* A quantize or dequantize like `model`, of another value. */
static inline fxq_node *convert_like(const fxq_node *model, fxq_node *x) {
    return CALL(model->graph, model->op, model->attrs, x, arg(model, QUANTIZE_SCALE),
                arg(model, QUANTIZE_ZERO_POINT));
}

/* qdq_signs.c */

/* Makes s8 activations u8, by adding 128 to the codes and the zero point. */
void unsign_activations(fxq_graph *g);
/* The same values as a dequantize of stored u8 or s8 codes gives, from codes of the other type. */
fxq_node *with_other_sign(const fxq_node *dequantize);

/* qdq_weights.c */

/* Gives each quantized layer s8 weights with scales along axis 0, and its bias. */
void normalize_weights(fxq_graph *g);
/* Turns the stored codes that no int8 op took into floats. */
void expand_stored_codes(fxq_graph *g);

/* qdq_moves.c */

/* Whether each element of the result is one of a data argument's, chosen in a way that quantizing
 * does not change. */
bool only_selects(const fxq_node *n);
bool is_data_arg(const fxq_node *n, int index);
/* The call `n`, on what `change` makes of each data argument. */
fxq_node *select_from(const fxq_node *n, fxq_node *(*change)(const fxq_node *, fxq_node *),
                      const fxq_node *model);
/* Moves quantizes and dequantizes next to the ops that can absorb them, and drops the idle ones. */
void move_conversions(fxq_graph *g);

#endif
