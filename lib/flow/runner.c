#include "flow/runner.h"

#include "base/maths/doubles.h"
#include "lower/backend.h"

#include <math.h>

runner runner_open(fxq_graph *g, const fxq_quantize_options *o, const fxq_session_options *watch) {
    if (!g)
        return (runner){0};
    fxq_context *ctx = g->ctx;
    runner r = {.input_count = (int)g->inputs.count, .output_count = g->output->arg_count};
    fxq_session_options options = watch ? *watch : (fxq_session_options){sizeof options};
    options.threads = o->threads;
    options.flags |= FXQ_RUN_ALLOW_NAN | FXQ_RUN_KEEP_AXES;
    r.program =
        compile_owned(g, &(fxq_compile_options){sizeof(fxq_compile_options), .isa = o->isa});
    r.session = fxq_session_new(ctx, r.program, &options);
    return r;
}

void runner_close(runner *r) {
    fxq_session_free(r->session);
    fxq_program_free(r->program);
    *r = (runner){0};
}

fxq_tensor *copy_tensors(arena *a, const fxq_tensor *tensors, int count) {
    fxq_tensor *copies = tensors ? ARENA_NEW(a, fxq_tensor, count) : NULL;
    for (int i = 0; copies && i < count; i++) {
        copies[i] = tensors[i];
        copies[i].data = arena_alloc(a, tensor_bytes(&tensors[i]), 1);
        if (copies[i].data && tensors[i].data)
            memcpy(copies[i].data, tensors[i].data, tensor_bytes(&tensors[i]));
    }
    return failed(a->ctx) ? NULL : copies;
}

void add_energies(energy *totals, const fxq_tensor *exact, const fxq_tensor *actual, int count) {
    for (int i = 0; totals && exact && actual && i < count; i++)
        energy_add(&totals[i], &exact[i], &actual[i]);
}

double worst_decibels(const energy *totals, int count) {
    double worst = INFINITY;
    for (const energy *e = totals; totals && e < totals + count; e++) {
        double db = e->noise == 0 ? INFINITY : decibels_of(e->signal / e->noise);
        worst = is_worse(db, worst) ? db : worst;
    }
    return worst;
}
