/* The op that stops a run whose sizes or values the model was not made for. */
#include "ops/runtime/runtime.h"

static bool refuse(const op_call *c) {
    const check_attrs *a = c->attrs;
    text got = {.ctx = c->ctx};
    for (int i = 0; i < a->got.count; i++) {
        text_add(&got, i == 0 ? ", but got " : i + 1 < a->got.count ? ", " : " and ");
        dim_print(&got, c->dims, a->got.at[i]);
    }
    error_set(c->ctx, FXQ_ERROR_INVALID, "%s%s",
              *a->message ? a->message : "a condition of the model does not hold",
              text_string(&got));
    text_free(&got);
    return false;
}

static bool surely_applies(const check_attrs *a) {
    for (int i = 0; i < a->when.count; i++)
        if (!dim_is_constant(a->when.at[i]) || a->when.at[i] == 0)
            return false;
    return true;
}

/* Sizes are checked here, so only when they change. */
static bool infer_check(const op_call *c) {
    const check_attrs *a = c->attrs;
    *c->out = (fxq_tensor){FXQ_BOOL};
    return !surely_applies(a) || !dim_is_constant(a->margin) || a->margin >= 0 || refuse(c);
}

static void eval_check(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    *(bool *)c->out->data = true;
    if (x && surely_applies(c->attrs) && tensor_count(x) && memchr(x->data, 0, tensor_bytes(x)))
        refuse(c);
}

const fxq_op op_check = {
    .name = "check",
    PARAMS({"x", T_BOOL, .optional = true}),
    ATTRS(check_attrs, FIELD(DIM, check_attrs, margin, 0), FIELD(DIMS, check_attrs, when, 0),
          FIELD(TEXT, check_attrs, message, 0), FIELD(DIMS, check_attrs, got, 0)),
    .traits = OP_CHECKS | OP_KEEP,
    .infer = infer_check,
    .eval = eval_check,
};
