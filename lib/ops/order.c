/* Ops that find the largest or smallest elements along an axis. */
#include "ops/ops.h"

#include <math.h>

/* Above zero if element `i` times `sign` is the larger. NaN is larger, whatever the sign. */
static int compare(const fxq_tensor *x, int64_t i, int64_t j, int sign) {
    if (!dtypes[x->dtype].is_float) {
        int64_t flip = x->dtype == FXQ_U64 ? INT64_MIN : 0;
        int64_t a = element_integer(x, i) ^ flip;
        int64_t b = element_integer(x, j) ^ flip;
        return sign * ((a > b) - (a < b));
    }
    const float *floats = x->dtype == FXQ_F32 ? x->data : NULL;
    double a = floats ? floats[i] : element_real(x, i);
    double b = floats ? floats[j] : element_real(x, j);
    return isunordered(a, b) ? (isnan(a) != 0) - (isnan(b) != 0) : sign * ((a > b) - (a < b));
}

static bool infer_extreme(const op_call *c) {
    int64_t axis = ((const order_attrs *)c->attrs)->axis;
    *c->out = *c->in[0];
    c->out->dtype = FXQ_S64;
    c->out->shape[axis] = 1;
    return c->in[0]->shape[axis] != 0 || REFUSE(c, "axis %d is empty", (int)axis);
}

static void eval_extreme(const op_call *c) {
    const order_attrs *a = c->attrs;
    axis_lines lines = lines_along(c->in[0], a->axis);
    const fxq_tensor *x = c->in[0];
    int sign = c->op == &op_argmax ? 1 : -1;
    for (int64_t i = 0; i < lines.count; i++) {
        int64_t start = line_start(lines, i);
        int64_t best = 0;
        for (int64_t k = 1; k < lines.length; k++) {
            int lead = compare(x, start + k * lines.stride, start + best * lines.stride, sign);
            best = lead > 0 || (lead == 0 && a->last) ? k : best;
        }
        ((int64_t *)c->out->data)[i] = best;
    }
}

#define EXTREME(id)                                                                           \
    const fxq_op op_##id = {                                                                  \
        .name = #id,                                                                          \
        PARAMS({"x", T_ANY, 1}),                                                              \
        ATTRS(order_attrs, FIELD(AXIS, order_attrs, axis, 0), FLAG_FIELD(order_attrs, last)), \
        .traits = OP_ANY_LAYOUT,                                                              \
        .infer = infer_extreme,                                                               \
        .eval = eval_extreme,                                                                 \
    }

EXTREME(argmax);
EXTREME(argmin);

static bool infer_topk(const op_call *c) {
    const order_attrs *a = c->attrs;
    fxq_dim length = c->in[0]->shape[a->axis];
    c->out[0] = *c->in[0];
    c->out[0].shape[a->axis] = a->count;
    c->out[1] = c->out[0];
    c->out[1].dtype = FXQ_S64;
    return !dim_is_less(c->dims, length, a->count) ||
           REFUSE(c, "`count` is %s, which is more than axis %d holds",
                  size_as_text(c, a->count).chars, (int)a->axis);
}

/* The best positions so far along one line, with the worst at the root. It lives in that line of
 * the result's indices. */
typedef struct heap {
    const fxq_tensor *x;
    int64_t start, stride;
    int sign;
    int64_t *slots;
} heap;

static int64_t *slot(const heap *h, int64_t index) {
    return h->slots + index * h->stride;
}

static bool is_worse(const heap *h, int64_t a, int64_t b) {
    int lead = h->sign * compare(h->x, h->start + a * h->stride, h->start + b * h->stride, 1);
    return lead < 0 || (lead == 0 && a > b);
}

/* Puts `position` at or below `index`, in a heap of `count` slots. */
static void sink(const heap *h, int64_t index, int64_t count, int64_t position) {
    for (int64_t child = 2 * index + 1; child < count; index = child, child = 2 * index + 1) {
        child += child + 1 < count && is_worse(h, *slot(h, child + 1), *slot(h, child));
        if (!is_worse(h, *slot(h, child), position))
            break;
        *slot(h, index) = *slot(h, child);
    }
    *slot(h, index) = position;
}

/* The first position from `k` on that may beat the worst in the heap. Few do in a long line. */
static int64_t next_contender(const heap *h, int64_t k, int64_t length) {
    if (h->x->dtype != FXQ_F32)
        return k;
    const float *line = (const float *)h->x->data + h->start;
    float sign = (float)h->sign;
    float worst = sign * line[*slot(h, 0) * h->stride];
    while (k < length && sign * line[k * h->stride] <= worst)
        k++;
    return k;
}

static void select_best(const heap *h, int64_t count, int64_t length) {
    for (int64_t k = count - 1; k >= 0; k--)
        sink(h, k, count, k);
    for (int64_t k = next_contender(h, count, length); k < length;
         k = next_contender(h, k + 1, length))
        if (is_worse(h, *slot(h, 0), k))
            sink(h, 0, count, k);
    for (int64_t end = count - 1; end > 0; end--) {
        int64_t worst = *slot(h, 0);
        sink(h, 0, end, *slot(h, end));
        *slot(h, end) = worst;
    }
}

static void eval_topk(const op_call *c) {
    const order_attrs *a = c->attrs;
    const fxq_tensor *x = c->in[0];
    axis_lines from = lines_along(x, a->axis);
    axis_lines to = lines_along(c->out, a->axis);
    for (int64_t i = 0; i < from.count; i++) {
        int64_t start = line_start(to, i);
        heap h = {x, line_start(from, i), from.stride, a->smallest ? -1 : 1,
                  (int64_t *)c->out[1].data + start};
        select_best(&h, to.length, from.length);
        for (int64_t k = 0; k < to.length; k++)
            copy_element(element_address(c->out, start + k * to.stride),
                         element_address(x, h.start + *slot(&h, k) * h.stride),
                         dtypes[x->dtype].size);
    }
}

const fxq_op op_topk = {
    .name = "topk",
    PARAMS({"x", T_NUMBER, 1}),
    ATTRS(order_attrs, FIELD(AXIS, order_attrs, axis, -1), FIELD(DIM, order_attrs, count, 1),
          FLAG_FIELD(order_attrs, smallest)),
    .tuple_size = 2,
    .infer = infer_topk,
    .eval = eval_topk,
};
