/* The public editing API, custom ops and the interpreter. */
#include "support/models.h"

static fxq_graph *diamond(void) {
    return parse("%s", "%x = placeholder : f32[n]\n%other = placeholder : f32[3]\n%a = exp(%x)\n%b "
                       "= neg(%a)\n%c = mul(%a, %a)\n"
                       "%d = add(%b, %c)\noutput(%d)");
}

#define NODE(name) fxq_graph_find(g, (name))

static fxq_node *call(fxq_graph *g, const char *op, fxq_node *x) {
    return fxq_add_call(g, op, &x, 1, NULL, 0);
}

static const char *names_of(const fxq_graph *g) {
    const char *names = "";
    for (const fxq_node *n = fxq_graph_last(g); n; n = fxq_node_previous(n))
        names = arena_format(scratch, "%s %s", fxq_node_name(n), names);
    ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
    return names;
}

static bool is_not(void *skipped, const fxq_node *reader) {
    return reader != skipped;
}

START_TEST(nodes_are_inserted_rewired_and_erased) {
    fxq_graph *g = diamond();
    fxq_node *users[2];
    ck_assert(fxq_node_users(NODE("a"), NULL, 0) == 2 && fxq_node_users(NODE("a"), users, 2) == 2);
    ck_assert(users[0] == NODE("b") && users[1] == NODE("c"));

    fxq_graph_insert_after(g, NODE("a"));
    fxq_node *relu = call(g, "relu", NODE("a"));
    fxq_graph_suggest_name(g, "my node");
    call(g, "sin", relu);
    fxq_node_replace_uses(NODE("a"), relu, is_not, NODE("b"));
    ck_assert(fxq_node_arg(NODE("c"), 1) == relu && fxq_node_arg(NODE("b"), 0) == NODE("a") &&
              fxq_node_arg(relu, 0) == NODE("a"));
    ck_assert_str_eq(names_of(g), "x other a relu my_node b c d output ");

    fxq_node_set_arg(fxq_graph_last(g), 0, NODE("c"));
    for (fxq_node *n = fxq_graph_last(g); (n = fxq_node_previous(n)) != NULL;)
        if (fxq_node_users(n, NULL, 0) == 0)
            fxq_node_erase(n);
    ck_assert_str_eq(names_of(g), "x a relu c output ");
    ck_assert(fxq_graph_input_count(g) == 1 && !NODE("b"));

    fxq_graph_set_origin(g, "source", "module");
    ck_assert_str_eq(fxq_node_scope(fxq_add_statement(g, "%late = exp(%x)")), "module");

    fxq_graph_insert_before(g, NODE("x"));
    ck_assert_ptr_eq(fxq_add_input(g, "first", &(fxq_tensor){FXQ_U8}), fxq_graph_first(g));
    ck_assert_ptr_eq(fxq_graph_input(g, 0), fxq_graph_first(g));
}
END_TEST

START_TEST(misuse_names_the_node_and_changes_nothing) {
    fxq_graph *g = diamond();
    fxq_node *gone = call(g, "sin", NODE("x"));
    fxq_node_erase(gone);
    const char *before = text_of(g, 0);
    fxq_node_erase(NODE("a"));
    assert_error("node %a: it cannot be erased while");
    fxq_node_erase(gone);
    assert_error("%sin has been erased");
    fxq_node_erase(fxq_graph_last(g));
    assert_error("the output node cannot be erased");
    fxq_node_replace_uses(NODE("a"), NODE("c"), NULL, NULL);
    assert_error("node %b: %c is not defined yet");
    fxq_node_replace_uses(NODE("a"), NODE("other"), NULL, NULL);
    assert_error("%other cannot stand for %a");
    fxq_node_replace_uses(NODE("a"), fxq_graph_find(diamond(), "x"), NULL, NULL);
    assert_error("%x belongs to another graph");
    fxq_node_replace_uses(NODE("a"), NULL, NULL, NULL);
    assert_error("not NULL");
    fxq_node_set_arg(NODE("b"), 0, NODE("other"));
    assert_error("node %b: that argument would change its type");
    fxq_node_set_arg(NODE("b"), 0, NODE("b"));
    assert_error("%b is not defined yet");
    fxq_node_set_arg(NODE("b"), 0, NULL);
    assert_error("`x` is missing");
    fxq_node_set_arg(NODE("b"), 1, NODE("x"));
    assert_error("argument 1 cannot be set");
    fxq_graph_insert_after(g, fxq_graph_last(g));
    assert_error("nothing can follow");
    fxq_graph_insert_before(g, gone);
    assert_error("%sin has been erased");
    call(g, "relu", fxq_graph_last(g));
    assert_error("%output is not defined yet");
    fxq_add_input(g, "tuple", fxq_node_tensor(fxq_graph_last(g)));
    assert_error("expected an input's type, not NULL");
    fxq_graph *picks = parse("%s", "%v = placeholder : f32[2]\n%m = placeholder : f32[2, 3]\n%i = "
                                   "placeholder : s64[]\n%y = gather(%m, %i, axis=1)\noutput(%y)");
    fxq_node_set_arg(fxq_graph_find(picks, "y"), 0, fxq_graph_input(picks, 0));
    assert_error("`axis` has 1, but the argument has 1 axes");
    fxq_add_statement(g, "%e = relu(%x) : f32[3]");
    assert_refusal(FXQ_ERROR_FORMAT, "declared with the wrong type");
    ck_assert_str_eq(text_of(g, 0), before);
    ck_assert_int_eq(fxq_graph_verify(g), FXQ_OK);
}
END_TEST

typedef struct capture {
    const char *name;
    fxq_tensor value;
    int nodes;
} capture;

static void keep_value(void *user, const fxq_node *n, const fxq_tensor *values, int count) {
    capture *c = user;
    c->nodes++;
    if (strcmp(fxq_node_name(n), c->name) == 0) {
        c->value = values[count - 1];
        c->value.data = arena_copy(scratch, c->value.data, tensor_bytes(&c->value));
    }
}

static fxq_tensor value_in(const fxq_graph *g, const fxq_tensor *inputs, const char *name) {
    capture c = {name};
    ck_assert_int_eq(fxq_interpret(g, inputs, fxq_graph_input_count(g), keep_value, &c), FXQ_OK);
    ck_assert_uint_eq((size_t)c.nodes, fxq_graph_id_limit(g));
    return c.value;
}

START_TEST(an_extract_computes_what_that_part_did) {
    fxq_graph *g = small_cnn();
    fxq_node_set_data(NODE("c2"), g);
    fxq_graph *part =
        keep(fxq_graph_extract(g, (fxq_node *[]){NODE("p")}, 1, (fxq_node *[]){NODE("r2")}, 1));
    ck_assert_str_eq(names_of(part), "w2 b p c2 sum r2 output ");
    ck_assert_ptr_eq(fxq_node_data(fxq_graph_find(part, "c2")), g);
    const fxq_tensor *x = random_inputs(g);
    fxq_tensor pooled = value_in(g, x, "p");
    fxq_tensor expected = value_in(g, x, "r2");
    ck_assert(same_bytes(interpret(keep(fxq_parse(ctx, text_of(part, FXQ_DUMP_WEIGHTS))), &pooled),
                         &expected));
    ck_assert_str_eq(names_of(keep(fxq_graph_extract(g, NULL, 0, (fxq_node *[]){NODE("c1")}, 1))),
                     "x w1 c1 output ");
}
END_TEST

START_TEST(a_missing_path_names_its_missing_part) {
    fxq_graph *g = parse("%s", "%w = get_attr \"enc.layer.0.weight\" : u8[] = [1]\n%s = get_attr "
                               "\"s_9\" : u8[] = [1]\noutput(%w)");
    ck_assert_ptr_eq(fxq_graph_attr(g, "enc.layer.0.weight"), NODE("w"));
    static const char *const cases[][2] = {
        {"enc.layer.1.weight", "'enc.layer' has no '1'"},
        {"enc.lay", "'enc' has no 'lay'"},
        {"dec.layer", "the graph has no 'dec'"},
        {"enc.layer", "is a module"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_ptr_null(fxq_graph_attr(g, cases[i][0]));
        assert_error(cases[i][1]);
    }
    ck_assert_str_eq(fxq_graph_fresh_attr_name(g, "s 9"), "s_10");
    ck_assert_str_eq(fxq_graph_fresh_attr_name(g, "0.a"), "_0_a");
}
END_TEST

START_TEST(repeated_requests_fill_one_series_of_names) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *last = NULL;
    for (int i = 0; i < 20000; i++)
        last = graph_scalar(g, fxq_graph_fresh_attr_name(g, i % 2 ? "w" : "w_7"), FXQ_U8, 0);
    ck_assert_str_eq(fxq_node_target(last), "w_19999");
}
END_TEST

START_TEST(a_quantized_value_gives_its_parameters) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 8);
    g = keep(fxq_quantize(g, &samples, NULL));
    for (int lowered = 0; lowered <= 1; lowered++) {
        int found = 0;
        EACH_NODE(n, g) {
            fxq_qparams p = {sizeof p};
            bool codes = n->results && dtypes[n->results->dtype].size == 1;
            ck_assert_msg(fxq_node_qparams(n, &p) ==
                              (codes || strcmp(n->target, "dequantize") == 0),
                          "%s", n->name);
            found += codes && strstr(p.scale->target, "_scale_") &&
                     strstr(p.zero_point->target, "_zero_point_");
        }
        ck_assert_int_eq(found, 9);
        fxq_run_passes(g, "lower", NULL);
    }
}
END_TEST

static const char *halves_infer(const fxq_op_call *c) {
    const fxq_tensor *x = c->args[0];
    if (x->rank != 1 || x->dtype != FXQ_F32)
        return "expected a vector of floats";
    c->results[0] = c->results[1] = *x;
    c->results[0].shape[0] = c->results[1].shape[0] =
        fxq_op_call_dim(c, FXQ_DIM_FLOOR_DIV, x->shape[0], c->literals[0].ints[0]);
    return NULL;
}

static const char *halves_eval(const fxq_op_call *c) {
    size_t bytes = fxq_tensor_bytes(c->results);
    int swap = strcmp(c->literals[1].word, "swapped") == 0;
    for (int i = 0; i < 2; i++)
        memcpy(c->results[i ^ swap].data, (const char *)c->args[0]->data + (size_t)i * bytes,
               bytes);
    return isnan(*(const float *)c->args[0]->data) ? c->user : NULL;
}

static fxq_op_def halves(void) {
    static const fxq_literal literals[] = {{"parts", FXQ_LITERAL_INT, 1, {2}},
                                           {"order", FXQ_LITERAL_WORD, .word = "plain, swapped"}};
    return (fxq_op_def){sizeof(fxq_op_def),   "acme.ops.TwoHalves", "x, unused?", literals, 2, 2,
                        "it starts with NaN", halves_infer,         halves_eval};
}

START_TEST(a_custom_op_works_wherever_a_built_in_one_does) {
    fxq_op_def def = halves();
    fxq_register_op(ctx, &def);
    ck_assert_str_eq(fxq_op_namespace(ctx, def.name), "acme.ops");
    ck_assert_str_eq(fxq_op_namespace(ctx, "conv"), "fxq");
    ck_assert(fxq_op_has_arg(ctx, def.name, "order") && fxq_op_has_arg(ctx, "conv", "bias") &&
              !fxq_op_has_arg(ctx, "relu", "bias"));

    fxq_graph *g = parse("%s", "%x = placeholder : f32[n]\n%t = acme.ops.TwoHalves(%x, "
                               "order=swapped)\n%y = getitem(%t, index=0)\noutput(%y)");
    assert_contains(text_of(g, 0), "(f32[floordiv(n, 2)], f32[floordiv(n, 2)])");
    ck_assert(!fxq_node_tensor(NODE("t")) && fxq_node_item(NODE("t"), 1) &&
              !fxq_node_item(NODE("t"), 2));
    fxq_save(g, "custom.fxq");
    float x[] = {1, 2, 3, 4};
    fxq_tensor input = {FXQ_F32, 1, {4}, x};
    ck_assert(same_bytes(run_on(keep(fxq_load(ctx, "custom.fxq")), &input, NULL, NULL, 1),
                         &(fxq_tensor){FXQ_F32, 1, {2}, x + 2}));
    fxq_tensor second = value_in(g, &input, "t");
    ck_assert(same_bytes(&second, &(fxq_tensor){FXQ_F32, 1, {2}, x}));

    x[0] = NAN;
    fxq_interpret(g, &input, 1, NULL, NULL);
    assert_error("node %t: it starts with NaN");
    ck_assert_str_eq(fxq_node_name(call(g, def.name, NODE("x"))), "two_halves");
    call(g, def.name, graph_scalar(g, "s", FXQ_F32, 0));
    assert_error("acme.ops.TwoHalves(f32[]): expected a vector of floats");
    fxq_register_op(ctx, &def);
    assert_error("already registered");
    def.name = "bare";
    fxq_register_op(ctx, &def);
    assert_error("namespace.op");
}
END_TEST

START_TEST(a_custom_op_survives_a_context_that_lacks_it) {
    fxq_op_def def = halves();
    fxq_register_op(ctx, &def);
    fxq_graph *g = parse("%s", "%x = placeholder : f32[n]\n%t = acme.ops.TwoHalves(%x, parts=4, "
                               "order=swapped)\n%y = getitem(%t, index=0)\noutput(%y)");
    fxq_save(g, "first.fxq");
    fxq_context *plain = fxq_context_new(NULL);
    fxq_graph *opened = fxq_load(plain, "first.fxq");
    fxq_graph *pinned = fxq_graph_clone_pinned(opened, &(fxq_input_shape){"x", 1, {8}}, 1);
    ck_assert_int_eq(fxq_node_tensor(fxq_graph_output(pinned, 0))->shape[0], 2);
    ck_assert_int_eq(fxq_save(opened, "second.fxq"), FXQ_OK);
    ck_assert_str_eq(text_of(keep(fxq_load(ctx, "second.fxq")), 0), text_of(g, 0));
    ck_assert_ptr_null(fxq_compile(opened, NULL));
    ck_assert_int_eq(fxq_error_status(plain), FXQ_ERROR_UNSUPPORTED);
    assert_contains(fxq_error_message(plain), "node %t: the custom op 'acme.ops.TwoHalves' is not");
    fxq_graph_free(pinned);
    fxq_graph_free(opened);
    fxq_context_free(plain);

    static const char *const faults[][2] = {
        {"%z = acme.other(%x)", "[unsupported] register it, or declare the type"},
        {"%z = other(%x) : f32[n]", "[unsupported] there is no op 'other'"},
        {"%z = acme.other(%x) : f32[-1]", "negative size"},
        {"%z = acme.other(%x) : (f32[n])", "[format] expected ','"},
        {"%z = acme.other(%t) : f32[n]", "is a tuple"},
        {"%z = acme.other(a=1, b=1, c=1, d=1, e=1, f=1, g=1) : f32[]",
         "[unsupported] at most 6 literals"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        ck_assert_ptr_null(fxq_add_statement(g, faults[i][0]));
        assert_error(faults[i][1]);
    }
}
END_TEST

START_TEST(a_literal_is_found_even_at_its_default) {
    fxq_graph *g = parse("%s", "%x = placeholder : f32[2, 3]\n%a = softmax(%x)\n"
                               "%b = leaky_relu(%a, alpha=0.25)\noutput(%b)");
    fxq_literal literal;
    ck_assert(fxq_node_find_literal(NODE("a"), "axis", &literal));
    ck_assert_str_eq(literal.name, "axis");
    ck_assert_int_eq(literal.ints[0], 1); /* the default, -1, made non-negative */
    ck_assert(fxq_node_find_literal(NODE("b"), "alpha", &literal) && literal.real == 0.25);
    ck_assert(!fxq_node_find_literal(NODE("b"), "axis", &literal));
    ck_assert(!fxq_node_find_literal(NODE("x"), "axis", &literal));
    ck_assert(!fxq_node_find_literal(fxq_graph_last(g), "axis", &literal));
}
END_TEST

START_TEST(every_dtype_has_its_name_and_size) {
    const char *all = "";
    for (int dtype = FXQ_BOOL; dtype >= 0; dtype--)
        all = arena_format(scratch, "%s:%zu %s", fxq_dtype_name(dtype), fxq_dtype_size(dtype), all);
    ck_assert_str_eq(
        all, "f32:4 f64:8 f16:2 bf16:2 u8:1 u16:2 u32:4 u64:8 s8:1 s16:2 s32:4 s64:8 bool:1 ");
    ck_assert(!fxq_dtype_name(FXQ_BOOL + 1) && fxq_dtype_size(FXQ_BOOL + 1) == 0);
}
END_TEST

START_TEST(an_erased_input_frees_its_name) {
    fxq_graph *g = parse("%%x = placeholder : f32[]\n%%y = placeholder : f32[]\noutput(%%y)");
    ck_assert_ptr_null(fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32}));
    assert_error("there is already an input of that name");
    fxq_node_erase(node_named(g, "x"));
    ck_assert_ptr_nonnull(fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32}));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, an_erased_input_frees_its_name);
    tcase_add_test(tests, a_custom_op_survives_a_context_that_lacks_it);
    tcase_add_test(tests, a_literal_is_found_even_at_its_default);
    tcase_add_test(tests, every_dtype_has_its_name_and_size);
    tcase_add_test(tests, nodes_are_inserted_rewired_and_erased);
    tcase_add_test(tests, misuse_names_the_node_and_changes_nothing);
    tcase_add_test(tests, an_extract_computes_what_that_part_did);
    tcase_add_test(tests, a_missing_path_names_its_missing_part);
    tcase_add_test(tests, repeated_requests_fill_one_series_of_names);
    tcase_add_test(tests, a_quantized_value_gives_its_parameters);
    tcase_add_test(tests, a_custom_op_works_wherever_a_built_in_one_does);
}
