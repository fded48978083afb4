/* Tokens, sizes and literals, for the text form and the rule language.
 *
 * White space and # comments are skipped. After an error, nothing more is accepted and readers give
 * zero or an empty string, so a parser needs to check only in its loops. */
#ifndef FXQ_IR_FORMATS_LEXER_H
#define FXQ_IR_FORMATS_LEXER_H

#include "ir/op/field.h"

typedef struct lexer {
    arena *arena;           /* for the strings that are read */
    const char *start, *at; /* NUL-terminated */
    int depth;
} lexer;

static inline bool lex_ok(const lexer *l) {
    return !failed(l->arena->ctx);
}

/* The length of the byte order mark that the bytes start with, or 0. */
size_t lex_mark_length(const void *bytes, size_t count);
/* A file's bytes as a string without that mark. A NUL among them is an error. */
const char *lex_source(arena *a, const void *bytes, size_t count);

/* The next character that is not white space. */
char lex_peek(lexer *l);
/* A token that is a word matches only a whole word. */
bool lex_accept(lexer *l, const char *token);
bool lex_expect(lexer *l, const char *token);
/* Sets "expected WHAT, found ..." and is false. */
bool lex_unexpected(lexer *l, const char *what);
/* Drives `for (int i = 0; lex_more(l, i, ")"); i++)` over a comma-separated list. */
bool lex_more(lexer *l, int index, const char *closer);

/* Guards a level of recursion. Call lex_leave() in either case. */
bool lex_enter(lexer *l);
void lex_leave(lexer *l);

/* Puts "line L, column C" for that place before the error message. */
void lex_locate_error(const lexer *l, const char *place);

const char *lex_word(lexer *l);
/* Words joined by dots. */
const char *lex_dotted(lexer *l);
const char *lex_string(lexer *l);
int64_t lex_integer(lexer *l);
/* The bits of an unsigned one. */
int64_t lex_integer_bits(lexer *l);
double lex_real(lexer *l, bool single_precision);
fxq_dim lex_dim(lexer *l, dim_table *dims);
fxq_literal lex_literal(lexer *l, dim_table *dims, fxq_literal_kind kind);

#endif
