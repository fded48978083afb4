/* The ONNX exporter's state, and the vocabulary in which its ops are written. A value is the name
 * of an ONNX tensor, or "" for one that is absent. After an error every helper gives "", so an op
 * needs few checks. Nodes that turn out to be unused are dropped at the end. */
#ifndef FXQ_IO_ONNX_EXPORTER_H
#define FXQ_IO_ONNX_EXPORTER_H

#include "base/arith.h"
#include "base/map.h"
#include "base/os/file.h"
#include "io/onnx/quantized/quantized.h"

#include <fxq/encoding.h>

typedef struct exporter exporter;
typedef const char *value;

/* An op has a spelling or a function. The first row that suits a node is used. */
typedef struct export_row {
    const char *op;
    const char *spelling;         /* as for spell(), on the node's arguments */
    value (*write)(exporter *ex); /* gives the result, or a tuple's first item */
    bool (*when)(const fxq_node *n);
    bool widens; /* ONNX or its runtimes lack narrow integers, so the spelling is used on wider ones
                  */
    unsigned in_f32; /* a bit for each float type that runtimes lack it in */
    int opset;       /* if it needs a later one than usual */
} export_row;

/* Each ends with a NULL op. */
extern const export_row export_plain_ops[], export_shape_ops[], export_layer_ops[],
    export_attention_ops[], export_signal_ops[], export_quantized_ops[], export_runtime_ops[],
    export_block_ops[], export_loop_ops[];

enum { MOST_ITEMS = 8 };
/* A protocol buffer holds less than 2 GB, and some readers want a little room. */
enum { MOST_MESSAGE_BYTES = 2000000000 };

typedef struct node_values {
    value items[MOST_ITEMS];
} node_values;

struct exporter {
    fxq_context *ctx;
    fxq_graph *graph; /* a copy, in which ops may fold constants */
    arena arena;
    int opset;
    bool uses_runtime_operators; /* of the domain com.microsoft */
    VEC(Onnx__Node *) nodes;
    VEC(Onnx__Tensor *) initializers;
    node_values *values; /* by node id */
    map value_names, node_names;
    map shared;        /* small constants and computed sizes, by their text */
    map extents;       /* the text of a size, to a node that has an axis of that size */
    fxq_node *node;    /* the one being written */
    fxq_dtype numbers; /* the type of a spelling's numbers; at first that of the node's result */
    struct implicit_ranges *implicit; /* NULL, unless ranges take the place of conversions */
};

#define REFUSED(ex, ...) (error_set((ex)->ctx, FXQ_ERROR_UNSUPPORTED, __VA_ARGS__), "")

/* model.c */

/* `limit` is the size from which weights go into a file of their own. */
void onnx_export(const fxq_graph *graph, const char *path, size_t limit);
/* With `implicit`, the path is a folder. */
void export_as(const fxq_graph *graph, const char *path, size_t limit,
               struct implicit_ranges *implicit);
/* NULL if the op cannot be written. `n` may be NULL, for any row of the op. */
const export_row *export_row_for(const char *op, const fxq_node *n);
void write_node(exporter *ex, fxq_node *n);
Onnx__Value *describe(exporter *ex, const char *name, const fxq_tensor *t);

/* branch.c */

/* Writes the nodes that the outputs need, each in the branch that it belongs to. */
void write_nodes(exporter *ex);
/* The nodes that are added between these two make a subgraph. `around` is what the first gave. */
exporter open_subgraph(exporter *ex);
Onnx__Graph *close_subgraph(exporter *ex, const exporter *around, const char *name,
                            Onnx__Value **outputs, size_t count);
/* As an attribute of the last node. */
void add_subgraph(exporter *ex, const char *name, Onnx__Graph *graph);

/* The current node's value, less those of the axes whose sizes are 1 when the model runs. */
value squeezed_value(exporter *ex, unsigned axes);

/* loop.c */

typedef void body_writer(const void *work);
/* `end` is the loop's `repeat`. */
void write_loop(exporter *ex, fxq_node *end, body_writer *write, const void *work);

/* file.c */

enum { MODEL_FILES = 2 }; /* the weights, if they are apart, and the model */

/* Writes into zeroed files, and leaves them for output_close_all(). */
void stage_model(exporter *ex, Onnx__Model *model, const char *path, size_t limit,
                 output_file files[MODEL_FILES]);
void write_model(exporter *ex, Onnx__Model *model, const char *path, size_t limit);

/* implicit.c */

void drop_conversions(exporter *ex);
/* The maps are from a value to its name in the file, and of the names that the file has. */
void name_ranges(exporter *ex, const map *renamed, const map *read);
void write_implicit(exporter *ex, Onnx__Model *model, const char *folder, size_t limit);

/* values.c */

/* Reserves the name, or one like it. */
char *unique_name(exporter *ex, map *taken, const char *name);
value value_of(exporter *ex, const fxq_node *n);
value arg_value(exporter *ex, int index);
/* The elements must last until the file is written. */
value add_initializer(exporter *ex, const char *name, const fxq_tensor *t);
value scalar_value(exporter *ex, fxq_dtype dtype, double number);
value integers_value(exporter *ex, const int64_t *numbers, int count);
value cast_value(exporter *ex, value x, fxq_dtype dtype);

/* Gives its first output. */
value add_node(exporter *ex, const char *op, const value *inputs, int count);
/* These two add to the last node. A literal that is "true" or "false" becomes 1 or 0. */
value add_output(exporter *ex);
Onnx__Attribute *add_attribute(exporter *ex, fxq_literal literal);

/* Of the node, with defaults. */
fxq_literal literal_of(const fxq_node *n, const char *name);
int64_t integer_of(const fxq_node *n, const char *name);
bool word_is(const fxq_node *n, const char *name, const char *word);
#define FLAG_OF(n, name) word_is((n), (name), "true")
/* NULL past the last. */
fxq_node *arg_of(const fxq_node *n, int index);

/* spell.c */

/* Adds the nodes of an expression such as "Mul(a, HardSigmoid(a, alpha=0.25, beta=$beta))".
 *
 *   a, b, c...   the values given
 *   _            an absent input
 *   2, [0, -1]   a scalar of type `ex->numbers`; an s64 vector
 *   $name        a literal of the node; as an input, such a scalar or vector */
PRINTF_LIKE(4) value spell(exporter *ex, const value *values, int count, const char *format, ...);
#define VALUES(...) ARRAY_OF(const value, __VA_ARGS__)

/* sizes.c */

char *size_formula(exporter *ex, fxq_dim size);
/* A free dimension's name, or else the size's text. */
char *size_name(exporter *ex, fxq_dim size);
/* Lets later sizes be read from the node's shape. */
void note_extents(exporter *ex, const fxq_node *n);
/* The value is an s64 vector of one element. */
void remember_size(exporter *ex, fxq_dim size, value known);
bool is_input_extent(exporter *ex, fxq_dim size);
bool are_constant(const fxq_dim *dims, int count);
/* An s64 vector. */
value sizes_value(exporter *ex, const fxq_dim *dims, int count);
value scalar_size(exporter *ex, fxq_dim size);

/* nearest.c */

/* Whether ONNX's Resize may differ from the current resize_nearest. */
bool picks_other_pixels(exporter *ex);
value gather_pixels(exporter *ex);

/* prepare.c */

void prepare_for_export(exporter *ex);

/* saturation.c */

void avoid_saturation(exporter *ex);

/* quantized.c */

/* The codes that a quantize or quantize_native gives or that a dequantize reads, with their
 * parameters. All zeros for any other node, or none. */
fxq_operand converted_codes(const fxq_node *n);

static inline bool has_8_bit_type(fxq_operand q) {
    return q.encoding.dtype == FXQ_U8 || q.encoding.dtype == FXQ_S8;
}

/* The node, if it dequantizes 8-bit constants as DequantizeLinear can; otherwise NULL. */
const fxq_node *stored_codes(const fxq_node *d);
/* A conv's input with zeros around it, by ONNX's `pads` for the given axes. */
value zero_padded(exporter *ex, const fxq_node *x, value pads, value axes);
/* `x`, the current layer's input, in a form that keeps a float layer in float. */
value layer_input(exporter *ex, value x);
/* The current conv's or linear's weight; transposed for MatMul if that is asked for. */
value layer_weight(exporter *ex, bool transpose);

#endif
