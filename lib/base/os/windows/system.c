#include "base/os/system.h"

#include "base/context.h"

#include <malloc.h>
#include <windows.h>

void *system_allocate(size_t bytes) {
    return _aligned_malloc(bytes, MEMORY_ALIGNMENT);
}

void system_release(void *memory) {
    _aligned_free(memory);
}

int64_t clock_ticks(void) {
    LARGE_INTEGER now = {0};
    QueryPerformanceCounter(&now);
    return now.QuadPart;
}

int64_t clock_milliseconds(void) {
    return (int64_t)GetTickCount64();
}

int64_t process_id(void) {
    return GetCurrentProcessId();
}
