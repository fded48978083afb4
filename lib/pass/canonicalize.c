/* One spelling for each thing, so that later passes need look for only one. */
#include "ops/lowered.h"
#include "ops/ops.h"
#include "ops/quantize.h"
#include "pass/attention.h"
#include "pass/moves.h"
#include "pass/pass.h"
#include "pass/reshape.h"
#include "pass/rewrite.h"

#include <math.h>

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

fxq_node *reshape_to(fxq_graph *g, fxq_node *x, const fxq_tensor *type) {
    if (!x || same_shape(x->results, type))
        return x;
    x = is_call(x, &op_reshape) ? arg(x, 0) : x;
    shape_attrs to = {{type->rank}};
    memcpy(to.shape.at, type->shape, sizeof to.shape.at);
    return same_shape(x->results, type) ? x : CALL(g, &op_reshape, &to, x);
}

static fxq_node *reshape_like_root(fxq_graph *g, const fxq_match *m) {
    return reshape_to(g, fxq_match_value(m, "x"), fxq_match_root(m)->results);
}

/* NULL unless the weight's leading axes are all 1. */
static fxq_node *as_matrix(fxq_graph *g, fxq_node *weight) {
    const fxq_tensor *type = weight->results;
    fxq_tensor matrix = {.rank = 2, .shape = {type->shape[type->rank - 2], last_dim(type)}};
    return shape_product(type, 0, type->rank - 2) == 1 ? reshape_to(g, weight, &matrix) : NULL;
}

fxq_node *swap_last_axes(fxq_graph *g, fxq_node *x) {
    transpose_attrs swap = {{x ? x->results->rank : 0}};
    for (int axis = 0, rank = swap.perm.count; axis < rank; axis++)
        swap.perm.at[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return CALL(g, &op_transpose, &swap, x);
}

static fxq_node *weight_on_the_right(fxq_graph *g, const fxq_match *m) {
    fxq_node *matrix = as_matrix(g, fxq_match_value(m, "w"));
    fxq_node *y =
        matrix ? CALL(g, &op_linear, NULL, fxq_match_value(m, "x"), swap_last_axes(g, matrix))
               : NULL;
    return reshape_to(g, y, fxq_match_root(m)->results);
}

static fxq_node *weight_on_the_left(fxq_graph *g, const fxq_match *m) {
    fxq_node *x = fxq_match_value(m, "x");
    fxq_node *matrix = constant_of(x) ? NULL : as_matrix(g, fxq_match_value(m, "w"));
    fxq_node *y =
        matrix ? swap_last_axes(g, CALL(g, &op_linear, NULL, swap_last_axes(g, x), matrix)) : NULL;
    return reshape_to(g, y, fxq_match_root(m)->results);
}

static bool keeps_rows(const fxq_node *reshape) {
    const fxq_tensor *from = arg(reshape, 0)->results;
    return from->rank && reshape->results->rank && last_dim(from) == last_dim(reshape->results);
}

/* Exporters flatten the leading axes around a product. One of the two reshapes can then go. */
static fxq_node *unflatten_linear(fxq_graph *g, const fxq_match *m) {
    const fxq_node *root = fxq_match_root(m);
    const fxq_node *layer = arg(root, 0);
    fxq_node *x = fxq_match_value(m, "x");
    if (!keeps_rows(arg(layer, 0))) {
        if (!keeps_rows(root))
            return NULL;
        fxq_tensor rows = *root->results;
        rows.shape[rows.rank - 1] = last_dim(arg(layer, 0)->results);
        x = reshape_to(g, x, &rows);
    }
    graph_inherit_origin(g, layer);
    fxq_node *y = CALL(g, &op_linear, NULL, x, arg(layer, 1), arg(layer, 2));
    graph_inherit_origin(g, root);
    return reshape_to(g, y, root->results);
}

/* The bounds of the outer clamp, applied to those of the inner. */
static fxq_node *merge_clamps(fxq_graph *g, const fxq_match *m) {
    const activation_attrs *outer = fxq_match_root(m)->attrs;
    activation_attrs both = *(const activation_attrs *)fxq_match_value(m, "inner")->attrs;
    if (!(both.min <= both.max && outer->min <= outer->max))
        return NULL;
    both.min = clamp_float(both.min, outer->min, outer->max);
    both.max = clamp_float(both.max, outer->min, outer->max);
    return CALL(g, &op_clamp, &both, fxq_match_value(m, "x"));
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
    if (conv.channels_last || pad->axis < 2 || !dim_never_negative(&g->dims, pad->before) ||
        !dim_never_negative(&g->dims, pad->after))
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

/* An inner size of 1 does not broadcast, but a free one would pass until run time. */
static bool expands_only_batches(const fxq_match *m) {
    const fxq_tensor *x = fxq_match_value(m, "x")->results;
    const fxq_tensor *y = fxq_match_value(m, "y")->results;
    return x->rank >= 2 && y->rank >= 2 && last_dim(x) == y->shape[y->rank - 2];
}

#define RELU6_OF_X_PLUS_3 "clamp(add(x, 3), min=0, max=6)"

/* A rule that gives `x` fires only where `x` already has the result's type. */
/* A float that goes to a wider one comes back as it was. */
static bool widens_a_float(const fxq_match *m) {
    const dtype_info *own = &dtypes[fxq_match_value(m, "x")->results->dtype];
    const dtype_info *between = &dtypes[fxq_match_value(m, "wide")->results->dtype];
    return own->is_float && between->is_float && between->size > own->size;
}

static const rule rules[] = {
    {"idle-reshape", "reshape(x)", "x"},
    {"idle-expand", "expand(x)", "x"},
    {"idle-cast", "cast(x)", "x"},
    {"wide-and-back", "cast(wide@cast(x))", "x", .when = widens_a_float},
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
    {"two-clamps", "clamp(inner@clamp(x))", .build = merge_clamps},
    /* These come before a layer takes the 3 into its bias. */
    {"hardsigmoid", "div(" RELU6_OF_X_PLUS_3 ", 6)", "hardsigmoid(x, alpha=0.16666667, beta=0.5)"},
    {"hardswish", "div(mul(x, " RELU6_OF_X_PLUS_3 "), 6)", "hardswish(x)"},
    {"expanded-left", "matmul(expand(x:const), y)", "matmul(x, y)", .when = expands_only_batches},
    {"expanded-right", "matmul(x, expand(y:const))", "matmul(x, y)", .when = expands_only_batches},
    {"linear", "matmul(x, w:const)", .build = weight_on_the_right},
    {"linear-left", "matmul(w:const, x)", .build = weight_on_the_left},
    {"flat-linear", "reshape(linear(reshape(x), w, b?))", .build = unflatten_linear},
    {"grouped-heads", "attention(q, k, v, s, mask?)", .build = group_heads},
    {"global-pool", "mean(x, axes=[2, 3])", .build = pool_whole_image},
    {"padded-conv", "conv(pad@pad(x, mode=constant, value=0), w, b?)", .build = absorb_padding},
    {0},
};

/* Only the decomposed form is lowered and exported. A rule cannot replace a tuple. */
static void decompose_native(fxq_graph *g) {
    EACH_NODE(n, g) {
        const fxq_node *q = is_call(n, &op_getitem) ? arg(n, 0) : NULL;
        if (!is_call(q, &op_quantize_native))
            continue;
        coded given = coded_arg(q, OPERAND_RESULT);
        quantize_attrs plain = conversion_attrs(given.encoding);
        int64_t item = ((const getitem_attrs *)n->attrs)->index;
        graph_insert_before(g, n);
        node_replace(
            n, item == 0   ? CALL(g, &op_quantize, &plain, arg(q, 0), given.scale, given.zero_point)
               : item == 1 ? given.scale
                           : given.zero_point);
    }
}

/* Whether the dtype holds every value of a chosen scale, or of a zero point for byte codes. */
static bool holds_parameter(fxq_dtype dtype, const fxq_node *item) {
    bool is_zero_point = item->results->dtype == FXQ_S32;
    return dtype == FXQ_F64 || dtype == item->results->dtype ||
           (is_zero_point && dtype == FXQ_S64) ||
           (is_zero_point && dtype == FXQ_F32 &&
            has_byte_codes(chosen_encoding(arg(item, 0)->attrs)));
}

/* The item of a choose_qparams that `n` equals, if reshapes and casts have brought it back to its
 * type, as they do between PyTorch's operators. Otherwise NULL. */
static fxq_node *chosen_parameter(fxq_node *n) {
    enum { LONGEST_DETOUR = 6 };
    fxq_node *item = n;
    for (int i = 0; i < LONGEST_DETOUR && (item->op == &op_reshape || item->op == &op_cast); i++)
        item = arg(item, 0);
    if (item == n || !is_call(item, &op_getitem) || !is_call(arg(item, 0), &op_choose_qparams) ||
        !same_type(item->results, n->results))
        return NULL;
    for (; n != item; n = arg(n, 0))
        if (!holds_parameter(n->results->dtype, item))
            return NULL;
    return item;
}

static void canonicalize_graph(fxq_graph *g) {
    if (graph_may_call(g, &op_quantize_native))
        decompose_native(g);
    if (graph_may_call(g, &op_choose_qparams)) {
        EACH_NODE(n, g) {
            node_replace(n, chosen_parameter(n));
        }
    }
    delay_expands(g);
    rewrite(g, rules);
    /* Transposes that cancel have gone first, or joining could hide that they do. */
    uint64_t edits = g->edits;
    join_transposes(g);
    if (g->edits != edits)
        rewrite(g, rules);
}

const pass pass_canonicalize = {
    "canonicalize",
    "drop ops that do nothing, merge reshapes and transposes, turn matmul by a constant into "
    "linear",
    canonicalize_graph,
};
