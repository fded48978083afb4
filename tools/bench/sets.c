/* Times a .fxq file on each instruction set of a build, with one thread, where there is no `fxq
 * bench`: it needs only the core. Float inputs are seeded noise, and the outputs' hash is the same
 * on every platform. docs/platforms.md has the commands. */
#include <fxq/fxq.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_INPUTS = 16, LEAST_CALLS = 3 };

static double seconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void fill(fxq_tensor *t) {
    float *x = t->data = calloc(fxq_tensor_bytes(t), 1);
    uint32_t state = 1;
    for (int64_t i = 0; x && t->dtype == FXQ_F32 && i < fxq_tensor_count(t); i++)
        x[i] = (float)(state = state * 1664525 + 1013904223) / 0x1p32F;
}

static uint32_t hash_of(const fxq_tensor *outputs, int count) {
    uint32_t hash = 0;
    for (const fxq_tensor *t = outputs; t < outputs + count; t++)
        for (size_t i = 0; i < fxq_tensor_bytes(t); i++)
            hash = hash * 31 + ((const uint8_t *)t->data)[i];
    return hash;
}

/* The fastest call in a second. */
static void time_set(fxq_context *ctx, const fxq_graph *graph, const fxq_tensor *inputs,
                     const char *isa) {
    fxq_program *program =
        fxq_compile(graph, &(fxq_compile_options){sizeof(fxq_compile_options), .isa = isa});
    fxq_session *session = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), .threads = 1});
    const fxq_tensor *outputs = NULL;
    double best = 1e9;
    const double start = seconds();
    for (int calls = 0; calls < LEAST_CALLS || (outputs && seconds() < start + 1); calls++) {
        const double before = seconds();
        outputs = fxq_run(session, inputs, fxq_graph_input_count(graph));
        const double taken = seconds() - before;
        best = taken < best ? taken : best;
    }
    if (outputs)
        printf("%-12s %9.2f ms  %08x\n", isa, best * 1000,
               (unsigned)hash_of(outputs, fxq_graph_output_count(graph)));
    fxq_session_free(session);
    fxq_program_free(program);
}

int main(int argc, char **argv) {
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_graph *graph = fxq_load(ctx, argc == 2 ? argv[1] : NULL);
    fxq_tensor inputs[MOST_INPUTS] = {0};
    if (graph && fxq_graph_input_count(graph) > MOST_INPUTS)
        fxq_error_set(ctx, FXQ_ERROR_UNSUPPORTED, "the model has too many inputs");
    else if (graph && fxq_graph_small_inputs(graph, inputs) == FXQ_OK)
        for (int i = 0; i < fxq_graph_input_count(graph); i++)
            fill(&inputs[i]);
    for (int i = 0; fxq_isa_name(i) && fxq_error_status(ctx) == FXQ_OK; i++)
        if (fxq_isa_available(fxq_isa_name(i)))
            time_set(ctx, graph, inputs, fxq_isa_name(i));
    const bool has_failed = fxq_error_status(ctx) != FXQ_OK;
    if (has_failed)
        fprintf(stderr, "%s\n", fxq_error_message(ctx));
    for (int i = 0; i < MOST_INPUTS; i++)
        free(inputs[i].data);
    fxq_graph_free(graph);
    fxq_context_free(ctx);
    return has_failed;
}
