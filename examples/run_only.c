/* Loads a .fxq file and runs it once on zeros. Linked statically with --gc-sections, it holds only
 * what running needs: see "A small program" in docs/embedding.md. */
#include <fxq/fxq.h>
#include <stdio.h>
#include <stdlib.h>

static void print_outputs(const fxq_graph *graph, const fxq_tensor *outputs) {
    for (int i = 0; i < fxq_graph_output_count(graph); i++) {
        printf("%s: %s[", fxq_graph_output_name(graph, i), fxq_dtype_name(outputs[i].dtype));
        for (int axis = 0; axis < outputs[i].rank; axis++)
            printf("%s%lld", axis ? ", " : "", (long long)outputs[i].shape[axis]);
        puts("]");
    }
}

static void run_on_zeros(fxq_context *ctx, const fxq_graph *graph) {
    const int count = fxq_graph_input_count(graph);
    fxq_tensor *inputs = calloc((size_t)count + 1, sizeof *inputs);
    if (!inputs) {
        fxq_error_set(ctx, FXQ_ERROR_MEMORY, "out of memory");
        return;
    }
    /* This chooses the free sizes. */
    if (fxq_graph_small_inputs(graph, inputs) == FXQ_OK)
        for (int i = 0; i < count; i++)
            inputs[i].data = calloc(fxq_tensor_bytes(&inputs[i]), 1);
    fxq_program *program = fxq_compile(graph, NULL);
    fxq_session *session = fxq_session_new(ctx, program, NULL);
    const fxq_tensor *outputs = fxq_run(session, inputs, count);
    if (outputs)
        print_outputs(graph, outputs);
    fxq_session_free(session);
    fxq_program_free(program);
    for (int i = 0; i < count; i++)
        free(inputs[i].data);
    free(inputs);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: run_only MODEL.fxq\n", stderr);
        return 2;
    }
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_graph *graph = fxq_load(ctx, argv[1]);
    if (graph)
        run_on_zeros(ctx, graph);
    const bool has_failed = fxq_error_status(ctx) != FXQ_OK;
    if (has_failed)
        fprintf(stderr, "%s\n", fxq_error_message(ctx));
    fxq_graph_free(graph);
    fxq_context_free(ctx);
    return has_failed;
}
