/* Builds relu(linear(x)) by hand, prints it and runs it. */
#include <fxq/fxq.h>
#include <stdio.h>

int main(void) {
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_graph *graph = fxq_graph_new(ctx);

    fxq_tensor input_type = {FXQ_F32, 2, {fxq_dim_symbol(graph, "batch"), 3}, NULL};
    fxq_tensor weight = {FXQ_F32, 2, {2, 3}, (float[]){1, 0, -1, 2, 2, 2}};
    fxq_node *args[2];
    args[0] = fxq_add_input(graph, "x", &input_type);
    args[1] = fxq_add_constant(graph, "fc.weight", &weight);
    fxq_node *linear = fxq_add_call(graph, "linear", args, 2, NULL, 0);
    fxq_add_output(graph, "y", fxq_add_call(graph, "relu", &linear, 1, NULL, 0));

    char *text = fxq_graph_text(graph, 0);
    fxq_program *program = fxq_compile(graph, NULL);
    fxq_session *session = fxq_session_new(ctx, program, NULL);
    const fxq_tensor *y =
        fxq_run(session, &(fxq_tensor){FXQ_F32, 2, {1, 3}, (float[]){1, 2, 3}}, 1);
    if (y)
        printf("%sy = %g %g\n", text, ((float *)y->data)[0], ((float *)y->data)[1]);
    else
        fprintf(stderr, "%s\n", fxq_error_message(ctx));

    fxq_text_free(ctx, text);
    fxq_session_free(session);
    fxq_program_free(program);
    fxq_graph_free(graph);
    fxq_context_free(ctx);
    return y == NULL;
}
