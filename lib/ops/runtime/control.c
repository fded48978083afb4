/* The two ops through which data steers a run. Binding does their real work. */
#include "ops/runtime/runtime.h"

static bool infer_read_sizes(const op_call *c) {
    const read_attrs *a = c->attrs;
    *c->out = (fxq_tensor){FXQ_S64, 1, {0}};
    /* Binding leaves the symbols as they are, but passes an empty table. */
    for (int i = 0; i < a->sizes.count; i++)
        if (dim_is_constant(a->sizes.at[i]) ||
            (c->dims->expressions.count && !dim_is_symbol(c->dims, a->sizes.at[i])))
            return REFUSE(c, "`sizes` must be a list of symbols");
    return (a->first >= 0 &&
            (!is_concrete(c->in[0]) || a->first <= tensor_count(c->in[0]) - a->sizes.count)) ||
           REFUSE(c, "`x` must have an element for each symbol");
}

const fxq_op op_read_sizes = {
    .name = "read_sizes",
    PARAMS({"x", T_ANY & ~T_FLOAT}),
    ATTRS(read_attrs, FIELD(DIMS, read_attrs, sizes, 0), FIELD(INT, read_attrs, first, 0)),
    .traits = OP_DEFINES_SIZES | OP_KEEP,
    .infer = infer_read_sizes,
};

static bool infer_choose(const op_call *c) {
    const choose_attrs *a = c->attrs;
    bool is_known = dim_is_constant(a->index);
    if (is_known && (a->index < 0 || a->index >= c->count || !c->in[a->index]))
        return REFUSE(
            c,
            "the inputs lead to case %lld, for which the model is not valid; if their shapes "
            "decide that, pin those when you import it",
            (long long)a->index);
    const fxq_tensor *first = NULL;
    for (int i = 0; i < c->count; i++) {
        first = first ? first : c->in[i];
        if (c->in[i] && (c->in[i]->dtype != first->dtype || c->in[i]->rank != a->shape.count))
            return REFUSE(c, "the arguments must have one dtype, and the rank of `shape`");
    }
    if (!first)
        return REFUSE(c, "`x` is missing");
    *c->out = (fxq_tensor){first->dtype, first->rank};
    for (int axis = 0; axis < first->rank; axis++) {
        c->out->shape[axis] = a->shape.at[axis];
        if (is_known && !dims_may_equal(c->dims, c->in[a->index]->shape[axis], a->shape.at[axis]))
            return REFUSE(c, "the chosen argument must have the shape given");
    }
    return true;
}

static void eval_choose(const op_call *c) {
    memcpy(c->out->data, c->in[((const choose_attrs *)c->attrs)->index]->data,
           tensor_bytes(c->out));
}

const fxq_op op_choose = {
    .name = "choose",
    PARAMS({"x", T_ANY, .optional = true}),
    ATTRS(choose_attrs, FIELD(DIM, choose_attrs, index, 0), FIELD(DIMS, choose_attrs, shape, 0)),
    .traits = OP_VARIADIC | OP_CHOOSES,
    .infer = infer_choose,
    .eval = eval_choose,
};
