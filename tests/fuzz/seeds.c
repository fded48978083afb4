#include "fuzz/seeds.h"

#include "fuzz/data.h"

#include <glob.h>

static const struct {
    const char *target;
    void (*make)(void);
} makers[] = {
    {"onnx", seed_onnx},
    {"pt2", seed_pt2},
    {"subclass", seed_subclass},
    {"fxq", seed_native},
    {"text", seed_text},
    {"xml", seed_xml},
    {"npy", seed_npy},
    {"npz", seed_npz},
    {"image", seed_image},
    {"yaml", seed_yaml},
    {"rules", seed_rules},
    {"statistics", seed_statistics},
    {"target", seed_target_files},
};

void make_seeds(const char *target) {
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        if (strcmp(makers[i].target, target) == 0)
            makers[i].make();
    assert_ok();
}

bool takes_next_source(void) {
    static int count;
    return getenv("FXQ_FUZZ_SEEDS") || getenv("FXQ_SWEEP") || count++ % 8 == 0;
}

const char *seed_name(const char *extension) {
    static int count;
    return arena_format(scratch, "seed-%04d%s", count++, extension);
}

const char **files_like(const char *pattern) {
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    const char **paths = ARENA_NEW(scratch, const char *, found.gl_pathc + 1);
    for (size_t i = 0; i < found.gl_pathc; i++)
        paths[i] = arena_string(scratch, found.gl_pathv[i]);
    globfree(&found);
    return paths;
}
