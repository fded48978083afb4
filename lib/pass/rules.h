#ifndef FXQ_PASS_RULES_H
#define FXQ_PASS_RULES_H

#include "pass/pattern.h"
#include "pass/rewrite.h"

typedef struct compiled_rule {
    rule rule; /* its texts are not kept */
    pattern pattern;
} compiled_rule;

struct fxq_rules {
    arena arena;
    VEC(compiled_rule) list;
    map guards; /* to a rule with `when` and `user` */
};

#endif
