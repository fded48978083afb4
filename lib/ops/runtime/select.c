/* Ops that pick out elements by their values. */
#include "ops/runtime/runtime.h"

#include "base/sort.h"

#include <math.h>

static bool infer_nonzero(const op_call *c) {
    *c->out = (fxq_tensor){FXQ_S64, 2, {c->in[0]->rank, ((const iota_attrs *)c->attrs)->count}};
    return true;
}

/* Lists the positions of a row's true elements, while there is room. Returns the number of all. */
static int64_t list_row(const uint8_t *x, int64_t length, int64_t *positions, int64_t room) {
    enum { GROUP = sizeof(uint64_t) };
    int64_t found = 0;
    int64_t i = 0;
    /* Writing every position, and keeping only the true ones, costs less than branching on each. */
    for (; i + GROUP <= length && found + GROUP <= room; i += GROUP) {
        uint64_t group = 0;
        memcpy(&group, x + i, GROUP);
        for (int k = 0; group && k < GROUP; k++) {
            positions[found] = i + k;
            found += x[i + k] != 0;
        }
    }
    for (; i < length; i++) {
        if (found < room)
            positions[found] = i;
        found += x[i] != 0;
    }
    return found;
}

static void eval_nonzero(const op_call *c) {
    const fxq_tensor *x = c->in[0];
    const int last = x->rank - 1;
    const int64_t length = x->shape[last];
    const int64_t wanted = c->out->shape[1];
    int64_t *y = c->out->data;
    int64_t row[FXQ_MAX_RANK] = {0};
    int64_t found = 0;
    for (int64_t i = 0, count = tensor_count(x); i < count; i += length) {
        const int64_t first = min64(found, wanted);
        found += list_row((const uint8_t *)x->data + i, length, y + last * wanted + first,
                          wanted - first);
        for (int axis = 0; axis < last; axis++)
            for (int64_t k = first, end = min64(found, wanted); k < end; k++)
                y[axis * wanted + k] = row[axis];
        for (int axis = last - 1; axis >= 0 && ++row[axis] == x->shape[axis]; axis--)
            row[axis] = 0;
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
    int64_t position;
    uint64_t key; /* of its element; 0 if it has several */
} entry;

/* Keys are in the order of the elements. Both zeros have one, and so have all NaNs, at the end. */
static uint64_t key_of(const fxq_tensor *x, int64_t index) {
    const uint64_t sign = 1ULL << 63;
    if (!dtypes[x->dtype].is_float)
        return (uint64_t)element_integer(x, index) ^ (x->dtype == FXQ_U64 ? 0 : sign);
    const double value = element_real(x, index) + 0.0;
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits & sign ? -bits : bits | sign;
}

static int compare_slices(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    const fxq_tensor *x = a->call->in[0];
    int axis = (int)((const unique_attrs *)a->call->attrs)->axis;
    int64_t inner = shape_product(x, axis + 1, x->rank);
    for (int64_t i = 0, count = shape_product(x, 0, axis) * inner; i < count; i++) {
        int64_t at = i / inner * x->shape[axis] * inner + i % inner;
        uint64_t keys[] = {key_of(x, at + a->position * inner),
                           key_of(x, at + b->position * inner)};
        if (keys[0] != keys[1])
            return keys[0] < keys[1] ? -1 : 1;
    }
    return 0;
}

/* A stable radix sort that skips the bytes in which all keys agree. `entries` has room for as many
 * again behind them, and the result is one of those two halves. */
static entry *sort_by_key(entry *entries, int64_t count) {
    entry *other = entries + count;
    uint64_t differing = 0;
    for (int64_t i = 0; i < count; i++)
        differing |= entries[i].key ^ entries->key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(uint8_t)(differing >> shift))
            continue;
        int64_t starts[UINT8_MAX + 2] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(uint8_t)(entries[i].key >> shift) + 1]++;
        for (int digit = 0; digit < UINT8_MAX; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < count; i++)
            other[starts[(uint8_t)(entries[i].key >> shift)]++] = entries[i];
        entry *sorted = other;
        other = entries;
        entries = sorted;
    }
    return entries;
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
    entry *entries = work_memory(c->ctx, 2 * length, sizeof *entries);
    if (!entries)
        return;
    const bool has_single_elements = tensor_count(c->in[0]) == length;
    for (int64_t i = 0; i < length; i++)
        entries[i] = (entry){c, i, has_single_elements ? key_of(c->in[0], i) : 0};
    if (has_single_elements)
        entries = sort_by_key(entries, length);
    else
        sort_in_room(entries, length, sizeof *entries, compare_slices);
    /* For now `inverse` has the first position of each one's group, which leads in either order. */
    for (const entry *e = entries; e < entries + length; e++) {
        bool repeats = e > entries && e[-1].key == e->key &&
                       (has_single_elements || compare_slices(e - 1, e) == 0);
        inverse[e->position] = repeats ? inverse[e[-1].position] : e->position;
    }
    int64_t total = 0;
    for (int64_t i = 0; i < length; i++) {
        int64_t position = ((const unique_attrs *)c->attrs)->sorted ? entries[i].position : i;
        int64_t first = inverse[position];
        inverse[position] = first == position ? total++ : inverse[first];
        firsts[inverse[position]] = first;
        counts[inverse[position]]++;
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
