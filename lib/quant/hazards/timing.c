/* Layers that time a model's result, as a speech synthesizer's durations and pitch do.
 *
 * Elsewhere a rounding error stays where it arose. But a duration that rounds the other way changes
 * a length and shifts all that follows. An error in a frequency adds up for as long as the phase
 * runs, and the least noise turns the phase of a spectrum's quiet bins. No error is small enough
 * for that, so all the layers behind such a value count. */
#include "ops/layer.h"
#include "ops/recurrent.h"
#include "ops/runtime/runtime.h"
#include "quant/hazards/hazards.h"

static void mark_shape(const fxq_graph *g, const fxq_node *n, bool *sizes) {
    for (int axis = 0; n && axis < n->results->rank; axis++)
        dim_mark(&g->dims, n->results->shape[axis], sizes);
}

/* By expression: whether it is part of the shape of an output, or of what a layer reads. */
static const bool *find_lengths(arena *a, const fxq_graph *g) {
    bool *sizes = ARENA_NEW(a, bool, g->dims.expressions.count + 1);
    for (const fxq_node *n = sizes ? g->first : NULL; n; n = n->next)
        for (int i = 0; i < n->arg_count; i++)
            if (n == g->output || (i == 0 && (calls_layer(n) || is_recurrent(n))))
                mark_shape(g, arg(n, i), sizes);
    return sizes;
}

static bool defines_length(const fxq_node *n, const bool *lengths) {
    const int_list *symbols =
        has_trait(n, OP_DEFINES_SIZES) ? &((const read_attrs *)n->attrs)->sizes : &(int_list){0};
    for (int i = 0; i < symbols->count; i++)
        if (lengths[dim_index(symbols->at[i])])
            return true;
    return false;
}

/* A detector's boxes are counted, and a decoder's tokens are picked. Those are decisions, which
 * most errors leave alone, and the verdict weighs them. */
static bool decides(const fxq_node *n) {
    const bool is_order = is_call(n, &op_getitem) && is_call(arg(n, 0), &op_topk) &&
                          !dtypes[n->results->dtype].is_float;
    return is_order || n->results->dtype == FXQ_BOOL || n->op == &op_argmax ||
           n->op == &op_argmin || n->op == &op_nms || n->op == &op_unique;
}

/* By node id. A size that comes from the boxes that were kept is that of a mask or a crop. Its
 * error is a pixel at one object's edge, and shifts nothing else. */
static const bool *find_after_suppression(arena *a, const fxq_graph *g) {
    bool *is_after = ARENA_NEW(a, bool, g->id_count);
    for (const fxq_node *n = is_after ? g->first : NULL; n; n = n->next) {
        is_after[n->id] = n->op == &op_nms;
        for (int i = 0; i < n->arg_count; i++)
            is_after[n->id] |= arg(n, i) && is_after[arg(n, i)->id];
    }
    return is_after;
}

static bool keeps_phase(const fxq_node *n) {
    return is_affine(n) || n->op == &op_resize || n->op == &op_resize_nearest || n->op == &op_mod ||
           n->op == &op_fmod;
}

/* What a value goes on to become, with no layer between. */
enum { BECOMES_SINE = 1, BECOMES_ANGLE = 2 };

static unsigned fate_through(const fxq_node *user, const uint8_t *fates) {
    if (user->op == &op_sin || user->op == &op_cos)
        return BECOMES_SINE;
    if (user->op == &op_atan || user->op == &op_atan2)
        return BECOMES_ANGLE;
    return keeps_phase(user) ? fates[user->id] : 0;
}

/* Of the node's arguments. */
static timing timing_before(const fxq_node *n, timing own, unsigned fate, const bool *lengths) {
    if (defines_length(n, lengths))
        return SETS_LENGTH;
    if (own)
        return decides(n) ? UNTIMED : own;
    const bool makes_phase =
        n->op == &op_cumsum ? fate & BECOMES_SINE : n->op == &op_dft && fate & BECOMES_ANGLE;
    return makes_phase ? SETS_PHASE : UNTIMED;
}

timing *find_timing(arena *a, const fxq_graph *g) {
    timing *found = ARENA_NEW(a, timing, g->id_count);
    uint8_t *fates = ARENA_NEW(a, uint8_t, g->id_count);
    const bool *lengths = find_lengths(a, g);
    const bool *is_of_boxes = find_after_suppression(a, g);
    if (failed(a->ctx))
        return NULL;
    EACH_NODE_REVERSED(n, g) {
        EACH_USE(u, n) {
            const size_t user = u->user->id;
            const timing needed = is_of_boxes[user]
                                      ? UNTIMED
                                      : timing_before(u->user, found[user], fates[user], lengths);
            found[n->id] = needed > found[n->id] ? needed : found[n->id];
            fates[n->id] |= fate_through(u->user, fates);
        }
    }
    return found;
}
