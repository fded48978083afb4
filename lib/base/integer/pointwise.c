/* Elementwise integer ops. The result may lie where an operand of its size does. */
#include "base/integer/tasks.h"

void rescale_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                   int32_t end) {
    const integer_map m = *(const integer_map *)numbers;
    for (int32_t i = first; i < end; i++)
        store_steps(out, &m.y, i, requantize(steps_at(in[0], m.x, i), m.ratio, m.y.rounding));
}

void look_up_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                   int32_t end) {
    const integer_map m = *(const integer_map *)numbers;
    const int32_t lowest = m.x.type == CODES_S8 ? INT8_MIN : 0;
    for (int32_t i = first; i < end; i++) {
        const int32_t code = code_at(in[0], m.x.type, i);
        store_steps(out, &m.y, i,
                    m.x.type == CODES_S16 ? interpolate_codes(in[1], m.y.type, m.segment_bits, code)
                                          : code_at(in[1], m.y.type, code - lowest));
    }
}

static inline int64_t combined(const integer_pair *p, int64_t a, int64_t b) {
    if (p->kind == PAIR_MUL)
        return a * b;
    a = requantize(a * (INT64_C(1) << p->extra_bits), p->to_common[0], p->y.rounding);
    b = requantize(b * (INT64_C(1) << p->extra_bits), p->to_common[1], p->y.rounding);
    if (p->kind == PAIR_ADD || p->kind == PAIR_SUB)
        return p->kind == PAIR_ADD ? a + b : a - b;
    return (a < b) == (p->kind == PAIR_MINIMUM) ? a : b;
}

void combine_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                   int32_t end) {
    const integer_pair p = *(const integer_pair *)numbers;
    const int last = p.walk.rank - 1;
    for (int32_t i = first; i < end;) {
        const int32_t row_end = i - i % p.walk.sizes[last] + p.walk.sizes[last];
        ptrdiff_t a = pair_offset(&p.walk, 0, i);
        ptrdiff_t b = pair_offset(&p.walk, 1, i);
        for (; i < end && i < row_end; i++) {
            const int64_t sum =
                combined(&p, steps_at(in[0], p.x[0], a), steps_at(in[1], p.x[1], b));
            store_steps(out, &p.y, i, requantize(sum, p.ratio, p.y.rounding));
            a += p.walk.strides[0][last];
            b += p.walk.strides[1][last];
        }
    }
}
