/* The parts of the importer that plain operators do not need: names, bodies and sequences. */
#ifndef FXQ_IO_ONNX_STRUCTURE_H
#define FXQ_IO_ONNX_STRUCTURE_H

#include "io/compose.h"
#include "io/onnx/importer.h"

/* A tensor, or else a sequence of them. Sequences exist only while importing. */
typedef struct onnx_value {
    fxq_node *tensor;
    fxq_node **items;
    int count;
    fxq_dtype half; /* the type that the model gives these f32 values; f32 if it is no half */
    /* Or else a weight that has no node yet. find_value() never gives such a value. */
    const struct stored_tensor *deferred;
} onnx_value;

/* One for each output of a node or a body. */
typedef const onnx_value *const *value_list;

/* The names of a graph or of a call of a function. */
typedef struct frame {
    struct frame *outer; /* whose names a subgraph sees too */
    map values, initializers;
    const Onnx__Graph *graph; /* the model's, unless this is within a function */
    /* Within a function. */
    const Onnx__Function *function;
    const Onnx__Node *caller;
    const char *origin, *scope;
} frame;

/* Half precision is for storage only. */
static inline fxq_dtype computed_as(fxq_dtype dtype) {
    return dtypes[dtype].is_float && dtypes[dtype].size == 2 ? FXQ_F32 : dtype;
}

static inline const Onnx__Shape *shape_of(const Onnx__Value *value) {
    return value->type && value->type->tensor ? value->type->tensor->shape : NULL;
}

/* operators.c */

/* Lists the model's functions, and refuses it if any operator is missing. */
void survey_operators(importer *im, const Onnx__Model *model);
/* The row, or else the function, that implements the node. */
const onnx_op *find_operator(importer *im, const Onnx__Node *node, const Onnx__Function **function);
/* Refuses a version, of any domain, that the rows were not written for. */
int64_t standard_opset(importer *im, Onnx__Opset *const *opsets, size_t count, int64_t fallback);

/* origin.c */

/* A node without a name goes by its first output's. */
const char *label_of(const Onnx__Node *node);
const char *scope_of(importer *im, const Onnx__Node *node);

/* external.c */

/* Adds a constant of that type, whose elements are in another file. */
fxq_node *external_constant(importer *im, const char *path, const Onnx__Tensor *tensor,
                            const fxq_tensor *type);
/* Gives the offset of those elements. Always follow with input_close(). */
uint64_t open_external(importer *im, const Onnx__Tensor *tensor, const fxq_tensor *type,
                       input_file *file);

/* tensor.c */

bool is_external(const Onnx__Tensor *tensor);
/* Not yet checked. */
fxq_tensor declared_type(const Onnx__Tensor *tensor, fxq_dtype dtype);
/* Whether that many bytes are the elements of the type. */
bool check_stored_bytes(importer *im, const fxq_tensor *type, uint64_t bytes);
/* Whether elements that were left in the model's file lie inside it. Those of the calls with
 * `counts` must not add up to much more than the file, so that tensors cannot overlap to multiply
 * its size. */
bool check_place(importer *im, const Onnx__Place *place, bool counts);

/* quantized/stored.c */

/* If the current node only restates a weight that may be packed, gives it a deferred value. */
bool defer_stored(importer *im);
const onnx_value *deferred_value(importer *im, const struct stored_tensor *t);

/* node.c */

const onnx_value *tensor_value(importer *im, fxq_node *tensor);
fxq_node *only_tensor(importer *im, const onnx_value *value);
const onnx_value *find_value(importer *im, const char *name);
void name_value(importer *im, frame *f, const char *name, const onnx_value *value);
/* The half type of the current node's first input of floats, or else f32. */
fxq_dtype half_of_inputs(importer *im);
const onnx_value *optional_value(importer *im, int index);
const onnx_value *input_value(importer *im, int index);
void define_value(importer *im, size_t index, const onnx_value *value);

/* sizes.c */

sizes copy_sizes(importer *im, const fxq_tensor *list);
bool has_fixed_shape(const fxq_tensor *type);
/* 1 or 0. */
fxq_dim is_negative(importer *im, fxq_dim value);

/* body.c */

/* False, with an error, once the model has expanded too far. */
bool spend_work(importer *im, int64_t amount);
bool has_subgraph(const Onnx__Node *node);
Onnx__Attribute *find_attribute(Onnx__Attribute *const *list, size_t count, const char *name);
/* Both work in the current frame. */
void list_initializers(importer *im, const Onnx__Graph *graph);
value_list import_graph_nodes(importer *im, const Onnx__Graph *graph);
/* The graph in one of the current node's attributes. */
const Onnx__Graph *graph_attribute(importer *im, const char *name);
value_list import_subgraph(importer *im, const Onnx__Graph *graph, value_list inputs, size_t count);

/* squeeze.c */

/* If the current If only squeezes a free axis, and that may be kept, the value that has it. */
const onnx_value *unsqueezed_value(importer *im);

/* cases.c */

typedef value_list case_function(importer *im, const void *work);

/* Calls the function once for each outcome of its decide() calls, and joins the results. NULL with
 * no error if their ranks or dtypes differ. */
value_list import_cases(importer *im, case_function *function, const void *work,
                        size_t result_count);

/* Whether the current node is imported once for each case of an earlier one. */
bool is_within_case(const importer *im);

/* sequence.c */

/* Joins the tensors along a new axis. */
fxq_node *emit_stack(importer *im, fxq_node *const *items, int count, fxq_dim axis);

extern const onnx_op onnx_control_ops[], onnx_sequence_ops[], onnx_selection_ops[];

#endif
