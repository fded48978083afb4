#ifndef FXQ_PASS_RULES_H
#define FXQ_PASS_RULES_H

#include "pass/pattern.h"
#include "pass/rewrite.h"

typedef struct compiled_rule {
    rule rule; /* its texts are not kept */
    pattern pattern;
} compiled_rule;

static inline uint64_t root_bit(const fxq_op *op) {
    return (uint64_t)1 << ((uintptr_t)op * 0x9e3779b97f4a7c15U >> 58);
}

struct fxq_rules {
    arena arena;
    VEC(compiled_rule) list;
    uint64_t root_bits; /* root_bit() of every pattern, to pass over most nodes at once */
    map guards;         /* to a rule with `when` and `user` */
};

#endif
