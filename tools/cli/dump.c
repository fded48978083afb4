#include "cli.h"

static bool draws(const job *j) {
    return given(j, "output") && is_drawing(given(j, "output"));
}

static const char *check(const job *j) {
    if (given_as_flag(j, "backend") && !draws(j))
        return "--backend needs -o with a .dot, .svg, .png or .pdf file";
    return check_graph_output(j, false);
}

static void run(job *j) {
    if (!load_model(j))
        return;
    fxq_partition *regions = draws(j) ? partition_model(j) : NULL;
    fxq_drawing_options drawing = drawing_options_of(j);
    drawing.partition = regions;
    if (regions)
        fxq_save_drawing(regions->graph, given(j, "output"), &drawing);
    else if (ok(j) && (given(j, "output") || !given(j, "implicit")))
        save_graph(j, j->model, given(j, "output"), given(j, "weights"));
    fxq_partition_free(regions);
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
