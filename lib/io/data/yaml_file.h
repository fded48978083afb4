/* A YAML file as a tree that is safe to walk: its size and depth are bounded, and so is the work
 * that its aliases can cause. Messages start with the path and the line. */
#ifndef FXQ_IO_DATA_YAML_FILE_H
#define FXQ_IO_DATA_YAML_FILE_H

#include "base/arena.h"

#include <yaml.h>

typedef struct yaml_file {
    arena *arena;
    const char *path;
    yaml_document_t document;
    const yaml_node_t *root; /* NULL if the file is empty */
    int *uses;               /* of each node; aliases make it more than one */
    int64_t budget;
} yaml_file;

typedef struct yaml_pair {
    const char *key;
    const yaml_node_t *key_node, *value;
} yaml_pair;

typedef VEC(yaml_pair) yaml_pairs;

/* Always follow with yaml_file_close(). Strings that are read from it live in the arena. */
bool yaml_file_open(arena *a, const char *path, yaml_file *file);
/* The same for text in memory, which messages call `name`. */
bool yaml_text_open(arena *a, const char *name, const char *yaml, yaml_file *file);
void yaml_file_close(yaml_file *file);

/* As in "fxq.yaml:12". */
const char *yaml_place(yaml_file *file, const yaml_node_t *node);
/* Sets the error, with the node's place before it. */
PRINTF_LIKE(3) void yaml_refuse(yaml_file *file, const yaml_node_t *node, const char *format, ...);

bool yaml_is_null(const yaml_node_t *node);
bool yaml_is_aliased(const yaml_file *file, const yaml_node_t *node);
/* NULL, with an error, unless the node is a scalar. */
const char *yaml_scalar(yaml_file *file, const yaml_node_t *node);
/* NULL past a sequence's last item, and after an error. */
const yaml_node_t *yaml_item(yaml_file *file, const yaml_node_t *sequence, size_t index);
/* A mapping's own pairs, then those that its merge keys add. A null has none. With `are_names`,
 * keys come in lower case and with dashes for underscores. A repeated key is an error. */
yaml_pairs yaml_mapping(yaml_file *file, const yaml_node_t *node, bool are_names);

#endif
