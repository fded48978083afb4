/* What has been seen of one tensor. All but the moving averages are the same whatever the order,
 * batching or sharding of the samples. */
#ifndef FXQ_QUANT_STATS_TENSOR_STATS_H
#define FXQ_QUANT_STATS_TENSOR_STATS_H

#include "ops/quantize.h"
#include "quant/stats/histogram.h"
#include "quant/stats/loudness.h"
#include "quant/stats/steady_sum.h"

#include <fxq/quantize.h>

/* Sums are taken in parts that lie within one sample, so that batching cannot change them. */
typedef enum moments_kind { MOMENTS_NONE, MOMENTS_BY_ROW, MOMENTS_BY_IMAGE } moments_kind;

/* What to record beyond the extremes. */
typedef struct stats_wishes {
    int axis; /* of the channels, or -1 */
    moments_kind moments;
    bool histogram, average;
    float averaging_constant;
    const char *custom; /* the name of an embedder's observer */
    size_t state_bytes;
    bool levelled; /* with MOMENTS_BY_ROW */
} stats_wishes;

typedef struct moments {
    steady_sum sum, squares;
} moments;

/* The limit on `count`. A tensor's other counts are no larger, so no sum of two of them overflows.
 */
#define MOST_COUNT ((int64_t)1 << 56)

/* Each array is NULL unless it was wished for. */
typedef struct tensor_stats {
    stats_wishes wishes;
    value_range range;
    int64_t calls, count, skipped; /* count is of all values, and skipped of those not finite */
    int64_t parts;                 /* the rows or images that went into the moments */
    int64_t channels;              /* 0 until the first value */
    float *low, *high;
    moments *moments;
    histogram *histogram;
    value_range *averages; /* of the whole tensor, then of each channel */
    void *state;
    /* The moments of the rows, each scaled to length 1. A few huge rows, such as a language model's
     * first token, drown the rest in the plain moments. */
    moments *levelled;
    loudness loudness; /* empty in statistics of format 1 */
    /* Set by the passes that rescale channels. Such a tensor has only extremes and moments. */
    const float *factors;
    bool unholdable; /* one scale cannot hold it */
} tensor_stats;

/* Room for the extremes and sums of one call. Start one as `stats_scratch s = {arena}`. */
typedef struct stats_scratch {
    arena *arena;
    pool *threads; /* may be NULL */
    int64_t channels;
    float *low, *high;
    double *sums, *squares;
} stats_scratch;

/* Adds what that observer needs to the wishes. */
void wish_for(stats_wishes *wishes, const fxq_op *op, const observer_attrs *a);

static inline tensor_stats stats_empty(stats_wishes wishes) {
    return (tensor_stats){wishes, EMPTY_RANGE};
}

/* Makes the arrays, if there are none yet. */
bool stats_reserve(tensor_stats *s, arena *a, int64_t channels);
/* `axis` is where the channels are in `values`, whose layout may be a backend's. Gives the range of
 * these values. */
value_range stats_observe(tensor_stats *s, stats_scratch *scratch, const fxq_tensor *values,
                          int axis);

/* `from` must have all that `into` wishes for. With `shards`, the two describe one tensor on
 * different samples, and moving averages are averaged. Otherwise they describe tensors that will
 * share a scale, and the averaged ranges are united. */
void stats_merge(tensor_stats *into, arena *a, const tensor_stats *from, bool shards);

/* The statistics of the tensor with each channel multiplied by its factor, which is positive. */
tensor_stats *stats_rescaled(arena *a, const tensor_stats *s, const float *factors);

static inline void stats_keep_extremes(tensor_stats *s, const float *factors) {
    s->wishes = (stats_wishes){s->wishes.axis};
    s->histogram = NULL;
    s->averages = NULL;
    s->state = NULL;
    s->factors = factors;
}

double channel_mean(const tensor_stats *s, int64_t channel);
double channel_mean_square(const tensor_stats *s, int64_t channel);

typedef struct channel_moments {
    double mean, mean_square;
} channel_moments;

/* From the levelled moments if there are any, so only the ratios between channels mean anything. */
channel_moments typical_moments(const tensor_stats *s, int64_t channel);

/* NULL, with an error, if the context has no observer of the wished name and size. */
const fxq_observer_def *custom_observer(fxq_context *ctx, const stats_wishes *wishes);

#endif
