/* The ONNX importer's state, and the vocabulary in which its operators are written. It builds
 * through the public API alone. After an error every helper gives NULL, zero or an empty list, so
 * an operator needs few checks. */
#ifndef FXQ_IO_ONNX_IMPORTER_H
#define FXQ_IO_ONNX_IMPORTER_H

#include "base/arith.h"
#include "base/map.h"
#include "base/os/input.h"
#include "io/build.h"
#include "onnx.pb-c.h"

#include <fxq/graph.h>

typedef struct importer importer;

typedef struct onnx_op {
    const char *name;
    fxq_node *(*import)(importer *im); /* gives output 0 */
    const char *target;                /* the fxq op, for a function that serves several rows */
    const char *ignored;               /* attributes, between spaces, that change no result */
    const char *domain;                /* NULL for the standard one */
    /* Its inputs are not made into nodes beforehand (see quantized/stored.h), and it sets `half`.
     */
    bool reads_stored;
} onnx_op;

/* Tables of rows, as in ops/tables.h. Ends with NULL. */
extern const onnx_op *const onnx_quantized_tables[];
/* Branches, loops, sequences, and the operators whose sizes depend on data. */
extern const onnx_op *const onnx_structure_tables[];

struct importer {
    fxq_context *ctx;
    fxq_graph *graph;
    arena arena;
    const char *path;
    const input_file *file;
    uint64_t bytes_fetched; /* of the elements that were left in the file */
    int64_t opset;
    map functions;                  /* by domain, name and overload */
    map constants, sizes_read;      /* what has been made already for a message or a node */
    map signed_sizes;               /* the symbols read from data that may be negative */
    map squeezed_outputs;           /* by name: the axes that a run drops where they are 1 */
    struct blocked_layout *blocked; /* NULL until an operator of fused/blocked.c */
    int64_t work_left;              /* bounds what functions, loops and cases may expand to */
    int64_t work_counted;     /* the nodes and memory that had been made at the last spending */
    map external_bytes;       /* by file: what has been copied from it */
    bool has_block_operators; /* ONNX Runtime's, whose weights may come through other nodes */
    const char *odd_pin;      /* an input whose pin gives a named size a second value */
    map streams;              /* for new_stream() */
    const struct loop_nest *loops;
    int depth, unrolled_loops; /* around the node */
    struct frame *frame;
    struct cases *cases;
    /* The node being imported. */
    const Onnx__Node *node;
    const onnx_op *row;
    const char *origin, *scope;
    bool *attribute_was_read;
    bool narrows_f64;
    /* Halves are computed as f32. This is the type that the node's f32 results have in the model.
     * It starts as that of its inputs. */
    fxq_dtype half;
};

fxq_graph *onnx_import(fxq_context *ctx, const char *path, const input_file *file,
                       const fxq_input_shape *shapes, int shape_count);
/* Takes over the graph, which may be NULL. */
fxq_graph *pin_owned(fxq_graph *graph, const fxq_input_shape *shapes, int count);

/* tensor.c */

/* ONNX's number for each dtype. */
extern const int32_t onnx_element_types[DTYPE_COUNT];
/* And for the integers that have no dtype. */
enum { ONNX_UINT4 = 21, ONNX_INT4, ONNX_UINT2 = 25, ONNX_INT2 };

/* The end of a message that refuses strings. */
#define NO_STRINGS                                                                                 \
    "fxq has no strings. If they are class labels or categories, fit the model on integers, such " \
    "as those of scikit-learn's LabelEncoder"

fxq_dtype onnx_dtype(importer *im, int64_t element_type);
fxq_node *onnx_constant(importer *im, const char *path, const Onnx__Tensor *tensor);

/* node.c: reading the current node */

fxq_node *value_named(importer *im, const char *name);
void define_output(importer *im, size_t index, fxq_node *value);
fxq_node *optional_input(importer *im, int index);
fxq_node *input(importer *im, int index);
/* As in the model, where the node that input() gives for a half is f32. */
fxq_dtype declared_dtype(importer *im, int index);

const Onnx__Attribute *attribute(importer *im, const char *name);
int64_t int_attribute(importer *im, const char *name, int64_t fallback);
float float_attribute(importer *im, const char *name, float fallback);
const char *word_attribute(importer *im, const char *name, const char *fallback);

/* Many lists moved from an attribute to an input between opsets. `index` may be -1. */
sizes list_argument(importer *im, const char *name, int index);
/* The same for a list of any length. `room` may be used to hold the result's elements. */
fxq_tensor long_list_argument(importer *im, const char *name, int index, sizes *room);
/* False if it is absent, or if it is an input that is not a constant scalar. */
bool scalar_argument(importer *im, const char *name, int index, double *value);

/* sizes.c */

/* The elements of a short integer tensor. Those that depend on data are symbols of any sign. */
sizes known_sizes(importer *im, const fxq_node *value);
/* The same for elements that must not be negative. */
sizes known_extents(importer *im, const fxq_node *value);
/* What a Reshape's list means, with its 0 and -1 worked out. */
sizes resolve_reshape(importer *im, const fxq_tensor *x, sizes to, bool copies_zeros);

/* squeeze.c */

/* A bit for each axis that a Squeeze without `axes` removes. It may decide() the free ones. */
unsigned axes_of_size_one(importer *im, const fxq_tensor *x);

/* cases.c */

/* A constant below `count` for a value that may be known only at run time. The node is then
 * imported once for each. A case that fails as invalid becomes an error of the runs that reach it.
 */
int decide(importer *im, fxq_dim value, int count);
/* Checks it against the rank and makes it non-negative, deciding it if need be. */
int decide_axis(importer *im, fxq_dim axis, int rank);
#undef axis_of
#define axis_of decide_axis

#endif
