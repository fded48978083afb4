/* Building, simplifying and evaluating size formulas. dim.h describes their form. */
#include "ir/sizes/polynomial.h"

#include "base/arith.h"
#include "base/checksum.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TEXT = 1 << 15, MAX_TABLE_BYTES = 1 << 27 };

typedef enum { SYMBOL, FUNCTION, POLYNOMIAL } expression_kind;

/* The text is canonical, so it is both the key and the sort order. Operands always have lower
 * indices than their expression. */
struct dim_expression {
    expression_kind kind;
    const char *text;
    bool nonnegative;
    fxq_dim_op op;
    fxq_dim a, b;
    polynomial *sum;
    bool is_extent;
    int nesting;
    fxq_dim handle;
};

_Static_assert(MAX_TABLE_BYTES / sizeof(dim_expression) < 1 << DIM_INDEX_BITS, "indices must fit");

const char *const dim_function_names[FXQ_DIM_BROADCAST + 1] = {
    [FXQ_DIM_ADD] = "sum", [FXQ_DIM_MUL] = "product", [FXQ_DIM_FLOOR_DIV] = "floordiv",
    [FXQ_DIM_MIN] = "min", [FXQ_DIM_MAX] = "max",     [FXQ_DIM_BROADCAST] = "broadcast",
};

fxq_dim dim_at(const dim_table *t, size_t index) {
    return t->expressions.at[index]->handle;
}

static bool is_handle(const dim_table *t, fxq_dim d) {
    return dim_index(d) < t->expressions.count && dim_at(t, dim_index(d)) == d;
}

static const dim_expression *expression(const dim_table *t, fxq_dim d) {
    assert(is_handle(t, d));
    return t->expressions.at[dim_index(d)];
}

static int nesting_of(const dim_table *t, fxq_dim d) {
    return dim_is_constant(d) ? 0 : expression(t, d)->nesting;
}

static const dim_expression *as_function(const dim_table *t, fxq_dim d, fxq_dim_op op) {
    const dim_expression *e = dim_is_constant(d) ? NULL : expression(t, d);
    return e && e->kind == FUNCTION && e->op == op ? e : NULL;
}

dim_function dim_function_of(const dim_table *t, fxq_dim atom) {
    const dim_expression *e = expression(t, atom);
    return e->kind == FUNCTION ? (dim_function){e->op, e->a, e->b}
                               : (dim_function){FXQ_DIM_ADD, atom, 0};
}

#define USE_DIM_APPLY "a symbolic size is a handle, not a number, so compute with fxq_dim_apply()"

bool dim_check(const dim_table *t, fxq_dim d) {
    if (dim_is_constant(d) || is_handle(t, d))
        return true;
    const dim_expression *nearest = NULL;
    for (size_t i = 0; i < t->expressions.count; i++)
        if (!nearest || llabs(d - dim_at(t, i)) < llabs(d - nearest->handle))
            nearest = t->expressions.at[i];
    if (nearest && llabs(d - nearest->handle) < 1 << DIM_INDEX_BITS)
        return FAIL(t->arena->ctx, FXQ_ERROR_INVALID,
                    "the size %s was changed by %+" PRId64
                    " in C, or is from another graph; " USE_DIM_APPLY,
                    nearest->text, d - nearest->handle);
    return FAIL(t->arena->ctx, FXQ_ERROR_INVALID,
                "%" PRId64 " is a size of another graph, or was changed in C; " USE_DIM_APPLY, d);
}

void dim_explain_huge(fxq_context *ctx, const fxq_dim *sizes, int count) {
    for (int i = 0; i < count && !must_stop(ctx); i++) {
        if (dim_is_constant(sizes[i]) && (sizes[i] > MAX_BYTES || sizes[i] < -MAX_BYTES)) {
            error_prefix(ctx, "%" PRId64 " may come from arithmetic in C (" USE_DIM_APPLY ")",
                         sizes[i]);
            return;
        }
    }
}

bool dim_is_nonnegative(const dim_table *t, fxq_dim d) {
    return dim_is_constant(d) ? d >= 0 : expression(t, d)->nonnegative;
}

bool dim_is_size(const dim_table *t, fxq_dim d) {
    return (!dim_is_constant(d) && expression(t, d)->is_extent) || dim_never_negative(t, d);
}

void dim_note_extent(dim_table *t, fxq_dim d) {
    if (!dim_is_constant(d))
        t->expressions.at[dim_index(d)]->is_extent = true;
}

void dim_print(text *out, const dim_table *t, fxq_dim d) {
    if (dim_is_constant(d))
        text_add_integer(out, d);
    else
        text_add(out, is_handle(t, d) ? expression(t, d)->text : "?");
}

static fxq_dim too_complex(const dim_table *t) {
    error_set(t->arena->ctx, FXQ_ERROR_UNSUPPORTED,
              "a size depends on the free dimensions in too complex a way");
    return 0;
}

static fxq_dim out_of_range(const dim_table *t) {
    error_set(t->arena->ctx, FXQ_ERROR_INVALID, "a size overflows or is divided by zero");
    return 0;
}

static fxq_dim add_expression(dim_table *t, const char *key, dim_expression e) {
    if (t->bytes > MAX_TABLE_BYTES)
        return FAIL(t->arena->ctx, FXQ_ERROR_UNSUPPORTED,
                    "the formulas of a graph's sizes may take at most %d MiB",
                    MAX_TABLE_BYTES >> 20);
    map_entry *entry = map_insert(&t->by_text, t->arena, key);
    if (!entry || entry->number)
        return entry ? entry->number : 0;
    t->bytes += strlen(key) + sizeof e + (e.kind == POLYNOMIAL ? sizeof *e.sum : 0);
    e.text = entry->key;
    uint64_t hash = checksum(key, strlen(key), 0) >> (64 - DIM_HASH_BITS) | 1;
    e.handle = DIM_FIRST_HANDLE + (int64_t)(hash << DIM_INDEX_BITS | t->expressions.count);
    if (e.kind == POLYNOMIAL)
        e.sum = arena_copy(t->arena, e.sum, sizeof *e.sum);
    dim_expression *copy = arena_copy(t->arena, &e, sizeof e);
    if (!copy || (e.kind == POLYNOMIAL && !e.sum) || !VEC_PUSH(t->arena, &t->expressions, copy))
        return 0;
    entry->number = e.handle;
    return entry->number;
}

/* Gives the handle of the expression whose text is `key`, adding it if it is new. Frees the key. */
static fxq_dim intern(dim_table *t, text *key, dim_expression e) {
    fxq_dim d = failed(key->ctx) ? 0
                : key->length > MAX_TEXT || e.nesting > DIM_MOST_NESTING
                    ? too_complex(t)
                    : add_expression(t, key->chars, e);
    text_free(key);
    return d;
}

fxq_dim dim_symbol(dim_table *t, const char *name) {
    text key = {.ctx = t->arena->ctx};
    if (!name) {
        size_t number = t->expressions.count;
        do {
            text_clear(&key);
            text_format(&key, "d%zu", number++);
        } while (map_find(&t->by_text, text_string(&key)));
    } else if (is_identifier(name)) {
        text_add(&key, name);
    } else {
        text_add_quoted(&key, name);
    }
    return intern(t, &key, (dim_expression){.kind = SYMBOL, .nonnegative = !name || *name != '$'});
}

bool dim_is_symbol(const dim_table *t, fxq_dim d) {
    return !dim_is_constant(d) && expression(t, d)->kind == SYMBOL;
}

static bool apply_to_constants(fxq_dim_op op, int64_t a, int64_t b, int64_t *result) {
    switch (op) {
    case FXQ_DIM_ADD:
        return !__builtin_add_overflow(a, b, result);
    case FXQ_DIM_SUB:
        return !__builtin_sub_overflow(a, b, result);
    case FXQ_DIM_MUL:
        return !__builtin_mul_overflow(a, b, result);
    case FXQ_DIM_FLOOR_DIV:
        if (b == 0 || (a == INT64_MIN && b == -1))
            return false;
        *result = floor_div(a, b);
        return true;
    default:
        *result = op == FXQ_DIM_MIN   ? min64(a, b)
                  : op == FXQ_DIM_MAX ? max64(a, b)
                  : a == 1            ? b
                                      : a;
        return true;
    }
}

/* False if the result is not a constant that a dimension can hold. */
static bool compute(fxq_dim_op op, int64_t a, int64_t b, int64_t *result) {
    return dim_is_constant(a) && dim_is_constant(b) && apply_to_constants(op, a, b, result) &&
           dim_is_constant(*result);
}

static int atom_order(const dim_table *t, fxq_dim a, fxq_dim b) {
    return strcmp(expression(t, a)->text, expression(t, b)->text);
}

/* Higher degrees come first, so a constant term is last. */
static int term_order(const dim_table *t, const term *a, const term *b) {
    if (a->degree != b->degree)
        return b->degree - a->degree;
    for (int i = 0; i < a->degree; i++)
        if (a->atoms[i] != b->atoms[i])
            return atom_order(t, a->atoms[i], b->atoms[i]);
    return 0;
}

void polynomial_add(const dim_table *t, polynomial *p, term added) {
    int at = 0;
    while (at < p->count && term_order(t, &p->terms[at], &added) < 0)
        at++;
    term *slot = &p->terms[at];
    if (at < p->count && term_order(t, slot, &added) == 0) {
        if (!compute(FXQ_DIM_ADD, slot->coefficient, added.coefficient, &added.coefficient))
            out_of_range(t);
        memmove(slot, slot + 1, (size_t)(--p->count - at) * sizeof *slot);
    }
    if (added.coefficient == 0)
        return;
    if (p->count == MAX_TERMS || added.degree > MAX_FACTORS) {
        p->overflowed = true;
        return;
    }
    memmove(slot + 1, slot, (size_t)(p->count++ - at) * sizeof *slot);
    *slot = added;
}

term multiply_terms(const dim_table *t, const term *a, const term *b) {
    term product = {0};
    if (a->degree + b->degree > MAX_FACTORS)
        return (term){1, MAX_FACTORS + 1};
    if (!compute(FXQ_DIM_MUL, a->coefficient, b->coefficient, &product.coefficient))
        return (term){.coefficient = out_of_range(t)};
    for (int i = 0, j = 0; i < a->degree || j < b->degree;) {
        bool from_a =
            j == b->degree || (i < a->degree && atom_order(t, a->atoms[i], b->atoms[j]) < 0);
        product.atoms[product.degree++] = from_a ? a->atoms[i++] : b->atoms[j++];
    }
    return product;
}

polynomial polynomial_of(const dim_table *t, fxq_dim d) {
    if (dim_is_constant(d))
        return (polynomial){d != 0, {{.coefficient = d}}};
    const dim_expression *e = expression(t, d);
    return e->kind == POLYNOMIAL ? *e->sum : (polynomial){1, {{1, 1, {d}}}};
}

static void print_term(text *out, const dim_table *t, const term *x, bool first) {
    bool negative = x->coefficient < 0;
    uint64_t magnitude = negative ? -(uint64_t)x->coefficient : (uint64_t)x->coefficient;
    text_add(out, first ? (negative ? "-" : "") : negative ? " - " : " + ");
    if (magnitude != 1 || x->degree == 0)
        text_format(out, "%" PRIu64 "%s", magnitude, x->degree ? "*" : "");
    for (int i = 0; i < x->degree; i++) {
        text_add(out, i ? "*" : "");
        text_add(out, expression(t, x->atoms[i])->text);
    }
}

fxq_dim polynomial_dim(dim_table *t, polynomial *p) {
    const term *first = &p->terms[0];
    if (p->count == 0 || first->degree == 0)
        return p->count ? first->coefficient : 0;
    if (p->count == 1 && first->degree == 1 && first->coefficient == 1)
        return first->atoms[0];
    dim_expression e = {.kind = POLYNOMIAL, .sum = p, .nonnegative = true};
    text key = {.ctx = t->arena->ctx};
    for (const term *x = first; x < first + p->count; x++) {
        print_term(&key, t, x, x == first);
        e.nonnegative = e.nonnegative && x->coefficient > 0;
        for (int i = 0; i < x->degree; i++) {
            e.nonnegative = e.nonnegative && dim_is_nonnegative(t, x->atoms[i]);
            e.nesting = (int)max64(e.nesting, nesting_of(t, x->atoms[i]));
        }
    }
    return intern(t, &key, e);
}

static fxq_dim function(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    text key = {.ctx = t->arena->ctx};
    text_format(&key, "%s(", dim_function_names[op]);
    dim_print(&key, t, a);
    text_add(&key, ", ");
    dim_print(&key, t, b);
    text_add(&key, ")");
    int signs = dim_is_nonnegative(t, a) + dim_is_nonnegative(t, b);
    bool nonnegative = op == FXQ_DIM_BROADCAST || signs == 2 || (op == FXQ_DIM_MAX && signs == 1);
    int nesting = 1 + (int)max64(nesting_of(t, a), nesting_of(t, b));
    return intern(t, &key,
                  (dim_expression){FUNCTION, NULL, nonnegative, op, a, b, .nesting = nesting});
}

/* a + b * c. A sum or product with too many terms to multiply out becomes an atom. */
static fxq_dim multiply_add(dim_table *t, fxq_dim a, fxq_dim b, fxq_dim c) {
    polynomial sum = polynomial_of(t, a);
    polynomial left = polynomial_of(t, b);
    polynomial right = polynomial_of(t, c);
    for (int i = 0; i < left.count; i++)
        for (int j = 0; j < right.count; j++)
            polynomial_add(t, &sum, multiply_terms(t, &left.terms[i], &right.terms[j]));
    if (!sum.overflowed)
        return polynomial_dim(t, &sum);
    if (c == 1)
        return function(t, FXQ_DIM_ADD, a, b);
    return a ? multiply_add(t, a, multiply_add(t, 0, b, c), 1) : function(t, FXQ_DIM_MUL, b, c);
}

static bool divide_term(const term *x, const term *divisor, term *quotient) {
    *quotient = (term){0};
    int matched = 0;
    for (int i = 0; i < x->degree; i++) {
        if (matched < divisor->degree && x->atoms[i] == divisor->atoms[matched])
            matched++;
        else
            quotient->atoms[quotient->degree++] = x->atoms[i];
    }
    return matched == divisor->degree &&
           compute(FXQ_DIM_FLOOR_DIV, x->coefficient, divisor->coefficient,
                   &quotient->coefficient) &&
           (x->degree == 0 || x->coefficient % divisor->coefficient == 0);
}

/* floordiv(floordiv(x, m) + k, n) is floordiv(x + k*m, m*n), which keeps a CNN's sizes short. */
static fxq_dim divide_remainder(dim_table *t, fxq_dim a, fxq_dim b) {
    if (dim_is_constant(a) && dim_is_constant(b))
        return floor_div(a, b);
    polynomial p = polynomial_of(t, a);
    bool atom_plus_constant = p.count && p.terms[0].degree == 1 && p.terms[0].coefficient == 1 &&
                              (p.count == 1 || p.terms[1].degree == 0);
    const dim_expression *inner =
        atom_plus_constant ? as_function(t, p.terms[0].atoms[0], FXQ_DIM_FLOOR_DIV) : NULL;
    int64_t both = 0;
    if (!inner || inner->b <= 0 || b <= 0 || !compute(FXQ_DIM_MUL, inner->b, b, &both))
        return a ? function(t, FXQ_DIM_FLOOR_DIV, a, b) : 0;
    fxq_dim shifted =
        multiply_add(t, inner->a, p.count == 2 ? p.terms[1].coefficient : 0, inner->b);
    return function(t, FXQ_DIM_FLOOR_DIV, shifted, both);
}

/* Terms that the divisor divides move outside the floor. */
static fxq_dim divide(dim_table *t, fxq_dim a, fxq_dim b) {
    if (b == 0)
        return out_of_range(t);
    polynomial dividend = polynomial_of(t, a);
    polynomial divisor = polynomial_of(t, b);
    polynomial whole = {0};
    for (int i = 0; i < dividend.count; i++) {
        term quotient;
        if (divide_term(&dividend.terms[i], &divisor.terms[0], &quotient))
            polynomial_add(t, &whole, quotient);
    }
    fxq_dim quotient = polynomial_dim(t, &whole);
    fxq_dim remainder = multiply_add(t, a, multiply_add(t, 0, quotient, -1), b);
    if (divisor.count > 1 && remainder != 0)
        return function(t, FXQ_DIM_FLOOR_DIV, a, b);
    return multiply_add(t, quotient, divide_remainder(t, remainder, b), 1);
}

static bool surely_at_most(dim_table *t, fxq_dim a, fxq_dim b) {
    /* Slices use huge bounds to mean "to the end", and no real size comes near them. */
    if ((dim_is_constant(a) && a < -MAX_BYTES) || (dim_is_constant(b) && b > MAX_BYTES))
        return true;
    if ((dim_is_constant(a) && a > MAX_BYTES) || (dim_is_constant(b) && b < -MAX_BYTES))
        return false;
    const dim_expression *lesser = as_function(t, a, FXQ_DIM_MIN);
    return (lesser && (lesser->a == b || lesser->b == b)) ||
           dim_is_nonnegative(t, multiply_add(t, b, a, -1));
}

/* Whether broadcasting `a` with `b` gives `a` whenever it is legal at all. */
static bool absorbs(const dim_table *t, fxq_dim a, fxq_dim b) {
    const dim_expression *joined = as_function(t, a, FXQ_DIM_BROADCAST);
    const dim_expression *capped = as_function(t, b, FXQ_DIM_MIN);
    return b == 1 || (dim_is_constant(a) && a != 1) ||
           (joined && (joined->a == b || joined->b == b)) ||
           (capped && capped->a == a && capped->b > 0);
}

static fxq_dim choose(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    if (a == b)
        return a;
    if (op == FXQ_DIM_BROADCAST) {
        if (absorbs(t, a, b) || absorbs(t, b, a))
            return absorbs(t, a, b) ? a : b;
    } else if (surely_at_most(t, a, b)) {
        return op == FXQ_DIM_MIN ? a : b;
    } else if (surely_at_most(t, b, a)) {
        return op == FXQ_DIM_MIN ? b : a;
    }
    bool ordered = dim_is_constant(b) || (!dim_is_constant(a) && atom_order(t, a, b) < 0);
    return ordered ? function(t, op, a, b) : function(t, op, b, a);
}

fxq_dim dim_apply(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    int64_t result = 0;
    if (dim_is_constant(a) && dim_is_constant(b))
        return compute(op, a, b, &result) ? result : out_of_range(t);
    switch (op) {
    case FXQ_DIM_ADD:
        return multiply_add(t, a, b, 1);
    case FXQ_DIM_SUB:
        return multiply_add(t, a, b, -1);
    case FXQ_DIM_MUL:
        return multiply_add(t, 0, a, b);
    case FXQ_DIM_FLOOR_DIV:
        return divide(t, a, b);
    default:
        return choose(t, op, a, b);
    }
}

fxq_dim dim_apply_checked(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    if ((unsigned)op > FXQ_DIM_BROADCAST)
        error_set(t->arena->ctx, FXQ_ERROR_INVALID, "%d is not an fxq_dim_op", (int)op);
    return !failed(t->arena->ctx) && dim_check(t, a) && dim_check(t, b) ? dim_apply(t, op, a, b)
                                                                        : 0;
}

bool dim_table_copy(dim_table *to, const dim_table *from) {
    assert(to->expressions.count == 0);
    to->skips_proofs = from->skips_proofs;
    for (size_t i = 0; i < from->expressions.count; i++)
        if (!add_expression(to, from->expressions.at[i]->text, *from->expressions.at[i]))
            return false;
    return true;
}

/* The recursion is no deeper than DIM_MOST_NESTING allows. */
void dim_mark(const dim_table *t, fxq_dim d, bool *marks) {
    if (dim_is_constant(d) || marks[dim_index(d)])
        return;
    marks[dim_index(d)] = true;
    const dim_expression *e = expression(t, d);
    if (e->kind == FUNCTION) {
        dim_mark(t, e->a, marks);
        dim_mark(t, e->b, marks);
    }
    for (int i = 0; e->kind == POLYNOMIAL && i < e->sum->count; i++)
        for (int k = 0; k < e->sum->terms[i].degree; k++)
            dim_mark(t, e->sum->terms[i].atoms[k], marks);
}

static int64_t evaluate_op(fxq_dim_op op, int64_t a, int64_t b) {
    int64_t result = 0;
    return compute(op, a, b, &result) ? result : DIM_UNSET;
}

static int64_t evaluate_polynomial(const polynomial *p, const int64_t *values) {
    int64_t sum = 0;
    for (const term *x = p->terms; x < p->terms + p->count; x++) {
        int64_t product = x->coefficient;
        for (int i = 0; i < x->degree; i++)
            product = evaluate_op(FXQ_DIM_MUL, product, dim_value(x->atoms[i], values));
        sum = evaluate_op(FXQ_DIM_ADD, sum, product);
    }
    return sum;
}

bool dim_evaluate_all(const dim_table *t, int64_t *values) {
    for (size_t i = 0; i < t->expressions.count; i++) {
        const dim_expression *e = t->expressions.at[i];
        int64_t value = e->kind == FUNCTION
                            ? evaluate_op(e->op, dim_value(e->a, values), dim_value(e->b, values))
                        : e->kind == POLYNOMIAL ? evaluate_polynomial(e->sum, values)
                                                : DIM_UNSET;
        if (values[i] == DIM_UNSET)
            values[i] = value;
        else if (value != DIM_UNSET && value != values[i])
            return false;
    }
    return true;
}

fxq_dim dim_substitute(dim_table *t, fxq_dim d, const fxq_dim *replacements) {
    const dim_expression *e = expression(t, d);
    if (e->kind == SYMBOL)
        return d;
    if (e->kind == FUNCTION)
        return dim_apply(t, e->op, dim_value(e->a, replacements), dim_value(e->b, replacements));
    fxq_dim sum = 0;
    for (const term *x = e->sum->terms; x < e->sum->terms + e->sum->count; x++) {
        fxq_dim product = x->coefficient;
        for (int i = 0; i < x->degree; i++)
            product = dim_mul(t, product, dim_value(x->atoms[i], replacements));
        sum = dim_add(t, sum, product);
    }
    return sum;
}
