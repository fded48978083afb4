/* msvcrt.dll has one locale for all threads, and its functions that take another round wrongly. So
 * these call MinGW's, and translate the decimal point, which is all that those take from the
 * locale. */
#include "base/os/c_locale.h"

#include <locale.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A conversion from its '%' to its letter, or else the text before the next. */
static size_t piece_length(const char *format) {
    return *format == '%' ? 2 + strspn(format + 1, "-+ #0123456789*.hljztL") : strcspn(format, "%");
}

static void append(char *out, size_t room, size_t at, const char *bytes, size_t count) {
    if (at < room)
        memcpy(out + at, bytes, count < room - at ? count : room - at);
}

#pragma GCC diagnostic ignored "-Wformat-nonliteral"

static int print_conversion(char *out, size_t room, const char *conversion, va_list args) {
    va_list own;
    va_copy(own, args);
    int length = vsnprintf(out, room, conversion, own);
    va_end(own);
    return length;
}

/* Gives the length of the whole conversion, of which it writes what fits from `at` on. */
static size_t print_piece(char *out, size_t room, size_t at, const char *conversion, va_list args) {
    if (!strpbrk(conversion, "aAeEfFgG"))
        return (size_t)print_conversion(at < room ? out + at : NULL, at < room ? room - at : 0,
                                        conversion, args);
    char number[512];
    print_conversion(number, sizeof number, conversion, args);
    const char *point = localeconv()->decimal_point;
    char *found = strstr(number, point);
    if (found) {
        *found = '.';
        memmove(found + 1, found + strlen(point), strlen(found + strlen(point)) + 1);
    }
    append(out, room, at, number, strlen(number));
    return strlen(number);
}

int c_vsnprintf(char *out, size_t room, const char *format, va_list args) {
    if (strcmp(localeconv()->decimal_point, ".") == 0)
        return vsnprintf(out, room, format, args);
    size_t at = 0;
    for (size_t length = 0; *format; format += length) {
        length = piece_length(format);
        if (*format != '%') {
            append(out, room, at, format, length);
            at += length;
            continue;
        }
        char conversion[32];
        snprintf(conversion, sizeof conversion, "%.*s", (int)length, format);
        at += print_piece(out, room, at, conversion, args);
        /* On 64-bit Windows every argument takes one word. */
        for (size_t i = 1; i < length; i++)
            if (format[i] == '*' || (i == length - 1 && format[i] != '%'))
                (void)va_arg(args, uint64_t);
    }
    if (room)
        out[at < room ? at : room - 1] = '\0';
    return (int)at;
}

static double read_in_locale(const char *start, char **end, bool single_precision) {
    return single_precision ? strtof(start, end) : strtod(start, end);
}

double c_read_real(const char *start, const char **end, bool single_precision) {
    const char *point = localeconv()->decimal_point;
    char *stop = NULL;
    if (strcmp(point, ".") == 0) {
        double value = read_in_locale(start, &stop, single_precision);
        *end = stop;
        return value;
    }
    /* The copy ends before the locale's own point, which must not join two numbers. */
    static const char spelling[] = "+-0123456789abcdefinptxyABCDEFINPTXY";
    size_t whole = strspn(start, " \t\n\v\f\r");
    whole += strspn(start + whole, spelling);
    const bool has_point = start[whole] == '.';
    const size_t fraction = has_point ? strspn(start + whole + 1, spelling) : 0;
    const size_t point_bytes = has_point ? strlen(point) : 0;
    char *copy = calloc(whole + point_bytes + fraction + 1, 1);
    *end = start;
    if (!copy)
        return NAN;
    memcpy(copy, start, whole);
    memcpy(copy + whole, point, point_bytes);
    memcpy(copy + whole + point_bytes, start + whole + has_point, fraction);
    double value = read_in_locale(copy, &stop, single_precision);
    const size_t used = (size_t)(stop - copy);
    *end += used > whole ? used + 1 - point_bytes : used;
    free(copy);
    return value;
}
