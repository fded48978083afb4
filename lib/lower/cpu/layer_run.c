/* Run time: pointing the GEMM at a layer's input, and cutting the work into tasks. */
#include "lower/cpu/layer.h"

enum {
    /* Weights up to this size stay in the second-level cache while rows stream past them. Larger
     * ones stream instead, past as many rows as fit. */
    CACHED_WEIGHT_BYTES = 256 << 10,
    CACHED_INPUT_BYTES = 384 << 10,
    STREAMED_ROWS = 2 * GEMM_BLOCK_ROWS,
    LEAST_TASK_MACS = 1 << 19,
    /* An epilogue takes about as long as this many multiply-adds. */
    EPILOGUE_MACS = 32,
    TASKS_PER_THREAD = 4,
};

/* Where the tiles read the input. A copy costs little beside the product. It spares them all
 * borders, and gives codes the width that they need. */
typedef enum input_place { IN_PLACE, COPIED_WHOLE, COPIED_BY_TASK, SPREAD_BY_KERNEL } input_place;

typedef struct layer_job {
    const kernel_call *k;
    const packed_layer *layer;
    window w;
    input_place place;
    uint8_t padding;
    int64_t pixel_bytes;   /* as the tiles read them */
    int64_t height, width; /* with padding */
    int64_t rows, chunk_rows, chunk_panels, panel_chunks, tasks;
    int64_t scratch_bytes; /* for each thread, unless the input is copied whole */
} layer_job;

static window window_of_layer(const op_call *c, const fxq_tensor *weight) {
    int64_t rows = shape_product(c->out, 0, c->out->rank - 1);
    window line = {.in = {1, 1, rows},
                   .out = {1, 1, rows},
                   .kernel = {1, 1, 1},
                   .stride = {1, 1, 1},
                   .dilation = {1, 1, 1},
                   .images = 1,
                   .in_channels = last_dim(c->in[0]),
                   .out_channels = last_dim(c->out),
                   .taps = 1};
    if (weight->rank == 2)
        return line;
    window w = window_of(c, weight);
    bool pointwise = w.taps == 1;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        pointwise = pointwise && w.stride[axis] == 1 && !w.before[axis] && !w.after[axis];
    return pointwise ? line : w;
}

static input_place choose_place(const layer_job *j) {
    if (j->layer->depthwise)
        return SPREAD_BY_KERNEL;
    if (j->height != j->w.in[HEIGHT] || j->width != j->w.in[WIDTH])
        return COPIED_WHOLE;
    if (!j->layer->reads_past && j->layer->left_size == j->layer->element_size)
        return IN_PLACE;
    bool pointwise = j->w.taps == 1 && j->w.stride[HEIGHT] == 1 && j->w.stride[WIDTH] == 1;
    return pointwise ? COPIED_BY_TASK : COPIED_WHOLE;
}

/* A task is a chunk of rows by a chunk of panels. */
static void divide_work(layer_job *j) {
    const packed_layer *layer = j->layer;
    int64_t threads = pool_threads(j->k->pool);
    int64_t macs = size_mul(j->rows, layer->weight_bytes + EPILOGUE_MACS * j->w.out_channels);
    int64_t wanted =
        threads > 1 ? max64(1, min64(threads * TASKS_PER_THREAD, macs / LEAST_TASK_MACS)) : 1;
    int64_t most_rows = STREAMED_ROWS;
    int64_t unit = j->layer->isa->gemm->shape.rows;
    if (layer->depthwise) {
        unit = min64(j->w.out[WIDTH], STREAMED_ROWS) == STREAMED_ROWS ? unit : j->w.out[WIDTH];
    } else if (layer->weight_bytes > CACHED_WEIGHT_BYTES) {
        int64_t pixels = size_mul(min64(j->w.stride[HEIGHT], layer->runs_y), j->w.stride[WIDTH]);
        most_rows = max64(most_rows, CACHED_INPUT_BYTES / size_mul(pixels, j->pixel_bytes));
    }
    int64_t row_chunks = ceil_div(j->rows, most_rows);
    j->chunk_panels = ceil_div(layer->panel_count, ceil_div(wanted, row_chunks));
    j->panel_chunks = ceil_div(layer->panel_count, j->chunk_panels);
    row_chunks = max64(row_chunks, ceil_div(wanted, j->panel_chunks));
    j->chunk_rows = round_up(ceil_div(j->rows, row_chunks), unit);
    j->tasks = ceil_div(j->rows, j->chunk_rows) * j->panel_chunks;
}

static depthwise_source depthwise_input(const layer_job *j) {
    const window *w = &j->w;
    return (depthwise_source){NULL, w->in_channels * j->layer->element_size, axis_of(w, HEIGHT),
                              axis_of(w, WIDTH), j->padding};
}

static int64_t copy_bytes(const layer_job *j) {
    if (j->place == COPIED_BY_TASK)
        return size_mul(j->chunk_rows, j->pixel_bytes);
    return size_mul(size_mul(j->w.images, j->height), size_mul(j->width, j->pixel_bytes));
}

static void describe(layer_job *j, const kernel_call *k) {
    j->k = k;
    j->layer = k->packed;
    j->w = window_of_layer(k->op, k->op->in[j->layer->weight]);
    j->padding = 0;
    j->pixel_bytes = j->w.in_channels * j->layer->left_size;
    j->height = j->w.before[HEIGHT] + j->w.in[HEIGHT] + j->w.after[HEIGHT];
    j->width = j->w.before[WIDTH] + j->w.in[WIDTH] + j->w.after[WIDTH];
    j->rows = j->w.images * j->w.out[HEIGHT] * j->w.out[WIDTH];
    j->place = choose_place(j);
    divide_work(j);
    j->scratch_bytes = 0;
    if (j->place == SPREAD_BY_KERNEL) {
        depthwise_source s = depthwise_input(j);
        j->scratch_bytes =
            depthwise_scratch_bytes(j->layer->isa->gemm->shape, j->layer->model.kind, &s);
    } else if (j->place != IN_PLACE) {
        j->scratch_bytes = copy_bytes(j) + GEMM_WORD;
    }
    j->scratch_bytes = round_up(j->scratch_bytes, MEMORY_ALIGNMENT);
}

static int64_t plain_scratch_bytes(const layer_job *j) {
    return size_mul(j->scratch_bytes, j->place == COPIED_WHOLE ? 1 : pool_threads(j->k->pool));
}

static int64_t scratch_bytes(const kernel_call *k) {
    layer_job j;
    describe(&j, k);
    return winograd_pays(k, &j.w) ? winograd_scratch_bytes(k, &j.w) : plain_scratch_bytes(&j);
}

/* Copies pixels of the input from number `first` on, or padding if that is negative. Returns the
 * end of the copy. */
static char *copy_pixels(const layer_job *j, char *to, int64_t first, int64_t count) {
    const void *from =
        first < 0 ? NULL : element_address(j->k->op->in[0], first * j->w.in_channels);
    size_t bytes = (size_t)(count * j->pixel_bytes);
    if (j->layer->model.kind != GEMM_FLOAT)
        j->layer->isa->gemm->copy_codes(to, from, j->padding, count * j->w.in_channels);
    else if (from)
        memcpy(to, from, bytes);
    else
        memset(to, 0, bytes);
    return to + bytes;
}

static void copy_lines(const void *job, int64_t first, int64_t end) {
    const layer_job *j = job;
    const window *w = &j->w;
    for (int64_t line = first; line < end; line++) {
        char *to = (char *)j->k->scratch + line * j->width * j->pixel_bytes;
        int64_t y = line % j->height - w->before[HEIGHT];
        if (y < 0 || y >= w->in[HEIGHT]) {
            copy_pixels(j, to, -1, j->width);
            continue;
        }
        to = copy_pixels(j, to, -1, w->before[WIDTH]);
        to =
            copy_pixels(j, to, (line / j->height * w->in[HEIGHT] + y) * w->in[WIDTH], w->in[WIDTH]);
        copy_pixels(j, to, -1, w->after[WIDTH]);
    }
}

static gemm_source dense_input(const layer_job *j) {
    const window *w = &j->w;
    int64_t line_bytes = j->width * j->pixel_bytes;
    return (gemm_source){
        .width = w->out[WIDTH],
        .height = w->out[HEIGHT],
        .x_step = w->stride[WIDTH] * j->pixel_bytes,
        .y_step = size_mul(w->stride[HEIGHT], line_bytes),
        .image_step = j->height * line_bytes,
        .runs_x = j->layer->runs_x,
        .runs_y = j->layer->runs_y,
        .run_x_step = w->dilation[WIDTH] * j->pixel_bytes,
        .run_y_step = size_mul(w->dilation[HEIGHT], line_bytes),
        .run_words = j->layer->run_words,
    };
}

void layer_aim(gemm *g, const kernel_call *k, int64_t index, int64_t origin) {
    const op_call *c = k->op;
    const packed_layer *layer = k->packed;
    const packed_panel *panel = &layer->panels[index];
    const fxq_tensor *residual = c->in[layer->residual];
    int64_t first = origin * last_dim(c->out) + panel->first_channel;
    g->panel = panel->weights;
    g->zero_panel = panel->zero_points;
    g->upcoming = index + 1 < layer->panel_count ? panel[1].weights : NULL;
    g->columns = panel->columns;
    g->column_count = panel->column_count;
    g->out = element_address(c->out, first);
    g->out_step = last_dim(c->out);
    g->residual = residual ? element_address(residual, first) : NULL;
    if (layer->per_row) {
        g->row_step = c->in[Q_X_SCALE]->rank > 0;
        g->row_scales = (const float *)c->in[Q_X_SCALE]->data + origin * g->row_step;
        g->row_zeros = (const int32_t *)c->in[Q_X_ZERO]->data + origin * g->row_step;
    }
}

static void run_task(const void *job, int64_t task, int thread) {
    const layer_job *j = job;
    const packed_layer *layer = j->layer;
    const gemm_kernels *kernels = j->layer->isa->gemm;
    int64_t first = task / j->panel_chunks * j->chunk_rows;
    int64_t end = min64(j->rows, first + j->chunk_rows);
    int64_t first_panel = task % j->panel_chunks * j->chunk_panels;
    int64_t end_panel = min64(layer->panel_count, first_panel + j->chunk_panels);
    char *scratch =
        (char *)j->k->scratch + (j->place == COPIED_WHOLE ? 0 : thread) * j->scratch_bytes;
    const uint8_t *input = j->k->op->in[0]->data;
    gemm g = layer->model;
    if (j->place == SPREAD_BY_KERNEL) {
        depthwise_source s = depthwise_input(j);
        s.scratch = scratch;
        for (int64_t i = first_panel; i < end_panel; i++) {
            layer_aim(&g, j->k, i, 0);
            s.base = input + layer->panels[i].first_input * layer->element_size;
            kernels->run_depthwise(&g, &s, first, end);
        }
        return;
    }
    int64_t origin = j->place == COPIED_BY_TASK ? first : 0;
    if (j->place == COPIED_BY_TASK)
        memset(copy_pixels(j, scratch, first, end - first), 0, GEMM_WORD);
    input = j->place == IN_PLACE ? input : (const uint8_t *)scratch;
    gemm_source s = dense_input(j);
    for (int64_t i = first_panel; i < end_panel; i++) {
        layer_aim(&g, j->k, i, origin);
        s.base = input + layer->panels[i].first_input * layer->left_size;
        kernels->run(&g, &s, first - origin, end - origin);
    }
}

static void run(const kernel_call *k) {
    layer_job j;
    describe(&j, k);
    kernel_call plain = *k;
    if (winograd_pays(k, &j.w)) {
        if (winograd_run(k, &j.w))
            return;
        /* The planned scratch space is for patches. */
        plain.scratch = work_memory(k->op->ctx, 1, (size_t)plain_scratch_bytes(&j) + 1);
        if (!plain.scratch)
            return;
        j.k = &plain;
    }
    j.padding = layer_padding(k->op);
    if (j.place == COPIED_WHOLE) {
        run_ranges(k, j.w.images * j.height, j.width * j.pixel_bytes / GEMM_WORD, copy_lines, &j);
        memset((char *)plain.scratch + copy_bytes(&j), 0, GEMM_WORD);
    }
    pool_run(k->pool, j.tasks, run_task, &j);
}

static const kernel codes = {"gemm-int8", run, scratch_bytes, 1U << Q_WEIGHT, 1U << Q_RESIDUAL};
static const kernel floats = {"gemm-float", run, scratch_bytes, 1U << FUSED_WEIGHT,
                              1U << FUSED_RESIDUAL};

const converter cpu_layers[] = {
    {&op_qconv, &codes, layer_is_supported, layer_pack},
    {&op_qlinear, &codes, layer_is_supported, layer_pack},
    {&op_fused_conv, &floats, layer_is_supported, layer_pack},
    {&op_fused_linear, &floats, layer_is_supported, layer_pack},
    {0},
};
