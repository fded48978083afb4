/* The op descriptor. Ops are pure: no strides, aliasing or implicit promotion. */
#ifndef FXQ_IR_OP_H
#define FXQ_IR_OP_H

#include "base/tensor.h"
#include "ir/op/field.h"

#include <fxq/encoding.h>
#include <stdatomic.h>

enum { MAX_PARAMS = 12, MAX_RESULTS = 8, MOST_CUSTOM_LITERALS = 6 };

enum {
    T_F32 = 1 << FXQ_F32,
    T_U8 = 1 << FXQ_U8,
    T_S8 = 1 << FXQ_S8,
    T_S32 = 1 << FXQ_S32,
    T_BOOL = 1 << FXQ_BOOL,
    T_FLOAT = T_F32 | 1 << FXQ_F64 | 1 << FXQ_F16 | 1 << FXQ_BF16,
    T_INDEX = T_S32 | 1 << FXQ_S64,
    T_ANY = (1 << DTYPE_COUNT) - 1,
    T_NUMBER = T_ANY & ~T_BOOL,
};

/* ops/operand.h reads these to find a quantized operand's scale and zero point. */
typedef enum param_kind {
    PARAM_OPERAND,
    PARAM_SCALE,        /* of the operand before it */
    PARAM_RESULT_SCALE, /* of the result */
    PARAM_ZERO_POINT,   /* follows either scale */
} param_kind;

/* Its members are narrow, since there are over a thousand of these. */
typedef struct param {
    const char *name;
    uint32_t dtypes;
    uint8_t min_rank;
    bool optional;
    uint8_t kind; /* a param_kind */
    /* For a scale: the type and range of the codes, and the axis of a vector of scales, from the
     * op's literals. NULL for every code of their type, and axis 0. */
    fxq_encoding (*describe)(const void *attrs, const fxq_tensor *codes);
} param;

enum {
    OP_VARIADIC = 1 << 0,    /* the one parameter repeats */
    OP_COMMUTATIVE = 1 << 1, /* in its two arguments */
    OP_ELEMENTWISE = 1 << 2, /* with broadcasting; the result may overwrite an argument */
    OP_VIEW = 1 << 3,        /* the result has the first argument's bytes */
    OP_MOVES_DATA = 1 << 4,  /* each result element is a copy from a data argument */
    OP_ANY_LAYOUT = 1 << 5,  /* keeps the rank, and singles out axes only through axis fields */
    OP_CHEAP = 1 << 6,       /* a rule may match it even when it has other users */
    OP_KEEP = 1 << 7,        /* never folded, even on constants */
    OP_WINDOWED = 1 << 8,    /* has layer_attrs, and spatial axes */
    OP_CUSTOM = 1 << 9,      /* comes from fxq_register_op() */
    /* Gives symbols their values as it runs, and has read_attrs. Those who use the symbols have no
     * edge to it, so nothing may be moved across it. */
    OP_DEFINES_SIZES = 1 << 14,
    OP_CHOOSES = 1 << 15,      /* has choose_attrs, and needs only the argument at their index */
    OP_CHECKS = 1 << 16,       /* has check_attrs, and runs although nothing reads it */
    OP_UNREGISTERED = 1 << 17, /* stands in for a custom op: see unregistered.h */
};

typedef struct fxq_op fxq_op;

/* What inference, evaluation and kernels see. Absent arguments are NULL. */
typedef struct op_call {
    const fxq_op *op;
    fxq_context *ctx;
    dim_table *dims;
    int count;
    const fxq_tensor *const *in;
    const void *attrs;
    fxq_tensor *out;
    atomic_bool *lost_nan; /* set by report_lost_nan(); NULL if nobody asks */
} op_call;

/* For an op or a kernel, on any thread, that had to give NaN an ordinary code, or to leave a value
 * out of a dynamic range. */
static inline void report_lost_nan(const op_call *c) {
    if (c->lost_nan)
        atomic_store_explicit(c->lost_nan, true, memory_order_relaxed);
}

typedef struct layer_axes {
    int channels; /* the axis, in the input and in the result */
    int64_t groups;
} layer_axes;

enum { NO_BIAS = -1 };

/* Describes a *layer*: an op whose every output channel is a sum of input values times weights,
 * plus a bias. Passes read it through ops/layer.h, and name no layer op. */
typedef struct layer_def {
    /* Argument positions; the last may be NO_BIAS. A lowered op does not count its scales and zero
     * points. */
    int input, weight, bias;
    /* 0 for a weight of [outputs, inputs / groups, taps...], and 1 for [inputs, outputs / groups,
     * taps...]. */
    int output_axis;
    layer_axes (*axes)(const fxq_op *op, const void *attrs, int rank);
    /* The share of the result's pixels to which that tap adds an input pixel, rather than padding
     * or nothing. `pixels` is the mean number in an input image, for free sizes. NULL means 1. */
    double (*tap_share)(const op_call *c, double pixels, int64_t tap);
    const fxq_op *int8; /* the op that lowering turns it into; NULL if it computes in float */
    bool is_lowered;    /* an int8 or fused form, which may also add a residual and an activation */
} layer_def;

struct fxq_op {
    const char *name;
    const param *params; /* ends with a NULL name, as do the fields */
    const field *fields;
    size_t attrs_size;
    int tuple_size; /* 0 for a plain tensor */
    unsigned traits;
    /* Runs on symbolic sizes when a node is made, and again on concrete ones before it runs. */
    bool (*infer)(const op_call *c);
    /* The definition of the op. Never called for an empty result. Reports bad data to c->ctx. */
    void (*eval)(const op_call *c);
    /* Multiply-adds for each element of the result; NULL for none. */
    int64_t (*macs_per_element)(const op_call *c);
    /* The same for an op whose work is not multiply-adds, and can far exceed its tensors' sizes. */
    int64_t (*steps_per_element)(const op_call *c);
    const void *detail;     /* for families that share the functions above */
    const layer_def *layer; /* NULL unless the op is a layer */
};

#define PARAMS(...)             \
    .params = (const param[]) { \
        __VA_ARGS__, {          \
            0                   \
        }                       \
    }
#define ATTRS(type, ...)                                    \
    .attrs_size = sizeof(type), .fields = (const field[]) { \
        __VA_ARGS__, {                                      \
            0                                               \
        }                                                   \
    }

/* Reads one tensor of a tuple. It has no functions: the graph and the binding resolve it. */
typedef struct getitem_attrs {
    int64_t index;
} getitem_attrs;
extern const fxq_op op_getitem;

typedef struct read_attrs {
    int_list sizes;
    int64_t first; /* the element that the first symbol takes */
} read_attrs;

typedef struct choose_attrs {
    fxq_dim index;
    int_list shape;
} choose_attrs;

typedef struct check_attrs {
    fxq_dim margin; /* it holds unless this is negative */
    int_list when;  /* it applies unless one of these is zero */
    int_list got;   /* for the message */
    char message[FIELD_TEXT_BYTES];
} check_attrs;

/* Every op, with NULL at the end. Defined beside the ops. */
extern const fxq_op *const all_ops[];

/* Among the built-in ops and those of the context. */
const fxq_op *op_find(const fxq_context *ctx, const char *name);
/* Whether a caller may give it to an op or an observer: it is like "namespace.name". */
bool is_custom_name(arena *a, const char *name);
/* -1 if there is none of that name. */
int op_param_index(const fxq_op *op, const char *name);
int op_param_count(const fxq_op *op);
int op_result_count(const fxq_op *op);
/* For OP_MOVES_DATA: whether the argument holds data, as opposed to indices or a condition. */
bool op_arg_is_data(const fxq_op *op, int index);
int64_t op_macs(const op_call *c);
/* A rough bound on what its eval does: elements read and written, and steps in between. */
int64_t op_work(const op_call *c);

/* Checks the arguments against the parameters, infers, and checks the results. */
bool op_infer(const op_call *c);
/* Does nothing for an empty result. */
void op_eval(const op_call *c);

#define REFUSE(c, ...) FAIL((c)->ctx, FXQ_ERROR_INVALID, __VA_ARGS__)

bool is_concrete(const fxq_tensor *type);
void type_print(text *out, const dim_table *dims, const fxq_tensor *type);
/* Checks a type that may be symbolic. */
bool type_check(const dim_table *dims, const fxq_tensor *type);

#endif
