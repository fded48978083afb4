#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Refusing more blocks spares the fuzzer long waits for limits that the `limits` suite tests. */
enum { MOST_BLOCK_BYTES = 1 << 29, MOST_BLOCKS = 1 << 16 };

static size_t refused_over;
static long live_blocks;

void fuzz_require(bool holds, const fxq_context *context, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "expected %s; %s\n", what, context ? fxq_error_message(context) : "");
    abort();
}

static void *allocate(void *user, size_t bytes, size_t alignment) {
    (void)user;
    if (bytes > refused_over || live_blocks > MOST_BLOCKS)
        return NULL;
    fuzz_require(bytes <= MOST_BLOCK_BYTES, NULL, "no huge allocation");
    void *block = aligned_alloc(alignment, bytes);
    __atomic_add_fetch(&live_blocks, block != NULL, __ATOMIC_RELAXED);
    return block;
}

static void release(void *user, void *block) {
    (void)user;
    __atomic_sub_fetch(&live_blocks, 1, __ATOMIC_RELAXED);
    free(block);
}

void fuzz_refuse_blocks_over(size_t bytes) {
    refused_over = bytes;
}

bool fuzz_one(const fuzz_target *target, const uint8_t *bytes, size_t size) {
    refused_over = SIZE_MAX;
    fxq_context *context = fxq_context_new(
        &(fxq_context_options){sizeof(fxq_context_options), NULL, allocate, release});
    target->read(context, bytes, size);
    bool accepted = !failed(context);
    fuzz_require(accepted || *fxq_error_message(context), context, "a message");
    fxq_context_free(context);
    fuzz_require(live_blocks == 0, NULL, "no leak");
    return accepted;
}

const char *fuzz_file(const char *name, const void *bytes, size_t size) {
    /* Some file systems flush a file that is emptied and written again. */
    unlink(name);
    FILE *file = fopen(name, "wb");
    fuzz_require(file && (!size || fwrite(bytes, 1, size, file) == size) && fclose(file) == 0, NULL,
                 "a working directory that can be written");
    return name;
}
