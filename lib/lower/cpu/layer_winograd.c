/* When a convolution is done in patches, and how those are shared out. */
#include "lower/cpu/layer.h"

#include <stdlib.h>

enum {
    /* With fewer inputs or filters than this, the transforms cost more than they save. */
    LEAST_CHANNELS = 32,
    LEAST_FLOAT_PATCHES = 9,
    /* More patches at once spread the cost of transforming the weights, and fewer stay in cache. */
    FEWEST_CHUNK_PATCHES = 24,
    MOST_CHUNK_PATCHES = 60,
    /* Processors with wider vectors have larger caches. */
    CACHED_BYTES_PER_LANE = 48 << 10,
};

static bool sums_are_small(const fxq_tensor *weight) {
    int64_t depth = weights_per_output(weight);
    if (depth * -INT8_MIN * UINT8_MAX < WINOGRAD_SUM_LIMIT)
        return true;
    for (int64_t channel = 0; channel < weight->shape[0]; channel++) {
        const int8_t *filter = (const int8_t *)weight->data + channel * depth;
        int32_t sum = total_of(filter, depth, false);
        int32_t magnitude = total_of(filter, depth, true);
        if ((int64_t)(magnitude + abs(sum)) / 2 * UINT8_MAX >= WINOGRAD_SUM_LIMIT)
            return false;
    }
    return true;
}

static bool is_all_ones(const int_list *list) {
    for (int i = 0; i < list->count; i++)
        if (list->at[i] != 1)
            return false;
    return true;
}

bool winograd_suits(const kernel_set *isa, const op_call *c, const fxq_tensor *weight) {
    const layer_attrs *a = c->attrs;
    return weight->rank == 4 && weight->shape[2] == 3 && weight->shape[3] == 3 && a->groups == 1 &&
           is_all_ones(&a->stride) && is_all_ones(&a->dilation) &&
           min64(weight->shape[0], weight->shape[1]) >= LEAST_CHANNELS &&
           weight->shape[1] % (2 * (int64_t)isa->gemm->shape.lanes) == 0 &&
           (weight->dtype == FXQ_F32 ||
            (isa->winograd->least_code_patches && sums_are_small(weight)));
}

typedef struct winograd_job {
    const kernel_call *k;
    const packed_layer *layer;
    winograd_source source;
    int64_t patches, patch_chunks, chunk_panels, panel_chunks;
    int64_t scratch_bytes; /* for each thread */
} winograd_job;

static int64_t patches_per_image(const window *w) {
    return ceil_div(w->out[HEIGHT], WINOGRAD_OUT) * ceil_div(w->out[WIDTH], WINOGRAD_OUT);
}

/* A float result must not depend on its batch, so there the choice is made for one image. */
bool winograd_pays(const kernel_call *k, const window *w) {
    const packed_layer *layer = k->packed;
    if (!layer->suits_winograd)
        return false;
    int64_t patches = patches_per_image(w);
    bool well_filled = 2 * w->out_pixels > patches * WINOGRAD_OUT * WINOGRAD_OUT;
    if (layer->model.kind == GEMM_FLOAT)
        return well_filled && patches >= LEAST_FLOAT_PATCHES;
    return well_filled && w->images * patches >= layer->isa->winograd->least_code_patches;
}

static winograd_job describe(const kernel_call *k, const window *w) {
    const packed_layer *layer = k->packed;
    winograd_job j = {k, layer, {NULL, w->in_channels, axis_of(w, HEIGHT), axis_of(w, WIDTH)}};
    gemm_shape shape = layer->isa->gemm->shape;
    int64_t threads = pool_threads(k->pool);
    j.patches = w->images * patches_per_image(w);
    int64_t patch_bytes =
        winograd_room_for(shape, layer->model.kind, w->in_channels, 1).words + shape.columns;
    patch_bytes *= (int64_t)WINOGRAD_SIDE * WINOGRAD_SIDE * GEMM_WORD;
    int64_t cached = (int64_t)CACHED_BYTES_PER_LANE * max64(shape.lanes, 8);
    int64_t chunk = min64(max64(cached / patch_bytes, FEWEST_CHUNK_PATCHES), MOST_CHUNK_PATCHES);
    j.patch_chunks = max64((j.patches + chunk / 2) / chunk, 1);
    /* Splitting the panels repeats the input's transform, and the patches that of the weights. */
    if (j.patch_chunks >= threads || layer->panel_count == 1)
        j.patch_chunks = min64(round_up(j.patch_chunks, threads), j.patches);
    j.chunk_panels = ceil_div(layer->panel_count, ceil_div(threads, j.patch_chunks));
    j.panel_chunks = ceil_div(layer->panel_count, j.chunk_panels);
    j.scratch_bytes = winograd_room_for(shape, layer->model.kind, w->in_channels,
                                        ceil_div(j.patches, j.patch_chunks))
                          .end;
    return j;
}

int64_t winograd_scratch_bytes(const kernel_call *k, const window *w) {
    return size_mul(describe(k, w).scratch_bytes, pool_threads(k->pool));
}

static void run_task(const void *job, int64_t task, int thread) {
    const winograd_job *j = job;
    int64_t chunk = task / j->panel_chunks;
    int64_t share = j->patches / j->patch_chunks;
    int64_t longer = j->patches % j->patch_chunks;
    winograd_source s = j->source;
    s.first_patch = chunk * share + min64(chunk, longer);
    s.patches = share + (chunk < longer);
    s.scratch = (char *)j->k->scratch + thread * j->scratch_bytes;
    gemm g = j->layer->model;
    j->layer->isa->winograd->transform_input(&s, g.kind);
    int64_t first = task % j->panel_chunks * j->chunk_panels;
    for (int64_t i = first; i < min64(j->layer->panel_count, first + j->chunk_panels); i++) {
        layer_aim(&g, j->k, i, 0);
        j->layer->isa->winograd->run(&g, &s);
    }
}

typedef struct finite_check {
    const kernel_call *k;
    atomic_bool *fails;
} finite_check;

static void check_finite(const void *job, int64_t first, int64_t end) {
    const finite_check *check = job;
    if (!check->k->isa->floats->all_finite((const float *)check->k->op->in[0]->data + first,
                                           end - first))
        *check->fails = true;
}

bool winograd_run(const kernel_call *k, const window *w) {
    atomic_bool not_finite = false;
    if (k->op->in[0]->dtype == FXQ_F32)
        run_ranges(k, tensor_count(k->op->in[0]), 1, check_finite, &(finite_check){k, &not_finite});
    if (not_finite)
        return false;
    winograd_job j = describe(k, w);
    j.source.base = k->op->in[0]->data;
    j.source.padding = layer_padding(k->op);
    pool_run(k->pool, j.patch_chunks * j.panel_chunks, run_task, &j);
    return true;
}
