/* How loud each sample was in one tensor: enough to tell outliers, and samples that are all alike.
 * It is the same whatever the order, batching or sharding of the samples. */
#ifndef FXQ_QUANT_STATS_LOUDNESS_H
#define FXQ_QUANT_STATS_LOUDNESS_H

#include <stdbool.h>
#include <stdint.h>

enum { LOUDEST_KEPT = 48 };

/* A call, and a row of it if axis 0 is a batch. */
typedef struct sample_id {
    int32_t call, row;
} sample_id;

static inline bool same_sample(sample_id a, sample_id b) {
    return a.call == b.call && a.row == b.row;
}

/* A peak is a sample's largest magnitude. Start one zeroed. */
typedef struct loudness {
    int64_t samples;
    int64_t flat;  /* those of the samples that held one number throughout */
    int32_t count; /* of `peaks`, which fall and are all different */
    float quietest;
    float peaks[LOUDEST_KEPT];
    sample_id first_with[LOUDEST_KEPT];
} loudness;

void loudness_add(loudness *l, float min, float max, sample_id sample);
void loudness_merge(loudness *into, const loudness *from);
/* The peak that about an eighth of the samples exceed. */
float ordinary_peak(const loudness *l);
bool loudness_is_sound(const loudness *l);

#endif
