/* What the parts of the archive reader share. The JSON is that of torch/_export/serde/schema.py,
 * where a union is an object with one key. jansson's accessors take NULL and wrong types, so most
 * damage shows as a missing value. */
#ifndef FXQ_IO_PT2_READER_H
#define FXQ_IO_PT2_READER_H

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
    const char *origin, *scope;
} reader;

/* The values of one graph: the program's, or one that a node calls. */
typedef struct frame {
    const json_t *graph;
    map values; /* from names to aten_value */
} frame;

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

bool archive_open(reader *r, const mapped_file *file);
void archive_close(reader *r);
/* False, with an error, once the weights are more than an archive of this size can justify. */
bool archive_count_weight(reader *r, size_t bytes);
/* Valid until the next call. */
const char *archive_storage(reader *r, const char *path, size_t *size);

/* sizes.c */

/* False, with no error, for an expression that has a symbol without a value or that no dimension
 * can hold. */
bool read_size(reader *r, const json_t *sym_int, fxq_dim *size);
/* Given that the expression equals `size`, finds the value of its one new symbol. Without a size,
 * it makes a free dimension if the expression is a new symbol and nothing more. */
void solve_size(reader *r, const json_t *sym_int, const fxq_dim *size);

/* weights.c */

aten_type read_type(reader *r, const json_t *meta);
fxq_node *read_weight(reader *r, const char *path);

/* values.c */

/* The name of a tensor or a symbolic number, and NULL for any other argument. */
const char *name_of(const json_t *argument);
aten_value read_value(reader *r, frame *f, const json_t *argument);
void define(reader *r, frame *f, const char *name, aten_value value);
/* The same for a node's result or an input, which may give a symbol its value. */
void define_result(reader *r, frame *f, const char *name, aten_value value);
/* The recorded type of a named value. A number has that of a scalar. */
const aten_type *recorded_type(reader *r, const frame *f, const char *name);

/* nodes.c */

void check_operators(reader *r, const json_t *graph);
void import_nodes(reader *r, frame *f);

#endif
