#include "base/map.h"

#include "base/checksum.h"

#include <string.h>

static map_entry *probe(const map *m, const char *key, uint64_t hash) {
    for (size_t i = hash;; i++) {
        map_entry *entry = &m->entries[i & (m->capacity - 1)];
        if (!entry->key || (entry->hash == hash && strcmp(entry->key, key) == 0))
            return entry;
    }
}

map_entry *map_find(const map *m, const char *key) {
    if (!m->count)
        return NULL;
    map_entry *entry = probe(m, key, checksum(key, strlen(key), 0));
    return entry->key ? entry : NULL;
}

bool map_reserve(map *m, arena *a, size_t count) {
    if (4 * count <= 3 * m->capacity)
        return true;
    map larger = {.count = m->count, .capacity = 16};
    while (4 * count > 3 * larger.capacity)
        larger.capacity *= 2;
    larger.entries = ARENA_NEW(a, map_entry, larger.capacity);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < m->capacity; i++)
        if (m->entries[i].key)
            *probe(&larger, m->entries[i].key, m->entries[i].hash) = m->entries[i];
    *m = larger;
    return true;
}

map_entry *map_insert(map *m, arena *a, const char *key) {
    if (!map_reserve(m, a, m->count + 1))
        return NULL;
    uint64_t hash = checksum(key, strlen(key), 0);
    map_entry *entry = probe(m, key, hash);
    if (!entry->key) {
        entry->key = arena_string(a, key);
        if (!entry->key)
            return NULL;
        entry->hash = hash;
        m->count++;
    }
    return entry;
}
