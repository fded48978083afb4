/* The Winograd product: when a convolution is done in patches, and how those are shared out.
 * ../tiles/winograd.c has the method. It reads the dense product's panels, so it can leave an input
 * to that product: one that is too small to gain, or floats that are not all finite. */
#include "kernels/products/panels.h"
#include "kernels/ranges.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    FEWEST_CODE_PATCHES = 4,
    WIDE_LAYER = 192,
    /* More patches at once spread the cost of transforming the weights, and fewer stay in cache. */
    FEWEST_CHUNK_PATCHES = 24,
    MOST_CHUNK_PATCHES = 60,
    /* Processors with wider vectors have larger caches. */
    CACHED_BYTES_PER_LANE = 48 << 10,
};

typedef struct winograd_plan {
    direct_plan dense; /* first, where the dense product looks for its plan */
    int64_t patches;   /* 0 if the dense product does all the work */
    int64_t patch_chunks, chunk_panels, panel_chunks;
    int64_t scratch_bytes; /* for each thread */
} winograd_plan;

static_assert(sizeof(winograd_plan) <= sizeof(product_plan), "product_plan is too small");

/* Whether every sum stays below WINOGRAD_SUM_LIMIT. A filter's worst input has 255 at all its
 * weights of one sign, and 0 at the rest. */
static bool sums_are_small(const product_weights *w) {
    int64_t depth = w->inputs * w->y.taps * w->x.taps;
    if (depth * -INT8_MIN * UINT8_MAX < WINOGRAD_SUM_LIMIT)
        return true;
    for (int64_t channel = 0; channel < w->filters; channel++) {
        const int8_t *filter = (const int8_t *)w->data + channel * depth;
        int32_t sum = total_of(filter, depth, false);
        int32_t magnitude = total_of(filter, depth, true);
        if ((int64_t)(magnitude + abs(sum)) / 2 * UINT8_MAX >= WINOGRAD_SUM_LIMIT)
            return false;
    }
    return true;
}

static bool has_three_close_taps(const window_axis *a) {
    return a->taps == 3 && a->stride == 1 && a->dilation == 1;
}

static bool accepts(const product *self, const product_weights *w) {
    if (!has_three_close_taps(&w->y) || !has_three_close_taps(&w->x) || w->groups != 1)
        return false;
    if (self->weight_type == FXQ_F32)
        return filters_suit_float_patches(w->filters, w->inputs);
    return min64(w->filters, w->inputs) >= LEAST_PATCH_CHANNELS &&
           w->inputs % (2 * (int64_t)self->tile.lanes) == 0 && !w->has_zero_points &&
           sums_are_small(w);
}

static int64_t patches_per_image(const product_sizes *s) {
    return patches_in(s->y.out, s->x.out);
}

/* Float patches round differently from the dense product, so the op's definition decides. */
static bool patches_pay(const product *self, const packed_panels *l, const product_sizes *s) {
    const panel_kernels *kernels = self->microkernels;
    if (self->weight_type == FXQ_F32)
        return result_suits_float_patches(s->y.out, s->x.out);
    /* In a wide layer the other transforms cost little, which leaves more for the weights'. */
    int least =
        kernels->least_code_patches / (min64(l->channels, l->filters) >= WIDE_LAYER ? 2 : 1);
    return fills_its_patches(s->y.out, s->x.out) &&
           s->images * patches_per_image(s) >= max64(least, FEWEST_CODE_PATCHES);
}

/* A task is a chunk of patches by a chunk of panels. */
static void divide_patches(winograd_plan *p, tile_shape tile, const packed_panels *l) {
    product_kind kind = l->epilogue.kind;
    int64_t threads = p->dense.sizes.threads;
    int64_t patch_bytes =
        winograd_room_for(tile.columns, kind, l->channels, 1).words + tile.columns;
    patch_bytes *= (int64_t)WINOGRAD_SIDE * WINOGRAD_SIDE * GEMM_WORD;
    int64_t cached = (int64_t)CACHED_BYTES_PER_LANE * max64(tile.lanes, 8);
    int64_t chunk = min64(max64(cached / patch_bytes, FEWEST_CHUNK_PATCHES), MOST_CHUNK_PATCHES);
    p->patch_chunks = max64((p->patches + chunk / 2) / chunk, 1);
    /* Splitting the panels repeats the input's transform, and the patches that of the weights. */
    if (p->patch_chunks >= threads || l->panel_count == 1)
        p->patch_chunks = min64(round_up(p->patch_chunks, threads), p->patches);
    p->chunk_panels = ceil_div(l->panel_count, ceil_div(threads, p->patch_chunks));
    p->panel_chunks = ceil_div(l->panel_count, p->chunk_panels);
    int64_t most_patches = ceil_div(p->patches, p->patch_chunks);
    p->scratch_bytes = winograd_room_for(tile.columns, kind, l->channels, most_patches).end;
}

static product_sizes one_image_of(product_sizes s) {
    s.images = 1;
    return s;
}

static int64_t bind_patches(const product *self, const void *packed, const product_sizes *sizes,
                            void *plan) {
    winograd_plan *p = plan;
    bool pays = patches_pay(self, packed, sizes);
    *p = (winograd_plan){.patches = pays ? sizes->images * patches_per_image(sizes) : 0};
    /* Kept only for a rare input, the dense product must not cost the arena a copy of it. */
    int64_t dense_bytes = dense_bind(self, packed, sizes, pays, &p->dense);
    if (!pays)
        return dense_bytes;
    divide_patches(p, self->tile, packed);
    int64_t bytes = size_mul(p->scratch_bytes, sizes->threads);
    if (self->weight_type != FXQ_F32)
        return bytes;
    bytes = max64(bytes, dense_bytes);
    if (sizes->images == 1)
        return bytes;
    const product_sizes one = one_image_of(*sizes);
    return max64(bytes, bind_patches(self, packed, &one, &(winograd_plan){0}));
}

typedef struct winograd_job {
    const product_call *call;
    const panel_kernels *kernels;
} winograd_job;

static void run_task(const void *job, int64_t task, int thread) {
    const winograd_job *j = job;
    const winograd_plan *p = (const winograd_plan *)j->call->plan;
    const packed_panels *l = j->call->packed;
    int64_t chunk = task / p->panel_chunks;
    int64_t share = p->patches / p->patch_chunks;
    int64_t longer = p->patches % p->patch_chunks;
    const winograd_source s = {
        .base = j->call->input,
        .channels = l->channels,
        .y = p->dense.sizes.y,
        .x = p->dense.sizes.x,
        .padding = padding_of(j->call),
        .first_patch = chunk * share + min64(chunk, longer),
        .patches = share + (chunk < longer),
        .scratch = (char *)j->call->scratch + thread * p->scratch_bytes,
    };
    gemm g = gemm_of(j->call);
    j->kernels->winograd_input(&s, g.kind);
    int64_t first = task % p->panel_chunks * p->chunk_panels;
    for (int64_t i = first; i < min64(l->panel_count, first + p->chunk_panels); i++) {
        gemm_aim(&g, j->call, i, 0);
        j->kernels->winograd(&g, &s);
    }
}

typedef struct finite_check {
    const product_call *call;
    atomic_bool *fails;
} finite_check;

static void check_finite(const void *job, int64_t first, int64_t end) {
    const finite_check *check = job;
    const float *x = check->call->input;
    if (!check->call->isa->floats->all_finite(x + first, end - first))
        *check->fails = true;
}

/* The transforms would spread an infinity or NaN over its whole patch. */
static bool has_finite_input(const product_call *call, const product_sizes *s) {
    const packed_panels *l = call->packed;
    atomic_bool fails = false;
    if (l->epilogue.kind == PRODUCT_FLOAT)
        run_ranges(call->pool, s->images * s->y.in * s->x.in * l->channels, 1, check_finite,
                   &(finite_check){call, &fails});
    return !fails;
}

/* An image that is not finite must leave the other images' results as they would be without it. */
static void run_by_image(const product *self, const product_call *whole, const product_sizes *s) {
    const packed_panels *l = whole->packed;
    const product_sizes one = one_image_of(*s);
    product_plan plan;
    product_call call = *whole;
    call.plan = &plan;
    bind_patches(self, l, &one, &plan);
    for (int64_t image = 0; image < s->images; image++) {
        int64_t first = image * s->y.out * s->x.out * l->filters;
        call.input = (const float *)whole->input + image * s->y.in * s->x.in * l->channels;
        call.residual = whole->residual ? (const float *)whole->residual + first : NULL;
        call.out = (float *)whole->out + first;
        self->method->run(self, &call);
    }
}

static void run_patches(const product *self, const product_call *call) {
    const winograd_plan *p = (const winograd_plan *)call->plan;
    assert(p->dense.sizes.threads == pool_threads(call->pool));
    if (p->patches && has_finite_input(call, &p->dense.sizes))
        pool_run(call->pool, p->patch_chunks * p->panel_chunks, run_task,
                 &(winograd_job){call, self->microkernels});
    else if (p->patches && p->dense.sizes.images > 1)
        run_by_image(self, call, &p->dense.sizes);
    else
        dense_method.run(self, call);
}

const product_method winograd_method = {accepts, bind_patches, run_patches, "winograd"};
