/* What the files of the pools share. pools.c has an overview. */
#ifndef FXQ_LOWER_CPU_POOLS_H
#define FXQ_LOWER_CPU_POOLS_H

#include "kernels/pools.h"
#include "lower/cpu/lines.h"
#include "ops/pool.h"

/* The size of a float, and of a sum of codes. */
enum { WORD = 4 };

/* The spatial axes before `lead` have size 1, and no window. */
typedef struct pool_shape {
    int64_t images, channels;
    int lead;
    pool_axis axes[SPATIAL_AXES];
} pool_shape;

static inline pool_shape pool_shape_of(const window *w) {
    return (pool_shape){w->images * (w->channels_last ? 1 : w->in_channels),
                        w->channels_last ? w->in_channels : 1,
                        0,
                        {pool_axis_of(w, DEPTH), pool_axis_of(w, HEIGHT), pool_axis_of(w, WIDTH)}};
}

typedef enum pool_method {
    POOL_BY_AXES,
    /* The same for floats with one channel, but the last axis is one pass over padded lines. */
    POOL_PLANES,
    /* Small averages of many channels, which cost less than their partial sums would to store. */
    POOL_DIRECTLY,
} pool_method;

typedef struct bound_pool {
    pool_shape shape;
    reduction_plan plan; /* has the fold, and has stages if the window is the whole image */
    int64_t sums_at;     /* where those leave sums of codes */
    /* An item of work is `group` whole images, or `band` positions along the lead axis of one. */
    int64_t group, band, items;
    int64_t parts, buffer_bytes;
    pool_method method;
    int64_t pitch; /* of the padded lines of POOL_PLANES */
    bool count_padding;
    /* Of an average of codes. */
    qparams x, y;
    code_limits limits;
} bound_pool;

/* How many positions from `index`, up to `end`, have windows like its own. */
int64_t count_alike(pool_axis a, pool_span span, int64_t index, int64_t end);

/* From [outer, axis.in, inner] to [outer, end - first, y_inner]. */
typedef struct axis_pass {
    const kernel_set *isa;
    fold_kind kind;
    uint64_t flip;
    const char *x;
    char *y;
    pool_axis axis;
    int64_t outer, inner, y_inner, first, end;
} axis_pass;

void fold_axis(const axis_pass *p);

/* For argmax_pool. */
extern const kernel peaks_step;

#endif
