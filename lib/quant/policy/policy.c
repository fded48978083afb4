/* A policy once its settings are read: overriding a node's qconfig, and noting why. */
#include "quant/policy/policy.h"

#include <stdarg.h>
#include <stdio.h>

void policy_free(quant_policy *p) {
    for (size_t i = 0; p->rounded && i < p->rounded->held.count; i++)
        constant_release(p->rounded->held.at[i]);
    if (p->rounded)
        arena_free(&p->rounded->arena);
    arena_free(&p->arena);
}

bool uses_blocks(const quant_policy *p) {
    for (size_t i = 0; i < p->rules.count; i++)
        if (p->rules.at[i].config && p->rules.at[i].config->bits)
            return true;
    return p->weight_bits;
}

void policy_override(quant_policy *p, const fxq_node *n, const qconfig *config) {
    map_entry *entry = map_insert(&p->overrides, &p->arena, n->name);
    if (entry)
        entry->pointer = (void *)config;
}

void note_repair(quant_policy *p, const char *format, ...) {
    char line[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *kept = arena_string(&p->arena, line);
    if (kept)
        (void)VEC_PUSH(&p->arena, &p->repairs, kept);
}

const char *layers_label(quant_policy *p, const fxq_node *first, int64_t count) {
    const char *label =
        count == 1 ? arena_format(&p->arena, "'%.200s'", node_label(first))
                   : arena_format(&p->arena, "'%.200s' and %lld more layer%s", node_label(first),
                                  (long long)count - 1, count == 2 ? "" : "s");
    return label ? label : "";
}
