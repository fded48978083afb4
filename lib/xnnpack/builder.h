/* Building an XNNPACK subgraph. The first fault sticks to the builder, so a converter checks once.
 *
 * XNNPACK has per-channel weights only beside signed activations, and fxq's are unsigned. So codes
 * move by 128 on the way in and out, and all inside are signed. */
#ifndef FXQ_XNNPACK_BUILDER_H
#define FXQ_XNNPACK_BUILDER_H

#include <fxq/backend.h>
#include <fxq/encoding.h>
#include <math.h>
#include <string.h>
#include <xnnpack.h>

#define CONVERTER(pattern, supports, convert) \
    { sizeof(fxq_converter_def), (pattern), (supports), (convert) }

enum { SIGN_BIT = 128 };

/* Each ends with a NULL pattern. */
extern const fxq_converter_def xnnpack_layers[], xnnpack_pools[], xnnpack_pointwise[];

typedef struct block {
    struct block *next;
    _Alignas(16) char bytes[];
} block;

typedef struct builder {
    xnn_subgraph_t subgraph;
    xnn_runtime_t runtime;
    block *blocks; /* XNNPACK requires that weights outlive the runtime, even those it has packed */
    struct xnn_external_value *ports; /* the inputs, and then the outputs */
    const char *fault;
} builder;

typedef struct extents {
    size_t rank;
    size_t at[XNN_MAX_TENSOR_DIMS];
} extents;

typedef struct interval {
    float min, max;
} interval;

#define UNBOUNDED ((interval){-INFINITY, INFINITY})

/* Over height and width. With one spatial axis, the height is 1. */
typedef struct window {
    fxq_dim kernel[2], stride[2], dilation[2], before[2], after[2];
} window;

static inline builder *builder_of(const fxq_layer *layer) {
    return layer->network->state;
}

static inline bool is_quantized(const fxq_value *v) {
    return v->tensor->dtype == FXQ_U8;
}

static inline fxq_dim last_size(const fxq_value *v) {
    return v->tensor->shape[v->tensor->rank - 1];
}

static inline fxq_literal literal(const fxq_layer *layer, const char *name) {
    return fxq_layer_literal(layer, layer->root, name);
}

static inline bool is_set(const fxq_layer *layer, const char *flag) {
    return strcmp(literal(layer, flag).word, "true") == 0;
}

/* network.c */

void check(builder *b, enum xnn_status status);
/* Skips the call after a fault. */
#define DEFINE(b, what, ...) \
    ((b)->fault ? (void)0 : check((b), xnn_define_##what((b)->subgraph, __VA_ARGS__)))
/* Zeroed, with the bytes after it that XNNPACK may read. NULL after a fault. */
void *allocate(builder *b, size_t bytes);
/* Moves codes by 128, in either direction. */
void copy_elements(void *to, const void *from, const fxq_tensor *type);

/* values.c */

/* The parameters with which a layer reads one of its quantized arguments. Those that are not
 * constant have no data. */
typedef struct read_params {
    const fxq_tensor *scales, *zero_points;
    fxq_encoding encoding;
} read_params;

read_params params_of_arg(const fxq_layer *layer, const char *name);

/* Axes past XNNPACK's most are joined to the first. */
extents extents_of(const fxq_value *v);
/* As [images, height, width, channels]. A linear layer's rows are the width. */
extents as_image(const fxq_value *v, bool is_linear);
/* A tensor with the value's type and parameters. `port` may be XNN_INVALID_VALUE_ID. */
uint32_t new_tensor(builder *b, const fxq_value *like, extents shape, uint32_t port);
/* The value's own tensor, which is made on first use. */
uint32_t tensor_of(builder *b, fxq_value *v);
/* The value in that shape; a copy if its own is another. */
uint32_t read_as(builder *b, fxq_value *v, extents shape);
/* Where to write the value in that shape. Follow the writing node with finish_write(). */
uint32_t write_as(builder *b, fxq_value *v, extents shape);
void finish_write(builder *b, fxq_value *v, uint32_t written);

/* The fused activation, and the range of a result's codes. */
interval bounds_of(const fxq_layer *layer);
/* The reals that those codes of the value stand for. */
interval between_codes(const fxq_value *v, double low, double high);
/* `kernel` has a size for each spatial axis. */
window read_window(const fxq_layer *layer, const fxq_dim *kernel);

/* These say why XNNPACK cannot take it, or give NULL. */

/* A value is f32, or u8 with one set scale. */
const char *check_type(const fxq_value *v);
/* The same for an argument, whose scale and zero point, if it has them, must be the value's own. */
const char *check_arg(const fxq_layer *layer, const char *name);
/* "x" and the result, for an op that keeps the codes' meaning. */
const char *check_alike(const fxq_layer *layer);
const char *check_bounds(interval bounds);
const char *check_window(const fxq_layer *layer);

/* layers.c */

/* Filters as [filters, height, width, inputs]. */
typedef struct filter_bank {
    extents shape;
    const void *weights;
    const void *bias;    /* may be NULL */
    const float *scales; /* NULL for floats; with them, the bias is s32 */
    int64_t groups;
} filter_bank;

void add_convolution(builder *b, const filter_bank *f, const window *w, interval bounds,
                     const fxq_value *x, uint32_t from, uint32_t to);

#endif
