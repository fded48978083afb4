/* Computing in the default floating-point mode, whatever the host's thread has set: rounding to
 * nearest, subnormals kept, no traps. */
#ifndef FXQ_BASE_OS_FLOAT_MODE_H
#define FXQ_BASE_OS_FLOAT_MODE_H

#include <fenv.h>
#include <stdbool.h>

typedef struct float_mode {
    bool was_default; /* then only the flags are saved */
    unsigned flags;
    fenv_t environment;
} float_mode;

float_mode float_mode_enter(void);
void float_mode_leave(const float_mode *host);

/* Starts each function that the host calls and that computes with floats. The host's mode and
 * exception flags come back at the end of the scope. */
#define IN_DEFAULT_FLOAT_MODE \
    __attribute__((cleanup(float_mode_leave), unused)) float_mode host_mode = float_mode_enter()

#endif
