#include "base/map.h"

#include "base/checksum.h"
#include "base/os/system.h"
#include "base/text/text.h"

#include <string.h>

/* A large graph's names come in numbered series. A key's last two digits are added to the hash of
 * the rest, so a series fills neighbouring slots and costs few cache misses. Probing then has to
 * step over a whole hundred; an odd step reaches every slot. */
enum { PROBE_STEP = 101 };

/* Whoever wrote a file cannot know the time or the address, and so cannot choose names that
 * collide. That needs no better source of chance, and this one cannot fail or wait. */
static void choose_secret(map *m) {
    uint64_t seen[] = {(uintptr_t)m->entries, (uint64_t)clock_ticks()};
    for (size_t i = 0; i < COUNT_OF(m->secret); i++)
        m->secret[i] = checksum(seen, sizeof seen, i);
}

/* The upper half of a product of 128 bits, a type that 32-bit compilers lack. */
static uint64_t upper_product(uint64_t a, uint64_t b) {
    const uint64_t a_low = (uint32_t)a;
    const uint64_t b_low = (uint32_t)b;
    const uint64_t first = (a >> 32) * b_low + (a_low * b_low >> 32);
    const uint64_t second = a_low * (b >> 32) + (uint32_t)first;
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

/* Unlike a step of checksum(), this has no pair of changes that cancel out whatever the secret. */
static uint64_t absorb(const map *m, uint64_t state, uint64_t word) {
    const uint64_t a = state ^ m->secret[0];
    const uint64_t b = word ^ m->secret[1];
    return upper_product(a, b) ^ a * b;
}

static uint64_t hash_of(const map *m, const char *key) {
    size_t length = strlen(key);
    size_t stem = length;
    uint64_t number = 0;
    for (uint64_t unit = 1; unit <= 10 && stem && is_digit(key[stem - 1]); unit *= 10)
        number += unit * (uint64_t)(key[--stem] - '0');
    uint64_t state = 0;
    uint64_t word = 0;
    for (; stem >= sizeof word; stem -= sizeof word, key += sizeof word) {
        memcpy(&word, key, sizeof word);
        state = absorb(m, state, word);
    }
    for (word = 0; stem; stem--)
        word = word << 8 | (uint8_t)*key++;
    return absorb(m, absorb(m, state, word), length) + number;
}

static map_entry *probe(const map *m, const char *key, uint64_t hash) {
    for (size_t i = hash;; i += PROBE_STEP) {
        map_entry *entry = &m->entries[i & (m->capacity - 1)];
        if (!entry->key || (entry->hash == hash && strcmp(entry->key, key) == 0))
            return entry;
    }
}

map_entry *map_find(const map *m, const char *key) {
    if (!m->count)
        return NULL;
    map_entry *entry = probe(m, key, hash_of(m, key));
    return entry->key ? entry : NULL;
}

bool map_reserve(map *m, arena *a, size_t count) {
    if (4 * count <= 3 * m->capacity)
        return true;
    map larger = *m;
    larger.capacity = 16;
    while (4 * count > 3 * larger.capacity)
        larger.capacity *= 2;
    larger.entries = ARENA_NEW(a, map_entry, larger.capacity);
    if (!larger.entries)
        return false;
    if (!m->capacity)
        choose_secret(&larger);
    for (size_t i = 0; i < m->capacity; i++)
        if (m->entries[i].key)
            *probe(&larger, m->entries[i].key, m->entries[i].hash) = m->entries[i];
    *m = larger;
    return true;
}

map_entry *map_insert(map *m, arena *a, const char *key) {
    if (!map_reserve(m, a, m->count + 1))
        return NULL;
    uint64_t hash = hash_of(m, key);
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
