/* Test vectors: each step's recorded outputs follow from its recorded inputs. */
#include "cli/shell.h"
#include "lower/mock_backend.h"
#include "support/models.h"
#include "support/scored.h"

#include <fxq/data.h>

static fxq_vectors *record(const fxq_graph *g, const char *backend, const fxq_tensor *inputs) {
    fxq_vectors *all =
        fxq_vectors_new(g, &(fxq_compile_options){sizeof(fxq_compile_options), backend}, inputs,
                        fxq_graph_input_count(g));
    assert_ok();
    return all;
}

static void assert_eval_repeats(const fxq_vector_step *s) {
    const fxq_node *n = s->node;
    const fxq_tensor *in[MAX_PARAMS] = {0};
    int used = 0;
    for (int i = 0; i < n->arg_count; i++)
        in[i] = arg(n, i) ? &s->inputs[used++]->tensor : NULL;
    ck_assert_int_eq(used, s->input_count);
    fxq_tensor results[MAX_RESULTS];
    for (int i = 0; i < s->output_count; i++)
        results[i] = random_tensor(type_of(&s->outputs[i]->tensor));
    op_eval(&(op_call){n->op, ctx, &n->graph->dims, n->arg_count, in, n->attrs, results});
    for (int i = 0; i < s->output_count; i++)
        ck_assert_msg(same_bytes(&results[i], &s->outputs[i]->tensor), "%s", n->name);
}

/* It has a packed weight, steps that write over their inputs, a tuple and a variadic op. */
static fxq_graph *model(void) {
    return with_random_weights(
        "%x = placeholder : f32[2, 3, 6, 6]\n%w = get_attr : f32[4, 3, 3, 3] = range(-1, 1)\n"
        "%c = conv(%x, %w)\n%t = tanh(%c)\n%s = softmax(%t)\n%k = topk(%s, count=2)\n"
        "%v = getitem(%k, index=0)\n%y = concat(%v, %t, axis=3)\noutput(%y)");
}

START_TEST(the_outputs_of_each_step_follow_from_its_inputs) {
    const char *backend = _i ? "cpu" : "reference";
    const fxq_graph *g = model();
    const fxq_tensor *inputs = random_inputs(g);
    fxq_vectors *all = record(g, backend, inputs);
    ck_assert_int_ge(all->step_count, 5);
    for (int64_t i = 0; i < all->step_count; i++)
        assert_eval_repeats(all->steps[i]);
    ck_assert(same_bytes(&all->steps[0]->inputs[0]->tensor, inputs));
    const fxq_vector_step *last = all->steps[all->step_count - 1];
    ck_assert_str_eq(last->outputs[0]->name, "result");
    ck_assert(same_bytes(&last->outputs[0]->tensor, run_on(g, inputs, backend, NULL, 1)));
    fxq_vectors_free(all);
}
END_TEST

START_TEST(a_region_is_one_step) {
    static mock_log log;
    register_mock_like(ctx, &log, (fxq_backend_def){.passes = "dce"});
    static const char *const ops[] = {"conv", "tanh", "softmax"};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        fxq_register_converter(
            ctx, "mock",
            &(fxq_converter_def){sizeof(fxq_converter_def), ops[i], .convert = mock_convert});
    const fxq_graph *g = model();
    const fxq_tensor *inputs = random_inputs(g);
    fxq_vectors *all = record(g, "mock", inputs);
    ck_assert_int_eq(all->step_count, 3);
    const fxq_vector_step *region = all->steps[0];
    ck_assert(region->input_count == 2 && region->output_count == 2);
    ck_assert(same_bytes(&region->inputs[0]->tensor, inputs));
    ck_assert(same_bytes(&region->inputs[1]->tensor, node_named(g, "w")->results));
    ck_assert_str_eq(region->outputs[0]->name, "t");
    assert_eval_repeats(all->steps[1]);
    assert_eval_repeats(all->steps[2]);
    fxq_vectors_free(all);
}
END_TEST

START_TEST(each_trip_of_a_loop_is_recorded) {
    const fxq_graph *g = parse("%%x = placeholder : f32[4]\n%%trip = loop(%%x, most=3)\n%%v = "
                               "loop_value(%%trip, shape=[4])\n"
                               "%%next = mul(%%v, %%x)\n%%trips = repeat(%%trip, none, %%next)\n"
                               "%%last = loop_value(%%trips, shape=[4])\noutput(%%last)");
    fxq_vectors *all = record(g, "reference", random_inputs(g));
    int trips = 0;
    for (int64_t i = 0; i < all->step_count; i++) {
        if (fxq_node_is_call(all->steps[i]->node, "mul")) {
            assert_eval_repeats(all->steps[i]);
            trips++;
        }
    }
    ck_assert_int_eq(trips, 3);
    fxq_vectors_free(all);
}
END_TEST

START_TEST(the_command_writes_a_file_for_each_step) {
    const fxq_graph *g =
        parse("%%x = placeholder : s8[2, 3]\n%%s = get_attr : f32[] = [0.0001220703125]\n"
              "%%z = get_attr : s32[] = [5]\n%%d = dequantize(%%x, %%s, %%z, dtype=s8, qmin=-128, "
              "qmax=127)\n"
              "%%y = softmax(%%d)\noutput(%%y)");
    const fxq_tensor *x = random_inputs(g);
    fxq_save(g, "qdq.fxq");
    fxq_save_arrays(ctx, "x.npy", NULL, x, 1);
    succeed(
        "$FXQ opt qdq.fxq --passes lower-integers -o q.fxq >/dev/null && $FXQ info q.fxq --json");
    ck_assert(reported("inputs", "scale") == 0x1p-13 && reported("inputs", "zero_point") == 5);
    ck_assert(reported("outputs", "scale") == 0x1p-8 && reported("outputs", "zero_point") == -128);
    succeed("$FXQ run q.fxq --input x.npy --backend reference --vectors steps -o y.npz");
    const char *file = "steps/000-0001-int_softmax.npz";
    assert_contains(read_file("steps/steps.json", NULL), file + strlen("steps/"));
    assert_contains(read_file("steps/steps.json", NULL), "y_zero=-128");
    const fxq_tensor input = stored_array(file, "x");
    const fxq_tensor result = stored_array(file, "result");
    const fxq_tensor output = stored_array("y.npz", "y");
    ck_assert(same_bytes(&input, x) && same_bytes(&result, &output));
    ck_assert_int_ne(shell("$FXQ run q.fxq --input x.npy --vectors steps --state y=x"), 0);
    assert_contains(err, "--vectors cannot go with --state");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_outputs_of_each_step_follow_from_its_inputs, 0, 2);
    tcase_add_test(tests, a_region_is_one_step);
    tcase_add_test(tests, each_trip_of_a_loop_is_recorded);
    tcase_add_test(tests, the_command_writes_a_file_for_each_step);
}
