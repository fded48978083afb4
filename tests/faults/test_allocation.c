/* Running out of memory, and memory that must not grow. */
#include "faults/jobs.h"

#include <limits.h>

#if defined(__SANITIZE_ADDRESS__)
enum { SANITIZED = 1 };
#else
enum { SANITIZED = 0 };
#endif

static uint64_t run_counting(const job *j, long fail_at) {
    memory.allocations = 0;
    memory.fail_at = fail_at;
    uint64_t digest = run_job(j);
    memory.fail_at = 0;
    return digest;
}

/* Tries every allocation, or if there are over `most` about that many, at random. */
static void fail_allocations(const job *j, long most) {
    uint64_t expected = run_counting(j, 0);
    ck_assert_msg(!failed(ctx), "%s: %s", j->name, ctx->message);
    long live = memory.live;
    run_counting(j, 0);
    long count = memory.allocations;
    for (long n = 1; n <= count; n += random_int(1, 1 + 2 * (count / most))) {
        run_counting(j, n);
        ck_assert_msg(ctx->status == FXQ_ERROR_MEMORY && memory.live == live,
                      "%s, allocation %ld of %ld: %ld blocks leaked, and the error is \"%s\"",
                      j->name, n, count, memory.live - live, ctx->message);
        fxq_error_clear(ctx);
    }
    ck_assert_msg(run_job(j) == expected, "%s gives another result afterwards", j->name);
}

/* Most requests are served from a block that an arena already has, unless that is turned off, as it
 * always is under the sanitizer. */
START_TEST(each_failed_allocation_is_an_error_and_leaks_nothing) {
    const bool is_long = !SANITIZED && setting("FXQ_SWEEP", NULL);
    long most = strtol(setting("FXQ_FAULTS", is_long ? "400" : "40"), NULL, 10);
    prepare_jobs();
    if (!SANITIZED)
        fail_allocations(job_at(_i), is_long ? LONG_MAX : most);
    ctx->testing.unshared_arenas = true;
    fail_allocations(job_at(_i), most);
}
END_TEST

static size_t live_bytes, most_bytes;

static void *allocate_sized(void *user, size_t bytes, size_t alignment) {
    (void)user;
    size_t *block = aligned_alloc(alignment, MEMORY_ALIGNMENT + bytes);
    live_bytes += *block = bytes;
    most_bytes = live_bytes > most_bytes ? live_bytes : most_bytes;
    return (char *)block + MEMORY_ALIGNMENT;
}

static void release_sized(void *user, void *memory_block) {
    (void)user;
    size_t *block = (size_t *)((char *)memory_block - MEMORY_ALIGNMENT);
    live_bytes -= *block;
    free(block);
}

/* The data sets a size too, and the empty input has a size that no earlier run had. */
START_TEST(a_million_runs_with_changing_shapes_do_not_grow_memory) {
    enum { RUNS = SANITIZED ? 30000 : 1000000, MOST_ROWS = 13, MOST_KEPT = 7 };
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[rows, 4]\n%k = placeholder : s64[]\n%e = placeholder : f32[0, n]\n"
        "%w = get_attr : f32[4, 4] = range(-1, 1)\n%a = linear(%x, %w)\n"
        "%read = read_sizes(%k, sizes=[kept])\n%y = pad(%a, axis=0, before=0, after=kept)\n"
        "%f = neg(%e)\noutput(%y, %f)");
    fxq_context *host = fxq_context_new(&(fxq_context_options){
        sizeof(fxq_context_options), .allocate = allocate_sized, .release = release_sized});
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *s =
        fxq_session_new(host, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
    int64_t kept = 0;
    fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {MOST_ROWS, 4}}),
                           {FXQ_S64, .data = &kept},
                           {FXQ_F32, 2}};
    size_t settled = 0;
    int64_t right = 0;
    for (int64_t run = 0; run < RUNS; run++) {
        inputs[0].shape[0] = 1 + run % MOST_ROWS;
        inputs[2].shape[1] = run;
        kept = run % MOST_KEPT;
        const fxq_tensor *y = fxq_run(s, inputs, 3);
        right += y && y[0].shape[0] == inputs[0].shape[0] + kept && y[1].shape[1] == run;
        settled = run < (int64_t)MOST_ROWS * MOST_KEPT ? most_bytes : settled;
    }
    ck_assert_msg(right == RUNS, "%s", fxq_error_message(host));
    ck_assert_uint_eq(most_bytes, settled);
    fxq_session_free(s);
    fxq_program_free(program);
    fxq_context_free(host);
    ck_assert_uint_eq(live_bytes, 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_failed_allocation_is_an_error_and_leaks_nothing, 0,
                        job_count());
    tcase_add_test(tests, a_million_runs_with_changing_shapes_do_not_grow_memory);
}
