/* Registers an op, and watches a graph that uses it run node by node. */
#include <fxq/fxq.h>
#include <stdio.h>

static const char *shrink_infer(const fxq_op_call *call) {
    call->results[0] = *call->args[0];
    return call->args[0]->dtype == FXQ_F32 ? NULL : "`x` must be f32";
}

static const char *shrink_eval(const fxq_op_call *call) {
    const float *x = call->args[0]->data;
    float *y = call->results[0].data;
    float by = (float)call->literals[0].real;
    for (int64_t i = 0; i < fxq_tensor_count(call->results); i++)
        y[i] = x[i] > by ? x[i] - by : x[i] < -by ? x[i] + by : 0;
    return NULL;
}

static void show(void *user, const fxq_node *node, const fxq_tensor *values, int count) {
    (void)user, (void)count;
    const float *elements = values->data;
    printf("%s = %g %g\n", fxq_node_name(node), elements[0], elements[1]);
}

int main(void) {
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_register_op(
        ctx, &(fxq_op_def){
                 .size = sizeof(fxq_op_def),
                 .name = "acme.shrink",
                 .args = "x",
                 .literals = &(fxq_literal){.name = "by", .kind = FXQ_LITERAL_FLOAT, .real = 0.5},
                 .literal_count = 1,
                 .infer = shrink_infer,
                 .eval = shrink_eval,
             });
    fxq_graph *graph = fxq_parse(ctx, "fxir 1\n"
                                      "%x = placeholder : f32[2]\n"
                                      "%y = acme.shrink(%x, by=1)\n"
                                      "output(%y)\n");
    fxq_status status =
        fxq_interpret(graph, &(fxq_tensor){FXQ_F32, 1, {2}, (float[]){-1.5F, 5}}, 1, show, NULL);
    if (status != FXQ_OK)
        fprintf(stderr, "%s\n", fxq_error_message(ctx));
    fxq_graph_free(graph);
    fxq_context_free(ctx);
    return status != FXQ_OK;
}
