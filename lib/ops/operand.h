/* The accessor for a call's quantized operands.
 *
 * A graph stores a quantized operand as three arguments: codes, scale and zero point. C code does
 * not count those. It asks for an operand by the position that it has in the float op, so that
 * `coded_arg(n, OPERAND_WEIGHT)` suits linear, fused_linear and qlinear alike. An op says which of
 * its arguments are scales in its PARAMS, with the macros below. */
#ifndef FXQ_OPS_OPERAND_H
#define FXQ_OPS_OPERAND_H

#include "ir/graph.h"
#include "ops/encoding.h"

/* The operands of conv, linear and their lowered forms. Those of add and qadd are 0 and 1. */
enum { OPERAND_RESULT = -1, OPERAND_INPUT, OPERAND_WEIGHT, OPERAND_BIAS, OPERAND_RESIDUAL };

/* Parameters for a scale and the zero point after it. They follow the codes that they belong to.
 * What comes after the prefix of their names initializes the rest of both `param`s. */
#define SCALE_PARAMS(role, prefix, ...)                                   \
    {prefix "scale", T_F32, .kind = (role), __VA_ARGS__}, {               \
        prefix "zero_point", T_S32, .kind = PARAM_ZERO_POINT, __VA_ARGS__ \
    }

/* The same for the packed codes of base/blocks.h. */
#define BLOCK_SCALE_PARAMS(prefix, describer)                                               \
    {prefix "scale", T_F32 | 1 << FXQ_F16, .kind = PARAM_SCALE, .describe = (describer)}, { \
        prefix "zero_point", T_U8 | T_F32 | 1 << FXQ_F16, .optional = true,                 \
                                                          .kind = PARAM_ZERO_POINT          \
    }

/* An operand of a node. One that is not quantized has its value in `codes`, and no scale or zero
 * point. One that is absent is all zeros. */
typedef struct coded {
    fxq_node *codes, *scale, *zero_point;
    encoding encoding;
} coded;

/* The same for a call as inference, evals and kernels see it. Before a run, only constants have
 * data. */
typedef struct coded_tensor {
    const fxq_tensor *codes, *scale, *zero_point;
    encoding encoding;
} coded_tensor;

/* Both walk the op's parameters, so call them outside loops over elements or channels. */
coded coded_arg(const fxq_node *n, int operand);
coded_tensor coded_operand(const op_call *c, int operand);
/* The types of the operand's nodes, with the data of those that are constants. */
coded_tensor tensors_of(coded operand);

/* Where an operand lies among the op's arguments; -1 for a part that the op lacks. A kernel binds
 * these, since its `run` sees only an array of pointers. */
typedef struct operand_positions {
    int codes, scale, zero_point;
} operand_positions;

operand_positions positions_of(const fxq_op *op, int operand);
/* The position of the codes alone. */
int operand_position(const fxq_op *op, int operand);
/* The operand whose codes are that argument, or -1 if it is a scale or a zero point. */
int operand_at_position(const fxq_op *op, int position);

/* Makes a call from operands in the order of OPERAND_INPUT and the rest; those past `count` are
 * absent. `result` has the result's scale and zero point, and may be NULL. */
fxq_node *call_coded(fxq_graph *g, const fxq_op *op, const void *attrs, const coded *operands,
                     int count, const coded *result);

/* The scale and zero point of channel or row `index`. A scalar serves every index. */
static inline qparams coded_qparams(const coded_tensor *t, int64_t index) {
    return (qparams){((const float *)t->scale->data)[t->scale->rank ? index : 0],
                     ((const int32_t *)t->zero_point->data)[t->zero_point->rank ? index : 0]};
}

/* The same for an operand of the call that has one scale. */
static inline qparams operand_qparams(const op_call *c, int operand) {
    coded_tensor t = coded_operand(c, operand);
    return coded_qparams(&t, 0);
}

/* Whether it has a scale and a zero point, and both are known before a run. */
static inline bool has_constant_qparams(coded_tensor t) {
    return t.scale && t.scale->data && t.zero_point && t.zero_point->data;
}

/* Whether they are also usable: each scale positive and finite, and each zero point within the
 * codes' type. */
bool has_sound_qparams(coded_tensor t);

#endif
