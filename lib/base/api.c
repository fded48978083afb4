/* The public functions of this folder: the context, errors, tensors' sizes and saving a file. */
#include "base/arith.h"
#include "base/os/file.h"
#include "base/registry.h"
#include "base/tensor.h"
#include "base/text/suggest.h"

#include <fxq/file.h>
#include <fxq/settings.h>
#include <string.h>

const char *fxq_version(void) {
    return FXQ_VERSION;
}

fxq_context *fxq_context_new(const fxq_context_options *options) {
    fxq_context first = {0};
    if (!options_read(&first, &first.options, sizeof first.options, options) ||
        !first.options.allocate != !first.options.release)
        return NULL;
    fxq_context *ctx = mem_alloc(&first, 1, sizeof first);
    return ctx ? memcpy(ctx, &first, sizeof first) : NULL;
}

void fxq_context_free(fxq_context *ctx) {
    if (ctx && ctx->registry) {
        arena_free(&ctx->registry->arena);
        mem_free(ctx, ctx->registry);
    }
    if (ctx)
        mem_free(ctx, ctx->work.memory);
    mem_free(ctx, ctx);
}

fxq_status fxq_error_status(const fxq_context *ctx) {
    return ctx ? ctx->status : FXQ_ERROR_MEMORY;
}

const char *fxq_error_message(const fxq_context *ctx) {
    return ctx ? ctx->message : "the context could not be created";
}

const char *fxq_error_reason(const fxq_context *ctx) {
    return fxq_error_message(ctx) + (ctx ? ctx->reason_at : 0);
}

fxq_cause fxq_error_cause(const fxq_context *ctx, int64_t *index) {
    fxq_cause cause = ctx ? ctx->cause : FXQ_CAUSE_OTHER;
    if (index)
        *index = cause == FXQ_CAUSE_OTHER ? -1 : ctx->cause_index;
    return cause;
}

const char *fxq_error_node(const fxq_context *ctx) {
    return ctx ? ctx->node : "";
}

void fxq_error_clear(fxq_context *ctx) {
    if (!ctx)
        return;
    ctx->status = FXQ_OK;
    ctx->cause = FXQ_CAUSE_OTHER;
    ctx->reason_at = 0;
    ctx->message[0] = ctx->node[0] = '\0';
}

void fxq_error_set(fxq_context *ctx, fxq_status status, const char *message) {
    error_set(ctx, status == FXQ_OK ? FXQ_ERROR_INVALID : status, "%s", message ? message : "");
}

const char *fxq_nearest_name(const char *typed, const char *const *names) {
    suggestion hint = {typed};
    for (; typed && names && *names; names++)
        suggest(&hint, *names);
    return hint.nearest;
}

const char *fxq_dtype_name(fxq_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? dtype_names[dtype] : NULL;
}

size_t fxq_dtype_size(fxq_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].size : 0;
}

int64_t fxq_tensor_count(const fxq_tensor *tensor) {
    return tensor_count(tensor);
}

size_t fxq_tensor_bytes(const fxq_tensor *tensor) {
    return saturated_size(tensor_bytes(tensor));
}

fxq_status fxq_check_output(fxq_context *ctx, const char *path) {
    if (!failed(ctx) && check_given(ctx, path, "a path") && !output_check(ctx, path))
        error_prefix(ctx, "%s", path);
    return status_of(ctx);
}

fxq_status fxq_save_bytes(fxq_context *ctx, const char *path, const void *bytes, size_t count) {
    if (!count || check_given(ctx, bytes, "bytes"))
        file_save(ctx, path, bytes, count);
    return status_of(ctx);
}
