#include "base/os/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { SSE_DEFAULT = 0x1f80, SSE_FLAGS = 0x3f, X87_DEFAULT = 0x37f };

/* Saving the whole x87 environment takes longer than a run of a small model. */
static bool save_flags_if_default(unsigned *flags) {
    /* Windows starts threads with doubles in the x87 unit, which changes no result of ours. */
    enum { X87_EXTENDED = 0x100 };
    unsigned short x87 = 0;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    *flags = _mm_getcsr();
    return (*flags & ~(unsigned)SSE_FLAGS) == SSE_DEFAULT && (x87 | X87_EXTENDED) == X87_DEFAULT;
}

static void restore_flags(unsigned flags) {
    if (_mm_getcsr() != flags)
        _mm_setcsr(flags);
}
#else
static bool save_flags_if_default(unsigned *flags) {
    *flags = 0;
    return false;
}

static void restore_flags(unsigned flags) {
    (void)flags;
}
#endif

#if defined(_WIN32) && defined(__x86_64__)
/* MinGW's fesetenv() leaves parts of the SSE unit's mode as they are. */
static void set_default(float_mode *host) {
    __asm__ volatile("fnstenv %0; fninit" : "=m"(host->environment));
    _mm_setcsr(SSE_DEFAULT);
}

static void set_back(const float_mode *host) {
    __asm__ volatile("fldenv %0" : : "m"(host->environment));
    _mm_setcsr(host->flags);
}
#else
static void set_default(float_mode *host) {
    fegetenv(&host->environment);
    fesetenv(FE_DFL_ENV);
}

static void set_back(const float_mode *host) {
    fesetenv(&host->environment);
}
#endif

float_mode float_mode_enter(void) {
    float_mode host = {0};
    host.was_default = save_flags_if_default(&host.flags);
    if (!host.was_default)
        set_default(&host);
    return host;
}

void float_mode_leave(const float_mode *host) {
    if (host->was_default)
        restore_flags(host->flags);
    else
        set_back(host);
}
