/* Unique names for nodes and constants, by torch.fx's rules. Start a set zeroed. */
#ifndef FXQ_IR_NAMES_H
#define FXQ_IR_NAMES_H

#include "base/map.h"

/* One name in a file can be passed on to any number of nodes, so they get only this much of it. */
enum { MOST_PASSED_BYTES = 4096 };
/* That many bytes at most, and no part of a UTF-8 character. */
size_t name_passed_length(const char *name);

/* Each run of bytes outside [0-9A-Za-z_] becomes "_"; the result is an identifier. */
char *name_clean(arena *a, const char *name);
/* "__add__" gives "add", and "MaxPool" gives "max_pool". */
char *name_from_target(arena *a, const char *target);

typedef struct name_set {
    map used; /* a name is taken while its pointer, the owner, is not NULL */
    map skip; /* taken name -> a later one in its series, which keeps repeated searches linear */
    map last; /* for nodes: base -> the last suffix given to it */
} name_set;

const char *node_name_new(name_set *names, arena *a, const char *candidate, void *owner);
/* Keeps a free identifier as it is, even a reserved word. */
const char *node_name_keep(name_set *names, arena *a, const char *name, void *owner);
/* "base.id", which needs no set: it is not an identifier, so no name from a set is like it. */
const char *name_with_id(arena *a, const char *base, size_t id);

/* Adds 1 to the suffix until the path is free. The result may be `path` itself. */
const char *path_find_free(name_set *names, arena *a, const char *path);
const char *path_take(name_set *names, arena *a, const char *path, void *owner);
void path_give_up(name_set *names, const char *path);

#endif
