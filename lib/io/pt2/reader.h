/* What the parts of the archive reader share. The JSON is that of torch/_export/serde/schema.py,
 * where a union is an object with one key. jansson's accessors take NULL and wrong types, so most
 * damage shows as a missing value. */
#ifndef FXQ_IO_PT2_READER_H
#define FXQ_IO_PT2_READER_H

#include "base/arith.h"
#include "io/compose.h"
#include "io/pt2/aten/aten.h"
#include "io/pt2/pt2.h"

#include <jansson.h>
#include <zip.h>

typedef struct archive {
    zip_t *zip;
    size_t size;
    uint64_t bytes_read, weight_bytes;
    const char *root, *model; /* the folder that holds everything; the program's name */
    json_t *program, *weights, *constants;
    /* The storage that was read last, since many weights may be views of one. */
    const char *storage_path;
    char *storage;
    size_t storage_bytes;
} archive;

typedef struct reader {
    fxq_context *ctx;
    fxq_graph *graph;
    arena *arena;
    aten aten;
    archive archive;
    map symbols;      /* from PyTorch's names to dimensions */
    map placeholders; /* from the names of weights in the graph to their paths */
    map weights;      /* from places in storages to nodes */
    map subclasses;   /* by the member that holds each */
    const char *origin, *scope;
    VEC(const char *) arguments;  /* the names of the caller's inputs, constant ones too */
    const json_t *argument_names; /* in forward()'s signature */
    uint64_t inputs_read;         /* by the node that is being imported: a bit for each argument */
    sizes branches;               /* for each that is being imported, 1 if it is taken and else 0 */
} reader;

/* The values of one graph: the program's, or one that a node calls. */
typedef struct frame {
    const json_t *graph;
    map values; /* from names to aten_value */
} frame;

/* A weight that is a tensor subclass. */
typedef struct subclass {
    const char *class_name, *path;
    map tensors; /* from its attributes' names to nodes */
} subclass;

#define DAMAGED(r, ...) (error_set((r)->ctx, FXQ_ERROR_FORMAT, __VA_ARGS__), NULL)

static inline const json_t *member(const json_t *object, const char *key) {
    return json_object_get(object, key);
}

static inline const char *string_member(const json_t *object, const char *key) {
    return or_empty(json_string_value(member(object, key)));
}

/* A union's tag, which is empty for anything else. */
static inline const char *tag_of(const json_t *choice) {
    return or_empty(json_object_iter_key(json_object_iter((json_t *)choice)));
}

/* archive.c */

bool archive_open(reader *r, const input_file *file);
void archive_close(reader *r);
/* False, with an error, once the weights are more than an archive of this size can justify. */
bool archive_count_weight(reader *r, size_t bytes);
/* Valid until the next call. */
const char *archive_storage(reader *r, const char *path, size_t *size);
/* Reads from that member, a torch.save() file, as if it were the archive, within the same limits.
 * Always follow with archive_leave(). */
bool archive_enter(reader *r, const char *path, archive *outer);
void archive_leave(reader *r, const archive *outer);

/* sizes.c */

/* False, with no error, for an expression that has a symbol without a value or that no dimension
 * can hold. */
bool read_size(reader *r, const json_t *sym_int, fxq_dim *size);
/* Given that the expression equals `size`, finds the value of its one new symbol. Without a size,
 * it makes a free dimension if the expression is a new symbol and nothing more. */
void solve_size(reader *r, const json_t *sym_int, const fxq_dim *size);

/* weights.c */

aten_type read_type(reader *r, const json_t *meta);
/* A scalar's, from a supported dtype's number in the program. */
aten_type type_of_dtype(int torch_dtype);
/* For a complex type, the real one with a last axis for the two parts. Any other stays. */
aten_type as_stored(aten_type type);
/* A constant for that view of a storage. */
fxq_node *load_view(reader *r, const char *path, const char *storage_path, const aten_type *type);
/* Gives a node, or else sets `pickled`. */
fxq_node *read_weight(reader *r, const char *path, const subclass **pickled);

/* subclass.c */

const subclass *read_subclass(reader *r, const char *path, const char *member_path);
/* An operator's arguments, with a plain tensor for each subclass, or else an error. */
aten_value without_subclasses(reader *r, const char *target, aten_value arguments);

/* values.c */

/* The name of a tensor or a symbolic number, and NULL for any other argument. */
const char *name_of(const json_t *argument);
aten_value read_value(reader *r, frame *f, const json_t *argument);
void define(reader *r, frame *f, const char *name, aten_value value);
/* The same for a node's result or an input, which may give a symbol its value. */
void define_result(reader *r, frame *f, const char *name, aten_value value);
/* The result of an access_subclass_inner_tensor. */
aten_value inner_tensor(reader *r, frame *f, aten_value arguments, const char *result);
/* The recorded type of a named value. A number has that of a scalar. */
const aten_type *recorded_type(reader *r, const frame *f, const char *name);

/* terms.c */

/* A number or a truth, as a size if it can be and otherwise as a scalar node. A size is true unless
 * it is negative, as a check's margin is. */
typedef struct term {
    fxq_dim size;
    fxq_node *node;
    bool is_truth;
} term;

enum { TAKES_TRUTHS = 1, TAKES_BITS = 2, GIVES_TRUTH = 4, SWAPS = 8, NEGATES = 16, FLOORS = 32 };

typedef struct term_operator {
    const char *symbol;
    const char *name; /* in Python's module `operator`, for those that give a truth */
    int precedence;   /* 0 for a function */
    unsigned flags;
    fxq_dim (*on_sizes)(reader *r, fxq_dim a, fxq_dim b);
    const char *op;
} term_operator;

/* Ends with a zeroed row. A symbol comes before those that it starts with. */
extern const term_operator term_operators[];

const term_operator *term_operator_for(const char *symbol);
term integer_term(fxq_dim size);
term number_of(reader *r, term t);
term truth_of(reader *r, term t);
term negated(reader *r, term t);
term combined(reader *r, const term_operator *op, term left, term right);
fxq_node *node_of_term(reader *r, term t, fxq_dtype dtype);

/* guards.c */

typedef struct guard {
    term value;
    const char *text; /* with the inputs by their names */
    uint64_t inputs;  /* that it mentions... */
    sizes got;        /* ...and their sizes */
} guard;

/* False, perhaps with no error, for code that is not understood. */
bool read_guard(reader *r, const frame *f, const char *code, guard *g);

/* checks.c */

/* That `size`, which the message calls `what`, has this relation to `bound`. */
void check_size(reader *r, const char *what, fxq_dim size, const char *relation, fxq_dim bound);
/* The ranges of their sizes, and the guards. */
void check_user_inputs(reader *r, const frame *f);
/* Where a model asserts that a size from data equals another, PyTorch records that other in its
 * place, and goes on with it. `axis` is -1 for an integer. */
void check_recorded_size(reader *r, const char *name, int axis, const json_t *recorded,
                         fxq_dim actual);
/* Gives the result a margin if the call compares sizes, or joins such comparisons. */
void note_margin(reader *r, const char *target, aten_value arguments, aten_value *result);
void add_assertion(reader *r, aten_value arguments);
void constrain_number(reader *r, aten_value arguments);
void constrain_size(reader *r, aten_value arguments);

/* squeezed.c */

/* Gives a call's first result its `squeezed_axes`, and checks those that change the call's meaning.
 */
void follow_squeezed_axes(reader *r, const char *target, aten_value arguments, aten_value *result);

/* nodes.c */

void check_operators(reader *r, const json_t *graph);
void import_nodes(reader *r, frame *f);

#endif
