#include "support/models.h"

#include "base/os/threads.h"
#include "exec/session.h"

#include <pthread.h>

static fxq_tensor image(int64_t batch, int64_t height, int64_t width) {
    return random_tensor((fxq_tensor){FXQ_F32, 4, {batch, 3, height, width}});
}

START_TEST(one_session_serves_changing_shapes) {
    fxq_graph *g = small_cnn();
    fxq_session *s = open_session(g, NULL, NULL, 2);
    for (int round = 0; round < 20; round++) {
        fxq_tensor x = image(random_int(1, 3), random_int(2, 20), random_int(2, 20));
        ck_assert_double_gt(sqnr_db(interpret(g, &x), fxq_run(s, &x, 1)), 100);
    }
}
END_TEST

START_TEST(a_run_allocates_nothing_at_sizes_already_seen) {
    fxq_session *s = open_session(small_cnn(), NULL, NULL, 2);
    fxq_tensor sizes[] = {image(2, 16, 16), image(1, 5, 9)};
    fxq_run(s, &sizes[0], 1);
    long before = memory.allocations;
    for (int round = 0; round < 6; round++)
        ck_assert_ptr_nonnull(fxq_run(s, &sizes[round / 2 % 2], 1));
    ck_assert_int_eq(memory.allocations, before);
}
END_TEST

START_TEST(wrong_inputs_are_named_and_the_session_recovers) {
    fxq_graph *g = small_encoder();
    fxq_session *s = open_session(g, NULL, NULL, 1);
    const fxq_tensor *good = random_inputs(g);
    fxq_run(s, good, 1);
    assert_error("takes 2 inputs, not 1");
    fxq_run(s, (fxq_tensor[]){random_tensor((fxq_tensor){FXQ_F64, 3, {1, 8, 16}}), good[1]}, 2);
    assert_error("input 'x': expected f32[batch, tokens, 16], but got f64[1, 8, 16]");
    fxq_run(s, (fxq_tensor[]){good[0], random_tensor((fxq_tensor){FXQ_F32, 4, {1, 1, 1, 5}})}, 2);
    assert_error(
        "input 'mask': expected f32[batch, 1, 1, tokens] with tokens = 8, but got f32[1, 1, 1, 5]");
    fxq_run(s, (fxq_tensor[]){type_of(&good[0]), good[1]}, 2);
    assert_error("input 'x': it has no data");
    ck_assert_double_gt(sqnr_db(interpret(g, good), fxq_run(s, good, 2)), 100);
}
END_TEST

START_TEST(free_sizes_are_settled_at_run_time) {
    fxq_graph *g = parse("%s", "%a = placeholder : f32[n]\n%b = placeholder : f32[m]\n%y = add(%a, "
                               "%b) from \"plus\"\noutput(%y)");
    fxq_session *s = open_session(g, NULL, NULL, 1);
    float values[] = {1, 2, 3};
    const fxq_tensor *y =
        fxq_run(s, (fxq_tensor[]){{FXQ_F32, 1, {1}, values}, {FXQ_F32, 1, {3}, values}}, 2);
    ck_assert(same_bytes(y, &(fxq_tensor){FXQ_F32, 1, {3}, (float[]){2, 3, 4}}));
    fxq_run(s, (fxq_tensor[]){{FXQ_F32, 1, {2}, values}, {FXQ_F32, 1, {3}, values}}, 2);
    assert_error("from \"plus\": add(f32[2], f32[3]): the shapes do not broadcast");
}
END_TEST

START_TEST(indices_from_data_are_checked) {
    fxq_graph *g = parse("%s", "%i = placeholder : s64[]\n%t = get_attr : f32[2] = [5, 6]\n%y = "
                               "gather(%t, %i) from \"embed\"\noutput(%y)");
    ck_assert(
        *(float *)run_on(g, &(fxq_tensor){FXQ_S64, .data = &(int64_t){-1}}, NULL, NULL, 1)->data ==
        6);
    ck_assert_ptr_null(run_on(g, &(fxq_tensor){FXQ_S64, .data = &(int64_t){2}}, NULL, NULL, 1));
    assert_error("from \"embed\": index 2 is outside axis 0, whose size is 2");
}
END_TEST

START_TEST(results_may_come_back_as_inputs) {
    fxq_graph *g = parse("%s", "%a = placeholder : f32[n]\n%b = placeholder : f32[n]\n%sum = "
                               "add(%a, %b)\noutput(%b, %sum)");
    fxq_session *s = open_session(g, NULL, NULL, 1);
    const fxq_tensor *state =
        (fxq_tensor[]){{FXQ_F32, 1, {1}, &(float){0}}, {FXQ_F32, 1, {1}, &(float){1}}};
    for (int round = 0; round < 10; round++)
        state = fxq_run(s, state, 2);
    ck_assert(*(float *)state[0].data == 55 && *(float *)state[1].data == 89);
}
END_TEST

/* Each op reads random earlier values, so lifetimes, views and in-place reuse mix freely. Making
 * every value an output turns all reuse off, which gives the truth to compare with. */
START_TEST(planned_memory_never_overwrites_a_live_value) {
    seed((uint64_t)_i);
    const char *body = "%v0 = placeholder : f32[6, 6]\n";
    const char *all = "%v0";
    for (int i = 1; i <= 40; i++) {
        int a = (int)random_int(max64(0, i - 4), i - 1);
        int b = (int)random_int(0, i - 1);
        const char *calls[] = {
            arena_format(scratch, "tanh(%%v%d)", a),
            arena_format(scratch, "sub(%%v%d, %%v%d)", a, b),
            arena_format(scratch, "matmul(%%v%d, %%v%d)", a, b),
            arena_format(scratch, "observer(%%v%d)", a),
            arena_format(scratch, "layer_norm(%%v%d)", a),
            arena_format(scratch, "slice(%%wide%d, start=%d, count=6)", i, (int)random_int(0, 6)),
        };
        body = arena_format(scratch, "%s%%wide%d = concat(%%v%d, %%v%d)\n%%v%d = %s\n", body, i, a,
                            b, i, calls[random_int(0, 5)]);
        all = arena_format(scratch, "%%v%d, %s", i, all);
    }
    fxq_graph *g = parse("%soutput(%%v40)", body);
    const fxq_tensor *x = random_inputs(g);
    ck_assert(same_bytes(run_on(g, x, NULL, NULL, 1),
                         run_on(parse("%soutput(%s)", body, all), x, NULL, NULL, 1)));
}
END_TEST

START_TEST(a_chain_of_elementwise_ops_needs_one_buffer) {
    fxq_graph *g = parse(
        "%s",
        "%x = placeholder : f32[1024]\n%a = exp(%x)\n%b = tanh(%a)\n%c = add(%b, %b)\noutput(%c)");
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_run(s, random_inputs(g), 1);
    ck_assert_uint_eq(fxq_session_arena_bytes(s), 4096);
}
END_TEST

typedef struct worker {
    const fxq_program *program;
    fxq_tensor input;
    float result[5];
} worker;

static void *work(void *argument) {
    worker *w = argument;
    fxq_context *own = fxq_context_new(NULL);
    fxq_session *s =
        fxq_session_new(own, w->program, &(fxq_session_options){sizeof(fxq_session_options), 2});
    for (int round = 0; round < 50; round++)
        memcpy(w->result, fxq_run(s, &w->input, 1)->data, sizeof w->result);
    fxq_session_free(s);
    fxq_context_free(own);
    return NULL;
}

START_TEST(threads_share_a_program) {
    fxq_session *s = open_session(small_cnn(), NULL, NULL, 1);
    worker workers[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        workers[i] = (worker){s->program, image(1, 30 + i, 40)};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_mem_eq(workers[i].result, fxq_run(s, &workers[i].input, 1)->data,
                         sizeof workers[i].result);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, one_session_serves_changing_shapes);
    tcase_add_test(tests, a_run_allocates_nothing_at_sizes_already_seen);
    tcase_add_test(tests, wrong_inputs_are_named_and_the_session_recovers);
    tcase_add_test(tests, free_sizes_are_settled_at_run_time);
    tcase_add_test(tests, indices_from_data_are_checked);
    tcase_add_test(tests, results_may_come_back_as_inputs);
    tcase_add_loop_test(tests, planned_memory_never_overwrites_a_live_value, 0, 30);
    tcase_add_test(tests, a_chain_of_elementwise_ops_needs_one_buffer);
    if (HAS_THREADS)
        tcase_add_test(tests, threads_share_a_program);
}
