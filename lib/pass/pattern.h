/* The rule language. docs/rewriting.md describes it.
 *
 *   term    = number | "none" | name [":const" | ":scalar"] ["?"] | [name "@"] op "(" items ")"
 *   item    = term | literal "=" value | literal "=$" name | ".." name */
#ifndef FXQ_PASS_PATTERN_H
#define FXQ_PASS_PATTERN_H

#include "ir/formats/lexer.h"
#include "ir/op/op.h"

enum { MAX_VARIABLES = 24, MAX_TERMS = 48, NO_VARIABLE = -1 };

typedef enum { TERM_VARIABLE, TERM_NUMBER, TERM_NONE, TERM_CALL } term_kind;

typedef struct term_literal {
    const field *field;
    fxq_literal value;
    int variable; /* a scalar constant that gives the value instead */
} term_literal;

typedef struct term {
    term_kind kind;
    int variable;
    bool must_be_constant, must_be_scalar, optional;
    double number;
    const fxq_op *op;
    int arg_count;
    struct term *args[MAX_PARAMS];
    VEC(term_literal) literals;
    VEC(int) models; /* variables whose like-named literals are copied; the last gives the origin */
} term;

typedef struct pattern {
    const term *before, *after;
    int variable_count;
    const char *variables[MAX_VARIABLES];
} pattern;

/* Reads one side into a pattern that starts zeroed. The replacement comes second. */
void pattern_read(pattern *p, lexer *l, bool replacement);
/* The same for a side that is a whole string. */
void pattern_read_whole(pattern *p, arena *a, const char *source, bool replacement);
int pattern_variable(const pattern *p, const char *name);

#endif
