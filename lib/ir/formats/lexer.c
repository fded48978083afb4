#include "ir/formats/lexer.h"

#include "base/progress.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 256 };
_Static_assert((int)MAX_DEPTH > (int)DIM_MOST_NESTING, "what is saved must read back");

size_t lex_mark_length(const void *bytes, size_t count) {
    static const char mark[] = "\xef\xbb\xbf";
    return count >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

const char *lex_source(arena *a, const void *bytes, size_t count) {
    size_t skip = lex_mark_length(bytes, count);
    if (!memchr(bytes, 0, count))
        return arena_substring(a, (const char *)bytes + skip, count - skip);
    error_set(a->ctx, FXQ_ERROR_FORMAT, "expected UTF-8 text, but the file holds a NUL byte");
    return NULL;
}

char lex_peek(lexer *l) {
    while (lex_ok(l)) {
        while (*l->at == ' ' || *l->at == '\n' || *l->at == '\r' || *l->at == '\t')
            l->at++;
        if (*l->at != '#')
            return *l->at;
        l->at += strcspn(l->at, "\r\n");
    }
    return '\0';
}

bool lex_accept(lexer *l, const char *token) {
    size_t length = strlen(token);
    if (lex_peek(l) != *token || strncmp(l->at, token, length) != 0 ||
        (is_word_char(*token) && (is_word_char(l->at[length]) || l->at[length] == '.')))
        return false;
    l->at += length;
    return true;
}

bool lex_unexpected(lexer *l, const char *what) {
    char next = lex_peek(l);
    size_t length = word_length(l->at);
    if (next < ' ' || next > '~')
        return FAIL(l->arena->ctx, FXQ_ERROR_FORMAT, "expected %s, found %s", what,
                    next ? "a character that is not allowed here" : "the end of the text");
    return FAIL(l->arena->ctx, FXQ_ERROR_FORMAT, "expected %s, found '%.*s'", what,
                length == 0   ? 1
                : length < 40 ? (int)length
                              : 40,
                l->at);
}

bool lex_expect(lexer *l, const char *token) {
    if (lex_accept(l, token))
        return true;
    const char *quoted = lex_ok(l) ? arena_format(l->arena, "'%s'", token) : NULL;
    return quoted && lex_unexpected(l, quoted);
}

bool lex_more(lexer *l, int index, const char *closer) {
    if (index > 0 && !lex_accept(l, ",")) {
        lex_expect(l, closer);
        return false;
    }
    return (index > 0 || !lex_accept(l, closer)) && lex_ok(l);
}

bool lex_enter(lexer *l) {
    return ++l->depth <= MAX_DEPTH
               ? lex_ok(l)
               : FAIL(l->arena->ctx, FXQ_ERROR_FORMAT, "nested more than %d deep", MAX_DEPTH);
}

void lex_leave(lexer *l) {
    l->depth--;
}

void lex_locate_error(const lexer *l, const char *place) {
    if (lex_ok(l))
        return;
    size_t line = 1;
    size_t column = 1;
    for (const char *c = l->start; c < place; c++) {
        bool ends_line = *c == '\n' || (*c == '\r' && c[1] != '\n');
        line += ends_line;
        column = ends_line ? 1 : column + ((*c & 0xc0) != 0x80);
    }
    error_prefix(l->arena->ctx, "line %zu, column %zu", line, column);
}

static const char *read_name(lexer *l, bool dotted) {
    if (!is_word_char(lex_peek(l))) {
        lex_unexpected(l, "a name");
        return "";
    }
    size_t length = word_length(l->at);
    while (dotted && l->at[length] == '.' && is_word_char(l->at[length + 1]))
        length += 1 + word_length(l->at + length + 1);
    const char *word = arena_substring(l->arena, l->at, length);
    l->at += length;
    return word ? word : "";
}

const char *lex_word(lexer *l) {
    return read_name(l, false);
}

const char *lex_dotted(lexer *l) {
    return read_name(l, true);
}

const char *lex_string(lexer *l) {
    if (!lex_accept(l, "\"")) {
        lex_unexpected(l, "a string in double quotes");
        return "";
    }
    text raw = {.ctx = l->arena->ctx};
    l->at = text_add_unescaped(&raw, l->at, '"');
    if (*l->at == '"')
        l->at++;
    else
        error_set(raw.ctx, FXQ_ERROR_FORMAT, "%s",
                  *l->at == '\\' ? "the escapes are \\\", \\\\ and \\x01 to \\xff"
                                 : "the string has no closing quote");
    const char *string = lex_ok(l) ? arena_string(l->arena, text_string(&raw)) : NULL;
    text_free(&raw);
    return string ? string : "";
}

static int64_t lex_64_bits(lexer *l, bool is_signed) {
    char next = lex_peek(l);
    if (!is_digit(next) && !(next == '-' && is_digit(l->at[1])))
        return lex_unexpected(l, "an integer");
    char *end = NULL;
    errno = 0;
    int64_t value = is_signed ? strtoll(l->at, &end, 10) : (int64_t)strtoull(l->at, &end, 10);
    if (errno)
        return FAIL(l->arena->ctx, FXQ_ERROR_FORMAT, "the integer does not fit 64 bits");
    l->at = end;
    return value;
}

int64_t lex_integer(lexer *l) {
    return lex_64_bits(l, true);
}

int64_t lex_integer_bits(lexer *l) {
    return lex_64_bits(l, false);
}

double lex_real(lexer *l, bool single_precision) {
    const char *end = NULL;
    double value = lex_peek(l) ? parse_real(l->at, &end, single_precision) : 0;
    if (!end || end == l->at)
        return lex_unexpected(l, "a number");
    l->at = end;
    return value;
}

static fxq_dim lex_function(lexer *l, dim_table *dims, const char *name) {
    for (size_t op = 0; op < COUNT_OF(dim_function_names); op++) {
        if (!dim_function_names[op] || strcmp(dim_function_names[op], name) != 0)
            continue;
        fxq_dim a = lex_dim(l, dims);
        lex_expect(l, ",");
        fxq_dim b = lex_dim(l, dims);
        return lex_expect(l, ")") ? dim_apply(dims, (fxq_dim_op)op, a, b) : 0;
    }
    return FAIL(l->arena->ctx, FXQ_ERROR_FORMAT, "'%s' is not a function of sizes", name);
}

static fxq_dim lex_factor(lexer *l, dim_table *dims) {
    char next = lex_peek(l);
    if (is_digit(next) || next == '-') {
        fxq_dim value = lex_integer(l);
        return dim_is_constant(value) ? value : lex_unexpected(l, "a smaller integer");
    }
    if (next == '"')
        return dim_symbol(dims, lex_string(l));
    if (!is_word_char(next))
        return lex_unexpected(l, "a size");
    const char *name = lex_word(l);
    return lex_accept(l, "(") ? lex_function(l, dims, name) : dim_symbol(dims, name);
}

static fxq_dim lex_product(lexer *l, dim_table *dims) {
    fxq_dim product = lex_peek(l) == '-' && !is_digit(l->at[1]) && lex_accept(l, "-") ? -1 : 1;
    do
        product = dim_mul(dims, product, lex_factor(l, dims));
    while (progress_poll(l->arena->ctx) && lex_accept(l, "*"));
    return product;
}

fxq_dim lex_dim(lexer *l, dim_table *dims) {
    fxq_dim sum = lex_enter(l) ? lex_product(l, dims) : 0;
    for (char sign = lex_peek(l); sign == '+' || sign == '-'; sign = lex_peek(l)) {
        l->at++;
        sum = dim_apply(dims, sign == '+' ? FXQ_DIM_ADD : FXQ_DIM_SUB, sum, lex_product(l, dims));
    }
    lex_leave(l);
    return sum;
}

fxq_literal lex_literal(lexer *l, dim_table *dims, fxq_literal_kind kind) {
    fxq_literal value = {.kind = kind};
    if (kind == FXQ_LITERAL_WORD) {
        value.word = lex_peek(l) == '"' ? lex_string(l) : lex_word(l);
    } else if (kind == FXQ_LITERAL_FLOAT) {
        value.real = lex_real(l, true);
    } else if (kind == FXQ_LITERAL_INT) {
        value.ints[value.count++] = lex_dim(l, dims);
    } else {
        lex_expect(l, "[");
        while (lex_more(l, value.count, "]")) {
            if (value.count == FXQ_MAX_RANK)
                error_set(l->arena->ctx, FXQ_ERROR_UNSUPPORTED, "a list holds at most %d sizes",
                          FXQ_MAX_RANK);
            else
                value.ints[value.count++] = lex_dim(l, dims);
        }
    }
    return value;
}
