/* A context's backends, and their converters. */
#include "base/registry.h"

#include "ir/loops.h"
#include "lower/backends/backends.h"
#include "ops/random.h"
#include "pass/pipeline.h"

#include <assert.h>

static registered_backend *backend_named(const registry *r, const char *name) {
    for (size_t i = 0; name && i < r->backends.count; i++)
        if (strcmp(r->backends.at[i]->def.name, name) == 0)
            return r->backends.at[i];
    return NULL;
}

/* The built-in backends are registered on first use, so that making a context stays cheap. If that
 * runs out of memory, the next use starts again. NULL after an error. */
static registry *registry_with_builtins(fxq_context *ctx) {
    registry *r = registry_of(ctx);
    if (!r || r->has_builtin_backends)
        return r;
    r->has_builtin_backends = true; /* they call register_backend(), which comes back here */
    register_builtin_backends(ctx);
    for (size_t i = 0; i < r->backends.count; i++) {
        r->backends.at[i]->has_callers_code = false;
        r->backends.at[i]->builtin_count = r->backends.at[i]->converters.count;
    }
    if (!failed(ctx))
        return r;
    r->has_builtin_backends = false;
    r->backends.count = 0;
    return NULL;
}

const registered_backend *backend_find(fxq_context *ctx, const char *name) {
    const registry *r = registry_with_builtins(ctx);
    if (!r)
        return NULL;
    name = name ? name : "cpu";
    const registered_backend *b = backend_named(r, name);
    if (b)
        return b;
    text names = {.ctx = ctx};
    for (size_t i = 0; i < r->backends.count; i++)
        text_add_item(&names, r->backends.at[i]->def.name);
    error_set(ctx, FXQ_ERROR_UNSUPPORTED, "there is no backend '%s'; choose from %s", name,
              text_string(&names));
    text_free(&names);
    return NULL;
}

static bool check_backend(const registry *r, const fxq_backend_def *def) {
    const char *fault = !is_identifier(def->name)     ? "the name must be an identifier"
                        : backend_named(r, def->name) ? "there is already a backend of that name"
                        : def->min_region_size < 0    ? "`min_region_size` is negative"
                                                      : NULL;
    return !fault || FAIL(r->arena.ctx, FXQ_ERROR_INVALID, "%s", fault);
}

fxq_status register_backend(fxq_context *ctx, const fxq_backend_def *def, pass_runner *run_passes) {
    registry *r = registry_with_builtins(ctx);
    registered_backend *b = r ? ARENA_NEW(&r->arena, registered_backend, 1) : NULL;
    if (!b || !options_read(ctx, &b->def, sizeof b->def, def) ||
        !check_not_newer(ctx,
                         b->def.flags <= (FXQ_BACKEND_FINITE_ONLY | FXQ_BACKEND_SINGLE_LAYERS)))
        return status_of(ctx);
    b->def.name = arena_string(&r->arena, b->def.name ? b->def.name : "");
    b->def.passes = b->def.passes ? arena_string(&r->arena, b->def.passes) : NULL;
    b->has_callers_code = true;
    b->run_passes = run_passes;
    /* `cpu` falls back on `reference`, and every later backend on `cpu`. */
    size_t place = r->backends.count;
    if (place != REFERENCE_BACKEND)
        b->fallback = r->backends.at[place == CPU_BACKEND ? REFERENCE_BACKEND : CPU_BACKEND];
    if (!failed(ctx) && check_backend(r, &b->def) && read_form(ctx, &b->def))
        (void)VEC_PUSH(&r->arena, &r->backends, b);
    if (b->def.name)
        error_prefix(ctx, "backend '%s'", b->def.name);
    return ctx->status;
}

fxq_status fxq_register_backend(fxq_context *ctx, const fxq_backend_def *def) {
    return register_backend(ctx, def, fxq_run_passes);
}

/* Sets the op that the converter ends in, and its pattern unless it is only an op's name. */
static void read_pattern(arena *a, registered_converter *c) {
    const char *source = c->def.pattern;
    c->op = op_find(a->ctx, source);
    if (c->op)
        return;
    if (!source[pass_word_length(source)]) {
        error_set(a->ctx, FXQ_ERROR_INVALID, "there is no such op");
        return;
    }
    pattern *p = ARENA_NEW(a, pattern, 1);
    if (p)
        pattern_read_whole(p, a, source, false);
    c->pattern = p;
    c->op = p && p->before ? p->before->op : NULL;
}

static const char *fault_in_kernel(const registered_converter *c) {
    const fxq_kernel *k = c->def.kernel;
    assert(c->op);
    if (!k->name || !k->bind || !k->run)
        return "its kernel needs `name`, `bind` and `run`";
    if (k->packs && !k->pack)
        return "its kernel has `packs`, but no `pack`";
    if ((k->packs | k->overwrites) >> MAX_PARAMS || (k->overwrites && c->op->traits & OP_VARIADIC))
        return "`packs` and `overwrites` can name only an op's fixed arguments";
    if (c->pattern)
        return "a kernel takes one op, not a pattern";
    if (c->op == &op_getitem || c->op == &op_run_key || is_loop_op(c->op) ||
        c->op->traits & (OP_VIEW | OP_DEFINES_SIZES | OP_CHOOSES | OP_CHECKS))
        return "the session carries out this op itself, without a kernel";
    return NULL;
}

static void read_converter(arena *a, const registered_backend *b, registered_converter *c) {
    if (!*c->def.pattern || !c->def.convert == !c->def.kernel) {
        error_set(a->ctx, FXQ_ERROR_INVALID,
                  "it needs `pattern`, and either `convert` or `kernel`");
        return;
    }
    read_pattern(a, c);
    if (c->def.kernel && !failed(a->ctx)) {
        fxq_kernel *own = ARENA_NEW(a, fxq_kernel, 1);
        if (own && options_read(a->ctx, own, sizeof *own, c->def.kernel) && own->name)
            own->name = arena_string(a, own->name);
        c->def.kernel = own;
    }
    const char *fault = failed(a->ctx)  ? NULL
                        : c->def.kernel ? fault_in_kernel(c)
                        : !b->def.run   ? "its backend needs `run`, to run what it converts"
                                        : NULL;
    if (fault)
        error_set(a->ctx, FXQ_ERROR_INVALID, "%s", fault);
}

fxq_status fxq_register_converter(fxq_context *ctx, const char *backend_name,
                                  const fxq_converter_def *def) {
    registry *r = registry_with_builtins(ctx);
    registered_converter *c = r ? ARENA_NEW(&r->arena, registered_converter, 1) : NULL;
    if (!c || !options_read(ctx, &c->def, sizeof c->def, def))
        return status_of(ctx);
    registered_backend *b = backend_named(r, backend_name);
    const char *source = c->def.pattern ? c->def.pattern : "";
    c->def.pattern = arena_string(&r->arena, source);
    if (!b)
        error_set(ctx, FXQ_ERROR_INVALID, "no backend '%s' is registered",
                  backend_name ? backend_name : "");
    else if (c->def.pattern)
        read_converter(&r->arena, b, c);
    if (b && !failed(ctx) && VEC_PUSH(&r->arena, &b->converters, c))
        b->has_callers_code = true;
    error_prefix(ctx, "converter '%s'", source);
    return ctx->status;
}
