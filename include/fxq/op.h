/* Asking about ops, and adding your own. docs/ops.md lists the built-in ones. */
#ifndef FXQ_OP_H
#define FXQ_OP_H

#include <fxq/graph.h>

FXQ_BEGIN_DECLS

/* What comes before the last dot of a custom op's name, "fxq" for a built-in op, or NULL if there
 * is no such op. */
FXQ_API const char *fxq_op_namespace(fxq_context *ctx, const char *op);
/* Whether it has an argument or a literal of that name. */
FXQ_API bool fxq_op_has_arg(fxq_context *ctx, const char *op, const char *name);

/* Borrowed for the length of a callback. */
typedef struct fxq_op_call {
    size_t size;
    void *user;
    int arg_count;
    const fxq_tensor *const *args; /* NULL for one that is absent */
    const fxq_literal *literals;   /* in the order of the definition */
    fxq_tensor *results;
    const void *internal;
} fxq_op_call;

/* Arithmetic on sizes for `infer`, which may be given symbols. */
FXQ_API fxq_dim fxq_op_call_dim(const fxq_op_call *call, fxq_dim_op op, fxq_dim a, fxq_dim b);

/* Declares that an op is a layer: each channel of its result is a sum of input values times
 * weights, plus a bias, and nothing more. The quantizer then treats it as it does a convolution.
 * Its input, weight, bias and result are f32, and the input has the result's rank. */
typedef struct fxq_layer_def {
    size_t size;
    const char *input, *weight, *bias; /* names of arguments; `bias` is NULL if there is none */
    const char *groups; /* the integer literal that counts groups of channels; NULL for one group */
    int channel_axis;   /* in the input and in the result: 1, or -1 for the last */
    /* 0 for a weight of [outputs, inputs / groups, ...], and 1 for [inputs, outputs / groups, ...]
     */
    int weight_output_axis;
} fxq_layer_def;

/* An op is a pure function. Both callbacks return NULL, or else what is wrong, which is copied at
 * once. Sessions call them from their own threads, at the same time. */
typedef struct fxq_op_def {
    size_t size;
    const char *name; /* with a namespace, as in "acme.swish" */
    /* As in "x, weight, bias?": up to 12, of any type; "?" marks an optional one. In "x, x_scale,
     * x_zero_point, y_scale, y_zero_point", the names say that `x` and the result are codes. */
    const char *args;
    /* Up to 6, with their defaults. A list's default is empty. A word's `word` lists the choices,
     * as in "floor, nearest", and the first is the default. */
    const fxq_literal *literals;
    int literal_count;
    int tuple_size; /* 0 for a single tensor, or 2 to 8 */
    void *user;
    /* Sets the results' types. Runs when a node is made, and again when the inputs' sizes change.
     */
    const char *(*infer)(const fxq_op_call *call);
    /* Fills in the results' elements. */
    const char *(*eval)(const fxq_op_call *call);
    const fxq_layer_def *layer; /* NULL unless the op is a layer */
} fxq_op_def;

/* Copies the definition. The context's graphs, rules and files can then use the op by name. */
FXQ_API fxq_status fxq_register_op(fxq_context *ctx, const fxq_op_def *def);

FXQ_END_DECLS
#endif
