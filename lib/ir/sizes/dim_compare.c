/* Proving that a relation between sizes can never hold, so that inference can refuse a node when it
 * is made, and not only when it runs.
 *
 * Each proof forms the difference of the two sides as a polynomial, whose atoms are integers that
 * are otherwise unknown, and looks at its coefficients. Nothing is added to the table. A proof may
 * fail for a relation that never holds; binding then finds the fault, on numbers. */
#include "ir/sizes/polynomial.h"

#include <assert.h>
#include <stdlib.h>

/* Larger coefficients are not reasoned about, so that sums of a few cannot overflow. */
#define LARGEST_COEFFICIENT ((int64_t)1 << 56)
enum { MOST_PARTS = 8 };

static polynomial sum_of(const dim_table *t, const dim_multiple *parts, int count) {
    assert(count <= MOST_PARTS);
    polynomial sum = {.overflowed = t->skips_proofs};
    for (const dim_multiple *part = parts; part < parts + count; part++) {
        polynomial p = polynomial_of(t, part->size);
        for (term *x = p.terms; x < p.terms + p.count && !sum.overflowed; x++) {
            sum.overflowed = __builtin_mul_overflow(x->coefficient, part->times, &x->coefficient) ||
                             x->coefficient > LARGEST_COEFFICIENT ||
                             x->coefficient < -LARGEST_COEFFICIENT;
            if (!sum.overflowed)
                polynomial_add(t, &sum, *x);
        }
    }
    return sum;
}

static int64_t constant_term(const polynomial *p) {
    const term *last = &p->terms[p->count ? p->count - 1 : 0];
    return p->count && last->degree == 0 ? last->coefficient : 0;
}

/* Whether every term is zero or has that sign (1 or -1), whatever the symbols are. */
static bool terms_have_sign(const dim_table *t, const polynomial *p, int sign) {
    for (const term *x = p->terms; x < p->terms + p->count; x++) {
        if ((x->coefficient < 0) != (sign < 0))
            return false;
        for (int i = 0; i < x->degree; i++)
            if (!dim_is_nonnegative(t, x->atoms[i]))
                return false;
    }
    return true;
}

bool dim_sum_is_negative(const dim_table *t, const dim_multiple *parts, int count) {
    polynomial sum = sum_of(t, parts, count);
    return !sum.overflowed && constant_term(&sum) < 0 && terms_have_sign(t, &sum, -1);
}

/* Whether the constant term is a multiple of the other coefficients' greatest common divisor, which
 * an integer root needs: 3*n - 7 has none. */
static bool may_have_integer_root(const polynomial *p) {
    int64_t divisor = 0;
    for (const term *x = p->terms; x < p->terms + p->count && x->degree; x++) {
        for (int64_t other = llabs(x->coefficient); other;) {
            int64_t remainder = divisor % other;
            divisor = other;
            other = remainder;
        }
    }
    return divisor ? constant_term(p) % divisor == 0 : constant_term(p) == 0;
}

/* Whether `x` has every atom of `factor`, and so is zero wherever `factor` is. */
static bool vanishes_with(const term *x, const term *factor) {
    for (int i = 0; i < factor->degree; i++) {
        int k = 0;
        while (k < x->degree && x->atoms[k] != factor->atoms[i])
            k++;
        if (k == x->degree)
            return false;
    }
    return true;
}

/* Whether `size` is zero wherever all the terms of `zeros` are. */
static bool vanishes_with_all(const dim_table *t, fxq_dim size, const polynomial *zeros) {
    polynomial p = polynomial_of(t, size);
    for (const term *x = p.terms; x < p.terms + p.count; x++) {
        int k = 0;
        while (k < zeros->count && !vanishes_with(x, &zeros->terms[k]))
            k++;
        if (k == zeros->count)
            return false;
    }
    return true;
}

bool dim_formulas_conflict(const dim_table *t, fxq_dim a, fxq_dim b) {
    polynomial difference = sum_of(t, (const dim_multiple[]){{a, 1}, {b, -1}}, 2);
    if (difference.overflowed || difference.count == 0)
        return false;
    if (!may_have_integer_root(&difference))
        return true;
    if (!terms_have_sign(t, &difference, 1) && !terms_have_sign(t, &difference, -1))
        return false;
    /* Terms of one sign add up to zero only if each is zero. */
    return constant_term(&difference) != 0 ||
           (a != 0 && b != 0 && vanishes_with_all(t, a, &difference));
}
