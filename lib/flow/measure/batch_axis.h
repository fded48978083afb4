/* Whether axis 0 of a graph's inputs is a batch of independent rows. */
#ifndef FXQ_FLOW_MEASURE_BATCH_AXIS_H
#define FXQ_FLOW_MEASURE_BATCH_AXIS_H

#include "ir/graph.h"

/* Each is true only if it was proved. */
typedef struct batch_axis {
    bool is_batch;
    bool leads_outputs; /* each output holds the rows' results one after another */
    bool leads_values;  /* so does each float value that depends on the rows */
} batch_axis;

batch_axis find_batch_axis(const fxq_graph *g);

/* In every input, whatever that axis means. Scalars after the first input serve all rows. */
bool has_free_first_axis(const fxq_graph *g);

#endif
