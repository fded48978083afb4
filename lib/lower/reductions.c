/* Reductions and norms, in the forms that have fast kernels. */
#include "lower/backend.h"
#include "pass/rewrite.h"

static const int_list *axes_of(const fxq_match *m, const char *name) {
    return &((const reduce_attrs *)fxq_match_value(m, name)->attrs)->axes;
}

static fxq_node *join_log_softmax(fxq_graph *g, const fxq_match *m) {
    const int_list *peak = axes_of(m, "peak");
    const int_list *total = axes_of(m, "total");
    fxq_node *x = fxq_match_value(m, "x");
    if (x->results->dtype != FXQ_F32 || peak->count != 1 || total->count != 1 ||
        peak->at[0] != total->at[0])
        return NULL;
    return CALL(g, &op_log_softmax, &(axis_attrs){peak->at[0]}, x);
}

/* One whose parameters are constant has already become a multiply and an add. */
static fxq_node *spell_out_batch_norm(fxq_graph *g, const fxq_match *m) {
    enum { X, WEIGHT, BIAS, MEAN, VARIANCE };
    const fxq_node *n = fxq_match_root(m);
    const shape_attrs column = {{n->results->rank - 1, {n->results->shape[1], 1, 1, 1, 1, 1, 1}}};
    float eps = ((const norm_attrs *)n->attrs)->eps;
    fxq_node *padding = fxq_add_constant(g, "eps", &(fxq_tensor){FXQ_F32, .data = &eps});
    fxq_node *spread = CALL(g, &op_sqrt, NULL, CALL(g, &op_add, NULL, arg(n, VARIANCE), padding));
    fxq_node *scale = CALL(g, &op_div, NULL, arg(n, WEIGHT), spread);
    fxq_node *y = CALL(g, &op_sub, NULL, arg(n, X), CALL(g, &op_reshape, &column, arg(n, MEAN)));
    y = CALL(g, &op_mul, NULL, y, CALL(g, &op_reshape, &column, scale));
    return CALL(g, &op_add, NULL, y, CALL(g, &op_reshape, &column, arg(n, BIAS)));
}

/* The sum behind a mean of integers has 64 bits, whatever their type. */
static fxq_node *widen_integer_mean(fxq_graph *g, const fxq_match *m) {
    const fxq_node *n = fxq_match_root(m);
    const fxq_dtype dtype = n->results->dtype;
    if (dtypes[dtype].is_float || dtypes[dtype].size == sizeof(int64_t))
        return NULL;
    fxq_node *wide = CALL(g, &op_cast, &(cast_attrs){FXQ_S64}, arg(n, 0));
    return CALL(g, &op_cast, &(cast_attrs){dtype}, CALL(g, &op_mean, n->attrs, wide));
}

void lower_reductions(fxq_graph *g) {
    static const rule rules[] = {
        {"log-softmax", "sub(shifted@sub(x, peak@amax(x)), log(total@sum(exp(shifted))))",
         .build = join_log_softmax},
        {"batch-norm", "batch_norm(x, weight, bias, mean, variance)",
         .build = spell_out_batch_norm},
        {"integer-mean", "mean(x)", .build = widen_integer_mean},
        {0},
    };
    if (graph_may_call(g, &op_amax) || graph_may_call(g, &op_batch_norm) ||
        graph_may_call(g, &op_mean))
        rewrite(g, rules);
}
