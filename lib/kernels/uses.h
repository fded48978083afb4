/* Telling `fxq emit` which of the marks of used.h a step needs. This is in libfxq-io. */
#ifndef FXQ_KERNELS_USES_H
#define FXQ_KERNELS_USES_H

#include "base/map.h"
#include "kernels/computed.h"

/* What the steps of one kernel use. Its keys are each group that they speak for, and "group.item"
 * for each item that they need. All the items of any other group are kept. */
typedef struct code_uses {
    arena *arena;
    map keys;
} code_uses;

static inline void speak_for(code_uses *u, const char *group) {
    map_insert(&u->keys, u->arena, group);
}

static inline void use_item(code_uses *u, const char *group, const char *item) {
    const char *key = item ? arena_format(u->arena, "%s.%s", group, item) : NULL;
    speak_for(u, group);
    if (key)
        map_insert(&u->keys, u->arena, key);
}

/* products/uses.c: for product_run(), computed_run() and matrix_multiply(). The first is true if
 * the call's `row_scales` and `row_zeros` are read. */
bool product_uses(code_uses *u, const kernel_set *isa, const void *packed, const product_plan *plan,
                  bool has_residual);
void computed_uses(code_uses *u, const kernel_set *isa, const computed_plan *plan);
void matrix_uses(code_uses *u);
/* For any linear layer from codes to floats that is `per_row`, and has no curve. */
void dynamic_linear_uses(code_uses *u, const kernel_set *isa);

#endif
