/* A caller's kernels, on the public API: what they see, which nodes they get, and how misuse ends.
 */
#include "support/models.h"

/* A linear layer on weights that are packed as [input][output], and scaled by the detail. */
typedef struct bound_linear {
    int64_t rows, inputs, outputs;
} bound_linear;

static struct {
    int packs, binds;
    int64_t declined_rows;
    bool run_fails, bind_asks_for_memory;
    const char *literal;
} script;

static const char *check_matrix(const fxq_layer *layer) {
    if (fxq_layer_arg(layer, "weight")->role != FXQ_VALUE_CONSTANT)
        return "the weight varies";
    return layer->result->tensor->rank == 2 ? NULL : "not a matrix";
}

static void pack_linear(const fxq_kernel_setup *setup) {
    const fxq_tensor *w = setup->args[1];
    float *packed = fxq_kernel_packed_memory(setup, fxq_tensor_bytes(w));
    for (int64_t i = 0; packed && i < w->shape[0] * w->shape[1]; i++)
        packed[i % w->shape[1] * w->shape[0] + i / w->shape[1]] =
            ((const float *)w->data)[i] * *(const float *)setup->detail;
    script.packs++;
}

static int64_t bind_linear(const fxq_kernel_setup *setup, void *bound) {
    const fxq_dim *x = setup->args[0]->shape;
    *(bound_linear *)bound = (bound_linear){x[0], x[1], setup->results->shape[1]};
    script.binds++;
    if (script.bind_asks_for_memory)
        fxq_kernel_packed_memory(setup, 1);
    if (script.literal)
        fxq_kernel_literal(setup, script.literal);
    if (x[0] == script.declined_rows)
        return FXQ_KERNEL_DECLINES;
    return setup->threads * setup->results->shape[1] * (int64_t)sizeof(float);
}

static void multiply_row(const void *job, int64_t row, int thread) {
    const fxq_kernel_call *call = job;
    const bound_linear *b = call->bound;
    float *sums = (float *)call->scratch + thread * b->outputs;
    memset(sums, 0, (size_t)b->outputs * sizeof *sums);
    for (int64_t i = 0; i < b->inputs * b->outputs; i++)
        sums[i % b->outputs] += ((const float *)call->in[0])[row * b->inputs + i / b->outputs] *
                                ((const float *)call->packed)[i];
    memcpy((float *)call->out[0] + row * b->outputs, sums, (size_t)b->outputs * sizeof *sums);
}

static bool run_linear(const fxq_kernel_call *call) {
    if (!script.run_fails)
        fxq_kernel_parallel(call, ((const bound_linear *)call->bound)->rows, multiply_row, call);
    return !script.run_fails;
}

static fxq_kernel linear_kernel(unsigned packs) {
    return (fxq_kernel){sizeof(fxq_kernel), "own", sizeof(bound_linear), bind_linear, run_linear,
                        pack_linear,        packs};
}

static void add_kernel(const char *backend_name, const char *pattern, fxq_kernel k) {
    static const float gain = 2;
    fxq_register_converter(ctx, backend_name,
                           &(fxq_converter_def){sizeof(fxq_converter_def), pattern, check_matrix,
                                                .detail = &gain, .kernel = &k});
}

static fxq_graph *model_on_acme(unsigned packs) {
    memset(&script, 0, sizeof script);
    fxq_register_backend(ctx,
                         &(fxq_backend_def){sizeof(fxq_backend_def), "acme", .passes = "simplify"});
    add_kernel("acme", "linear", linear_kernel(packs));
    return parse("%s",
                 "%x = placeholder : f32[n, 2]\n%w = get_attr : f32[3, 2] = [1, 2, 3, 4, 5, 6]\n"
                 "%h = linear(%x, %w)\n%y = relu(%h)\n%z = linear(%x, %x)\noutput(%y, %z)");
}

static const fxq_compile_options on_acme = {sizeof on_acme, "acme"};
static const fxq_tensor two_rows = {FXQ_F32, 2, {2, 2}, (float[]){1, 0, -2, 1}};

static void note_step(void *user, const fxq_step *done) {
    text_format(user, "%s:%s ", done->node->target, done->kernel);
}

START_TEST(a_kernel_packs_once_binds_for_each_size_and_leaves_the_rest_to_cpu) {
    fxq_program *program = fxq_compile(model_on_acme(1U << 1), &on_acme);
    text steps = {.ctx = ctx};
    fxq_session *s = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 2, &steps, note_step});
    for (int i = 0; i < 2; i++) {
        const fxq_tensor *y = fxq_run(s, &two_rows, 1);
        assert_ok();
        ck_assert(same_bytes(y, &(fxq_tensor){FXQ_F32, 2, {2, 3}, (float[]){2, 6, 10, 0, 0, 0}}));
    }
    ck_assert(script.packs == 1 && script.binds == 1);
    assert_contains(text_string(&steps), "linear:own ");
    assert_contains(text_string(&steps), "relu:elementwise ");
    assert_contains(text_string(&steps), "fused_linear:gemm-computed ");
    ck_assert(fxq_run(s, &(fxq_tensor){FXQ_F32, 2, {1, 2}, two_rows.data}, 1));
    ck_assert(script.packs == 1 && script.binds == 2);
    text_free(&steps);
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

static const char *reason_for(const fxq_partition *p, const char *name) {
    EACH_NODE(n, p->graph) {
        if (n->name && strcmp(n->name, name) == 0)
            return p->reasons[n->id] ? p->reasons[n->id] : "taken";
    }
    return "absent";
}

START_TEST(a_partition_says_why_a_node_gets_no_kernel) {
    fxq_partition *p = fxq_partition_new(model_on_acme(0), &on_acme);
    assert_ok();
    ck_assert_int_eq(p->region_count, 0);
    ck_assert_str_eq(reason_for(p, "h"), "taken");
    ck_assert_str_eq(reason_for(p, "y"), "no converter takes this op");
    ck_assert_str_eq(reason_for(p, "z"), "the weight varies");
    fxq_partition_free(p);
    p = fxq_partition_new(parse("%s", "%x = placeholder : u64[4]\n%y = neg(%x)\noutput(%y)"), NULL);
    assert_ok();
    ck_assert_str_eq(p->backend, "cpu");
    ck_assert_str_eq(reason_for(p, "y"), "there is no microkernel for its types");
    fxq_partition_free(p);
}
END_TEST

/* The op's definition does not have the kernel's gain of 2. */
START_TEST(what_a_kernel_declines_runs_on_the_definition_unless_it_packed) {
    bool packs = _i % 2;
    fxq_session *s = open_session(model_on_acme(packs ? 1U << 1 : 0), "acme", NULL, 1);
    script.run_fails = _i / 2;
    script.declined_rows = script.run_fails ? 0 : 2;
    const fxq_tensor *y = fxq_run(s, &two_rows, 1);
    if (packs)
        assert_refusal(FXQ_ERROR_UNSUPPORTED, script.run_fails ? "node %h: kernel 'own' failed"
                                                               : "node %h: kernel 'own' declined");
    else
        ck_assert(y && ((const float *)y->data)[2] == 5);
    memset(&script, 0, sizeof script);
    y = fxq_run(s, &(fxq_tensor){FXQ_F32, 2, {1, 2}, two_rows.data}, 1);
    ck_assert(y && ((const float *)y->data)[2] == 10);
}
END_TEST

static int64_t bind_strided(const fxq_kernel_setup *setup, void *bound) {
    (void)bound;
    fxq_literal stride = fxq_kernel_literal(setup, "stride");
    fxq_literal before = fxq_kernel_literal(setup, "pad_before");
    ck_assert(stride.count == 2 && stride.ints[1] == 1 && before.count == 2 && before.ints[1] == 0);
    ck_assert_int_eq(fxq_kernel_literal(setup, "pad_after").ints[0], 3);
    script.binds++;
    return FXQ_KERNEL_DECLINES;
}

START_TEST(a_kernel_added_to_a_built_in_backend_gets_literals_as_numbers) {
    memset(&script, 0, sizeof script);
    const fxq_kernel k = {sizeof k, "strided", 0, bind_strided, run_linear};
    fxq_register_converter(ctx, "reference",
                           &(fxq_converter_def){sizeof(fxq_converter_def), "conv", .kernel = &k});
    fxq_graph *g = parse("%s", "%x = placeholder : f32[1, 1, h, 2]\n"
                               "%w = get_attr : f32[1, 1, 1, 1] = [5]\n"
                               "%y = conv(%x, %w, pad_after=[h, 0])\noutput(%y)");
    fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {1, 1, 3, 2}});
    ck_assert(run_on(g, &x, "reference", NULL, 1) && script.binds == 1);
}
END_TEST

static int64_t count_and_decline(const fxq_kernel_setup *setup, void *bound) {
    (void)setup;
    (void)bound;
    script.binds++;
    return FXQ_KERNEL_DECLINES;
}

START_TEST(a_kernel_added_to_cpu_comes_before_the_built_in_one) {
    memset(&script, 0, sizeof script);
    const fxq_kernel k = {sizeof k, "own", 0, count_and_decline, run_linear};
    fxq_register_converter(ctx, "cpu",
                           &(fxq_converter_def){sizeof(fxq_converter_def), "relu", .kernel = &k});
    fxq_graph *g = parse("%s", "%x = placeholder : f32[n, 2]\n%y = relu(%x)\noutput(%y)");
    ck_assert(run_on(g, &two_rows, "cpu", NULL, 1) && script.binds == 1);
}
END_TEST

START_TEST(a_kernel_gets_no_node_where_it_would_pack_what_varies) {
    fxq_partition *p = fxq_partition_new(model_on_acme(1U << 0 | 1U << 1), &on_acme);
    assert_ok();
    ck_assert_str_eq(reason_for(p, "h"), "an argument that the kernel packs is not constant");
    fxq_partition_free(p);
}
END_TEST

START_TEST(misuse_is_an_error) {
    fxq_session *s = open_session(model_on_acme(0), "acme", NULL, 1);
    script.literal = "axis";
    ck_assert(!fxq_run(s, &two_rows, 1));
    assert_error("node %h: linear has no literal `axis`");
    script.bind_asks_for_memory = true;
    ck_assert(!fxq_run(s, &two_rows, 1));
    assert_error("only `pack` may ask for packed memory");

    fxq_kernel k = linear_kernel(0);
    add_kernel("acme", "relu(linear(x, w))", k);
    assert_error("one op, not a pattern");
    add_kernel("acme", "reshape", k);
    assert_error("without a kernel");
    add_kernel("acme", "linear", linear_kernel(1U << 31));
    assert_error("fixed arguments");
    add_kernel("acme", "linear", (fxq_kernel){sizeof k, "own", .run = run_linear});
    assert_error("needs `name`, `bind` and `run`");
    add_kernel("acme", "linear",
               (fxq_kernel){sizeof k, "own", 0, bind_linear, run_linear, .packs = 1});
    assert_error("but no `pack`");
}
END_TEST

/* The first compile in a context registers the built-in backends. */
START_TEST(running_out_of_memory_never_leaves_cpu_without_some_kernels) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[2, 2]\n%y = concat(%x, %x)\noutput(%y)");
    fxq_program *program = NULL;
    for (long skipped = 1; !program; skipped++) {
        fxq_error_clear(ctx);
        memory.fail_at = memory.allocations + skipped;
        program = fxq_compile(g, NULL);
        ck_assert(fxq_error_status(ctx) == (program ? FXQ_OK : FXQ_ERROR_MEMORY));
    }
    memory.fail_at = 0;
    text steps = {.ctx = ctx};
    fxq_session *s = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1, &steps, note_step});
    ck_assert(fxq_run(s, &two_rows, 1));
    ck_assert_str_eq(text_string(&steps), "concat:concat ");
    text_free(&steps);
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_kernel_packs_once_binds_for_each_size_and_leaves_the_rest_to_cpu);
    tcase_add_test(tests, a_partition_says_why_a_node_gets_no_kernel);
    tcase_add_loop_test(tests, what_a_kernel_declines_runs_on_the_definition_unless_it_packed, 0,
                        4);
    tcase_add_test(tests, a_kernel_added_to_cpu_comes_before_the_built_in_one);
    tcase_add_test(tests, a_kernel_gets_no_node_where_it_would_pack_what_varies);
    tcase_add_test(tests, a_kernel_added_to_a_built_in_backend_gets_literals_as_numbers);
    tcase_add_test(tests, misuse_is_an_error);
    tcase_add_test(tests, running_out_of_memory_never_leaves_cpu_without_some_kernels);
}
