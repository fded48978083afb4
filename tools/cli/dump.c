#include "cli.h"

static const char *check(const job *j) {
    return check_graph_output(j, false);
}

static void run(job *j) {
    if (load_model(j))
        save_graph(j, j->model, given(j, "output"), given(j, "weights"));
}

const command dump_command = {
    "dump",
    "MODEL [-o OUT.fxir|.xml|.dot|.svg|.png|.pdf|.fxq|.onnx]",
    "Write the graph as text, as XML or as a drawing",
    {dump_options, drawing_options},
    check,
    run,
};
