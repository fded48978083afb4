/* Keeping a copy of a caller's target in the context. */
#include "base/os/float_mode.h"
#include "base/registry.h"
#include "flow/device.h"

static void keep_string(arena *a, const char **string) {
    *string = *string ? arena_string(a, *string) : NULL;
}

static void *copy_items(arena *a, const void *items, int count, size_t size) {
    if (count < 0)
        error_set(a->ctx, FXQ_ERROR_INVALID, "a target's counts cannot be negative");
    return count > 0 && check_given(a->ctx, items, "as many items as a target counts")
               ? arena_copy(a, items, (size_t)count * size)
               : NULL;
}

static const fxq_setting *copy_settings(arena *a, const fxq_setting *settings, int count) {
    fxq_setting *own = copy_items(a, settings, count, sizeof *own);
    for (int i = 0; own && i < count; i++) {
        const char **strings[] = {&own[i].name, &own[i].value, &own[i].key, &own[i].source};
        for (size_t k = 0; k < COUNT_OF(strings); k++)
            keep_string(a, strings[k]);
    }
    return own;
}

static void copy_contents(arena *a, fxq_target_def *def) {
    const char **strings[] = {
        &def->name,
        &def->activations.source,
        &def->weights.source,
        &def->dynamic_activations.source,
        &def->arithmetic.requantize,
        &def->arithmetic.source,
        &def->blocks.source,
    };
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        keep_string(a, strings[i]);
    fxq_target_op *ops = copy_items(a, def->ops, def->op_count, sizeof *ops);
    for (int i = 0; ops && i < def->op_count; i++) {
        const char **of_op[] = {&ops[i].op, &ops[i].fuses, &ops[i].when, &ops[i].source};
        for (size_t k = 0; k < COUNT_OF(of_op); k++)
            keep_string(a, of_op[k]);
    }
    def->ops = ops;
    def->forbidden = copy_settings(a, def->forbidden, def->forbidden_count);
    def->settings = copy_settings(a, def->settings, def->setting_count);
}

static bool check_name(fxq_context *ctx, const char *name) {
    if (!name || !*name)
        return FAIL(ctx, FXQ_ERROR_INVALID, "a target needs a name");
    for (int i = 0; target_name(i); i++)
        if (strcmp(target_name(i), name) == 0)
            return FAIL(ctx, FXQ_ERROR_INVALID, "'%s' is the name of a built-in target", name);
    return true;
}

fxq_status fxq_register_target(fxq_context *ctx, const fxq_target_def *def) {
    IN_DEFAULT_FLOAT_MODE;
    registry *r = registry_of(ctx);
    fxq_target_def *own = r ? ARENA_NEW(&r->arena, fxq_target_def, 1) : NULL;
    if (!own || !options_read(ctx, own, sizeof *own, def) || !check_name(ctx, own->name))
        return status_of(ctx);
    own->size = sizeof *own;
    copy_contents(&r->arena, own);
    map_entry *entry = !failed(ctx) && check_rounding(ctx, own) && check_target(ctx, own)
                           ? map_insert(&r->targets, &r->arena, own->name)
                           : NULL;
    if (entry)
        entry->pointer = own;
    return status_of(ctx);
}
