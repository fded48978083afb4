/* The system's memory, clock and processes. */
#ifndef FXQ_BASE_OS_SYSTEM_H
#define FXQ_BASE_OS_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

/* Aligned to MEMORY_ALIGNMENT, or NULL. */
void *system_allocate(size_t bytes);
void system_release(void *memory);

/* Both count from some moment in the past. The second is cheaper, and may lag by a few. */
int64_t clock_ticks(void);
int64_t clock_milliseconds(void);

int64_t process_id(void);

#endif
