/* Threads that share a program or a graph. `tools/dev threads` runs this under ThreadSanitizer. */
#include "support/models.h"

#include <pthread.h>

enum { THREADS = 8, SHAPES = 3, ROUNDS = 6, SESSION_THREADS = 3 };

/* Shared, and only read. */
static const fxq_graph *graph;
static const fxq_program *program;
static const fxq_tensor *inputs[SHAPES], *expected[SHAPES];
static pthread_barrier_t start;

typedef struct worker {
    int index, right;
    pthread_t thread;
} worker;

static void run_workers(void *(*work)(void *), int count, int right) {
    worker workers[THREADS];
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int i = 0; i < count; i++) {
        workers[i] = (worker){i};
        ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&start);
    for (int i = 0; i < count; i++)
        ck_assert_int_eq(workers[i].right, right);
}

static bool go_on(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user, (void)stage, (void)done, (void)total;
    return true;
}

static fxq_context *own_context(void) {
    pthread_barrier_wait(&start);
    return fxq_context_new(&(fxq_context_options){sizeof(fxq_context_options), .progress = go_on});
}

static void *run_changing_shapes(void *argument) {
    worker *w = argument;
    fxq_context *own = own_context();
    fxq_session *s = fxq_session_new(
        own, program, &(fxq_session_options){sizeof(fxq_session_options), SESSION_THREADS});
    int count = fxq_graph_input_count(graph);
    for (int round = 0; round < ROUNDS; round++) {
        int shape = (w->index + round) % SHAPES;
        const fxq_tensor *y = fxq_run(s, inputs[shape], count);
        w->right += y && same_type(y, expected[shape]) &&
                    memcmp(y->data, expected[shape]->data, tensor_bytes(y)) == 0;
    }
    /* An error names nodes of the shared program. */
    w->right += !fxq_run(s, (fxq_tensor[]){{FXQ_S64, 1}, {FXQ_S64, 1}}, count);
    fxq_session_free(s);
    fxq_context_free(own);
    return NULL;
}

/* The first is large enough for its steps to be split among threads. */
static const fxq_tensor *inputs_of(bool is_encoder, int shape) {
    static const int64_t sides[SHAPES] = {40, 9, 16};
    int64_t side = sides[shape];
    fxq_tensor *x = ARENA_NEW(scratch, fxq_tensor, 2);
    x[0] = random_tensor(is_encoder ? (fxq_tensor){FXQ_F32, 3, {2, 2 * side, 16}}
                                    : (fxq_tensor){FXQ_F32, 4, {2, 3, side, side + 1}});
    x[1] = random_tensor((fxq_tensor){FXQ_F32, 4, {2, 1, 1, 2 * side}});
    return x;
}

static int split_loops;

static void count_split(void *user, int count, fxq_task *task, void *job) {
    (void)user;
    split_loops++;
    while (count--)
        task(job, count);
}

static const struct {
    bool is_encoder;
    fxq_setting quantized_by;
} models[] = {
    {false},
    {false, {"method", "minmax"}},
    {true},
    {true, {"dynamic", "true"}},
};

START_TEST(eight_threads_share_a_program) {
    graph = models[_i].is_encoder ? small_encoder() : small_cnn();
    fxq_samples samples = random_samples(graph, 1);
    if (models[_i].quantized_by.name)
        graph = keep(fxq_quantize(graph, &samples, OPTIONS(models[_i].quantized_by)));
    ctx->options.parallel_for = count_split;
    for (int shape = 0; shape < SHAPES; shape++) {
        inputs[shape] = inputs_of(models[_i].is_encoder, shape);
        expected[shape] = run_on(graph, inputs[shape], NULL, NULL, SESSION_THREADS);
    }
    ck_assert_int_gt(split_loops, 0);
    fxq_program *shared = fxq_compile(graph, NULL);
    program = shared;
    run_workers(run_changing_shapes, THREADS, ROUNDS + 1);
    fxq_program_free(shared);
}
END_TEST

static const char *expected_text;

static const fxq_tensor *read_sample(void *user, int64_t index) {
    (void)user;
    return inputs[index];
}

static fxq_graph *quantized(const fxq_graph *g, int threads) {
    return fxq_quantize(g, &(fxq_samples){sizeof(fxq_samples), .count = 2, .read = read_sample},
                        &(fxq_quantize_options){sizeof(fxq_quantize_options),
                                                .settings = &(fxq_setting){"method", "percentile"},
                                                .setting_count = 1, .threads = threads});
}

static fxq_graph *copies[THREADS];

static void *quantize_a_copy(void *argument) {
    worker *w = argument;
    fxq_context *own = fxq_graph_context(copies[w->index]);
    pthread_barrier_wait(&start);
    fxq_graph *int8 = quantized(copies[w->index], SESSION_THREADS);
    char *printed = fxq_graph_text(int8, FXQ_DUMP_WEIGHTS);
    w->right = printed && strcmp(printed, expected_text) == 0;
    fxq_text_free(own, printed);
    fxq_graph_free(int8);
    fxq_graph_free(copies[w->index]);
    fxq_context_free(own);
    return NULL;
}

/* The copies share their weights, and each calibrates on several threads. */
START_TEST(threads_calibrate_copies_of_a_graph) {
    enum { COPIES = 3 };
    graph = small_cnn();
    for (int i = 0; i < 2; i++) {
        fxq_tensor x = random_tensor((fxq_tensor){FXQ_F32, 4, {1, 3, i ? 9 : 128, 128}});
        inputs[i] = arena_copy(scratch, &x, sizeof x);
    }
    expected_text = text_of(keep(quantized(graph, 1)), FXQ_DUMP_WEIGHTS);
    for (int i = 0; i < COPIES; i++)
        copies[i] = fxq_graph_clone_into(fxq_context_new(NULL), graph);
    run_workers(quantize_a_copy, COPIES, 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, eight_threads_share_a_program, 0, COUNT_OF(models));
    tcase_add_test(tests, threads_calibrate_copies_of_a_graph);
}
