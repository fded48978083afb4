#include "support/models.h"

fxq_graph *with_random_weights(const char *source) {
    fxq_graph *g = parse("%s", source);
    ck_assert_msg(g, "%s in: %.1500s", fxq_error_message(ctx), source);
    EACH_NODE(n, g) {
        if (n->kind != FXQ_GET_ATTR || constant_of(n))
            continue;
        constant *c = constant_new(ctx, n->results);
        bool real = dtypes[c->tensor.dtype].is_float;
        for (int64_t i = 0, count = tensor_count(&c->tensor); i < count; i++)
            element_set_real(
                &c->tensor, i,
                real ? random_real((float)n->constant->low, (float)n->constant->high)
                     : (double)random_int((int64_t)n->constant->low, (int64_t)n->constant->high));
        constant_release(n->constant);
        n->constant = c;
        n->results->data = c->tensor.data;
    }
    return g;
}

fxq_graph *small_cnn(void) {
    return with_random_weights(
        "%x = placeholder \"image\" : f32[batch, 3, height, width]\n"
        "%w1 = get_attr : f32[8, 3, 3, 3] = range(-0.4, 0.4)\n"
        "%w2 = get_attr : f32[8, 8, 3, 3] = range(-0.2, 0.2)\n"
        "%w3 = get_attr : f32[5, 8] = range(-1, 1)\n"
        "%v = get_attr : f32[8] = range(0.5, 1)\n"
        "%b = get_attr : f32[8] = range(-0.1, 0.1)\n"
        "%c1 = conv(%x, %w1, pad_before=[1, 1], pad_after=[1, 1]) in \"stem\"\n"
        "%n1 = batch_norm(%c1, %v, %b, %b, %v)\n"
        "%r1 = relu(%n1)\n"
        "%p = max_pool(%r1, kernel=[2, 2], stride=[2, 2])\n"
        "%c2 = conv(%p, %w2, %b, pad_before=[1, 1], pad_after=[1, 1]) in \"block\"\n"
        "%sum = add(%c2, %p)\n"
        "%r2 = relu(%sum)\n"
        "%m = mean(%r2, axes=[2, 3])\n"
        "%flat = reshape(%m, shape=[batch, 8])\n"
        "%y = linear(%flat, %w3) in \"head\"\n"
        "output(\"logits\" = %y)\n");
}

fxq_graph *small_encoder(void) {
    return with_random_weights("%x = placeholder : f32[batch, tokens, 16]\n"
                               "%mask = placeholder : f32[batch, 1, 1, tokens]\n"
                               "%wq = get_attr : f32[16, 16] = range(-0.5, 0.5)\n"
                               "%wv = get_attr : f32[16, 16] = range(-0.5, 0.5)\n"
                               "%wo = get_attr : f32[16, 16] = range(-0.5, 0.5)\n"
                               "%q0 = matmul(%x, %wq)\n"
                               "%q1 = reshape(%q0, shape=[batch, tokens, 2, 8])\n"
                               "%q = transpose(%q1, perm=[0, 2, 1, 3])\n"
                               "%k = transpose(%q1, perm=[0, 2, 3, 1])\n"
                               "%v0 = matmul(%x, %wv)\n"
                               "%v1 = reshape(%v0, shape=[batch, tokens, 2, 8])\n"
                               "%v = transpose(%v1, perm=[0, 2, 1, 3])\n"
                               "%scores = matmul(%q, %k)\n"
                               "%masked = add(%scores, %mask)\n"
                               "%weights = softmax(%masked)\n"
                               "%heads = matmul(%weights, %v)\n"
                               "%back = transpose(%heads, perm=[0, 2, 1, 3])\n"
                               "%joined = reshape(%back, shape=[batch, tokens, 16])\n"
                               "%active = gelu(%joined)\n"
                               "%out = linear(%active, %wo)\n"
                               "%sum = add(%out, %x)\n"
                               "%y = layer_norm(%sum)\n"
                               "output(%y)\n");
}

static const fxq_tensor *stored_sample(void *calls, int64_t index) {
    return ((const fxq_tensor **)calls)[index];
}

fxq_samples random_samples(const fxq_graph *g, int count) {
    const fxq_tensor **calls = ARENA_NEW(scratch, const fxq_tensor *, count);
    for (int i = 0; i < count; i++)
        calls[i] = random_inputs(g);
    return (fxq_samples){sizeof(fxq_samples), .count = count, calls, stored_sample};
}

double agreement_db(const fxq_graph *exact, const fxq_graph *quantized,
                    const fxq_samples *samples) {
    double db = 0;
    fxq_compare_outputs(open_session(exact, NULL, NULL, 1), open_session(quantized, NULL, NULL, 1),
                        samples, &db);
    assert_ok();
    return db;
}
