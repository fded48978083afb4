#include "quant/improve/layers.h"

#include "base/sort.h"

#include <stdlib.h>

bool is_layer(const fxq_node *n) {
    const fxq_tensor *weight = calls_layer(n) ? constant_of(through_observers(weight_of(n))) : NULL;
    return weight && weight->dtype == FXQ_F32 && tensor_count(weight) > 0 &&
           is_absent_or_constant(bias_of(n));
}

float row_peak(const layer_view *v, int64_t output) {
    const float *row = v->weights + row_start(v, output);
    int64_t runs = v->column_step == v->taps ? 1 : v->inputs;
    value_range range = {0, 0};
    for (int64_t i = 0; i < runs; i++)
        range_include(&range, row + i * v->column_step, row_length(v) / runs);
    return fmaxf(-range.min, range.max);
}

const float *norm_gains(const fxq_node *value) {
    bool is_norm = is_call(value, &op_layer_norm) || is_call(value, &op_rms_norm);
    const fxq_tensor *gains = is_norm ? constant_of(arg(value, 1)) : NULL;
    return gains && gains->dtype == FXQ_F32 && tensor_count(gains) == last_dim(value->results)
               ? gains->data
               : NULL;
}

double positive_median(arena *a, const double *values, int64_t count) {
    double *sorted = ARENA_NEW(a, double, count);
    size_t kept = 0;
    for (int64_t i = 0; sorted && i < count; i++)
        if (values[i] > 0)
            sorted[kept++] = values[i];
    if (kept)
        qsort(sorted, kept, sizeof *sorted, compare_reals);
    return kept ? sorted[kept / 2] : 0;
}

bool is_shared_weight(const fxq_node *weight) {
    /* In all the copies together. As codes, so many take less room than a few nodes. */
    enum { MOST_COPIED = 1024 };
    int64_t elements = 0;
    for (const use *u = weight->uses; u && elements <= MOST_COPIED; u = u->next)
        elements += max64(tensor_count(weight->results), 1);
    return !only_user(weight) && elements > MOST_COPIED;
}

void replace_constant(fxq_node *n, int index, const char *fallback_path, constant *value) {
    fxq_graph *g = n->graph;
    fxq_node *old = arg(n, index);
    graph_insert_before(g, n);
    if (old)
        graph_inherit_origin(g, old);
    fxq_node *fresh = graph_constant(g, old ? old->target : fallback_path, value);
    if (!fresh)
        return;
    use_set(&n->args[index], fresh);
    if (old) {
        node_erase_dead(old);
        node_inherit_path(fresh, old);
    }
}
