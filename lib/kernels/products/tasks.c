/* What the products that read panels share: cutting the work into tasks, and describing a task's
 * panel to the microkernels. */
#include "kernels/products/panels.h"

#include <assert.h>

static_assert(sizeof(direct_plan) <= sizeof(product_plan), "product_plan is too small");

enum {
    LEAST_TASK_MACS = 1 << 18,
    /* An epilogue takes about as long as this many multiply-adds. */
    EPILOGUE_MACS = 32,
    TASKS_PER_THREAD = 4,
};

direct_plan start_plan(const product *self, const packed_panels *l, const product_sizes *s) {
    return (direct_plan){
        .sizes = *s,
        .pixel_bytes = l->channels * read_size(self),
        .height = s->y.before + s->y.in + s->y.after,
        .width = s->x.before + s->x.in + s->x.after,
        .rows = s->images * s->y.out * s->x.out,
    };
}

/* Threads split the rows if there are enough, as the steps around this one do, so that each mostly
 * reads what it wrote. Each then reads all the weights, which takes more rows to pay if they are
 * large. */
void divide_work(direct_plan *p, const packed_panels *l, int64_t most_rows, int64_t unit) {
    int64_t macs = size_mul(p->rows, l->weight_bytes + EPILOGUE_MACS * l->filters);
    int64_t worthwhile = max64(macs / LEAST_TASK_MACS, 1);
    int64_t threads = min64(p->sizes.threads, worthwhile);
    int64_t wanted = threads > 1 ? min64(threads * TASKS_PER_THREAD, worthwhile) : 1;
    int64_t least_rows = l->weight_bytes > CACHED_WEIGHT_BYTES ? STREAMED_ROWS : STREAMED_ROWS / 3;
    int64_t row_chunks = max64(ceil_div(p->rows, most_rows), min64(threads, p->rows / least_rows));
    if (row_chunks > threads)
        row_chunks = round_up(row_chunks, threads);
    p->chunk_panels = ceil_div(l->panel_count, max64(wanted / row_chunks, 1));
    p->panel_chunks = ceil_div(l->panel_count, p->chunk_panels);
    row_chunks = max64(row_chunks, ceil_div(threads, p->panel_chunks));
    p->chunk_rows = round_up(ceil_div(p->rows, row_chunks), unit);
    p->tasks = ceil_div(p->rows, p->chunk_rows) * p->panel_chunks;
}

gemm gemm_of(const product_call *call) {
    const packed_panels *l = call->packed;
    const product_epilogue *e = &l->epilogue;
    return (gemm){
        .kind = e->kind,
        .out_step = l->filters,
        .min = e->min,
        .max = e->max,
        .curve = e->curve,
        .row_step = call->row_step,
        .shift_factor = e->shift_factor,
        .residual_scale = e->residual_scale,
        .residual_zero = e->residual_zero,
        .zero_point = e->limits.zero_point,
        .clamps = e->limits.low > 0 || e->limits.high < UINT8_MAX || l->has_large_values,
        .lowest = (float)(e->limits.low - e->limits.zero_point),
        .highest = (float)(e->limits.high - e->limits.zero_point),
    };
}

void gemm_aim(gemm *g, const product_call *call, int64_t index, int64_t origin) {
    const packed_panels *l = call->packed;
    const char *bytes = call->packed;
    const packed_panel *panel = panel_at(l, index);
    int64_t result_size = g->kind == PRODUCT_CODES_TO_CODES ? 1 : sizeof(float);
    int64_t first = (origin * l->filters + panel->first_channel) * result_size;
    g->panel = bytes + l->weights + panel->weights;
    g->zero_panel = l->zero_points ? bytes + l->zero_points + panel->weights : NULL;
    g->upcoming = index + 1 < l->panel_count ? bytes + l->weights + panel[1].weights : NULL;
    g->columns = panel_columns(l, panel);
    g->column_count = panel->column_count;
    g->out = (char *)call->out + first;
    g->residual = call->residual ? (const char *)call->residual + first : NULL;
    if (l->epilogue.per_row) {
        g->row_scales = call->row_scales + origin * g->row_step;
        g->row_zeros = call->row_zeros + origin * g->row_step;
    }
}

uint8_t padding_of(const product_call *call) {
    const product_epilogue *e = &((const packed_panels *)call->packed)->epilogue;
    return (uint8_t)(e->per_row ? *call->row_zeros : e->input_zero);
}
