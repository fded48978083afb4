/* For the torch.compile backend, which must notice any write to a weight. */
#include <stddef.h>
#include <stdint.h>

/* Covers every byte of `count` spans, which `spans` lists as an address and then a length. With
 * two random words for `key`, a change goes unnoticed about once in 2^64 times. The result does
 * not depend on `threads`. */
uint64_t fxq_python_fingerprint(const uintptr_t *spans, size_t count, const uint64_t *key,
                                int threads);
