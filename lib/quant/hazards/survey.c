/* What the statistics tell of the samples themselves. */
#include "ops/recurrent.h"
#include "quant/hazards/hazards.h"
#include "quant/improve/layers.h"

/* How many times louder than the next sample the outliers are. Several that are only somewhat
 * louder are part of the data, and new data will have such samples too. */
#define GAP_TO_ONE 5.0F
#define GAP_TO_SEVERAL 16.0F
/* Samples whose peaks stay this close, deep in the model, are all but the same. */
#define ALIKE_RATIO 1.1F
/* Variance against squared mean, below which a layer reads little but the biases before it. */
#define DULL_VARIANCE 0.1
/* The same, for any number of samples to count as one. */
#define ALIKE_VARIANCE 0.01
/* The same, for the first hidden layer alone. In pretrained CNNs a photo of low contrast gives it
 * 0.016 or more, and photos at a twentieth of their level give about 0.001. */
#define DROWNED_VARIANCE 0.005
/* A channel's span against its middle, above which the samples set its range. A signal that is
 * never negative has at most 2. */
#define LIVELY_SPAN 1.5

enum { MOST_SUSPECTS = 2 * LOUDEST_KEPT, LEAST_VALUES_PER_CHANNEL = 8 };

typedef struct suspect {
    sample_id sample;
    int64_t loud_values;
    bool loud_input;
    float ratio;
} suspect;

typedef struct suspects {
    suspect at[MOST_SUSPECTS];
    int count;
} suspects;

/* Calibration may skip a layer's result before a relu, and that must not change the survey. */
static const tensor_stats *reached(const stats_view *seen, const fxq_node *n) {
    bool is_always_recorded =
        is_activation_value(n) && !(is_layer(n) && is_call(only_user(n), &op_relu));
    const tensor_stats *s = is_always_recorded ? stats_of(seen, n) : NULL;
    return s && s->range.min <= s->range.max ? s : NULL;
}

static int count_outliers(const loudness *l) {
    int count = l->count > 2 ? (int)min64(l->count - 1, (l->samples + 7) / 8) : 0;
    for (; count > 0; count--) {
        float gap = count == 1 && l->count >= ENOUGH_SAMPLES / 2 ? GAP_TO_ONE : GAP_TO_SEVERAL;
        if (l->peaks[count] > 0 && l->peaks[count - 1] > gap * l->peaks[count])
            break;
    }
    return count;
}

static void accuse(suspects *all, const fxq_node *n, const loudness *l) {
    int count = count_outliers(l);
    for (int rank = 0; rank < count; rank++) {
        suspect *s = all->at;
        while (s < all->at + all->count && !same_sample(s->sample, l->first_with[rank]))
            s++;
        if (s == all->at + MOST_SUSPECTS)
            return;
        if (s == all->at + all->count)
            all->at[all->count++] = (suspect){l->first_with[rank]};
        s->loud_values++;
        s->loud_input = s->loud_input || !n->op;
        s->ratio = fmaxf(s->ratio, l->peaks[rank] / l->peaks[count]);
    }
}

/* A sample that is loud in only a few values may be the rare event that those exist to detect. */
static void find_outliers(sample_survey *found, const fxq_graph *g, const stats_view *seen) {
    suspects all = {0};
    int64_t values = 0;
    EACH_NODE(n, g) {
        const tensor_stats *s = reached(seen, n);
        values += s != NULL;
        if (s)
            accuse(&all, n, &s->loudness);
    }
    for (const suspect *s = all.at; s < all.at + all.count; s++) {
        if (found->outlier_count == LOUDEST_KEPT || !(s->loud_input || 2 * s->loud_values > values))
            continue;
        found->outliers[found->outlier_count++] = s->sample;
        found->outlier_ratio = fmaxf(found->outlier_ratio, s->ratio);
    }
}

static int64_t count_different(const fxq_graph *g, const stats_view *seen) {
    int64_t values = 0;
    int64_t last_varying = 0;
    int64_t different = 0;
    int64_t recorded = 0;
    EACH_NODE(n, g) {
        const loudness *l = reached(seen, n) ? &reached(seen, n)->loudness : NULL;
        if (!l || !l->samples)
            continue;
        values++;
        recorded = max64(recorded, l->samples);
        different = max64(different, l->count < LOUDEST_KEPT ? l->count : l->samples);
        last_varying = l->peaks[0] > ALIKE_RATIO * l->quietest ? values : last_varying;
    }
    /* Statistics of format 1 have no peaks. */
    return recorded < seen->samples ? seen->samples : 2 * last_varying > values ? different : 1;
}

static bool hardly_varies(const tensor_stats *s, double variance) {
    double squares = 0;
    double squared_means = 0;
    for (int64_t c = 0; c < s->channels; c++) {
        squares += channel_mean_square(s, c);
        squared_means += channel_mean(s, c) * channel_mean(s, c);
    }
    return squares - squared_means <= variance * squared_means;
}

/* What a layer reads, unless that is a model input or there are too few values to tell. */
static const tensor_stats *hidden_input(const stats_view *seen, const fxq_node *n) {
    const tensor_stats *s = is_layer(n) && input_of(n)->op ? reached(seen, input_of(n)) : NULL;
    return s && s->moments && s->count >= LEAST_VALUES_PER_CHANNEL * s->channels ? s : NULL;
}

typedef struct stillness {
    int64_t still, moving; /* counts of hidden layers */
    bool first_is_still;
} stillness;

static stillness stillness_of(const fxq_graph *g, const stats_view *seen, double variance) {
    stillness found = {0};
    EACH_NODE(n, g) {
        const tensor_stats *s = hidden_input(seen, n);
        if (!s)
            continue;
        *(hardly_varies(s, variance) ? &found.still : &found.moving) += 1;
        found.first_is_still = found.first_is_still || (found.still && !found.moving);
    }
    return found;
}

static bool leaves_all_layers_still(const fxq_graph *g, const stats_view *seen, double variance) {
    stillness layers = stillness_of(g, seen, variance);
    return layers.still && !layers.moving;
}

static bool is_lively(const tensor_stats *s) {
    double spans = 0;
    double middles = 0;
    for (int64_t c = 0; s && c < s->channels; c++) {
        double span = (double)s->high[c] - s->low[c];
        double middle = s->low[c] + span / 2;
        spans += span * span;
        middles += middle * middle;
    }
    return spans > LIVELY_SPAN * LIVELY_SPAN * middles;
}

/* Whether the samples outweigh the first biases that they meet. If later layers are still all the
 * same, that is the model's doing: a signal fades in a deep stack that is barely trained. */
static bool outweighs_first_biases(const fxq_graph *g, const stats_view *seen) {
    const fxq_node *first = g->first;
    while (first && !is_recurrent(first) && !(is_layer(first) && bias_of(first)))
        first = first->next;
    if (!first || !is_lively(reached(seen, is_recurrent(first) ? arg(first, 0) : input_of(first))))
        return false;
    if (reached(seen, first))
        return is_lively(reached(seen, first));
    EACH_USE(u, first) {
        if (is_lively(reached(seen, u->user)))
            return true;
    }
    return false;
}

/* Whether the biases, rather than the samples, set the ranges. An offset in the input stills the
 * layers too, and with several inputs the first layer may read a constant setting. So that layer
 * counts alone only for a single input that comes near zero. */
static bool is_too_quiet(const fxq_graph *g, const stats_view *seen) {
    if (outweighs_first_biases(g, seen))
        return false;
    stillness layers = stillness_of(g, seen, DULL_VARIANCE);
    if (layers.still && layers.still >= layers.moving)
        return true;
    const tensor_stats *input = g->inputs.count == 1 ? reached(seen, g->inputs.at[0]) : NULL;
    if (!input)
        return false;
    float span = input->range.max - input->range.min;
    float peak = fmaxf(input->range.max, -input->range.min);
    return 2 * span > peak && stillness_of(g, seen, DROWNED_VARIANCE).first_is_still;
}

/* Whether each sample was one number throughout, as a placeholder is. */
static bool is_flat(const tensor_stats *s) {
    const loudness *l = s ? &s->loudness : NULL;
    return s && (s->range.min == s->range.max ||
                 (l->samples && l->flat == l->samples && s->count > l->samples));
}

/* Only a small input, such as a mask or a setting, may be the same throughout. */
static bool largest_input_is_flat(const fxq_graph *g, const stats_view *seen) {
    const tensor_stats *largest = NULL;
    for (size_t i = 0; i < g->inputs.count; i++) {
        const tensor_stats *s = reached(seen, g->inputs.at[i]);
        if (!s)
            return false;
        largest = !largest || s->count > largest->count ||
                          (s->count == largest->count && s->range.min == 0 && s->range.max == 0)
                      ? s
                      : largest;
    }
    return is_flat(largest);
}

/* An offset can keep layers still too, but then the results move. */
static bool leaves_results_still(const fxq_graph *g, const stats_view *seen) {
    const tensor_stats *last = NULL;
    for (const fxq_node *n = g->output; n && !last; n = n->previous)
        last = n->op && reached(seen, n) && reached(seen, n)->channels ? reached(seen, n) : NULL;
    double spans = 0;
    for (int64_t c = 0; last && c < last->channels; c++)
        spans += fmax((double)last->high[c] - last->low[c], 0);
    return last && 3 * spans < (double)last->channels * (last->range.max - last->range.min);
}

sample_survey survey_samples(const fxq_graph *g, const stats_view *seen) {
    sample_survey found = {count_different(g, seen)};
    find_outliers(&found, g, seen);
    found.is_constant = g->inputs.count > 0;
    for (size_t i = 0; i < g->inputs.count; i++)
        found.is_constant = found.is_constant && is_flat(reached(seen, g->inputs.at[i]));
    if (largest_input_is_flat(g, seen) ||
        (leaves_all_layers_still(g, seen, ALIKE_VARIANCE) && leaves_results_still(g, seen)))
        found.different = 1;
    /* Copies of a held-out sample would be among the rest. */
    found.are_few = found.different < ENOUGH_SAMPLES ||
                    2 * found.different <= min64(seen->samples, 2 * LOUDEST_KEPT - 1);
    found.is_dull = found.is_constant || (found.are_few && is_too_quiet(g, seen));
    return found;
}

bool is_outlier_call(const sample_survey *s, int64_t call) {
    for (int i = 0; i < s->outlier_count; i++)
        if (s->outliers[i].call == call)
            return true;
    return false;
}

static bool is_outlier(const sample_survey *s, sample_id sample) {
    for (int i = 0; i < s->outlier_count; i++)
        if (same_sample(s->outliers[i], sample))
            return true;
    return false;
}

float peak_without_outliers(const sample_survey *s, const tensor_stats *seen) {
    const loudness *l = seen ? &seen->loudness : &(loudness){0};
    int rank = 0;
    while (rank < l->count && is_outlier(s, l->first_with[rank]))
        rank++;
    return rank < l->count && l->peaks[0] > 2 * l->peaks[rank] ? l->peaks[rank] : 0;
}
