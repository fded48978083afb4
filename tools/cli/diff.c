#include "cli.h"

static void run(job *j) {
    fxq_graph *second = load_model(j) ? read_graph(j, j->second_path) : NULL;
    print_text(j, fxq_diff_text(j->model, second));
    fxq_graph_free(second);
}

const command diff_command = {
    "diff",
    "BEFORE AFTER",
    "List the nodes that were removed, added or changed",
    {NULL},
    NULL,
    run,
    .takes_two_models = true,
};
