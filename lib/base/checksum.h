#ifndef FXQ_BASE_CHECKSUM_H
#define FXQ_BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* A 64-bit hash that runs at memory speed. A change to the seed, or within any one aligned 8-byte
 * word, always changes it. It is part of the .fxq format, and is not cryptographic. */
uint64_t checksum(const void *bytes, size_t count, uint64_t seed);

#endif
