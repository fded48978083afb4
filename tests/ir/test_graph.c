#include "support/models.h"

#include "ops/ops.h"

static fxq_graph *chain(void) {
    return parse("%%x = placeholder : f32[2]\n%%a = relu(%%x)\n%%b = neg(%%a)\noutput(%%b)");
}

START_TEST(a_graph_is_built_and_read_through_the_public_api) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *x = fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32, 2, {fxq_dim_symbol(g, "n"), 2}});
    fxq_node *w =
        fxq_add_constant(g, "fc.weight", &(fxq_tensor){FXQ_F32, 2, {1, 2}, (float[]){2, 3}});
    fxq_graph_set_origin(g, "Gemm_1", "fc");
    fxq_node *y = fxq_add_call(g, "linear", (fxq_node *[]){x, w}, 2, NULL, 0);
    y = fxq_add_call(g, "clamp", &y, 1, &(fxq_literal){"max", FXQ_LITERAL_FLOAT, .real = 6}, 1);
    ck_assert_int_eq(fxq_add_output(g, "y", y), FXQ_OK);
    ck_assert_str_eq(text_of(g, 0),
                     "fxir 1\n"
                     "%x = placeholder \"x\" : f32[n, 2]\n"
                     "%fc_weight = get_attr \"fc.weight\" : f32[1, 2] = [2.0, 3.0]\n"
                     "%linear = linear(%x, %fc_weight) : f32[n, 1] from \"Gemm_1\" in \"fc\"\n"
                     "%clamp = clamp(%linear, max=6.0) : f32[n, 1] from \"Gemm_1\" in \"fc\"\n"
                     "output(\"y\" = %clamp)\n");
    const fxq_tensor *out =
        run_on(g, &(fxq_tensor){FXQ_F32, 2, {2, 2}, (float[]){1, 1, 2, 2}}, NULL, NULL, 1);
    ck_assert(same_bytes(out, &(fxq_tensor){FXQ_F32, 2, {2, 1}, (float[]){5, 6}}));
}
END_TEST

START_TEST(misuse_is_an_error_that_names_the_node) {
    fxq_graph *g = chain();
    fxq_node *x = node_named(g, "x");
    CALL(g, &op_relu, NULL, node_named(chain(), "a"));
    assert_error("%a belongs to another graph");
    fxq_node *dead = CALL(g, &op_exp, NULL, x);
    node_erase_dead(dead);
    CALL(g, &op_relu, NULL, dead);
    assert_error("%exp has been erased");
    graph_insert_after(g, x);
    CALL(g, &op_relu, NULL, node_named(g, "b"));
    assert_error("%b is not defined yet");
    fxq_graph_set_origin(g, "/fc/Add", NULL);
    CALL(g, &op_add, NULL, x, graph_scalar(g, "one", FXQ_S32, 1));
    ck_assert_str_eq(fxq_error_node(ctx), "/fc/Add");
    assert_error("node \"/fc/Add\": add(f32[2], s32[]): the dtypes differ");
    fxq_add_call(g, "softmax", &x, 1, &(fxq_literal){"dim"}, 1);
    assert_error("there is no literal `dim`");
    ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
}
END_TEST

START_TEST(the_first_error_sticks_and_nulls_pass_through) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *n = fxq_add_call(g, "nonesuch", NULL, 0, NULL, 0);
    ck_assert_int_eq(fxq_add_output(g, "y", fxq_add_call(g, "relu", &n, 1, NULL, 0)),
                     FXQ_ERROR_UNSUPPORTED);
    ck_assert_ptr_null(fxq_run(
        fxq_session_new(ctx, fxq_compile(fxq_quantize(g, NULL, NULL), NULL), NULL), NULL, 0));
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "nonesuch: there is no such op");
}
END_TEST

START_TEST(order_labels_rise_after_many_insertions_in_one_place) {
    fxq_graph *g = chain();
    fxq_node *x = node_named(g, "x");
    fxq_node *last = x;
    for (int i = 0; i < 3000; i++) {
        graph_insert_after(g, i % 3 ? x : last);
        last = CALL(g, &op_exp, NULL, x);
    }
    ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
}
END_TEST

START_TEST(a_long_chain_is_erased_without_recursion) {
    fxq_graph *g = chain();
    fxq_node *n = node_named(g, "x");
    for (int i = 0; i < 100000; i++)
        n = CALL(g, &op_exp, NULL, n);
    node_erase_dead(n);
    ck_assert_str_eq(text_of(g, 0), text_of(chain(), 0));
}
END_TEST

START_TEST(the_verifier_finds_damage) {
    fxq_graph *g = chain();
    use_set(&node_named(g, "a")->args[0], node_named(g, "b"));
    fxq_graph_verify(g);
    assert_error("node %a: an argument is used before its definition");
    g = chain();
    node_named(g, "a")->results->shape[0] = 3;
    fxq_graph_verify(g);
    assert_error("node %a: its type is not");
    g = chain();
    node_named(g, "a")->uses = NULL;
    fxq_graph_verify(g);
    assert_error("node %b: an argument is missing from");
}
END_TEST

START_TEST(a_clone_shares_weights_and_nothing_else) {
    fxq_graph *g = small_cnn();
    const char *before = text_of(g, FXQ_DUMP_WEIGHTS);
    fxq_graph *copy = keep(fxq_graph_clone(g));
    ck_assert_str_eq(text_of(copy, FXQ_DUMP_WEIGHTS), before);
    ck_assert_ptr_eq(node_named(copy, "w1")->results->data, node_named(g, "w1")->results->data);
    fxq_run_passes(copy, "simplify", NULL);
    ck_assert_str_eq(text_of(g, FXQ_DUMP_WEIGHTS), before);
}
END_TEST

START_TEST(a_clone_in_another_context_leaves_this_one_alone) {
    fxq_graph *g = fxq_graph_clone(small_encoder());
    const char *before = text_of(g, FXQ_DUMP_WEIGHTS);
    fxq_context *other = fxq_context_new(NULL);
    long allocations = memory.allocations;
    fxq_graph *copy = fxq_graph_clone_into(other, g);
    fxq_graph_free(g);
    char *after = fxq_graph_text(copy, FXQ_DUMP_WEIGHTS);
    ck_assert_str_eq(after, before);
    ck_assert_int_eq(fxq_run_passes(copy, "simplify", NULL), FXQ_OK);
    ck_assert_int_eq(fxq_run_passes(copy, "no-such-pass", NULL), FXQ_ERROR_INVALID);
    assert_ok();
    ck_assert_int_eq(memory.allocations, allocations);
    fxq_text_free(other, after);
    fxq_graph_free(copy);
    fxq_context_free(other);
}
END_TEST

START_TEST(every_op_fits_the_limits_and_is_documented) {
    const char *page = arena_format(scratch, "%s%s%s", read_file(source_path("docs/ops.md"), NULL),
                                    read_file(source_path("docs/integers.md"), NULL),
                                    read_file(source_path("docs/data-dependent.md"), NULL));
    for (const fxq_op *const *op = all_ops; *op; op++) {
        ck_assert((*op)->attrs_size <= sizeof(attrs_buffer) && op_param_count(*op) <= MAX_PARAMS);
        assert_contains(page, arena_format(scratch, "`%s`", (*op)->name));
        EACH_FIELD(f, (*op)->fields) {
            assert_contains(page, arena_format(scratch, "`%s", f->name));
        }
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_graph_is_built_and_read_through_the_public_api);
    tcase_add_test(tests, misuse_is_an_error_that_names_the_node);
    tcase_add_test(tests, the_first_error_sticks_and_nulls_pass_through);
    tcase_add_test(tests, order_labels_rise_after_many_insertions_in_one_place);
    tcase_add_test(tests, a_long_chain_is_erased_without_recursion);
    tcase_add_test(tests, the_verifier_finds_damage);
    tcase_add_test(tests, a_clone_shares_weights_and_nothing_else);
    tcase_add_test(tests, a_clone_in_another_context_leaves_this_one_alone);
    tcase_add_test(tests, every_op_fits_the_limits_and_is_documented);
}
