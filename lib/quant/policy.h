/* What to quantize and how: a target's table of ops, and each node's observers. */
#ifndef FXQ_QUANT_POLICY_H
#define FXQ_QUANT_POLICY_H

#include "ir/graph.h"
#include "ops/quantize.h"

#include <fxq/quantize.h>

typedef enum op_class {
    CLASS_UNSUPPORTED,
    CLASS_WEIGHTED, /* argument 1 is a weight and argument 2 a bias */
    CLASS_OWN,      /* the output has its own range */
    CLASS_FIXED,    /* the output has set parameters */
    CLASS_SHARING,  /* the output has its input's range */
} op_class;

enum {
    ROLE_LEADS_UNIT = 1,     /* an activation after it needs no observer in between */
    ROLE_ENDS_UNIT = 2,      /* such an activation */
    ROLE_TAKES_RESIDUAL = 4, /* nor does an add between the two */
    ROLE_DYNAMIC = 8,        /* it has a dynamic form */
};

typedef struct target_op {
    const fxq_op *op;
    op_class class;
    unsigned roles;
    bool (*when)(const fxq_node *n); /* the first row that accepts a node is its row */
    qparams fixed;
} target_op;

typedef struct qconfig {
    observer_attrs activation, weight;
} qconfig;

typedef struct quant_target {
    const char *name;
    const target_op *ops; /* ends with a NULL op */
    qconfig static_config, dynamic_config;
    /* Quantize an op without weights only on a path from one weighted op to another, and an output
     * only if a quantized op reads it. Anywhere else rounding costs accuracy and gains no speed. */
    bool only_between_layers;
} quant_target;

typedef struct quant_policy {
    const quant_target *target;
    const qconfig *global;
    /* If set, it decides instead. NULL keeps the node in float. */
    const qconfig *(*choose)(const struct quant_policy *policy, const fxq_node *n);
} quant_policy;

/* Reads the caller's options into `options`, and makes the policy that they ask for. */
bool policy_from_options(fxq_context *ctx, const fxq_quantize_options *given,
                         fxq_quantize_options *options, quant_policy *policy);

const qconfig *policy_config(const quant_policy *policy, const fxq_node *n);
/* NULL if the target does not know the op. */
const target_op *target_row(const quant_target *target, const fxq_node *n);

void prepare(fxq_graph *g, const quant_policy *policy);
void convert(fxq_graph *g, const quant_policy *policy, const fxq_stats *stats);

#endif
