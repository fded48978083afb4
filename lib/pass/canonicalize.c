/* One spelling for each thing, so that later passes need look for only one. */
#include "ops/ops.h"
#include "pass/pass.h"
#include "pass/rewrite.h"

static const int_list *perm_of(const fxq_node *n) {
    return &((const transpose_attrs *)n->attrs)->perm;
}

static fxq_node *compose_transposes(fxq_graph *g, const fxq_match *m) {
    transpose_attrs both = {*perm_of(fxq_match_root(m))};
    for (int i = 0; i < both.perm.count; i++)
        both.perm.at[i] = perm_of(fxq_match_value(m, "inner"))->at[both.perm.at[i]];
    return CALL(g, &op_transpose, &both, fxq_match_value(m, "x"));
}

static bool moves_only_unit_axes(const fxq_match *m) {
    const int_list *perm = perm_of(fxq_match_root(m));
    int64_t previous = -1;
    for (int i = 0; i < perm->count; i++) {
        if (fxq_match_root(m)->results->shape[i] == 1)
            continue;
        if (perm->at[i] < previous)
            return false;
        previous = perm->at[i];
    }
    return true;
}

static fxq_node *reshape_like_root(fxq_graph *g, const fxq_match *m) {
    const fxq_tensor *type = fxq_match_root(m)->results;
    shape_attrs to = {{type->rank}};
    memcpy(to.shape.at, type->shape, sizeof to.shape.at);
    return CALL(g, &op_reshape, &to, fxq_match_value(m, "x"));
}

static fxq_node *pool_whole_image(fxq_graph *g, const fxq_match *m) {
    const fxq_tensor *x = fxq_match_value(m, "x")->results;
    layer_attrs pool = {.kernel = {2, {x->shape[2], x->shape[3]}}};
    return CALL(g, &op_avg_pool, &pool, fxq_match_value(m, "x"));
}

static fxq_node *absorb_padding(fxq_graph *g, const fxq_match *m) {
    const pad_attrs *pad = fxq_match_value(m, "pad")->attrs;
    layer_attrs conv = *(const layer_attrs *)fxq_match_root(m)->attrs;
    int spatial = fxq_match_root(m)->results->rank - 2;
    if (conv.channels_last || pad->axis < 2 || !dim_is_nonnegative(&g->dims, pad->before) ||
        !dim_is_nonnegative(&g->dims, pad->after))
        return NULL;
    int_list *sides[] = {&conv.pad_before, &conv.pad_after};
    for (int i = 0; i < 2; i++) {
        if (!sides[i]->count)
            *sides[i] = (int_list){spatial};
        fxq_dim *amount = &sides[i]->at[pad->axis - 2];
        *amount = dim_add(&g->dims, *amount, i ? pad->after : pad->before);
    }
    return CALL(g, &op_conv, &conv, fxq_match_value(m, "x"), fxq_match_value(m, "w"),
                fxq_match_value(m, "b"));
}

/* A rule that gives `x` fires only where `x` already has the result's type. */
static const rule rules[] = {
    {"idle-reshape", "reshape(x)", "x"},
    {"idle-expand", "expand(x)", "x"},
    {"idle-cast", "cast(x)", "x"},
    {"idle-concat", "concat(x)", "x"},
    {"idle-slice", "slice(x, step=1)", "x"},
    {"idle-pad", "pad(x, before=0, after=0)", "x"},
    {"add-zero", "add(x, 0)", "x"},
    {"times-one", "mul(x, 1)", "x"},
    {"over-one", "div(x, 1)", "x"},
    {"square", "pow(x, 2)", "mul(x, x)"},
    {"cube", "pow(x, 3)", "mul(mul(x, x), x)"},
    {"inverse-root", "pow(x, -0.5)", "reciprocal(sqrt(x))"},
    {"reciprocal", "div(1, x)", "reciprocal(x)"},
    {"two-negs", "neg(neg(x))", "x"},
    {"two-relus", "relu(r@relu(x))", "r"},
    {"minus-zero", "sub(x, 0)", "x"},
    {"two-reshapes", "outer@reshape(reshape(x))", "reshape(x, ..outer)"},
    {"two-transposes", "transpose(inner@transpose(x))", .build = compose_transposes},
    {"unit-transpose", "transpose(x)", .when = moves_only_unit_axes, .build = reshape_like_root},
    {"linear", "matmul(x, w:const)", "linear(x, transpose(w, perm=[1, 0]))"},
    {"global-pool", "mean(x, axes=[2, 3])", .build = pool_whole_image},
    {"padded-conv", "conv(pad@pad(x, mode=constant, value=0), w, b?)", .build = absorb_padding},
    {0},
};

static void canonicalize(fxq_graph *g) {
    rewrite(g, rules);
}

const pass pass_canonicalize = {
    "canonicalize",
    "drop ops that do nothing, merge reshapes and transposes, turn matmul by a constant into "
    "linear",
    canonicalize,
};
