/* `fxq opt --check-each`: finding the pass, the rule and the node that changed a result. */
#ifndef FXQ_CLI_CHECK_EACH_H
#define FXQ_CLI_CHECK_EACH_H

#include "cli.h"

typedef struct result_check {
    job *j;
    const fxq_tensor *inputs;
    const fxq_tensor *expected; /* the outputs after the last pass that kept them */
    bool has_culprit;
    int culprit; /* the index of the pass that changed them */
} result_check;

/* Reads --input, and runs j->model on it. */
result_check check_each_start(job *j);
/* For the pass manager's `after` hook. Sets an error if the pass has changed the outputs. */
void check_each_pass(result_check *c, const fxq_pass_event *event);
/* If that has stopped the run, replaces its error by one that names the rule and the node. The run
 * must have been on a clone of j->model. */
void check_each_explain(const result_check *c, const char *pipeline);

#endif
