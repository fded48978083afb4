/* The packer for Arm's i8mm, whose instruction multiplies two rows by two columns over two words.
 * It makes the GEMM's panels, and then lays each two words of a run side by side: [column][word]
 * in place of [word][column]. A run's odd last word stays as it is. tiles/blocks.h reads them. */
#ifndef FXQ_KERNELS_PRODUCTS_BLOCKS_H
#define FXQ_KERNELS_PRODUCTS_BLOCKS_H

#include "kernels/products/panels.h"

#include <string.h>

static void pair_words(const packed_panels *l, uint32_t *panel, int width) {
    for (int64_t run = 0; run < l->runs_x * l->runs_y; run++) {
        for (int64_t word = 0; word + 1 < l->run_words; word += 2) {
            uint32_t *pair = panel + (run * l->run_words + word) * width;
            uint32_t old[2 * GEMM_MOST_COLUMNS];
            memcpy(old, pair, 2 * (size_t)width * sizeof *old);
            for (int i = 0; i < 2 * width; i++)
                pair[i] = old[i % 2 * width + i / 2];
        }
    }
}

static bool pack_blocks(const product *self, const kernel_set *isa, const product_weights *w,
                        arena *work, void *memory) {
    if (!panel_packer.pack(self, isa, w, work, memory))
        return false;
    const packed_panels *l = memory;
    for (int64_t i = 0; i < l->panel_count; i++) {
        const packed_panel *panel = panel_at(l, i);
        char *place = (char *)memory + panel->weights;
        pair_words(l, (uint32_t *)(place + l->weights), panel->width);
        if (l->zero_points)
            pair_words(l, (uint32_t *)(place + l->zero_points), panel->width);
    }
    return true;
}

static int64_t block_bytes(const product *self, const product_weights *w) {
    return panel_packer.bytes(self, w);
}

static const product_packer block_packer = {block_bytes, pack_blocks};

#endif
