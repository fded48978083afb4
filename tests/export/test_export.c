/* Graphs are exported, imported again, and compared. */
#include "support/models.h"
#include "support/scored.h"

#include "io/onnx/export/exporter.h"
#include "ir/loops.h"
#include "ops/blocks.h"
#include "ops/integer/integer.h"
#include "ops/lowered.h"

#include <fxq/io.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_same_interface(const fxq_graph *g, const fxq_graph *back) {
    assert_ok();
    ck_assert_int_eq(fxq_graph_input_count(back), fxq_graph_input_count(g));
    ck_assert_int_eq(fxq_graph_output_count(back), fxq_graph_output_count(g));
    for (int i = 0; i < fxq_graph_input_count(g); i++) {
        const fxq_node *inputs[] = {fxq_graph_input(g, i), fxq_graph_input(back, i)};
        char *types[] = {fxq_type_text(g, inputs[0]->results),
                         fxq_type_text(back, inputs[1]->results)};
        ck_assert_str_eq(inputs[0]->target, inputs[1]->target);
        ck_assert_str_eq(types[0], types[1]);
        fxq_text_free(ctx, types[0]);
        fxq_text_free(ctx, types[1]);
    }
    for (int i = 0; i < fxq_graph_output_count(g); i++)
        ck_assert_str_eq(fxq_graph_output_name(g, i), fxq_graph_output_name(back, i));
}

static fxq_graph *round_trip(const fxq_graph *g) {
    fxq_export_onnx(g, "model.onnx");
    fxq_graph *back = keep(fxq_import(ctx, "model.onnx", NULL));
    assert_same_interface(g, back);
    return back;
}

/* Free sizes differ from each other and from 1, which would hide mistakes. */
static const fxq_tensor *uneven_inputs(const fxq_graph *g) {
    fxq_tensor *inputs = ARENA_NEW(scratch, fxq_tensor, g->inputs.count);
    for (size_t i = 0; i < g->inputs.count; i++) {
        fxq_tensor type = *g->inputs.at[i]->results;
        for (fxq_dim *size = type.shape; size < type.shape + type.rank; size++)
            *size = dim_is_constant(*size) ? *size : 3 + 2 * (int64_t)(dim_index(*size) % 4);
        inputs[i] = random_tensor(type);
    }
    return inputs;
}

static void assert_agree(const fxq_graph *g, const fxq_graph *back, double least_db,
                         const char *name) {
    const fxq_tensor *inputs = uneven_inputs(g);
    const fxq_tensor *expected = interpret(g, inputs);
    const fxq_tensor *actual = interpret(back, inputs);
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        ck_assert_msg(!failed(ctx) && same_type(&expected[i], &actual[i]), "%s, %s: %s", name,
                      fxq_graph_output_name(g, i), fxq_error_message(ctx));
        double agreement = sqnr_db(&expected[i], &actual[i]);
        ck_assert_msg(agreement >= least_db, "%s, %s: %.1f dB", name, fxq_graph_output_name(g, i),
                      agreement);
    }
}

static void assert_second_run_allocates_nothing(const fxq_graph *g, const char *name) {
    fxq_session *s = open_session(g, NULL, NULL, 1);
    const fxq_tensor *inputs = uneven_inputs(g);
    ck_assert_ptr_nonnull(fxq_run(s, inputs, fxq_graph_input_count(g)));
    long before = memory.allocations;
    ck_assert_ptr_nonnull(fxq_run(s, inputs, fxq_graph_input_count(g)));
    ck_assert_msg(memory.allocations == before, "%s allocates", name);
}

/* A case is "=== name [~dB]" and a graph, whose every call is an output. */
START_TEST(every_op_comes_back_and_runs_without_allocating) {
    map tested = {0};
    char *next = read_file(source_path("tests/export/ops.cases"), NULL);
    while (next) {
        char *name = strstr(next, "=== ");
        char *body = strchr(name, '\n');
        *body++ = '\0';
        if ((next = strstr(body, "\n=== ")) != NULL)
            *next++ = '\0';
        fxq_graph *g = with_random_weights(arena_format(scratch, "%s\noutput()", body));
        int open_loops = 0;
        EACH_NODE(n, g) {
            open_loops += loops_opened(n);
            if (n->op && map_insert(&tested, scratch, n->target) && !is_tuple(n) && !open_loops)
                fxq_add_output(g, n->name, n);
        }
        assert_agree(g, round_trip(g),
                     strchr(name, '~') ? strtod(strchr(name, '~') + 1, NULL) : 100, name);
        assert_second_run_allocates_nothing(g, name);
    }
    for (const fxq_op *const *op = all_ops; *op; op++)
        ck_assert_msg(!export_row_for((*op)->name, NULL) || map_find(&tested, (*op)->name),
                      "no case has %s", (*op)->name);
}
END_TEST

/* What ONNX Runtime has no kernel for must not come back in that type. */
START_TEST(types_that_runtimes_lack_are_spelled_otherwise) {
    static const struct {
        const char *type, *op, *rest;
        double least_db;
    } cases[] = {
        {"f64", "cosh", "", 280},
        {"f64", "sinh", "", 280},
        {"f64", "tan", "", 280},
        {"f64", "softplus", "", 280},
        {"f64", "mish", "", 280},
        {"f64", "hardsigmoid", ", alpha=0.9", 280},
        {"f64", "hardswish", "", 280},
        {"f64", "leaky_relu", "", 280},
        {"f64", "elu", "", 280},
        {"f64", "erf", "", 120},
        {"f64", "gelu", "", 120},
        {"f64", "asin", "", 120},
        {"f64", "acos", "", 120},
        {"f64", "atan", "", 120},
        {"f64", "asinh", "", 120},
        {"f64", "atanh", "", 120},
        {"f64", "det", "", 120},
        {"f64", "resize_nearest", ", axes=[1, 2], sizes=[7, 2]", INFINITY},
        {"bool", "resize_nearest", ", axes=[1, 2], sizes=[7, 2]", INFINITY},
        {"s16", "pad", ", before=2, value=-3", INFINITY},
        {"f16", "scatter_elements", ", %i, %x, reduce=add", 60},
        {"bool", "scatter_elements", ", %i, %x, reduce=max", INFINITY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_graph *g = parse("%%x = placeholder : %s[n, 3, 3]\n%%i = placeholder : s32[n, 3, 3]\n"
                             "%%y = %s(%%x%s)\noutput(%%y)",
                             cases[i].type, cases[i].op, cases[i].rest);
        fxq_graph *back = round_trip(g);
        assert_agree(g, back, cases[i].least_db, cases[i].op);
        EACH_NODE(n, back) {
            ck_assert_msg(!fxq_node_is_call(n, cases[i].op) ||
                              n->results->dtype != g->first->results->dtype,
                          "%s is still in %s", cases[i].op, cases[i].type);
        }
    }
}
END_TEST

START_TEST(narrow_integers_are_widened_to_be_sorted) {
    fxq_graph *g = parse("%%x = placeholder : u16[n, 5]\n%%t = %s\n%%y = getitem(%%t, index=0)\n"
                         "output(%%y)",
                         _i ? "unique(%x)" : "topk(%x, count=2)");
    fxq_graph *back = round_trip(g);
    assert_agree(g, back, INFINITY, "sorted");
    EACH_NODE(n, back) {
        ck_assert(!is_tuple(n) || arg(n, 0)->results->dtype == FXQ_S64);
    }
}
END_TEST

#define IS_THIS_OP(name) || op == &op_##name

static bool is_lowered(const fxq_op *op) {
    return false LOWERED_OPS(IS_THIS_OP) LOWERED_BLOCK_OPS(IS_THIS_OP) INTEGER_OPS(IS_THIS_OP);
}

/* quantize_native is taken apart first, and choose becomes an If with its branches. */
START_TEST(every_portable_op_has_a_row) {
    for (const fxq_op *const *op = all_ops; *op; op++)
        ck_assert_msg(is_lowered(*op) || *op == &op_quantize_native ||
                          (*op)->traits & (OP_CHOOSES | OP_CHECKS) ||
                          export_row_for((*op)->name, NULL),
                      "%s cannot be exported: add a row in lib/io/onnx/export", (*op)->name);
}
END_TEST

START_TEST(a_bias_too_large_for_s32_widens_its_channel) {
    fxq_graph *g =
        parse("%%x = placeholder : u8[n, 2]\n%%s = get_attr : f32[] = [0.5]\n"
              "%%z = get_attr : s32[] = [0]\n%%ws = get_attr : f32[] = [1e-9]\n"
              "%%wq = get_attr : s8[2, 2] = [100, -50, 100, -50]\n"
              "%%b = get_attr : f32[2] = [5.36870912, 1e-7]\n%%d = dequantize(%%x, %%s, %%z)\n"
              "%%w = dequantize(%%wq, %%ws, %%z, qmin=-128, qmax=127, dtype=s8)\n"
              "%%y = linear(%%d, %%w, %%b)\noutput(%%y)");
    fxq_graph *back = round_trip(g);
    assert_agree(g, back, 100, "bias");
    assert_contains(text_of(back, 0), "s8[2, 2] = [10, -5, 100, -50]");
    assert_contains(text_of(back, 0), "s32[2] = [1073741824, 200]");
}
END_TEST

static int count_lowered(const fxq_graph *g, const char *op) {
    fxq_graph *lowered = keep(fxq_graph_clone(g));
    fxq_run_passes(lowered, "simplify, lower", NULL);
    return count_ops(lowered, op);
}

static int64_t bytes_of_type(const fxq_graph *g, fxq_dtype dtype) {
    int64_t bytes = 0;
    EACH_NODE(n, g) {
        bytes +=
            constant_of(n) && n->results->dtype == dtype ? (int64_t)tensor_bytes(n->results) : 0;
    }
    return bytes;
}

START_TEST(quantized_models_come_back_on_int8_kernels) {
    const fxq_quantize_options *kinds[] = {
        OPTIONS({"target", "cpu"}),
        OPTIONS({"target", "fbgemm"}),
        OPTIONS({"target", "onnxruntime"}),
        OPTIONS({"target", "tensorrt"}),
        OPTIONS({"target", "xnnpack"}),
        OPTIONS({"form", "native"}),
        OPTIONS({"weight-only", "true"}),
        OPTIONS({"target", "onnxruntime"}, {"dynamic", "true"}),
        OPTIONS({"target", "cpu"}, {"dynamic", "true"}),
        OPTIONS({"target", "fbgemm"}, {"dynamic", "true"}),
    };
    fxq_graph *model = _i ? small_encoder() : small_cnn();
    assert_agree(model, round_trip(model), 100, "float");
    fxq_samples samples = random_samples(model, 4);
    const fxq_tensor *inputs = uneven_inputs(model);
    const fxq_tensor *exact = interpret(model, inputs);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        fxq_graph *g = keep(fxq_quantize(model, &samples, kinds[i]));
        fxq_graph *back = round_trip(g);
        /* ONNX divides by the scale, which breaks ties otherwise, so the codes may differ. */
        ck_assert_double_gt(sqnr_db(exact, interpret(back, inputs)),
                            sqnr_db(exact, interpret(g, inputs)) - 1.5);
        ck_assert_int_ge(bytes_of_type(back, FXQ_S8) + bytes_of_type(back, FXQ_U8),
                         bytes_of_type(g, FXQ_S8));
        ck_assert_int_eq(count_lowered(back, "qconv"), count_lowered(g, "qconv"));
        ck_assert_int_eq(count_lowered(back, "qlinear"), count_lowered(g, "qlinear"));
    }
}
END_TEST

START_TEST(a_weight_that_convert_left_in_float_is_stored_narrow) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[n, 8]\n%w = get_attr : f32[8, 8] = range(-1, 1)\n"
        "%s = get_attr : f32[] = [0.01]\n%z = get_attr : s32[] = [0]\n"
        "%q = quantize(%w, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
        "%d = dequantize(%q, %s, %z, qmin=-128, qmax=127, dtype=s8)\n"
        "%h = cast(%w, dtype=f16)\n%f = cast(%h)\n"
        "%a = linear(%x, %d)\n%y = linear(%a, %f)\noutput(%y)");
    assert_agree(g, round_trip(g), 60, "weights");
    size_t size = 0;
    g = with_random_weights("%w = get_attr : f32[64, 64] = range(-1, 1)\n%h = cast(%w, dtype=f16)\n"
                            "%f = cast(%h)\noutput(%f)");
    fxq_export_onnx(g, "model.onnx");
    read_file("model.onnx", &size);
    ck_assert_uint_lt(size, (size_t)64 * 64 * 3);
}
END_TEST

static glob_t traps;

START_TEST(pools_that_onnx_runtime_gets_wrong_in_int8_are_kept_from_fusing) {
    static const char *const literals[] = {"ceil_mode=true", "ceil_mode=true, count_padding=true",
                                           "dilation=[2, 2]"};
    fxq_graph *g = parse("%%x = placeholder : u8[1, 2, 8, 8]\n%%s = get_attr : f32[] = [0.5]\n"
                         "%%z = get_attr : s32[] = [3]\n%%d = dequantize(%%x, %%s, %%z)\n"
                         "%%p = avg_pool(%%d, kernel=[3, 3], stride=[2, 2], %s)\noutput(%%p)",
                         literals[_i]);
    fxq_graph *back = round_trip(g);
    assert_agree(g, back, 120, literals[_i]);
    ck_assert_int_eq(count_ops(back, "neg"), _i ? 2 : 0);
}
END_TEST

START_TEST(traps_keep_their_names_and_results) {
    const char *folder = traps.gl_pathv[_i];
    fxq_graph *g = import_from(folder);
    ck_assert_double_gt(score(round_trip(g), folder, "cpu"), 80);
    g = quantize_on(g, folder, "calib.npz");
    /* A sum too long for s32 is written in float, which adds noise of its own at 80 dB. */
    double noise = pow(10, -score(g, folder, "cpu") / 10) + 1e-8;
    ck_assert_double_gt(score(round_trip(g), folder, "cpu"), -10 * log10(noise) - 0.5);
}
END_TEST

START_TEST(outputs_may_repeat_values_inputs_and_constants) {
    fxq_graph *g =
        parse("%%x = placeholder \"in/put\" : f32[2]\n%%c = get_attr \"twin\" : f32[2] = [1, 2]\n"
              "%%y = add(%%x, %%c)\n%%z = neg(%%y)\n"
              "output(\"z\" = %%y, \"twin\" = %%y, \"y\" = %%z, \"in/put\" = %%x, "
              "\"copy\" = %%x, \"c\" = %%c)");
    assert_agree(g, round_trip(g), INFINITY, "outputs");
}
END_TEST

START_TEST(each_layer_keeps_its_origin) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[n, 2, 8]\n%u = get_attr : f32[8, 8] = range(-1, 1)\n"
        "%v = get_attr : f32[8, 8] = range(-1, 1)\n%a = linear(%x, %u) from \"linear\"\n"
        "%b = linear(%a, %v) from \"linear_1\"\n%y = neg(%b) from \"linear_2\"\noutput(%y)");
    fxq_samples samples = random_samples(g, 8);
    const fxq_node *y = fxq_graph_output(round_trip(keep(fxq_quantize(g, &samples, NULL))), 0);
    ck_assert_str_eq(y->origin, "linear_2");
    ck_assert_str_eq(arg(y, 0)->origin, "linear_1");
    ck_assert_str_eq(arg(arg(arg(arg(y, 0), 0), 0), 0)->origin, "linear");
}
END_TEST

START_TEST(large_weights_go_beside_the_model) {
    fxq_graph *g = with_random_weights("%x = placeholder : f32[n, 30]\n"
                                       "%w = get_attr : f32[30, 30] = range(-1, 1)\n"
                                       "%v = get_attr : f32[20, 30] = range(-1, 1)\n"
                                       "%a = linear(%x, %w)\n%y = linear(%a, %v)\noutput(%y)");
    ck_assert_int_eq(mkdir("folder", 0777), 0);
    onnx_export(g, "folder/big.onnx", 4096);
    size_t size = 0;
    read_file("folder/big.onnx", &size);
    ck_assert_uint_lt(size, 1000);
    assert_agree(g, keep(fxq_import(ctx, "folder/big.onnx", NULL)), 100, "external");
    onnx_export(g, "folder/small.onnx", 10000);
    ck_assert_int_ne(access("folder/small.onnx.data", F_OK), 0);
}
END_TEST

START_TEST(refusals_name_the_cause_and_keep_the_old_file) {
    static const char *const cases[][2] = {
        {"%x = placeholder : f32[2, 2]\n%y = fused_linear(%x, %x) from \"fc\"\noutput(%y)",
         "[unsupported] node \"fc\" (fused_linear): ONNX has no form"},
        {"%w = get_attr : f32[50] = range(0, 1)\noutput(%w)", "has no weights"},
        {"%x = placeholder : f32[2]\n%y = neg(%x)\noutput(\"x\" = %y)",
         "[unsupported] both named 'x'"},
        {"%y = iota(count=n)\noutput(%y)", "[unsupported] no input gives the size n"},
        {"%x = placeholder : f32[n, 1, 9]\n%y = max_pool(%x, kernel=[n])\noutput(%y)",
         "[unsupported] `kernel_shape` to be constant"},
    };
    write_file("model.onnx", "old", 3);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_export_onnx(parse("%s", cases[i][0]), "model.onnx");
        assert_error(cases[i][1]);
    }
    ck_assert_str_eq(read_file("model.onnx", NULL), "old");
    fxq_export_onnx(small_cnn(), "missing/model.onnx");
    assert_refusal(FXQ_ERROR_IO, "missing/model.onnx: cannot write");
}
END_TEST

START_TEST(running_out_of_memory_is_an_error) {
    fxq_graph *model = small_encoder();
    fxq_graph *g = keep(fxq_quantize(model, NULL, OPTIONS({"dynamic", "true"})));
    for (long count = 1;; count++) {
        memory.fail_at = memory.allocations + count;
        if (fxq_export_onnx(g, "model.onnx") == FXQ_OK)
            break;
        ck_assert_int_eq(fxq_error_status(ctx), FXQ_ERROR_MEMORY);
        ck_assert_int_ne(access("model.onnx", F_OK), 0);
        fxq_error_clear(ctx);
    }
    memory.fail_at = 0;
}
END_TEST

void add_tests(TCase *tests) {
    if (glob(FXQ_SOURCE_ROOT "/tests/data/traps/*/", 0, NULL, &traps) != 0)
        abort();
    tcase_add_test(tests, every_op_comes_back_and_runs_without_allocating);
    tcase_add_test(tests, types_that_runtimes_lack_are_spelled_otherwise);
    tcase_add_loop_test(tests, narrow_integers_are_widened_to_be_sorted, 0, 2);
    tcase_add_test(tests, every_portable_op_has_a_row);
    tcase_add_test(tests, a_bias_too_large_for_s32_widens_its_channel);
    tcase_add_loop_test(tests, quantized_models_come_back_on_int8_kernels, 0, 2);
    tcase_add_test(tests, a_weight_that_convert_left_in_float_is_stored_narrow);
    tcase_add_loop_test(tests, traps_keep_their_names_and_results, 0, (int)traps.gl_pathc);
    tcase_add_loop_test(tests, pools_that_onnx_runtime_gets_wrong_in_int8_are_kept_from_fusing, 0,
                        3);
    tcase_add_test(tests, outputs_may_repeat_values_inputs_and_constants);
    tcase_add_test(tests, each_layer_keeps_its_origin);
    tcase_add_test(tests, large_weights_go_beside_the_model);
    tcase_add_test(tests, refusals_name_the_cause_and_keep_the_old_file);
    tcase_add_test(tests, running_out_of_memory_is_an_error);
}
