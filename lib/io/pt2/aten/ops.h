/* The vocabulary in which ATen operators are written. After an error every helper gives NULL, zero
 * or an empty list, so an operator needs few checks. */
#ifndef FXQ_IO_ATEN_OPS_H
#define FXQ_IO_ATEN_OPS_H

#include "base/arith.h"
#include "io/compose.h"
#include "io/pt2/aten/aten.h"

#include <math.h>

typedef enum sharing { SHARES, COPIES, MAY_SHARE } sharing;

/* What makes an operator's results views of its first argument. */
typedef struct aten_view {
    /* Gives `whole` with `part` in the place that the view shows. If NULL, a write is refused. */
    fxq_node *(*put_back)(aten *a, fxq_node *whole, fxq_node *part);
    sharing (*shares)(aten *a); /* NULL if it always does */
} aten_view;

extern const aten_view expanded_view;

/* A name without an overload serves every overload that has no row of its own, and also the
 * in-place form. An argument that is neither read nor ignored is refused, which keeps that safe. */
typedef struct aten_op {
    const char *names;            /* with spaces between them */
    fxq_node *(*import)(aten *a); /* gives result 0; NULL refuses these names */
    const char *detail;           /* for a function that serves several rows */
    const char *ignored;          /* arguments, between spaces, that the import needs not read */
    const aten_view *view;
    bool each;          /* `import` is called for each result, as a view's is */
    bool takes_complex; /* `import` handles complex arguments and results */
    bool hides_view; /* the result is a view that no write is traced through, so both are read-only
                      */
    aten_tensor **(*apply)(aten *a,
                           const aten_call *call); /* makes other calls, in place of `import` */
} aten_op;

/* Each ends with a zeroed row. */
extern const aten_op aten_math_ops[], aten_reduction_ops[], aten_view_ops[], aten_creation_ops[],
    aten_movement_ops[], aten_index_ops[], aten_product_ops[], aten_window_ops[], aten_norm_ops[],
    aten_recurrent_ops[], aten_quantized_ops[], aten_affine_ops[], aten_complex_ops[],
    aten_fourier_ops[], aten_random_ops[];
/* Rows that stand in for those of the same names when a call has complex values. */
extern const aten_op aten_complex_forms[];

typedef struct aten_frame {
    const aten_call *call;
    const aten_op *row;
    int index; /* of the result */
    bool *was_read;
    fxq_node **results;
    fxq_node *imaginary; /* of a complex result, whose real part is in `results` */
} aten_frame;

struct aten_tensor {
    fxq_node *node; /* NULL for a result that is not supported */
    const aten_type *type;
    aten_frame source;
    aten_tensor *parent; /* what it is a view of, or NULL */
    aten_tensor *base;   /* the owner of the memory, which may be itself */
    int64_t writes;      /* how many of the base's writes `node` shows */
    int depth;           /* of views */
    bool may_be_copy;
    const char *weight;
    const char *hidden_view; /* the operator that made one of this memory, or NULL */
    aten_tensor *parts[2];   /* real and imaginary, of a complex tensor, which has no node itself */
};

/* call.c */

/* `list` has a space before and after each name. */
bool is_listed(const char *list, const char *name);

/* alias.c */

/* What the frame's result writes to or may be a view of: the first argument or, in a list, the one
 * in the result's place. NULL if that is no tensor. */
aten_tensor *first_tensor(const aten_frame *frame);
/* `how` says whether the frame's result shares the memory of that tensor. */
aten_tensor *tensor_of_result(aten *a, fxq_node *node, sharing how);
/* Refuses later writes to its memory, of which the current call makes a view. */
void forbid_writes(aten *a, aten_tensor *tensor);
void write_tensor(aten *a, aten_tensor *tensor, fxq_node *value);
bool is_contiguous(const aten_type *type);
/* Whether two tensors of one shape have the same strides, where those matter. */
bool same_strides(const aten_type *a, const aten_type *b);

/* arguments.c: reading the current call. Required arguments have a position, and others a name. */

const aten_value *positional(aten *a, int position);
/* Its kind is ATEN_NONE if it is absent. */
const aten_value *named(aten *a, const char *name);

static inline bool is_given(const aten_value *value) {
    return value->kind != ATEN_NONE;
}

/* NULL for None. */
fxq_node *node_of(aten *a, const aten_value *value);
fxq_node *operand(aten *a, int position);
/* A tensor or a number, converted to the result's dtype. */
fxq_node *promoted(aten *a, int position);
/* In f32, which is all that layers take. Results are converted back for every operator. */
fxq_node *single(aten *a, const aten_value *value);
fxq_node *single_at(aten *a, int position);

fxq_dim size_of(aten *a, const aten_value *value, fxq_dim fallback);
int64_t int_argument(aten *a, const char *name, int64_t fallback);
double real_argument(aten *a, const char *name, double fallback);
const char *text_argument(aten *a, const char *name, const char *fallback);
/* A lone integer is a list of one. */
sizes sizes_of(aten *a, const aten_value *value);
/* As in PyTorch, a scalar has an axis 0. */
int axis_argument(aten *a, const char *name, int fallback, const fxq_node *x);
const aten_value *list_at(aten *a, int position);

const aten_type *current_result(const aten *a);
fxq_dtype result_dtype(const aten *a);
/* The current result's size on an axis, and its whole type. */
fxq_dim result_size(aten *a, int axis);
const fxq_tensor *result_type(aten *a);
/* Defines a result other than the first. */
void give(aten *a, int index, fxq_node *value);

/* shorthand.c: what several families need beyond io/compose.h */

fxq_node *shaped_like(aten *a, fxq_node *x, const fxq_tensor *type);
fxq_node *expanded_like(aten *a, fxq_node *x, const fxq_tensor *type);
fxq_node *as_result(aten *a, fxq_node *x);
/* A vector, shaped to broadcast along that axis of a tensor of that rank. */
fxq_node *along_axis(aten *a, fxq_node *vector, int axis, int rank);
fxq_node *permuted(aten *a, fxq_node *x, sizes perm);
sizes identity_perm(int rank);
sizes inverse_perm(sizes perm);
fxq_node *part_of(aten *a, fxq_node *x, int axis, fxq_dim start, fxq_dim count, fxq_dim step);
/* Parts that are NULL or surely empty are left out. */
fxq_node *joined(aten *a, int axis, fxq_node *const *parts, int count);
fxq_node *gathered(aten *a, fxq_node *x, int axis, fxq_node *indices);
/* Counts a negative position from the end. Its sign may be unknown until run time. */
fxq_dim from_end(aten *a, fxq_dim position, fxq_dim length);

/* formula.c: an operator that the row's detail spells out, as in "mul(x, add(y, alpha=1))". `x`,
 * `y` and `z` are the first arguments; others go by name, with a default. */
fxq_node *evaluate_formula(aten *a, const char *formula, fxq_dtype dtype);

/* complex.c */

/* `im` is NULL for a real value. */
typedef struct complex_parts {
    fxq_node *re, *im;
} complex_parts;

bool has_complex_values(const aten_call *call);
aten_tensor *wrap_parts(aten *a, complex_parts z, const aten_type *type, const char *weight);
/* Of a tensor or a number. */
complex_parts parts_of(aten *a, const aten_value *value, fxq_dtype dtype);
/* From and to a last axis that holds the parts. For a real value its size is 1. */
complex_parts split_pairs(aten *a, fxq_node *pairs);
fxq_node *join_parts(aten *a, complex_parts z);
complex_parts conjugate(aten *a, complex_parts z);
/* What an operator returns for a result that may be complex. */
fxq_node *give_parts(aten *a, complex_parts z);

/* product.c */

/* A vector is a row on the left and a column on the right, and that axis is dropped again. */
fxq_node *matrix_product(aten *a, fxq_node *x, fxq_node *y);

/* index.c */

/* `x` with the slices of `values` at those positions of an axis. */
fxq_node *put_along(aten *a, fxq_node *x, int axis, fxq_node *positions, fxq_node *values,
                    const char *reduction);

#endif
