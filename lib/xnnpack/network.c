/* The backend's life cycle. Each network is an XNNPACK runtime with buffers of its own at its
 * edges, since XNNPACK reads past the end of a tensor. */
#include "builder.h"

#include <fxq/xnnpack.h>
#include <stdlib.h>

/* A lone op gains nothing that would pay for copying its arguments and its result. */
enum { LEAST_REGION = 2 };

static const char *fault_of(enum xnn_status status) {
    static const char *const faults[] = {
        [xnn_status_invalid_parameter] = "XNNPACK found a parameter invalid",
        [xnn_status_unsupported_parameter] = "XNNPACK does not support a parameter",
        [xnn_status_unsupported_hardware] = "XNNPACK does not support this processor",
        [xnn_status_out_of_memory] = "XNNPACK ran out of memory",
    };
    bool known = (size_t)status < sizeof faults / sizeof *faults && faults[status];
    return status == xnn_status_success ? NULL : known ? faults[status] : "XNNPACK failed";
}

void check(builder *b, enum xnn_status status) {
    b->fault = b->fault ? b->fault : fault_of(status);
}

void *allocate(builder *b, size_t bytes) {
    block *made = b->fault ? NULL : calloc(1, sizeof *made + bytes + XNN_EXTRA_BYTES);
    if (!made) {
        check(b, xnn_status_out_of_memory);
        return NULL;
    }
    made->next = b->blocks;
    b->blocks = made;
    return made->bytes;
}

void copy_elements(void *to, const void *from, const fxq_tensor *type) {
    size_t bytes = fxq_tensor_bytes(type);
    if (type->dtype != FXQ_U8) {
        memcpy(to, from, bytes);
        return;
    }
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)from)[i] ^ SIGN_BIT;
}

static const char *open_session(void *user, int threads, void **session) {
    (void)user;
    *session = threads > 1 ? pthreadpool_create((size_t)threads) : NULL;
    return threads > 1 && !*session ? "XNNPACK's threads could not be started" : NULL;
}

static void close_session(void *user, void *session) {
    (void)user;
    if (session)
        pthreadpool_destroy(session);
}

static const char *begin(fxq_network *net) {
    builder *b = net->state = calloc(1, sizeof *b);
    if (!b)
        return fault_of(xnn_status_out_of_memory);
    int count = net->input_count + net->output_count;
    b->ports = allocate(b, (size_t)count * sizeof *b->ports);
    check(b, xnn_create_subgraph((uint32_t)count, 0, &b->subgraph));
    for (int i = 0; i < count && !b->fault; i++) {
        fxq_value *v = i < net->input_count ? net->inputs[i] : net->outputs[i - net->input_count];
        b->ports[i].id = new_tensor(b, v, extents_of(v), (uint32_t)i);
        b->ports[i].data = allocate(b, fxq_tensor_bytes(v->tensor));
        v->handle = (intptr_t)b->ports[i].id + 1;
    }
    return b->fault;
}

static const char *finish(fxq_network *net) {
    builder *b = net->state;
    /* The threads must not spin while cpu runs the nodes between regions. */
    check(b, xnn_create_runtime_v2(b->subgraph, net->session, XNN_FLAG_YIELD_WORKERS, &b->runtime));
    if (!b->fault)
        check(b, xnn_setup_runtime(b->runtime, (size_t)net->input_count + (size_t)net->output_count,
                                   b->ports));
    return b->fault;
}

static const char *run(fxq_network *net) {
    const builder *b = net->state;
    for (int i = 0; i < net->input_count; i++)
        copy_elements(b->ports[i].data, net->inputs[i]->tensor->data, net->inputs[i]->tensor);
    const char *fault = fault_of(xnn_invoke_runtime(b->runtime));
    for (int i = 0; !fault && i < net->output_count; i++)
        copy_elements(net->outputs[i]->tensor->data, b->ports[net->input_count + i].data,
                      net->outputs[i]->tensor);
    return fault;
}

static void release(fxq_network *net) {
    builder *b = net->state;
    if (!b)
        return;
    if (b->runtime)
        xnn_delete_runtime(b->runtime);
    if (b->subgraph)
        xnn_delete_subgraph(b->subgraph);
    for (block *at = b->blocks, *next = NULL; at; at = next) {
        next = at->next;
        free(at);
    }
    free(b);
}

static const fxq_backend_def xnnpack = {
    .size = sizeof xnnpack,
    .name = "xnnpack",
    .passes = "simplify, lower, cpu",
    .flags = FXQ_BACKEND_FINITE_ONLY,
    .min_region_size = LEAST_REGION,
    .open_session = open_session,
    .close_session = close_session,
    .begin = begin,
    .finish = finish,
    .run = run,
    .release = release,
};

fxq_status fxq_register_xnnpack(fxq_context *ctx) {
    static const fxq_converter_def *const tables[] = {xnnpack_layers, xnnpack_pools,
                                                      xnnpack_pointwise, NULL};
    const char *fault = fault_of(xnn_initialize(NULL));
    if (fault)
        fxq_error_set(ctx, FXQ_ERROR_UNSUPPORTED, fault);
    fxq_register_backend(ctx, &xnnpack);
    for (const fxq_converter_def *const *table = tables; *table; table++)
        for (const fxq_converter_def *row = *table; row->pattern; row++)
            fxq_register_converter(ctx, "xnnpack", row);
    return fxq_error_status(ctx);
}
