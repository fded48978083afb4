/* Choosing a layer's product from its instruction set's list, and finding it again. */
#include "kernels/products/products.h"

#include <assert.h>

const product *product_at(const kernel_set *isa, int64_t index) {
    const product_list *list = isa->products;
    for (; list && index >= list->count; list = list->rest)
        index -= list->count;
    return list ? &list->rows[index] : NULL;
}

bool product_accepts(const product *p, const product_weights *w) {
    return p->weight_type == (w->epilogue.kind == PRODUCT_FLOAT ? FXQ_F32 : FXQ_S8) &&
           p->method->accepts(p, w);
}

const void *product_pack(arena *a, const kernel_set *isa, const product_weights *w, size_t *bytes) {
    assert(w->epilogue.kind == PRODUCT_FLOAT ||
           product_sums_fit(w->inputs * w->y.taps * w->x.taps, w->has_zero_points));
    packed_header *packed = NULL;
    int64_t capacity = 0; /* what one packer gives up serves the next, if it is large enough */
    for (int64_t i = 0; !failed(a->ctx); i++) {
        const product *p = product_at(isa, i);
        assert(p); /* each list ends with products that take any layer */
        if (!product_accepts(p, w))
            continue;
        const int64_t wanted = p->packer->bytes(p, w);
        if (wanted > capacity) {
            capacity = wanted;
            packed = arena_alloc(a, 1, capacity);
        }
        arena work = {.ctx = a->ctx};
        bool done = packed && p->packer->pack(p, isa, w, &work, packed);
        arena_free(&work);
        if (done) {
            packed->product = i;
            *bytes = (size_t)wanted;
            return packed;
        }
    }
    return NULL;
}

static const product *product_of(const kernel_set *isa, const packed_header *packed) {
    assert((uintptr_t)packed % MEMORY_ALIGNMENT == 0);
    return product_at(isa, packed->product);
}

int64_t product_bind(const kernel_set *isa, const void *packed, const product_sizes *sizes,
                     product_plan *plan) {
    assert(sizes->images > 0 && sizes->y.out > 0 && sizes->x.out > 0 && sizes->threads > 0);
    const product *p = product_of(isa, packed);
    return p->method->bind(p, packed, sizes, plan);
}

void product_run(const product_call *call) {
    const product *p = product_of(call->isa, call->packed);
    p->method->run(p, call);
}
