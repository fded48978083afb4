#include "quantizer.h"

static const option own_options[] = {
    {"output", SCALAR, "FILE", "where to write it, in place of standard output",
     .writes = plain_file},
    {"list", SWITCH, NULL, "list the built-in targets"},
    {0},
};

static void run(job *j) {
    const fxq_setting_def *def = NULL;
    for (int i = 0; given(j, "list") && (def = fxq_quantize_setting(i)); i++)
        for (int k = 0; strcmp(def->name, "target") == 0 && def->choice(k); k++)
            puts(def->choice(k));
    if (given(j, "list"))
        return;
    fxq_target_load(j->ctx, j->model_path);
    char *yaml = fxq_target_text(j->ctx, j->model_path);
    if (yaml && given(j, "output")) {
        fxq_save_bytes(j->ctx, given(j, "output"), yaml, strlen(yaml));
        fxq_text_free(j->ctx, yaml);
    } else {
        print_text(j, yaml);
    }
}

const command target_command = {
    "target",
    "(NAME | FILE.yaml | --list) [-o FILE]",
    "Check a target, and print it as YAML to start your own from",
    {own_options},
    NULL,
    run,
};
