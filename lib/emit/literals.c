/* Bytes and names as C source. */
#include "emit/emitter.h"

#include "base/progress.h"

enum { LINE_BYTES = 4000, MOST_ESCAPE_BYTES = 4 };

/* A question mark could start a trigraph. */
static bool stands_for_itself(unsigned char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
}

/* Octal escapes end after three digits, so anything may follow. Returns the end. */
static char *put_escape(char *to, unsigned char c) {
    *to++ = '\\';
    for (int shift = 6; shift >= 0; shift -= 3)
        *to++ = (char)('0' + (c >> shift & 7));
    return to;
}

static void add_escaped(text *out, const char *string, bool is_comment) {
    for (const char *c = string; *c; c++) {
        char escape[MOST_ESCAPE_BYTES];
        if (stands_for_itself((unsigned char)*c) && !(is_comment && *c == '*'))
            text_append(out, c, 1);
        else
            text_append(out, escape, (size_t)(put_escape(escape, (unsigned char)*c) - escape));
    }
}

void add_c_string(text *out, const char *string) {
    text_add(out, "\"");
    add_escaped(out, string, false);
    text_add(out, "\"");
}

void add_c_comment(text *out, const char *string) {
    text_add(out, "/* ");
    add_escaped(out, string, true);
    text_add(out, " */");
}

void write_string(output_file *file, const char *string) {
    output_write(file, string, strlen(string));
}

/* A compiler needs a tenth of the time and memory for a string that it does for a list of numbers.
 */
void write_bytes(fxq_context *ctx, output_file *file, const constant_part *parts, size_t count) {
    char line[LINE_BYTES + 2 * MOST_ESCAPE_BYTES] = "\"";
    char *end = line + 1;
    int64_t at = 0;
    for (const constant_part *p = parts; p < parts + count; p++) {
        for (; at < p->offset + p->bytes; at++) {
            const unsigned char c = at < p->offset ? 0 : ((const uint8_t *)p->data)[at - p->offset];
            if (stands_for_itself(c))
                *end++ = (char)c;
            else
                end = put_escape(end, c);
            if (end < line + LINE_BYTES)
                continue;
            output_write(file, line, (size_t)(end - line));
            write_string(file, "\"\n");
            end = line + 1;
            if (!progress_poll(ctx))
                return;
        }
    }
    output_write(file, line, (size_t)(end - line));
    write_string(file, "\"");
}
