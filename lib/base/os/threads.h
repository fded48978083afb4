/* What the pool needs of the system's threads. */
#ifndef FXQ_BASE_OS_THREADS_H
#define FXQ_BASE_OS_THREADS_H

#include <stdbool.h>

#if defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)
enum { HAS_THREADS = false };
#else
enum { HAS_THREADS = true };
#endif

#if defined(_WIN32)
typedef void *thread_handle, *thread_lock, *thread_condition;
#else
#include <pthread.h>

typedef pthread_t thread_handle;
typedef pthread_mutex_t thread_lock;
typedef pthread_cond_t thread_condition;
#endif

typedef struct system_thread {
    void (*run)(void *argument);
    void *argument;
    thread_handle handle;
} system_thread;

/* Gives 0, or a value of errno. The thread takes none of the host's signals. */
int thread_start(system_thread *t);
void thread_join(system_thread *t);
void thread_yield(void);

/* A lock, and a condition to wait for under it. A wait may end for no reason. */
typedef struct monitor {
    thread_lock lock;
    thread_condition condition;
} monitor;

void monitor_init(monitor *m);
void monitor_destroy(monitor *m);
void monitor_enter(monitor *m);
void monitor_leave(monitor *m);
void monitor_wait(monitor *m);
void monitor_wake_all(monitor *m);

#endif
