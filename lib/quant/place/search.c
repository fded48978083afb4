#include "quant/place/search.h"

#include "base/arith.h"
#include "base/maths/doubles.h"

enum { L2_LEVELS = 256 };

#define QUANTILE_STEP 1e-5
#define SMOOTHING 1e-4

/* The squared error from the window's start up to `t`, in units of one bin. */
static double error_up_to(double t, double step) {
    double level = t <= 0 ? 0 : fmin((double)(int64_t)(t / step), L2_LEVELS - 1);
    double offset = t - (level + 0.5) * step;
    return level * step * step * step / 12 + offset * offset * offset / 3;
}

static double window_error(const bin_counts *h, int first, int last) {
    double step = (double)(last - first + 1) / L2_LEVELS;
    double error = 0;
    double before = error_up_to(-first, step);
    for (int i = 0; i < h->count; i++) {
        double after = error_up_to(i - first + 1, step);
        error += h->at[i] * (after - before);
        before = after;
    }
    return error;
}

value_range search_l2(const bin_counts *h) {
    if (h->span.min == h->span.max)
        return h->span;
    float below[HISTOGRAM_BINS] = {0};
    double total = 0;
    for (int i = 0; i < h->count; i++)
        below[i] = (float)(total += h->at[i]);
    total = (float)total;
    int first = 0;
    int last = h->count - 1;
    double low = 0;
    double high = 1;
    for (double best = INFINITY; low < high;) {
        int left = first;
        int right = last;
        while (left < last && below[left] < (float)((low + QUANTILE_STEP) * total))
            left++;
        while (right > first && below[right] > (float)((high - QUANTILE_STEP) * total))
            right--;
        if (left - first > last - right) {
            right = last;
            low += QUANTILE_STEP;
        } else {
            left = first;
            high -= QUANTILE_STEP;
        }
        if (left == first && right == last)
            continue;
        double error = window_error(h, left, right);
        if (error > best)
            break;
        best = error;
        first = left;
        last = right;
    }
    float width = (h->span.max - h->span.min) / (float)h->count;
    return (value_range){h->span.min + width * (float)first,
                         h->span.min + width * (float)(last + 1)};
}

static float edge(const bin_counts *h, int index) {
    float width = (h->span.max - h->span.min) / (float)h->count;
    return index == h->count ? h->span.max : (float)index * width + h->span.min;
}

static value_range within_seen(const bin_counts *h, float low, float high) {
    value_range range = {fmaxf(low, h->seen.min), fminf(high, h->seen.max)};
    return range.min <= range.max ? range : h->seen;
}

static double sum_of(const double *counts, int first, int end) {
    double sum = 0;
    for (int i = first; i < end; i++)
        sum += counts[i];
    return sum;
}

static float quantile(const bin_counts *h, double share) {
    double total = sum_of(h->at, 0, h->count);
    double reached = 0;
    int index = 0;
    while (index < h->count && (reached += h->at[index] / total) < share)
        index++;
    return edge(h, index);
}

value_range search_percentile(const bin_counts *h, double percentile, bool symmetric) {
    double tail = (100 - percentile) / 200;
    float high = quantile(h, symmetric ? percentile / 100 : 1 - tail);
    return within_seen(h, symmetric ? -high : quantile(h, tail), high);
}

/* Lifts zeros, so that every logarithm exists, and keeps the sum. False if all are zero. */
static bool smooth(double *counts, int count, double *total) {
    int filled = 0;
    for (int i = 0; i < count; i++)
        filled += counts[i] != 0;
    double loss = filled ? SMOOTHING * (count - filled) / filled : 0;
    *total = sum_of(counts, 0, count);
    for (int i = 0; i < count; i++)
        counts[i] = counts[i] != 0 ? counts[i] - loss : SMOOTHING;
    return filled > 0;
}

/* Between the bins from `first` up to `end`, with the rest clipped into them, and their levels. */
static double divergence(const bin_counts *h, int first, int end, int levels) {
    double clipped[HISTOGRAM_BINS] = {0};
    double coarse[HISTOGRAM_BINS];
    int count = end - first;
    int per_level = count / levels;
    for (int i = 0; i < count; i++) {
        clipped[i] = h->at[first + i] + (i == 0 ? sum_of(h->at, 0, first) : 0) +
                     (i == count - 1 ? sum_of(h->at, end, h->count) : 0);
        coarse[i] = 0;
    }
    for (int level = 0; level < levels && per_level; level++) {
        int start = level * per_level;
        int filled = 0;
        for (int i = start; i < start + per_level; i++)
            filled += clipped[i] != 0;
        double total =
            sum_of(h->at, first + start, level == levels - 1 ? end : first + start + per_level);
        double share = filled ? floor(total / filled) : 0;
        for (int i = start; i < start + per_level; i++)
            coarse[i] = share;
    }
    double clipped_total = 0;
    double coarse_total = 0;
    if (!smooth(clipped, count, &clipped_total) || !smooth(coarse, count, &coarse_total))
        return INFINITY;
    double score = 0;
    for (int i = 0; i < count; i++)
        score += clipped[i] == coarse[i] ? 0 : clipped[i] * double_log(clipped[i] / coarse[i]);
    return score / clipped_total + double_log(coarse_total / clipped_total);
}

value_range search_entropy(const bin_counts *h, int levels) {
    int middle = h->count / 2;
    int best_reach = (int)min64(levels / 2, middle);
    double best = INFINITY;
    for (int reach = best_reach; reach <= middle; reach++) {
        double score =
            divergence(h, middle - reach, (int)min64(middle + reach + 1, h->count), levels);
        if (score < best) {
            best = score;
            best_reach = reach;
        }
    }
    return within_seen(h, edge(h, middle - best_reach),
                       edge(h, (int)min64(middle + best_reach + 1, h->count)));
}
