/* What a caller has added to a context. */
#ifndef FXQ_BASE_REGISTRY_H
#define FXQ_BASE_REGISTRY_H

#include "base/map.h"

typedef struct registry {
    arena arena;
    map ops;
    map stand_ins; /* for custom ops that are not registered: see ir/op/unregistered.h */
    VEC(const struct pass *) passes;
    VEC(const struct target_op *) quantized_ops;
    map targets; /* to an fxq_target_def */
    VEC(struct registered_backend *) backends;
    bool has_builtin_backends;
} registry;

/* Made on first use. NULL if the context has an error. */
static inline registry *registry_of(fxq_context *ctx) {
    if (!failed(ctx) && !ctx->registry) {
        ctx->registry = mem_zeroed(ctx, 1, sizeof(registry));
        if (ctx->registry)
            ctx->registry->arena.ctx = ctx;
    }
    return failed(ctx) ? NULL : ctx->registry;
}

#endif
