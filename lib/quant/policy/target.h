/* A target: a table of what a runtime can run in int8, and the observers that suit it. */
#ifndef FXQ_QUANT_POLICY_TARGET_H
#define FXQ_QUANT_POLICY_TARGET_H

#include "ir/graph.h"
#include "ops/quantize.h"

#include <fxq/quantize.h>

/* A *unit* is a run of ops with no observer between them, which a runtime fuses into one kernel. */
enum {
    ROLE_LEADS_UNIT = 1,     /* an activation function after the op joins its unit */
    ROLE_ENDS_UNIT = 2,      /* an activation function that may join the unit before it */
    ROLE_TAKES_RESIDUAL = 4, /* an add after the op joins its unit */
    ROLE_DYNAMIC = 8,        /* the op has a dynamically quantized form */
    ROLE_TABLE = 16,         /* argument 0 is the weight, and there is no float input */
    ROLE_WEIGHT_ONLY = 32,   /* the op is quantized only when activations are not */
    ROLE_GIVES_CODES = 64,   /* the runtime's int8 kernel cannot output floats */
    /* A depthwise weight has its scales along axis 0, where its channels are, although the op's
     * outputs are otherwise on axis 1. Other runtimes take scales only along that axis. */
    ROLE_DEPTHWISE_SCALES = 128,
    ROLE_BLOCKS = 256, /* the weight is a matrix that may be stored in blocks */
    /* Both matrices are weights. The input and the state are rounded as the model runs, whatever
     * the qconfig's activations are, and the results are floats. */
    ROLE_RECURRENT = 512,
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
    TARGET_INT8_ATTENTION = 2, /* the runtime has attention with `int8` */
};

enum { MOST_BLOCK = 1 << 16 };

typedef struct quant_target {
    const char *name;
    const target_op *ops;   /* ends with a NULL op */
    target_op other_layers; /* the row of any layer op that `ops` does not list */
    unsigned flags;
    /* Observers, as a setting would give them. A NULL one is not offered. */
    const char *activation, *dynamic_activation, *weight;
    const fxq_setting *defaults; /* ends with a NULL name */
    struct {
        int64_t least, most; /* 0 if it has no block weights */
        bool are_powers_of_two;
    } blocks; /* a block's length is a multiple of the least */
} quant_target;

/* True for ops that are quantized even under TARGET_SPARING: those with weights, and custom ops. */
static inline bool is_wanted_anywhere(const target_op *row) {
    return row->class == FXQ_CLASS_WEIGHTED || row->op->traits & OP_CUSTOM;
}

/* The position of the weight among the arguments of a node of FXQ_CLASS_WEIGHTED. */
static inline int weight_position(const fxq_node *n, const target_op *row) {
    return n->op->layer ? n->op->layer->weight : row->roles & ROLE_TABLE ? 0 : 1;
}

/* NULL past the last. */
const char *target_name(int index);
const quant_target *target_find(fxq_context *ctx, const char *name);
/* How the target quantizes the node: by a row of its own, by the one that was registered for a
 * custom op, or as any other layer. NULL if it does not. */
const target_op *target_row(const quant_target *target, const fxq_node *n);
bool has_dynamic_form(const quant_target *target, const fxq_node *n);

/* Puts each custom op's replacement in its place, wherever its values are quantized. */
void replace_custom_ops(fxq_graph *g);

#endif
