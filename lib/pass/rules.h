/* Rules whose texts have been parsed, ready for matching. */
#ifndef FXQ_PASS_RULES_H
#define FXQ_PASS_RULES_H

#include "pass/pattern.h"
#include "pass/rewrite.h"

typedef struct compiled_rule {
    rule rule; /* its texts are not kept */
    pattern pattern;
    uint64_t op_bits;  /* op_bit() of every call that a match needs */
    bool if_types_fit; /* see FXQ_RULE_IF_TYPES_FIT */
} compiled_rule;

struct fxq_rules {
    arena arena;
    VEC(compiled_rule) list;
    uint64_t root_bits; /* op_bit() of every pattern's root, to pass over most nodes at once */
    map guards;         /* to a rule with `when` and `user` */
};

/* Whether the pattern matches at that root and the rule's guard agrees. Nothing is replaced. */
bool match_at(const pattern *p, const rule *r, fxq_node *root);
/* For a guard: lists each matched call once, in up to MAX_TERMS places. Gives their number. */
size_t match_calls(const fxq_match *m, const fxq_node **calls);

#endif
