#include "cli.h"

static const char *check(const job *j) {
    return check_graph_output(j, false);
}

static void run(job *j) {
    if (load_model(j))
        save_graph(j, j->model, j->given[OPT_OUTPUT], j->given[OPT_WEIGHTS]);
}

const command dump_command = {
    "dump",
    "MODEL [-o OUT.fxir|.xml|.dot|.svg|.png|.pdf|.fxq]",
    "Write the graph as text, as XML or as a drawing",
    {DUMP_OPTIONS},
    check,
    run,
};
