/* Simplifying the minima and maxima that importers and callers build, above all the clamps of a
 * slice's ends. `x[:, -1:]` then has min(n, 1) elements, which broadcasts with n, and
 * `bias[..., -n:]` has n.
 *
 * Inference and the text reader do not use these rules. A stored graph declares each node's type,
 * which must come out the same in every release, so dim_apply() has to keep its normal form. */
#include "ir/sizes/polynomial.h"

/* A proof gives up after so many cases, and on a coefficient whose products could overflow. */
enum { MOST_CASES = 48, LARGEST_COEFFICIENT = 1 << 24 };

static bool is_tame(const polynomial *p) {
    for (const term *x = p->terms; x < p->terms + p->count; x++)
        if (x->coefficient > LARGEST_COEFFICIENT || x->coefficient < -LARGEST_COEFFICIENT)
            return false;
    return !p->overflowed;
}

/* sum + factor * p */
static polynomial plus_multiple(const dim_table *t, polynomial sum, term factor, polynomial p) {
    sum.overflowed = !is_tame(&sum) || !is_tame(&p);
    for (const term *x = p.terms; x < p.terms + p.count && !sum.overflowed; x++)
        polynomial_add(t, &sum, multiply_terms(t, &factor, x));
    return sum;
}

static polynomial without_term(polynomial p, int index) {
    for (p.count--; index < p.count; index++)
        p.terms[index] = p.terms[index + 1];
    return p;
}

static term without_atom(term x, int index) {
    for (x.degree--; index < x.degree; index++)
        x.atoms[index] = x.atoms[index + 1];
    return x;
}

static bool has_nonnegative_atoms(const dim_table *t, const term *x) {
    for (int i = 0; i < x->degree; i++)
        if (!dim_is_nonnegative(t, x->atoms[i]))
            return false;
    return true;
}

static bool never_negative(const dim_table *t, polynomial p, int *cases);

/* Tries to prove rest + factor * atom >= 0 by putting a bound in the atom's place. The factor has
 * the sign of its coefficient. */
static bool holds_at_bounds(const dim_table *t, const polynomial *rest, term factor, fxq_dim atom,
                            int *cases) {
    dim_function f = dim_function_of(t, atom);
    if (f.op == FXQ_DIM_MIN || f.op == FXQ_DIM_MAX) {
        bool one_suffices = (f.op == FXQ_DIM_MAX) == (factor.coefficient > 0);
        bool at_a =
            never_negative(t, plus_multiple(t, *rest, factor, polynomial_of(t, f.a)), cases);
        return at_a == one_suffices
                   ? at_a
                   : never_negative(t, plus_multiple(t, *rest, factor, polynomial_of(t, f.b)),
                                    cases);
    }
    if (f.op != FXQ_DIM_FLOOR_DIV || f.b <= 0 || f.b > LARGEST_COEFFICIENT)
        return false;
    /* b * floordiv(a, b) lies in [a - b + 1, a]. An integer is not negative if b times it is at
     * least 1 - b. */
    polynomial bound = plus_multiple(t, polynomial_of(t, f.a), (term){factor.coefficient > 0},
                                     polynomial_of(t, 1 - f.b));
    polynomial scaled = plus_multiple(t, polynomial_of(t, f.b - 1), (term){f.b}, *rest);
    return never_negative(t, plus_multiple(t, scaled, factor, bound), cases);
}

static bool never_negative(const dim_table *t, polynomial p, int *cases) {
    if (--*cases < 0 || !is_tame(&p))
        return false;
    bool evident = true;
    for (const term *x = p.terms; x < p.terms + p.count; x++)
        evident = evident && x->coefficient > 0 && has_nonnegative_atoms(t, x);
    for (int i = 0; !evident && i < p.count; i++) {
        polynomial rest = without_term(p, i);
        for (int k = 0; k<p.terms[i].degree && * cases> 0; k++) {
            term factor = without_atom(p.terms[i], k);
            if (has_nonnegative_atoms(t, &factor) &&
                holds_at_bounds(t, &rest, factor, p.terms[i].atoms[k], cases))
                return true;
        }
    }
    return evident;
}

static bool is_at_most(const dim_table *t, fxq_dim a, fxq_dim b) {
    int cases = MOST_CASES;
    return never_negative(t, plus_multiple(t, polynomial_of(t, b), (term){-1}, polynomial_of(t, a)),
                          &cases);
}

bool dim_never_negative(const dim_table *t, fxq_dim d) {
    return dim_is_nonnegative(t, d) || is_at_most(t, 0, d);
}

/* n * min(n, 1) is n. Such a product counts a position from the end unless the position is 0. */
static fxq_dim without_idle_factor(dim_table *t, fxq_dim d) {
    polynomial p = polynomial_of(t, d);
    for (int i = 0; i < p.count; i++) {
        for (int k = 0; k < p.terms[i].degree; k++) {
            dim_function f = dim_function_of(t, p.terms[i].atoms[k]);
            if (f.op != FXQ_DIM_MIN || f.b != 1 || !dim_is_nonnegative(t, f.a))
                continue;
            polynomial shorter =
                plus_multiple(t, p, (term){-1, 1, {p.terms[i].atoms[k]}}, polynomial_of(t, f.a));
            if (!shorter.overflowed && shorter.count < p.count)
                return dim_add(t, polynomial_dim(t, &shorter), f.a);
        }
    }
    return d;
}

/* Moves the rest of a sum inside a minimum or maximum, if terms then cancel: n - max(n - 1, 0) is
 * min(n, 1). */
static fxq_dim with_sum_inside(dim_table *t, fxq_dim d) {
    polynomial p = polynomial_of(t, d);
    for (int i = 0; p.count > 1 && i < p.count; i++) {
        term sign = {p.terms[i].coefficient};
        if (p.terms[i].degree != 1 || (sign.coefficient != 1 && sign.coefficient != -1))
            continue;
        dim_function f = dim_function_of(t, p.terms[i].atoms[0]);
        if (f.op != FXQ_DIM_MIN && f.op != FXQ_DIM_MAX)
            continue;
        polynomial a = polynomial_of(t, f.a);
        polynomial b = polynomial_of(t, f.b);
        int terms_before = p.count - 1 + a.count + b.count;
        a = plus_multiple(t, without_term(p, i), sign, a);
        b = plus_multiple(t, without_term(p, i), sign, b);
        if (a.overflowed || b.overflowed || a.count + b.count >= terms_before)
            continue;
        bool is_max = (f.op == FXQ_DIM_MAX) == (sign.coefficient > 0);
        fxq_dim first = polynomial_dim(t, &a);
        return dim_apply(t, is_max ? FXQ_DIM_MAX : FXQ_DIM_MIN, first, polynomial_dim(t, &b));
    }
    return d;
}

fxq_dim dim_clamp(dim_table *t, fxq_dim_op op, fxq_dim a, fxq_dim b) {
    if (op == FXQ_DIM_MAX && b == 0 && !dim_is_nonnegative(t, a))
        a = with_sum_inside(t, without_idle_factor(t, a));
    if (failed(t->arena->ctx))
        return 0;
    if (is_at_most(t, a, b))
        return op == FXQ_DIM_MIN ? a : b;
    if (is_at_most(t, b, a))
        return op == FXQ_DIM_MIN ? b : a;
    return dim_apply(t, op, a, b);
}
