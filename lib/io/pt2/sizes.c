/* Symbolic sizes, which are stored as SymPy prints them for Python, as in
 * "FloorDiv(Add(Symbol('s0', positive=True, integer=True), Integer(-1)), Integer(2))". */
#include "io/pt2/reader.h"

#include "base/text/text.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_DEPTH = 64, MOST_EXPONENT = 4, NAME_BYTES = 48 };

/* Sizes that come from a float scale pass through fractions. The denominator is positive. */
typedef struct fraction {
    fxq_dim over, under;
} fraction;

typedef struct parser {
    reader *reader;
    fxq_graph *graph;
    const char *at;
    bool gave_up;
    /* If `solving`, the first symbol without a value is noted, and taken to be `guess`. */
    bool solving;
    fxq_dim guess;
    char unknown[NAME_BYTES];
} parser;

static fraction give_up(parser *p) {
    p->gave_up = true;
    return (fraction){1, 1};
}

static bool accept(parser *p, const char *wanted) {
    bool found = strncmp(p->at, wanted, strlen(wanted)) == 0;
    p->at += found ? strlen(wanted) : 0;
    return found;
}

static void read_word(parser *p, char word[NAME_BYTES]) {
    size_t length = 0;
    while (is_word_char(*p->at) && length + 1 < NAME_BYTES)
        word[length++] = *p->at++;
    word[length] = '\0';
}

static fraction sum(parser *p, fraction a, fraction b) {
    if (a.under == b.under)
        return (fraction){DIM(p, ADD, a.over, b.over), a.under};
    return (fraction){DIM(p, ADD, DIM(p, MUL, a.over, b.under), DIM(p, MUL, b.over, a.under)),
                      DIM(p, MUL, a.under, b.under)};
}

static fraction product(parser *p, fraction a, fraction b) {
    return (fraction){DIM(p, MUL, a.over, b.over), DIM(p, MUL, a.under, b.under)};
}

static fraction quotient(parser *p, fraction a, fraction b) {
    fxq_dim sign = fxq_dim_is_constant(b.over) && b.over < 0 ? -1 : 1;
    return b.over ? product(p, a, (fraction){DIM(p, MUL, sign, b.under), DIM(p, MUL, sign, b.over)})
                  : give_up(p);
}

static fraction floor_of(parser *p, fraction a) {
    return (fraction){DIM(p, FLOOR_DIV, a.over, a.under), 1};
}

static fraction ceiling_of(parser *p, fraction a) {
    return (fraction){DIM(p, FLOOR_DIV, DIM(p, ADD, a.over, DIM(p, SUB, a.under, 1)), a.under), 1};
}

static fraction truncated(parser *p, fraction a) {
    if (a.under == 1)
        return a;
    fxq_dim above = DIM(p, FLOOR_DIV, DIM(p, MAX, a.over, 0), a.under);
    fxq_dim below = DIM(p, FLOOR_DIV, DIM(p, MAX, DIM(p, SUB, 0, a.over), 0), a.under);
    return (fraction){DIM(p, SUB, above, below), 1};
}

static fraction itself(parser *p, fraction a) {
    (void)p;
    return a;
}

static fraction floor_quotient(parser *p, fraction a, fraction b) {
    return floor_of(p, quotient(p, a, b));
}

static fraction remainder_of(parser *p, fraction a, fraction b) {
    return sum(p, a, product(p, product(p, floor_quotient(p, a, b), b), (fraction){-1, 1}));
}

static fraction larger(parser *p, fraction a, fraction b) {
    return a.under == b.under ? (fraction){DIM(p, MAX, a.over, b.over), a.under} : give_up(p);
}

static fraction smaller(parser *p, fraction a, fraction b) {
    return a.under == b.under ? (fraction){DIM(p, MIN, a.over, b.over), a.under} : give_up(p);
}

static fraction power(parser *p, fraction base, fraction exponent) {
    if (exponent.under != 1 || exponent.over < -MOST_EXPONENT || exponent.over > MOST_EXPONENT)
        return give_up(p);
    fraction result = {1, 1};
    for (int i = 0; i < llabs(exponent.over); i++)
        result = exponent.over < 0 ? quotient(p, result, base) : product(p, result, base);
    return result;
}

static const struct function {
    const char *name;
    fraction (*unary)(parser *p, fraction a);
    fraction (*binary)(parser *p, fraction a, fraction b);
} functions[] = {
    {"Add", NULL, sum},
    {"Mul", NULL, product},
    {"Pow", NULL, power},
    {"PowByNatural", NULL, power},
    {"Max", NULL, larger},
    {"Min", NULL, smaller},
    {"FloorDiv", NULL, floor_quotient},
    {"CleanDiv", NULL, floor_quotient},
    {"Mod", NULL, remainder_of},
    {"PythonMod", NULL, remainder_of},
    {"Rational", NULL, quotient},
    {"IntTrueDiv", NULL, quotient},
    {"FloatTrueDiv", NULL, quotient},
    {"Integer", itself},
    {"Float", itself},
    {"ToFloat", itself},
    {"Identity", itself},
    {"floor", floor_of},
    {"FloorToInt", floor_of},
    {"TruncToInt", truncated},
    {"ceiling", ceiling_of},
    {"CeilToInt", ceiling_of},
};

/* Only a float with a short binary fraction multiplies a size without rounding. */
static fraction number(parser *p) {
    bool quoted = accept(p, "'");
    double value = parse_real(p->at, &p->at, false);
    fxq_dim under = 1;
    for (; value != floor(value) && under < 1024; under *= 2)
        value *= 2;
    if (value != floor(value) || !(fabs(value) < 0x1p53) || quoted != accept(p, "'"))
        return give_up(p);
    return (fraction){(fxq_dim)value, under};
}

static fraction symbol(parser *p) {
    char name[NAME_BYTES];
    accept(p, "'");
    read_word(p, name);
    p->at += strcspn(p->at, ")");
    accept(p, ")");
    const map_entry *entry = map_find(&p->reader->symbols, name);
    if (entry)
        return (fraction){entry->number, 1};
    if (!p->solving || !*name || (*p->unknown && strcmp(p->unknown, name) != 0))
        return give_up(p);
    memcpy(p->unknown, name, sizeof name);
    return (fraction){p->guess, 1};
}

static fraction expression(parser *p, int depth) {
    if (is_digit(*p->at) || *p->at == '-' || *p->at == '\'')
        return number(p);
    if (accept(p, "Symbol("))
        return symbol(p);
    char name[NAME_BYTES];
    read_word(p, name);
    const struct function *f = functions;
    while (f < functions + COUNT_OF(functions) && strcmp(f->name, name) != 0)
        f++;
    if (f == functions + COUNT_OF(functions) || depth > MOST_DEPTH || !accept(p, "("))
        return give_up(p);
    fraction value = expression(p, depth + 1);
    while (f->binary && !p->gave_up && accept(p, ", "))
        value = f->binary(p, value, expression(p, depth + 1));
    accept(p, ", precision=53");
    return p->gave_up || !accept(p, ")") ? give_up(p) : f->unary ? f->unary(p, value) : value;
}

/* An expression that the graph finds too complex matters only if an operator needs it. */
static bool evaluate(parser *p, const json_t *sym_int, fxq_dim *size) {
    fxq_context *ctx = p->reader->ctx;
    if (failed(ctx))
        return false;
    p->at = string_member(member(sym_int, "as_expr"), "expr_str");
    fraction value = expression(p, 0);
    *size = floor_of(p, value).over;
    bool ok = !p->gave_up && !*p->at && !failed(ctx);
    if (!must_stop(ctx))
        fxq_error_clear(ctx);
    return ok;
}

bool read_size(reader *r, const json_t *sym_int, fxq_dim *size) {
    const json_t *plain = member(sym_int, "as_int");
    *size = json_integer_value(plain);
    return plain ? json_is_integer(plain) && fxq_dim_is_constant(*size)
                 : evaluate(&(parser){r, r->graph}, sym_int, size);
}

void solve_size(reader *r, const json_t *sym_int, const fxq_dim *size) {
    parser p = {r, r->graph, .solving = true};
    fxq_dim at_zero = 0;
    fxq_dim at_one = 0;
    fxq_dim general = 0;
    if (!evaluate(&p, sym_int, &at_zero) || !*p.unknown)
        return;
    p.guess = 1;
    evaluate(&p, sym_int, &at_one);
    p.guess = fxq_dim_symbol(r->graph, p.unknown);
    fxq_dim slope = DIM(r, SUB, at_one, at_zero);
    if (!evaluate(&p, sym_int, &general) || slope == 0 ||
        general != DIM(r, ADD, DIM(r, MUL, slope, p.guess), at_zero) ||
        (!size && general != p.guess))
        return;
    map_entry *entry = map_insert(&r->symbols, r->arena, p.unknown);
    if (entry)
        entry->number = size ? DIM(r, FLOOR_DIV, DIM(r, SUB, *size, at_zero), slope) : p.guess;
}
