/* A context's backends, and their converters. */
#include "base/registry.h"

#include "lower/backend.h"
#include "lower/outside/outside.h"

const outside_backend *outside_backend_find(const fxq_context *ctx, const char *name) {
    for (size_t i = 0; name && ctx->registry && i < ctx->registry->backends.count; i++)
        if (strcmp(ctx->registry->backends.at[i]->def.name, name) == 0)
            return ctx->registry->backends.at[i];
    return NULL;
}

static bool check_backend(fxq_context *ctx, const fxq_backend_def *def) {
    const char *fault = !is_identifier(def->name) ? "the name must be an identifier"
                        : is_builtin_backend(def->name) || outside_backend_find(ctx, def->name)
                            ? "there is already a backend of that name"
                        : !def->run                ? "it needs `run`"
                        : def->min_region_size < 0 ? "`min_region_size` is negative"
                                                   : NULL;
    return !fault || FAIL(ctx, FXQ_ERROR_INVALID, "%s", fault);
}

fxq_status fxq_register_backend(fxq_context *ctx, const fxq_backend_def *def) {
    registry *r = registry_of(ctx);
    outside_backend *b = r ? ARENA_NEW(&r->arena, outside_backend, 1) : NULL;
    if (!b || !options_read(ctx, &b->def, sizeof b->def, def) ||
        !check_not_newer(ctx, b->def.flags <= FXQ_BACKEND_FINITE_ONLY))
        return status_of(ctx);
    b->def.name = arena_string(&r->arena, b->def.name ? b->def.name : "");
    b->def.passes = b->def.passes ? arena_string(&r->arena, b->def.passes) : NULL;
    if (!failed(ctx) && check_backend(ctx, &b->def))
        (void)VEC_PUSH(&r->arena, &r->backends, b);
    if (b->def.name)
        error_prefix(ctx, "backend '%s'", b->def.name);
    return ctx->status;
}

static void read_root(arena *a, outside_converter *c) {
    const char *source = c->def.pattern;
    if (!strchr(source, '(')) {
        c->op = op_find(a->ctx, source);
        if (!c->op)
            error_set(a->ctx, FXQ_ERROR_INVALID, "there is no such op");
        return;
    }
    pattern *p = ARENA_NEW(a, pattern, 1);
    if (p)
        pattern_read_whole(p, a, source, false);
    c->pattern = p;
    c->op = p && p->before ? p->before->op : NULL;
}

fxq_status fxq_register_converter(fxq_context *ctx, const char *backend_name,
                                  const fxq_converter_def *def) {
    registry *r = registry_of(ctx);
    outside_converter *c = r ? ARENA_NEW(&r->arena, outside_converter, 1) : NULL;
    if (!c || !options_read(ctx, &c->def, sizeof c->def, def))
        return status_of(ctx);
    outside_backend *b = (outside_backend *)outside_backend_find(ctx, backend_name);
    const char *source = c->def.pattern ? c->def.pattern : "";
    c->def.pattern = arena_string(&r->arena, source);
    if (!b)
        error_set(ctx, FXQ_ERROR_INVALID, "no backend '%s' is registered",
                  backend_name ? backend_name : "");
    else if (!*source || !c->def.convert)
        error_set(ctx, FXQ_ERROR_INVALID, "it needs `pattern` and `convert`");
    else if (c->def.pattern)
        read_root(&r->arena, c);
    if (b && !failed(ctx))
        (void)VEC_PUSH(&r->arena, &b->converters, c);
    error_prefix(ctx, "converter '%s'", source);
    return ctx->status;
}
