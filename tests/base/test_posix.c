/* What needs POSIX: processes, signals, limits and regcomp(). */
#include "support/support.h"

#include "base/os/file.h"
#include "base/os/pool.h"
#include "base/text/pattern.h"

#include <regex.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

START_TEST(a_failed_write_leaves_the_old_file_and_no_other) {
    static const char large[1 << 18];
    ck_assert(mkdir("out", 0700) == 0);
    write_file("out/file", "old", 3);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof large / 2, sizeof large / 2});
    file_save(ctx, "out/file", large, sizeof large);
    assert_refusal(FXQ_ERROR_IO, "out/file: cannot write");
    ck_assert_str_eq(read_file("out/file", NULL), "old");
    ck_assert(unlink("out/file") == 0 && rmdir("out") == 0);
}
END_TEST

static void count_task(const void *job, int64_t task, int thread) {
    (void)thread;
    ((int *)job)[task]++;
}

/* The child has none of the workers, which are asleep at the fork. */
START_TEST(a_forked_child_can_use_and_free_a_pool) {
    pool *p = pool_new(ctx, 5);
    usleep(200000);
    pid_t child = fork();
    if (child == 0) {
        int runs[40] = {0};
        signal(SIGALRM, SIG_DFL);
        alarm(60);
        for (int round = 0; round < 3; round++)
            pool_run(p, COUNT_OF(runs), count_task, runs);
        pool_free(p);
        _exit(runs[0] != 3 || runs[COUNT_OF(runs) - 1] != 3);
    }
    int status = -1;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    pool_free(p);
}
END_TEST

static const char *random_pattern(int depth) {
    static const char *const atoms[] = {"a", "b", ".", "[ab]", "[^a]", "[[:punct:]b-c]", "\\."};
    static const char *const repeats[] = {"", "", "", "*", "+", "?", "{2}", "{0}", "{1,2}", "{2,}"};
    const char *atom = depth && random_int(0, 2) == 0
                           ? arena_format(scratch, "(%s)", random_pattern(depth - 1))
                           : atoms[random_int(0, COUNT_OF(atoms) - 1)];
    const char *repeat = repeats[random_int(0, COUNT_OF(repeats) - 1)];
    const char *joint = random_int(0, 3) ? "" : "|";
    return random_int(0, 1)
               ? arena_format(scratch, "%s%s", atom, repeat)
               : arena_format(scratch, "%s%s%s%s", atom, repeat, joint, random_pattern(depth));
}

START_TEST(patterns_find_what_the_c_library_finds) {
    for (int round = 0; round < 600; round++) {
        const char *source = arena_format(scratch, "%s%s%s", round % 2 ? "^" : "",
                                          random_pattern(2), round % 3 ? "$" : "");
        text_pattern *ours = pattern_compile(scratch, source);
        regex_t theirs;
        ck_assert(ours && regcomp(&theirs, source, REG_EXTENDED) == 0);
        for (int length = 0; length < 8; length++) {
            char string[8] = "";
            for (int i = 0; i < length; i++)
                string[i] = "aabc."[random_int(0, 4)];
            regmatch_t match = {0};
            const bool is_found = regexec(&theirs, string, 1, &match, 0) == 0;
            ck_assert_msg(pattern_finds(ours, string, false) == is_found &&
                              pattern_finds(ours, string, true) == (is_found && !match.rm_so),
                          "%s in '%s'", source, string);
        }
        regfree(&theirs);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, patterns_find_what_the_c_library_finds);
    tcase_add_test(tests, a_failed_write_leaves_the_old_file_and_no_other);
    tcase_add_test(tests, a_forked_child_can_use_and_free_a_pool);
}
