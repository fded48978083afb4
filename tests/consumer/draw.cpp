// Uses all three libraries from C++: draw MODEL OUT.svg
#include <cstdio>
#include <fxq/dump.h>
#include <fxq/io.h>

// The libraries use these names inside. A host may too.
extern "C" {
int arena_free, error_set, mem_alloc, onnx__model_proto__unpack, pool_run;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    fxq_context *ctx = fxq_context_new(nullptr);
    fxq_graph *graph = fxq_import(ctx, argv[1], nullptr);
    fxq_status status = fxq_save_drawing(graph, argv[2], nullptr);
    std::fputs(fxq_error_message(ctx), stderr);
    fxq_graph_free(graph);
    fxq_context_free(ctx);
    return status != FXQ_OK;
}
