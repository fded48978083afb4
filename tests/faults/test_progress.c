/* Reports of progress, and cancelling at each of them. */
#include "faults/jobs.h"

#include <fxq/dump.h>
#include <time.h>

enum { MOST_TRIES = 60 };

typedef struct listener {
    const char *wanted, *stage;
    bool heard_wanted;
    int64_t done;
    long reports, cancel_at;
} listener;

static listener heard;

static bool listen_to(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user;
    bool continues = !heard.stage || (strcmp(heard.stage, stage) == 0 && done >= heard.done);
    if (!continues || done < 0 || done > total || failed(ctx))
        ck_abort_msg("%s %lld/%lld, after %s %lld", stage, (long long)done, (long long)total,
                     heard.stage, (long long)heard.done);
    heard.heard_wanted = heard.heard_wanted || (heard.wanted && strcmp(stage, heard.wanted) == 0);
    heard.done = done;
    bool goes_on = ++heard.reports != heard.cancel_at;
    heard.stage = done < total && goes_on ? stage : NULL;
    return goes_on;
}

START_TEST(a_job_can_be_cancelled_at_any_report) {
    const job *j = job_at(_i);
    prepare_jobs();
    uint64_t expected = run_job(j);
    long live = memory.live;
    ctx->options.progress = listen_to;
    ctx->testing.reports_every_step = true;
    heard.wanted = j->stage;
    assert_ok();
    ck_assert(run_job(j) == expected && !heard.stage);
    ck_assert_msg(heard.heard_wanted || !j->stage, "%s never reported %s", j->name, j->stage);
    long count = heard.reports;
    long most = strtol(setting("FXQ_FAULTS", "0"), NULL, 10);
    for (long n = count; n > 0; n -= random_int(1, 1 + 2 * (count / max64(most, MOST_TRIES)))) {
        heard = (listener){.cancel_at = n};
        run_job(j);
        ck_assert_msg(ctx->status == FXQ_ERROR_CANCELLED && memory.live == live,
                      "%s, report %ld of %ld: %ld blocks leaked, and the error is \"%s\"", j->name,
                      n, count, memory.live - live, ctx->message);
        assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while ");
    }
    heard = (listener){0};
    ck_assert(run_job(j) == expected && heard.reports == count);
}
END_TEST

static void dawdle(void *user, const fxq_step *step) {
    (void)user, (void)step;
    nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL);
}

START_TEST(a_slow_run_reports_between_its_steps) {
    fxq_graph *g = small_cnn();
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *s = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1, .after_step = dawdle});
    const fxq_tensor *x = random_inputs(g);
    ctx->options.progress = listen_to;
    heard.cancel_at = 1;
    ck_assert_ptr_null(fxq_run(s, x, 1));
    assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while running");
    ck_assert_int_le(heard.done, 1);
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

static bool count_and_cancel(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user, (void)stage, (void)total;
    heard.reports += done < total;
    return heard.reports < heard.cancel_at;
}

/* It has more places to stop than the graph has nodes. */
START_TEST(one_large_constant_can_be_cancelled_as_text) {
    fxq_graph *g = with_random_weights("%w = get_attr : f32[100000] = range(0, 1)\noutput(%w)");
    const char *printed = text_of(g, FXQ_DUMP_WEIGHTS);
    write_file("old", "old", 3);
    ctx->options.progress = count_and_cancel;
    ctx->testing.reports_every_step = true;
    heard.cancel_at = 10;
    ck_assert_ptr_null(fxq_parse(ctx, printed));
    assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while loading");
    heard.reports = 0;
    (_i ? fxq_save_xml : fxq_save_text)(g, "old", FXQ_DUMP_WEIGHTS);
    assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while writing");
    ck_assert_str_eq(read_file("old", NULL), "old");
}
END_TEST

/* So a caller may check once, after a series of calls. */
START_TEST(after_an_error_a_job_does_nothing_and_keeps_the_message) {
    prepare_jobs();
    ctx->options.progress = listen_to;
    ctx->testing.reports_every_step = true;
    for (int i = 0; i < job_count(); i++) {
        fxq_error_set(ctx, FXQ_ERROR_IO, "the first");
        run_job(job_at(i));
        ck_assert_msg(strcmp(ctx->message, "the first") == 0 && !*ctx->node && !heard.reports,
                      "%s: %s", job_at(i)->name, ctx->message);
        fxq_error_clear(ctx);
    }
}
END_TEST

START_TEST(one_long_formula_can_be_cancelled) {
    ctx->options.progress = count_and_cancel;
    ctx->testing.reports_every_step = true;
    heard.cancel_at = 10;
    parse("%%x = placeholder : f32[n%s]\noutput(%%x)", repeated(" + 0", 100));
    assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while loading");
}
END_TEST

/* libxml2 goes through all of it again for each chunk, and there is a report for each. */
START_TEST(a_long_xml_comment_is_read_in_few_chunks) {
    const char *source = arena_format(scratch, "<graph version='1'><!--%s--><output/></graph>",
                                      repeated("a", 4 << 20));
    write_file("g.xml", source, strlen(source));
    ctx->options.progress = count_and_cancel;
    ctx->testing.reports_every_step = true;
    heard.cancel_at = 16;
    ck_assert_ptr_nonnull(keep(fxq_load_xml(ctx, "g.xml")));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_job_can_be_cancelled_at_any_report, 0, job_count());
    tcase_add_test(tests, a_slow_run_reports_between_its_steps);
    tcase_add_loop_test(tests, one_large_constant_can_be_cancelled_as_text, 0, 2);
    tcase_add_test(tests, after_an_error_a_job_does_nothing_and_keeps_the_message);
    tcase_add_test(tests, one_long_formula_can_be_cancelled);
    tcase_add_test(tests, a_long_xml_comment_is_read_in_few_chunks);
}
