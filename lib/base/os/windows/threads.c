#include "base/os/threads.h"

#include "base/os/cpu.h"

#include <errno.h>
#include <process.h>
#include <windows.h>

_Static_assert(sizeof(thread_lock) == sizeof(SRWLOCK), "a lock is one pointer");
_Static_assert(sizeof(thread_condition) == sizeof(CONDITION_VARIABLE), "so is a condition");

static unsigned __stdcall run_thread(void *argument) {
    const system_thread *t = argument;
    t->run(t->argument);
    return 0;
}

int thread_start(system_thread *t) {
    t->handle = (HANDLE)_beginthreadex(NULL, 0, run_thread, t, 0, NULL);
    return t->handle ? 0 : EAGAIN;
}

void thread_join(system_thread *t) {
    WaitForSingleObject(t->handle, INFINITE);
    CloseHandle(t->handle);
}

void thread_yield(void) {
    SwitchToThread();
}

void monitor_init(monitor *m) {
    InitializeSRWLock((SRWLOCK *)&m->lock);
    InitializeConditionVariable((CONDITION_VARIABLE *)&m->condition);
}

void monitor_destroy(monitor *m) {
    (void)m;
}

void monitor_enter(monitor *m) {
    AcquireSRWLockExclusive((SRWLOCK *)&m->lock);
}

void monitor_leave(monitor *m) {
    ReleaseSRWLockExclusive((SRWLOCK *)&m->lock);
}

void monitor_wait(monitor *m) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)&m->condition, (SRWLOCK *)&m->lock, INFINITE,
                              0);
}

void monitor_wake_all(monitor *m) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)&m->condition);
}

/* A process with threads in several groups of processors has no mask. */
int cpu_core_count(void) {
    DWORD_PTR allowed = 0;
    DWORD_PTR present = 0;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) && allowed)
        return __builtin_popcountll(allowed);
    DWORD cores = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return cores ? (int)cores : 1;
}
