#include "base/os/system.h"

#include "base/context.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if defined(__linux__)
#define COARSE_CLOCK CLOCK_MONOTONIC_COARSE
#else
#define COARSE_CLOCK CLOCK_MONOTONIC
#endif

/* Huge pages spare a large graph most of its page faults, and large weights most of their TLB
 * misses. */
void *system_allocate(size_t bytes) {
    void *memory = NULL;
#if defined(__linux__)
    if (bytes >= HUGE_PAGE_BYTES) {
        if (posix_memalign(&memory, HUGE_PAGE_BYTES, bytes) != 0)
            return NULL;
        madvise(memory, bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
        return memory;
    }
#endif
    return posix_memalign(&memory, MEMORY_ALIGNMENT, bytes) == 0 ? memory : NULL;
}

void system_release(void *memory) {
    free(memory);
}

static int64_t nanoseconds(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t clock_ticks(void) {
    return nanoseconds(CLOCK_MONOTONIC);
}

int64_t clock_milliseconds(void) {
    return nanoseconds(COARSE_CLOCK) / 1000000;
}

int64_t process_id(void) {
    return getpid();
}
