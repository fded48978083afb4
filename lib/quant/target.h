/* A target: a table of what a runtime can run in int8, and the observers that suit it. */
#ifndef FXQ_QUANT_TARGET_H
#define FXQ_QUANT_TARGET_H

#include "ir/graph.h"
#include "ops/quantize.h"

#include <fxq/quantize.h>

enum {
    ROLE_LEADS_UNIT = 1,      /* an activation after it needs no observer in between */
    ROLE_ENDS_UNIT = 2,       /* such an activation */
    ROLE_TAKES_RESIDUAL = 4,  /* nor does an add between the two */
    ROLE_DYNAMIC = 8,         /* it has a dynamic form */
    ROLE_TABLE = 16,          /* argument 0 is its weight, and it has no float input */
    ROLE_WEIGHT_ONLY = 32,    /* it is quantized only when activations are not */
    ROLE_FILTERS_SECOND = 64, /* its weight has the output channels on axis 1 */
};

typedef struct target_op {
    const fxq_op *op;
    fxq_op_class class;
    unsigned roles;
    bool (*when)(const fxq_node *n); /* the first row that accepts a node is its row */
    qparams fixed;
    const fxq_op *replacement; /* of a custom op */
} target_op;

enum {
    /* Quantize an op without weights only on a path from one weighted op to another, and only if
     * the statistics show that one scale holds its values. Elsewhere it gains no speed. */
    TARGET_SPARING = 1,
    /* A layer can give floats, so its result is quantized only if a quantized op reads it. */
    TARGET_FLOAT_RESULTS = 2,
    /* Without that flag a convolution cannot. With this one, nor can a linear layer. */
    TARGET_LINEAR_CODES = 4,
};

typedef struct quant_target {
    const char *name;
    const target_op *ops; /* ends with a NULL op */
    unsigned flags;
    /* Observers, as a setting would give them. A NULL one is not offered. */
    const char *activation, *dynamic_activation, *weight;
    const fxq_setting *defaults; /* ends with a NULL name */
} quant_target;

/* Even by a sparing target. Whoever gave a custom op a class wants it quantized. */
static inline bool is_wanted_anywhere(const target_op *row) {
    return row->class == FXQ_CLASS_WEIGHTED || strchr(row->op->name, '.');
}

const quant_target *target_find(fxq_context *ctx, const char *name);
/* NULL if neither the target nor the context's custom ops have a row for the node. */
const target_op *target_row(const quant_target *target, const fxq_node *n);

/* Puts each custom op's replacement in its place, wherever its values are quantized. */
void replace_custom_ops(fxq_graph *g);

#endif
