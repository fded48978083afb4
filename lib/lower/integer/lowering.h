/* What the files of the pass `lower-integers` share. pass.c has the overview. */
#ifndef FXQ_LOWER_INTEGER_LOWERING_H
#define FXQ_LOWER_INTEGER_LOWERING_H

#include "base/arith.h"
#include "lower/integer/integer.h"
#include "lower/qdq.h"
#include "ops/integer/integer.h"

/* The real numbers that a tensor's codes stand for: (code - zero_point) * scale. */
typedef struct grid {
    fxq_dtype dtype;
    float scale; /* 0 for no grid */
    int64_t zero_point, qmin, qmax;
} grid;

/* A value as codes. Without `codes`, the value has no such form. */
typedef struct held {
    fxq_node *codes;
    grid grid;
} held;

/* What becomes of a float value: the quantizes that read it, perhaps through moves and clamps. */
typedef struct goal {
    const fxq_node *widest; /* the quantize with the widest range; NULL if there is none */
    bool is_disputed;       /* another quantize differs, or something reads the floats */
    float low, high;        /* values beyond these are clamped on the way */
} goal;

typedef struct node_state {
    goal goal;
    grid target; /* the goal's grid within its bounds, unless that is disputed */
    /* For an elementwise function of one tensor of codes: that tensor, and the ops in between. */
    fxq_node *formula_codes;
    int formula_size;
    held table;          /* the formula's lookup, once something has needed it */
    const char *refusal; /* why the node stays in float */
} node_state;

typedef struct lowering {
    fxq_graph *graph;
    arena arena;
    integer_options options;
    bool only_wide;     /* for lower_wide_codes() */
    node_state *states; /* by id, for the nodes that the graph had at first */
    size_t state_count;
} lowering;

static inline bool follows_tflite(const lowering *l) {
    return l->options.rounding == ROUNDING_DOUBLE || l->options.rounding == ROUNDING_SINGLE;
}

/* Each of these adds ops at the graph's insertion point, and gives the codes of `n`'s result. They
 * are on the grid `y`, or if there is none, on one of the function's choice. */
typedef held node_lowerer(lowering *l, fxq_node *n, grid y);
node_lowerer lower_layer_node, lower_matmul_node, lower_pair_node, lower_clamp_node,
    lower_move_node, lower_avg_pool_node, lower_reduction_node, lower_softmax_node, lower_norm_node,
    lower_search_node;

/* grids.c */

/* No grid unless the node is a quantize or a dequantize with one constant, usable scale. */
grid grid_of(const fxq_node *conversion);
bool same_grid(grid a, grid b);
/* The largest size of a real number that the type of the codes can stand for. */
double extent_of(grid g);
/* The grid without a zero point whose scale is the least power of two that holds `extent`. In s32
 * it leaves one bit spare. */
grid grid_holding(fxq_dtype dtype, double extent);
/* Rounds to even and clamps. NaN gives the zero point. */
int64_t code_on(grid g, double value);
/* Narrows the codes to those of the bounds. */
grid grid_within(grid g, float low, float high);
bool is_power_of_two(float x);

/* The multiplier and shift nearest to `ratio`, with 31 bits or as many as such sums leave room for.
 */
fixed_ratio ratio_for(double ratio, int64_t largest_sum);
/* The same for sums of 64 bits, for which TFLite and CMSIS-NN keep 15 bits and round once. */
fixed_ratio wide_ratio_for(const lowering *l, double ratio, int64_t largest_sum);
integer_rounding wide_rounding(const lowering *l);
integer_attrs attrs_between(const lowering *l, grid x, fixed_ratio r, grid y);

/* Adds a constant whose elements the caller then sets through the node's `results`. */
fxq_node *add_blank(fxq_graph *g, const char *path, const fxq_tensor *type);
fxq_node *add_vector(fxq_graph *g, const char *path, fxq_dtype dtype, int64_t length);
fxq_node *add_dequantize(fxq_graph *g, held x);

/* operands.c */

/* Notes the reason, and gives no codes. */
held refuse(lowering *l, const fxq_node *n, const char *reason);
#define NOT_QUANTIZED "an input is not quantized with one constant scale"
#define NOT_NARROW "an input is not quantized to 8 or 16 bits"

/* The codes of a dequantize, if the pass may use them. */
held dequantized_codes(const lowering *l, const fxq_node *value);
/* The same for a formula too, whose lookup it adds. */
held codes_of(lowering *l, fxq_node *value);
/* The codes of argument `index`. If they are not of 8 or 16 bits, refuses the node. */
held narrow_argument(lowering *l, fxq_node *n, int index);
/* The values of a float constant, or of a dequantize of constants. Otherwise NULL. */
const fxq_tensor *constant_values(lowering *l, const fxq_node *value);
/* The largest size among those values; NaN if one is NaN. */
double largest_size(const fxq_tensor *values);
/* Any value that has codes, or is a constant or a formula, on that grid. */
held codes_on(lowering *l, fxq_node *value, grid y);
/* The same as codes_of(), but a float constant gets s16 codes, clamped to `limit` in size. */
held codes_or_constant(lowering *l, fxq_node *value, double limit);
held rescaled(lowering *l, held x, grid y);

/* formulas.c */

/* Notes whether `n` is an elementwise function of one tensor of codes. */
bool note_formula(lowering *l, const fxq_node *n);
bool is_noted_formula(const lowering *l, const fxq_node *n);
node_lowerer lower_formula;

/* ends.c */

/* Gives each float input one quantize, from which all that read it start. */
void quantize_inputs(lowering *l);
/* Makes each float output a dequantize, where it can. */
void dequantize_outputs(lowering *l);
/* Passes the inputs and outputs that are codes already through `encoded`. */
void label_coded_ends(fxq_graph *g);

/* report.c */

/* Sets an error that lists the ops which compute with floats, if there are any. */
void refuse_floats(lowering *l);

#endif
