/* A layer's weights as they are stored, beside the float model's. */
#ifndef FXQ_FLOW_HARM_WEIGHTS_H
#define FXQ_FLOW_HARM_WEIGHTS_H

#include "flow/harm/twin.h"

/* Each pair is the weights, and the bias or NULL. */
typedef struct layer_weights {
    fxq_node *layer;
    const fxq_node *original; /* the float model's layer */
    use *slots[2];
    constant *stored[2]; /* as floats */
    constant *exact[2];  /* the float model's at first */
    const char *path;
} layer_weights;

/* rescale.c: gives `exact` the factors that smoothing and equalization put on the stored
 * weights, so that the two differ only by rounding, or by a fault. The layers are those whose
 * weights differ by more than rounding, in graph order. */
void follow_rescaling(arena *a, layer_weights *layers, size_t count);

#endif
