/* Filters 32-bit float samples from standard input to standard output, a frame at a time.
 * usage: stream MODEL 'OUTPUT=INPUT' */
#include <fxq/io.h>
#include <stdio.h>

enum { FRAME = 256 };

int main(int argc, char **argv) {
    const char *pair = argc > 2 ? argv[2] : "cache_out_*=cache_in_*";
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_graph *model = fxq_import(ctx, argc > 1 ? argv[1] : "model.onnx", NULL);
    fxq_program *program = fxq_compile(model, NULL);
    fxq_session *session = fxq_session_new(ctx, program, NULL);
    fxq_keep_state(session, &(fxq_state_options){sizeof(fxq_state_options), &pair, 1, 0});

    float samples[FRAME];
    const fxq_tensor frame = {FXQ_F32, 2, {1, FRAME}, samples};
    const fxq_tensor *filtered = NULL;
    /* The state's inputs come after the frame, and are left off. */
    while (fread(samples, sizeof samples, 1, stdin) == 1 &&
           (filtered = fxq_run(session, &frame, 1)))
        fwrite(filtered->data, 1, fxq_tensor_bytes(filtered), stdout);

    const bool has_failed = fxq_error_status(ctx) != FXQ_OK;
    if (has_failed)
        fprintf(stderr, "%s\n", fxq_error_message(ctx));
    fxq_session_free(session), fxq_program_free(program), fxq_graph_free(model);
    fxq_context_free(ctx);
    return has_failed;
}
