/* Choosing a safer qconfig for each layer that is at risk. */
#include "quant/hazards/hazards.h"

#include "ir/loops.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "quant/improve/layers.h"

typedef enum hazard {
    NO_HAZARD,
    FRONT_END,
    PHASE,
    LENGTH,
    PITCH,
    NO_DYNAMIC_FORM,
    UNSEEN_INPUT,
    FEW_SAMPLES,
    OUTLIERS,
    UNEVEN_SAMPLES,
    LOOP_ROUNDS,
    LOOP_BODY,
    UNLIKE_COLUMNS,
    SMALL_HEAD,
    HAZARD_COUNT,
} hazard;

typedef struct moved_layers {
    const fxq_node *first;
    int64_t count;
} moved_layers;

typedef struct inspection {
    quant_policy *policy;
    const stats_view *seen;
    const fragility *fragile;
    const bool *never_varied, *is_small_head; /* by node id */
    const qconfig *dynamic, *weight_only;
    moved_layers moved[HAZARD_COUNT][2]; /* to another form, and to float */
    int64_t layers, left_in_int8;
    int open_loops; /* around the node */
    bool has_blind_range;
} inspection;

/* Values that depend only on inputs which held one number throughout, as an empty state does. */
static bool *find_never_varied(arena *a, const fxq_graph *g, const stats_view *seen) {
    bool *still = ARENA_NEW(a, bool, g->id_count);
    bool *follows_input = ARENA_NEW(a, bool, g->id_count);
    for (const fxq_node *n = g->first; still && follows_input && n; n = n->next) {
        const tensor_stats *s = n->kind == FXQ_PLACEHOLDER ? stats_of(seen, n) : NULL;
        follows_input[n->id] = n->kind == FXQ_PLACEHOLDER || n->op == &op_run_key;
        bool varied = follows_input[n->id] && !(s && s->range.min == s->range.max);
        for (int i = 0; i < n->arg_count; i++) {
            if (arg(n, i) && follows_input[arg(n, i)->id]) {
                follows_input[n->id] = true;
                varied = varied || !still[arg(n, i)->id];
            }
        }
        still[n->id] = follows_input[n->id] && !varied;
    }
    return still;
}

/* Last layers with a negligible share of the weights. No later layer averages their errors out. */
static bool *find_small_heads(arena *a, const fxq_graph *g) {
    enum { NEGLIGIBLE = 1000 };
    bool *is_small_head = ARENA_NEW(a, bool, g->id_count);
    bool *feeds_layer = ARENA_NEW(a, bool, g->id_count);
    int64_t weights = 0;
    EACH_NODE(n, g) {
        weights += is_layer(n) ? tensor_count(weight_of(n)->results) : 0;
    }
    for (const fxq_node *n = g->output; is_small_head && feeds_layer && n; n = n->previous) {
        for (int i = 0; i < n->arg_count && (feeds_layer[n->id] || is_layer(n)); i++)
            if (arg(n, i))
                feeds_layer[arg(n, i)->id] = true;
        is_small_head[n->id] = is_layer(n) && !feeds_layer[n->id] &&
                               tensor_count(weight_of(n)->results) < weights / NEGLIGIBLE;
    }
    return is_small_head;
}

/* With nothing in between that would bring features of unlike units to one size. */
static bool reads_model_input(const fxq_node *layer) {
    const fxq_node *n = input_of(layer);
    while ((has_trait(n, OP_MOVES_DATA | OP_VIEW) || n->op == &op_add || n->op == &op_sub ||
            n->op == &op_cast) &&
           arg(n, 0))
        n = arg(n, 0);
    return n->kind == FXQ_PLACEHOLDER;
}

static bool is_sparse_round(const fxq_node *layer, const stats_view *seen) {
    const tensor_stats *input = stats_of(seen, input_of(layer));
    return serves_rounds(weight_of(layer)) && input && input->count < PLENTY_OF_VALUES;
}

/* The ordinary samples would lose 16 dB to the loud ones. */
static bool has_uneven_peaks(const tensor_stats *s) {
    return s && s->loudness.count && s->loudness.peaks[0] > 6 * ordinary_peak(&s->loudness);
}

/* Leaves the safer qconfig in `to`, which starts as the one that was asked for. */
static hazard hazard_of(inspection *s, const fxq_node *n, const target_op *row,
                        const qconfig **to) {
    const quant_policy *p = s->policy;
    const qconfig *dynamic = row->roles & ROLE_DYNAMIC ? s->dynamic : NULL;
    if (s->fragile[n->id]) {
        *to = NULL;
        return s->fragile[n->id] == BEFORE_SINE ? PHASE : FRONT_END;
    }
    if (p->mode == MODE_WEIGHT_ONLY)
        return has_unlike_columns(n) ? UNLIKE_COLUMNS : NO_HAZARD;
    if (p->mode == MODE_DYNAMIC && !s->seen->samples && s->is_small_head[n->id] &&
        s->left_in_int8) {
        *to = NULL;
        return SMALL_HEAD;
    }
    /* With statistics, smoothing knows better. Raw features are what come in unlike units. */
    if (p->mode == MODE_DYNAMIC && dynamic && !s->seen->samples && reads_model_input(n) &&
        has_unlike_columns(n)) {
        *to = s->weight_only;
        return UNLIKE_COLUMNS;
    }
    if (p->mode != MODE_STATIC || !s->seen->samples)
        return NO_HAZARD;
    s->has_blind_range = s->has_blind_range || (p->survey.is_dull && !dynamic);
    if (!p->survey.is_dull && s->never_varied[(calls_layer(n) ? input_of(n) : arg(n, 0))->id]) {
        *to = dynamic;
        return UNSEEN_INPUT;
    }
    if (dynamic && p->survey.are_few) {
        *to = dynamic;
        return FEW_SAMPLES;
    }
    /* A scale for each row serves the outlier as well as the rest. */
    if (dynamic && p->by_row &&
        peak_without_outliers(&p->survey, stats_of(s->seen, input_of(n))) > 0) {
        *to = p->by_row;
        return OUTLIERS;
    }
    if (dynamic && p->by_row && has_uneven_peaks(stats_of(s->seen, input_of(n)))) {
        *to = p->by_row;
        return UNEVEN_SAMPLES;
    }
    if (dynamic && is_sparse_round(n, s->seen)) {
        *to = dynamic;
        return LOOP_ROUNDS;
    }
    if (dynamic && s->open_loops) {
        *to = dynamic;
        return LOOP_BODY;
    }
    return NO_HAZARD;
}

static void move_layer(inspection *s, const fxq_node *n, hazard found, const qconfig *to) {
    moved_layers *moved = &s->moved[found][to == NULL];
    moved->first = moved->count++ ? moved->first : n;
    policy_override(s->policy, n, to);
}

static void inspect_layer(inspection *s, const fxq_node *n, const target_op *row) {
    const qconfig *to = s->policy->global;
    hazard found = hazard_of(s, n, row, &to);
    if (!to && s->policy->target->forbids_float) {
        to = s->policy->global;
        found = NO_HAZARD;
    }
    s->layers++;
    s->left_in_int8 += to != NULL;
    if (found)
        move_layer(s, n, found, to);
}

static const char *about_few_samples(quant_policy *p, int64_t samples) {
    const sample_survey *survey = &p->survey;
    const char *why = survey->is_constant ? "every sample is constant, such as all zeros"
                      : samples > 1 && survey->different == 1
                          ? "the samples are all nearly the same, or the largest input is constant"
                          : arena_format(&p->arena, "%lld %ssample%s too few to set ranges",
                                         (long long)survey->different,
                                         survey->different < samples ? "different " : "",
                                         survey->different == 1 ? " is" : "s are");
    return why ? why : "";
}

static const char *about_outliers(quant_policy *p) {
    const sample_survey *survey = &p->survey;
    const char *why =
        survey->outlier_count == 1
            ? arena_format(&p->arena, "sample %d is %.0f times as loud as the rest",
                           survey->outliers->call, survey->outlier_ratio)
            : arena_format(
                  &p->arena, "sample %d and %d more are up to %.0f times as loud as the rest",
                  survey->outliers->call, survey->outlier_count - 1, survey->outlier_ratio);
    return why ? why : "";
}

static void explain(inspection *s) {
    quant_policy *p = s->policy;
    const char *const reasons[HAZARD_COUNT] = {
        [FRONT_END] = "a logarithm follows, and 8 bits would lose the quiet bands of the signal",
        [PHASE] = "a sine follows, and one step of 8 bits would be much of a turn",
        [LENGTH] = "a length is computed from the results, and any error could change it",
        [PITCH] = "a phase is computed from the results, and any error would shift it",
        [NO_DYNAMIC_FORM] = "they have no dynamic form; give samples for int8 products",
        [UNSEEN_INPUT] = "the input was the same number in every sample",
        [FEW_SAMPLES] = about_few_samples(p, s->seen->samples),
        [OUTLIERS] = about_outliers(p),
        [UNEVEN_SAMPLES] = "some samples are far louder there than most",
        [LOOP_ROUNDS] = "they are rounds of a loop, and each saw too few values to set a range",
        [LOOP_BODY] = "one range would have to serve every trip of a loop",
        [UNLIKE_COLUMNS] = "the weights of some inputs are too small for the scale of the others",
        [SMALL_HEAD] =
            "errors there go straight into an output, and int8 would save next to nothing",
    };
    if (p->survey.outlier_count && p->mode == MODE_STATIC)
        note_repair(p, "ranges from the ordinary samples alone: %s", reasons[OUTLIERS]);
    for (int kind = 0; kind < 2 * HAZARD_COUNT; kind++) {
        const moved_layers *moved = &s->moved[kind / 2][kind % 2];
        const char *form = kind % 2                      ? "float"
                           : kind / 2 == NO_DYNAMIC_FORM ? "int8 weights alone"
                           : kind / 2 == UNLIKE_COLUMNS  ? "a float input and rescaled weights"
                                                         : "dynamic ranges";
        if (moved->count)
            note_repair(p, "%s for %s: %s", form, layers_label(p, moved->first, moved->count),
                        reasons[kind / 2]);
        const bool times_others = kind / 2 == LENGTH || kind / 2 == PITCH;
        if (moved->count && kind % 2 && !times_others && !s->left_in_int8)
            error_set(p->arena.ctx, FXQ_ERROR_UNSUPPORTED,
                      "nothing can be quantized safely: after '%s' %s; give samples to measure it, "
                      "or turn `repair` off to "
                      "quantize it all the same",
                      node_label(moved->first), reasons[kind / 2]);
    }
}

static bool is_quantized_as_asked(const quant_policy *p, const target_op *row) {
    return row && row->class == FXQ_CLASS_WEIGHTED &&
           !(row->roles & (ROLE_TABLE | ROLE_RECURRENT)) &&
           (p->mode == MODE_WEIGHT_ONLY || !(row->roles & ROLE_WEIGHT_ONLY)) &&
           (p->mode != MODE_DYNAMIC || row->roles & ROLE_DYNAMIC);
}

static bool is_all_fragile(const fxq_graph *g, const quant_policy *p, const fragility *fragile) {
    EACH_NODE(n, g) {
        if (is_quantized_as_asked(p, target_row(p->target, n)) && !fragile[n->id])
            return false;
    }
    return true;
}

/* NULL unless some layers time the others. Whoever quantizes a model that does nothing but time,
 * such as a duration predictor, wants that rounded. */
static const timing *timing_to_keep(arena *a, const fxq_graph *g, const quant_policy *p) {
    const timing *timed = p->target->forbids_float ? NULL : find_timing(a, g);
    bool has_layer[2] = {false};
    for (const fxq_node *n = timed ? g->first : NULL; n; n = n->next)
        has_layer[timed[n->id] != UNTIMED] |= is_layer(n) || is_recurrent(n);
    return has_layer[0] && has_layer[1] ? timed : NULL;
}

/* Tables, recurrent layers, attention and all else that a target would round stay in float too.
 * That leaves a dynamic model little but convolutions, so those at least get smaller. */
static bool keep_timing(inspection *s, const fxq_node *n, const target_op *row, timing timed) {
    if (timed && row && row->class == FXQ_CLASS_WEIGHTED)
        move_layer(s, n, timed == SETS_LENGTH ? LENGTH : PITCH, NULL);
    else if (timed && (row || n->op == &op_attention))
        policy_override(s->policy, n, NULL);
    else if (s->policy->mode == MODE_DYNAMIC && row && is_layer(n) && !(row->roles & ROLE_DYNAMIC))
        move_layer(s, n, NO_DYNAMIC_FORM, s->weight_only);
    else
        return false;
    s->left_in_int8 += !timed;
    return true;
}

void avoid_hazards(const fxq_graph *g, quant_policy *p, const stats_view *seen, bool is_judged) {
    arena a = {.ctx = g->ctx};
    const qconfig **configs = policy_resolve(p, g, &a);
    inspection s = {p,
                    seen,
                    find_fragile_layers(&a, g, seen),
                    find_never_varied(&a, g, seen),
                    find_small_heads(&a, g),
                    has_dynamic_activations(p->target) ? qconfig_of_mode(p, MODE_DYNAMIC) : NULL,
                    qconfig_of_mode(p, MODE_WEIGHT_ONLY)};
    /* Rather than refuse on suspicion, let the verdict decide. */
    if (is_judged && s.fragile && is_all_fragile(g, p, s.fragile))
        s.fragile = ARENA_NEW(&a, fragility, g->id_count);
    const timing *timed = timing_to_keep(&a, g, p);
    for (const fxq_node *n = g->first; n && s.fragile && s.never_varied && !failed(g->ctx);
         n = n->next) {
        const target_op *row = configs[n->id] == p->global ? target_row(p->target, n) : NULL;
        s.open_loops += loops_opened(n);
        if (timed && configs[n->id] == p->global && keep_timing(&s, n, row, timed[n->id]))
            continue;
        if (is_quantized_as_asked(p, row) && p->mode != MODE_FLOAT16)
            inspect_layer(&s, n, row);
    }
    if (s.has_blind_range)
        error_set(g->ctx, FXQ_ERROR_INVALID,
                  "the samples can set no ranges: %s; calibrate on real data",
                  p->survey.is_constant
                      ? about_few_samples(p, seen->samples)
                      : "they are few or all the same, and too quiet to move the model's layers");
    p->smooth = p->smooth && !p->survey.is_dull;
    explain(&s);
    arena_free(&a);
}
