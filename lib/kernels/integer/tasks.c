/* Sharing the items of the other integer ops among threads. */
#include "kernels/integers.h"
#include "kernels/ranges.h"

typedef struct task_call {
    const fxq_kernel_call *call;
    integer_task *task;
} task_call;

static void run_items(const void *job, int64_t first, int64_t end) {
    const task_call *t = job;
    t->task(t->call->bound, t->call->in, t->call->out[0], (int32_t)first, (int32_t)end);
}

static bool run_task(const fxq_kernel_call *k, integer_task *task) {
    const integer_work *work = k->bound;
    run_ranges(k->pool, work->items, work->cost, run_items, &(task_call){k, task});
    return true;
}

bool run_rescale_codes(const fxq_kernel_call *k) {
    return run_task(k, rescale_codes);
}

bool run_look_up_codes(const fxq_kernel_call *k) {
    return run_task(k, look_up_codes);
}

bool run_combine_codes(const fxq_kernel_call *k) {
    return run_task(k, combine_codes);
}

bool run_multiply_code_matrices(const fxq_kernel_call *k) {
    return run_task(k, multiply_code_matrices);
}

bool run_average_codes(const fxq_kernel_call *k) {
    return run_task(k, average_codes);
}

bool run_max_pool_codes(const fxq_kernel_call *k) {
    return run_task(k, max_pool_codes);
}

bool run_softmax_codes(const fxq_kernel_call *k) {
    return run_task(k, softmax_codes);
}

bool run_softmax16_codes(const fxq_kernel_call *k) {
    return run_task(k, softmax16_codes);
}

bool run_normalize_codes(const fxq_kernel_call *k) {
    return run_task(k, normalize_codes);
}

bool run_search_codes(const fxq_kernel_call *k) {
    return run_task(k, search_codes);
}
