#include "quant/policy.h"

/* Low enough to erase no real signal, and high enough that a bias divided by the product of two
 * scales stays finite. */
#define CPU_EPS 0x1p-48F

static bool has_constant_weights(const fxq_node *n) {
    return constant_of(arg(n, 1)) && tensor_count(arg(n, 1)->results) > 0 &&
           is_absent_or_constant(arg(n, 2));
}

static bool has_scalar_operand(const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (constant_of(arg(n, i)) && arg(n, i)->results->rank == 0)
            return true;
    return false;
}

static bool has_like_operands(const fxq_node *n) {
    return same_type(arg(n, 0)->results, arg(n, 1)->results);
}

static const target_op cpu_ops[] = {
    {&op_conv, CLASS_WEIGHTED, ROLE_LEADS_UNIT | ROLE_TAKES_RESIDUAL, has_constant_weights},
    {&op_linear, CLASS_WEIGHTED, ROLE_LEADS_UNIT | ROLE_TAKES_RESIDUAL | ROLE_DYNAMIC,
     has_constant_weights},
    {&op_add, CLASS_OWN, ROLE_LEADS_UNIT, has_like_operands},
    {&op_avg_pool, CLASS_OWN},
    {&op_relu, CLASS_UNSUPPORTED, ROLE_ENDS_UNIT},
    {&op_clamp, CLASS_UNSUPPORTED, ROLE_ENDS_UNIT},
    {&op_max_pool, CLASS_SHARING},
    {&op_reshape, CLASS_SHARING},
    {&op_transpose, CLASS_SHARING},
    {&op_concat, CLASS_SHARING},
    {0},
};

static const target_op fbgemm_ops[] = {
    {&op_conv, CLASS_WEIGHTED, ROLE_LEADS_UNIT, has_constant_weights},
    {&op_linear, CLASS_WEIGHTED, ROLE_LEADS_UNIT | ROLE_DYNAMIC, has_constant_weights},
    {&op_add, CLASS_SHARING, ROLE_LEADS_UNIT, has_scalar_operand},
    {&op_mul, CLASS_SHARING, ROLE_LEADS_UNIT, has_scalar_operand},
    {&op_add, CLASS_OWN, ROLE_LEADS_UNIT},
    {&op_mul, CLASS_OWN, ROLE_LEADS_UNIT},
    {&op_matmul, CLASS_OWN},
    {&op_hardswish, CLASS_OWN},
    {&op_leaky_relu, CLASS_OWN},
    {&op_batch_norm, CLASS_OWN},
    {&op_layer_norm, CLASS_OWN},
    {&op_sigmoid, CLASS_FIXED, .fixed = {1.0F / 256, 0}},
    {&op_hardsigmoid, CLASS_FIXED, .fixed = {1.0F / 256, 0}},
    {&op_softmax, CLASS_FIXED, .fixed = {1.0F / 256, 0}},
    {&op_tanh, CLASS_FIXED, .fixed = {2.0F / 256, 128}},
    {&op_relu, CLASS_SHARING, ROLE_ENDS_UNIT},
    {&op_clamp, CLASS_SHARING},
    {&op_max_pool, CLASS_SHARING},
    {&op_avg_pool, CLASS_SHARING},
    {&op_mean, CLASS_SHARING},
    {&op_reshape, CLASS_SHARING},
    {&op_transpose, CLASS_SHARING},
    {&op_slice, CLASS_SHARING},
    {&op_concat, CLASS_SHARING},
    {0},
};

#define CPU_WEIGHTS \
    { FXQ_S8, {2, {-127, 127}}, .symmetric = true, .per_channel = true, .eps = CPU_EPS }
#define FBGEMM_WEIGHTS \
    { FXQ_S8, .symmetric = true, .per_channel = true, .eps = DEFAULT_EPS }

static const quant_target targets[] = {
    {
        "cpu",
        cpu_ops,
        {{FXQ_U8, .eps = CPU_EPS}, CPU_WEIGHTS},
        {{FXQ_U8, .dynamic = true, .per_channel = true, .eps = CPU_EPS}, CPU_WEIGHTS},
        .only_between_layers = true,
    },
    {
        "fbgemm",
        fbgemm_ops,
        {{FXQ_U8, .reduce_range = true, .eps = DEFAULT_EPS}, FBGEMM_WEIGHTS},
        {{FXQ_U8, .dynamic = true, .eps = DEFAULT_EPS}, FBGEMM_WEIGHTS},
    },
};

bool policy_from_options(fxq_context *ctx, const fxq_quantize_options *given,
                         fxq_quantize_options *options, quant_policy *policy) {
    if (failed(ctx) || !options_read(ctx, options, sizeof *options, given))
        return false;
    static const char *const methods[] = {"minmax"};
    if (!FIND_NAMED(ctx, "method", options->method, methods))
        return false;
    const quant_target *t = FIND_NAMED(ctx, "target", options->target, targets);
    if (t)
        *policy = (quant_policy){t, options->dynamic ? &t->dynamic_config : &t->static_config};
    return t != NULL;
}

const qconfig *policy_config(const quant_policy *policy, const fxq_node *n) {
    if (policy->choose)
        return policy->choose(policy, n);
    return n->kind == FXQ_PLACEHOLDER || n->kind == FXQ_OUTPUT ? NULL : policy->global;
}

const target_op *target_row(const quant_target *target, const fxq_node *n) {
    for (const target_op *row = target->ops; row->op; row++)
        if (row->op == n->op && n->results->dtype == FXQ_F32 && (!row->when || row->when(n)))
            return row;
    return NULL;
}
