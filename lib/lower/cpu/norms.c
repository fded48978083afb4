/* Softmax and the normalizations. */
#include "kernels/norms.h"
#include "lower/cpu/lines.h"

/* Each reads its elements several times. */
enum { COST_PER_ELEMENT = 2 };

typedef struct bound_softmax {
    work_split work;
    line_grid grid;
    bool logarithm;
} bound_softmax;

static int64_t bind_softmax(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const line_grid grid = grid_along(c, ((const axis_attrs *)c->attrs)->axis);
    bound_softmax *b = bound;
    *b = (bound_softmax){grid_work(&grid), grid, c->op == &op_log_softmax};
    b->work.cost *= COST_PER_ELEMENT;
    return 0;
}

static void softmax_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_softmax *b = k->bound;
    while (first < end) {
        line_set lines = take_lines(&b->grid, k->in[0], k->out[0], &first, end);
        softmax_lines(k->isa, b->logarithm, &lines);
    }
}
RANGE_KERNEL(softmax, bound_softmax, bind_softmax, .name = "softmax",
             .overwrites = 1U << OPERAND_INPUT);

/* Its results hold the exponentials for a while, so they may not overwrite the input. */
static const kernel log_softmax_step = {sizeof(kernel), "softmax", sizeof(bound_softmax),
                                        bind_softmax, run_softmax};

typedef struct bound_norm {
    work_split work; /* over rows */
    int64_t length;
    float eps;
    bool centres;
    int64_t channels, pixels; /* of a group norm, or 0 */
} bound_norm;

static int64_t bind_norm(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const norm_attrs *a = c->attrs;
    bound_norm *b = bound;
    *b = (bound_norm){.length = last_dim(c->out), .eps = a->eps, .centres = c->op != &op_rms_norm};
    if (c->op == &op_group_norm) {
        b->channels = c->out->shape[1];
        b->pixels = shape_product(c->out, 2, c->out->rank);
        b->length = b->channels / a->groups * b->pixels;
    }
    b->work = (work_split){tensor_count(c->out) / b->length, COST_PER_ELEMENT * b->length};
    return 0;
}

static void norm_range(const void *job, int64_t first, int64_t end) {
    const kernel_call *k = job;
    const bound_norm *b = k->bound;
    const int64_t start = first * b->length;
    normalize_rows(k->isa,
                   &(row_norm){(const float *)k->in[0] + start, (float *)k->out[0] + start,
                               end - first, b->length, b->eps, b->centres, k->in[1], k->in[2],
                               b->channels, b->pixels, b->channels ? start / b->pixels : 0});
}
RANGE_KERNEL(norm, bound_norm, bind_norm, .name = "layer_norm", .overwrites = 1U << OPERAND_INPUT);

const fxq_converter_def cpu_norms[] = {
    KERNEL_ROW("softmax", &softmax_step, NULL), KERNEL_ROW("log_softmax", &log_softmax_step, NULL),
    KERNEL_ROW("layer_norm", &norm_step, NULL), KERNEL_ROW("rms_norm", &norm_step, NULL),
    KERNEL_ROW("group_norm", &norm_step, NULL), {0},
};
