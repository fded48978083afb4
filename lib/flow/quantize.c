/* The main job: simplify, calibrate, quantize, judge the result, and repair a poor one. */
#include "base/maths/doubles.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "flow/repair/repair.h"
#include "flow/repair/search.h"
#include "flow/stream.h"
#include "ir/formats/print.h"
#include "ops/recurrent.h"
#include "pass/pass.h"
#include "quant/apply.h"
#include "quant/improve/layers.h"
#include "quant/place/brought.h"
#include "quant/stats/identity.h"

/* What int8 attention may cost any output. */
#define MOST_ATTENTION_DB 0.5

static void refuse_nothing(fxq_graph *g, const quant_policy *p) {
    bool has_layer = false;
    bool has_static = false;
    bool has_dynamic = false;
    EACH_NODE(n, g) {
        const target_op *row = is_layer(n) || is_recurrent(n) ? target_row(p->target, n) : NULL;
        has_layer = has_layer || row;
        has_static = has_static || (row && !(row->roles & ROLE_WEIGHT_ONLY));
        has_dynamic = has_dynamic || (row && row->roles & (ROLE_DYNAMIC | ROLE_RECURRENT));
    }
    error_set(g->ctx, FXQ_ERROR_UNSUPPORTED, "nothing to quantize: %s",
              !has_layer
                  ? "the model has no f32 convolution or linear layer, and no large recurrent one"
              : !has_static && p->mode != MODE_WEIGHT_ONLY
                  ? "the target has no int8 form of the model's layers; try weight-only"
              : !has_dynamic && p->mode == MODE_DYNAMIC
                  ? "the model has no f32 linear layer; convolutions and custom layers need static "
                    "quantization"
                  : "every layer is kept in float");
}

/* Whether the target could quantize any node. Asked first, so that no samples are run in vain. */
static bool has_candidates(const fxq_graph *g, const quant_policy *p) {
    EACH_NODE(n, g) {
        const target_op *row = target_row(p->target, n);
        if (row && (!is_sparing(p->target) || is_wanted_anywhere(row)))
            return true;
    }
    return false;
}

/* A copy of the trial's graph, as it is to be written. */
static fxq_graph *final_graph(const trial *t, bool quiet) {
    fxq_graph *g = failed(t->graph->ctx) ? NULL : fxq_graph_clone(t->graph);
    if (g && !quantize_simplified(g, t->policy, t->stats, quiet))
        refuse_nothing(g, t->policy);
    return g;
}

/* If no held-out candidate stands in for it, this makes the graph that is to be written, scores
 * that, and leaves it in `final`. */
static fxq_verdict *verdict_on(trial *t, fxq_graph **final, bool quiet) {
    arena scratch = {.ctx = t->graph->ctx};
    standard good = standard_of(t->policy, &good_standard);
    const tally *tallies = NULL;
    fxq_graph_free(*final);
    *final = t->held_out_stats ? NULL : final_graph(t, quiet);
    if (t->has_judge && !failed(scratch.ctx))
        tallies =
            *final ? judge_score(&t->judge, &scratch, fxq_graph_clone(*final), &t->picks, SIZE_MAX)
                   : trial_score(t, &scratch, SIZE_MAX);
    fxq_verdict *v = verdict_new(scratch.ctx, &t->judge, tallies, &good);
    arena_free(&scratch);
    return v;
}

static bool has_room_to_gain(const fxq_verdict *v) {
    for (int i = 0; i < v->output_count; i++)
        if (!v->outputs[i]->is_cache &&
            !(v->outputs[i]->expected_db >= repaired_standard.numbers_db))
            return true;
    return false;
}

typedef VEC(const fxq_node *) node_list;

static node_list int8_attention_of(const fxq_graph *g, quant_policy *p) {
    node_list found = {0};
    const qconfig **configs =
        graph_may_call(g, &op_attention) ? policy_resolve(p, g, &p->arena) : NULL;
    for (const fxq_node *n = g->first; configs && n; n = n->next)
        if (gets_int8_attention(p, n, configs[n->id]))
            (void)VEC_PUSH(&p->arena, &found, n);
    return found;
}

/* Why the model of verdict `after` is too much worse than that of `before`; NULL if it is not. */
static const char *harm_between(arena *a, const fxq_verdict *before, const fxq_verdict *after) {
    for (int i = 0; i < after->output_count; i++) {
        const fxq_output_verdict *was = before->outputs[i];
        const fxq_output_verdict *is = after->outputs[i];
        bool is_noisier =
            isnan(is->kl_nats)
                ? !is->is_cache && is->expected_db < was->expected_db - MOST_ATTENTION_DB
                : is->kl_nats > was->kl_nats * ratio_of_decibels(MOST_ATTENTION_DB);
        if (!isnan(is->spectral_distance_db))
            is_noisier = squared(is->spectral_distance_db) >
                         squared(was->spectral_distance_db) * ratio_of_decibels(MOST_ATTENTION_DB);
        if (is->grade > was->grade || is_noisier)
            return arena_format(a, "in int8, output '%.200s' had %s", is->name, is->summary);
    }
    return NULL;
}

/* Attention comes last, once the layers are settled, and gets int8 products only if they cost next
 * to nothing. Takes over `v`, and gives the verdict on the model that is left. */
static fxq_verdict *try_int8_attention(trial *t, node_list nodes, fxq_graph **final,
                                       fxq_verdict *v) {
    quant_policy *p = t->policy;
    fxq_graph *candidate = NULL;
    p->withholds_attention = false;
    fxq_verdict *tried = verdict_on(t, &candidate, true);
    const char *harm = tried ? harm_between(&p->arena, v, tried) : NULL;
    if (!harm && !failed(p->arena.ctx) && has_floor(p) && !reaches_floor(t))
        harm = "in int8, the floor was not reached";
    if (!harm) {
        fxq_graph_free(*final);
        fxq_verdict_free(v);
        *final = candidate;
        return tried;
    }
    fxq_graph_free(candidate);
    fxq_verdict_free(tried);
    note_repair(p, "float for attention: %s", harm);
    move_to_float(t, nodes.at, nodes.count);
    return v;
}

static void add_repairs(fxq_verdict *v, const trial *t) {
    const quant_policy *p = t->policy;
    const char **repairs = ARENA_NEW(verdict_arena(v), const char *, p->repairs.count + 1);
    for (size_t i = 0; repairs && i < p->repairs.count; i++)
        repairs[i] = arena_string(verdict_arena(v), p->repairs.at[i]);
    v->repairs = repairs;
    v->repair_count = (int64_t)p->repairs.count;
    v->ranges = range_choice_names[p->ranges];
    v->no_basis = t->no_basis ? t->no_basis : v->no_basis;
}

/* A caller who takes no verdict must still hear of a bad one. */
static void hand_over(fxq_verdict *v, const trial *t, bool may_refuse) {
    const quant_policy *p = t->policy;
    fxq_context *ctx = p->arena.ctx;
    const fxq_output_verdict *worst = v->grade != FXQ_GRADE_GOOD ? worst_output(v) : NULL;
    bool refuses = worst && worst->grade == FXQ_GRADE_USELESS && may_refuse;
    if (refuses && p->weight_bits == 4)
        error_set(
            ctx, FXQ_ERROR_UNSUPPORTED,
            "the 4-bit model would be useless: output '%.200s' has %s, and 8 bits for half of "
            "the weights do not mend that; set weight-bits to 8, or turn repair off to have it "
            "as it is",
            worst->name, worst->summary);
    else if (refuses && p->target->forbids_float)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED,
                  "the model would be useless: output '%.200s' has %s, and target '%s' forbids the "
                  "float layers that might mend that; give it more bits or finer scales, or turn "
                  "repair off to have it as it is",
                  worst->name, worst->summary, p->target->def->name);
    else if (refuses)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED,
                  "the int8 model would be useless: output '%.200s' has %s, and no repair that "
                  "keeps half of the work in int8 mends that. Either a few values in the samples "
                  "are far louder than the rest, or the layers are too sensitive to rounding; set "
                  "min-sqnr to give up more, or turn repair off to have it as it is",
                  worst->name, worst->summary);
    else if (worst && !p->options.verdict)
        warn(ctx, "output '%.200s' is far from the float model's: %s", worst->name, worst->summary);
    add_repairs(v, t);
    if (p->options.verdict && !failed(ctx))
        *p->options.verdict = v;
    else
        fxq_verdict_free(v);
}

static fxq_graph *quantize_and_judge(const fxq_graph *g, quant_policy *p,
                                     const fxq_samples *samples) {
    bool calibrates = sets_static_ranges(p) || (samples && p->mode != MODE_FLOAT16 &&
                                                (p->smooth || p->correct_bias || uses_blocks(p)));
    calibrates = calibrates && (samples || !p->brought.count);
    /* The caller's metric is the only judge that it wants. */
    bool repairs = p->repair && p->search && !p->options.metric;
    node_list attention =
        p->search && (samples || p->options.metric) ? int8_attention_of(g, p) : (node_list){0};
    p->withholds_attention = attention.count > 0;
    trial t;
    bool is_open = trial_open(&t, g, p, samples, calibrates);
    if (is_open && samples && p->target->forbids_float)
        p->state_sources = stream_sources(&t.judge.samples);
    if (is_open && has_floor(p))
        keep_floor(&t);
    fxq_graph *final = NULL;
    fxq_verdict *v = verdict_on(&t, &final, false);
    if (v && p->search && has_room_to_gain(v) && !has_floor(p) && trial_leave_out_outliers(&t)) {
        fxq_verdict_free(v);
        v = verdict_on(&t, &final, false);
    }
    if (v && v->grade != FXQ_GRADE_GOOD && repairs && repair(&t, v)) {
        fxq_verdict_free(v);
        v = verdict_on(&t, &final, true);
    }
    if (v && attention.count)
        v = try_int8_attention(&t, attention, &final, v);
    final = final ? final : final_graph(&t, false);
    lower_to_store(final, p);
    if (v)
        hand_over(v, &t, repairs && !has_floor(p));
    trial_close(&t);
    return final;
}

static bool has_dequantize(const fxq_graph *g) {
    EACH_NODE(n, g) {
        if (is_call(n, &op_dequantize))
            return true;
    }
    return false;
}

/* A float copy of a model that is quantized already, and is to go to the target that the caller
 * names. Whatever would change its weights or ranges is turned off. */
static fxq_graph *take_over(const fxq_graph *quantized, quant_policy *p) {
    const struct {
        const char *name;
        bool *is_on;
    } changes[] = {{"smooth", &p->smooth},
                   {"equalize", &p->equalize},
                   {"correct-bias", &p->correct_bias},
                   {"repair", &p->repair}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        if (*changes[i].is_on && is_setting_given(p, changes[i].name))
            error_set(p->arena.ctx, FXQ_ERROR_INVALID,
                      "%s: the model is already quantized, and keeps its own parameters",
                      changes[i].name);
        *changes[i].is_on = false;
    }
    fxq_graph *g = failed(p->arena.ctx) ? NULL : unround(quantized, p);
    if (!failed(p->arena.ctx))
        warn_of_changed_parameters(g, p);
    return g;
}

fxq_graph *fxq_quantize(const fxq_graph *graph, const fxq_samples *samples,
                        const fxq_quantize_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    quant_policy p;
    fxq_graph *simplified = NULL;
    fxq_graph *result = NULL;
    bool is_ready = policy_init(&p, ctx, options);
    if (p.options.verdict)
        *p.options.verdict = NULL;
    if (is_ready && !samples && !isnan(p.min_sqnr_db))
        error_set(ctx, FXQ_ERROR_INVALID, "min-sqnr: there are no samples");
    fxq_graph *unrounded = NULL;
    if (!failed(ctx) && graph_check_runnable(graph) && is_setting_given(&p, "target") &&
        has_dequantize(graph))
        graph = unrounded = take_over(graph, &p);
    if (!failed(ctx) && check_unprepared(graph)) {
        simplified = fxq_graph_clone(graph);
        traced_graph traced = simplify_traced(&p.arena, graph, simplified);
        p.options.stats = stats_fitted(&p.arena, p.options.stats, &traced);
    }
    if (simplified && !failed(ctx) && policy_check_names(&p, graph, simplified) &&
        fit_to_target(simplified, &p)) {
        /* Under static ranges, a head gains more from being smoothed on its own. */
        tie_weights(simplified, p.mode != MODE_STATIC);
        if (has_candidates(simplified, &p))
            result = quantize_and_judge(simplified, &p, samples);
        else
            refuse_nothing(simplified, &p);
    }
    fxq_graph_free(simplified);
    fxq_graph_free(unrounded);
    policy_free(&p);
    if (!failed(ctx))
        return result;
    fxq_graph_free(result);
    return NULL;
}
