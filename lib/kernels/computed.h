/* Float products whose weights or bias are computed as the program runs. Each call packs them into
 * scratch space, for the product that constant weights would get, so the results are the same. */
#ifndef FXQ_KERNELS_COMPUTED_H
#define FXQ_KERNELS_COMPUTED_H

#include "kernels/product.h"

/* Scratch space has the packed weights, and then room for packing them or for the product. */
typedef struct computed_plan {
    product_weights weights; /* without its pointers */
    int64_t product, packed_bytes;
    int64_t line_bytes; /* the room in which each thread packs */
    product_plan plan;
} computed_plan;

/* As product_bind(). The pointers in `w` must be NULL. */
int64_t computed_bind(const kernel_set *isa, const product_weights *w, const product_sizes *sizes,
                      computed_plan *plan);
/* The call's `packed` and `plan` are not read. `bias` may be NULL. */
void computed_run(product_call call, const computed_plan *plan, const float *weights,
                  const float *bias);

#endif
