#include "quant/stats/histogram.h"

#include "base/arith.h"

#include <assert.h>
#include <float.h>
#include <string.h>

enum { LEAST_EXPONENT = FLT_MIN_EXP - 1, BLOCK = 256, SPREAD = 8, LEAST_SHARE = 1 << 16 };

static int bin_of(float x, float per_width) {
    return (int)(x * per_width) - (x < 0);
}

bin_layout bins_for(value_range range) {
    float low = fminf(range.min, 0);
    float high = fmaxf(range.max, 0);
    float largest = fmaxf(-low, high);
    int exponent = largest ? (int)max64(ilogbf(largest) - 11, LEAST_EXPONENT) : LEAST_EXPONENT;
    for (;; exponent++) {
        float per_width = ldexpf(1, -exponent);
        int first = bin_of(low, per_width);
        int count = bin_of(high, per_width) - first + 1;
        if (count <= HISTOGRAM_BINS)
            return (bin_layout){exponent, first, count};
    }
}

void histogram_merge(histogram *into, bin_layout into_bins, const histogram *from,
                     bin_layout from_bins) {
    if (into == from && into_bins.exponent == from_bins.exponent &&
        into_bins.first == from_bins.first)
        return;
    assert(into_bins.count <= HISTOGRAM_BINS && into_bins.exponent >= from_bins.exponent);
    histogram old = *from;
    if (into == from)
        memset(into, 0, sizeof *into);
    int64_t merged = (int64_t)1 << min64(into_bins.exponent - from_bins.exponent, 32);
    for (int i = 0; i < from_bins.count; i++)
        if (old.counts[i])
            into->counts[floor_div(from_bins.first + i, merged) - into_bins.first] += old.counts[i];
    into->zeros += old.zeros;
}

/* Gives each value the index of its counter, without branches so that the loop vectorizes. Zeros
 * are half of what a ReLU gives, and increments of one counter would wait for each other, so zeros
 * rotate over SPREAD counters past the bins. Values that are not finite get the SPREAD after those.
 */
static void find_slots(const float *x, int count, bin_layout bins, int32_t *slots) {
    float per_width = ldexpf(1, -bins.exponent);
    for (int i = 0; i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, &x[i], sizeof bits);
        int32_t finite = -((bits & INT32_MAX) < 0x7f800000);
        int32_t counted = finite & -((bits & INT32_MAX) != 0);
        float value = 0;
        bits &= counted;
        memcpy(&value, &bits, sizeof value);
        int32_t bin = (int32_t)(value * per_width) - (bits < 0) - bins.first;
        int32_t spare = HISTOGRAM_BINS + ((i & (SPREAD - 1)) | (SPREAD & ~finite));
        slots[i] = (bin & counted) | (spare & ~counted);
    }
}

typedef struct counting {
    histogram *h;
    bin_layout bins;
    const float *values;
    int64_t count, share;
} counting;

static void count_share(const void *job, int64_t task, int thread) {
    (void)thread;
    const counting *c = job;
    int32_t slots[BLOCK];
    int64_t tally[HISTOGRAM_BINS + 2 * SPREAD] = {0};
    int64_t end = min64(c->count, (task + 1) * c->share);
    for (int64_t at = task * c->share; at < end; at += BLOCK) {
        int length = (int)min64(BLOCK, end - at);
        find_slots(c->values + at, length, c->bins, slots);
        for (int i = 0; i < length; i++)
            tally[slots[i]]++;
    }
    for (int i = 0; i < HISTOGRAM_BINS + SPREAD; i++)
        if (tally[i])
            __atomic_fetch_add(i < HISTOGRAM_BINS ? &c->h->counts[i] : &c->h->zeros, tally[i],
                               __ATOMIC_RELAXED);
}

void histogram_count(histogram *h, bin_layout bins, const float *values, int64_t count,
                     pool *threads) {
    int32_t slots[BLOCK];
    counting job = {h, bins, values, count, count};
    if (count <= BLOCK) {
        find_slots(values, (int)count, bins, slots);
        for (int i = 0; i < count; i++)
            if (slots[i] < HISTOGRAM_BINS + SPREAD)
                ++*(slots[i] < HISTOGRAM_BINS ? &h->counts[slots[i]] : &h->zeros);
    } else if (threads) {
        job.share = max64(ceil_div(count, pool_threads(threads)), LEAST_SHARE);
        pool_run(threads, ceil_div(count, job.share), count_share, &job);
    } else {
        count_share(&job, 0, 0);
    }
}
