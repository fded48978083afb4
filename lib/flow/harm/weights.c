/* Giving the twin the float model's constants in place of the quantized ones. */
#include "flow/harm/weights.h"
#include "ops/blocks.h"
#include "ops/quantize.h"
#include "pass/pass.h"
#include "quant/improve/layers.h"

#include <fxq/edit.h>

enum { MOST_COMPARED = 512 };

/* With no name to go by, the least cosine between a stored constant and its original: for a layer's
 * weights, which smoothing may have rescaled, and for other constants. */
#define LIKE_WEIGHTS 0.8
#define LIKE_OTHERS 0.99
/* Below this cosine a matching name is doubted. With a suffix, "linear" also matches "linear_1". */
#define UNRELATED 0.25

/* The most relative squared error that rounding alone explains: about 33 dB. */
#define ROUNDING_DISTANCE 0.0005

typedef struct original {
    const fxq_node *user, *value;
    bool transposed;
} original;

typedef struct restorer {
    twin *twin;
    fxq_graph *simplified;
    VEC(original) originals;
    VEC(layer_weights) layers;
} restorer;

static void keep_result(void *user, const fxq_node *node, const fxq_tensor *values, int count) {
    if (node->kind == FXQ_OUTPUT && count == 1)
        *(constant **)user = constant_copy(node->graph->ctx, values);
}

static constant *evaluate(fxq_node *n) {
    if (n->kind == FXQ_GET_ATTR)
        return constant_retain(n->constant);
    constant *result = NULL;
    fxq_graph *part = fxq_graph_extract(n->graph, NULL, 0, &n, 1);
    fxq_interpret(part, NULL, 0, keep_result, (void *)&result);
    fxq_graph_free(part);
    return result;
}

static bool is_float_array(const fxq_node *n) {
    return n && !is_tuple(n) && n->results->dtype == FXQ_F32 && is_concrete(n->results) &&
           tensor_count(n->results) > 0;
}

static void list_originals(restorer *r, const fxq_graph *g) {
    EACH_NODE(n, g) {
        for (int i = 0; n->op && i < n->arg_count; i++)
            for (int transposed = 0; constant_of(arg(n, i)) && is_float_array(arg(n, i)) &&
                                     transposed <= (arg(n, i)->results->rank == 2);
                 transposed++)
                (void)VEC_PUSH(&r->twin->arena, &r->originals,
                               ((original){n, arg(n, i), transposed}));
    }
}

static float original_element(const original *o, int64_t index) {
    const fxq_tensor *t = o->value->results;
    return ((const float *)
                t->data)[o->transposed ? index % t->shape[0] * t->shape[1] + index / t->shape[0]
                                       : index];
}

typedef struct likeness {
    double cosine, distance; /* the second is squared, and relative to what is stored */
} likeness;

/* Compares about MOST_COMPARED elements, spread over the tensor. */
static likeness likeness_of(const original *o, const fxq_tensor *stored) {
    double sums[3] = {0};
    int64_t count = tensor_count(stored);
    for (int64_t i = 0; i < count; i += count / MOST_COMPARED | 1) {
        double theirs = original_element(o, i);
        double ours = ((const float *)stored->data)[i];
        sums[0] += theirs * ours;
        sums[1] += theirs * theirs;
        sums[2] += ours * ours;
    }
    double cosine = sums[0] / sqrt(sums[1] * sums[2]);
    return (likeness){isfinite(cosine) ? cosine : 0, (sums[1] - 2 * sums[0] + sums[2]) / sums[2]};
}

static bool has_shape(const original *o, const fxq_node *n, const fxq_tensor *stored) {
    const fxq_tensor *type = o->value->results;
    return !o->transposed
               ? same_shape(type, stored)
               : o->user->op != n->op &&
                     same_shape(&(fxq_tensor){FXQ_F32, 2, {type->shape[1], type->shape[0]}},
                                stored);
}

/* Ways to match a node to the float model's, the most trusted first. Other quantizers add a suffix
 * to a name, as in "Conv_quant". */
typedef enum clue { SAME_NAME, NAME_WITH_SUFFIX, CONTENT } clue;

static bool is_named_after(const fxq_node *n, const fxq_node *theirs, clue by) {
    size_t length = strlen(node_label(theirs));
    return (n->op == theirs->op || (multiplies(n) && multiplies(theirs))) &&
           strncmp(node_label(n), node_label(theirs), length) == 0 &&
           node_label(n)[length] == (by == SAME_NAME ? '\0' : '_');
}

/* Finds the float model's constant that `stored` came from, by its user's name or else by content.
 * Among candidates, one that differs only by rounding is best. Next is one from the simplified
 * float model, since smoothing starts from those. */
static const original *find_original(const restorer *r, const use *slot, const fxq_tensor *stored) {
    const fxq_node *n = slot->user;
    const original *best = NULL;
    double best_score = -INFINITY;
    bool is_related = false;
    for (clue by = SAME_NAME; by <= CONTENT && !is_related; by++)
        for (size_t i = 0; i < r->originals.count; i++) {
            const original *o = &r->originals.at[i];
            if (!has_shape(o, n, stored) || (by != CONTENT && !is_named_after(n, o->user, by)))
                continue;
            likeness l = likeness_of(o, stored);
            double score = l.distance < ROUNDING_DISTANCE
                               ? 5 - l.distance
                               : l.cosine + 2 * (o->user->graph == r->simplified);
            bool relates = l.cosine > UNRELATED || l.distance < ROUNDING_DISTANCE;
            score += 10 * relates;
            if (score > best_score &&
                (by != CONTENT || l.cosine > (multiplies(n) ? LIKE_WEIGHTS : LIKE_OTHERS))) {
                best = o;
                best_score = score;
                is_related = relates;
            }
        }
    return best;
}

static constant *original_values(const original *o, const fxq_tensor *type) {
    if (!o->transposed)
        return constant_retain(o->value->constant);
    constant *values = constant_new(o->value->graph->ctx, type);
    for (int64_t i = 0; values && i < tensor_count(type); i++)
        ((float *)values->tensor.data)[i] = original_element(o, i);
    return values;
}

/* Takes over the reference to `value`. A path that is in use gets a suffix, so the node's origin
 * records the path as it was given. */
static fxq_node *add_constant(const use *slot, const char *path, constant *value) {
    graph_insert_before(slot->user->graph, slot->user);
    fxq_graph_set_origin(slot->user->graph, path, NULL);
    return graph_constant(slot->user->graph, path, value);
}

static void find_biases(const restorer *r, layer_weights *w) {
    const twin *t = r->twin;
    const fxq_node *original_layer = w->original;
    int bias = bias_position(w->layer);
    int weight = w->layer->op->layer ? w->layer->op->layer->weight : 1;
    /* Of the ops that are no layers, only norms have the bias straight after the one weight. */
    bool takes_bias = bias != NO_BIAS && (w->layer->op->layer || bias == weight + 1) &&
                      w->slots[0] == &w->layer->args[weight] && original_layer->op == w->layer->op;
    fxq_node *ours = takes_bias ? arg(w->layer, bias) : NULL;
    if (!is_float_array(ours) || !twin_is_fixed(t, ours))
        return;
    const fxq_node *theirs = arg(original_layer, bias);
    /* Before simplifying, the float model may have its bias in a node of its own. */
    if (theirs ? !constant_of(theirs) || !same_type(theirs->results, ours->results)
               : original_layer->graph != r->simplified)
        return;
    w->slots[1] = &w->layer->args[bias];
    w->stored[1] = evaluate(ours);
    /* Bias correction gives a bias to a layer that had none. */
    w->exact[1] =
        theirs ? constant_retain(theirs->constant) : constant_new(t->arena.ctx, ours->results);
    if (w->exact[1] && !theirs)
        memset(w->exact[1]->tensor.data, 0, tensor_bytes(ours->results));
}

static bool differs(const constant *a, const constant *b) {
    return a && b && memcmp(a->tensor.data, b->tensor.data, tensor_bytes(&a->tensor)) != 0;
}

/* Whether rounding alone would explain the difference, in every row. */
static bool is_near(const layer_weights *w) {
    const fxq_tensor *t = &w->stored[0]->tensor;
    const float *stored = t->data;
    const float *exact = w->exact[0]->tensor.data;
    int64_t length = shape_product(t, 1, t->rank);
    for (int64_t first = 0; first < tensor_count(t); first += length) {
        energy e = {0};
        for (int64_t i = first; i < first + length; i++) {
            e.signal += (double)exact[i] * exact[i];
            e.noise += (double)(stored[i] - exact[i]) * (stored[i] - exact[i]);
        }
        if (e.noise > ROUNDING_DISTANCE * e.signal)
            return false;
    }
    return true;
}

/* Makes the layer's weight and bias switches between the exact constants and what the graph had,
 * and releases the constants in `w`. */
static void finish(twin *t, layer_weights *w) {
    bool changed = differs(w->stored[0], w->exact[0]) || differs(w->stored[1], w->exact[1]);
    bool rounded = w->slots[0]->value->kind != FXQ_GET_ATTR;
    for (int i = 0; i < 2; i++) {
        fxq_node *exact = w->exact[i] && (changed || rounded) && !failed(t->arena.ctx)
                              ? add_constant(w->slots[i], w->path, constant_retain(w->exact[i]))
                              : NULL;
        if (exact)
            twin_add_switch(t, w->slots[i], exact, w->layer, rounded);
        constant_release(w->stored[i]);
        constant_release(w->exact[i]);
    }
    const map_entry *number = map_find(&t->layer_numbers, node_label(w->layer));
    if (number && number->number && multiplies(w->layer) && multiplies(w->original))
        t->layers.at[number->number - 1].name = arena_string(&t->arena, node_label(w->original));
}

/* The factor for each column, if the lookup's only user multiplies by such constants. */
static const float *factors_after(const fxq_node *lookup) {
    const fxq_node *user = only_user(lookup);
    const fxq_tensor *t = is_call(user, &op_mul) ? constant_of(arg(user, 1)) : NULL;
    return t && t->dtype == FXQ_F32 && t->rank == 1 && t->shape[0] == last_dim(lookup->results)
               ? t->data
               : NULL;
}

/* A table that is tied to a layer may have had its columns divided, and a `mul` added that undoes
 * that. Takes over the reference to `table`. */
static constant *divided_like_stored(constant *table, const use *slot, const original *o) {
    const float *factors = table && is_lookup(slot) ? factors_after(slot->user) : NULL;
    if (!factors || !is_call(o->user, &op_gather) || factors_after(o->user))
        return table;
    constant *divided = constant_copy(table->ctx, &table->tensor);
    for (int64_t i = 0, count = tensor_count(&table->tensor); divided && i < count; i++)
        ((float *)divided->tensor.data)[i] /= factors[i % table->tensor.shape[1]];
    constant_release(table);
    return divided;
}

static void restore(restorer *r, use *slot) {
    twin *t = r->twin;
    layer_weights w = {slot->user, NULL, {slot}, {evaluate(slot->value)}};
    const original *o = w.stored[0] ? find_original(r, slot, &w.stored[0]->tensor) : NULL;
    if (!o) {
        fxq_node *stored = w.stored[0] ? add_constant(slot, "stored", w.stored[0]) : NULL;
        if (stored)
            use_set(slot, stored);
        return;
    }
    w.original = o->user;
    w.path = o->value->target;
    w.exact[0] = divided_like_stored(original_values(o, &w.stored[0]->tensor), slot, o);
    find_biases(r, &w);
    bool may_be_rescaled = multiplies(w.layer) && !failed(t->arena.ctx) && !is_near(&w);
    if (!may_be_rescaled || !VEC_PUSH(&t->arena, &r->layers, w))
        finish(t, &w);
}

/* True for a layer's weights, and for other ops' constants that are stored as codes or f16. A
 * norm's float weights are left alone, since they may hold smoothing factors that the twin needs.
 */
static bool wants_restoring(const twin *t, const fxq_node *n, int index) {
    const fxq_node *value = arg(n, index);
    if (!is_float_array(value) || value->id >= t->first_new_id || !twin_is_fixed(t, value))
        return false;
    if (multiplies(n) && index != bias_position(n))
        return true;
    while (has_trait(value, OP_VIEW | OP_MOVES_DATA) && value->arg_count)
        value = arg(value, 0);
    return !multiplies(n) && (is_call(value, &op_dequantize) ||
                              is_call(value, &op_dequantize_blocks) || is_call(value, &op_cast));
}

void restore_weights(twin *t, const fxq_graph *exact) {
    restorer r = {t, fxq_graph_clone(exact)};
    if (r.simplified && pass_run(r.simplified, &pass_simplify)) {
        list_originals(&r, r.simplified);
        list_originals(&r, exact);
    }
    for (fxq_node *n = t->graph->first; n && !failed(t->arena.ctx); n = n->next)
        for (int i = 0; n->op && !twin_is_fixed(t, n) && i < n->arg_count; i++)
            if (!failed(t->arena.ctx) && wants_restoring(t, n, i))
                restore(&r, &n->args[i]);
    follow_rescaling(&t->arena, r.layers.at, r.layers.count);
    for (size_t i = 0; i < r.layers.count; i++)
        finish(t, &r.layers.at[i]);
    fxq_graph_free(r.simplified);
}
