/* Conv and linear, float and int8. A linear layer is a 1x1 convolution over a line of pixels. */
#ifndef FXQ_LOWER_CPU_LAYER_H
#define FXQ_LOWER_CPU_LAYER_H

#include "lower/cpu/cpu.h"

typedef struct packed_panel {
    const char *weights, *zero_points;
    gemm_columns columns;
    int64_t first_channel, first_input; /* of the result, and of the input that it reads */
    int column_count;
} packed_panel;

typedef struct packed_layer {
    const kernel_set *isa; /* the program's, or its faster products */
    gemm model;            /* the members that do not depend on sizes or panels */
    int weight, residual;  /* argument places */
    int64_t element_size;
    int64_t left_size; /* of an element as the kernels read it */
    int64_t runs_x, runs_y, run_words;
    bool depthwise, suits_winograd;
    bool per_row;    /* the input's scale and zero point are not one constant */
    bool reads_past; /* the kernels read beyond the last pixel's channels */
    int64_t panel_count, weight_bytes;
    packed_panel *panels;
} packed_layer;

bool layer_is_supported(const fxq_node *n, const op_call *c);
const void *layer_pack(arena *a, const kernel_set *isa, const op_call *c);
/* Points `g` at a panel, and counts its rows from `origin`. */
void layer_aim(gemm *g, const kernel_call *k, int64_t index, int64_t origin);

static inline uint8_t layer_padding(const op_call *c) {
    return c->op == &op_qconv ? (uint8_t)layer_qparams(c, Q_X_SCALE, 0).zero_point : 0;
}

static inline window_axis axis_of(const window *w, int axis) {
    return (window_axis){w->in[axis],     w->out[axis],      w->kernel[axis],
                         w->stride[axis], w->dilation[axis], w->before[axis]};
}

/* The sum of the weights, or of their magnitudes. */
int32_t total_of(const int8_t *weights, int64_t count, bool magnitudes);

/* The first is asked when the weights are packed, and the second at each size of input. */
bool winograd_suits(const kernel_set *isa, const op_call *c, const fxq_tensor *weight);
bool winograd_pays(const kernel_call *k, const window *w);
int64_t winograd_scratch_bytes(const kernel_call *k, const window *w);
/* Does nothing, and is false, for floats that are not all finite: those would spread over a patch.
 */
bool winograd_run(const kernel_call *k, const window *w);

#endif
