/* Unique names for nodes and constants, by torch.fx's rules. Start both structs zeroed. */
#ifndef FXQ_IR_NAMES_H
#define FXQ_IR_NAMES_H

#include "base/map.h"

/* Each run of bytes outside [0-9A-Za-z_] becomes "_"; the result is an identifier. */
char *name_clean(arena *a, const char *name);
/* "__add__" gives "add", and "MaxPool" gives "max_pool". */
char *name_from_target(arena *a, const char *target);

typedef struct node_names {
    map used;
    map last; /* base -> the last suffix given to it */
} node_names;

const char *node_name_new(node_names *names, arena *a, const char *candidate);
/* Keeps a free identifier as it is, even a reserved word. */
const char *node_name_keep(node_names *names, arena *a, const char *name);

typedef struct path_names {
    map owners; /* a path is taken while its pointer is not NULL */
    map resume; /* requested path -> the answer it last got, which keeps repeats linear */
} path_names;

/* Adds 1 to the suffix until the path is free, and gives it to `owner`. */
const char *path_take(path_names *names, arena *a, const char *path, void *owner);
void path_give_up(path_names *names, const char *path);

#endif
