/* Histograms of what the twin's switches quantize, beside the ranges that their codes cover. */
#include "base/arith.h"
#include "base/progress.h"
#include "flow/harm/twin.h"
#include "quant/policy/policy.h"

#include <stdlib.h>

typedef struct tally {
    fxq_tensor_harm shown;
    fxq_node *tap;
    float half_step;
    int64_t count;
} tally;

typedef struct survey {
    arena *arena;
    VEC(tally) tallies;
    bool binning; /* the first pass finds the extremes */
} survey;

static void observe(tally *t, const fxq_tensor *tensor, bool binning) {
    fxq_tensor_harm *s = &t->shown;
    const float *values = tensor->data;
    int64_t count = tensor_count(tensor);
    if (!binning) {
        value_range range = {s->min, s->max};
        range_include(&range, values, count);
        s->min = range.min;
        s->max = range.max;
        return;
    }
    double bins_a_unit = s->max > s->min ? FXQ_HARM_BINS / ((double)s->max - s->min) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (!(values[i] >= s->min && values[i] <= s->max))
            continue;
        s->bins[min64(FXQ_HARM_BINS - 1, (int64_t)(((double)values[i] - s->min) * bins_a_unit))]++;
        s->clipped += values[i] < s->low - t->half_step || values[i] > s->high + t->half_step;
        t->count++;
    }
}

static void after_step(void *user, const fxq_step *done) {
    survey *s = user;
    int64_t number =
        is_call(done->node, &op_observer) ? ((const observer_attrs *)done->node->attrs)->group : 0;
    if (number > 0 && (size_t)number <= s->tallies.count)
        observe(&s->tallies.at[number - 1], done->result, s->binning);
}

/* Finds the real range that the pair's codes cover: with a scale for each channel, the widest. */
static void read_range(tally *t, const fxq_node *pair) {
    while (has_trait(pair, OP_VIEW | OP_MOVES_DATA) && pair->arg_count)
        pair = arg(pair, 0);
    t->shown.low = t->shown.high = NAN;
    if (!is_call(pair, &op_dequantize))
        return;
    coded_tensor q = tensors_of(conversion_of(pair));
    for (int64_t i = 0; has_constant_qparams(q) && i < tensor_count(q.scale); i++) {
        qparams p = coded_qparams(&q, i);
        t->shown.low = fminf(t->shown.low, dequantize_value(q.encoding.qmin, p));
        t->shown.high = fmaxf(t->shown.high, dequantize_value(q.encoding.qmax, p));
        t->half_step = fmaxf(t->half_step, p.scale / 2);
    }
}

static const char *name_of(const fxq_node *value, const fxq_node *pair) {
    return value->kind == FXQ_GET_ATTR ? value->origin : node_label(quantizer_input(pair));
}

static tally *add_tally(survey *s, const toggle *w, int rank) {
    fxq_node *value = w->slot->value;
    tally t = {{sizeof t.shown, arena_string(s->arena, name_of(value, w->other)), rank,
                value->kind == FXQ_GET_ATTR, INFINITY, -INFINITY}};
    read_range(&t, w->other);
    for (int pass = 0; t.shown.is_constant && pass < 2; pass++)
        observe(&t, value->results, pass);
    if (!t.shown.is_constant) {
        graph_insert_after(value->graph, value);
        observer_attrs attrs = default_observer().attrs;
        attrs.group = (int64_t)s->tallies.count + 1;
        t.tap = CALL(value->graph, &op_observer, &attrs, value);
    }
    return VEC_PUSH(s->arena, &s->tallies, t) ? &s->tallies.at[s->tallies.count - 1] : NULL;
}

/* Leaves the twin with an observer in each switch. */
static void add_tallies(survey *s, const twin *t, const int *ranks) {
    size_t *numbers = ARENA_NEW(s->arena, size_t, t->graph->id_count);
    for (size_t i = 0; i < t->switches.count && !failed(s->arena->ctx); i++) {
        const toggle *w = &t->switches.at[i];
        if (!w->other)
            continue;
        bool is_bias = twin_is_fixed(t, w->other) && multiplies(w->slot->user) &&
                       w->slot - w->slot->user->args == bias_position(w->slot->user);
        if (ranks[w->group] < 0 || w->other->kind == FXQ_GET_ATTR || is_bias)
            continue;
        size_t *number = &numbers[w->other->id];
        tally *seen = *number ? &s->tallies.at[*number - 1] : add_tally(s, w, ranks[w->group]);
        if (!seen)
            return;
        *number = (size_t)(seen - s->tallies.at) + 1;
        seen->shown.layer = (int)min64(seen->shown.layer, ranks[w->group]);
        if (seen->tap)
            use_set(w->slot, seen->tap);
    }
}

static int compare_tensors(const void *left, const void *right) {
    const fxq_tensor_harm *a = *(const fxq_tensor_harm *const *)left;
    const fxq_tensor_harm *b = *(const fxq_tensor_harm *const *)right;
    return a->layer != b->layer               ? a->layer - b->layer
           : a->is_constant != b->is_constant ? a->is_constant - b->is_constant
                                              : strcmp(a->name, b->name);
}

const fxq_tensor_harm **describe_tensors(arena *a, twin *t, const fxq_quantize_options *o,
                                         const fxq_samples *samples, const int *ranks, int *count) {
    survey s = {a};
    add_tallies(&s, t, ranks);
    runner r = runner_open(graph_clone_unindexed(t->graph), o,
                           &(fxq_session_options){sizeof(fxq_session_options), 0, &s, after_step});
    int64_t total = 2 * samples->count;
    progress_begin(a->ctx, "counting values", total);
    for (int64_t i = 0; i < total && progress_announce(a->ctx, i); i++) {
        s.binning = i >= samples->count;
        runner_run(&r, samples_read(a->ctx, samples, i % samples->count));
    }
    progress_end(a->ctx);
    runner_close(&r);
    const fxq_tensor_harm **tensors = ARENA_NEW(a, const fxq_tensor_harm *, s.tallies.count);
    if (!tensors || failed(a->ctx))
        return NULL;
    /* A tensor in a branch that no sample took has nothing to show. */
    for (tally *seen = s.tallies.at; s.tallies.count--; seen++)
        if (seen->count) {
            seen->shown.clipped /= (double)seen->count;
            tensors[(*count)++] = &seen->shown;
        }
    qsort((void *)tensors, (size_t)*count, sizeof *tensors, compare_tensors);
    return tensors;
}
