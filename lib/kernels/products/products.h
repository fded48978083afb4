/* What a product consists of. list.c has the rows. */
#ifndef FXQ_KERNELS_PRODUCTS_PRODUCTS_H
#define FXQ_KERNELS_PRODUCTS_PRODUCTS_H

#include "kernels/product.h"

#include <fxq/tensor.h>

typedef struct product product;

/* The block of results whose sums the microkernel keeps in registers. */
typedef struct tile_shape {
    int rows, columns;
    int depth;       /* the elements of a row that one instruction multiplies and adds up */
    int lanes;       /* a narrower tile has a multiple of this many columns */
    int code_offset; /* what the microkernel takes off each code of the input */
    bool saturates;  /* it adds each two neighbouring products in 16 bits */
} tile_shape;

/* The first member of any packed weights. product_pack() fills it in. */
typedef struct packed_header {
    int64_t product; /* its place in the instruction set's list */
} packed_header;

typedef struct product_packer {
    int64_t (*bytes)(const product *self, const product_weights *w);
    /* Writes numbers and offsets, never pointers, into aligned and zeroed memory. If the weights'
     * values turn out not to suit the product, it leaves that zeroed and returns false. */
    bool (*pack)(const product *self, const kernel_set *isa, const product_weights *w, arena *work,
                 void *memory);
} product_packer;

/* How a product runs. `bind` and `run` are as product_bind() and product_run(). */
typedef struct product_method {
    bool (*accepts)(const product *self, const product_weights *w);
    int64_t (*bind)(const product *self, const void *packed, const product_sizes *sizes,
                    void *plan);
    void (*run)(const product *self, const product_call *call);
    const char *name; /* for uses.c */
} product_method;

struct product {
    fxq_dtype weight_type;
    tile_shape tile;
    const product_packer *packer;
    const product_method *method;
    const void *microkernels; /* of whatever type the method expects */
};

/* The best comes first. */
typedef struct product_list {
    const char *name; /* of its build */
    const product *rows;
    int64_t count;
    const struct product_list *rest;         /* follows the rows; or NULL */
    const struct block_code_kernels *blocks; /* in a set's first list: see kernels/blocks.h */
} product_list;

/* NULL past the end of the instruction set's list. */
const product *product_at(const kernel_set *isa, int64_t index);
bool product_accepts(const product *p, const product_weights *w);

#endif
