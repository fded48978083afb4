/* Ops that pick out elements by their values. */
#include "ops/runtime/runtime.h"

#include "base/sort.h"

#include <math.h>

static bool infer_nonzero(const op_call *c) {
    *c->out = (fxq_tensor){FXQ_S64, 2, {c->in[0]->rank, ((const iota_attrs *)c->attrs)->count}};
    return true;
}

static void eval_nonzero(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    int64_t wanted = c->out->shape[1];
    int64_t found = 0;
    for (int64_t i = 0, count = tensor_count(x); i < count; i++) {
        if (!((const uint8_t *)x->data)[i] || found++ >= wanted)
            continue;
        int64_t rest = i;
        for (int axis = x->rank - 1; axis >= 0; rest /= x->shape[axis--])
            ((int64_t *)c->out->data)[axis * wanted + found - 1] = rest % x->shape[axis];
    }
    if (found != wanted)
        error_set(c->ctx, FXQ_ERROR_INVALID, "`count` is %lld, but %lld elements are true",
                  (long long)wanted, (long long)found);
}

const fxq_op op_nonzero = {
    .name = "nonzero",
    PARAMS({"x", T_BOOL, 1}),
    ATTRS(iota_attrs, FIELD(DIM, iota_attrs, count, 0)),
    .infer = infer_nonzero,
    .eval = eval_nonzero,
};

typedef struct unique_attrs {
    int64_t axis;
    int sorted;
} unique_attrs;

enum { FIRSTS, INVERSE, COUNTS, TOTAL };

/* One position along the axis. */
typedef struct entry {
    const op_call *call;
    int64_t position, group;
} entry;

static int compare_elements(const fxq_tensor *x, int64_t i, int64_t j) {
    if (dtypes[x->dtype].is_float) {
        double a = element_real(x, i);
        double b = element_real(x, j);
        return isunordered(a, b) ? (isnan(a) != 0) - (isnan(b) != 0) : (a > b) - (a < b);
    }
    int64_t flip = x->dtype == FXQ_U64 ? INT64_MIN : 0;
    int64_t a = element_integer(x, i) ^ flip;
    int64_t b = element_integer(x, j) ^ flip;
    return (a > b) - (a < b);
}

static int compare_slices(const entry *a, const entry *b) {
    const fxq_tensor *x = a->call->in[0];
    int axis = (int)((const unique_attrs *)a->call->attrs)->axis;
    int64_t inner = shape_product(x, axis + 1, x->rank);
    int order = 0;
    for (int64_t i = 0, count = shape_product(x, 0, axis) * inner; i < count && !order; i++) {
        int64_t at = i / inner * x->shape[axis] * inner + i % inner;
        order = compare_elements(x, at + a->position * inner, at + b->position * inner);
    }
    return order;
}

static int by_position(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static int by_value(const void *left, const void *right) {
    int order = compare_slices(left, right);
    return order ? order : by_position(left, right);
}

static bool infer_unique(const op_call *c) {
    for (int i = FIRSTS; i < TOTAL; i++)
        c->out[i] =
            (fxq_tensor){FXQ_S64, 1, {c->in[0]->shape[((const unique_attrs *)c->attrs)->axis]}};
    c->out[TOTAL] = (fxq_tensor){FXQ_S64};
    return true;
}

static void eval_unique(const op_call *c) {
    int64_t length = c->out[FIRSTS].shape[0];
    int64_t *firsts = memset(c->out[FIRSTS].data, 0, tensor_bytes(&c->out[FIRSTS]));
    int64_t *counts = memset(c->out[COUNTS].data, 0, tensor_bytes(&c->out[COUNTS]));
    int64_t *inverse = c->out[INVERSE].data;
    entry *entries = work_memory(c->ctx, 2 * (size_t)length, sizeof *entries);
    if (!entries)
        return;
    for (int64_t i = 0; i < length; i++)
        entries[i] = (entry){c, i};
    sort_in_room(entries, length, sizeof *entries, by_value);
    /* A group goes by its first position, which comes first in either order. */
    for (entry *e = entries; e < entries + length; e++)
        e->group = e > entries && compare_slices(e - 1, e) == 0 ? e[-1].group : e->position;
    if (!((const unique_attrs *)c->attrs)->sorted)
        sort_in_room(entries, length, sizeof *entries, by_position);
    int64_t total = 0;
    for (const entry *e = entries; e < entries + length; e++) {
        inverse[e->position] = e->group == e->position ? total++ : inverse[e->group];
        firsts[inverse[e->position]] = e->group;
        counts[inverse[e->position]]++;
    }
    *(int64_t *)c->out[TOTAL].data = total;
}

const fxq_op op_unique = {
    .name = "unique",
    PARAMS({"x", T_ANY, 1}),
    ATTRS(unique_attrs, FIELD(AXIS, unique_attrs, axis, 0), FLAG_FIELD(unique_attrs, sorted)),
    .tuple_size = TOTAL + 1,
    .infer = infer_unique,
    .eval = eval_unique,
};
