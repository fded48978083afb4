#include "flow/verdict/reading.h"

#include "base/arith.h"
#include "ir/loops.h"
#include "ops/quantize.h"
#include "ops/random.h"
#include "ops/runtime/runtime.h"

#include <stdlib.h>

static bool is_float(const fxq_node *n) {
    return n && !is_tuple(n) && dtypes[n->results->dtype].is_float;
}

static bool is_item(const fxq_node *n, const fxq_op *op, int64_t index) {
    return is_call(n, &op_getitem) && is_call(arg(n, 0), op) &&
           ((const getitem_attrs *)n->attrs)->index == index;
}

static bool is_rounding(const fxq_node *n) {
    return n->op == &op_quantize || n->op == &op_dequantize || n->op == &op_cast ||
           is_call(n, &op_quantize_native) || is_item(n, &op_quantize_native, 0);
}

/* Goes back through what only rearranges or renames values. */
static fxq_node *source_of(fxq_node *n) {
    for (;;) {
        bool maps_labels = n->op == &op_gather && constant_of(arg(n, 0)) && !is_float(n);
        if (!maps_labels && !is_rounding(n) && !has_trait(n, OP_VIEW) && n->op != &op_transpose &&
            n->op != &op_slice && n->op != &op_not &&
            (n->op != &op_gather || !constant_of(arg(n, 1))))
            return n;
        n = arg(n, maps_labels);
    }
}

/* Softmax keeps the order of the classes, but not the distances between them. */
static fxq_node *logits_of(fxq_node *scores, int64_t axis) {
    fxq_node *n = scores;
    while (is_rounding(n))
        n = arg(n, 0);
    return n->op == &op_softmax && ((const axis_attrs *)n->attrs)->axis == axis ? arg(n, 0)
                                                                                : scores;
}

/* As the importers spell it: x - max(x) - log(...). Gives the class axis, or -1. */
static int log_softmax_axis(const fxq_node *n) {
    const fxq_node *shifted = n->op == &op_sub && is_call(arg(n, 1), &op_log) ? arg(n, 0) : NULL;
    const fxq_node *top = is_call(shifted, &op_sub) ? arg(shifted, 1) : NULL;
    const int_list *axes =
        is_call(top, &op_amax) ? &((const reduce_attrs *)top->attrs)->axes : NULL;
    return axes && axes->count == 1 ? (int)axes->at[0] : -1;
}

/* Each of these gives the evidence, or NULL if it is the output itself. */

/* The probabilities behind a value that only rearranges them, or scales them as to percent. */
static fxq_node *unscaled(fxq_node *n) {
    bool scales = (n->op == &op_mul || n->op == &op_div) && constant_of(arg(n, 1)) &&
                  is_scalar(arg(n, 1)->results);
    fxq_node *source = scales ? source_of(arg(n, 0)) : n;
    return source->op == &op_softmax || source->op == &op_sigmoid ? source : n;
}

/* NULL unless `n` is a softmax, also when spelled out, or a sigmoid. */
static fxq_node *read_probabilities(reading *r, const fxq_node *n) {
    const fxq_node *total = n->op == &op_div && is_call(arg(n, 0), &op_exp) ? arg(n, 1) : NULL;
    const int_list *axes =
        is_call(total, &op_sum) ? &((const reduce_attrs *)total->attrs)->axes : NULL;
    bool is_spelled_out = axes && axes->count == 1 && arg(total, 0) == arg(n, 0);
    if (!is_spelled_out && n->op != &op_softmax && n->op != &op_sigmoid)
        return NULL;
    r->decides = n->op == &op_sigmoid ? DECIDES_BY_SIGN : DECIDES_BY_LARGEST;
    r->class_axis = (int)(is_spelled_out         ? axes->at[0]
                          : n->op == &op_softmax ? ((const axis_attrs *)n->attrs)->axis
                                                 : 0);
    return is_spelled_out ? arg(arg(n, 0), 0) : arg(n, 0);
}

/* The labels that integer arithmetic works on, as when it adds 1, joins them or rejects some. */
static fxq_node *first_labels(fxq_node *n) {
    while (!is_float(n) && (has_trait(n, OP_ELEMENTWISE) || n->op == &op_concat)) {
        fxq_node *next = NULL;
        for (int i = n->arg_count - 1; i >= 0; i--)
            if (!constant_of(arg(n, i)) && !is_float(arg(n, i)) &&
                !(next && n->op == &op_where && i == 0))
                next = arg(n, i);
        if (!next)
            break;
        n = source_of(next);
    }
    return n;
}

static fxq_node *read_labels(reading *r, fxq_node *n) {
    n = first_labels(n);
    fxq_node *order = is_item(n, &op_topk, 1) ? arg(n, 0) : n;
    if ((order != n || n->op == &op_argmax || n->op == &op_argmin) && is_float(arg(order, 0))) {
        const order_attrs *a = order->attrs;
        bool smallest = order == n ? n->op == &op_argmin : a->smallest;
        r->decides = smallest ? DECIDES_BY_SMALLEST : DECIDES_BY_LARGEST;
        r->class_axis = (int)a->axis;
        return logits_of(arg(order, 0), a->axis);
    }
    if ((n->op == &op_less || n->op == &op_less_equal) && is_float(arg(n, 0))) {
        /* Probabilities saturate, and then hide how near a decision came to changing. */
        fxq_node *logits = read_probabilities(r, source_of(arg(n, constant_of(arg(n, 0)) != NULL)));
        r->decides = logits ? r->decides : DECIDES_BY_SIGN;
        return logits ? logits : CALL(n->graph, &op_sub, NULL, arg(n, 1), arg(n, 0));
    }
    /* Integers that are rounded numbers, such as pixels. */
    while (n->op == &op_round || n->op == &op_floor || n->op == &op_ceil)
        n = arg(n, 0);
    return is_float(n) ? n : NULL;
}

/* The layer or pool whose result this is, but for sums, scales and upsampling; or NULL. */
static const fxq_node *product_behind(fxq_node *n) {
    enum { MOST_STEPS = 8 };
    for (int i = 0;
         i < MOST_STEPS && (n->op == &op_add || n->op == &op_sub || n->op == &op_mul ||
                            n->op == &op_div || n->op == &op_resize || n->op == &op_resize_nearest);
         i++)
        n = source_of(arg(n, constant_of(arg(n, 0)) && arg(n, 1)));
    bool is_product = n->op == &op_mean || n->op == &op_avg_pool ||
                      (n->op && n->op->macs_per_element && n->op != &op_attention);
    return is_product ? n : NULL;
}

/* Many scores from pooled features, in a number that no designer of an embedding would choose. */
static bool is_classifier_head(fxq_node *n, fxq_dim width) {
    enum { MANY_CLASSES = 100, ROUND_WIDTH = 16, DEEPEST_HEAD = 8 };
    for (int i = 0; i < DEEPEST_HEAD && n->arg_count && n->op != &op_mean && n->op != &op_avg_pool;
         i++)
        n = source_of(arg(n, 0));
    return (n->op == &op_mean || n->op == &op_avg_pool) && n->results->rank == 4 &&
           width >= MANY_CLASSES && width % ROUND_WIDTH != 0;
}

/* The axis of a row of scores, as in [batch, classes, 1, 1], [batch, tokens, classes] or a map of
 * classes; or -1. Three channels are colours, whose order means nothing. */
static int row_axis(const fxq_node *output, const fxq_node *product) {
    const fxq_tensor *t = output->results;
    int axis = t->rank - 1;
    while (axis > 1 && t->shape[axis] == 1)
        axis--;
    if (axis > 1 && has_trait(product, OP_WINDOWED)) {
        fxq_dim classes = product->results->shape[1];
        axis = classes == 1 || classes == 3 ? -1
               : t->shape[1] == classes     ? 1
               : t->shape[axis] == classes  ? axis
                                            : -1;
    } else if (axis > 1 &&
               (!product->results->rank || t->shape[axis] != last_dim(product->results))) {
        axis = -1;
    }
    return axis >= 0 && dim_is_constant(t->shape[axis]) ? axis : -1;
}

static bool is_embedding(const fxq_node *output) {
    enum { LEAST_WIDTH = 256, MOST_STEPS = 16 };
    const fxq_node *n = output;
    for (int i = 0; i < MOST_STEPS && n->arg_count && arg(n, 0) && !n->op->macs_per_element; i++) {
        if (n->op == &op_layer_norm || n->op == &op_rms_norm)
            return output->results->rank && last_dim(output->results) == last_dim(n->results) &&
                   last_dim(n->results) >= LEAST_WIDTH;
        n = arg(n, 0);
    }
    return false;
}

static fxq_node *read_floats(reading *r, fxq_node *output, fxq_node *n) {
    fxq_node *logits = read_probabilities(r, unscaled(n));
    r->is_probability = logits != NULL;
    if (logits) {
        /* Many sigmoids are an image or a mask, whose values matter too. */
        bool is_map = r->decides == DECIDES_BY_SIGN && output->results->rank > 2;
        r->kind = is_map ? FXQ_READ_AS_NUMBERS : FXQ_READ_AS_SCORES;
        return logits;
    }
    if (log_softmax_axis(n) >= 0) {
        r->kind = FXQ_READ_AS_SCORES;
        r->decides = DECIDES_BY_LARGEST;
        r->class_axis = log_softmax_axis(n);
        return n;
    }
    r->is_embedding = is_embedding(output);
    const fxq_node *product = r->is_embedding ? NULL : product_behind(n);
    r->class_axis = product ? row_axis(output, product) : -1;
    bool is_single = output->results->rank <= 1 ||
                     (r->class_axis >= 0 && output->results->shape[r->class_axis] == 1);
    r->may_be_scores = product && (is_single || r->class_axis >= 0);
    r->is_classifier = r->may_be_scores && !is_single &&
                       is_classifier_head(n, output->results->shape[r->class_axis]);
    r->is_map = r->may_be_scores && !is_single && output->results->rank > 2 &&
                has_trait(product, OP_WINDOWED);
    r->decides = !r->may_be_scores ? DECIDES_NOTHING
                 : is_single       ? DECIDES_BY_SIGN
                                   : DECIDES_BY_LARGEST;
    return NULL;
}

static bool selects(const fxq_node *n) {
    return n->op == &op_nms || n->op == &op_nonzero || n->op == &op_unique ||
           is_item(n, &op_topk, 1);
}

typedef struct origin {
    fxq_node *picked_from; /* if data picked the value, with no layer since */
    fxq_node *entry;       /* the picked value that the first layer of its head read */
    int selection;         /* the number of the latest one behind it */
    bool is_data;          /* and not made from sizes alone */
    bool is_in_loop;       /* it depends on a trip, so it cannot be an output */
} origin;

static bool is_picked_index(const fxq_node *n, int i, const origin *all) {
    return i > 0 && all[arg(n, i)->id].picked_from && has_trait(n, OP_MOVES_DATA) &&
           !op_arg_is_data(n->op, i);
}

static void inherit_origin(origin *all, const fxq_node *n, int i) {
    origin *own = &all[n->id];
    const origin *given = &all[arg(n, i)->id];
    bool is_layer = n->op->macs_per_element != NULL;
    own->is_data = own->is_data || given->is_data;
    own->is_in_loop = own->is_in_loop || given->is_in_loop;
    own->selection = (int)max64(own->selection, given->selection);
    if (!own->entry)
        own->entry = is_layer && given->picked_from ? arg(n, i) : given->entry;
    if (is_layer)
        return;
    const origin *data =
        is_picked_index(n, i, all) && is_float(arg(n, 0)) && !constant_of(arg(n, 0))
            ? &all[arg(n, 0)->id]
            : NULL;
    /* A head's result that is picked by the selection before it is no evidence for that. */
    if (data && !data->picked_from)
        own->picked_from = data->entry && data->selection >= given->selection
                               ? all[data->entry->id].picked_from
                               : arg(n, 0);
    else if (!own->picked_from)
        own->picked_from = given->picked_from;
}

/* By node id. */
static const origin *find_origins(arena *a, const fxq_graph *g) {
    origin *all = ARENA_NEW(a, origin, g->id_count);
    int selections = 0;
    int loops = 0;
    for (fxq_node *n = g->first; all && n != g->output; n = n->next) {
        origin *own = &all[n->id];
        own->is_data = n->kind == FXQ_PLACEHOLDER || n->op == &op_run_key || is_loop_op(n->op);
        for (int i = 0; i < n->arg_count; i++)
            if (arg(n, i))
                inherit_origin(all, n, i);
        loops += loops_opened(n);
        own->is_in_loop = loops_opened(n) ? loops > 0 : own->is_in_loop;
        if (!selects(n) || !own->is_data)
            continue;
        own->selection = ++selections;
        if (!own->picked_from)
            own->picked_from = n->op == &op_nms       ? arg(n, 1)
                               : n->op == &op_getitem ? arg(arg(n, 0), 0)
                                                      : arg(n, 0);
    }
    return all;
}

/* Gives its index among the outputs, or 0. */
static int expose(arena *a, fxq_graph *g, fxq_node *n) {
    int index = g->output->arg_count;
    return is_float(n) && index < MOST_GRAPH_ENDS &&
                   fxq_add_output(g, arena_format(a, "<evidence %d>", index), n) == FXQ_OK
               ? index
               : 0;
}

/* The value before quantizing smoothed and rounded it for its layer. */
static fxq_node *before_rounding(fxq_node *n) {
    fxq_node *found = n;
    while (is_rounding(n) || ((n->op == &op_mul || n->op == &op_div) && constant_of(arg(n, 1)))) {
        n = arg(n, 0);
        found = is_float(n) ? n : found;
    }
    return found;
}

static head_ends expose_head(arena *a, fxq_node *layer, const origin *own) {
    if (own->is_in_loop)
        return (head_ends){0};
    fxq_node *entry = before_rounding(own->entry);
    head_ends h = {expose(a, layer->graph, entry), expose(a, layer->graph, layer)};
    int64_t most = has_trait(layer, OP_WINDOWED) ? 1 : layer->results->rank - 1;
    while (h.row_axes < min64(most, entry->results->rank - 1) &&
           entry->results->shape[h.row_axes] == layer->results->shape[h.row_axes])
        h.row_axes++;
    return h;
}

/* Goes back from the output to the nearest layers, but not through its evidence. */
static void expose_heads(arena *a, reading *r, fxq_node *output, const origin *all) {
    fxq_graph *g = output->graph;
    arena scratch = {.ctx = a->ctx};
    bool *is_reached = ARENA_NEW(&scratch, bool, g->id_count);
    if (is_reached)
        is_reached[output->id] = true;
    for (fxq_node *n = output; is_reached && n && r->head_count < MOST_HEADS; n = n->previous) {
        if (!is_reached[n->id] || !n->op || n == all[output->id].picked_from)
            continue;
        if (n->op->macs_per_element && all[n->id].entry)
            r->heads[r->head_count++] = expose_head(a, n, &all[n->id]);
        for (int i = 0; i < n->arg_count && !n->op->macs_per_element; i++)
            if (arg(n, i) && !is_picked_index(n, i, all))
                is_reached[arg(n, i)->id] = true;
    }
    arena_free(&scratch);
}

/* Logits that another output is decided from, or that are named so. */
static void recognise_scores(const fxq_graph *g, reading *all, int count) {
    for (reading *r = all; r < all + count; r++) {
        bool is_known = r->may_be_scores && r->decides == DECIDES_BY_LARGEST &&
                        strstr(g->output_names.at[r - all], "logit");
        for (const reading *other = all; other < all + count && r->may_be_scores; other++)
            is_known = is_known || (other != r && other->decides == r->decides &&
                                    arg(g->output, other->evidence) == arg(g->output, r->evidence));
        r->kind = is_known ? FXQ_READ_AS_SCORES : r->kind;
        r->may_be_scores = r->may_be_scores && !is_known;
    }
}

/* Whether integers of an input are looked up in a table with about that many rows. A head may be
 * padded to a round number, or lack a few special tokens. */
static bool looks_up_tokens(const fxq_graph *g, int64_t vocabulary) {
    enum { MOST_PADDING = 64 }; /* as a fraction of the vocabulary */
    EACH_NODE(n, g) {
        const fxq_tensor *table = is_call(n, &op_gather) && is_float(n) ? arg(n, 0)->results : NULL;
        if (table && table->rank == 2 && is_concrete(table) &&
            ((const gather_attrs *)n->attrs)->axis == 0 &&
            llabs(table->shape[0] - vocabulary) <= vocabulary / MOST_PADDING &&
            source_of(arg(n, 1))->kind == FXQ_PLACEHOLDER)
            return true;
    }
    return false;
}

/* Keys and values have heads. Another state has an input of its own type. */
static bool may_be_cache(const fxq_graph *g, const fxq_node *output) {
    const fxq_node *source = source_of((fxq_node *)output);
    if (is_call(source, &op_concat) && source_of(arg(source, 0))->kind == FXQ_PLACEHOLDER)
        return is_float(output);
    for (size_t i = 0; i < g->inputs.count; i++)
        if (same_type(g->inputs.at[i]->results, output->results))
            return is_float(output);
    return is_float(output) && output->results->rank >= 4;
}

/* A decoder that is given embeddings has no table, and is known by its cache and its wide head. */
static bool predicts_tokens(const fxq_graph *g, const reading *r, bool has_cache) {
    enum { LEAST_VOCABULARY = 24, LARGE_VOCABULARY = 8192 };
    const fxq_node *logits = arg(g->output, r->evidence);
    const fxq_tensor *t = logits->results;
    bool decides_tokens = r->decides == DECIDES_BY_LARGEST && r->class_axis == t->rank - 1;
    if (t->dtype != FXQ_F32 || t->rank < 2 || t->rank > 3 || !dim_is_constant(last_dim(t)) ||
        last_dim(t) < LEAST_VOCABULARY || r->is_selected ||
        (!decides_tokens && (r->decides || last_dim(t) < LARGE_VOCABULARY)))
        return false;
    return (has_cache && last_dim(t) >= LARGE_VOCABULARY) || looks_up_tokens(g, last_dim(t));
}

static void recognise_language_model(const fxq_graph *g, reading *all, int count) {
    bool has_cache = false;
    bool is_language_model = false;
    for (int i = 0; i < count; i++)
        has_cache = has_cache || arg(g->output, i)->results->rank >= 4;
    for (reading *r = all; r < all + count; r++) {
        if (!predicts_tokens(g, r, has_cache))
            continue;
        is_language_model = true;
        *r = (reading){r->kind == FXQ_READ_AS_LABELS ? r->kind : FXQ_READ_AS_SCORES,
                       DECIDES_BY_LARGEST,
                       arg(g->output, r->evidence)->results->rank - 1,
                       r->evidence,
                       r->is_probability,
                       .predicts_tokens = true};
    }
    for (int i = 0; is_language_model && i < count; i++)
        if (!all[i].predicts_tokens && may_be_cache(g, arg(g->output, i)))
            all[i] = (reading){FXQ_READ_AS_NUMBERS, .evidence = i, .is_cache = true};
}

reading *expose_evidence(arena *a, fxq_graph *g) {
    int count = g->output->arg_count;
    reading *all = ARENA_NEW(a, reading, count + 1);
    const origin *origins = find_origins(a, g);
    graph_insert_before(g, NULL);
    for (int i = 0; i < count && !failed(a->ctx); i++) {
        fxq_node *output = arg(g->output, i);
        fxq_node *source = source_of(output);
        reading *r = &all[i];
        bool is_numeric =
            is_float(output) && !is_call(source, &op_argmax) && !is_call(source, &op_argmin);
        *r = (reading){is_numeric ? FXQ_READ_AS_NUMBERS : FXQ_READ_AS_LABELS, .evidence = i};
        fxq_node *evidence = origins[output->id].picked_from;
        r->is_selected =
            evidence && !origins[evidence->id].is_in_loop &&
            !(is_item(source, &op_topk, 1) && !origins[arg(source, 0)->id].picked_from);
        if (r->is_selected)
            expose_heads(a, r, output, origins);
        else
            evidence = is_numeric ? read_floats(r, output, source) : read_labels(r, source);
        int exposed = evidence != output ? expose(a, g, evidence) : 0;
        r->evidence = exposed ? exposed : i;
    }
    if (failed(a->ctx))
        return NULL;
    recognise_scores(g, all, count);
    recognise_language_model(g, all, count);
    return all;
}
