/* Layers whose results need more than 8 bits, whatever their ranges.
 *
 * A signal front end (a Fourier transform, mel filters, a filter bank) is followed by a logarithm,
 * which gives the quiet bands as much weight as the loud ones. A phase is followed by a sine, to
 * which an error is large or small against one turn, and not against the phase. */
#include "ops/layer.h"
#include "quant/hazards/hazards.h"

/* The span, in radians, at which 8 bits leave a sine about 30 dB. */
#define WIDE_PHASE 24.0F
/* The ratio of the largest value to the least at which they leave a logarithm as little. */
#define WIDE_LEVELS 30.0F

static bool is_any_of(const fxq_node *n, const fxq_op *const *ops) {
    while (*ops && *ops != n->op)
        ops++;
    return *ops != NULL;
}

bool is_affine(const fxq_node *n) {
    static const fxq_op *const ops[] = {&op_add, &op_sub,  &op_mul,    &op_div, &op_neg,
                                        &op_pad, &op_cast, &op_cumsum, NULL};
    return has_trait(n, OP_MOVES_DATA | OP_VIEW) || is_any_of(n, ops);
}

/* The steps from a waveform to the power or magnitude of its bands. */
static bool is_signal_processing(const fxq_node *n) {
    static const fxq_op *const ops[] = {
        &op_pow,      &op_sqrt,       &op_abs,        &op_dft,    &op_sum,
        &op_mean,     &op_amax,       &op_avg_pool,   &op_matmul, &op_layer_norm,
        &op_rms_norm, &op_group_norm, &op_batch_norm, NULL};
    return is_affine(n) || is_any_of(n, ops);
}

static bool is_lower_bound(const fxq_node *n) {
    return n->op == &op_clamp || n->op == &op_maximum || n->op == &op_relu;
}

static bool compresses(const fxq_node *n) {
    const fxq_tensor *exponent = n->op == &op_pow ? constant_of(arg(n, 1)) : NULL;
    bool is_high_root = exponent && tensor_count(exponent) == 1 && element_real(exponent, 0) > 0 &&
                        element_real(exponent, 0) < 0.45;
    return is_high_root || n->op == &op_log || n->op == &op_log1p;
}

/* By node id: whether no activation function lies between the inputs and the value. A bound on a
 * magnitude, before its root, is none. */
static bool *find_raw_signals(arena *a, const fxq_graph *g) {
    bool *is_raw = ARENA_NEW(a, bool, g->id_count);
    for (const fxq_node *n = g->first; is_raw && n; n = n->next) {
        bool bounds = is_lower_bound(n) && (!calls_layer(arg(n, 0)) && n->op != &op_relu);
        bool is_float = n->op && !is_tuple(n) && dtypes[n->results->dtype].is_float;
        is_raw[n->id] = !is_float || calls_layer(n) || is_signal_processing(n) || bounds;
        for (int i = 0; is_float && i < n->arg_count; i++)
            is_raw[n->id] = is_raw[n->id] && (!arg(n, i) || is_raw[arg(n, i)->id]);
    }
    return is_raw;
}

/* Without statistics, only the phases of raw inputs are taken to be wide. */
static bool is_wide_phase(const fxq_node *n, const stats_view *seen, const bool *is_raw) {
    const tensor_stats *s = stats_of(seen, n);
    return s ? s->range.max - s->range.min > WIDE_PHASE : is_raw[n->id];
}

/* Whether the statistics show that the argument has no quiet values to lose. */
static bool stays_near_one_size(const fxq_node *compressor, const stats_view *seen) {
    const tensor_stats *s = stats_of(seen, arg(compressor, 0));
    float offset = compressor->op == &op_log1p ? 1 : 0;
    return s && s->range.max + offset < WIDE_LEVELS * (s->range.min + offset);
}

/* What the user needs of the value that it reads. */
static fragility need_of(const use *u, const fragility *found, const stats_view *seen,
                         const bool *is_raw) {
    const fxq_node *user = u->user;
    if (compresses(user))
        return stays_near_one_size(user, seen) ? STURDY : BEFORE_LOGARITHM;
    if (user->op == &op_sin || user->op == &op_cos)
        return is_wide_phase(u->value, seen, is_raw) ? BEFORE_SINE : STURDY;
    if (found[user->id] == BEFORE_SINE)
        return is_affine(user) || (calls_layer(user) && is_raw[user->id]) ? BEFORE_SINE : STURDY;
    return calls_layer(user) || is_signal_processing(user) || is_lower_bound(user) ? found[user->id]
                                                                                   : STURDY;
}

fragility *find_fragile_layers(arena *a, const fxq_graph *g, const stats_view *seen) {
    fragility *found = ARENA_NEW(a, fragility, g->id_count);
    const bool *is_raw = find_raw_signals(a, g);
    if (failed(a->ctx))
        return NULL;
    EACH_NODE_REVERSED(n, g) {
        for (const use *u = n->uses; u && !found[n->id]; u = u->next)
            found[n->id] = need_of(u, found, seen, is_raw);
        /* A network's own scores may end in a logarithm too, and are no spectrum. */
        if (calls_layer(n) && found[n->id] == BEFORE_LOGARITHM && !is_raw[n->id])
            found[n->id] = STURDY;
    }
    return found;
}
