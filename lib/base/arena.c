#include "base/arena.h"

#include "base/arith.h"
#include "base/os/c_locale.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Blocks grow fourfold up to a huge page. A request for over a quarter of one gets its own. */
enum { FIRST_BLOCK_BYTES = 8192, GROWTH = 4 };

/* A huge page is resident however little of it is used, so only an arena this large gets them. */
enum { LARGE_ARENA_BYTES = 2 * HUGE_PAGE_BYTES };

/* Takes up the first MEMORY_ALIGNMENT bytes of its block. */
struct arena_block {
    struct arena_block *next;
};

static char *add_block(arena *a, uint64_t bytes) {
    struct arena_block *block = mem_alloc(a->ctx, 1, MEMORY_ALIGNMENT + bytes);
    if (!block)
        return NULL;
    block->next = a->blocks;
    a->blocks = block;
    return (char *)block + MEMORY_ALIGNMENT;
}

/* The sanitizer must see the ends of each allocation. */
static bool shares_blocks(const arena *a) {
    return !HAS_ADDRESS_SANITIZER && !a->ctx->testing.unshared_arenas;
}

static bool start_block(arena *a, size_t bytes) {
    char *block = add_block(a, bytes);
    if (block) {
        a->next = block;
        a->left = bytes;
    }
    return block;
}

void arena_expect(arena *a, size_t bytes) {
    if (shares_blocks(a) && bytes >= LARGE_ARENA_BYTES)
        start_block(a, bytes);
}

static char *take(arena *a, uint64_t bytes) {
    size_t size = a->block_bytes ? a->block_bytes : FIRST_BLOCK_BYTES;
    a->taken += bytes;
    size_t alignment = bytes >= MEMORY_ALIGNMENT ? MEMORY_ALIGNMENT : sizeof(int64_t);
    size_t skip = -(uintptr_t)a->next % alignment;
    bool fits = a->next && skip + bytes <= a->left;
    if (!shares_blocks(a) || (!fits && bytes > size / GROWTH))
        return add_block(a, bytes);
    if (!fits) {
        if (!start_block(a, size - MEMORY_ALIGNMENT))
            return NULL;
        size_t limit = a->taken < LARGE_ARENA_BYTES ? HUGE_PAGE_BYTES / GROWTH : HUGE_PAGE_BYTES;
        a->block_bytes = size < limit ? GROWTH * size : size;
        skip = 0;
    }
    char *memory = a->next + skip;
    a->next = memory + bytes;
    a->left -= skip + bytes;
    return memory;
}

void *arena_alloc(arena *a, uint64_t count, uint64_t size) {
    uint64_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > MAX_BYTES)
        bytes = MAX_BYTES + 1;
    char *memory = take(a, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(arena *a, const void *bytes, size_t count) {
    char *copy = take(a, count);
    return copy && count ? memcpy(copy, bytes, count) : copy;
}

char *arena_substring(arena *a, const char *text, size_t length) {
    char *copy = arena_alloc(a, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *arena_string(arena *a, const char *text) {
    return arena_substring(a, text, strlen(text));
}

char *arena_format(arena *a, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t bytes = (size_t)c_vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = arena_alloc(a, bytes, 1);
    if (text) {
        va_start(args, format);
        c_vsnprintf(text, bytes, format, args);
        va_end(args);
    }
    return text;
}

void arena_free(arena *a) {
    /* The arena may live in one of its own blocks. */
    arena old = *a;
    *a = (arena){.ctx = old.ctx};
    while (old.blocks) {
        struct arena_block *next = old.blocks->next;
        mem_free(old.ctx, old.blocks);
        old.blocks = next;
    }
}

bool vec_reserve(arena *a, void *items, size_t *capacity, uint64_t count, size_t size) {
    if (count <= *capacity)
        return true;
    uint64_t grown = (uint64_t)max64((int64_t)count, max64(8, 2 * (int64_t)*capacity));
    void *larger = arena_alloc(a, grown, size);
    if (!larger)
        return false;
    void *old = NULL;
    memcpy(&old, items, sizeof old);
    if (old)
        memcpy(larger, old, *capacity * size);
    memcpy(items, &larger, sizeof larger);
    *capacity = grown;
    return true;
}
