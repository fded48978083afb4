/* Memory and errors, as the libraries use them. Only libfxq may name the members of the context;
 * libfxq-io and libfxq-dump call these functions or the public ones. */
#ifndef FXQ_BASE_CONTEXT_H
#define FXQ_BASE_CONTEXT_H

#include "base/os/compiler.h"

#include <fxq/context.h>
#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(PRINTF_FORMAT, (format_at), (format_at) + 1)))

enum { MEMORY_ALIGNMENT = 64, HUGE_PAGE_BYTES = 2 << 20 };
enum { ERROR_MESSAGE_BYTES = 2048, ERROR_NODE_BYTES = 256 };

typedef struct growing_buffer {
    char *memory;
    size_t capacity;
} growing_buffer;

typedef struct progress_state {
    const char *stage;
    int64_t done, total, due_ms;
    int depth;
    bool was_reported;
} progress_state;

struct fxq_context {
    fxq_context_options options;
    struct registry *registry; /* NULL until something is registered */
    growing_buffer work;
    progress_state progress;
    /* Tests set these, to fail every allocation and to cancel at every place. */
    struct {
        bool unshared_arenas, reports_every_step;
    } testing;
    fxq_status status;
    char message[ERROR_MESSAGE_BYTES];
    char node[ERROR_NODE_BYTES];
    size_t reason_at; /* where the message goes on after the prefixes */
    fxq_cause cause;
    int64_t cause_index; /* meaningless under FXQ_CAUSE_OTHER */
};

static inline bool failed(const fxq_context *ctx) {
    return !ctx || ctx->status != FXQ_OK;
}

static inline fxq_status status_of(const fxq_context *ctx) {
    return ctx ? ctx->status : FXQ_ERROR_INVALID;
}

/* Whether the error would end any other attempt too, so that it must not be cleared. */
static inline bool must_stop(const fxq_context *ctx) {
    return ctx->status == FXQ_ERROR_MEMORY || ctx->status == FXQ_ERROR_CANCELLED;
}

PRINTF_LIKE(3) void error_set(fxq_context *ctx, fxq_status status, const char *format, ...);
/* Puts "text: " before the message, if there is an error. */
PRINTF_LIKE(2) void error_prefix(fxq_context *ctx, const char *format, ...);
/* For fxq_error_cause() and fxq_error_node(). Both do nothing unless there is an error, and keep
 * what a deeper call has recorded. */
void error_set_cause(fxq_context *ctx, fxq_cause cause, int64_t index);
void error_set_node(fxq_context *ctx, const char *name);
PRINTF_LIKE(2) void warn(fxq_context *ctx, const char *format, ...);

static inline bool always_false(void) {
    return false;
}

/* Sets the error and is false. A macro, so that static analysis sees the value. */
#define FAIL(...) (error_set(__VA_ARGS__), always_false())

/* For a pointer that a caller must supply. */
static inline bool check_given(fxq_context *ctx, const void *pointer, const char *what) {
    return pointer || FAIL(ctx, FXQ_ERROR_INVALID, "expected %s, not NULL", what);
}

/* Not zeroed. Aligned to MEMORY_ALIGNMENT. Counts have 64 bits on every platform, so that one which
 * is too large is refused here: do not cast it to size_t first. */
void *mem_alloc(fxq_context *ctx, uint64_t count, uint64_t size);
void *mem_zeroed(fxq_context *ctx, uint64_t count, uint64_t size);
void mem_free(fxq_context *ctx, void *memory);
/* Makes room for `count` items. Growing the buffer discards its contents. */
bool buffer_reserve(fxq_context *ctx, growing_buffer *b, uint64_t count, uint64_t size);
/* Scratch memory for the op that is running, valid until the next call. The context keeps the
 * buffer, so that repeated runs do not allocate. */
void *work_memory(fxq_context *ctx, uint64_t count, uint64_t size);

/* Refuses a caller's flag or enum value that only a later version of fxq knows. */
bool check_not_newer(fxq_context *ctx, bool is_known);
/* Copies a caller's options, which may be NULL, older or newer, over a zeroed struct of ours. */
bool options_read(fxq_context *ctx, void *ours, size_t our_size, const void *theirs);

#endif
