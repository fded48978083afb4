#include "base/os/threads.h"

#include "base/arith.h"
#include "base/os/cpu.h"
#include "base/os/posix/cgroup.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

static void *run_thread(void *argument) {
    const system_thread *t = argument;
    t->run(t->argument);
    return NULL;
}

/* A thread inherits the mask of the one that starts it. */
int thread_start(system_thread *t) {
    sigset_t all;
    sigset_t host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &host);
    int error = pthread_create(&t->handle, NULL, run_thread, t);
    pthread_sigmask(SIG_SETMASK, &host, NULL);
    return error;
}

void thread_join(system_thread *t) {
    pthread_join(t->handle, NULL);
}

void thread_yield(void) {
    sched_yield();
}

void monitor_init(monitor *m) {
    pthread_mutex_init(&m->lock, NULL);
    pthread_cond_init(&m->condition, NULL);
}

void monitor_destroy(monitor *m) {
    pthread_cond_destroy(&m->condition);
    pthread_mutex_destroy(&m->lock);
}

void monitor_enter(monitor *m) {
    pthread_mutex_lock(&m->lock);
}

void monitor_leave(monitor *m) {
    pthread_mutex_unlock(&m->lock);
}

void monitor_wait(monitor *m) {
    pthread_cond_wait(&m->condition, &m->lock);
}

void monitor_wake_all(monitor *m) {
    pthread_cond_broadcast(&m->condition);
}

int cpu_core_count(void) {
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__linux__)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = CPU_COUNT(&allowed);
    cores = min64(cores, cgroup_quota_cores("/proc/self/cgroup", "/proc/self/mountinfo"));
#endif
    return (int)max64(1, cores);
}
