/* A hash map from strings, living in an arena. Start one zeroed. */
#ifndef FXQ_BASE_MAP_H
#define FXQ_BASE_MAP_H

#include "base/arena.h"

typedef struct map_entry {
    const char *key; /* the map's own copy */
    uint64_t hash;
    union {
        void *pointer;
        int64_t number;
    };
} map_entry;

typedef struct map {
    map_entry *entries; /* in an order that differs from run to run */
    size_t count, capacity;
    uint64_t secret[2];
} map;

/* An entry is valid until the next insertion. */
map_entry *map_find(const map *m, const char *key);
/* Finds the entry, or adds it with a zero value. */
map_entry *map_insert(map *m, arena *a, const char *key);

/* Makes room for that many keys in all. */
bool map_reserve(map *m, arena *a, size_t count);

/* NULL when the key is absent. */
static inline void *map_pointer(const map *m, const char *key) {
    const map_entry *entry = map_find(m, key);
    return entry ? entry->pointer : NULL;
}

#endif
