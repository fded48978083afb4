#include <fxq/io.h>
#include <stdio.h>

int main(int argc, char **argv) { /* quickstart MODEL.onnx SAMPLES.npz */
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_graph *model = fxq_import(ctx, argc > 2 ? argv[1] : "model.onnx", NULL);
    fxq_samples *data = fxq_data_open(model, argc > 2 ? argv[2] : "calib.npz", NULL);
    fxq_graph *int8 = fxq_quantize(model, data, NULL);
    fxq_program *program = fxq_compile(int8, NULL);
    fxq_session *session = fxq_session_new(ctx, program, NULL);
    const fxq_tensor *y = session ? fxq_run(session, data->read(data->user, 0), 1) : NULL;
    if (y) /* the first error sticks to the context, so one check is enough */
        printf("%d values, the first %g\n", (int)fxq_tensor_count(y), *(float *)y->data);
    else
        fprintf(stderr, "%s\n", fxq_error_message(ctx));
    fxq_session_free(session), fxq_program_free(program);
    fxq_graph_free(int8), fxq_data_free(data), fxq_graph_free(model);
    fxq_context_free(ctx);
    return y == NULL;
}
