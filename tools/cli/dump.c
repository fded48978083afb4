#include "cli.h"

static bool draws(const job *j) {
    return given(j, "output") && is_drawing(given(j, "output"));
}

static const char *check(const job *j) {
    return check_graph_output(j, false);
}

/* A backend that a configuration file or the environment sets for running applies only to
 * drawings, so that it never changes a model that is being converted. */
static bool shows_backend(const job *j) {
    return draws(j) ? given(j, "backend") != NULL : given_as_flag(j, "backend");
}

static void run(job *j) {
    if (!load_model(j))
        return;
    fxq_partition *compiled = shows_backend(j) ? partition_model(j) : NULL;
    const fxq_graph *graph = compiled ? compiled->graph : j->model;
    fxq_drawing_options drawing = drawing_options_of(j);
    drawing.partition = compiled && compiled->region_count ? compiled : NULL;
    if (drawing.partition && draws(j))
        fxq_save_drawing(graph, given(j, "output"), &drawing);
    else if (ok(j) && (given(j, "output") || !given(j, "implicit")))
        save_graph(j, graph, given(j, "output"), given(j, "weights"));
    fxq_partition_free(compiled);
    if (given(j, "implicit"))
        fxq_export_implicit(j->model, given(j, "implicit"));
}

const command dump_command = {
    "dump",
    "MODEL [-o OUT.fxir|.xml|.dot|.svg|.png|.pdf|.fxq|.onnx]",
    "Write the graph as text, as XML or as a drawing",
    {dump_options, implicit_options, drawing_options, backend_options},
    check,
    run,
};
