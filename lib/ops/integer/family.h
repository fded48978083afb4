/* What the definitions of the integer ops share. */
#ifndef FXQ_OPS_INTEGER_FAMILY_H
#define FXQ_OPS_INTEGER_FAMILY_H

#include "base/arith.h"
#include "ops/integer/integer.h"

/* `at` is where the op's struct has its integer_attrs. */
#define COMMON_FIELD(at, name, member, fallback) \
    { name, FIELD_INT, (at) + offsetof(integer_attrs, member), (fallback), NULL }
#define COMMON_WORD(at, member, words, fallback) \
    { #member, FIELD_WORD, (at) + offsetof(integer_attrs, member), (fallback), (words) }
#define INPUT_FIELD(at) COMMON_FIELD(at, "x_zero", x_zero, 0)
#define EXTRA_BITS_FIELD(at) COMMON_FIELD(at, "extra_bits", extra_bits, 0)
#define ROUNDING_FIELD(at) COMMON_WORD(at, rounding, rounding_names, ROUNDING_DOUBLE)
#define RATIO_FIELDS(at) \
    COMMON_FIELD(at, "multiplier", multiplier, 1 << 30), COMMON_FIELD(at, "shift", shift, 1)
#define SINK_FIELDS(at)                                                              \
    COMMON_FIELD(at, "y_zero", y_zero, 0), COMMON_FIELD(at, "qmin", qmin, INT8_MIN), \
        COMMON_FIELD(at, "qmax", qmax, INT8_MAX), COMMON_WORD(at, dtype, dtype_names, FXQ_S8)
#define REQUANTIZED_FIELDS(at) RATIO_FIELDS(at), ROUNDING_FIELD(at), SINK_FIELDS(at)
#define AFTER_WINDOW offsetof(integer_window_attrs, common)

#define INTEGER_TASK(binder, ...)                               \
    .eval = eval_integer_task, .detail = &(const integer_def) { \
        (binder), __VA_ARGS__                                   \
    }

void eval_integer_task(const op_call *c);

/* Each of these refuses the call, or is true. */

/* Gives the result the type of its codes, once it has its shape. Checks sizes too. */
bool infer_sink(const op_call *c);
bool check_integer_sizes(const op_call *c);
bool check_zero_point(const op_call *c, const char *name, fxq_dtype dtype, int64_t zero_point);
bool check_ratio(const op_call *c, int64_t largest_sum, int64_t multiplier, int64_t shift);
bool check_extra_bits(const op_call *c, int most);
bool check_table(const op_call *c, int index, int64_t entries);

fixed_ratio ratio_of_call(const op_call *c);
/* An empty result is never computed, so `items` is above 0. */
integer_work work_of(int64_t items, int64_t cost);

#endif
