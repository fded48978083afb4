#include "quant/stats/loudness.h"

#include "base/arith.h"

#include <math.h>

static bool is_earlier(sample_id a, sample_id b) {
    return a.call < b.call || (a.call == b.call && a.row < b.row);
}

static void insert_peak(loudness *l, float peak, sample_id sample) {
    int rank = l->count;
    while (rank > 0 && l->peaks[rank - 1] <= peak)
        rank--;
    if (rank < l->count && l->peaks[rank] == peak) {
        l->first_with[rank] =
            is_earlier(sample, l->first_with[rank]) ? sample : l->first_with[rank];
        return;
    }
    if (rank == LOUDEST_KEPT)
        return;
    l->count += l->count < LOUDEST_KEPT;
    for (int i = l->count - 1; i > rank; i--) {
        l->peaks[i] = l->peaks[i - 1];
        l->first_with[i] = l->first_with[i - 1];
    }
    l->peaks[rank] = peak;
    l->first_with[rank] = sample;
}

void loudness_add(loudness *l, float min, float max, sample_id sample) {
    float peak = fmaxf(fabsf(min), fabsf(max));
    l->flat += min == max;
    l->quietest = l->samples++ ? fminf(l->quietest, peak) : peak;
    insert_peak(l, peak, sample);
}

void loudness_merge(loudness *into, const loudness *from) {
    if (!from->samples)
        return;
    into->quietest = into->samples ? fminf(into->quietest, from->quietest) : from->quietest;
    into->samples += from->samples;
    into->flat += from->flat;
    for (int i = 0; i < from->count; i++)
        insert_peak(into, from->peaks[i], from->first_with[i]);
}

float ordinary_peak(const loudness *l) {
    return l->count ? l->peaks[min64(l->count - 1, (l->samples + 7) / 8)] : 0;
}

bool loudness_is_sound(const loudness *l) {
    bool sound = l->count >= 0 && l->count <= LOUDEST_KEPT && l->count <= l->samples &&
                 (l->count > 0) == (l->samples > 0) && l->quietest >= 0 && l->flat >= 0 &&
                 l->flat <= l->samples;
    for (int i = 0; sound && i < l->count; i++)
        sound = l->peaks[i] >= l->quietest && l->peaks[i] < (i ? l->peaks[i - 1] : INFINITY);
    return sound;
}
