/* Python's arithmetic and logic on the numbers of a condition. Integers stay sizes, which cost a
 * run nothing. Floats need nodes. */
#include "io/pt2/reader.h"

static fxq_dim minus(reader *r, fxq_dim a, fxq_dim b) {
    return DIM(r, SUB, a, b);
}

static fxq_dim plus(reader *r, fxq_dim a, fxq_dim b) {
    return DIM(r, ADD, a, b);
}

static fxq_dim times(reader *r, fxq_dim a, fxq_dim b) {
    return DIM(r, MUL, a, b);
}

static fxq_dim quotient(reader *r, fxq_dim a, fxq_dim b) {
    return DIM(r, FLOOR_DIV, a, b);
}

static fxq_dim modulo(reader *r, fxq_dim a, fxq_dim b) {
    return minus(r, a, times(r, quotient(r, a, b), b));
}

static fxq_dim larger(reader *r, fxq_dim a, fxq_dim b) {
    return DIM(r, MAX, a, b);
}

static fxq_dim smaller(reader *r, fxq_dim a, fxq_dim b) {
    return DIM(r, MIN, a, b);
}

static fxq_dim margin_of_less(reader *r, fxq_dim a, fxq_dim b) {
    return minus(r, minus(r, b, a), 1);
}

static fxq_dim margin_of_at_most(reader *r, fxq_dim a, fxq_dim b) {
    return minus(r, b, a);
}

static fxq_dim margin_of_equal(reader *r, fxq_dim a, fxq_dim b) {
    return smaller(r, minus(r, a, b), minus(r, b, a));
}

/* clang-format off */
const term_operator term_operators[] = {
    {"or",  "or_",  1, TAKES_TRUTHS | GIVES_TRUTH, larger,            "or"},
    {"and", "and_", 2, TAKES_TRUTHS | GIVES_TRUTH, smaller,           "and"},
    {"==",  "eq",   4, GIVES_TRUTH,                margin_of_equal,   "equal"},
    {"!=",  "ne",   4, GIVES_TRUTH | NEGATES,      margin_of_equal,   "equal"},
    {"<=",  "le",   4, GIVES_TRUTH,                margin_of_at_most, "less_equal"},
    {">=",  "ge",   4, GIVES_TRUTH | SWAPS,        margin_of_at_most, "less_equal"},
    {"<",   "lt",   4, GIVES_TRUTH,                margin_of_less,    "less"},
    {">",   "gt",   4, GIVES_TRUTH | SWAPS,        margin_of_less,    "less"},
    {"|",   NULL,   5, TAKES_BITS,                 NULL,              "bitwise_or"},
    {"^",   NULL,   6, TAKES_BITS,                 NULL,              "bitwise_xor"},
    {"&",   NULL,   7, TAKES_BITS,                 NULL,              "bitwise_and"},
    {"+",   NULL,   8, 0,                          plus,              "add"},
    {"-",   NULL,   8, 0,                          minus,             "sub"},
    {"**",  NULL,  11, 0,                          NULL,              "pow"},
    {"*",   NULL,   9, 0,                          times,             "mul"},
    {"//",  NULL,   9, FLOORS,                     quotient,          "div"},
    {"/",   NULL,   9, 0,                          NULL,              "div"},
    {"%",   NULL,   9, 0,                          modulo,            "mod"},
    {"max", NULL,   0, 0,                          larger,            "maximum"},
    {"min", NULL,   0, 0,                          smaller,           "minimum"},
    {0},
};
/* clang-format on */

const term_operator *term_operator_for(const char *symbol) {
    const term_operator *op = term_operators;
    while (op->symbol && strcmp(op->symbol, symbol) != 0)
        op++;
    return op->symbol ? op : NULL;
}

/* PyTorch writes "no bound" as about 2^63, where arithmetic would overflow. */
term integer_term(fxq_dim size) {
    const int64_t limit = INT64_MAX / 4;
    return (term){fxq_dim_is_constant(size) ? max64(min64(size, limit), -limit) : size};
}

term number_of(reader *r, term t) {
    if (!t.is_truth)
        return t;
    return t.node ? (term){.node = emit_cast(r, t.node, FXQ_F64)}
                  : (term){smaller(r, larger(r, plus(r, t.size, 1), 0), 1)};
}

term truth_of(reader *r, term t) {
    return t.is_truth ? t : combined(r, term_operator_for("!="), t, (term){0});
}

term negated(reader *r, term t) {
    t = truth_of(r, t);
    return t.node ? (term){0, EMIT(r, "not", t.node), true}
                  : (term){minus(r, -1, t.size), NULL, true};
}

fxq_node *node_of_term(reader *r, term t, fxq_dtype dtype) {
    return t.node ? emit_cast(r, t.node, dtype) : COMPOSE(r, size, number_of(r, t).size, dtype);
}

/* False if the result needs a node, as one does whose formula grows too long. */
static bool combine_sizes(reader *r, const term_operator *op, term a, term b, fxq_dim *result) {
    if (!op->on_sizes || a.node || b.node || failed(r->ctx))
        return false;
    *result = op->on_sizes(r, a.size, b.size);
    if (fxq_error_status(r->ctx) != FXQ_ERROR_UNSUPPORTED)
        return true;
    fxq_error_clear(r->ctx);
    *result = 0;
    return false;
}

term combined(reader *r, const term_operator *op, term left, term right) {
    term (*as_operand)(reader *, term) = op->flags & TAKES_TRUTHS ? truth_of : number_of;
    term a = as_operand(r, op->flags & SWAPS ? right : left);
    term b = as_operand(r, op->flags & SWAPS ? left : right);
    term result = {.is_truth = op->flags & GIVES_TRUTH};
    if (!combine_sizes(r, op, a, b, &result.size)) {
        fxq_dtype dtype = op->flags & TAKES_TRUTHS ? FXQ_BOOL
                          : op->flags & TAKES_BITS ? FXQ_S64
                                                   : FXQ_F64;
        fxq_node *x = node_of_term(r, a, dtype);
        result.node = EMIT(r, op->op, x, node_of_term(r, b, dtype));
        result.node = op->flags & FLOORS ? EMIT(r, "floor", result.node) : result.node;
    }
    return op->flags & NEGATES ? negated(r, result) : result;
}
