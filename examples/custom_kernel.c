/* Registers a backend with one kernel, for the negation of f32 tensors. `cpu` runs the rest. */
#include <fxq/fxq.h>
#include <stdio.h>

static const char *supports(const fxq_layer *layer) {
    return layer->result->tensor->dtype == FXQ_F32 ? NULL : "it is not f32";
}

static int64_t bind_neg(const fxq_kernel_setup *setup, void *bound) {
    *(size_t *)bound = fxq_tensor_bytes(setup->results) / sizeof(float);
    return 0; /* bytes of scratch space */
}

static bool run_neg(const fxq_kernel_call *call) {
    const float *x = call->in[0];
    float *y = call->out[0];
    for (size_t i = 0; i < *(const size_t *)call->bound; i++)
        y[i] = -x[i];
    return true;
}

static void register_acme(fxq_context *ctx) {
    fxq_backend_def acme = {sizeof acme, "acme"};
    fxq_kernel negate = {sizeof negate, "acme-neg", sizeof(size_t), bind_neg, run_neg};
    fxq_converter_def converter = {sizeof converter, "neg", supports, .kernel = &negate};
    fxq_register_backend(ctx, &acme);
    fxq_register_converter(ctx, "acme", &converter);
}

static void show(void *user, const fxq_step *step) {
    (void)user;
    const float *elements = step->result->data;
    printf("%s gave %g %g\n", step->kernel, elements[0], elements[1]);
}

int main(void) {
    fxq_context *ctx = fxq_context_new(NULL);
    register_acme(ctx);
    fxq_graph *graph = fxq_parse(ctx, "fxir 1\n"
                                      "%x = placeholder : f32[n]\n"
                                      "%flipped = neg(%x)\n"
                                      "%y = relu(%flipped)\n"
                                      "output(%y)\n");
    fxq_program *program = fxq_compile(
        graph, &(fxq_compile_options){.size = sizeof(fxq_compile_options), .backend = "acme"});
    fxq_session *session = fxq_session_new(
        ctx, program,
        &(fxq_session_options){.size = sizeof(fxq_session_options), .after_step = show});
    bool ran = fxq_run(session, &(fxq_tensor){FXQ_F32, 1, {2}, (float[]){-2, 3}}, 1);
    if (!ran)
        fprintf(stderr, "%s\n", fxq_error_message(ctx));
    fxq_session_free(session);
    fxq_program_free(program);
    fxq_graph_free(graph);
    fxq_context_free(ctx);
    return !ran;
}
