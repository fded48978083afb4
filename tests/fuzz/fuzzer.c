/* libFuzzer's way in. FXQ_FUZZ_TARGET names the target; without it, this lists them. */
#include "fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const fuzz_target *target = fuzz_targets;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *name = getenv("FXQ_FUZZ_TARGET");
    for (; target->name; target++) {
        if (!name)
            puts(target->name);
        else if (strcmp(target->name, name) == 0)
            return 0;
    }
    if (name)
        fprintf(stderr, "there is no target '%s'\n", name);
    exit(name ? EXIT_FAILURE : EXIT_SUCCESS);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    fuzz_seed(seed);
    return target->mutate && fuzz_below(4) ? target->mutate(bytes, size, room)
                                           : LLVMFuzzerMutate(bytes, size, room);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_one(target, bytes, size);
    return 0;
}
