#include "lower/cpu/lines.h"

enum { STRETCH = 128, LEAST_PART_COST = 1 << 13 };

line_grid grid_along(const op_call *c, int64_t axis) {
    const fxq_tensor *x = c->in[0];
    return (line_grid){
        shape_product(x, 0, (int)axis),           x->shape[axis],
        shape_product(x, (int)axis + 1, x->rank), c->out->shape[axis],
        (int64_t)dtypes[x->dtype].size,           (int64_t)dtypes[c->out->dtype].size};
}

work_split grid_work(const line_grid *g) {
    return (work_split){g->blocks * ceil_div(g->width, STRETCH),
                        g->length * min64(g->width, STRETCH)};
}

line_set take_lines(const line_grid *g, const void *x, void *y, int64_t *first, int64_t end) {
    const int64_t stretches = ceil_div(g->width, STRETCH);
    const int64_t block = *first / stretches;
    const int64_t skipped = *first % stretches;
    const int64_t whole = skipped ? 0 : (end - *first) / stretches;
    const int64_t taken = whole ? whole * stretches : min64(stretches - skipped, end - *first);
    const int64_t column = skipped * STRETCH;
    *first += taken;
    return (line_set){
        .x = (const char *)x + (block * g->length * g->width + column) * g->x_size,
        .y = (char *)y + (block * g->results * g->width + column) * g->y_size,
        .blocks = max64(whole, 1),
        .length = g->length,
        .width = min64(g->width - column, taken * STRETCH),
        .x_block = g->length * g->width,
        .y_block = g->results * g->width,
        .step = g->width,
    };
}

int64_t count_parts(work_split work, int threads) {
    int64_t worthwhile = size_mul(work.items, work.cost) / LEAST_PART_COST;
    return max64(min64(min64(work.items, threads), worthwhile), 1);
}

bool extreme_fold(fxq_dtype dtype, bool smallest, fold_kind *kind, uint64_t *flip) {
    const size_t size = dtypes[dtype].size;
    const uint64_t sign = (uint64_t)1 << (8 * size - 1);
    if (dtypes[dtype].is_float) {
        *kind = FOLD_MAX;
        *flip = smallest ? sign : 0;
        return dtype == FXQ_F32;
    }
    *kind = size == 1 ? FOLD_MAX_U8 : size == 4 ? FOLD_MAX_S32 : FOLD_MAX_S64;
    bool signedness_differs = (dtypes[dtype].lowest < 0) == (size == 1);
    *flip = (smallest ? UINT64_MAX : 0) ^ (signedness_differs ? sign : 0);
    return size != 2;
}

static int64_t claim(int64_t *bytes, int64_t count, int64_t size) {
    int64_t at = *bytes;
    *bytes += round_up(count * size, MEMORY_ALIGNMENT);
    return at;
}

int64_t plan_reduction(reduction_plan *plan, const reduction_stages *stages, int threads) {
    const bool folds = !plan->multiplies;
    const int64_t size = folds                            ? fold_result_size(plan->kind)
                         : plan->kind == SCAN_PRODUCT_S64 ? 8
                                                          : 4;
    int64_t bytes = 0;
    plan->count = stages->count;
    for (int i = 0; i < stages->count; i++) {
        const axis_lines lines = stages->at[i];
        const line_grid g = {lines.count / lines.stride,
                             lines.length,
                             lines.stride,
                             1,
                             folds && i == 0 ? fold_term_size(plan->kind) : size,
                             size};
        const bool is_cut = folds && threads > 1 && g.blocks < (int64_t)2 * threads &&
                            g.length >= (int64_t)2 * threads * SUM_PIECE;
        plan->stages[i].grid = g;
        plan->stages[i].results_at = claim(&bytes, i + 1 < stages->count ? lines.count : 0, size);
        plan->stages[i].pieces = is_cut ? ceil_div(g.length, SUM_PIECE) : 0;
        plan->stages[i].pieces_at = claim(&bytes, plan->stages[i].pieces * lines.count, size);
    }
    return bytes;
}

typedef struct stage_job {
    const kernel_set *isa;
    const reduction_plan *plan;
    int kind;
    line_grid grid;
    const void *x;
    void *y;
} stage_job;

static void stage_range(const void *job, int64_t first, int64_t end) {
    const stage_job *j = job;
    while (first < end) {
        line_set lines = take_lines(&j->grid, j->x, j->y, &first, end);
        lines.flip = j->plan->flip;
        if (j->plan->multiplies)
            (void)IF_USED(fold, products, scan_lines(j->isa, j->kind, &lines));
        else
            fold_lines(j->isa, j->kind, &lines);
    }
}

/* An item is a piece of one block. Whole pieces that follow each other go as blocks of one set. */
static void piece_range(const void *job, int64_t first, int64_t end) {
    const stage_job *j = job;
    const line_grid g = j->grid;
    const int64_t pieces = ceil_div(g.length, SUM_PIECE);
    while (first < end) {
        const int64_t start = first % pieces * SUM_PIECE;
        const line_set lines = {
            .x = (const char *)j->x + (first / pieces * g.length + start) * g.width * g.x_size,
            .y = (char *)j->y + first * g.width * g.y_size,
            .blocks = min64(max64((g.length - start) / SUM_PIECE, 1), end - first),
            .length = min64(g.length - start, SUM_PIECE),
            .width = g.width,
            .x_block = SUM_PIECE * g.width,
            .y_block = g.width,
            .step = g.width,
            .flip = j->plan->flip,
        };
        fold_lines(j->isa, j->kind, &lines);
        first += lines.blocks;
    }
}

/* A scan adds the pieces' sums as they must be: in order, and in double. */
static void run_in_pieces(const kernel_call *k, stage_job job, int64_t pieces, void *results) {
    const line_grid g = job.grid;
    const line_set joined = {results, job.y,   g.blocks,
                             pieces,  g.width, pieces * g.width,
                             g.width, g.width, .flip = job.plan->flip};
    job.y = results;
    run_ranges(k->pool, g.blocks * pieces, SUM_PIECE * g.width, piece_range, &job);
    if (job.kind == FOLD_SUM)
        scan_lines(k->isa, SCAN_SUM, &joined);
    else
        fold_lines(k->isa, fold_sequel(job.kind), &joined);
}

void run_reduction(const kernel_call *k, const reduction_plan *plan, void *y) {
    stage_job job = {k->isa, plan, plan->kind, .x = k->in[0]};
    for (int i = 0; i < plan->count; i++, job.x = job.y) {
        job.grid = plan->stages[i].grid;
        job.y = i + 1 < plan->count ? (char *)k->scratch + plan->stages[i].results_at : y;
        const work_split work = grid_work(&job.grid);
        if (plan->stages[i].pieces)
            (void)IF_USED(fold, on_threads,
                          run_in_pieces(k, job, plan->stages[i].pieces,
                                        (char *)k->scratch + plan->stages[i].pieces_at));
        else
            run_ranges(k->pool, work.items, work.cost, stage_range, &job);
    }
}
