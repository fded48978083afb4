/* The host's own thread pool and allocator. */
#include "support/models.h"

#include "base/os/pool.h"
#include "base/os/system.h"
#include "base/os/threads.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 4, MOST_TASKS = 50 };

static int loops, most_process_threads;

static void backwards_in_one_thread(void *user, int count, fxq_task *task, void *job) {
    (void)user;
    ck_assert(count > 1 && count <= THREADS);
    loops++;
    most_process_threads = (int)max64(most_process_threads, process_threads());
    while (count--)
        task(job, count);
}

typedef struct call {
    fxq_task *task;
    void *job;
    int index;
    pthread_t thread;
} call;

static void *make_call(void *argument) {
    const call *c = argument;
    fesetround(FE_UPWARD);
    const int mode = fegetround(); /* WebAssembly has only one */
    c->task(c->job, c->index);
    ck_assert_int_eq(fegetround(), mode);
    return NULL;
}

static void a_thread_for_each(void *user, int count, fxq_task *task, void *job) {
    (void)user;
    ck_assert(count > 1 && count <= THREADS);
    loops++;
    call calls[THREADS];
    for (int i = 0; i < count; i++) {
        calls[i] = (call){task, job, i};
        ck_assert_int_eq(pthread_create(&calls[i].thread, NULL, make_call, &calls[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(calls[i].thread, NULL);
}

static const fxq_context_options hosts[] = {
    {sizeof(fxq_context_options), .parallel_for = backwards_in_one_thread},
    {sizeof(fxq_context_options), .parallel_for = a_thread_for_each},
};

enum { HOST_COUNT = HAS_THREADS ? COUNT_OF(hosts) : 1 };

static atomic_int runs[MOST_TASKS], busy[THREADS], clashes;

static void note_task(const void *job, int64_t task, int thread) {
    (void)job;
    clashes += busy[thread]++;
    runs[task]++;
    sched_yield();
    busy[thread]--;
}

START_TEST(each_task_runs_once_and_has_its_thread_number_to_itself) {
    fxq_context *host = fxq_context_new(&hosts[_i]);
    pool *p = pool_new(host, THREADS);
    ck_assert_int_eq(pool_threads(p), THREADS);
    for (int count = 0; count <= MOST_TASKS; count++) {
        pool_run(p, count, note_task, NULL);
        for (int i = 0; i < MOST_TASKS; i++)
            ck_assert_int_eq(atomic_exchange(&runs[i], 0), i < count);
    }
    ck_assert_int_eq(clashes, 0);
    ck_assert_int_eq(loops, MOST_TASKS - 1);
    pool_free(p);
    fxq_context_free(host);
}
END_TEST

static fxq_tensor large_image(void) {
    return random_tensor((fxq_tensor){FXQ_F32, 4, {2, 3, 96, 96}});
}

START_TEST(a_hosts_pool_changes_no_bit) {
    fxq_graph *g = small_cnn();
    fxq_tensor x = large_image();
    fxq_context *host = fxq_context_new(&hosts[_i]);
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *s = fxq_session_new(host, program,
                                     &(fxq_session_options){sizeof(fxq_session_options), THREADS});
    ck_assert(same_bytes(fxq_run(s, &x, 1), run_on(g, &x, NULL, NULL, 1)));
    ck_assert_int_gt(loops, 0);
    fxq_session_free(s);
    fxq_program_free(program);
    fxq_context_free(host);
}
END_TEST

static const fxq_tensor *read_sample(void *user, int64_t index) {
    (void)index;
    return user;
}

static char *quantized_text(fxq_context *owner, const char *source, fxq_tensor *x, int threads) {
    fxq_graph *g = fxq_parse(owner, source);
    fxq_graph *int8 = fxq_quantize(
        g, &(fxq_samples){sizeof(fxq_samples), .count = 2, x, read_sample},
        &(fxq_quantize_options){sizeof(fxq_quantize_options), &(fxq_setting){"method", "mse"}, 1,
                                .threads = threads});
    char *printed = fxq_graph_text(int8, FXQ_DUMP_WEIGHTS);
    ck_assert_msg(printed, "%s", fxq_error_message(owner));
    fxq_graph_free(int8);
    fxq_graph_free(g);
    return printed;
}

START_TEST(quantizing_uses_the_hosts_pool_and_starts_no_thread) {
    const char *source = text_of(small_cnn(), FXQ_DUMP_WEIGHTS);
    fxq_tensor x = large_image();
    fxq_context *host = fxq_context_new(&hosts[0]);
    int before = process_threads();
    char *hosted = quantized_text(host, source, &x, THREADS);
    char *alone = quantized_text(ctx, source, &x, 1);
    ck_assert(strcmp(hosted, alone) == 0);
    if (before < 0)
        printf("skipped: counting threads, which this system does not list\n");
    else
        ck_assert_int_eq(most_process_threads, before);
    fxq_text_free(ctx, alone);
    fxq_text_free(host, hosted);
    fxq_context_free(host);
}
END_TEST

START_TEST(options_from_before_the_pool_still_serve) {
    fxq_context_options older = hosts[0];
    older.size = offsetof(fxq_context_options, parallel_for);
    fxq_context *host = fxq_context_new(&older);
    pool *p = pool_new(host, THREADS);
    pool_run(p, MOST_TASKS, note_task, NULL);
    ck_assert(loops == 0 && runs[MOST_TASKS - 1] == 1);
    pool_free(p);
    fxq_context_free(host);
}
END_TEST

static int live_blocks;

/* `user` points to the bytes by which to miss the alignment. */
static void *allocate_askew(void *user, size_t bytes, size_t alignment) {
    live_blocks++;
    return (char *)system_allocate(bytes + alignment) + *(size_t *)user;
}

static void release_askew(void *user, void *block) {
    (void)user;
    live_blocks--;
    system_release((char *)block - (uintptr_t)block % MEMORY_ALIGNMENT);
}

START_TEST(misaligned_memory_is_refused_and_given_back) {
    size_t miss = 16;
    fxq_context_options options = {sizeof options, &miss, allocate_askew, release_askew};
    ck_assert_ptr_null(fxq_context_new(&options));
    miss = 0;
    fxq_context *host = fxq_context_new(&options);
    miss = 16;
    ck_assert_ptr_null(fxq_graph_new(host));
    assert_contains(fxq_error_message(host), "`allocate` gave memory that is not aligned to 64");
    fxq_context_free(host);
    ck_assert_int_eq(live_blocks, 0);
}
END_TEST

static void reset_counts(void) {
    loops = most_process_threads = 0;
    memset(runs, 0, sizeof runs);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, reset_counts, NULL);
    tcase_add_loop_test(tests, each_task_runs_once_and_has_its_thread_number_to_itself, 0,
                        HOST_COUNT);
    tcase_add_loop_test(tests, a_hosts_pool_changes_no_bit, 0, HOST_COUNT);
    tcase_add_test(tests, quantizing_uses_the_hosts_pool_and_starts_no_thread);
    tcase_add_test(tests, options_from_before_the_pool_still_serve);
    tcase_add_test(tests, misaligned_memory_is_refused_and_given_back);
}
