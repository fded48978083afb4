/* The domain com.microsoft.nchwc, in which ONNX Runtime saves convolutional networks by default.
 *
 * Its tensors have their channels in blocks of one vector, and padded to a whole number of those.
 * Here they are ordinary NCHW tensors with that padding, so only the filters must be put back in
 * order. The size of a block is the saving processor's, and the file does not state it. So
 * operators rule sizes out as they are imported, and the filters are reordered at the end. */
#ifndef FXQ_IO_ONNX_FUSED_BLOCKED_H
#define FXQ_IO_ONNX_FUSED_BLOCKED_H

#include "io/onnx/importer.h"

/* Each is also a bit in a set of sizes. */
enum { NARROW_BLOCK = 8, WIDE_BLOCK = 16 };

typedef struct blocked_filter {
    fxq_node *weight;   /* f32, declared as [outputs, inputs, height, width] */
    bool blocks_inputs; /* as well as the outputs */
} blocked_filter;

typedef struct blocked_layout {
    map values;  /* the names of those in blocks */
    map weights; /* the ids of the filters' nodes */
    VEC(blocked_filter) filters;
    unsigned sizes; /* of a block, that are still possible */
} blocked_layout;

/* blocked.c */

/* For a node outside the domain, which may read values in blocks. True if it needs no import. */
bool pass_blocked_values(importer *im);

/* Refuses an output in blocks, and restores the filters. */
void finish_blocked_layout(importer *im);

/* filters.c */

/* Settles the size of a block, and replaces each filter by one in the usual order. */
void restore_filters(importer *im);

#endif
