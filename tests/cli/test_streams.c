/* --state, in each command that takes it. */
#include "cli/shell.h"
#include "support/models.h"
#include "support/scored.h"

#include <fxq/data.h>
#include <sys/stat.h>

enum { CALLS = 48, WIDTH = 32 };

/* The state adds up its inputs, so it grows far beyond what one call from zeros shows. */
static fxq_graph *save_recurrent(void) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[1, 32]\n%h = placeholder : f32[1, 32]\n"
        "%gain = placeholder : f32[]\n%w = get_attr : f32[32, 32] = range(0, 0.1)\n"
        "%u = get_attr : f32[32, 32] = range(-1, 1)\n%added = linear(%x, %w)\n"
        "%next = add(%h, %added)\n%seen = linear(%h, %u)\n%y = mul(%seen, %gain)\n"
        "output(\"next\" = %next, \"y\" = %y)");
    fxq_save(g, "stream.fxq");
    return g;
}

static fxq_tensor save_frames(void) {
    static float one = 1;
    fxq_tensor arrays[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {CALLS, WIDTH}}),
                           {FXQ_F32, .data = &one}};
    const fxq_tensor all = arrays[0];
    const char *const names[] = {"x", "gain"};
    for (int i = 0; i < CALLS * WIDTH; i++)
        ((float *)all.data)[i] = fabsf(((float *)all.data)[i]);
    fxq_save_arrays(ctx, "frames.npz", names, arrays, 2);
    ck_assert(mkdir("calls", 0700) == 0);
    for (int64_t i = 0; i < CALLS; i++) {
        arrays[0] = (fxq_tensor){FXQ_F32, 2, {1, WIDTH}, element_address(&all, i * WIDTH)};
        fxq_save_arrays(ctx, arena_format(scratch, "calls/%03d.npz", (int)i), names, arrays, 2);
    }
    return all;
}

START_TEST(run_carries_state_from_file_to_file) {
    const fxq_graph *g = save_recurrent();
    const fxq_tensor frames = save_frames();
    succeed(_i ? "$FXQ run stream.fxq --state next=h --input calls -o y.npy"
               : "$FXQ run stream.fxq --state next=h --input frames.npz -o y.npy");
    const fxq_tensor actual = stored_array("y.npy", "y");
    ck_assert_int_eq(actual.shape[0], CALLS);
    fxq_session *s = open_session(g, NULL, NULL, 1);
    fxq_tensor inputs[] = {{FXQ_F32, 2, {1, WIDTH}},
                           {FXQ_F32, 2, {1, WIDTH}, (float[WIDTH]){0}},
                           {FXQ_F32, .data = (float[]){1}}};
    for (int64_t i = 0; i < CALLS; i++) {
        inputs[0].data = element_address(&frames, i * WIDTH);
        const fxq_tensor *outputs = fxq_run(s, inputs, 3);
        ck_assert_mem_eq(outputs[1].data, element_address(&actual, i * WIDTH),
                         sizeof(float[WIDTH]));
        inputs[1] = outputs[0];
    }
}
END_TEST

START_TEST(state_in_the_first_call_starts_the_stream) {
    const fxq_graph *g = save_recurrent();
    const fxq_tensor *inputs = random_inputs(g);
    fxq_save_arrays(ctx, "first.npz", (const char *[]){"x", "h", "gain"}, inputs, 3);
    succeed("$FXQ run stream.fxq --state next=h --input first.npz -o y.npy");
    const fxq_tensor actual = stored_array("y.npy", "y");
    ck_assert(same_bytes(&run_on(g, inputs, NULL, NULL, 1)[1], &actual));
}
END_TEST

START_TEST(calibration_and_the_verdict_follow_the_stream) {
    save_recurrent();
    save_frames();
    succeed("$FXQ run stream.fxq --state next=h --input calls -o exact.npy");
    succeed(_i ? "$FXQ calibrate stream.fxq --state next=h --calib calls -o s.stats && "
                 "$FXQ quantize stream.fxq --stats s.stats --no-repair -o int8.fxq"
               : "$FXQ quantize stream.fxq --state next=h --calib frames.npz -o int8.fxq --json");
    const char *report = out;
    succeed("$FXQ run int8.fxq --state next=h --input calls -o int8.npy");
    const fxq_tensor outputs[] = {stored_array("exact.npy", "y"), stored_array("int8.npy", "y")};
    const double real_db = sqnr_db(&outputs[0], &outputs[1]);
    ck_assert_double_gt(real_db, 20);
    out = strstr(report, "\"name\": \"y\"");
    if (!_i)
        ck_assert_double_eq_tol(strtod(strstr(out, "sqnr_db\":") + 9, NULL), real_db, 6);
}
END_TEST

START_TEST(compare_follows_the_stream) {
    save_recurrent();
    save_frames();
    succeed("$FXQ quantize stream.fxq --state next=h --calib calls --no-repair -o int8.fxq && "
            "$FXQ run stream.fxq --state next=h --input calls -o exact.npy && "
            "$FXQ run int8.fxq --state next=h --input calls -o int8.npy");
    const fxq_tensor outputs[] = {stored_array("exact.npy", "y"), stored_array("int8.npy", "y")};
    succeed("$FXQ compare stream.fxq int8.fxq --state next=h --input frames.npz --json");
    assert_contains(out, "\"op\": \"linear\"");
    const char *figure = strstr(strstr(out, "\"name\": \"y\""), "pooled_sqnr_db\":");
    ck_assert_double_eq_tol(strtod(strchr(figure, ':') + 1, NULL),
                            sqnr_db(&outputs[0], &outputs[1]), 0.01);
}
END_TEST

static void save_decoder(void) {
    fxq_save(with_random_weights(
                 "%input_ids = placeholder : s64[b, t]\n%attention_mask = placeholder : s64[b, n]\n"
                 "%past = placeholder \"past_key_values.0\" : f32[b, p, 32]\n"
                 "%table = get_attr : f32[20, 32] = range(-1, 1)\n"
                 "%w = get_attr : f32[32, 32] = range(-1, 1)\n%x = gather(%table, %input_ids)\n"
                 "%mixed = linear(%x, %w)\n%new = sin(%mixed)\n%all = concat(%past, %new, axis=1)\n"
                 "%shown = cast(%attention_mask)\n%column = reshape(%shown, shape=[b, n, 1])\n"
                 "%masked = mul(%all, %column)\n%y = sum(%masked, axes=[1])\n"
                 "output(\"y\" = %y, \"present.0\" = %all)"),
             "decoder.fxq");
    fxq_tensor ids = random_tensor((fxq_tensor){FXQ_S64, 2, {12, 6}});
    for (int i = 0; i < 72; i++)
        element_set_integer(&ids, i, random_int(0, 19));
    fxq_save_arrays(ctx, "ids.npy", NULL, &ids, 1);
}

/* With the limit, this also shows that each row starts a sequence of its own. */
START_TEST(a_decoder_is_calibrated_on_token_ids_alone) {
    save_decoder();
    ck_assert_int_eq(
        shell("$FXQ quantize decoder.fxq --state 'present.*=past_key_values.*' --cache-limit 6 "
              "--calib ids.npy -o int8.fxq --json"),
        0);
    ck_assert_double_gt(reported("outputs", "sqnr_db"), 25);
    succeed("$FXQ compare decoder.fxq int8.fxq --state 'present.*=past_key_values.*' "
            "--cache-limit 6 --input ids.npy --json");
    ck_assert_double_gt(reported("outputs", "sqnr_db"), 25);
    ck_assert_double_eq(reported("samples", NULL), 12);
}
END_TEST

START_TEST(bench_times_tokens) {
    save_decoder();
    succeed("$FXQ bench decoder.fxq --cached 100 --cache-limit 101 --repeats 3 --profile --json");
    ck_assert_double_eq(reported("cached", NULL), 100);
    assert_contains(out, "\"kernel\": \"append\"");
    succeed("$FXQ bench decoder.fxq --prompt 7 --cache-limit 7 --repeats 3");
    assert_contains(out, "s64[1, 7]");
    ck_assert_int_eq(shell("$FXQ bench decoder.fxq --cached 100 --cache-limit 100"), 1);
    assert_contains(err, "state 'past_key_values.0': the cache would have 101 rows");
    save_recurrent();
    succeed("$FXQ bench stream.fxq --state next=h --repeats 3");
    ck_assert_int_eq(shell("$FXQ bench stream.fxq --cached 1"), 1);
    assert_contains(err, "stream.fxq: state 'present.*=past_key_values.*': the model has no");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, run_carries_state_from_file_to_file, 0, 2);
    tcase_add_test(tests, state_in_the_first_call_starts_the_stream);
    tcase_add_loop_test(tests, calibration_and_the_verdict_follow_the_stream, 0, 2);
    tcase_add_test(tests, compare_follows_the_stream);
    tcase_add_test(tests, a_decoder_is_calibrated_on_token_ids_alone);
    tcase_add_test(tests, bench_times_tokens);
}
