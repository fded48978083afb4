/* Run time: pointing the GEMM at a layer's input, and cutting the work into tasks. */
#include "lower/cpu/layer.h"

enum {
    /* Weights up to this size stay in the second-level cache while rows stream past them. Larger
     * ones stream instead, past as many rows as fit. */
    CACHED_WEIGHT_BYTES = 256 << 10,
    CACHED_INPUT_BYTES = 384 << 10,
    STREAMED_ROWS = 48,
    LEAST_TASK_MACS = 1 << 19,
    TASKS_PER_THREAD = 4,
};

typedef struct layer_job {
    const kernel_call *k;
    const packed_layer *layer;
    window w;
    int64_t pixel_bytes, height, width; /* the last two with padding */
    gemm model;
    int64_t rows, chunk_rows, chunk_panels, panel_chunks;
} layer_job;

static layer_job describe(const kernel_call *k) {
    const op_call *c = k->op;
    layer_job j = {k, k->packed};
    if (c->in[j.layer->weight]->rank > 2) {
        j.w = window_of(c, c->in[j.layer->weight]);
    } else {
        int64_t rows = tensor_count(c->out) / last_dim(c->out);
        j.w = (window){.in = {1, 1, rows},
                       .out = {1, 1, rows},
                       .stride = {1, 1, 1},
                       .dilation = {1, 1, 1},
                       .images = 1,
                       .in_channels = last_dim(c->in[0]),
                       .out_channels = last_dim(c->out),
                       .out_pixels = rows};
    }
    j.pixel_bytes = j.w.in_channels * j.layer->element_size;
    j.height = j.w.before[HEIGHT] + j.w.in[HEIGHT] + j.w.after[HEIGHT];
    j.width = j.w.before[WIDTH] + j.w.in[WIDTH] + j.w.after[WIDTH];
    j.rows = j.w.images * j.w.out_pixels;
    return j;
}

/* A padded copy of the input costs little beside the product, and spares the tiles all borders. */
static bool needs_copy(const layer_job *j) {
    return j->layer->reads_past || j->height != j->w.in[HEIGHT] || j->width != j->w.in[WIDTH];
}

static int64_t copy_bytes(const layer_job *j) {
    return size_mul(size_mul(j->w.images, j->height), size_mul(j->width, j->pixel_bytes));
}

static int64_t scratch_bytes(const kernel_call *k) {
    layer_job j = describe(k);
    return needs_copy(&j) ? copy_bytes(&j) + MEMORY_ALIGNMENT : 0;
}

static void copy_lines(const void *job, int64_t first, int64_t end) {
    const layer_job *j = job;
    size_t line_bytes = (size_t)(j->width * j->pixel_bytes);
    size_t lead = (size_t)(j->w.before[WIDTH] * j->pixel_bytes);
    size_t body = (size_t)(j->w.in[WIDTH] * j->pixel_bytes);
    for (int64_t line = first; line < end; line++) {
        char *to = (char *)j->k->scratch + (size_t)line * line_bytes;
        int64_t y = line % j->height - j->w.before[HEIGHT];
        if (y < 0 || y >= j->w.in[HEIGHT]) {
            memset(to, j->layer->padding, line_bytes);
            continue;
        }
        size_t from = (size_t)(line / j->height * j->w.in[HEIGHT] + y) * body;
        memset(to, j->layer->padding, lead);
        memcpy(to + lead, (const char *)j->k->op->in[0]->data + from, body);
        memset(to + lead + body, j->layer->padding, line_bytes - lead - body);
    }
}

static void describe_source(layer_job *j) {
    const op_call *c = j->k->op;
    j->model = j->layer->model;
    gemm_source *s = &j->model.source;
    int64_t line_bytes = j->width * j->pixel_bytes;
    s->base = needs_copy(j) ? j->k->scratch : c->in[0]->data;
    s->width = j->w.out[WIDTH];
    s->height = j->w.out[HEIGHT];
    s->x_step = j->w.stride[WIDTH] * j->pixel_bytes;
    s->y_step = size_mul(j->w.stride[HEIGHT], line_bytes);
    s->image_step = j->height * line_bytes;
    s->run_x_step = j->w.dilation[WIDTH] * j->pixel_bytes;
    s->run_y_step = size_mul(j->w.dilation[HEIGHT], line_bytes);
    j->model.out_step = j->w.out_channels;
    if (j->model.kind == GEMM_CODES_TO_FLOAT) {
        j->model.row_scales = c->in[Q_X_SCALE]->data;
        j->model.row_zeros = c->in[Q_X_ZERO]->data;
        j->model.row_step = c->in[Q_X_SCALE]->rank > 0;
    }
}

/* A task is a chunk of rows by a chunk of panels. */
static int64_t divide_work(layer_job *j) {
    const packed_layer *layer = j->layer;
    int64_t tile_rows = j->k->isa->gemm->shape.rows;
    int64_t threads = pool_threads(j->k->pool);
    int64_t macs = size_mul(j->rows, layer->weight_bytes);
    int64_t wanted =
        threads > 1 ? max64(1, min64(threads * TASKS_PER_THREAD, macs / LEAST_TASK_MACS)) : 1;
    bool cached = layer->weight_bytes <= CACHED_WEIGHT_BYTES;
    int64_t row_bytes = min64(j->w.stride[HEIGHT], j->model.source.runs_y) * j->model.source.x_step;
    int64_t most_rows =
        cached ? STREAMED_ROWS : max64(STREAMED_ROWS, CACHED_INPUT_BYTES / row_bytes);
    int64_t row_chunks = ceil_div(j->rows, most_rows);
    j->chunk_panels = ceil_div(layer->panel_count, ceil_div(wanted, row_chunks));
    j->panel_chunks = ceil_div(layer->panel_count, j->chunk_panels);
    row_chunks = max64(row_chunks, ceil_div(wanted, j->panel_chunks));
    j->chunk_rows = round_up(ceil_div(j->rows, row_chunks), tile_rows);
    return ceil_div(j->rows, j->chunk_rows) * j->panel_chunks;
}

static void run_task(const void *job, int64_t task, int thread) {
    (void)thread;
    const layer_job *j = job;
    const packed_layer *layer = j->layer;
    const op_call *c = j->k->op;
    const fxq_tensor *residual = c->in[layer->residual];
    int64_t first_row = task / j->panel_chunks * j->chunk_rows;
    int64_t first_panel = task % j->panel_chunks * j->chunk_panels;
    gemm g = j->model;
    for (int64_t i = first_panel; i < min64(layer->panel_count, first_panel + j->chunk_panels);
         i++) {
        const packed_panel *panel = &layer->panels[i];
        g.source.base = j->model.source.base + panel->first_input * layer->element_size;
        g.panel = panel->weights;
        g.upcoming = i + 1 < layer->panel_count ? panel[1].weights : NULL;
        g.columns = panel->columns;
        g.column_count = panel->column_count;
        g.out = element_address(c->out, panel->first_channel);
        g.residual = residual ? element_address(residual, panel->first_channel) : NULL;
        j->k->isa->gemm->run(&g, first_row, min64(j->rows, first_row + j->chunk_rows));
    }
}

static void run(const kernel_call *k) {
    layer_job j = describe(k);
    if (needs_copy(&j)) {
        run_ranges(k, j.w.images * j.height, j.width * j.pixel_bytes / GEMM_WORD, copy_lines, &j);
        memset((char *)k->scratch + copy_bytes(&j), 0, MEMORY_ALIGNMENT);
    }
    describe_source(&j);
    pool_run(k->pool, divide_work(&j), run_task, &j);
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
