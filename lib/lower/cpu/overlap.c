/* Float transposed convolutions. A matrix product gives the window that each input pixel adds to
 * the result, and the windows are then added in the order of their pixels, as the op defines.
 *
 * A task is a *block* of an image's channels, in a *band* of its pixels. Two bands both multiply
 * the input pixels whose windows reach into both. */
#include "kernels/chains.h"
#include "kernels/matrices.h"
#include "lower/cpu/cpu.h"

enum {
    BLOCK_CHANNELS = 64,
    /* The windows of one chunk of input pixels wait in the second-level cache. */
    MOST_CHUNK_PIXELS = 48,
    MOST_CHUNK_FLOATS = 1 << 16,
    LEAST_TASK_MACS = 1 << 18,
};

/* The weights of a block are a packed matrix of inputs by [tap][channel]. A depthwise layer counts
 * as one group with one input, and its matrix is not packed. */
typedef struct block_layout {
    bool depthwise;
    int64_t groups, inputs, filters, taps; /* inputs and filters of one group */
    int64_t width, blocks_per_group;       /* the last block of a group may be narrower */
    int64_t room;                          /* the floats of one block's weights */
} block_layout;

static block_layout block_layout_of(const kernel_setup *setup) {
    const fxq_tensor *w = setup->args[1];
    int64_t groups = ((const layer_attrs *)((const op_call *)setup->op)->attrs)->groups;
    block_layout l = {groups > 1 && w->shape[0] == groups && w->shape[1] == 1};
    l.groups = l.depthwise ? 1 : groups;
    l.inputs = w->shape[0] / groups;
    l.filters = l.depthwise ? groups : w->shape[1];
    l.taps = shape_product(w, 2, w->rank);
    l.width = min64(l.filters, BLOCK_CHANNELS);
    l.blocks_per_group = ceil_div(l.filters, l.width);
    l.room = matrix_room(setup->isa, l.inputs, l.taps * l.width);
    return l;
}

static int64_t block_count(const block_layout *l) {
    return l->groups * l->blocks_per_group;
}

typedef struct block {
    int64_t group, first_filter, width;
} block;

static block block_at(const block_layout *l, int64_t index) {
    int64_t first = index % l->blocks_per_group * l->width;
    return (block){index / l->blocks_per_group, first, min64(l->width, l->filters - first)};
}

/* `spare` has as much room as `to`. */
static void pack_block(const kernel_set *isa, const block_layout *l, block b, const float *weights,
                       float *to, float *spare) {
    float *rows = l->depthwise ? to : spare;
    int64_t columns = l->taps * b.width;
    for (int64_t k = 0; k < l->inputs; k++) {
        const float *from =
            weights + ((b.group * l->inputs + k) * l->filters + b.first_filter) * l->taps;
        for (int64_t t = 0; t < l->taps; t++)
            for (int64_t j = 0; j < b.width; j++)
                rows[k * columns + t * b.width + j] = from[j * l->taps + t];
    }
    if (!l->depthwise)
        matrix_pack(isa, to, (matrix){rows, l->inputs, columns, columns, 1});
}

static void pack_blocks(const kernel_setup *setup) {
    const block_layout l = block_layout_of(setup);
    fxq_context *ctx = ((const op_call *)setup->op)->ctx;
    float *packed = kernel_packed_memory(setup, size_mul(block_count(&l), l.room) * sizeof(float));
    float *spare = packed ? mem_alloc(ctx, l.room, sizeof(float)) : NULL;
    for (int64_t i = 0; spare && i < block_count(&l); i++)
        pack_block(setup->isa, &l, block_at(&l, i), setup->args[1]->data, packed + i * l.room,
                   spare);
    mem_free(ctx, spare);
}

typedef struct bound_overlap {
    block_layout layout;
    window w;
    int axis; /* that the bands divide: the first on which the result has several pixels */
    int64_t bands, chunk_pixels;
    int64_t window_room,
        room; /* the floats of each thread's windows, and of all its scratch space */
} bound_overlap;

static int64_t bind_overlap(const kernel_setup *setup, void *bound) {
    if (!tensor_count(setup->args[1]))
        return FXQ_KERNEL_DECLINES;
    bound_overlap *b = bound;
    *b = (bound_overlap){block_layout_of(setup), window_of(setup->op, setup->args[1])};
    const block_layout *l = &b->layout;
    while (b->axis < WIDTH && b->w.out[b->axis] == 1)
        b->axis++;
    int64_t columns = l->taps * l->width;
    int64_t wholes = b->w.images * block_count(l);
    int64_t macs = size_mul(size_mul(b->w.in_pixels, columns), l->inputs + 16);
    /* The fewest bands that give each thread as many tasks, unless they have many each. */
    b->bands = 1;
    while (wholes * b->bands % setup->threads && wholes * b->bands < 4 * (int64_t)setup->threads &&
           b->bands < min64(macs / LEAST_TASK_MACS, b->w.out[b->axis]))
        b->bands++;
    b->chunk_pixels = l->depthwise ? b->w.in_pixels
                                   : min64(MOST_CHUNK_PIXELS, ceil_div(MOST_CHUNK_FLOATS, columns));
    b->window_room = l->depthwise ? 0 : matrix_room(setup->isa, b->chunk_pixels, columns);
    b->room = b->window_room + (setup->packed ? 0 : 2 * l->room);
    return size_mul(b->room, setup->threads * (int64_t)sizeof(float));
}

/* Pixels are numbered through one image. */
typedef struct band_job {
    const kernel_call *call;
    const window *w;
    float *out;         /* the block's first channel at pixel 0 */
    const float *bias;  /* of the block */
    int64_t first, end; /* the band */
    int64_t started;    /* the band's pixels before this one have their bias */
    overlap line;
} band_job;

/* This is put off until a pixel is about to be added to, when it stays in cache. */
static void start_pixels(band_job *j, int64_t end) {
    if (end <= j->started)
        return;
    int64_t channels = j->w->out_channels;
    j->call->isa->chains->repeat_row(j->bias, j->line.channels, j->out + j->started * channels,
                                     channels, end - j->started);
    j->started = end;
}

/* Adds the windows of `j->line.pixels` input pixels of one line, from `pixel` on. */
static void add_line(band_job *j, const float *windows, int64_t pixel) {
    const window *w = j->w;
    overlap *o = &j->line;
    int64_t line = pixel / w->in[WIDTH];
    int64_t front = line / w->in[HEIGHT] * w->stride[DEPTH] - w->before[DEPTH];
    int64_t top = line % w->in[HEIGHT] * w->stride[HEIGHT] - w->before[HEIGHT];
    o->start = pixel % w->in[WIDTH] * o->stride - w->before[WIDTH];
    int64_t reach = o->start + (o->pixels - 1) * o->stride + (o->taps - 1) * o->dilation + 1;
    for (int64_t t = 0; t < w->kernel[DEPTH] * w->kernel[HEIGHT]; t++) {
        int64_t z = front + t / w->kernel[HEIGHT] * w->dilation[DEPTH];
        int64_t y = top + t % w->kernel[HEIGHT] * w->dilation[HEIGHT];
        if (z < 0 || z >= w->out[DEPTH] || y < 0 || y >= w->out[HEIGHT])
            continue;
        int64_t origin = (z * w->out[HEIGHT] + y) * w->out[WIDTH];
        o->first = max64(j->first - origin, 0);
        o->end = min64(j->end - origin, w->out[WIDTH]);
        if (o->first >= o->end)
            continue;
        start_pixels(j, origin + min64(o->end, reach));
        o->windows = windows + t * o->taps * o->channels;
        o->line = j->out + origin * w->out_channels;
        j->call->isa->chains->add_windows(o);
    }
}

static int64_t pixels_inside(const int64_t sizes[SPATIAL_AXES], int axis) {
    return axis == WIDTH ? 1 : sizes[WIDTH] * (axis == DEPTH ? sizes[HEIGHT] : 1);
}

/* Sets the band, and gives the first input pixel that can reach it and the end of those. */
static void find_band(const bound_overlap *b, int64_t band, band_job *j, int64_t inputs[2]) {
    const window *w = &b->w;
    int axis = b->axis;
    int64_t first = w->out[axis] * band / b->bands;
    int64_t end = w->out[axis] * (band + 1) / b->bands;
    j->started = j->first = first * pixels_inside(w->out, axis);
    j->end = end * pixels_inside(w->out, axis);
    int64_t each = pixels_inside(w->in, axis);
    int64_t reach = (w->kernel[axis] - 1) * w->dilation[axis];
    inputs[0] = ceil_div(max64(first + w->before[axis] - reach, 0), w->stride[axis]) * each;
    inputs[1] =
        min64(ceil_div(max64(end + w->before[axis], 0), w->stride[axis]), w->in[axis]) * each;
    /* Padding may have cut an outer axis of the input down to one pixel of the result. */
    if (each * w->in[axis] != w->in_pixels) {
        inputs[0] = 0;
        inputs[1] = w->in_pixels;
    }
}

static void overlap_task(const void *job, int64_t task, int thread) {
    static const float no_bias[BLOCK_CHANNELS];
    const kernel_call *k = job;
    const bound_overlap *b = k->bound;
    const block_layout *l = &b->layout;
    const window *w = &b->w;
    int64_t index = task / b->bands / w->images;
    int64_t image = task / b->bands % w->images;
    const block part = block_at(l, index);
    int64_t channel = part.group * l->filters + part.first_filter;
    int64_t columns = l->taps * part.width;
    float *windows = (float *)k->scratch + thread * b->room;
    float *weights = k->packed ? (float *)k->packed + index * l->room : windows + b->window_room;
    if (!k->packed)
        pack_block(k->isa, l, part, k->in[1], weights, weights + l->room);
    band_job j = {
        k,
        w,
        (float *)k->out[0] + image * w->out_pixels * w->out_channels + channel,
        k->in[2] ? (const float *)k->in[2] + channel : no_bias,
        .line = {.taps = w->kernel[WIDTH],
                 .channels = part.width,
                 .window_step = l->depthwise ? 0 : matrix_padded_row(k->isa, columns),
                 .factor_step = w->in_channels,
                 .line_step = w->out_channels,
                 .stride = w->stride[WIDTH],
                 .dilation = w->dilation[WIDTH]},
    };
    float *x = (float *)k->in[0] + image * w->in_pixels * w->in_channels +
               (l->depthwise ? channel : part.group * l->inputs);
    int64_t inputs[2];
    find_band(b, task % b->bands, &j, inputs);
    for (int64_t first = inputs[0]; first < inputs[1]; first += b->chunk_pixels) {
        int64_t count = min64(b->chunk_pixels, inputs[1] - first);
        if (!l->depthwise)
            matrix_multiply(
                k->isa, (matrix){x + first * w->in_channels, count, l->inputs, w->in_channels, 1},
                weights, (matrix){windows, count, columns, j.line.window_step, 1});
        for (int64_t pixel = first; pixel < first + count; pixel += j.line.pixels) {
            j.line.pixels = min64(first + count - pixel, w->in[WIDTH] - pixel % w->in[WIDTH]);
            j.line.factors = l->depthwise ? x + pixel * w->in_channels : NULL;
            add_line(&j, l->depthwise ? weights : windows + (pixel - first) * j.line.window_step,
                     pixel);
        }
    }
    start_pixels(&j, j.end);
}

static bool run_overlap(const kernel_call *k) {
    const bound_overlap *b = k->bound;
    pool_run(k->pool, block_count(&b->layout) * b->w.images * b->bands, overlap_task, k);
    return true;
}

static const char *check_layout(const fxq_layer *layer) {
    return ((const layer_attrs *)offered_call(layer)->attrs)->channels_last
               ? NULL
               : "its channels are not last";
}

static const char *check_constant(const fxq_layer *layer) {
    const fxq_tensor *weight = offered_call(layer)->in[1];
    return weight->data && tensor_count(weight) ? check_layout(layer)
                                                : "its weight is empty, or not constant";
}

#define OVERLAP_KERNEL \
    sizeof(kernel), "transposed-float", sizeof(bound_overlap), bind_overlap, run_overlap
static const kernel constant_weights = {OVERLAP_KERNEL, pack_blocks, .packs = 1U << 1};
static const kernel computed_weights = {OVERLAP_KERNEL};

const fxq_converter_def cpu_overlaps[] = {
    KERNEL_ROW("conv_transpose", &constant_weights, check_constant),
    KERNEL_ROW("conv_transpose", &computed_weights, check_layout),
    {0},
};
