/* Reductions, which keep each reduced axis with size 1, and running sums and products. */
#include "ops/ops.h"

#include "base/arith.h"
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
        else if (isnan(values[k]) || (kind == MAXIMUM ? values[k] > total : values[k] < total))
            total = values[k];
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

/* The common case, without the cost of converting runs: `count` sums, each along one line. They
 * advance together, so that none waits for its last addition. */
static void sum_lines(const float *x, int64_t step, const walk *line, double divisor, float *y,
                      int64_t count) {
    const int64_t most = step == 1 ? RUN_LENGTH : 4;
    for (int64_t first = 0; first < count; first += most) {
        double totals[RUN_LENGTH];
        int64_t together = min64(most, count - first);
        memset(totals, 0, (size_t)together * sizeof *totals);
        for (int64_t k = 0; k < line->length; k++)
            for (int64_t i = 0; i < together; i++)
                totals[i] += x[(first + i) * step + k * line->step[0]];
        for (int64_t i = 0; i < together; i++)
            y[first + i] = (float)(divisor == 1 ? totals[i] : totals[i] / divisor);
    }
}

static void eval_reduce(const op_call *c) {
    reduction kind = *(const reduction *)c->op->detail;
    const fxq_tensor *x = c->in[0];
    fxq_tensor reduced = *x;
    for (int axis = 0; axis < x->rank; axis++)
        reduced.shape[axis] = c->out->shape[axis] == 1 ? x->shape[axis] : 1;
    walk outer = walk_broadcast(c->out, c->in, 1);
    walk inner = walk_broadcast(&reduced, c->in, 1);
    for (int64_t row = 0, to = 0; row < outer.rows; row++) {
        int64_t at[WALK_OPERANDS];
        walk_row(&outer, row, at);
        if (x->dtype == FXQ_F32 && kind <= MEAN && inner.rows == 1) {
            sum_lines((const float *)x->data + at[0], outer.step[0], &inner,
                      kind == MEAN ? (double)inner.length : 1,
                      (float *)c->out->data + row * outer.length, outer.length);
            continue;
        }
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
