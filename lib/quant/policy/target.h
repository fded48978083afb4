/* A target as the quantizer uses it: an fxq_target_def, checked and with its names looked up. */
#ifndef FXQ_QUANT_POLICY_TARGET_H
#define FXQ_QUANT_POLICY_TARGET_H

#include "ir/graph.h"
#include "ops/quantize.h"

#include <fxq/target.h>

typedef struct observer {
    const fxq_op *op;
    observer_attrs attrs;
} observer;

/* <fxq/target.h> describes all but the last three. */
enum {
    ROLE_DYNAMIC = FXQ_OP_DYNAMIC,
    ROLE_BLOCKS = FXQ_OP_BLOCKS,
    ROLE_WEIGHT_ONLY = FXQ_OP_WEIGHT_ONLY,
    ROLE_GIVES_CODES = FXQ_OP_GIVES_CODES,
    ROLE_DEPTHWISE_SCALES = FXQ_OP_DEPTHWISE_SCALES,
    ROLE_TABLE = 1 << 16,    /* argument 0 is the weight, and there is no float input */
    ROLE_FIXED_U8 = 1 << 17, /* `fixed` is for u8 codes, whatever the target's activations are */
    /* Both matrices are weights. The input and the state are rounded as the model runs, whatever
     * the qconfig's activations are, and the results are floats. */
    ROLE_RECURRENT = 1 << 18,
};

typedef VEC(const fxq_op *) op_list;

static inline bool op_list_has(const op_list *list, const fxq_op *op) {
    for (size_t i = 0; i < list->count; i++)
        if (list->at[i] == op)
            return true;
    return false;
}

typedef bool node_condition(const fxq_node *n);

typedef struct target_op {
    const fxq_op *op;
    fxq_op_class class;
    unsigned roles;
    node_condition *when; /* the first row that accepts a node is its row */
    qparams fixed;
    const fxq_op *replacement; /* of a custom op */
    /* The ops that join its *unit*: a run of ops with no observer between them, which a runtime
     * fuses into one kernel. */
    op_list fuses;
} target_op;

enum { MOST_BLOCK = 1 << 16 };

typedef struct quant_target {
    const fxq_target_def *def;
    VEC(target_op) ops;
    target_op other_layers; /* the row of any layer op that `ops` does not list */
    observer activation, dynamic_activation, weight;
    op_list forbidden;
    bool forbids_float;
} quant_target;

static inline bool requantizes_by_integers(const fxq_target_def *def) {
    return def->arithmetic.requantize && strcmp(def->arithmetic.requantize, "float") != 0;
}

static inline bool is_sparing(const quant_target *target) {
    return target->def->flags & FXQ_TARGET_SPARING;
}

static inline bool has_dynamic_activations(const quant_target *target) {
    return target->dynamic_activation.attrs.dynamic;
}

/* True for ops that even a sparing target quantizes: those with weights, and custom ops. */
static inline bool is_wanted_anywhere(const target_op *row) {
    return row->class == FXQ_CLASS_WEIGHTED || row->op->traits & OP_CUSTOM;
}

/* The position of the weight among the arguments of a node of FXQ_CLASS_WEIGHTED. */
static inline int weight_position(const fxq_node *n, const target_op *row) {
    return n->op->layer ? n->op->layer->weight : row->roles & ROLE_TABLE ? 0 : 1;
}

/* targets.c: the built-in ones. Both give NULL past the last. */

const fxq_target_def *builtin_target(int index);
const char *target_name(int index);

/* target_read.c */

/* In the arena, and borrowing the definition. NULL, with an error, if that has a mistake. */
const quant_target *target_read(arena *a, const fxq_target_def *def);
observer default_observer(void);
/* Sets an error if its literals contradict each other. */
bool check_observer(fxq_context *ctx, const observer *o);

/* target_rows.c */

/* What a node must be like to get the row, by the name in the row's definition, which may be NULL.
 * Sets an error if there is no such condition for the row's op. */
node_condition *condition_for(fxq_context *ctx, const target_op *row, const char *name);
/* How the target quantizes the node: by a row of its own, by the one that was registered for a
 * custom op, or as any other layer. NULL if it does not. */
const target_op *target_row(const quant_target *target, const fxq_node *n);
bool has_dynamic_form(const quant_target *target, const fxq_node *n);

/* custom.c. Puts each custom op's replacement in its place, wherever its values are quantized. */
void replace_custom_ops(fxq_graph *g);

#endif
