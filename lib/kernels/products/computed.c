#include "kernels/computed.h"

#include "kernels/products/panels.h"

#include <assert.h>
#include <string.h>

/* Fewer weights than this are packed on one thread. */
enum { LEAST_SHARED_BYTES = 128 << 10 };

int64_t computed_bind(const kernel_set *isa, const product_weights *w, const product_sizes *sizes,
                      computed_plan *plan) {
    assert(w->epilogue.kind == PRODUCT_FLOAT && !w->data && !w->channels);
    *plan = (computed_plan){*w};
    const product *p = product_at(isa, 0);
    while (p->packer != &panel_packer || !product_accepts(p, w))
        p = product_at(isa, ++plan->product);
    packed_panels layout = panels_layout(p, w, &plan->line_bytes);
    plan->packed_bytes = p->packer->bytes(p, w);
    return plan->packed_bytes + max64(p->method->bind(p, &layout, sizes, &plan->plan),
                                      size_mul(plan->line_bytes, sizes->threads));
}

typedef struct packing_job {
    const product_call *call;
    const computed_plan *plan;
    const product *product;
    product_weights weights;
    const float *bias;
    packed_panels *packed;
    int64_t tasks;
} packing_job;

static void pack_task(const void *job, int64_t task, int thread) {
    const packing_job *j = job;
    int64_t first = j->packed->panel_count * task / j->tasks;
    int64_t end = j->packed->panel_count * (task + 1) / j->tasks;
    panels_fill(j->product, j->call->isa, &j->weights, j->packed, first, end,
                (char *)j->call->scratch + thread * j->plan->line_bytes);
    for (int64_t i = first; i < end; i++) {
        const packed_panel *panel = panel_at(j->packed, i);
        float *start = (float *)panel_columns(j->packed, panel).start;
        for (int k = 0; k < panel->width; k++)
            start[k] = j->bias && k < panel->column_count ? j->bias[panel->first_channel + k] : 0;
    }
}

void computed_run(product_call call, const computed_plan *plan, const float *weights,
                  const float *bias) {
    packing_job j = {&call,         plan, product_at(call.isa, plan->product),
                     plan->weights, bias, call.scratch};
    j.weights.data = weights;
    call.packed = j.packed;
    call.plan = &plan->plan;
    call.scratch = (char *)call.scratch + plan->packed_bytes;
    panels_place(j.product, &j.weights, j.packed);
    j.packed->header.product = plan->product;
    j.tasks = plan->packed_bytes < LEAST_SHARED_BYTES ? 1 : pool_threads(call.pool);
    pool_run(call.pool, j.tasks, pack_task, &j);
    product_run(&call);
}
