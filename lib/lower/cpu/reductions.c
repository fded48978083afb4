/* Reductions, running sums and products, and searches along an axis. */
#include "lower/cpu/lines.h"

/* The kinds for each type that can be added and multiplied. Signedness does not matter to those. */
static const struct arithmetic {
    bool exists;
    fold_kind fold;
    scan_kind sum, product;
} arithmetic_of[DTYPE_COUNT] = {
    [FXQ_F32] = {true, FOLD_SUM, SCAN_SUM, SCAN_PRODUCT},
    [FXQ_S32] = {true, FOLD_SUM_S32, SCAN_SUM_S32, SCAN_PRODUCT_S32},
    [FXQ_S64] = {true, FOLD_SUM_S64, SCAN_SUM_S64, SCAN_PRODUCT_S64},
};

typedef struct bound_reduction {
    reduction_plan plan;
    int64_t results, divisor; /* which is 0 unless it is a mean */
} bound_reduction;

static int64_t bind_reduction(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const struct arithmetic *kinds = &arithmetic_of[c->out->dtype];
    const int64_t terms = tensor_count(c->in[0]) / tensor_count(c->out);
    if (!terms)
        return FXQ_KERNEL_DECLINES;
    bound_reduction *b = bound;
    *b =
        (bound_reduction){{c->op == &op_prod}, tensor_count(c->out), c->op == &op_mean ? terms : 0};
    fold_kind fold = kinds->fold;
    if (c->op == &op_amax || c->op == &op_amin)
        extreme_fold(c->out->dtype, c->op == &op_amin, &fold, &b->plan.flip);
    b->plan.kind = b->plan.multiplies ? (int)kinds->product : (int)fold;
    const reduction_stages stages = stages_of(c->in[0], c->out);
    return plan_reduction(&b->plan, &stages, setup->threads);
}

static void divide_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_reduction *b = k->bound;
    if (b->plan.kind == FOLD_SUM)
        divide_sums(k->isa, (float *)k->out[0] + first, end - first, b->divisor);
    for (int64_t i = first; b->plan.kind == FOLD_SUM_S64 && i < end; i++)
        ((int64_t *)k->out[0])[i] /= b->divisor;
}

static bool run_reduce(const kernel_call *k) {
    const bound_reduction *b = k->bound;
    run_reduction(k, &b->plan, k->out[0]);
    if (b->divisor)
        run_ranges(k->pool, b->results, 1, divide_range, k);
    return true;
}

static const kernel reduce_step = {sizeof(kernel), "reduce", sizeof(bound_reduction),
                                   bind_reduction, run_reduce};

typedef struct bound_scan {
    work_split work;
    line_grid grid;
    scan_kind kind;
    bool exclusive, reverse;
    uint64_t neutral; /* as an element's bytes */
} bound_scan;

static int64_t bind_scan(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const cumsum_attrs *a = c->attrs;
    const struct arithmetic *kinds = &arithmetic_of[c->out->dtype];
    const line_grid grid = grid_along(c, a->axis);
    bound_scan *b = bound;
    *b = (bound_scan){grid_work(&grid), grid, c->op == &op_cumsum ? kinds->sum : kinds->product,
                      a->exclusive, a->reverse};
    element_set_integer(&(fxq_tensor){c->out->dtype, .data = &b->neutral}, 0, c->op == &op_cumprod);
    return 0;
}

/* An exclusive scan is an inclusive one of all but the last element, written one place on. */
static void scan_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_scan *b = k->bound;
    const int64_t size = b->grid.x_size;
    const int64_t start = b->reverse ? (b->grid.length - 1) * b->grid.width * size : 0;
    while (first < end) {
        line_set s = take_lines(&b->grid, (const char *)k->in[0] + start, (char *)k->out[0] + start,
                                &first, end);
        s.y_step = s.step = b->reverse ? -s.step : s.step;
        for (int64_t block = 0; b->exclusive && block < s.blocks; block++)
            for (int64_t j = 0; j < s.width; j++)
                copy_element((char *)s.y + (block * s.y_block + j) * size, &b->neutral,
                             (size_t)size);
        s.length -= b->exclusive;
        if (!s.length)
            continue;
        s.y = (char *)s.y + b->exclusive * s.y_step * size;
        scan_lines(k->isa, b->kind, &s);
    }
}
RANGE_KERNEL(scan, bound_scan, bind_scan, .name = "scan");

typedef struct bound_extreme {
    work_split work;
    line_grid grid;
    extreme_search search;
} bound_extreme;

static int64_t bind_extreme(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const order_attrs *a = c->attrs;
    const line_grid grid = grid_along(c, a->axis);
    *(bound_extreme *)bound =
        (bound_extreme){grid_work(&grid), grid, {c->in[0]->dtype, c->op == &op_argmin, a->last}};
    return grid.length > INT32_MAX ? FXQ_KERNEL_DECLINES : 0;
}

static void extreme_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_extreme *b = k->bound;
    while (first < end) {
        line_set lines = take_lines(&b->grid, k->in[0], k->out[0], &first, end);
        find_extremes(k->isa, b->search, &lines);
    }
}
RANGE_KERNEL(extreme, bound_extreme, bind_extreme, .name = "find-extreme");

typedef struct bound_topk {
    line_grid grid;
    best_search search;
    int64_t parts, part_bytes;
} bound_topk;

static int64_t bind_topk(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const order_attrs *a = c->attrs;
    const line_grid grid = grid_along(c, a->axis);
    const best_search search = {c->out->dtype, a->smallest, grid.results};
    bound_topk *b = bound;
    *b = (bound_topk){grid, search, count_parts(grid_work(&grid), setup->threads),
                      round_up(find_best_scratch(search, grid.length), MEMORY_ALIGNMENT)};
    return grid.length > INT32_MAX ? FXQ_KERNEL_DECLINES : b->parts * b->part_bytes;
}

static void topk_part(const void *job, int64_t part, int thread) {
    (void)thread;
    const kernel_call *k = job;
    const bound_topk *b = k->bound;
    const int64_t items = grid_work(&b->grid).items;
    for (int64_t first = items * part / b->parts, end = items * (part + 1) / b->parts;
         first < end;) {
        line_set lines = take_lines(&b->grid, k->in[0], k->out[0], &first, end);
        int64_t start = ((char *)lines.y - (char *)k->out[0]) / b->grid.y_size;
        lines.y_step = lines.step;
        find_best(k->isa, b->search, &lines, (int64_t *)k->out[1] + start,
                  (char *)k->scratch + part * b->part_bytes);
    }
}

static bool run_topk(const kernel_call *k) {
    pool_run(k->pool, ((const bound_topk *)k->bound)->parts, topk_part, k);
    return true;
}

static const kernel topk_step = {sizeof(kernel), "topk", sizeof(bound_topk), bind_topk, run_topk};

static fxq_dtype input_dtype(const fxq_layer *layer) {
    return offered_call(layer)->in[0]->dtype;
}

static const char *check_arithmetic(const fxq_layer *layer) {
    return arithmetic_of[input_dtype(layer)].exists ? NULL : "it is not f32, s32 or s64";
}

static const char *check_mean(const fxq_layer *layer) {
    return input_dtype(layer) == FXQ_S32 ? "its sum needs 64 bits" : check_arithmetic(layer);
}

static const char *check_extreme(const fxq_layer *layer) {
    return extreme_fold(input_dtype(layer), false, &(fold_kind){0}, &(uint64_t){0})
               ? NULL
               : "it is f64 or has 16 bits";
}

static const char *check_search(const fxq_layer *layer) {
    fxq_dtype dtype = input_dtype(layer);
    return dtype == FXQ_F32 || !dtypes[dtype].is_float ? NULL : "its floats are not f32";
}

const fxq_converter_def cpu_reductions[] = {
    KERNEL_ROW("sum", &reduce_step, check_arithmetic),
    KERNEL_ROW("mean", &reduce_step, check_mean),
    KERNEL_ROW("prod", &reduce_step, check_arithmetic),
    KERNEL_ROW("amax", &reduce_step, check_extreme),
    KERNEL_ROW("amin", &reduce_step, check_extreme),
    KERNEL_ROW("cumsum", &scan_step, check_arithmetic),
    KERNEL_ROW("cumprod", &scan_step, check_arithmetic),
    KERNEL_ROW("argmax", &extreme_step, check_search),
    KERNEL_ROW("argmin", &extreme_step, check_search),
    KERNEL_ROW("topk", &topk_step, check_search),
    {0},
};
