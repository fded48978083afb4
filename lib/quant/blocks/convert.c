/* A first sweep chooses each input's smoothing factors, and a second rounds the weights. The
 * factors are applied as a weight is rounded, so no float matrix is ever copied. */
#include "quant/blocks/convert.h"

#include "base/checksum.h"
#include "base/progress.h"
#include "ops/blocks.h"
#include "quant/blocks/inputs.h"
#include "quant/place/units.h"

/* The ratio by which smoothing must lower the error: if its factors fold into constants, and if
 * they need a `mul`. */
#define GAIN_TO_FOLD 1.02
#define GAIN_TO_MULTIPLY 1.15

enum { USUAL_BLOCK = 32, LONGEST_USUAL_BLOCK = 128 };

/* By node id. */
typedef struct block_plan {
    const qconfig *config; /* NULL unless the node gets block weights */
    use *weight;
    const float *row_factors, *column_factors;
    const column_input *inputs;
} block_plan;

typedef struct converter {
    const quant_policy *policy;
    const stats_view *seen;
    arena arena;
    block_plan *plans;
    size_t planned;
} converter;

/* NULL unless the node gets block weights, and does not have them yet. */
static block_plan *plan_of(const converter *c, const fxq_node *n) {
    block_plan *plan = n && n->id < c->planned ? &c->plans[n->id] : NULL;
    return plan && plan->config && constant_of(plan->weight->value) ? plan : NULL;
}

/* The same, for a use as the node's weight. */
static block_plan *plan_at(const converter *c, const use *u) {
    block_plan *plan = plan_of(c, u->user);
    return plan && plan->weight == u ? plan : NULL;
}

/* The layer whose rows can take the value's factors: its source, or one of the two that a gate
 * multiplies. */
static fxq_node *source_of(const converter *c, const rescaling *r) {
    for (int i = 0; !r->has_other_users && is_call(r->value, &op_mul) && i < 2; i++) {
        fxq_node *n = arg(r->value, i);
        if (plan_of(c, n) && is_layer(n) && only_user(n) && only_user(weight_of(n)) &&
            last_dim(n->results) == r->channels)
            return n;
    }
    return r->source;
}

static void smooth_input(converter *c, rescaling *r, const column_input *inputs) {
    for (size_t l = 0; l < r->layers.count; l++)
        if (!plan_of(c, r->layers.at[l]) || !only_user(weight_of(r->layers.at[l])))
            return;
    r->source = source_of(c, r);
    const float *factors =
        smoothing_factors(&c->arena, r, inputs, c->policy->block ? c->policy->block : USUAL_BLOCK,
                          r->source ? GAIN_TO_FOLD : GAIN_TO_MULTIPLY);
    if (!factors)
        return;
    for (size_t l = 0; l < r->layers.count; l++)
        plan_of(c, r->layers.at[l])->column_factors = factors;
    block_plan *source = plan_of(c, r->source);
    if (source && only_user(source->weight->value))
        source->row_factors = factors;
    multiply_channels(r, factors, source && source->row_factors);
}

static void plan_readers(converter *c, fxq_node *value, bool smooths) {
    const column_input *inputs = NULL;
    bool is_read = false;
    EACH_USE(u, value) {
        if (!is_layer_input(u) || !plan_of(c, u->user))
            continue;
        inputs = is_read ? inputs : describe_input(&c->arena, value, c->seen);
        plan_of(c, u->user)->inputs = inputs;
        is_read = true;
    }
    rescaling r;
    if (is_read && smooths && rescaling_find_readers(&c->arena, value, &r))
        smooth_input(c, &r, inputs);
}

/* For a weight that several layers share, the mean of what they read, with no mean to cancel. */
static const column_input *pooled_inputs(converter *c, const fxq_node *weight) {
    int64_t columns = weight->results->shape[1];
    column_input *pooled = NULL;
    EACH_USE(u, weight) {
        const block_plan *plan = plan_at(c, u);
        if (plan && (!plan->inputs || only_user(weight)))
            return plan->inputs;
        pooled = pooled ? pooled : ARENA_NEW(&c->arena, column_input, columns);
        for (int64_t i = 0; plan && pooled && i < columns; i++)
            pooled[i].variance +=
                plan->inputs[i].variance + plan->inputs[i].mean * plan->inputs[i].mean;
    }
    return pooled;
}

/* A weight is stored once, with the most bits that any of its users asks for. Blocks of 8-bit codes
 * lose little by being long, but the runtimes are fastest if they are all whole. */
static block_layout layout_of(const converter *c, const fxq_node *weight) {
    block_layout l = {weight->results->shape[0], weight->results->shape[1], 0, c->policy->block};
    EACH_USE(u, weight) {
        const block_plan *plan = plan_at(c, u);
        if (plan)
            l.bits = max64(l.bits, calls_layer(u->user) ? plan->config->bits
                                                        : plan->config->embedding_bits);
    }
    if (!l.block)
        for (l.block = l.bits == 4 ? USUAL_BLOCK : LONGEST_USUAL_BLOCK;
             l.block > USUAL_BLOCK && l.columns % l.block;)
            l.block /= 2;
    return l;
}

static uint64_t digest_of(const rounding_job *job) {
    size_t rows = (size_t)job->layout.rows;
    size_t columns = (size_t)job->layout.columns;
    const void *parts[] = {&job->layout, job->weights, job->row_factors, job->column_factors,
                           job->inputs};
    const size_t sizes[] = {sizeof job->layout, rows * columns * sizeof(float),
                            rows * sizeof(float), columns * sizeof(float),
                            columns * sizeof *job->inputs};
    uint64_t digest = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        digest = parts[i] ? checksum(parts[i], sizes[i], digest) : digest + 1;
    return digest;
}

/* The policy keeps the result, since each trial of a search rounds most weights as the last did. */
static const rounded_matrix *rounded(converter *c, const fxq_node *weight,
                                     const rounding_job *job) {
    fxq_context *ctx = c->arena.ctx;
    constant_store *store = c->policy->rounded;
    const char *key =
        arena_format(&c->arena, "%llx %s", (unsigned long long)digest_of(job), weight->target);
    map_entry *entry = key ? map_insert(&store->by_key, &store->arena, key) : NULL;
    if (!entry || entry->pointer)
        return entry ? entry->pointer : NULL;
    rounded_matrix m;
    if (!round_matrix(ctx, job, &m))
        error_set(ctx, FXQ_ERROR_INVALID, "weight '%s' holds NaN or infinity", weight->target);
    constant *const parts[] = {m.codes, m.scale, m.zero_point};
    for (size_t i = 0; i < COUNT_OF(parts) && !failed(ctx); i++)
        if (VEC_PUSH(&store->arena, &store->held, parts[i]))
            constant_retain(parts[i]);
    entry->pointer = failed(ctx) ? NULL : arena_copy(&store->arena, &m, sizeof m);
    rounded_matrix_release(&m);
    return entry->pointer;
}

static fxq_node *add_part(converter *c, const fxq_node *weight, const char *suffix,
                          constant *part) {
    return graph_constant(weight->graph, arena_format(&c->arena, "%s_%s", weight->target, suffix),
                          constant_retain(part));
}

/* Layers that read one value in blocks of one length share its rounding. */
static void round_input(fxq_node *layer, const block_layout *weights) {
    round_blocks_attrs attrs = {usual_rounded_block(weights)};
    fxq_node *input = input_of(layer);
    fxq_node *shared = input->next;
    while (is_call(shared, &op_round_blocks) &&
           (arg(shared, 0) != input || memcmp(shared->attrs, &attrs, sizeof attrs) != 0))
        shared = shared->next;
    if (!is_call(shared, &op_round_blocks)) {
        graph_insert_after(layer->graph, input);
        shared = CALL(layer->graph, &op_round_blocks, &attrs, input);
    }
    if (shared)
        use_set(&layer->args[layer->op->layer->input], shared);
}

static void convert_weight(converter *c, const block_plan *first) {
    fxq_node *weight = first->weight->value;
    fxq_graph *g = weight->graph;
    rounding_job job = {layout_of(c, weight), weight->results->data, first->row_factors,
                        first->column_factors, pooled_inputs(c, weight)};
    const rounded_matrix *m = failed(g->ctx) ? NULL : rounded(c, weight, &job);
    if (!m)
        return;
    graph_insert_after(g, weight);
    fxq_node *codes = add_part(c, weight, "codes", m->codes);
    fxq_node *scale = add_part(c, weight, "scale", m->scale);
    fxq_node *zero_point = add_part(c, weight, "zero_point", m->zero_point);
    fxq_node *matrix = CALL(g, &op_dequantize_blocks, &job.layout, codes, scale, zero_point);
    for (use *u = weight->uses, *next = NULL; u && matrix; u = next) {
        next = u->next;
        const block_plan *plan = plan_at(c, u);
        if (plan)
            use_set(u, matrix);
        if (plan && calls_layer(u->user) && plan->config->activation.attrs.dynamic)
            round_input(u->user, &job.layout);
    }
    node_erase_dead(weight);
    if (matrix)
        node_inherit_path(codes, weight);
}

bool convert_to_blocks(fxq_graph *g, const quant_policy *p, const stats_view *seen, bool smooths) {
    if (!uses_blocks(p))
        return false;
    converter c = {p, seen, {.ctx = g->ctx}, .planned = g->id_count};
    const qconfig **configs = policy_resolve(p, g, &c.arena);
    const node_plan *units =
        configs ? plan_units(&c.arena, g, p->target, configs, &(stats_view){0}, NULL) : NULL;
    c.plans = units ? ARENA_NEW(&c.arena, block_plan, g->id_count) : NULL;
    bool has_any = false;
    for (fxq_node *n = g->first; c.plans && n; n = n->next) {
        const node_plan *unit = &units[n->id];
        if (plan_has_blocks(unit))
            c.plans[n->id] = (block_plan){unit->config, &n->args[weight_position(n, unit->row)]};
        has_any = has_any || plan_has_blocks(unit);
    }
    for (fxq_node *n = g->first; has_any && n && progress_poll(g->ctx); n = node_next(n))
        if (n->id < c.planned)
            plan_readers(&c, n, smooths);
    for (fxq_node *n = g->first; has_any && n && progress_poll(g->ctx); n = node_next(n))
        if (plan_of(&c, n))
            convert_weight(&c, plan_of(&c, n));
    graph_insert_before(g, NULL);
    arena_free(&c.arena);
    return has_any;
}

bool has_four_bit_weights(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_call(n, &op_dequantize_blocks) && ((const block_layout *)n->attrs)->bits == 4)
            return true;
    }
    return false;
}
