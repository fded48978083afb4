/* Memory that is freed all at once, and a growing array that lives in it. */
#ifndef FXQ_BASE_ARENA_H
#define FXQ_BASE_ARENA_H

#include "base/context.h"

#if !defined(__has_feature)
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER true
#else
#define HAS_ADDRESS_SANITIZER false
#endif

/* Start one as `arena a = {.ctx = ctx}`. */
typedef struct arena {
    fxq_context *ctx;
    struct arena_block *blocks;
    char *next;
    size_t left, block_bytes;
    size_t taken; /* the bytes that were asked for */
} arena;

/* Says that at least so many bytes will be asked for. If they are many they get one block, and so
 * huge pages. */
void arena_expect(arena *a, size_t bytes);
/* Zeroed. Blocks of MEMORY_ALIGNMENT bytes or more have that alignment. */
void *arena_alloc(arena *a, uint64_t count, uint64_t size);
void *arena_copy(arena *a, const void *bytes, size_t count);
char *arena_string(arena *a, const char *text);
char *arena_substring(arena *a, const char *text, size_t length);
PRINTF_LIKE(2) char *arena_format(arena *a, const char *format, ...);
void arena_free(arena *a);

#define ARENA_NEW(a, type, count) ((type *)arena_alloc((a), (uint64_t)(count), sizeof(type)))

#define VEC(type)               \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }

/* `items` is the address of the array's pointer. */
bool vec_reserve(arena *a, void *items, size_t *capacity, uint64_t count, size_t size);

/* False when memory runs out. */
#define VEC_PUSH(a, vec, item)                                                              \
    (vec_reserve((a), &(vec)->at, &(vec)->capacity, (vec)->count + 1, sizeof *(vec)->at) && \
     ((vec)->at[(vec)->count++] = (item), true))

#endif
