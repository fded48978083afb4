/* Int8 transposed convolutions as plain ones.
 *
 * Along an axis of stride s, result q * s + phase is a convolution of the input, at q, with taps
 * phase, phase + s and so on. So one convolution with a set of filters for each phase makes every
 * result, and a transpose interleaves them. Where a phase has fewer taps than the others, or
 * dilation leaves gaps, its filter holds zeros. Integer sums are exact, so no result changes. */
#include "lower/cpu/cpu.h"
#include "ops/layer.h"

#include <assert.h>
#include <stdlib.h>

/* How many times the needed work the convolution may do before the op's eval is as fast. */
enum { MOST_EXCESS = 128 };
/* Stands in for a free spatial size. */
enum { ASSUMED_SIZE = 32 };

typedef struct phased_axis {
    int64_t old_taps, dilation, stride;
    int64_t taps;          /* of each phase's filter */
    int64_t before, after; /* the convolution's padding */
    int64_t skipped;       /* results that come before the first one wanted */
} phased_axis;

typedef struct phases {
    phased_axis axes[SPATIAL_AXES]; /* those that the op lacks come first, with one tap and phase */
    int spatial;
    int64_t count; /* of phases, over all the axes */
    layer_view old;
} phases;

/* False if the padding is free or far wider than the window. */
static bool split_axis(const fxq_node *n, int index, phased_axis *axis) {
    const layer_attrs *a = n->attrs;
    int64_t old_taps = weight_of(n)->results->shape[2 + index];
    int64_t stride = a->stride.count ? a->stride.at[index] : 1;
    int64_t dilation = a->dilation.count ? a->dilation.at[index] : 1;
    int64_t reach = (old_taps - 1) * dilation + 1;
    fxq_dim before = a->pad_before.count ? a->pad_before.at[index] : 0;
    fxq_dim after = a->pad_after.count ? a->pad_after.at[index] : 0;
    if (!dim_is_constant(before) || !dim_is_constant(after) ||
        max64(llabs(before), llabs(after)) > reach + stride)
        return false;
    int64_t taps = ceil_div(reach, stride);
    int64_t first = min64(floor_div(before, stride), taps - 1);
    *axis = (phased_axis){.old_taps = old_taps,
                          .dilation = dilation,
                          .stride = stride,
                          .taps = taps,
                          .before = taps - 1 - first,
                          .after = max64(floor_div(reach - after - 1, stride), 0),
                          .skipped = before - first * stride};
    return true;
}

/* How many more windows the convolution has than the input has pixels, as a ratio. */
static double excess_windows(const phased_axis *axis, fxq_dim size) {
    int64_t pixels = dim_is_constant(size) ? max64(size, 1) : ASSUMED_SIZE;
    return (double)(pixels + axis->before + axis->after - axis->taps + 1) / (double)pixels;
}

static bool has_constant_operands(const fxq_node *n) {
    coded weight = coded_arg(n, OPERAND_WEIGHT);
    coded y = coded_arg(n, OPERAND_RESULT);
    return constant_of(weight.codes) && tensor_count(weight.codes->results) &&
           is_absent_or_constant(weight.scale) && is_absent_or_constant(weight.zero_point) &&
           is_absent_or_constant(bias_of(n)) && is_absent_or_constant(y.scale);
}

static bool split_into_phases(const fxq_node *n, phases *p) {
    int spatial = n->results->rank - 2;
    if (!has_constant_operands(n) || !((const layer_attrs *)n->attrs)->channels_last)
        return false;
    const phased_axis none = {1, 1, 1, 1};
    *p = (phases){{none, none, none}, spatial, 1, layer_view_of(n)};
    double excess = 1;
    double growth = 1; /* of the weight, by the zeros that it gains */
    for (int i = 0; i < spatial; i++) {
        phased_axis *axis = &p->axes[SPATIAL_AXES - spatial + i];
        if (!split_axis(n, i, axis))
            return false;
        p->count *= axis->stride;
        excess *= excess_windows(axis, input_of(n)->results->shape[1 + i]);
        growth *= (double)(axis->taps * axis->stride) / (double)axis->old_taps;
    }
    int64_t elements = tensor_count(weight_of(n)->results);
    return fmax(excess, 1) * growth <= MOST_EXCESS &&
           spend_on_folding(n->graph, size_mul(elements, (int64_t)growth) / 4);
}

/* The old tap behind tap `index` of that phase's filter, or -1 if there is none. Each number runs
 * over all the axes. */
static int64_t old_tap(const phases *p, int64_t phase, int64_t index) {
    int64_t old = 0;
    int64_t inner = 1;
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        const phased_axis *a = &p->axes[i];
        int64_t offset = (a->taps - 1 - index % a->taps) * a->stride + phase % a->stride;
        if (offset % a->dilation || offset / a->dilation >= a->old_taps)
            return -1;
        old += offset / a->dilation * inner;
        inner *= a->old_taps;
        index /= a->taps;
        phase /= a->stride;
    }
    return old;
}

/* The new filters are ordered by group, phase and old filter. This gives the old output channel. */
static int64_t old_filter(const phases *p, int64_t filter) {
    int64_t per_group = p->old.outputs / p->old.groups;
    return filter / (p->count * per_group) * per_group + filter % per_group;
}

static fxq_node *phased_weight(const coded *weight, const phases *p) {
    const layer_view *v = &p->old;
    coded_tensor old = tensors_of(*weight);
    fxq_tensor type = {old.codes->dtype, 2, {p->count * v->outputs, v->inputs}};
    assert(type.dtype == FXQ_S8);
    for (int i = SPATIAL_AXES - p->spatial; i < SPATIAL_AXES; i++)
        type.shape[type.rank++] = p->axes[i].taps;
    int64_t taps = shape_product(&type, 2, type.rank);
    constant *c = constant_new(weight->codes->graph->ctx, &type);
    for (int64_t line = 0; c && line < type.shape[0] * taps; line++) {
        int64_t filter = line / taps;
        int64_t output = old_filter(p, filter);
        int64_t source = old_tap(p, filter / (v->outputs / v->groups) % p->count, line % taps);
        int32_t zero = coded_qparams(&old, output).zero_point;
        int64_t from = row_start(v, output) + source;
        int64_t to = filter * v->inputs * taps + line % taps;
        for (int64_t i = 0; i < v->inputs; i++, from += v->column_step, to += taps)
            ((int8_t *)c->tensor.data)[to] =
                (int8_t)(source < 0 ? zero : ((const int8_t *)old.codes->data)[from]);
    }
    return graph_constant(weight->codes->graph, weight->codes->target, c);
}

/* Repeats a value for each output channel over the phases. A scalar or NULL stays as it is. */
static fxq_node *phased_vector(fxq_node *old, const phases *p) {
    if (!old || !old->results->rank)
        return old;
    fxq_tensor type = {old->results->dtype, 1, {p->count * p->old.outputs}};
    constant *c = constant_new(old->graph->ctx, &type);
    for (int64_t i = 0; c && i < type.shape[0]; i++)
        memcpy(element_address(&c->tensor, i), element_address(old->results, old_filter(p, i)),
               dtypes[type.dtype].size);
    return graph_constant(old->graph, old->target, c);
}

/* From [image and z, y, x, group, z phase, y phase, x phase, filter] to the wanted pixels. */
static fxq_node *interleave(fxq_node *phased, const phases *p, const fxq_tensor *wanted) {
    fxq_graph *g = phased->graph;
    const fxq_dim *size = phased->results->shape;
    int spatial = p->spatial;
    shape_attrs apart = {
        {8,
         {spatial > 2 ? dim_mul(&g->dims, size[0], size[1]) : size[0],
          spatial > 1 ? size[spatial - 1] : 1, size[spatial], p->old.groups, p->axes[DEPTH].stride,
          p->axes[HEIGHT].stride, p->axes[WIDTH].stride, p->old.outputs / p->old.groups}}};
    transpose_attrs order = {{8, {0, 4, 1, 5, 2, 6, 3, 7}}};
    shape_attrs joined = {{wanted->rank, {size[0]}}};
    const phased_axis *axes = p->axes + SPATIAL_AXES - spatial;
    for (int i = 0; i < spatial; i++)
        joined.shape.at[1 + i] = dim_mul(&g->dims, size[1 + i], axes[i].stride);
    joined.shape.at[1 + spatial] = p->old.outputs;
    fxq_node *y = CALL(g, &op_transpose, &order, CALL(g, &op_reshape, &apart, phased));
    y = CALL(g, &op_reshape, &joined, y);
    for (int i = 0; i < spatial; i++) {
        slice_attrs part = {1 + i, axes[i].skipped, wanted->shape[1 + i], 1};
        if (part.count != joined.shape.at[1 + i])
            y = CALL(g, &op_slice, &part, y);
    }
    return y;
}

static void replace_layer(fxq_graph *g, fxq_node *n, const phases *p) {
    layer_attrs a = *(const layer_attrs *)n->attrs;
    a.stride = a.dilation = (int_list){0};
    a.pad_before = a.pad_after = (int_list){p->spatial};
    for (int i = 0; i < p->spatial; i++) {
        a.pad_before.at[i] = p->axes[SPATIAL_AXES - p->spatial + i].before;
        a.pad_after.at[i] = p->axes[SPATIAL_AXES - p->spatial + i].after;
    }
    graph_insert_before(g, n);
    coded operands[] = {coded_arg(n, OPERAND_INPUT), coded_arg(n, OPERAND_WEIGHT), {bias_of(n)}};
    coded *weight = &operands[OPERAND_WEIGHT];
    coded y = coded_arg(n, OPERAND_RESULT);
    weight->codes = phased_weight(weight, p);
    fxq_node **vectors[] = {&weight->scale, &weight->zero_point, &operands[OPERAND_BIAS].codes,
                            &y.scale};
    for (size_t i = 0; i < COUNT_OF(vectors); i++)
        *vectors[i] = phased_vector(*vectors[i], p);
    fxq_node *phased = call_coded(g, &op_qconv, &a, operands, 3, y.scale ? &y : NULL);
    if (phased)
        node_replace(n, interleave(phased, p, n->results));
}

static void split_transposed(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    if (!graph_may_call(g, &op_qconv_transpose))
        return;
    EACH_NODE(n, g) {
        phases p;
        if (is_call(n, &op_qconv_transpose) && !pass_keeps(args, n->op) && split_into_phases(n, &p))
            replace_layer(g, n, &p);
    }
}

const pass pass_split_transposed = {
    "split-transposed",
    "turn an int8 transposed convolution with the channels last into a plain one and a transpose",
    .def = {.run = split_transposed, .options = "keep"},
};
