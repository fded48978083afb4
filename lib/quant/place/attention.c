/* Attention rounds its operands itself as it runs, so it needs no observers: only its flag. */
#include "ops/attention.h"

#include "quant/policy/policy.h"

bool gets_int8_attention(const quant_policy *p, const fxq_node *n, const qconfig *config) {
    /* The native form is there to give PyTorch's numbers. */
    if (!is_call(n, &op_attention) || !(p->target->def->flags & FXQ_TARGET_INT8_ATTENTION) ||
        p->native || !config || !observer_is_integer(&config->activation.attrs))
        return false;
    fxq_dim queries = n->results->shape[attention_token_axis(n->attrs)];
    return !dim_is_constant(queries) || queries >= LEAST_INT8_QUERIES;
}

void convert_attention(fxq_graph *g, const quant_policy *p, const qconfig *const *configs,
                       size_t listed) {
    EACH_NODE(n, g) {
        if (!p->withholds_attention && n->id < listed && gets_int8_attention(p, n, configs[n->id]))
            ((attention_attrs *)n->attrs)->int8 = true;
    }
}
