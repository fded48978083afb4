/* Integer ops along one axis: softmax, layer norm and argmax. */
#include "base/integer/tasks.h"

/* The bits after the point in softmax's sum of exponentials. */
enum { SUM_FRACTION_BITS = 19 };

#define EACH_ON_LINE(at, l, start)                                                     \
    for (ptrdiff_t at = (start), at##_end = at + (ptrdiff_t)(l)->length * (l)->stride; \
         (at) < at##_end; (at) += (l)->stride)

static ptrdiff_t start_of_line(const integer_lines *l, int32_t line) {
    return (ptrdiff_t)(line / l->stride) * l->stride * l->length + line % l->stride;
}

static int32_t largest_code(const integer_lines *l, const void *x, ptrdiff_t start) {
    int32_t largest = INT32_MIN;
    EACH_ON_LINE(at, l, start) {
        const int32_t code = code_at(x, l->x.type, at);
        largest = code > largest ? code : largest;
    }
    return largest;
}

static int bit_length(int64_t x) {
    int bits = 0;
    while (bits < 62 && x >> bits)
        bits++;
    return bits;
}

/* 2^62 / d for d from 2^31 up to 2^32, short of 2^31. It takes three steps of Newton's method from
 * 48/17 - 32/17 d, rounded as gemmlowp rounds them, since TFLite and CMSIS-NN have those bits. */
static int64_t reciprocal_of(int64_t d) {
    const int64_t one = INT64_C(1) << 29;
    const int64_t half = d / 2;
    int64_t x = (48 * one + 8) / 17 + multiply_fractions(half, -((32 * one + 8) / 17));
    for (int i = 0; i < 3; i++)
        x += 4 * multiply_fractions(x, one - multiply_fractions(half, x));
    return 2 * x < INT32_MAX ? 2 * x : INT32_MAX;
}

/* The second half of a table for s16 serves the high byte of the distance. */
static int64_t exponential_at(const int32_t *table, int32_t distance) {
    const int64_t low = table[distance % EXP_TABLE_SIZE] & INT32_MAX;
    return distance < EXP_TABLE_SIZE
               ? low
               : multiply_fractions(low,
                                    table[EXP_TABLE_SIZE + distance / EXP_TABLE_SIZE] & INT32_MAX);
}

void softmax_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                   int32_t end) {
    const integer_lines *l = numbers;
    for (int32_t line = first; line < end; line++) {
        const ptrdiff_t start = start_of_line(l, line);
        const int32_t largest = largest_code(l, in[0], start);
        int64_t sum = 0;
        EACH_ON_LINE(at, l, start) {
            sum += shift_ties_up(exponential_at(in[1], largest - code_at(in[0], l->x.type, at)),
                                 MULTIPLIER_BITS - SUM_FRACTION_BITS);
        }
        sum += !sum;
        const int length = bit_length(sum);
        const int64_t reciprocal =
            reciprocal_of(length > 32 ? sum >> (length - 32) : sum << (32 - length));
        const int bits = 2 * MULTIPLIER_BITS - l->ratio.shift + length - 1 - SUM_FRACTION_BITS;
        EACH_ON_LINE(at, l, start) {
            const int64_t share = multiply_fractions(
                reciprocal, exponential_at(in[1], largest - code_at(in[0], l->x.type, at)));
            store_steps(out, &l->y, at,
                        bits > 62 ? 0 : shift_ties_up(share * l->ratio.multiplier, bits));
        }
    }
}

/* Reads one of softmax16's tables, at a position from 0 to 65535 or else at the nearer end. */
static int32_t fraction_at(const void *table, int64_t position) {
    position = position < 0 ? 0 : position > UINT16_MAX ? UINT16_MAX : position;
    const int32_t value =
        interpolate_codes(table, CODES_S16, SOFTMAX16_SEGMENT_BITS, (int32_t)position + INT16_MIN);
    return value < 0 ? 0 : value;
}

static int32_t exponential16(const integer_lines *l, const void *table, int32_t below_largest) {
    return fraction_at(table, UINT16_MAX + requantize(below_largest, l->ratio, l->y.rounding));
}

void softmax16_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                     int32_t end) {
    const integer_lines *l = numbers;
    const int16_t *x = in[0];
    for (int32_t line = first; line < end; line++) {
        const ptrdiff_t start = start_of_line(l, line);
        const int32_t largest = largest_code(l, x, start);
        int64_t sum = 0;
        EACH_ON_LINE(at, l, start) {
            sum += exponential16(l, in[1], x[at] - largest);
        }
        sum += !sum;
        const int length = bit_length(sum);
        const int64_t reciprocal = fraction_at(in[2], shift_ties_up(sum << 17, length) - (1 << 16));
        EACH_ON_LINE(at, l, start) {
            store_steps(
                out, &l->y, at,
                shift_ties_up(exponential16(l, in[1], x[at] - largest) * reciprocal, length - 1));
        }
    }
}

/* Rounded down, for x < 2^62. */
static int64_t square_root(int64_t x) {
    int64_t root = 0;
    for (int64_t bit = INT64_C(1) << 30; bit; bit >>= 1)
        root += (root + bit) * (root + bit) <= x ? bit : 0;
    return root;
}

/* Works on `length` times each deviation from the mean, which is a whole number. */
void normalize_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                     int32_t end) {
    enum { RECIPROCAL_BITS = 53 };
    const integer_lines *l = numbers;
    const int16_t *weight = in[1];
    const int32_t *bias = in[2];
    const int64_t epsilon = (int64_t)l->epsilon_high << 31 | l->epsilon_low;
    const int64_t unit = INT64_C(1) << l->extra_bits;
    for (int32_t line = first; line < end; line++) {
        const ptrdiff_t start = start_of_line(l, line);
        int64_t sum = 0;
        int64_t squares = 0;
        EACH_ON_LINE(at, l, start) {
            const int64_t steps = steps_at(in[0], l->x, at);
            sum += l->is_rms ? 0 : steps;
            squares += steps * steps;
        }
        const int64_t root = square_root((l->length * squares - sum * sum) * unit * unit + epsilon);
        const int64_t reciprocal = root ? (INT64_C(1) << RECIPROCAL_BITS) / root : 0;
        for (int32_t i = 0; i < l->length; i++) {
            const int64_t deviation = (l->length * steps_at(in[0], l->x, start + i) - sum) * unit;
            const int64_t normal =
                shift_ties_away(deviation * reciprocal, RECIPROCAL_BITS - NORM_FRACTION_BITS);
            const int64_t fine = requantize(normal * weight[i], l->ratio, l->y.rounding) + bias[i];
            store_steps(out, &l->y, start + i, shift_ties_away(fine, NORM_BIAS_BITS));
        }
    }
}

void search_codes(const void *numbers, const void *const *in, void *out, int32_t first,
                  int32_t end) {
    const integer_lines *l = numbers;
    for (int32_t line = first; line < end; line++) {
        const ptrdiff_t start = start_of_line(l, line);
        int64_t best = INT64_MIN;
        for (ptrdiff_t i = 0; i < l->length; i++) {
            const int64_t code =
                (int64_t)l->sign * code_at(in[0], l->x.type, start + i * l->stride);
            if (code + l->takes_last_tie > best) {
                best = code;
                ((int64_t *)out)[line] = i;
            }
        }
    }
}
