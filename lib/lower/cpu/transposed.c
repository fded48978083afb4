/* Transposed convolutions as plain ones.
 *
 * Along an axis of stride s, result q * s + phase is a convolution of the input, at q, with taps
 * phase, phase + s and so on. So one convolution with a set of filters for each phase makes every
 * result, and a transpose interleaves them. */
#include "lower/cpu/cpu.h"
#include "lower/epilogue.h"

#include <stdlib.h>

/* With more excess work than this, the op's eval is as fast. */
enum { MOST_EXCESS = 12, MOST_AXES = 2, ASSUMED_SIZE = 32 };

typedef struct phased_axis {
    int64_t old_taps, stride, taps;
    int64_t before, after; /* the convolution's padding */
    int64_t skipped;       /* results that come before the first one wanted */
} phased_axis;

typedef struct phases {
    phased_axis axes[MOST_AXES]; /* one that the op lacks comes first, with one tap and phase */
    int spatial;
    int64_t count, groups, inputs, filters; /* the last two are those of one group */
} phases;

/* False if more than half of the new taps would be zeros. */
static bool split_axis(const fxq_node *n, int index, phased_axis *axis) {
    const layer_attrs *a = n->attrs;
    int64_t old_taps = arg(n, 1)->results->shape[2 + index];
    int64_t stride = a->stride.count ? a->stride.at[index] : 1;
    fxq_dim before = a->pad_before.count ? a->pad_before.at[index] : 0;
    fxq_dim after = a->pad_after.count ? a->pad_after.at[index] : 0;
    if (!dim_is_constant(before) || !dim_is_constant(after) || stride > 2 * old_taps ||
        max64(llabs(before), llabs(after)) > old_taps + stride ||
        (a->dilation.count && a->dilation.at[index] != 1))
        return false;
    int64_t taps = ceil_div(old_taps, stride);
    int64_t first = min64(floor_div(before, stride), taps - 1);
    *axis = (phased_axis){old_taps,
                          stride,
                          taps,
                          taps - 1 - first,
                          max64(floor_div(old_taps - after - 1, stride), 0),
                          before - first * stride};
    return true;
}

/* How many times the needed work the convolution does, as it also multiplies its padding. */
static double excess_work(const phased_axis *axis, fxq_dim size) {
    int64_t pixels = dim_is_constant(size) ? max64(size, 1) : ASSUMED_SIZE;
    return (double)(pixels + axis->before + axis->after - axis->taps + 1) / (double)pixels;
}

static bool split_into_phases(const fxq_node *n, phases *p) {
    const fxq_tensor *weight = constant_of(arg(n, 1));
    int spatial = n->results->rank - 2;
    if (!weight || !tensor_count(weight) || !is_absent_or_constant(arg(n, 2)) ||
        spatial > MOST_AXES || !((const layer_attrs *)n->attrs)->channels_last)
        return false;
    int64_t groups = ((const layer_attrs *)n->attrs)->groups;
    const phased_axis none = {1, 1, 1};
    *p = (phases){{none, none}, spatial, 1, groups, weight->shape[0] / groups, weight->shape[1]};
    double excess = 1;
    for (int i = 0; i < spatial; i++) {
        phased_axis *axis = &p->axes[MOST_AXES - spatial + i];
        if (!split_axis(n, i, axis))
            return false;
        p->count *= axis->stride;
        excess *= excess_work(axis, arg(n, 0)->results->shape[1 + i]);
    }
    return excess <= MOST_EXCESS;
}

/* The old tap behind a new one, or -1. */
static int64_t old_tap(const phased_axis *axis, int64_t phase, int64_t index) {
    int64_t old = (axis->taps - 1 - index) * axis->stride + phase;
    return old < axis->old_taps ? old : -1;
}

static float *fill_filter(const phases *p, int64_t phase, const float *first_input, float *to) {
    const phased_axis *y = &p->axes[0];
    const phased_axis *x = &p->axes[1];
    for (int64_t input = 0; input < p->inputs; input++) {
        const float *from = first_input + input * p->filters * y->old_taps * x->old_taps;
        for (int64_t i = 0; i < y->taps; i++) {
            int64_t row = old_tap(y, phase / x->stride, i);
            for (int64_t j = 0; j < x->taps; j++) {
                int64_t column = old_tap(x, phase % x->stride, j);
                *to++ = row < 0 || column < 0 ? 0 : from[row * x->old_taps + column];
            }
        }
    }
    return to;
}

/* The new filters are ordered by group, phase and old filter. */
static fxq_node *phased_weight(const fxq_node *old, const phases *p) {
    fxq_tensor type = {FXQ_F32, 2, {p->groups * p->count * p->filters, p->inputs}};
    for (int i = MOST_AXES - p->spatial; i < MOST_AXES; i++)
        type.shape[type.rank++] = p->axes[i].taps;
    constant *c = constant_new(old->graph->ctx, &type);
    float *to = c ? c->tensor.data : NULL;
    for (int64_t i = 0; to && i < type.shape[0]; i++) {
        int64_t filter = i / (p->count * p->filters) * p->inputs * p->filters + i % p->filters;
        to = fill_filter(p, i / p->filters % p->count,
                         (const float *)old->results->data +
                             filter * p->axes[0].old_taps * p->axes[1].old_taps,
                         to);
    }
    return graph_constant(old->graph, old->target, c);
}

static fxq_node *phased_bias(fxq_node *old, const phases *p) {
    if (!old)
        return NULL;
    shape_attrs apart = {{3, {p->groups, 1, p->filters}}};
    shape_attrs repeated = {{3, {p->groups, p->count, p->filters}}};
    shape_attrs flat = {{1, {p->groups * p->count * p->filters}}};
    fxq_node *bias = fxq_node_fold(CALL(old->graph, &op_reshape, &apart, old));
    bias = fxq_node_fold(CALL(old->graph, &op_expand, &repeated, bias));
    return fxq_node_fold(CALL(old->graph, &op_reshape, &flat, bias));
}

/* From [image, y, x, group, y phase, x phase, filter] to the wanted pixels. */
static fxq_node *interleave(fxq_node *phased, const phases *p, const fxq_tensor *wanted) {
    fxq_graph *g = phased->graph;
    const fxq_dim *size = phased->results->shape;
    shape_attrs apart = {{7,
                          {size[0], p->spatial > 1 ? size[1] : 1, size[p->spatial], p->groups,
                           p->axes[0].stride, p->axes[1].stride, p->filters}}};
    transpose_attrs order = {{7, {0, 1, 4, 2, 5, 3, 6}}};
    shape_attrs joined = {{wanted->rank, {size[0]}}};
    const phased_axis *axes = p->axes + MOST_AXES - p->spatial;
    for (int i = 0; i < p->spatial; i++)
        joined.shape.at[1 + i] = dim_mul(&g->dims, size[1 + i], axes[i].stride);
    joined.shape.at[1 + p->spatial] = p->groups * p->filters;
    fxq_node *y = CALL(g, &op_transpose, &order, CALL(g, &op_reshape, &apart, phased));
    y = CALL(g, &op_reshape, &joined, y);
    for (int i = 0; i < p->spatial; i++) {
        slice_attrs part = {1 + i, axes[i].skipped, wanted->shape[1 + i], 1};
        if (part.count != joined.shape.at[1 + i])
            y = CALL(g, &op_slice, &part, y);
    }
    return y;
}

static void replace_layer(fxq_graph *g, fxq_node *n, const phases *p) {
    layer_attrs a = {.pad_before = {p->spatial},
                     .pad_after = {p->spatial},
                     .groups = p->groups,
                     .channels_last = true,
                     .min = -INFINITY,
                     .max = INFINITY};
    for (int i = 0; i < p->spatial; i++) {
        a.pad_before.at[i] = p->axes[MOST_AXES - p->spatial + i].before;
        a.pad_after.at[i] = p->axes[MOST_AXES - p->spatial + i].after;
    }
    fxq_node *last = only_user(n) && absorb_bounds(&a, only_user(n)) ? only_user(n) : n;
    graph_insert_before(g, n);
    fxq_node *weight = phased_weight(arg(n, 1), p);
    fxq_node *bias = phased_bias(arg(n, 2), p);
    fxq_node *phased = CALL(g, &op_fused_conv, &a, arg(n, 0), weight, bias);
    if (phased)
        node_replace(last, interleave(phased, p, n->results));
}

static void split_transposed(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    if (!graph_may_call(g, &op_conv_transpose) || pass_keeps(args, &op_conv_transpose))
        return;
    EACH_NODE(n, g) {
        phases p;
        if (is_call(n, &op_conv_transpose) && split_into_phases(n, &p) &&
            spend_on_folding(g, tensor_count(arg(n, 1)->results)))
            replace_layer(g, n, &p);
    }
}

const pass pass_split_transposed = {
    "split-transposed",
    "turn a transposed convolution with the channels last into a plain one and a transpose",
    .def = {.run = split_transposed, .options = "keep"},
};
