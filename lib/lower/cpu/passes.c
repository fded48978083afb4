/* The graph rewriting that only the cpu backend wants. None of it changes a bit of a result. */
#include "lower/cpu/cpu.h"
#include "lower/qdq.h"
#include "ops/attention.h"
#include "pass/rewrite.h"

static fxq_node *softmax_on_last_axis(fxq_graph *g, const fxq_match *m) {
    int last = fxq_match_root(m)->results->rank - 1;
    int64_t axis = ((const axis_attrs *)fxq_match_root(m)->attrs)->axis;
    if (axis == last)
        return NULL;
    transpose_attrs swap = {{last + 1, {0, 1, 2, 3, 4, 5, 6, 7}}};
    swap.perm.at[axis] = last;
    swap.perm.at[last] = axis;
    fxq_node *moved = CALL(g, &op_transpose, &swap, fxq_match_value(m, "x"));
    return CALL(g, &op_transpose, &swap, CALL(g, &op_softmax, NULL, moved));
}

/* With the channels first, a group's elements are contiguous. So a group norm is a layer norm over
 * the last axis of [image, group, elements], followed by each channel's weight and bias. */
static fxq_node *groups_as_rows(fxq_graph *g, const fxq_match *m) {
    const fxq_node *n = fxq_match_root(m);
    const fxq_tensor *type = n->results;
    const norm_attrs *a = n->attrs;
    if (!dim_is_constant(a->groups) || type->shape[1] == 0)
        return NULL;
    shape_attrs rows = {
        {3, {type->shape[0], a->groups, dim_div(&g->dims, type->shape[1], a->groups)}}};
    shape_attrs whole = {{type->rank}};
    shape_attrs column = {{type->rank - 1, {type->shape[1], 1, 1, 1, 1, 1, 1}}};
    memcpy(whole.shape.at, type->shape, sizeof whole.shape.at);
    for (int axis = 2; axis < type->rank; axis++)
        rows.shape.at[2] = dim_mul(&g->dims, rows.shape.at[2], type->shape[axis]);
    fxq_node *y = CALL(g, &op_reshape, &rows, arg(n, 0));
    y = CALL(g, &op_reshape, &whole, CALL(g, &op_layer_norm, &(norm_attrs){.eps = a->eps}, y));
    for (int i = 1; i <= 2; i++)
        if (arg(n, i))
            y = CALL(g, i == 1 ? &op_mul : &op_add, NULL, y,
                     CALL(g, &op_reshape, &column, arg(n, i)));
    return y;
}

static void split_group_norm(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    static const rule rules[] = {
        {"group-norm-rows", "group_norm(x, w?, b?)", .build = groups_as_rows},
        {0},
    };
    if (!pass_keeps(args, &op_group_norm) && !allows_any_layout(args))
        rewrite(g, rules);
}

const pass pass_split_group_norm = {
    "split-group-norm", "turn a group norm into a layer norm, a multiply and an add",
    .def = {.run = split_group_norm, .options = "keep, any_layout"}};

static bool reads_transposes(const fxq_match *m) {
    for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++) {
        const fxq_node *x = arg(fxq_match_root(m), i);
        x = is_call(x, &op_reshape) && only_user(x) ? arg(x, 0) : x;
        if (!is_call(x, &op_transpose) || !only_user(x))
            return false;
    }
    return true;
}

/* A cache is read where it lies, since moving it costs more than attending to it does. */
static bool reads_no_cache(const fxq_match *m) {
    for (int i = ATTENTION_KEY; i <= ATTENTION_VALUE; i++) {
        const fxq_node *x = arg(fxq_match_root(m), i);
        if (is_call(x, &op_concat) || x->kind == FXQ_PLACEHOLDER)
            return false;
    }
    return true;
}

#define SWAP(x) "transpose(" x ", perm=[0, 2, 1, 3])"

static const rule rules[] = {
    /* The attention kernel can read [batch, tokens, heads, width] as it lies. The transposes that
     * this adds cancel those that the model has around attention. */
    {"attention-in-place", "a@attention(" SWAP("q") ", k, v, s, mask?, tokens_first=false)",
     SWAP("attention(q, " SWAP("k") ", " SWAP("v") ", s, mask, tokens_first=true, ..a)"),
     reads_no_cache},
    /* With the tokens before the batch, as nn.MultiheadAttention has them, the transposes join into
     * ones that move nothing at a batch of 1. */
    {"attention-regrouped", "a@attention(q, k, v, s, mask?, tokens_first=false)",
     SWAP(
         "attention(" SWAP("q") ", " SWAP("k") ", " SWAP("v") ", s, mask, tokens_first=true, ..a)"),
     reads_transposes},
    {0},
};

static void project_all_inputs(fxq_graph *g) {
    project_inputs(g, false);
}

const pass pass_project_inputs = {
    "project-inputs", "multiply the input of a recurrent layer by its weight beforehand",
    project_all_inputs};

static void choose_forms(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    static const rule softmax_rules[] = {
        {"softmax-last", "softmax(x)", .build = softmax_on_last_axis},
        {0},
    };
    if (!allows_any_layout(args))
        rewrite(g, softmax_rules);
    rewrite(g, rules);
}

const pass pass_cpu_forms = {
    "cpu-forms", "put softmax on the last axis, and let attention read its heads in place",
    .def = {.run = choose_forms, .options = "any_layout"}};

const pass pass_cpu = {
    "cpu",
    "all that the cpu backend does to a lowered graph",
    STEPS(&pass_project_inputs, &pass_fuse_float, &pass_channels_last, &pass_split_transposed,
          &pass_flatten_volumes, &pass_split_group_norm, &pass_cpu_forms, &pass_canonicalize,
          &pass_cse, &pass_fold, &pass_dce),
};
