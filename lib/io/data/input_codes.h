/* Real values for a model whose inputs are codes, as under a target that forbids float. */
#ifndef FXQ_IO_DATA_INPUT_CODES_H
#define FXQ_IO_DATA_INPUT_CODES_H

#include "base/tensor.h"
#include "io/data/data.h"

#include <fxq/encoding.h>
#include <math.h>

typedef struct input_codes {
    float scale; /* 0 for any other input */
    double zero_point, qmin, qmax;
} input_codes;

static inline input_codes codes_of_input(const data_set *set, int input) {
    fxq_node *label = NULL;
    fxq_operand q = {sizeof q};
    if (fxq_node_users(fxq_graph_input(set->graph, input), &label, 1) != 1 ||
        !fxq_node_is_call(label, "encoded") || !fxq_node_operand(label, "x", &q))
        return (input_codes){0};
    const fxq_tensor *scale = fxq_node_tensor(q.scale);
    const fxq_tensor *zero_point = fxq_node_tensor(q.zero_point);
    if (!scale->data || !zero_point->data || scale->rank || !(element_real(scale, 0) > 0))
        return (input_codes){0};
    return (input_codes){(float)element_real(scale, 0), element_real(zero_point, 0),
                         (double)q.encoding.qmin, (double)q.encoding.qmax};
}

/* As the op `quantize` rounds. NaN stays NaN. */
static inline double code_for(input_codes c, float value) {
    double code = (double)nearbyintf(value * (1 / c.scale)) + c.zero_point;
    return code < c.qmin ? c.qmin : code > c.qmax ? c.qmax : code;
}

#endif
