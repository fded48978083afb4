#include "cli/shell.h"

#include <jansson.h>
#include <sys/wait.h>
#include <unistd.h>

const char *out;
const char *err;

int shell(const char *command) {
    static const char *const files[] = {"model.onnx", "calib.npz", "input.npz"};
    for (size_t i = 0; i < COUNT_OF(files) && access(files[i], F_OK) != 0; i++)
        ck_assert(symlink(source_path(arena_format(
                              scratch, "tests/data/traps/initializers_as_inputs/%s", files[i])),
                          files[i]) == 0);
    int status = system(arena_format(scratch, "(%s) >stdout 2>stderr", command));
    out = read_file("stdout", NULL);
    err = read_file("stderr", NULL);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void succeed(const char *command) {
    ck_assert_msg(shell(command) == 0 && !*err, "%s: %s", command, err);
}

double reported(const char *key, const char *inner_key) {
    json_t *report = json_loads(out, 0, NULL);
    const json_t *value = json_object_get(report, key);
    value = inner_key ? json_object_get(json_is_array(value) ? json_array_get(value, 0) : value,
                                        inner_key)
                      : value;
    ck_assert_msg(json_is_number(value), "no %s in %s", key, out);
    double number = json_number_value(value);
    json_decref(report);
    return number;
}
