/* Lowering a QDQ graph to ops with no float in them: the pass `lower-integers`. docs/integers.md
 * has the ops and their arithmetic. */
#ifndef FXQ_LOWER_INTEGER_INTEGER_H
#define FXQ_LOWER_INTEGER_INTEGER_H

#include "base/integer/requantize.h"
#include "pass/pass.h"

#include <fxq/backend.h>

/* The type of a layer's bias, which its sums must fit too. */
typedef enum integer_bias {
    INTEGER_BIAS_AUTO, /* 32 bits for 8-bit inputs, if those are enough, and otherwise 64 */
    INTEGER_BIAS_32,
    INTEGER_BIAS_64,
} integer_bias;

typedef enum float_use {
    FLOAT_ALLOWED, /* an op with no integer form stays as it is */
    FLOAT_AT_ENDS, /* only a quantize of each input, and a dequantize for each output */
    FLOAT_NOWHERE, /* inputs and outputs are codes too */
} float_use;

typedef struct integer_options {
    integer_rounding rounding;
    integer_bias bias;
    float_use floats;
} integer_options;

/* Takes a simplified graph. Unless floats are allowed, one error names every op that would stay in
 * float, with its nodes and the reason. Lowering a graph a second time changes nothing. */
bool lower_integers(fxq_graph *g, integer_options options);

/* From FLOAT_AT_ENDS to FLOAT_NOWHERE. An input or output that becomes codes passes through
 * `encoded`, a view that holds its scale and zero point for fxq_node_qparams(). */
void make_ends_codes(fxq_graph *g);
/* The reverse, so that the graph can be compared with the float model on the same data. */
void make_ends_floats(fxq_graph *g);

/* Read the values of the pass's options `rounding` and `bias`. Another word is an error that lists
 * the choices, and NULL gives the default. */
bool integer_rounding_named(fxq_context *ctx, const char *name, integer_rounding *mode);
bool integer_bias_named(fxq_context *ctx, const char *name, integer_bias *bias);

/* A part of the pass `lower`: does the same for the layers, sums and pools of s16 codes. */
void lower_wide_codes(fxq_graph *g);

extern const pass pass_lower_integers;
extern const fxq_converter_def integer_converters[];

#endif
