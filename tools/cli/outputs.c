/* Keeping a command from replacing what it reads, and from finding out late that it cannot write.
 *
 * Each option that names an output plans its files before the work. Files are compared by device
 * and inode, so no spelling or link hides one. Inputs that the options name are compared at once.
 * The library reports all others, such as external weights, as it opens them. */
#include "cli.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

const option output_options[] = {
    {"overwrite", SWITCH, NULL, "let an output replace a file that the command reads"},
    {0},
};

typedef struct planned_output {
    struct planned_output *next;
    const char *path;
    struct stat old; /* of the file that is there now; zeroed if there is none */
    bool is_certain; /* or else only the work will tell whether it is written */
    const char *read_as;
} planned_output;

/* Global, since a signal handler reads it. No command has two options that name a folder. */
static const char *volatile new_folder;

void remove_unused_folder(void) {
    if (new_folder)
        rmdir(new_folder);
    new_folder = NULL;
}

static void stop_cleanly(int number) {
    remove_unused_folder();
    signal(number, SIG_DFL);
    raise(number);
}

static void make_folder(job *j, const char *path) {
    static const int requests[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        if (signal(requests[i], stop_cleanly) == SIG_IGN)
            signal(requests[i], SIG_IGN);
    if (mkdir(path, 0777) == 0)
        new_folder = path;
    else if (errno != EEXIST)
        fail(j, "%s: cannot make the folder: %s", path, strerror(errno));
}

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* As realpath(), for a file that need not exist and so has no inode to compare. */
static const char *place_of(job *j, const char *path) {
    char found[PATH_MAX];
    ssize_t length = 0;
    for (int links = 0; links < MOST_LINKS && (length = readlink(path, found, sizeof found)) > 0;
         links++)
        path = formatted(j, "%.*s%.*s", *found == '/' ? 0 : folder_length(path), path, (int)length,
                         found);
    return realpath(formatted(j, "%.*s.", folder_length(path), path), found)
               ? formatted(j, "%s/%s", found, path + folder_length(path))
               : path;
}

static void plan(job *j, const char *path, bool is_certain) {
    planned_output *output = allocate(j, 1, sizeof *output);
    if (!output)
        return;
    *output = (planned_output){j->outputs, path, .is_certain = is_certain};
    stat(path, &output->old);
    j->outputs = output;
}

void plain_file(job *j, const char *path) {
    plan(j, path, true);
}

/* Only weights of 2 GB or more go into a file of their own, so a smaller one is seldom at risk. */
void model_files(job *j, const char *path) {
    (is_drawing(path) ? drawing_file : plain_file)(j, path);
    const char *weights = formatted(j, "%s.data", path);
    struct stat old;
    if (ends_with(path, ".onnx") && stat(weights, &old) == 0)
        plan(j, weights, old.st_size >= INT32_MAX);
}

/* fxq_save_drawing() adds .svg to a name that has no extension. */
void drawing_file(job *j, const char *path) {
    if (is_drawing(path))
        plan(j, strchr(path + folder_length(path), '.') ? path : formatted(j, "%s.svg", path),
             true);
}

void implicit_folder(job *j, const char *path) {
    make_folder(j, path);
    plan(j, formatted(j, "%s/calibration.cache", path), true);
    plan(j, formatted(j, "%s/ranges.json", path), true);
    model_files(j, formatted(j, "%s/model.onnx", path));
}

void source_files(job *j, const char *path) {
    if (folder_length(path))
        make_folder(j, formatted(j, "%.*s", folder_length(path), path));
    plan(j, path, true);
    plan(j, formatted(j, "%.*sh", (int)strlen(path) - 1, path), true);
}

/* For a folder that gets the file `certain`, and others whose names only the work will tell. */
static void plan_folder(job *j, const char *path, const char *certain, const char *others) {
    make_folder(j, path);
    DIR *folder = opendir(path);
    for (const struct dirent *entry = NULL; folder && (entry = readdir(folder));)
        if (fnmatch(others, entry->d_name, 0) == 0)
            plan(j, formatted(j, "%s/%s", path, entry->d_name), false);
    if (folder)
        closedir(folder);
    plan(j, formatted(j, "%s/%s", path, certain), true);
}

void dump_folder(job *j, const char *path) {
    plan_folder(j, path, "000-input.fxir", "[0-9]*-*.fxir");
}

void vector_folder(job *j, const char *path) {
    plan_folder(j, path, "steps.json", "[0-9]*-*.npz");
}

static bool would_replace(const planned_output *output, const struct stat *file) {
    return S_ISREG(output->old.st_mode) && output->old.st_dev == file->st_dev &&
           output->old.st_ino == file->st_ino;
}

void guard_file(void *user, const char *path, bool is_output) {
    job *j = user;
    struct stat file;
    if (!j->outputs || given(j, "overwrite") || stat(path, &file) != 0)
        return;
    for (planned_output *output = j->outputs; output; output = output->next) {
        if (!would_replace(output, &file))
            continue;
        if (!is_output && !output->read_as)
            output->read_as = formatted(j, "%s", path);
        if (output->read_as && (is_output || output->is_certain))
            fail(j,
                 "writing %s would replace %s, which this command reads; choose another output, or "
                 "give --overwrite",
                 output->path, output->read_as);
    }
}

/* A device or a pipe can take any number of outputs. */
static void check_output(job *j, const planned_output *output) {
    fxq_check_output(j->ctx, output->path);
    bool is_file = !output->old.st_mode || S_ISREG(output->old.st_mode);
    for (const planned_output *other = output->next; other && is_file; other = other->next)
        if (other->is_certain && strcmp(place_of(j, other->path), place_of(j, output->path)) == 0)
            misuse(j, "two outputs, %s and %s, are the same file", other->path, output->path);
}

void plan_outputs(job *j) {
    const option_values *values = &j->options;
    for (size_t i = 0; i < values->count && ok(j); i++)
        if (values->at[i].row->writes && values->at[i].setting.value)
            values->at[i].row->writes(j, values->at[i].setting.value);
    for (const planned_output *output = j->outputs; output && ok(j); output = output->next)
        if (output->is_certain)
            check_output(j, output);
    const char *models[] = {j->model_path, j->second_path};
    for (size_t i = 0; i < COUNT_OF(models) && models[i]; i++)
        guard_file(j, models[i], false);
    for (size_t i = 0; i < values->count; i++)
        if (values->at[i].row->is_read && values->at[i].setting.value)
            guard_file(j, values->at[i].setting.value, false);
}
