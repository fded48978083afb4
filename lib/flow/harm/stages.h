/* The twin, cut into stages of a few layers that can be compiled and run alone. */
#ifndef FXQ_FLOW_HARM_STAGES_H
#define FXQ_FLOW_HARM_STAGES_H

#include "flow/harm/twin.h"

/* The values that a stage starts from, in graph order. The graph's inputs are always among them, so
 * a stage can recompute any earlier value that the cut lacks. */
typedef struct cut {
    uint64_t order;
    VEC(fxq_node *) values;
} cut;

/* The stages that hold a layer's switches. */
typedef struct stage_span {
    int first, last;
} stage_span;

typedef struct staging {
    const twin *twin;
    int count;
    cut *cuts;         /* one before each stage, and then the graph's outputs */
    stage_span *spans; /* by layer */
} staging;

/* In the arena. Without `may_cut`, or where the graph allows no cut, there is one stage. */
bool plan_stages(staging *s, arena *a, const twin *t, bool may_cut);
/* Runs from the cut before the first stage to the cut after the last, as the switches now stand. */
runner open_stages(const staging *s, stage_span span, const fxq_quantize_options *o);

#endif
