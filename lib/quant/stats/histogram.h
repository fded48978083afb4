/* Histograms that come out the same whatever the order, batching or sharding of their values.
 *
 * A calibration histogram must widen when a later sample exceeds its range. Resampling the old bins
 * into new ones would split counts by guesswork, and make the result depend on the order of
 * samples. Here every bin's width is a power of two, and one edge lies at zero. Each edge of a
 * wider grid is then also an edge of every narrower one, so widening only adds whole bins together.
 *
 * The width is the least power of two at which HISTOGRAM_BINS bins cover zero and all the values.
 * It depends only on the extremes, so it is not stored, and about half of the bins or more are in
 * use. Two histograms merge by moving both to the layout of their joint extremes and adding the
 * integer counts, which gives exactly what counting all the values at once would. */
#ifndef FXQ_QUANT_STATS_HISTOGRAM_H
#define FXQ_QUANT_STATS_HISTOGRAM_H

#include "base/os/pool.h"
#include "ops/qparams.h"

enum { HISTOGRAM_BINS = 2048 };

typedef struct histogram {
    int64_t zeros; /* counted outside the bins, since every quantizer keeps zero exactly */
    int64_t counts[HISTOGRAM_BINS];
} histogram;

/* Bin i reaches from (first + i) * 2^exponent to the next. */
typedef struct bin_layout {
    int exponent, first, count;
} bin_layout;

/* A histogram's layout follows from the extremes of its values. */
bin_layout bins_for(value_range range);

/* Adds `from` to `into`, whose layout must cover it. If both are one histogram, its counts
 * just move to the new layout. */
void histogram_merge(histogram *into, bin_layout into_bins, const histogram *from,
                     bin_layout from_bins);
/* Leaves out values that are not finite. The bins must cover all finite ones. `threads` may be
 * NULL. */
void histogram_count(histogram *h, bin_layout bins, const float *values, int64_t count,
                     pool *threads);

#endif
