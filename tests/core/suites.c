/* Adds the suite that the program's argument names. The build lists them in SUITES. */
#include "support/support.h"

#ifndef SUITES
#define SUITES
#endif

#define SUITE(name, add) void add(TCase *tests);
SUITES
#undef SUITE

#define SUITE(name, add) {name, add},
static const struct {
    const char *name;
    void (*add)(TCase *tests);
} suites[] = {SUITES{NULL, NULL}};

void add_tests(TCase *tests) {
    for (size_t i = 0; suites[i].name; i++) {
        if (strcmp(suites[i].name, suite_name) == 0) {
            suites[i].add(tests);
            return;
        }
    }
    fprintf(stderr, "there is no suite '%s'\n", suite_name);
    exit(EXIT_FAILURE);
}
