/* The steps of lowering that bring a QDQ graph into the one form that the int8 rules match. int8.c
 * has the overview. A *conversion* is a quantize or a dequantize. */
#ifndef FXQ_LOWER_QDQ_H
#define FXQ_LOWER_QDQ_H

#include "ops/layer.h"
#include "ops/lowered.h"
#include "pass/rewrite.h"

static inline bool is_per_tensor(const fxq_node *conversion) {
    return conversion_of(conversion).encoding.per == FXQ_PER_TENSOR;
}

/* Whether the node dequantizes constant codes: a quantized weight, bias or table. */
static inline bool is_stored_codes(const fxq_node *n) {
    return is_call(n, &op_dequantize) && constant_of(conversion_of(n).codes);
}

/* Adds a conversion of `x` with the op, the literals and the parameters of `model`. */
static inline fxq_node *convert_like(const fxq_node *model, fxq_node *x) {
    coded q = conversion_of(model);
    return CALL(model->graph, model->op, model->attrs, x, q.scale, q.zero_point);
}

/* Whether an op chose the zero point at run time, for codes of this type. It is then in range. */
static inline bool has_chosen_zero_point(coded x) {
    const fxq_node *item = is_call(x.zero_point, &op_reshape) ? arg(x.zero_point, 0) : x.zero_point;
    const fxq_node *choice = is_call(item, &op_getitem) ? arg(item, 0) : NULL;
    return (is_call(choice, &op_quantize_dynamic) || is_call(choice, &op_choose_qparams)) &&
           chosen_encoding(choice->attrs).dtype == x.encoding.dtype &&
           ((const getitem_attrs *)item->attrs)->index == choice->op->tuple_size - 1;
}

static inline fxq_dtype other_byte_type(fxq_dtype dtype) {
    return dtype == FXQ_S8 ? FXQ_U8 : FXQ_S8;
}

/* cpu/layout.c */

/* Adds a windowed op like `n` that has the channels last, and gives the transpose of its result. */
fxq_node *between_transposes(const fxq_node *n);

/* layers.c */

/* Replaces each layer of dequantized codes by its int8 op, if it has one and the codes suit it. */
void lower_layers(fxq_graph *g);
/* Moves each recurrent layer's input weight and bias into a linear layer before it, so that one
 * matrix product serves all the time steps. */
void project_inputs(fxq_graph *g, bool only_int8);

/* qdq_signs.c */

/* Makes s8 activations u8, by adding 128 to the codes and the zero point. */
void unsign_activations(fxq_graph *g);
/* For a dequantize of u8 codes, adds an equal one of s8 codes, or the reverse. */
fxq_node *with_other_sign(const fxq_node *dequantize);
/* Whether it is qconv, qadd or another op that `lower` makes, with activations of that type. */
bool is_int8_op_on(const fxq_node *n, fxq_dtype dtype);
/* For such an op on s8: adds one on u8, with the steps that make its result equal. */
fxq_node *unsigned_int8_op(const fxq_node *n);
/* Whether it is int_conv or another op that `lower-integers` makes, and computes something. */
bool is_integer_op(const fxq_node *n);

/* qdq_weights.c */

/* Gives each quantized layer s8 weights with scales along axis 0 and a float bias, and folds into
 * those the constant shifts and factors that follow the layer. */
void normalize_weights(fxq_graph *g);
/* The same, but a bias keeps its codes, and a gather its table. */
void move_stored_weights(fxq_graph *g);
/* The float constant that a dequantize of constants gives. Any other node is given back. */
fxq_node *as_floats(fxq_node *n);
/* Turns the stored codes that no int8 op took into floats. */
void expand_stored_codes(fxq_graph *g);

/* qdq_moves.c */

/* Whether the op only copies elements of its data arguments, and would pick the same ones from
 * their codes as from their values. Reshape, concat and max_pool are such ops. */
bool only_selects(const fxq_node *n);
/* For such an op: whether the argument holds data, as opposed to indices or a condition. */
bool is_data_arg(const fxq_node *n, int index);
/* Adds a copy of the call `n` in which each data argument x is `change(model, x)`. */
fxq_node *select_from(const fxq_node *n, fxq_node *(*change)(const fxq_node *, fxq_node *),
                      const fxq_node *model);
/* Moves conversions next to the ops that can absorb them, and drops those that change no code. */
void move_conversions(fxq_graph *g);

#endif
