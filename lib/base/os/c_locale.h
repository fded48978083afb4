/* Keeping the host's locale out of what is read and written. Only the calling thread is switched,
 * and only around calls of libc and of other libraries, so the host's callbacks keep their own. */
#ifndef FXQ_BASE_OS_C_LOCALE_H
#define FXQ_BASE_OS_C_LOCALE_H

#include <locale.h>
#include <stdarg.h>
#include <stddef.h>

/* Give the result to c_locale_leave(). */
locale_t c_locale_enter(void);
/* For a library that adapts to a decimal point of one byte through localeconv(), as jansson does.
 * Threads share that function's result, so this switches only if the point is longer. */
locale_t c_locale_enter_if_wide_point(void);
void c_locale_leave(locale_t host);

__attribute__((format(printf, 3, 0))) int c_vsnprintf(char *out, size_t room, const char *format,
                                                      va_list args);

#endif
