/* Conv and linear, float and int8. A linear layer is a 1x1 convolution over a line of pixels. */
#ifndef FXQ_LOWER_CPU_LAYER_H
#define FXQ_LOWER_CPU_LAYER_H

#include "lower/cpu/cpu.h"

typedef struct packed_panel {
    const char *weights;
    const gemm_columns *columns;
    int64_t first_channel, first_input; /* of the result, and of the input that it reads */
    int column_count;
} packed_panel;

typedef struct packed_layer {
    gemm model;           /* the members that do not depend on sizes or panels */
    int weight, residual; /* argument places */
    int64_t element_size;
    uint8_t padding;
    bool whole_lines; /* a line of the window is one run, rather than one for each tap */
    bool reads_past;  /* the kernels read beyond the last pixel's channels */
    int64_t panel_count, weight_bytes;
    packed_panel *panels;
} packed_layer;

bool layer_is_supported(const fxq_node *n, const op_call *c);
const void *layer_pack(arena *a, const kernel_set *isa, const op_call *c);

#endif
