/* The backends that every context has. They are registered as a caller's are. */
#include "lower/backend.h"
#include "lower/backends/backends.h"
#include "lower/cpu/affine.h"
#include "lower/cpu/elementwise.h"
#include "lower/integer/integer.h"

typedef struct builtin {
    const char *name, *passes;
    const fxq_converter_def *const *tables; /* ends with NULL */
} builtin;

#define TABLES(...) ((const fxq_converter_def *const[]){__VA_ARGS__, NULL})

static const builtin builtins[] = {
    [REFERENCE_BACKEND] = {"reference", "simplify, lower",
                           TABLES(reference_converters, integer_converters)},
    [CPU_BACKEND] = {"cpu", "simplify, lower, cpu",
                     TABLES(integer_converters, cpu_layers, cpu_blocks, cpu_matmuls, cpu_overlaps,
                            cpu_pointwise, cpu_elementwise, cpu_dynamic, cpu_pools, cpu_norms,
                            cpu_reductions, cpu_moves, cpu_affine, cpu_indexing, cpu_resampling,
                            cpu_recurrent, cpu_attention)},
};

/* Takes only the passes that the rows above and add_passes() name. */
static fxq_status run_own_passes(fxq_graph *g, const char *pipeline,
                                 const fxq_pass_options *options) {
    static const pass *const passes[] = {
        &pass_simplify, &pass_lower, &pass_cpu, &pass_merge_moves, &pass_fuse_elementwise, NULL};
    if (!failed(g->ctx))
        pipeline_run(g, pipeline, passes, options);
    return status_of(g->ctx);
}

void register_builtin_backends(fxq_context *ctx) {
    for (const builtin *b = builtins; b < builtins + COUNT_OF(builtins); b++) {
        register_backend(ctx,
                         &(fxq_backend_def){sizeof(fxq_backend_def), b->name, .passes = b->passes},
                         run_own_passes);
        for (const fxq_converter_def *const *table = b->tables; *table; table++)
            for (const fxq_converter_def *row = *table; row->pattern; row++)
                fxq_register_converter(ctx, b->name, row);
    }
}
