/* A block's step is set by its largest weights. Multiplying a loud channel by a factor below 1, and
 * dividing its column by that, makes the step finer for the weights that matter most (after Lin et
 * al., 2023). The error of a block is about
 *
 *     (its span)^2 * (the sum of its inputs' variances)
 *
 * and a sample of the rows tells which of a few strengths gives the least. */
#include "quant/blocks/inputs.h"

#include "base/maths/doubles.h"

/* A channel that was quiet on the samples may not stay so. Each variance is raised by this share of
 * the median, and by more when it comes from few rows. */
#define VARIANCE_FLOOR 0.1
#define FEW_ROWS 16.0
/* The share of a channel's mean that is expected of new data too. The rest counts as variance. */
#define LASTING_MEAN 0.8
#define MOST_FACTOR 0x1p20

enum { ROWS_SAMPLED = 64 };

/* The power of (a column's mean square / its input's variance) that is the channel's factor. */
static const double strengths[] = {0.0625, 0.125, 0.1875, 0.25};

column_input *describe_input(arena *a, const fxq_node *value, const stats_view *seen) {
    int64_t count = last_dim(value->results);
    const tensor_stats *s = stats_of(seen, value);
    bool was_seen = s && s->moments && s->wishes.axis == value->results->rank - 1 &&
                    s->channels == count && s->parts > 1;
    const float *gains = was_seen ? NULL : norm_gains(value);
    double *means = was_seen || gains ? ARENA_NEW(a, double, 2 * count) : NULL;
    if (!means)
        return NULL;
    double *variances = means + count;
    for (int64_t c = 0; c < count; c++) {
        channel_moments m =
            was_seen ? typical_moments(s, c) : (channel_moments){0, squared(gains[c])};
        means[c] = m.mean * LASTING_MEAN;
        variances[c] = fmax(m.mean_square - squared(means[c]), 0);
    }
    double median = positive_median(a, variances, count);
    double least = VARIANCE_FLOOR + (was_seen ? FEW_ROWS / (double)s->parts : 0);
    column_input *inputs = median > 0 ? ARENA_NEW(a, column_input, count) : NULL;
    for (int64_t c = 0; inputs && c < count; c++)
        inputs[c] =
            (column_input){(float)fmin(fmax(means[c] / sqrt(median), -MOST_FACTOR), MOST_FACTOR),
                           (float)fmin(variances[c] / median + least, MOST_FACTOR * MOST_FACTOR)};
    return inputs;
}

/* Some rows of each layer, one after another. */
typedef struct row_sample {
    VEC(const float *) rows;
    int64_t columns, block;
} row_sample;

static double error_with(const row_sample *s, const column_input *inputs, const float *factors,
                         float *restrict reciprocals) {
    double total = 0;
    for (int64_t first = 0; first < s->columns; first += s->block) {
        int64_t end = min64(first + s->block, s->columns);
        double variance = 0;
        double spans = 0;
        for (int64_t c = first; c < end; c++) {
            reciprocals[c] = factors ? 1 / factors[c] : 1;
            variance += (inputs ? inputs[c].variance : 1) / squared(reciprocals[c]);
        }
        for (size_t i = 0; i < s->rows.count; i++) {
            value_range range = {0, 0};
            for (int64_t c = first; c < end; c++) {
                float w = s->rows.at[i][c] * reciprocals[c];
                range = range_union(range, (value_range){w, w});
            }
            spans += squared((double)range.max - range.min);
        }
        total += spans * variance;
    }
    return total;
}

/* For each column, the logarithm of its mean square over its input's variance, less the mean of
 * those. A column of zeros counts as an average one. */
static double *log_ratios(arena *a, const row_sample *s, const column_input *inputs) {
    double *ratios = ARENA_NEW(a, double, s->columns);
    double mean = 0;
    double count = 0;
    for (size_t i = 0; ratios && i < s->rows.count; i++)
        for (int64_t c = 0; c < s->columns; c++)
            ratios[c] += squared(s->rows.at[i][c]);
    for (int64_t c = 0; ratios && c < s->columns; c++) {
        ratios[c] = double_log(ratios[c] / (inputs ? inputs[c].variance : 1));
        mean += isfinite(ratios[c]) ? ratios[c] : 0;
        count += isfinite(ratios[c]) != 0;
    }
    for (int64_t c = 0; ratios && c < s->columns; c++)
        ratios[c] = isfinite(ratios[c]) ? ratios[c] - mean / count : 0;
    return ratios;
}

float *smoothing_factors(arena *a, const rescaling *r, const column_input *inputs, int64_t block,
                         double least_gain) {
    arena scratch = {.ctx = a->ctx};
    row_sample s = {.columns = r->channels, block};
    for (size_t l = 0; l < r->layers.count; l++) {
        layer_view v = layer_view_of(r->layers.at[l]);
        for (int64_t i = 0, count = min64(v.outputs, ROWS_SAMPLED); i < count; i++)
            (void)VEC_PUSH(&scratch, &s.rows, v.weights + row_start(&v, i * v.outputs / count));
    }
    const double *ratios = log_ratios(&scratch, &s, inputs);
    float *room = ARENA_NEW(&scratch, float, 2 * s.columns);
    double least = failed(a->ctx) ? 0 : error_with(&s, inputs, NULL, room) / least_gain;
    const float *best = NULL;
    for (size_t i = 0; i < COUNT_OF(strengths) && !failed(a->ctx); i++) {
        float *factors = room + s.columns;
        for (int64_t c = 0; c < s.columns; c++)
            factors[c] = (float)fmin(fmax(double_exp(strengths[i] * ratios[c]), 1 / MOST_FACTOR),
                                     MOST_FACTOR);
        double error = error_with(&s, inputs, factors, room);
        if (!(error < least))
            break;
        least = error;
        best = arena_copy(&scratch, factors, (size_t)s.columns * sizeof *factors);
    }
    float *kept = best ? arena_copy(a, best, (size_t)s.columns * sizeof *best) : NULL;
    arena_free(&scratch);
    return kept;
}
