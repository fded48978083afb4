/* The quick part of fuzzing: the inputs in cases/, which once showed a fault, and seeded changes to
 * each target's seeds. With FXQ_FUZZ_SEEDS, it only leaves FXQ_FUZZ_TARGET's seeds in that folder.
 */
#include "fuzz/seeds.h"

#include <fxq/io.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SEEDS_TRIED = 40, CHANGES_EACH = 4 };

static bool replay(const fuzz_target *target, const char *path) {
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    return fuzz_one(target, (const uint8_t *)bytes, size);
}

static void replay_changed(const fuzz_target *target, const char *path) {
    static uint8_t changed[MOST_INPUT_BYTES];
    size_t whole = 0;
    const char *bytes = read_file(path, &whole);
    for (int round = 0; round < CHANGES_EACH; round++) {
        size_t size = (size_t)min64((int64_t)whole, sizeof changed);
        memcpy(changed, bytes, size);
        if (round == 0)
            size = fuzz_below(size);
        else if (round == 1 || !target->mutate)
            changed[fuzz_below(size)] = (uint8_t)fuzz_below(256);
        else
            size = target->mutate(changed, size, sizeof changed);
        fuzz_one(target, changed, size);
    }
}

START_TEST(most_seeds_are_accepted_and_changed_ones_do_no_harm) {
    const fuzz_target *target = &fuzz_targets[_i];
    ck_assert(mkdir("seeds", 0700) == 0 && chdir("seeds") == 0);
    make_seeds(target->name);
    ck_assert(chdir("..") == 0);
    const char **paths = files_like("seeds/*");
    size_t count = 0;
    while (paths[count])
        count++;
    int balance = 0;
    fuzz_seed(1);
    for (size_t i = 0; i < count; i += 1 + count / SEEDS_TRIED) {
        balance += replay(target, paths[i]) ? 1 : -1;
        replay_changed(target, paths[i]);
    }
    ck_assert_msg(balance > 0, "%s refuses most of its seeds", target->name);
}
END_TEST

/* A case is to be refused, unless its name starts with "valid". */
START_TEST(past_faults_stay_fixed) {
    const fuzz_target *target = &fuzz_targets[_i];
    const char *pattern = arena_format(scratch, "tests/fuzz/cases/%s/*", target->name);
    for (const char **path = files_like(source_path(pattern)); *path; path++) {
        bool valid = strncmp(strrchr(*path, '/'), "/valid", strlen("/valid")) == 0;
        ck_assert_msg(replay(target, *path) == valid, "%s was %s", *path,
                      valid ? "refused" : "accepted");
    }
}
END_TEST

/* Fails about `most` of the allocations of reading a model, at random. */
static void fail_allocations_in(const char *path, long most) {
    fxq_graph *expected = fxq_import(ctx, path, NULL);
    fxq_error_clear(ctx);
    const long live = memory.live;
    memory.allocations = 0;
    fxq_graph_free(expected ? fxq_import(ctx, path, NULL) : NULL);
    const long count = memory.allocations;
    const long gap = 1 + 2 * (count / most);
    for (long n = random_int(1, gap); n <= count; n += random_int(1, gap)) {
        memory.allocations = 0;
        memory.fail_at = n;
        fxq_graph *g = fxq_import(ctx, path, NULL);
        memory.fail_at = 0;
        /* An attempt that has failed already may lose an allocation, and the next one succeed. */
        const bool is_right =
            g ? strcmp(text_of(g, 0), text_of(expected, 0)) == 0 : ctx->status == FXQ_ERROR_MEMORY;
        fxq_graph_free(g);
        ck_assert_msg(is_right && memory.live == live,
                      "%s, allocation %ld of %ld: %ld blocks leaked, and the error is \"%s\"", path,
                      n, count, memory.live - live, ctx->message);
        fxq_error_clear(ctx);
    }
    fxq_graph_free(expected);
}

/* These files reach every operator's importer, which the jobs of the allocation suite do not. */
START_TEST(a_failed_allocation_in_any_importer_does_no_harm) {
    const bool is_long = setting("FXQ_SWEEP", NULL);
    if (_i == 0)
        make_seeds("onnx");
    ctx->testing.unshared_arenas = true;
    const char **paths = files_like(_i ? source_path("tests/pt2/data/*.pt2") : "*.onnx");
    ck_assert_ptr_nonnull(*paths);
    for (; *paths; paths++)
        fail_allocations_in(*paths, is_long ? 100 : 2);
}
END_TEST

START_TEST(leave_seeds) {
    ck_assert(chdir(setting("FXQ_FUZZ_SEEDS", "")) == 0);
    make_seeds(setting("FXQ_FUZZ_TARGET", ""));
}
END_TEST

void add_tests(TCase *tests) {
    int count = 0;
    while (fuzz_targets[count].name)
        count++;
    if (getenv("FXQ_FUZZ_SEEDS")) {
        tcase_add_test(tests, leave_seeds);
        return;
    }
    tcase_add_loop_test(tests, most_seeds_are_accepted_and_changed_ones_do_no_harm, 0, count);
    tcase_add_loop_test(tests, past_faults_stay_fixed, 0, count);
    tcase_add_loop_test(tests, a_failed_allocation_in_any_importer_does_no_harm, 0, 2);
}
