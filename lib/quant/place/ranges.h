/* From what an observer saw to the ranges that it chooses. */
#ifndef FXQ_QUANT_PLACE_RANGES_H
#define FXQ_QUANT_PLACE_RANGES_H

#include "quant/stats/stats.h"

/* Sums over weights are kept side by side, so that they vectorize. */
enum { SUM_LANES = 64 };

static inline double sum_of_lanes(const float *sums) {
    double total = 0;
    for (int i = 0; i < SUM_LANES; i++)
        total += sums[i];
    return total;
}

/* One range, or one for each channel. A range is empty if no finite value was seen. */
typedef struct chosen_ranges {
    int64_t count;
    value_range *at;
    int64_t skipped; /* a constant's values that are not finite */
} chosen_ranges;

/* Sets an error if the statistics of `value` lack something that the observer needs. */
bool check_serves(const tensor_stats *seen, const fxq_node *observer, const fxq_node *value);
chosen_ranges ranges_from_stats(arena *a, const fxq_node *observer, const tensor_stats *seen);
/* `input`, which may be NULL, is what the layer multiplies the weight by. */
chosen_ranges ranges_of_constant(arena *a, const fxq_node *observer, const tensor_stats *input);

#endif
