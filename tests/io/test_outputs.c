/* Every writer, against a full disk, a closed pipe and a kill at each of its steps. */
#include "io/onnx/export/exporter.h"
#include "support/models.h"

#include "base/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <fxq/config.h>
#include <fxq/dump.h>
#include <fxq/io.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* The library's calls of these functions come here, and the chosen one goes wrong. */
static struct {
    int countdown;
    int signal;        /* to raise; with 0 the disk is full */
    int reader;        /* if not 0, it leaves at the first write to its pipe */
    rlim_t most_bytes; /* if not 0, the limit on a file's size during a write */
    bool needs_names;  /* the file system, like NFS, has no files without a name */
} fault;

static bool goes_wrong(void) {
    if (!fault.countdown || --fault.countdown)
        return false;
    if (fault.signal)
        return raise(fault.signal) != 0;
    errno = ENOSPC;
    return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t write(int descriptor, const void *bytes, size_t count) {
    struct stat status;
    if (fault.reader && fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode))
        fault.reader = close(fault.reader);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    /* No longer than this, since Check reports through a file too. */
    if (fault.most_bytes)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){fault.most_bytes, usual.rlim_max});
    ssize_t written =
        goes_wrong() ? -1 : writev(descriptor, &(struct iovec){(void *)bytes, count}, 1);
    setrlimit(RLIMIT_FSIZE, &usual);
    return written;
}

int access(const char *path, int mode) {
    return fault.needs_names && strncmp(path, "/proc/", strlen("/proc/")) == 0
               ? -1
               : faccessat(AT_FDCWD, path, mode, 0);
}

int fsync(int descriptor) {
    (void)descriptor;
    return goes_wrong() ? -1 : 0;
}

int rename(const char *from, const char *to) {
    return goes_wrong() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static fxq_samples samples_of(const fxq_graph *g) {
    seed(1);
    return random_samples(g, 1);
}

static void save_native(const fxq_graph *g, const char *path) {
    fxq_save(g, path);
}

static void save_text(const fxq_graph *g, const char *path) {
    fxq_save_text(g, path, FXQ_DUMP_WEIGHTS);
}

static void save_xml(const fxq_graph *g, const char *path) {
    fxq_save_xml(g, path, FXQ_DUMP_WEIGHTS);
}

static void save_drawing(const fxq_graph *g, const char *path) {
    fxq_save_drawing(g, path, NULL);
}

static void save_report(const fxq_graph *g, const char *path) {
    fxq_samples samples = samples_of(g);
    const fxq_graph *quantized = keep(fxq_quantize(g, &samples, OPTIONS({"method", "minmax"})));
    fxq_harm *harm = fxq_measure_harm(g, quantized, &samples,
                                      &(fxq_harm_options){sizeof(fxq_harm_options), .threads = 1});
    fxq_save_report(quantized, path, NULL,
                    &(fxq_drawing_options){sizeof(fxq_drawing_options), .harm = harm});
    fxq_harm_free(harm);
}

static void save_arrays(const fxq_graph *g, const char *path) {
    fxq_save_arrays(ctx, path, (const char *[]){"w"}, node_named(g, "w")->results, 1);
}

static void save_config(const fxq_graph *g, const char *path) {
    fxq_config_save(ctx, path, &(fxq_setting){"model", text_of(g, 0)}, 1);
}

static void save_stats(const fxq_graph *g, const char *path) {
    fxq_samples samples = samples_of(g);
    fxq_stats *stats = fxq_calibrate(g, &samples, OPTIONS({"method", "minmax"}));
    fxq_stats_save(stats, path);
    fxq_stats_free(stats);
}

static void save_onnx(const fxq_graph *g, const char *path) {
    fxq_export_onnx(g, path);
}

static void save_onnx_with_data(const fxq_graph *g, const char *path) {
    onnx_export(g, path, 1);
}

static void save_implicit(const fxq_graph *g, const char *path) {
    fxq_samples samples = samples_of(g);
    fxq_export_implicit(keep(fxq_quantize(g, &samples, OPTIONS({"target", "tensorrt"}))),
                        arena_substring(scratch, path, strcspn(path, "/")));
}

typedef struct writer {
    const char *path; /* of several files, the model's */
    void (*save)(const fxq_graph *g, const char *path);
} writer;

static const writer writers[] = {
    {"out/a.fxq", save_native},
    {"out/a.fxir", save_text},
    {"out/a.xml", save_xml},
    {"out/a.svg", save_drawing},
    {"out/a.html", save_report},
    {"out/a.npy", save_arrays},
    {"out/a.npz", save_arrays},
    {"out/a.yaml", save_config},
    {"out/a.stats", save_stats},
    {"out/a.onnx", save_onnx},
    {"out/a.onnx", save_onnx_with_data},
    {"out/model.onnx", save_implicit},
};

static fxq_graph *model(int width) {
    return with_random_weights(
        arena_format(scratch,
                     "%%x = placeholder : f32[1, %d]\n%%w = get_attr : f32[30, %d] = range(-1, 1)\n"
                     "%%y = linear(%%x, %%w)\noutput(%%y)",
                     width, width));
}

typedef VEC(const char *) path_list;

static path_list matching(const char *pattern) {
    path_list paths = {0};
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            ck_assert(VEC_PUSH(scratch, &paths, arena_string(scratch, found.gl_pathv[i])));
    globfree(&found);
    return paths;
}

static const char *digest(const char *path) {
    size_t size = 0;
    const char *bytes = read_file(path, &size);
    return arena_format(scratch, "%016llx", (unsigned long long)checksum(bytes, size, 0));
}

/* The names and contents of the folder's visible files. */
static const char *snapshot(void) {
    path_list paths = matching("out/*");
    const char *all = "";
    for (size_t i = 0; i < paths.count; i++)
        all = arena_format(scratch, "%s%s=%s ", all, paths.at[i], digest(paths.at[i]));
    return all;
}

static const fxq_graph *old_model, *new_model;
static const char *old_files, *new_files;

static void restore_old_files(const writer *w) {
    for (path_list paths = matching("out/*"); paths.count;)
        ck_assert_int_eq(unlink(paths.at[--paths.count]), 0);
    w->save(old_model, w->path);
    assert_ok();
    old_files = snapshot();
}

static const writer *start(int index) {
    const writer *w = &writers[index];
    old_model = model(10);
    new_model = model(600);
    ck_assert_int_eq(mkdir("out", 0700), 0);
    w->save(new_model, w->path);
    new_files = snapshot();
    restore_old_files(w);
    ck_assert_str_ne(old_files, new_files);
    return w;
}

static void assert_nothing_changed(const char *cause) {
    ck_assert_int_eq(fxq_error_status(ctx), FXQ_ERROR_IO);
    assert_contains(fxq_error_message(ctx), "out");
    assert_refusal(FXQ_ERROR_IO, cause);
    ck_assert_str_eq(snapshot(), old_files);
    ck_assert_uint_eq(matching("out/.fxq*").count, 0);
}

START_TEST(a_full_disk_at_any_step_changes_nothing) {
    const writer *w = start(_i);
    int step = 1;
    for (;; step++) {
        fault.countdown = step;
        w->save(new_model, w->path);
        if (fault.countdown)
            break;
        assert_nothing_changed("No space left on device");
    }
    fault.countdown = 0;
    ck_assert_int_gt(step, 3);
    ck_assert_str_eq(snapshot(), new_files);
}
END_TEST

START_TEST(a_size_limit_is_an_error_and_no_signal) {
    const writer *w = start(_i);
    ck_assert(signal(SIGXFSZ, SIG_DFL) != SIG_ERR);
    fault.most_bytes = 100;
    w->save(new_model, w->path);
    fault.most_bytes = 0;
    assert_nothing_changed("File too large");
}
END_TEST

/* Each file in turn is a link to a device or a pipe, and the others must be left alone. */
START_TEST(a_full_device_or_a_closed_pipe_is_an_error_and_no_signal) {
    const writer *w = start(_i);
    ck_assert(mkfifo("pipe", 0600) == 0 && signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    path_list paths = matching("out/*");
    for (size_t i = 0; i < 2 * paths.count; i++) {
        const char *path = paths.at[i / 2];
        ck_assert(rename(path, "kept") == 0 && symlink(i % 2 ? "../pipe" : "/dev/full", path) == 0);
        fault.reader = i % 2 ? open("pipe", O_RDONLY | O_NONBLOCK) : 0;
        w->save(new_model, w->path);
        ck_assert(rename("kept", path) == 0);
        assert_nothing_changed(i % 2 ? "Broken pipe" : "No space left on device");
    }
    sigset_t blocked;
    ck_assert(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
}
END_TEST

/* Only a kill that cannot be put off can come between the renames of several files. The model is
 * then missing, so nothing can be mismatched, and each old file is there under some name. */
static void assert_set_aside(const writer *w, const char *files) {
    ck_assert_int_ne(access(w->path, F_OK), 0);
    for (const char *at = old_files; (at = strchr(at, '=')); at++)
        assert_contains(files, arena_substring(scratch, at, strcspn(at, " ")));
}

START_TEST(a_kill_at_any_step_leaves_the_old_files_or_the_new) {
    const writer *w = start(_i / 3);
    int kill_with = _i % 3 == 0 ? SIGKILL : SIGTERM;
    fault.needs_names = _i % 3 == 2;
    bool is_one_file = matching("out/*").count == 1;
    int step = 1;
    for (int status = 1; status; step++) {
        pid_t child = fork();
        if (child == 0) {
            signal(SIGTERM, SIG_DFL);
            fault.countdown = step;
            fault.signal = kill_with;
            w->save(new_model, w->path);
            _exit(failed(ctx));
        }
        ck_assert(waitpid(child, &status, 0) == child &&
                  (!status || WTERMSIG(status) == kill_with));
        const char *files = snapshot();
        /* The first step is always a write, during which not even SIGKILL leaves a file. */
        if (kill_with != SIGKILL || step == 1)
            ck_assert_uint_eq(matching("out/.fxq*").count, 0);
        if (strcmp(files, old_files) == 0 && status)
            continue;
        if (is_one_file || kill_with != SIGKILL || !status)
            ck_assert_str_eq(files, new_files);
        else
            assert_set_aside(w, files);
        restore_old_files(w);
    }
    fault.needs_names = false;
    ck_assert_int_gt(step, 4);
}
END_TEST

START_TEST(checking_an_output_leaves_no_trace) {
    fault.needs_names = _i;
    ck_assert(mkdir("out", 0700) == 0 && mkfifo("pipe", 0600) == 0);
    fxq_save_bytes(ctx, "out/old", "old", 3);
    const char *before = snapshot();
    fxq_check_output(ctx, "out/old");
    fxq_check_output(ctx, "out/new");
    ck_assert_int_eq(fxq_check_output(ctx, "pipe"), FXQ_OK);
    fxq_check_output(ctx, "none/new");
    assert_refusal(FXQ_ERROR_IO, "none/new: cannot write: No such file or directory");
    fault.needs_names = false;
    ck_assert(strcmp(snapshot(), before) == 0 && matching("out/.fxq*").count == 0);
    sigset_t blocked;
    ck_assert(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
}
END_TEST

START_TEST(a_failed_export_leaves_no_folder) {
    fault.countdown = 1;
    save_implicit(model(10), "new/model.onnx");
    assert_refusal(FXQ_ERROR_IO, "new: cannot write: No space left on device");
    ck_assert_int_ne(access("new", F_OK), 0);
}
END_TEST

START_TEST(a_link_and_a_mode_outlast_the_file) {
    write_file("real", "old", 3);
    ck_assert(chmod("real", 0640) == 0 && symlink("real", "link") == 0);
    file_save(ctx, "link", "new", 3);
    struct stat status;
    ck_assert(lstat("link", &status) == 0 && S_ISLNK(status.st_mode));
    ck_assert(stat("real", &status) == 0 && (status.st_mode & 0777) == 0640);
    ck_assert_str_eq(read_file("real", NULL), "new");
}
END_TEST

START_TEST(a_link_to_a_file_that_is_yet_to_be_made_is_followed) {
    ck_assert(mkdir("out", 0700) == 0 && symlink("next", "out/link") == 0 &&
              symlink("../real", "out/next") == 0 && symlink("loop", "loop") == 0);
    file_save(ctx, "out/link", "new", 3);
    ck_assert_str_eq(read_file("real", NULL), "new");
    file_save(ctx, "loop", "new", 3);
    assert_refusal(FXQ_ERROR_IO, "loop: cannot write: Too many levels of symbolic links");
}
END_TEST

/* The link is like /dev/stdout. The file is a log, or a temporary one that has lost its name. */
START_TEST(a_descriptor_is_written_where_it_stands) {
    int log = open("log", O_RDWR | O_CREAT, 0600);
    ck_assert(write(log, "before ", 7) == 7 && (_i == 0 || unlink("log") == 0));
    ck_assert_int_eq(symlink(arena_format(scratch, "/dev/fd/%d", log), "link"), 0);
    file_save(ctx, "link", "new", 3);
    char all[32] = "";
    ck_assert(write(log, " after", 6) == 6 && pread(log, all, sizeof all - 1, 0) > 0);
    ck_assert_str_eq(all, "before new after");
    struct stat status;
    ck_assert(lstat("link", &status) == 0 && S_ISLNK(status.st_mode) && close(log) == 0);
}
END_TEST

START_TEST(a_missing_argument_is_named) {
    fxq_graph *g = model(1);
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        if (writers[i].save == save_implicit)
            fxq_export_implicit(g, NULL);
        else
            writers[i].save(g, NULL);
        assert_error(", not NULL");
    }
    fxq_save_arrays(ctx, "a.npz", NULL, random_inputs(g), 1);
    assert_error("expected names, not NULL");
    fxq_save_arrays(ctx, "a.npy", NULL, fxq_node_tensor(fxq_graph_input(g, 0)), 1);
    assert_error("expected data, not NULL");
    fxq_load(ctx, NULL);
    assert_error("expected a path, not NULL");
    fxq_load_xml(ctx, NULL);
    assert_error("expected a path, not NULL");
    fxq_parse(ctx, NULL);
    assert_error("expected a text, not NULL");
    fxq_rules *rules = fxq_rules_new(ctx);
    fxq_rules_load(rules, NULL);
    assert_error("expected a path, not NULL");
    fxq_rules_free(rules);
}
END_TEST

void add_tests(TCase *tests) {
    int count = COUNT_OF(writers);
    tcase_add_loop_test(tests, a_full_disk_at_any_step_changes_nothing, 0, count);
    tcase_add_loop_test(tests, a_size_limit_is_an_error_and_no_signal, 0, count);
    tcase_add_loop_test(tests, a_full_device_or_a_closed_pipe_is_an_error_and_no_signal, 0, count);
    tcase_add_loop_test(tests, a_kill_at_any_step_leaves_the_old_files_or_the_new, 0, 3 * count);
    tcase_add_loop_test(tests, checking_an_output_leaves_no_trace, 0, 2);
    tcase_add_test(tests, a_failed_export_leaves_no_folder);
    tcase_add_test(tests, a_link_and_a_mode_outlast_the_file);
    tcase_add_test(tests, a_link_to_a_file_that_is_yet_to_be_made_is_followed);
    tcase_add_loop_test(tests, a_descriptor_is_written_where_it_stands, 0, 2);
    tcase_add_test(tests, a_missing_argument_is_named);
}
