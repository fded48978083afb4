/* Reductions, which keep each reduced axis with size 1, and running sums and products. */
#include "ops/reduce.h"

#include "base/arith.h"
#include "base/sums.h"
#include "ops/runs.h"

#include <math.h>

typedef enum { SUM, MEAN, PRODUCT, MAXIMUM, MINIMUM } reduction;

static bool infer_reduce(const op_call *c) {
    const int_list *axes = &((const reduce_attrs *)c->attrs)->axes;
    *c->out = *c->in[0];
    for (int i = 0; i < axes->count; i++)
        c->out->shape[axes->at[i]] = 1;
    return c->out->rank > 0 || axes->count == 0 || REFUSE(c, "a scalar has no axes");
}

static double fold_run(reduction kind, double total, const double *values, int count) {
    for (int k = 0; k < count; k++) {
        if (kind == SUM || kind == MEAN)
            total += values[k];
        else if (kind == PRODUCT)
            total *= values[k];
        else
            total =
                kind == MAXIMUM ? larger_real(total, values[k]) : smaller_real(total, values[k]);
    }
    return total;
}

static double reduce_reals(reduction kind, const fxq_tensor *x, int64_t start, const walk *w) {
    static const double identities[] = {[PRODUCT] = 1, [MAXIMUM] = -INFINITY, [MINIMUM] = INFINITY};
    double total = identities[kind];
    for (int64_t row = 0; row < w->rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(w, row, at);
        for (int64_t k = 0; k < w->length; k += RUN_LENGTH) {
            double values[RUN_LENGTH];
            load_reals(x, start + at[0] + k * w->step[0], w->step[0], run_length(k, w->length),
                       values);
            total = fold_run(kind, total, values, run_length(k, w->length));
        }
    }
    return kind == MEAN ? total / (double)(w->rows * w->length) : total;
}

static int64_t reduce_integers(reduction kind, const fxq_tensor *x, int64_t start, const walk *w) {
    static const fxq_op *const steps[] = {&op_add, &op_add, &op_mul, &op_maximum, &op_minimum};
    const dtype_info *limits = &dtypes[x->dtype];
    int64_t highest = x->dtype == FXQ_U64 ? -1 : limits->highest;
    int64_t total = kind == MAXIMUM ? limits->lowest : kind == MINIMUM ? highest : kind == PRODUCT;
    for (int64_t row = 0; row < w->rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(w, row, at);
        for (int64_t k = 0; k < w->length; k++)
            total = formula_integer(steps[kind], x->dtype, total,
                                    element_integer(x, start + at[0] + k * w->step[0]));
    }
    return kind == MEAN ? formula_integer(&op_div, x->dtype, total, max64(1, w->rows * w->length))
                        : total;
}

reduction_stages stages_of(const fxq_tensor *x, const fxq_tensor *result) {
    reduction_stages stages = {0};
    int64_t stride = 1;
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        const int64_t size = x->shape[axis];
        if (size == result->shape[axis]) {
            stride *= size;
            continue;
        }
        if (!stages.count || stages.at[stages.count - 1].stride != stride)
            stages.at[stages.count++] = (axis_lines){0, 1, stride};
        stages.at[stages.count - 1].count = shape_product(x, 0, axis) * stride;
        stages.at[stages.count - 1].length *= size;
    }
    if (!stages.count)
        stages.at[stages.count++] = (axis_lines){stride, 1, stride};
    return stages;
}

bool keeps_order_with_channels_last(const fxq_op *op, const void *attrs, fxq_dtype dtype) {
    if (!dtypes[dtype].is_float || (op != &op_sum && op != &op_mean && op != &op_prod))
        return true;
    const int_list *axes = &((const reduce_attrs *)attrs)->axes;
    for (int i = 0; i < axes->count && axes->count > 1; i++)
        if (axes->at[i] < 2)
            return false;
    return true;
}

/* One result of the first `count` stages. A product runs in double along each line. */
static float staged_total(reduction kind, const float *x, const axis_lines *stages, int count,
                          int64_t index) {
    const axis_lines lines = stages[count - 1];
    ordered_sum sum = {0};
    double product = 1;
    for (int64_t k = 0, at = line_start(lines, index); k < lines.length; k++, at += lines.stride) {
        float term = count > 1 ? staged_total(kind, x, stages, count - 1, at) : x[at];
        if (kind == PRODUCT)
            product *= term;
        else
            sum_add(&sum, term);
    }
    return kind == PRODUCT ? (float)product : sum_result(&sum);
}

static void reduce_in_stages(const op_call *c, reduction kind) {
    const reduction_stages stages = stages_of(c->in[0], c->out);
    const int64_t count = tensor_count(c->out);
    const int64_t divisor = kind == MEAN ? tensor_count(c->in[0]) / count : 1;
    for (int64_t i = 0; i < count; i++)
        ((float *)c->out->data)[i] =
            staged_total(kind, c->in[0]->data, stages.at, stages.count, i) / (float)divisor;
}

static void eval_reduce(const op_call *c) {
    reduction kind = *(const reduction *)c->op->detail;
    const fxq_tensor *x = c->in[0];
    if (x->dtype == FXQ_F32 && kind <= PRODUCT && tensor_count(x)) {
        reduce_in_stages(c, kind);
        return;
    }
    fxq_tensor reduced = *x;
    for (int axis = 0; axis < x->rank; axis++)
        reduced.shape[axis] = c->out->shape[axis] == 1 ? x->shape[axis] : 1;
    walk outer = walk_broadcast(c->out, c->in, 1);
    walk inner = walk_broadcast(&reduced, c->in, 1);
    for (int64_t row = 0, to = 0; row < outer.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&outer, row, at);
        for (int64_t k = 0; k < outer.length; k++, to++) {
            int64_t start = at[0] + k * outer.step[0];
            if (dtypes[x->dtype].is_float)
                element_set_real(c->out, to, reduce_reals(kind, x, start, &inner));
            else
                element_set_integer(c->out, to, reduce_integers(kind, x, start, &inner));
        }
    }
}

#define REDUCTION(id, types, kind)                               \
    const fxq_op op_##id = {                                     \
        .name = #id,                                             \
        PARAMS({"x", (types)}),                                  \
        ATTRS(reduce_attrs, FIELD(AXES, reduce_attrs, axes, 0)), \
        .traits = OP_ANY_LAYOUT,                                 \
        .infer = infer_reduce,                                   \
        .eval = eval_reduce,                                     \
        .detail = &(const reduction){kind},                      \
    }

REDUCTION(sum, T_NUMBER, SUM);
REDUCTION(mean, T_NUMBER, MEAN);
REDUCTION(prod, T_NUMBER, PRODUCT);
REDUCTION(amax, T_ANY, MAXIMUM);
REDUCTION(amin, T_ANY, MINIMUM);

static void accumulate_line(const op_call *c, axis_lines lines, int64_t start) {
    const cumsum_attrs *a = c->attrs;
    const fxq_op *step = c->op->detail;
    int64_t integer = step == &op_mul;
    double real = (double)integer;
    for (int64_t k = 0; k < lines.length; k++) {
        int64_t at = start + (a->reverse ? lines.length - 1 - k : k) * lines.stride;
        if (dtypes[c->out->dtype].is_float) {
            double after = formula_real(step, real, element_real(c->in[0], at), NULL);
            element_set_real(c->out, at, a->exclusive ? real : after);
            real = after;
        } else {
            int64_t after =
                formula_integer(step, c->out->dtype, integer, element_integer(c->in[0], at));
            element_set_integer(c->out, at, a->exclusive ? integer : after);
            integer = after;
        }
    }
}

static void eval_running(const op_call *c) {
    axis_lines lines = lines_along(c->out, ((const cumsum_attrs *)c->attrs)->axis);
    for (int64_t i = 0; i < lines.count; i++)
        accumulate_line(c, lines, line_start(lines, i));
}

#define RUNNING(id, step)                                                              \
    const fxq_op op_##id = {                                                           \
        .name = #id,                                                                   \
        PARAMS({"x", T_NUMBER, 1}),                                                    \
        ATTRS(cumsum_attrs, FIELD(AXIS, cumsum_attrs, axis, 0),                        \
              FLAG_FIELD(cumsum_attrs, exclusive), FLAG_FIELD(cumsum_attrs, reverse)), \
        .traits = OP_ANY_LAYOUT,                                                       \
        .infer = infer_like_input,                                                     \
        .eval = eval_running,                                                          \
        .detail = &(step),                                                             \
    }

RUNNING(cumsum, op_add);
RUNNING(cumprod, op_mul);
