/* Histograms that come out the same whatever the order, batching or sharding of their values.
 *
 * A bin's width is a power of two and one edge lies at zero, so that widening merges bins exactly.
 * The width is the least that lets the bins cover the values and zero. */
#ifndef FXQ_QUANT_HISTOGRAM_H
#define FXQ_QUANT_HISTOGRAM_H

#include "base/pool.h"
#include "ops/qparams.h"

enum { HISTOGRAM_BINS = 2048 };

typedef struct histogram {
    int64_t zeros; /* apart, since every quantizer keeps them exactly */
    int64_t counts[HISTOGRAM_BINS];
} histogram;

/* Bin i reaches from (first + i) * 2^exponent to the next. */
typedef struct bin_layout {
    int exponent, first, count;
} bin_layout;

/* A histogram's layout follows from the extremes of its values. */
bin_layout bins_for(value_range range);

/* Adds `from` to `into`, whose layout must cover it. They may be the same, which only widens. */
void histogram_merge(histogram *into, bin_layout into_bins, const histogram *from,
                     bin_layout from_bins);
/* Leaves out values that are not finite. The bins must cover the others. `threads` may be NULL. */
void histogram_count(histogram *h, bin_layout bins, const float *values, int64_t count,
                     pool *threads);

#endif
