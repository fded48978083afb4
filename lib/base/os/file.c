#include "base/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 16, MOST_LINKS = 40 };

bool file_error(fxq_context *ctx, const char *verb) {
    return FAIL(ctx, FXQ_ERROR_IO, "cannot %s: %s", verb, strerror(errno));
}

bool file_announce(fxq_context *ctx, const char *path, bool is_output) {
    if (ctx->options.use_file && !failed(ctx))
        ctx->options.use_file(ctx->options.user, path, is_output);
    return !failed(ctx);
}

bool write_fully(int descriptor, const void *bytes, size_t count) {
    sigset_t fatal;
    sigset_t mask;
    sigset_t pending;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &mask);
    sigpending(&pending);
    int error = 0;
    for (size_t done = 0; done < count && !error;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, count - done);
        error = written == 0 ? ENOSPC : written < 0 && errno != EINTR ? errno : 0;
        done += written > 0 ? (size_t)written : 0;
    }
    /* The signal that this write raised is taken back, but not one that the host had waiting. */
    int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&pending, raised)) {
        sigemptyset(&fatal);
        sigaddset(&fatal, raised);
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = error;
    return !error;
}

int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static bool names_own_descriptor(arena *a, const char *path) {
    char own[PATH_MAX];
    char real[PATH_MAX];
    const char *folder = arena_format(a, "%.*s.", folder_length(path), path);
    return folder && realpath(folder, real) && realpath("/proc/self/fd", own) &&
           strcmp(real, own) == 0;
}

/* Moves the path on to the file that it links to, which need not exist. Gives the descriptor if the
 * way leads through one, as it does from /dev/stdout, and otherwise -1. */
static int follow_links(output_file *file) {
    char target[PATH_MAX];
    for (int links = 0; file->path && links < MOST_LINKS; links++) {
        ssize_t length = readlink(file->path, target, sizeof target);
        if (length <= 0)
            break;
        int folder = folder_length(file->path);
        if (names_own_descriptor(&file->arena, file->path))
            return (int)strtol(file->path + folder, NULL, 10);
        file->path = arena_format(&file->arena, "%.*s%.*s", *target == '/' ? 0 : folder, file->path,
                                  (int)length, target);
    }
    return -1;
}

/* The path through which linkat() reaches a file that has no name. */
typedef struct descriptor_path {
    char chars[32];
} descriptor_path;

static descriptor_path path_of_descriptor(int descriptor) {
    descriptor_path path;
    snprintf(path.chars, sizeof path.chars, "/proc/self/fd/%d", descriptor);
    return path;
}

/* Names the open file, or else opens a new one, beside the target, since rename() does not cross
 * file systems. Gives the descriptor, or -1. */
static int take_temporary_name(output_file *file, mode_t mode) {
    for (int attempt = 0; attempt < 1000; attempt++) {
        const char *path =
            arena_format(&file->arena, "%.*s.fxq-%ld-%d.tmp", folder_length(file->path), file->path,
                         (long)getpid(), attempt);
        int descriptor = -1;
        if (path && !file->is_open)
            descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        else if (path && linkat(AT_FDCWD, path_of_descriptor(file->descriptor).chars, AT_FDCWD,
                                path, AT_SYMLINK_FOLLOW) == 0)
            descriptor = file->descriptor;
        if (descriptor >= 0)
            file->temporary_path = path;
        if (descriptor >= 0 || !path || errno != EEXIST)
            return descriptor;
    }
    return -1;
}

static const int stop_requests[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

static void hold_stop_requests(output_file *file) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (size_t i = 0; i < COUNT_OF(stop_requests); i++) {
        file->held_signals |= (unsigned)!sigismember(&mask, stop_requests[i]) << i;
        sigaddset(&mask, stop_requests[i]);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void remove_held_signals(const output_file *file, sigset_t *mask) {
    for (size_t i = 0; i < COUNT_OF(stop_requests); i++)
        if (file->held_signals >> i & 1)
            sigdelset(mask, stop_requests[i]);
}

/* A file without a name vanishes with the process, however that ends. Some file systems, such as
 * NFS, have none. The file then has a name, and requests to stop wait until it has been closed. */
static int open_staged(output_file *file, mode_t mode) {
    file->is_staged = true;
    const char *folder = arena_format(&file->arena, "%.*s.", folder_length(file->path), file->path);
    int descriptor = folder ? open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode) : -1;
    if (descriptor >= 0 && access(path_of_descriptor(descriptor).chars, F_OK) == 0)
        return descriptor;
    if (descriptor >= 0)
        close(descriptor);
    hold_stop_requests(file);
    return take_temporary_name(file, mode);
}

bool output_open(fxq_context *ctx, const char *path, output_file *file) {
    *file = (output_file){.arena = {.ctx = ctx}};
    if (failed(ctx) || !check_given(ctx, path, "a path") || !file_announce(ctx, path, true))
        return false;
    file->path = arena_string(&file->arena, path);
    int inherited = follow_links(file);
    file->buffer = arena_alloc(&file->arena, BUFFER_BYTES, 1);
    if (!file->path || failed(ctx))
        return false;
    struct stat old;
    bool exists = stat(path, &old) == 0;
    /* This also heeds a system that forbids following another user's link. */
    if (!exists && errno != ENOENT)
        return file_error(ctx, "write");
    mode_t mode = exists ? old.st_mode & 0777 : 0666;
    /* Renaming would remove a device or a pipe, and leave a descriptor at the old file. */
    if (exists && !S_ISREG(old.st_mode))
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    else if (inherited >= 0)
        file->descriptor = fcntl(inherited, F_DUPFD_CLOEXEC, 0);
    else
        file->descriptor = open_staged(file, mode);
    file->is_open = file->descriptor >= 0;
    if (exists && file->is_open && file->is_staged)
        fchmod(file->descriptor, mode);
    return file->is_open || file_error(ctx, "write");
}

static void write_through(const output_file *file, const void *bytes, size_t count) {
    if (!failed(file->arena.ctx) && !write_fully(file->descriptor, bytes, count))
        file_error(file->arena.ctx, "write");
}

void output_write(output_file *file, const void *bytes, size_t count) {
    if (!file->is_open || failed(file->arena.ctx) || !count)
        return;
    if (count > BUFFER_BYTES - file->buffered) {
        write_through(file, file->buffer, file->buffered);
        file->buffered = 0;
    }
    if (count > BUFFER_BYTES) {
        write_through(file, bytes, count);
    } else {
        memcpy(file->buffer + file->buffered, bytes, count);
        file->buffered += count;
    }
}

/* Some file systems tell of a full disk only at fsync() or close(). */
static void flush_to_disk(output_file *file) {
    if (!file->is_open)
        return;
    write_through(file, file->buffer, file->buffered);
    if (!failed(file->arena.ctx) && file->is_staged && fsync(file->descriptor) != 0)
        file_error(file->arena.ctx, "write");
}

static void name_and_close(output_file *file) {
    fxq_context *ctx = file->arena.ctx;
    if (!file->is_open)
        return;
    if (!failed(ctx) && file->is_staged && !file->temporary_path &&
        take_temporary_name(file, 0) < 0)
        file_error(ctx, "write");
    if (close(file->descriptor) != 0)
        file_error(ctx, "write");
    file->is_open = false;
}

static void set_old_aside(output_file *file) {
    if (!file->temporary_path || failed(file->arena.ctx))
        return;
    const char *aside = arena_format(&file->arena, "%s.%ld.old", file->path, (long)getpid());
    if (aside && rename(file->path, aside) == 0)
        file->aside_path = aside;
    else if (errno != ENOENT)
        file_error(file->arena.ctx, "replace the file");
}

static void put_in_place(output_file *file) {
    if (!file->temporary_path || failed(file->arena.ctx))
        return;
    file->is_in_place =
        rename(file->temporary_path, file->path) == 0 || file_error(file->arena.ctx, "write");
}

/* Deletes the old file, or after an error the new one. */
static void settle(output_file *file) {
    bool undo = failed(file->arena.ctx);
    if (undo && file->temporary_path)
        unlink(file->is_in_place ? file->path : file->temporary_path);
    if (file->aside_path && undo)
        rename(file->aside_path, file->path);
    else if (file->aside_path)
        unlink(file->aside_path);
    arena_free(&file->arena);
}

/* No call renames several files at once. So the last leaves first and comes back last, and old and
 * new are never found together; and all signals that can wait do so. */
void output_close_all(output_file *files, size_t count) {
    size_t renamed = 0;
    for (size_t i = 0; i < count; i++) {
        flush_to_disk(&files[i]);
        renamed += files[i].is_staged;
    }
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    for (size_t i = 0; i < count; i++)
        name_and_close(&files[i]);
    for (size_t i = count; renamed > 1 && i > 0; i--)
        set_old_aside(&files[i - 1]);
    for (size_t i = 0; i < count; i++)
        put_in_place(&files[i]);
    for (size_t i = 0; i < count; i++) {
        settle(&files[i]);
        remove_held_signals(&files[i], &mask);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void output_close(output_file *file) {
    output_close_all(file, 1);
}

bool output_check(fxq_context *ctx, const char *path) {
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode) && !S_ISDIR(old.st_mode))
        return access(path, W_OK) == 0 || file_error(ctx, "write");
    output_file file;
    if (output_open(ctx, path, &file))
        close(file.descriptor);
    if (file.temporary_path)
        unlink(file.temporary_path);
    /* With nothing left to put in place, closing only releases memory and signals. */
    file.is_open = false;
    file.temporary_path = NULL;
    output_close(&file);
    return !failed(ctx);
}

void file_save(fxq_context *ctx, const char *path, const void *bytes, size_t count) {
    if (failed(ctx) || !check_given(ctx, path, "a path"))
        return;
    output_file file;
    output_open(ctx, path, &file);
    output_write(&file, bytes, count);
    output_close(&file);
    error_prefix(ctx, "%s", path);
}
