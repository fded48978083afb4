/* Registers a backend that evaluates sums and products of f32 vectors one element at a time. */
#include <fxq/fxq.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_SLOTS = 64 };

/* A value's handle is its slot. The inputs have the first, and each layer adds one. */
typedef struct formula {
    struct {
        char op;
        intptr_t x, y;
    } slots[MOST_SLOTS];
    int count;
    int64_t length;
} formula;

static const char *supports(const fxq_layer *layer) {
    const fxq_value *x = fxq_layer_arg(layer, "x");
    const fxq_value *y = fxq_layer_arg(layer, "y");
    if (x->role == FXQ_VALUE_CONSTANT || y->role == FXQ_VALUE_CONSTANT)
        return "it has a constant";
    return x->tensor->dtype == FXQ_F32 && x->tensor->rank == 1 && y->tensor->rank == 1 &&
                   x->tensor->shape[0] == y->tensor->shape[0]
               ? NULL
               : "it is not on f32 vectors of one length";
}

static const char *begin(fxq_network *net) {
    formula *f = net->state = calloc(1, sizeof *f);
    if (!f)
        return "out of memory";
    f->length = net->inputs[0]->tensor->shape[0];
    for (; f->count < net->input_count; f->count++)
        net->inputs[f->count]->handle = f->count;
    return NULL;
}

static const char *convert(const fxq_layer *layer) {
    formula *f = layer->network->state;
    if (f->count >= MOST_SLOTS || layer->result->tensor->shape[0] != f->length)
        return "the region is too large, or has vectors of two lengths";
    f->slots[f->count].op = *(const char *)layer->detail;
    f->slots[f->count].x = fxq_layer_arg(layer, "x")->handle;
    f->slots[f->count].y = fxq_layer_arg(layer, "y")->handle;
    layer->result->handle = f->count++;
    return NULL;
}

static const char *run(fxq_network *net) {
    const formula *f = net->state;
    float v[MOST_SLOTS] = {0};
    for (int64_t at = 0; at < f->length; at++) {
        for (int i = 0; i < f->count; i++) {
            float x = v[f->slots[i].x];
            float y = v[f->slots[i].y];
            v[i] = i < net->input_count    ? ((const float *)net->inputs[i]->tensor->data)[at]
                   : f->slots[i].op == '+' ? x + y
                                           : x * y;
        }
        for (int i = 0; i < net->output_count; i++)
            ((float *)net->outputs[i]->tensor->data)[at] = v[net->outputs[i]->handle];
    }
    return NULL;
}

static void release(fxq_network *net) {
    free(net->state);
}

static void show(void *user, const fxq_step *step) {
    (void)user;
    const float *elements = step->result->data;
    printf("%s gave %g %g\n", step->kernel, elements[0], elements[1]);
}

int main(void) {
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_register_backend(ctx, &(fxq_backend_def){.size = sizeof(fxq_backend_def),
                                                 .name = "acme",
                                                 .begin = begin,
                                                 .run = run,
                                                 .release = release});
    fxq_register_converter(
        ctx, "acme",
        &(fxq_converter_def){sizeof(fxq_converter_def), "add", supports, convert, "+"});
    fxq_register_converter(
        ctx, "acme",
        &(fxq_converter_def){sizeof(fxq_converter_def), "mul", supports, convert, "*"});
    fxq_graph *graph = fxq_parse(ctx, "fxir 1\n"
                                      "%x = placeholder : f32[n]\n"
                                      "%size = abs(%x)\n"
                                      "%sum = add(%x, %size)\n"
                                      "%y = mul(%sum, %size)\n"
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
