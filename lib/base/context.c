#include "base/context.h"

#include "base/arith.h"
#include "base/os/c_locale.h"
#include "base/os/system.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(fxq_context *ctx, fxq_status status, const char *format, ...) {
    if (failed(ctx))
        return;
    va_list args;
    va_start(args, format);
    c_vsnprintf(ctx->message, sizeof ctx->message, format, args);
    va_end(args);
    ctx->status = status;
}

void error_prefix(fxq_context *ctx, const char *format, ...) {
    if (!ctx || ctx->status == FXQ_OK)
        return;
    char joined[ERROR_MESSAGE_BYTES / 4 + 2 + ERROR_MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    c_vsnprintf(joined, ERROR_MESSAGE_BYTES / 4, format, args);
    va_end(args);
    size_t length = strlen(joined);
    snprintf(joined + length, sizeof joined - length, ": %s", ctx->message);
    memcpy(ctx->message, joined, sizeof ctx->message - 1);
    ctx->reason_at =
        (size_t)min64((int64_t)(ctx->reason_at + length + strlen(": ")), ERROR_MESSAGE_BYTES - 1);
}

void error_set_cause(fxq_context *ctx, fxq_cause cause, int64_t index) {
    if (ctx->status == FXQ_OK || ctx->cause != FXQ_CAUSE_OTHER)
        return;
    ctx->cause = cause;
    ctx->cause_index = index;
}

void error_set_node(fxq_context *ctx, const char *name) {
    if (ctx->status != FXQ_OK && !ctx->node[0])
        snprintf(ctx->node, sizeof ctx->node, "%s", name);
}

void warn(fxq_context *ctx, const char *format, ...) {
    if (!ctx->options.warn)
        return;
    char message[ERROR_MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    c_vsnprintf(message, sizeof message, format, args);
    va_end(args);
    ctx->options.warn(ctx->options.user, message);
}

void *mem_alloc(fxq_context *ctx, uint64_t count, uint64_t size) {
    uint64_t bytes = 0;
    void *memory = NULL;
    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = UINT64_MAX;
    const bool fits = bytes <= MAX_BLOCK_BYTES / MEMORY_ALIGNMENT * MEMORY_ALIGNMENT;
    if (fits) {
        bytes = (uint64_t)round_up(bytes ? (int64_t)bytes : 1, MEMORY_ALIGNMENT);
        memory = ctx->options.allocate
                     ? ctx->options.allocate(ctx->options.user, bytes, MEMORY_ALIGNMENT)
                     : system_allocate(bytes);
    }
    if (!memory)
        error_set(ctx, FXQ_ERROR_MEMORY, "out of memory (%" PRIu64 " bytes wanted)%s", bytes,
                  !fits && MAX_BLOCK_BYTES < MAX_BYTES ? ": " PAST_32_BITS : "");
    if ((uintptr_t)memory % MEMORY_ALIGNMENT == 0)
        return memory;
    error_set(ctx, FXQ_ERROR_INVALID, "`allocate` gave memory that is not aligned to %d bytes",
              MEMORY_ALIGNMENT);
    mem_free(ctx, memory);
    return NULL;
}

void *mem_zeroed(fxq_context *ctx, uint64_t count, uint64_t size) {
    void *memory = mem_alloc(ctx, count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

bool buffer_reserve(fxq_context *ctx, growing_buffer *b, uint64_t count, uint64_t size) {
    if (b->memory && (!size || count <= b->capacity / size))
        return true;
    mem_free(ctx, b->memory);
    b->memory = mem_alloc(ctx, count, size);
    b->capacity = b->memory ? count * size : 0;
    return b->memory != NULL;
}

void *work_memory(fxq_context *ctx, uint64_t count, uint64_t size) {
    return buffer_reserve(ctx, &ctx->work, count, size) ? ctx->work.memory : NULL;
}

void mem_free(fxq_context *ctx, void *memory) {
    if (!memory)
        return;
    if (ctx->options.release)
        ctx->options.release(ctx->options.user, memory);
    else
        system_release(memory);
}

bool check_not_newer(fxq_context *ctx, bool is_known) {
    return is_known || FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "an option needs a newer version of fxq");
}

bool options_read(fxq_context *ctx, void *ours, size_t our_size, const void *theirs) {
    memset(ours, 0, our_size);
    if (!theirs)
        return true;
    size_t size = *(const size_t *)theirs;
    if (size < sizeof size)
        return FAIL(ctx, FXQ_ERROR_INVALID, "the `size` member of a struct is not set");
    for (size_t i = our_size; i < size; i++)
        if (!check_not_newer(ctx, !((const char *)theirs)[i]))
            return false;
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return true;
}
