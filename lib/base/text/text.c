#include "base/text/text.h"

#include "base/os/c_locale.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(text *t, uint64_t more) {
    if (t->length + more < t->capacity)
        return true;
    uint64_t capacity = 2 * (t->length + more) + 64;
    char *chars = mem_alloc(t->ctx, capacity, 1);
    if (!chars)
        return false;
    memcpy(chars, text_string(t), t->length + 1);
    mem_free(t->ctx, t->chars);
    t->chars = chars;
    t->capacity = capacity;
    return true;
}

void text_append(text *t, const char *chars, size_t count) {
    if (!reserve(t, count))
        return;
    memcpy(t->chars + t->length, chars, count);
    t->length += count;
    t->chars[t->length] = '\0';
}

void text_add(text *t, const char *string) {
    text_append(t, string, strlen(string));
}

void text_format(text *t, const char *format, ...) {
    for (size_t needed = 32; reserve(t, needed);) {
        va_list args;
        va_start(args, format);
        needed = (size_t)c_vsnprintf(t->chars + t->length, t->capacity - t->length, format, args);
        va_end(args);
        if (t->length + needed < t->capacity) {
            t->length += needed;
            return;
        }
        t->chars[t->length] = '\0';
    }
}

void text_add_integer(text *t, int64_t value) {
    char digits[24];
    char *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10) != 0);
    if (value < 0)
        *--first = '-';
    text_append(t, first, (size_t)(digits + sizeof digits - first));
}

void text_add_item(text *t, const char *string) {
    if (t->length)
        text_add(t, ", ");
    text_add(t, string);
}

/* The length of the character here if it is printable, legal in XML and well-formed; else 0. */
static size_t printable_length(const unsigned char *s) {
    if (s[0] < 0x80)
        return s[0] >= ' ' && s[0] != 0x7f;
    static const uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
    size_t length = s[0] >= 0xf8 ? 0 : s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : s[0] >= 0xc0 ? 2 : 0;
    uint32_t code = s[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3f);
    }
    bool reserved = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
    return code >= lowest[length] && code <= 0x10ffff && !reserved ? length : 0;
}

static void add_escaped(text *t, const char *string, const char *special) {
    while (*string) {
        size_t plain = 0;
        while (string[plain] > '"' && string[plain] < 0x7f && string[plain] != '\\')
            plain++;
        size_t length = plain ? plain : printable_length((const unsigned char *)string);
        if (!length) {
            text_format(t, "\\x%02x", (unsigned char)*string++);
            continue;
        }
        if (!plain && strchr(special, *string))
            text_add(t, "\\");
        text_append(t, string, length);
        string += length;
    }
}

void text_add_escaped(text *t, const char *string) {
    add_escaped(t, string, "\\");
}

static int hex_digit(char c) {
    return is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

const char *text_add_unescaped(text *t, const char *escaped, char closer) {
    for (const char *at = escaped;;) {
        size_t plain = strcspn(at, (char[]){'\\', '\n', closer, '\0'});
        text_append(t, at, plain);
        at += plain;
        if (*at != '\\')
            return at;
        bool hex = at[1] == 'x' && hex_digit(at[2]) >= 0 && hex_digit(at[3]) >= 0;
        char c = (char)(hex                             ? hex_digit(at[2]) * 16 + hex_digit(at[3])
                        : at[1] == '"' || at[1] == '\\' ? at[1]
                                                        : 0);
        if (!c)
            return at;
        text_append(t, &c, 1);
        at += hex ? 4 : 2;
    }
}

void text_add_quoted(text *t, const char *string) {
    text_add(t, "\"");
    add_escaped(t, string, "\\\"");
    text_add(t, "\"");
}

double parse_real(const char *start, const char **end, bool single_precision) {
    return c_read_real(start, end, single_precision);
}

PRINTF_LIKE(3) static void print_into(char *out, size_t room, const char *format, ...) {
    va_list args;
    va_start(args, format);
    c_vsnprintf(out, room, format, args);
    va_end(args);
}

void text_add_real(text *t, double value, bool single_precision) {
    char digits[40] = "nan";
    const char *end = NULL;
    int most = single_precision ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (int precision = most - 3; precision <= most && !isnan(value); precision++) {
        print_into(digits, sizeof digits, "%.*g", precision, value);
        if (parse_real(digits, &end, single_precision) == value)
            break;
    }
    text_add(t, digits);
    if (!strpbrk(digits, ".en"))
        text_add(t, ".0");
}

const char *text_string(const text *t) {
    return t->chars ? t->chars : "";
}

void text_clear(text *t) {
    t->length = 0;
    if (t->chars)
        t->chars[0] = '\0';
}

void text_free(text *t) {
    mem_free(t->ctx, t->chars);
    *t = (text){.ctx = t->ctx};
}

char *text_finish(text *t) {
    text_add(t, "");
    if (failed(t->ctx))
        text_free(t);
    return t->chars;
}

bool is_identifier(const char *string) {
    for (const char *c = string; *c; c++)
        if (!is_word_char(*c))
            return false;
    return *string && !is_digit(*string);
}

static int lower_case(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool same_but_for_case(const char *a, const char *b) {
    while (*a && lower_case(*a) == lower_case(*b))
        a++, b++;
    return *a == *b;
}

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && same_but_for_case(dot, extension);
}

const void *find_named(fxq_context *ctx, const char *what, const char *name, const void *rows,
                       size_t count, size_t row_size) {
    text names = {.ctx = ctx};
    if (!name)
        return rows;
    const void *found = NULL;
    for (size_t i = 0; i < count && !found; i++) {
        const char *const *row = (const void *)((const char *)rows + i * row_size);
        found = strcmp(*row, name) == 0 ? row : NULL;
        text_add_item(&names, *row);
    }
    if (!found)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED, "there is no %s '%s'; choose from %s", what, name,
                  text_string(&names));
    text_free(&names);
    return found;
}
