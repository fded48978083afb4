#include "base/os/c_locale.h"

#include <langinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* This costs no allocation in glibc or musl. */
locale_t c_locale_enter(void) {
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : (locale_t)0;
}

locale_t c_locale_enter_if_wide_point(void) {
    return strlen(nl_langinfo(RADIXCHAR)) > 1 ? c_locale_enter() : (locale_t)0;
}

void c_locale_leave(locale_t host) {
    if (host)
        freelocale(uselocale(host));
}

int c_vsnprintf(char *out, size_t room, const char *format, va_list args) {
    locale_t host = c_locale_enter();
    int length = vsnprintf(out, room, format, args);
    c_locale_leave(host);
    return length;
}

double c_read_real(const char *start, const char **end, bool single_precision) {
    locale_t host = c_locale_enter();
    char *stop = NULL;
    double value = single_precision ? strtof(start, &stop) : strtod(start, &stop);
    c_locale_leave(host);
    *end = stop;
    return value;
}
