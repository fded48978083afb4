/* Choosing a range from a histogram, as PyTorch (L2) and ONNX Runtime (the others) do. */
#ifndef FXQ_QUANT_PLACE_SEARCH_H
#define FXQ_QUANT_PLACE_SEARCH_H

#include "quant/stats/histogram.h"

/* Even bins across `span`, of values whose extremes were `seen`. */
typedef struct bin_counts {
    value_range span, seen;
    int count;
    double at[HISTOGRAM_BINS];
} bin_counts;

/* Narrows the range while that lowers the squared error of 256 levels. */
value_range search_l2(const bin_counts *h);
/* If `symmetric`, the histogram is of magnitudes. */
value_range search_percentile(const bin_counts *h, double percentile, bool symmetric);
/* The span is symmetric. Finds the part that loses least information in that many levels. */
value_range search_entropy(const bin_counts *h, int levels);

#endif
