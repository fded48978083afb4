#include "ir/constant.h"

#include "base/arith.h"

#include <string.h>

static size_t header_bytes(void) {
    return (size_t)round_up(sizeof(constant), MEMORY_ALIGNMENT);
}

static constant *allocate(fxq_context *ctx, const fxq_tensor *tensor, bool with_elements) {
    if (failed(ctx) || !tensor_check(ctx, tensor))
        return NULL;
    constant *c = mem_alloc(ctx, 1, header_bytes() + (with_elements ? tensor_bytes(tensor) : 0));
    if (!c)
        return NULL;
    *c = (constant){.tensor = *tensor, .ctx = ctx};
    atomic_init(&c->references, 1);
    if (with_elements)
        c->tensor.data = (char *)c + header_bytes();
    return c;
}

constant *constant_new(fxq_context *ctx, const fxq_tensor *type) {
    return allocate(ctx, type, true);
}

constant *constant_copy(fxq_context *ctx, const fxq_tensor *value) {
    constant *c = constant_new(ctx, value);
    if (!c || tensor_count(value) == 0)
        return c;
    if (value->data) {
        memcpy(c->tensor.data, value->data, tensor_bytes(value));
        return c;
    }
    error_set(ctx, FXQ_ERROR_INVALID, "a constant needs data");
    constant_release(c);
    return NULL;
}

constant *constant_view(fxq_context *ctx, const fxq_tensor *value, constant *owner) {
    constant *c = allocate(ctx, value, false);
    if (c && owner)
        c->owner = constant_retain(owner->owner ? owner->owner : owner);
    return c;
}

constant *constant_retain(constant *c) {
    atomic_fetch_add(&c->references, 1);
    return c;
}

void constant_release(constant *c) {
    while (c && atomic_fetch_sub(&c->references, 1) == 1) {
        constant *owner = c->owner;
        mem_free(c->ctx, c);
        c = owner;
    }
}
