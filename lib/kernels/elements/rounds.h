/* A microkernel works in *rounds*, each of which fills one vector of its narrowest type. Its count
 * is a positive multiple of that, unless it is one of the few that take any count. list.c deals
 * with what is left over for all of them, which halves their size. */
#ifndef FXQ_KERNELS_ELEMENTS_ROUNDS_H
#define FXQ_KERNELS_ELEMENTS_ROUNDS_H

#include "kernels/elements.h"
#include "kernels/simd/maths.h"

typedef unsigned element_function(const void *x, const void *y, const void *z, void *out,
                                  int64_t count, const element_action *l);

/* AVX-512 leaves the lesser microkernels to AVX2, and the compiler drops its own. */
#if defined(FXQ_SIMD_AVX512)
#define OWN_FUNCTIONS MAIN_ELEMENT_FUNCTIONS
#define MAY_BE_UNUSED(op, from, to) \
    static __attribute__((unused)) element_function op##_##from##_##to;
LESSER_ELEMENT_FUNCTIONS(MAY_BE_UNUSED)
#else
#define OWN_FUNCTIONS ELEMENT_FUNCTIONS
#endif

/* Each microkernel has an enum with its round, and the sizes of its operands' elements. */
#define DESCRIBE(name, round, first_size, other_size) \
    enum { name##_round = (round), name##_first = (first_size), name##_others = (other_size) }
#define TAKES_ANY_COUNT(name) DESCRIBE(name, 1, 0, 0)

/* Moves a pointer to operand `i` on by a round. If this multiplied by the step, GCC would make a
 * second copy of each loop for a step of 1. */
#define ADVANCE(pointer, steps, i, round)                 \
    ((pointer) = (const void *)((const char *)(pointer) + \
                                (-(size_t)(steps)[i] & (round) * sizeof *(pointer))))

/* GCC would unroll a short loop before it looks for vectors. Clang takes the same hint to mean that
 * it should make none. */
#if defined(__clang__)
#define NOT_UNROLLED_EARLY
#else
#define NOT_UNROLLED_EARLY NOT_UNROLLED
#endif

#endif
