/* Rotary position embedding: pairs of channels (a, b) become (a cos - b sin, b cos + a sin), and
 * the channels past the tables stay as they are. It rounds as those products and sums do unfused.
 */
#include "ops/rotary.h"

#include <string.h>

static bool infer_rotary(const op_call *c) {
    const fxq_tensor *x = c->in[ROTARY_INPUT];
    const fxq_tensor *table = c->in[ROTARY_COSINE];
    bool fits =
        table->rank <= x->rank && has_sizes(c, c->in[ROTARY_SINE], table->shape, table->rank);
    for (int back = 2; fits && back <= table->rank; back++) {
        fxq_dim size = table->shape[table->rank - back];
        fits = dims_may_equal(c->dims, size, 1) ||
               dims_may_equal(c->dims, size, x->shape[x->rank - back]);
    }
    if (!fits)
        return REFUSE(c, "`cosine` and `sine` must have one shape, whose leading axes broadcast to "
                         "those of `input`");
    fxq_dim turned = last_dim(table);
    if (((const rotary_attrs *)c->attrs)->by_pair)
        turned = dim_mul(c->dims, turned, 2);
    if (dim_is_less(c->dims, last_dim(x), turned) || (dim_is_constant(turned) && turned % 2))
        return REFUSE(c, "the tables must turn an even number of channels, and at most %s",
                      size_as_text(c, last_dim(x)).chars);
    *c->out = *x;
    return true;
}

rotary_plan rotary_plan_of(const op_call *c) {
    const fxq_tensor *table = c->in[ROTARY_COSINE];
    rotary_plan p = {*(const rotary_attrs *)c->attrs, last_dim(c->out), .rank = c->out->rank - 1};
    p.pairs = p.attrs.by_pair ? last_dim(table) : last_dim(table) / 2;
    memcpy(p.shape, c->out->shape, sizeof p.shape);
    if (p.pairs)
        memcpy(p.table_steps, broadcast_strides(table, c->out->rank).at, sizeof p.table_steps);
    return p;
}

/* `gap` parts the channels of a pair, and `step` one pair from the next. The tables have their own.
 */
static inline void rotate(const float *restrict x, const float *restrict cosine,
                          const float *restrict sine, float *restrict y, int64_t pairs, int64_t gap,
                          int64_t step, int64_t table_gap, int64_t table_step) {
    for (int64_t i = 0; i < pairs; i++) {
        float a = x[i * step];
        float b = x[i * step + gap];
        int64_t entry = i * table_step;
        y[i * step] = a * cosine[entry] - b * sine[entry];
        y[i * step + gap] = b * cosine[entry + table_gap] + a * sine[entry + table_gap];
    }
}

void rotate_rows(const rotary_plan *p, const void *const *in, float *out, int64_t first,
                 int64_t end) {
    const int64_t pairs = p->pairs;
    int64_t index[FXQ_MAX_RANK] = {0};
    for (int64_t axis = p->rank, rest = first; axis-- > 0; rest /= p->shape[axis])
        index[axis] = rest % p->shape[axis];
    for (int64_t row = first; row < end; row++) {
        const float *x = (const float *)in[ROTARY_INPUT] + row * p->size;
        float *y = out + row * p->size;
        if (2 * pairs < p->size)
            memcpy(y + 2 * pairs, x + 2 * pairs, (size_t)(p->size - 2 * pairs) * sizeof *y);
        if (!pairs)
            continue;
        int64_t at = 0;
        for (int axis = 0; axis < p->rank; axis++)
            at += index[axis] * p->table_steps[axis];
        const float *cosine = (const float *)in[ROTARY_COSINE] + at;
        const float *sine = (const float *)in[ROTARY_SINE] + at;
        if (!p->attrs.interleaved)
            rotate(x, cosine, sine, y, pairs, pairs, 1, p->attrs.by_pair ? 0 : pairs, 1);
        else if (p->attrs.by_pair)
            rotate(x, cosine, sine, y, pairs, 1, 2, 0, 1);
        else
            rotate(x, cosine, sine, y, pairs, 1, 2, 1, 2);
        for (int axis = p->rank; axis-- > 0 && ++index[axis] == p->shape[axis];)
            index[axis] = 0;
    }
}

static void eval_rotary(const op_call *c) {
    rotary_plan p = rotary_plan_of(c);
    const void *in[] = {c->in[ROTARY_INPUT]->data, c->in[ROTARY_COSINE]->data,
                        c->in[ROTARY_SINE]->data};
    rotate_rows(&p, in, c->out->data, 0, tensor_count(c->out) / p.size);
}

const fxq_op op_rotary = {
    .name = "rotary",
    PARAMS({"input", T_F32, 1}, {"cosine", T_F32, 1}, {"sine", T_F32, 1}),
    ATTRS(rotary_attrs, FLAG_FIELD(rotary_attrs, interleaved), FLAG_FIELD(rotary_attrs, by_pair)),
    .infer = infer_rotary,
    .eval = eval_rotary,
};
