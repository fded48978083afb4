#include "base/checksum.h"

#include <string.h>

enum { LANES = 4, WORD = 8, STRIDE = LANES * WORD };

/* One-to-one in each argument, which is why no single changed word can cancel out. */
static uint64_t mix(uint64_t state, uint64_t word) {
    uint64_t product = (state ^ word) * 0x9e3779b97f4a7c15U;
    return product ^ product >> 32;
}

static uint64_t word_at(const char *bytes, size_t count) {
    uint64_t word = 0;
    memcpy(&word, bytes, count);
    return word;
}

uint64_t checksum(const void *bytes, size_t count, uint64_t seed) {
    const char *at = bytes;
    uint64_t sum = mix(seed, count);
    if (count >= STRIDE) {
        uint64_t lanes[LANES] = {1, 2, 3, 4};
        for (; count >= STRIDE; count -= STRIDE, at += STRIDE)
            for (size_t i = 0; i < LANES; i++)
                lanes[i] = mix(lanes[i], word_at(at + i * WORD, WORD));
        for (size_t i = 0; i < LANES; i++)
            sum = mix(sum, lanes[i]);
    }
    for (; count >= WORD; count -= WORD, at += WORD)
        sum = mix(sum, word_at(at, WORD));
    return mix(sum, count ? word_at(at, count) : 0);
}
