#include "cli.h"

static const char *check(const job *j) {
    return j->given[OPT_PASSES] || j->given[OPT_LIST]
               ? check_graph_path(j->given[OPT_OUTPUT], false)
               : "expected --passes or --list";
}

static void run(job *j) {
    if (j->given[OPT_LIST]) {
        for (int i = 0; fxq_pass_name(i); i++)
            printf("%-18s%s\n", fxq_pass_name(i), fxq_pass_summary(i));
        return;
    }
    if (!load_model(j))
        return;
    fxq_run_passes(j->model, j->given[OPT_PASSES],
                   &(fxq_pass_options){sizeof(fxq_pass_options), j->given[OPT_VERIFY_EACH]});
    blame_file(j, true, j->model_path);
    save_graph(j, j->model, j->given[OPT_OUTPUT], j->given[OPT_WEIGHTS]);
}

const command opt_command = {
    "opt",
    "MODEL --passes A,B,... [-o OUT] | --list",
    "Run named passes, and write the result as dump does",
    {OPT_PASSES, OPT_LIST, OPT_VERIFY_EACH, OPT_OUTPUT, OPT_WEIGHTS, OPT_COMPACT},
    check,
    run,
};
