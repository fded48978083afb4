/* Names and types do not tell a mask from other flags, nor which of its two values hides. So this
 * tries it: positions are padding if changing the other inputs there changes no result elsewhere.
 */
#include "flow/verdict/padding.h"

#include "base/arith.h"
#include "flow/runner.h"
#include "ops/ops.h"

#include <math.h>

position_view positions_in(const padding *p, const fxq_node *declared, const fxq_tensor *t) {
    for (int axis = p->rows > 1; p->hidden.count && tensor_count(t) && axis < t->rank; axis++) {
        /* A last axis of fixed size holds features, even if they are as many as the positions. */
        bool may_be_positions = axis < t->rank - 1 || !dtypes[t->dtype].is_float ||
                                !dim_is_constant(declared->results->shape[axis]);
        if (t->shape[axis] == p->length && may_be_positions &&
            (p->rows == 1 || t->shape[0] == p->rows))
            return (position_view){p->hidden.at, tensor_count(t) / p->rows,
                                   shape_product(t, axis + 1, t->rank), p->length};
    }
    return (position_view){0};
}

/* False unless there are both padded positions and others. */
static bool mark_positions(padding *p, const fxq_tensor *inputs) {
    const fxq_tensor *t = &inputs[p->input];
    int64_t count = tensor_count(t);
    int64_t hidden = 0;
    p->length = 1;
    for (int axis = 0; axis < t->rank; axis++)
        p->length = t->shape[axis] > 1 ? t->shape[axis] : p->length;
    p->length = p->holds_lengths ? max64(inputs[p->sequence].shape[p->axis], 1) : p->length;
    count *= p->holds_lengths ? p->length : 1;
    p->rows = count / p->length;
    p->hidden.count = 0;
    if (!vec_reserve(p->arena, &p->hidden.at, &p->hidden.capacity, count + 1, sizeof(bool)))
        return false;
    for (int64_t i = 0; i < count; i++)
        hidden += p->hidden.at[i] = p->holds_lengths
                                        ? i % p->length >= element_integer(t, i / p->length)
                                        : (element_real(t, i) == p->mark) != p->marks_the_rest;
    p->hidden.count = hidden && hidden < count ? (size_t)count : 0;
    return p->hidden.count > 0;
}

static bool is_zero_and_one_other(const fxq_tensor *t) {
    double other = 0;
    bool has_zero = false;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++) {
        double value = element_real(t, i);
        if (value != 0 && other != 0 && value != other)
            return false;
        has_zero = has_zero || value == 0;
        other = value != 0 ? value : other;
    }
    return has_zero && other != 0;
}

/* Gives each padded position the values of one that is not. False if that changes nothing. */
static bool disturb(const padding *p, const fxq_node *input, const fxq_tensor *t) {
    position_view v = positions_in(p, input, t);
    size_t size = dtypes[t->dtype].size;
    int64_t count = v.hidden ? tensor_count(t) : 0;
    int64_t shown = 0;
    bool changed = false;
    while (shown < count && is_hidden(&v, shown))
        shown++;
    for (int64_t i = 0; shown < count && i < count; i++) {
        const char *other = element_address(t, shown + i % v.stride);
        if (is_hidden(&v, i) && memcmp(element_address(t, i), other, size) != 0) {
            memcpy(element_address(t, i), other, size);
            changed = true;
        }
    }
    return changed;
}

void energy_add_shown(energy *e, const position_view *v, const fxq_tensor *exact,
                      const fxq_tensor *actual) {
    if (!v->hidden || !same_shape(exact, actual)) {
        energy_add(e, exact, actual);
        return;
    }
    for (int64_t i = 0, count = tensor_count(exact); i < count; i += v->stride)
        if (!is_hidden(v, i))
            energy_add(e, &(fxq_tensor){exact->dtype, 1, {v->stride}, element_address(exact, i)},
                       &(fxq_tensor){actual->dtype, 1, {v->stride}, element_address(actual, i)});
}

static bool has_positions(const padding *p, const fxq_tensor *outputs) {
    for (int i = 0; i < p->graph->output->arg_count; i++)
        if (positions_in(p, arg(p->graph->output, i), &outputs[i]).hidden)
            return true;
    return false;
}

static bool hides_positions(padding *p, const fxq_tensor *inputs, const fxq_tensor *expected,
                            float_run *run, void *user) {
    const fxq_graph *g = p->graph;
    if (!mark_positions(p, inputs) || !has_positions(p, expected))
        return false;
    arena scratch = {.ctx = g->ctx};
    fxq_tensor *disturbed = copy_tensors(&scratch, inputs, (int)g->inputs.count);
    bool changed = false;
    for (size_t i = 0; disturbed && i < g->inputs.count; i++)
        changed = (i != p->input && disturb(p, g->inputs.at[i], &disturbed[i])) || changed;
    const fxq_tensor *actual = changed ? run(user, disturbed) : NULL;
    if (changed && !actual && !must_stop(g->ctx)) /* the model refused the made-up sample */
        fxq_error_clear(g->ctx);
    bool hides = actual != NULL;
    for (int i = 0; hides && i < g->output->arg_count; i++) {
        position_view v = positions_in(p, arg(g->output, i), &expected[i]);
        energy e = {0};
        if (v.hidden)
            energy_add_shown(&e, &v, &expected[i], &actual[i]);
        hides = e.noise <= 1e-8 * e.signal;
    }
    arena_free(&scratch);
    return hides;
}

/* A model with attention may make its own mask, by comparing the tokens with the one that pads. */
static bool compares_with_padding(padding *p, const fxq_tensor *tokens) {
    if (dtypes[tokens->dtype].is_float || !tensor_count(tokens) ||
        !(graph_may_call(p->graph, &op_attention) || graph_may_call(p->graph, &op_softmax)))
        return false;
    EACH_USE(u, p->graph->inputs.at[p->input]) {
        const fxq_tensor *token =
            is_call(u->user, &op_equal) ? constant_of(arg(u->user, u == u->user->args)) : NULL;
        p->mark = token && is_scalar(token) ? element_real(token, 0) : NAN;
        p->marks_the_rest = false;
        if (element_real(tokens, tensor_count(tokens) - 1) == p->mark && tokens->rank > 0 &&
            last_dim(tokens) > 2 && element_real(tokens, tensor_count(tokens) - 2) == p->mark)
            return true;
    }
    return false;
}

/* An integer for each row may be its length along a free axis of another input, or along axis 1. */
static bool gives_lengths(padding *p, const fxq_tensor *inputs, const fxq_tensor *expected,
                          float_run *run, void *user) {
    const fxq_tensor *t = &inputs[p->input];
    p->sequence = p->input == 0;
    if (dtypes[t->dtype].is_float || t->rank != 1 || p->graph->inputs.count < 2 ||
        p->was_tried[p->input])
        return false;
    const fxq_tensor *declared = p->graph->inputs.at[p->sequence]->results;
    if (declared->rank < 2 || inputs[p->sequence].shape[0] != t->shape[0])
        return false;
    p->axis = dim_is_constant(declared->shape[1]) && !dim_is_constant(last_dim(declared))
                  ? declared->rank - 1
                  : 1;
    p->holds_lengths = true;
    p->was_tried[p->input] = mark_positions(p, inputs);
    p->holds_lengths = hides_positions(p, inputs, expected, run, user);
    return p->holds_lengths;
}

void padding_mark(padding *p, const fxq_tensor *inputs) {
    p->hidden.count = 0;
    if (p->is_known)
        mark_positions(p, inputs);
}

void padding_update(padding *p, const fxq_tensor *inputs, const fxq_tensor *expected,
                    float_run *run, void *user) {
    size_t count = p->graph->inputs.count;
    p->was_tried = p->was_tried ? p->was_tried : ARENA_NEW(p->arena, bool, count + 1);
    for (size_t i = 0; !p->is_known && i < count && !failed(p->arena->ctx); i++) {
        p->input = i;
        bool is_flag = is_zero_and_one_other(&inputs[i]);
        p->is_known = !is_flag && (count == 1 ? compares_with_padding(p, &inputs[i])
                                              : gives_lengths(p, inputs, expected, run, user));
        for (int side = 0; is_flag && !p->was_tried[i] && !p->is_known && side < 2; side++) {
            p->mark = 0;
            p->marks_the_rest = side;
            p->is_known = hides_positions(p, inputs, expected, run, user);
        }
        p->was_tried[i] = p->was_tried[i] || is_flag;
    }
    padding_mark(p, inputs);
}
