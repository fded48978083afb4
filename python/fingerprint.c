/* The core's checksum() will not do here: it has no key, and some changes of a few signs cancel. */
#include "fingerprint.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { LANES = 4, STRIDE = 16 * LANES, BLOCK = 1 << 18, LEAST_SHARE = 1 << 21, MOST_THREADS = 16 };

typedef struct job {
    const uintptr_t *spans;
    size_t count;
    const uint64_t *key;
    atomic_size_t next_block; /* counted through all the spans */
    _Atomic uint64_t sum;
} job;

static uint64_t fold(uint64_t a, uint64_t b) {
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static void absorb(uint64_t lanes[LANES], const char *bytes, uint64_t key) {
    for (size_t i = 0; i < LANES; i++) {
        uint64_t words[2];
        memcpy(words, bytes + i * sizeof words, sizeof words);
        lanes[i] = fold(lanes[i] ^ words[0], key ^ words[1]);
    }
}

static uint64_t hash_block(const char *bytes, size_t length, size_t number, const uint64_t *key) {
    uint64_t lanes[LANES];
    for (size_t i = 0; i < LANES; i++)
        lanes[i] = fold(key[0] + number * LANES + i, key[1]);
    size_t done = 0;
    for (; done + STRIDE <= length; done += STRIDE)
        absorb(lanes, bytes + done, key[1]);
    char rest[STRIDE] = {0};
    memcpy(rest, bytes + done, length - done);
    absorb(lanes, rest, key[1]);
    uint64_t hash = length;
    for (size_t i = 0; i < LANES; i++)
        hash = fold(hash ^ lanes[i], key[0]);
    return hash;
}

static void *take_blocks(void *shared) {
    job *j = shared;
    size_t wanted = atomic_fetch_add(&j->next_block, 1);
    for (size_t span = 0, number = 0; span < j->count; span++) {
        const char *bytes = (const char *)j->spans[2 * span]; // NOLINT(performance-no-int-to-ptr)
        size_t length = j->spans[2 * span + 1];
        for (size_t at = 0; at < length; at += BLOCK, number++) {
            if (number != wanted)
                continue;
            j->sum +=
                hash_block(bytes + at, length - at < BLOCK ? length - at : BLOCK, number, j->key);
            wanted = atomic_fetch_add(&j->next_block, 1);
        }
    }
    return NULL;
}

/* The threads last for one call, so a fork cannot lose them. */
__attribute__((visibility("default"))) uint64_t
fxq_python_fingerprint(const uintptr_t *spans, size_t count, const uint64_t *key, int threads) {
    job j = {spans, count, key};
    size_t total = 0;
    for (size_t span = 0; span < count; span++)
        total += spans[2 * span + 1];
    pthread_t helpers[MOST_THREADS];
    int started = 0;
    while (started + 1 < threads && started + 1 < MOST_THREADS &&
           (size_t)started + 1 < total / LEAST_SHARE &&
           pthread_create(&helpers[started], NULL, take_blocks, &j) == 0)
        started++;
    take_blocks(&j);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return j.sum;
}
