/* A pipeline's text, as a tree of passes with their options. */
#ifndef FXQ_PASS_PIPELINE_H
#define FXQ_PASS_PIPELINE_H

#include "ir/formats/lexer.h"
#include "pass/pass.h"

/* Innermost first: a pass's own options, then those of the pipelines around it. */
struct fxq_pass_args {
    const char *option, *value;
    const fxq_pass_args *next;
};

typedef struct stage {
    const pass *pass; /* NULL for a repeat */
    const fxq_pass_args *args;
    struct stage *first, *next; /* a stage without children is a single pass */
} stage;

/* Expands named pipelines, and checks options and ordering constraints. NULL after an error. */
const stage *pipeline_parse(arena *a, const char *pipeline, const pass *const *builtin);

const char *pass_read_word(lexer *l, const char *what);
/* The length of the pass name, option or value that starts here. */
size_t pass_word_length(const char *at);

#endif
