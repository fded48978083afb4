/* Building strings, and numbers as text in any locale. */
#ifndef FXQ_BASE_TEXT_H
#define FXQ_BASE_TEXT_H

#include "base/context.h"

/* Start one as `text t = {.ctx = ctx}`. Running out of memory sets the context's error. */
typedef struct text {
    fxq_context *ctx;
    char *chars;
    size_t length, capacity;
} text;

void text_append(text *t, const char *chars, size_t count);
void text_add(text *t, const char *string);
PRINTF_LIKE(2) void text_format(text *t, const char *format, ...);
void text_add_integer(text *t, int64_t value);
/* Adds ", " first unless the text is empty. */
void text_add_item(text *t, const char *string);
/* Control characters, bytes that are not UTF-8 and backslashes become escapes, so the result is
 * safe in any document or terminal. */
void text_add_escaped(text *t, const char *string);
/* The reverse, up to `closer` or the end. Returns where it stopped, which is earlier at a line feed
 * or a broken escape. */
const char *text_add_unescaped(text *t, const char *escaped, char closer);
/* Escaped, in double quotes. */
void text_add_quoted(text *t, const char *string);
/* Reads back as the same value, and always has a point, an exponent or a letter. */
void text_add_real(text *t, double value, bool single_precision);

const char *text_string(const text *t);
void text_clear(text *t);
void text_free(text *t);
/* Hands the string to the caller, for mem_free(). NULL if the context has an error. */
char *text_finish(text *t);

double parse_real(const char *start, const char **end, bool single_precision);

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_word_char(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static inline size_t word_length(const char *at) {
    size_t length = 0;
    while (is_word_char(at[length]))
        length++;
    return length;
}

bool is_identifier(const char *string);
/* Unlike strcasecmp(), the same in a Turkish locale. */
bool same_but_for_case(const char *a, const char *b);
/* `extension` has its dot. Case does not matter. */
bool has_extension(const char *path, const char *extension);

/* Looks a user's choice up in a table whose rows start with their name. NULL chooses the first row.
 * A miss is an error that lists the names. */
const void *find_named(fxq_context *ctx, const char *what, const char *name, const void *rows,
                       size_t count, size_t row_size);
#define FIND_NAMED(ctx, what, name, table) \
    find_named((ctx), (what), (name), (table), COUNT_OF(table), sizeof *(table))

#endif
