/* Adding up signal and noise. */
#ifndef FXQ_FLOW_MEASURE_COMPARE_H
#define FXQ_FLOW_MEASURE_COMPARE_H

#include "ir/graph.h"

/* Sets an error unless the graphs share a context, have their weights, and have inputs and outputs
 * that match. */
bool check_comparable(const fxq_graph *a, const fxq_graph *b);

typedef struct energy {
    double signal, noise;
} energy;

/* Elements that are not finite in `exact` are left out. If the lengths differ, as they may after
 * non-maximum suppression, the shorter is taken to end in zeros. */
void energy_add(energy *e, const fxq_tensor *exact, const fxq_tensor *approximate);

/* Quick, but not finite if an element is not, and zero for tiny ones. */
energy float_energy(const float *exact, const float *actual, int64_t count);

#endif
