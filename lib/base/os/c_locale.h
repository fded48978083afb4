/* Keeping the host's locale out of what is read and written, and leaving it as it is for the host's
 * other threads and its callbacks. */
#ifndef FXQ_BASE_OS_C_LOCALE_H
#define FXQ_BASE_OS_C_LOCALE_H

#include "base/os/compiler.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* As in the "C" locale. */
__attribute__((format(PRINTF_FORMAT, 3, 0))) int c_vsnprintf(char *out, size_t room,
                                                             const char *format, va_list args);
/* strtof() or strtod() */
double c_read_real(const char *start, const char **end, bool single_precision);

/* Around calls of other libraries, which the core has none of. These switch the calling thread. */
#if !defined(_WIN32)
#include <locale.h>
#if defined(__APPLE__)
#include <xlocale.h>
#endif

/* Give the result to c_locale_leave(). */
locale_t c_locale_enter(void);
/* For a library that adapts to a decimal point of one byte through localeconv(), as jansson does.
 * Threads share that function's result, so this switches only if the point is longer. */
locale_t c_locale_enter_if_wide_point(void);
void c_locale_leave(locale_t host);
#endif

#endif
