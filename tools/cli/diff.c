#include "cli.h"

static const char *check(const job *j) {
    return j->second_path ? NULL : "expected two models";
}

static void run(job *j) {
    fxq_graph *second = load_model(j) ? read_graph(j, j->second_path) : NULL;
    print_text(j, fxq_diff_text(j->model, second));
    fxq_graph_free(second);
}

const command diff_command = {
    "diff",
    "BEFORE AFTER",
    "List the nodes that were removed, added or changed",
    {OPT_NONE},
    check,
    run,
    .takes_two_models = true,
};
