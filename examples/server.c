/* A server's use of fxq: one compiled program, and a session for each request thread. All memory
 * comes from the server's allocator, and all parallel work runs on the server's thread pool. */
#include <fxq/fxq.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HANDLERS = 3, REQUESTS = 20, POOL_THREADS = 2, MOST_ROWS = 64, WIDTH = 256, CLASSES = 500 };

/* What one context has used. A context belongs to one thread, so this needs no lock. */
typedef struct account {
    size_t bytes, peak_bytes;
    long loops;
} account;

/* Lies just before each block, because `release` is not told the size. */
typedef struct header {
    void *start;
    size_t bytes;
} header;

static void *allocate(void *user, size_t bytes, size_t alignment) {
    account *a = user;
    char *start = malloc(sizeof(header) + alignment + bytes);
    if (!start)
        return NULL;
    char *block = start + sizeof(header);
    block += -(uintptr_t)block % alignment;
    memcpy(block - sizeof(header), &(header){start, bytes}, sizeof(header));
    a->bytes += bytes;
    a->peak_bytes = a->bytes > a->peak_bytes ? a->bytes : a->peak_bytes;
    return block;
}

static void release(void *user, void *block) {
    header h;
    memcpy(&h, (char *)block - sizeof h, sizeof h);
    ((account *)user)->bytes -= h.bytes;
    free(h.start);
}

typedef struct loop {
    fxq_task *task;
    void *job;
    int unstarted, unfinished;
    struct loop *next;
} loop;

/* One pool serves every session. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    loop *waiting; /* the loops that have unstarted calls */
    bool stopping;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, false};

/* Makes one call of a waiting loop, or waits for a change. The lock is held before and after. */
static void help_or_wait(void) {
    loop *l = pool.waiting;
    if (!l) {
        pthread_cond_wait(&pool.changed, &pool.lock);
        return;
    }
    int index = --l->unstarted;
    if (index == 0)
        pool.waiting = l->next;
    pthread_mutex_unlock(&pool.lock);
    l->task(l->job, index);
    pthread_mutex_lock(&pool.lock);
    if (--l->unfinished == 0)
        pthread_cond_broadcast(&pool.changed);
}

static void *work(void *unused) {
    pthread_mutex_lock(&pool.lock);
    while (!pool.stopping)
        help_or_wait();
    pthread_mutex_unlock(&pool.lock);
    return unused;
}

static void parallel_for(void *user, int count, fxq_task *task, void *job) {
    ((account *)user)->loops++;
    pthread_mutex_lock(&pool.lock);
    loop l = {task, job, count, count, pool.waiting};
    pool.waiting = &l;
    pthread_cond_broadcast(&pool.changed);
    while (l.unfinished > 0)
        help_or_wait();
    pthread_mutex_unlock(&pool.lock);
}

static void stop_pool(void) {
    pthread_mutex_lock(&pool.lock);
    pool.stopping = true;
    pthread_cond_broadcast(&pool.changed);
    pthread_mutex_unlock(&pool.lock);
}

static fxq_context *new_context(account *a) {
    return fxq_context_new(&(fxq_context_options){.size = sizeof(fxq_context_options),
                                                  .user = a,
                                                  .allocate = allocate,
                                                  .release = release,
                                                  .parallel_for = parallel_for});
}

typedef struct handler {
    const fxq_program *program;
    int threads;
    account account;
    int answered;
    double answers[REQUESTS]; /* the sum of each */
} handler;

static void *handle_requests(void *argument) {
    handler *h = argument;
    fxq_context *ctx = new_context(&h->account);
    fxq_session *session = fxq_session_new(
        ctx, h->program,
        &(fxq_session_options){.size = sizeof(fxq_session_options), .threads = h->threads});
    float x[MOST_ROWS * WIDTH];
    for (; h->answered < REQUESTS; h->answered++) {
        int rows = MOST_ROWS - 3 * h->answered;
        for (int i = 0; i < rows * WIDTH; i++)
            x[i] = (float)((i + h->answered) % 17 - 8);
        const fxq_tensor *y = fxq_run(session, &(fxq_tensor){FXQ_F32, 2, {rows, WIDTH}, x}, 1);
        if (!y) {
            fprintf(stderr, "%s\n", fxq_error_message(ctx));
            break;
        }
        for (int i = 0; i < rows * CLASSES; i++)
            h->answers[h->answered] += ((const float *)y->data)[i];
    }
    fxq_session_free(session);
    fxq_context_free(ctx);
    return NULL;
}

static void start(pthread_t *thread, void *(*function)(void *), void *argument) {
    if (pthread_create(thread, NULL, function, argument) == 0)
        return;
    fputs("cannot start a thread\n", stderr);
    exit(EXIT_FAILURE);
}

/* True if every handler gave the answers of a lone thread, used the pool and freed its memory. */
static bool serve(const fxq_program *program) {
    handler alone = {.program = program, .threads = 1};
    handle_requests(&alone);

    handler handlers[HANDLERS];
    pthread_t threads[HANDLERS];
    for (int i = 0; i < HANDLERS; i++) {
        handlers[i] = (handler){.program = program, .threads = POOL_THREADS + 1};
        start(&threads[i], handle_requests, &handlers[i]);
    }
    bool ok = true;
    for (int i = 0; i < HANDLERS; i++) {
        pthread_join(threads[i], NULL);
        const account *a = &handlers[i].account;
        int same = 0;
        for (int k = 0; k < handlers[i].answered; k++)
            same += handlers[i].answers[k] == alone.answers[k];
        printf("handler %d: %d of %d answers agree, %ld loops in the pool, at most %zu bytes\n", i,
               same, REQUESTS, a->loops, a->peak_bytes);
        ok = ok && same == REQUESTS && a->loops > 0 && a->bytes == 0;
    }
    return ok;
}

/* A real server would call fxq_load() on a file from `fxq quantize`. */
static fxq_program *compile_model(fxq_context *ctx) {
    static float weights[CLASSES * WIDTH];
    for (int i = 0; i < CLASSES * WIDTH; i++)
        weights[i] = (float)(i % 23 - 11);
    fxq_graph *graph = fxq_graph_new(ctx);
    fxq_tensor input_type = {FXQ_F32, 2, {fxq_dim_symbol(graph, "rows"), WIDTH}, NULL};
    fxq_node *args[2];
    args[0] = fxq_add_input(graph, "x", &input_type);
    args[1] = fxq_add_constant(graph, "w", &(fxq_tensor){FXQ_F32, 2, {CLASSES, WIDTH}, weights});
    fxq_add_output(graph, "y", fxq_add_call(graph, "linear", args, 2, NULL, 0));

    fxq_setting dynamic = {.name = "dynamic", .value = "true"};
    fxq_quantize_options options = {
        .size = sizeof options, .settings = &dynamic, .setting_count = 1};
    fxq_graph *int8 = fxq_quantize(graph, NULL, &options);
    fxq_program *program = fxq_compile(int8, NULL);
    fxq_graph_free(int8);
    fxq_graph_free(graph);
    return program;
}

int main(void) {
    pthread_t workers[POOL_THREADS];
    for (int i = 0; i < POOL_THREADS; i++)
        start(&workers[i], work, NULL);

    account shared = {0, 0, 0};
    fxq_context *ctx = new_context(&shared);
    fxq_program *program = compile_model(ctx);
    if (!program)
        fprintf(stderr, "%s\n", fxq_error_message(ctx));
    bool ok = program && serve(program);

    fxq_program_free(program);
    fxq_context_free(ctx);
    stop_pool();
    for (int i = 0; i < POOL_THREADS; i++)
        pthread_join(workers[i], NULL);
    return ok && shared.bytes == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
