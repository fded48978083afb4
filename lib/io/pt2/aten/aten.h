/* Turns calls of PyTorch's ATen operators into nodes. It knows nothing of files: a front end
 * describes each call, with the types that PyTorch inferred for its results. */
#ifndef FXQ_IO_ATEN_H
#define FXQ_IO_ATEN_H

#include "base/map.h"
#include "io/build.h"

/* Where a tensor lay in memory when the model was traced, which decides whether operators such as
 * `reshape` gave a view or a copy. */
typedef struct aten_layout {
    bool known;
    const char *device;
    int64_t sizes[FXQ_MAX_RANK], strides[FXQ_MAX_RANK], offset;
} aten_layout;

typedef struct aten_type {
    fxq_tensor tensor;
    unsigned unknown_sizes; /* a bit for each axis whose size the front end cannot give */
    int torch_dtype;        /* any numbering; several may map to one dtype of ours */
    bool is_half;           /* float16, which is computed in f32 */
    bool is_complex;        /* `tensor` is then the type of each of the two parts */
    aten_layout layout;
} aten_type;

typedef struct aten_tensor aten_tensor;

typedef enum aten_kind {
    ATEN_NONE,
    ATEN_TENSOR, /* also a number that is known only at run time */
    ATEN_BOOL,
    ATEN_INT,
    ATEN_FLOAT,
    ATEN_COMPLEX, /* a number */
    ATEN_WORD,
    ATEN_LIST,
    ATEN_OTHER, /* a dtype, a device, or the like */
} aten_kind;

typedef struct aten_value {
    const char *name; /* as in the operator's schema */
    aten_kind kind;
    aten_tensor *tensor;
    fxq_dim integer;
    double real, imaginary;
    const char *word;
    const struct aten_value *items;
    int count;
    /* These are the front end's own. */
    const struct subclass *subclass; /* a weight of the kind ATEN_OTHER */
    uint64_t inputs;                 /* a bit for each of the first inputs that it depends on */
    unsigned squeezed_axes;          /* a bit for each that PyTorch has dropped if its size is 1 */
    bool has_margin;                 /* it compares sizes, of which `integer` is the first... */
    fxq_dim margin;                  /* ...and is true unless this is negative */
} aten_value;

/* Arguments are in the schema's order, and those with defaults may be absent. A call must live as
 * long as the tensors that come from it, since a view is made again after a write. */
typedef struct aten_call {
    const char *target; /* as in "aten.add.Tensor" */
    const aten_value *arguments;
    int argument_count;
    const aten_type *results; /* with lists flattened */
    int result_count;
} aten_call;

/* Start one as `aten a = {ctx, graph, {.ctx = ctx}}`, and free its arena at the end. */
typedef struct aten {
    fxq_context *ctx;
    fxq_graph *graph;
    arena arena;
    map rows, complex_rows;
    map packed;               /* block weights, by what they were made from */
    map streams;              /* for new_stream() */
    struct aten_frame *frame; /* the call that is being imported */
} aten;

bool aten_supports(aten *a, const char *target);

/* `weight` is the path of a tensor that outlives a run and so may not be written, or NULL. For a
 * complex type, the node has one more axis, which holds the two parts. */
aten_tensor *aten_wrap(aten *a, fxq_node *node, const aten_type *type, const char *weight);
/* Gives `result_count` tensors, or NULL after an error. */
aten_tensor **aten_apply(aten *a, const aten_call *call);
/* A matrix of torchao's, whose parameters are matrices too. NULL, and no error, for a form that the
 * graph does not hold as codes. */
fxq_node *aten_dequantize(aten *a, fxq_node *codes, fxq_node *scale, fxq_node *zero_point);
/* For the graph that has all its nodes and outputs: finds the layers that calls spell out. */
void aten_finish(aten *a);
/* The tensor's value after all the calls so far. */
fxq_node *aten_read(aten *a, aten_tensor *tensor);
/* The type of that value, or of each part of a complex one. */
const fxq_tensor *aten_read_type(aten *a, aten_tensor *tensor);
/* A complex tensor as a node whose last axis holds the two parts. */
fxq_node *aten_pairs(aten *a, const aten_value *value, fxq_dtype dtype);
/* A tensor or a number as a node. */
fxq_node *aten_node(aten *a, const aten_value *value, fxq_dtype dtype);
/* The error for a model that writes to that weight. */
void aten_refuse_state(aten *a, const char *weight);

#endif
