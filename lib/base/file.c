#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 16, MOST_LINKS = 40 };

bool file_error(fxq_context *ctx, const char *verb) {
    return FAIL(ctx, FXQ_ERROR_IO, "cannot %s: %s", verb, strerror(errno));
}

int file_open_regular(fxq_context *ctx, const char *path, size_t *size) {
    /* Without O_NONBLOCK, opening a pipe waits for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0) {
        file_error(ctx, "open");
    } else if (!S_ISREG(status.st_mode)) {
        error_set(ctx, FXQ_ERROR_IO, "expected a regular file, not a %s",
                  S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    } else {
        *size = (size_t)status.st_size;
        return descriptor;
    }
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

bool file_map(fxq_context *ctx, const char *path, mapped_file *file) {
    *file = (mapped_file){0};
    size_t size = 0;
    int descriptor = file_open_regular(ctx, path, &size);
    if (descriptor < 0)
        return false;
    void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (!bytes)
        error_set(ctx, FXQ_ERROR_FORMAT, "the file is empty");
    else if (bytes == MAP_FAILED)
        file_error(ctx, "read");
    else
        *file = (mapped_file){bytes, size};
    close(descriptor);
    return file->bytes != NULL;
}

void file_unmap(mapped_file *file) {
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
    *file = (mapped_file){0};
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

/* The temporary file sits beside the target, since rename() does not cross file systems. */
static int open_temporary(output_file *file, mode_t mode) {
    for (int attempt = 0; attempt < 1000; attempt++) {
        const char *path =
            arena_format(&file->arena, "%.*s.fxq-%ld-%d.tmp", folder_length(file->path), file->path,
                         (long)getpid(), attempt);
        int descriptor = path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode) : -1;
        if (descriptor >= 0)
            file->temporary_path = path;
        if (descriptor >= 0 || !path || errno != EEXIST)
            return descriptor;
    }
    return -1;
}

bool output_open(fxq_context *ctx, const char *path, output_file *file) {
    *file = (output_file){.arena = {.ctx = ctx}};
    if (failed(ctx) || !check_given(ctx, path, "a path"))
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
        file->descriptor = open_temporary(file, mode);
    file->is_open = file->descriptor >= 0;
    if (exists && file->temporary_path)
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
static void finish_writing(output_file *file) {
    fxq_context *ctx = file->arena.ctx;
    if (!file->is_open)
        return;
    write_through(file, file->buffer, file->buffered);
    if (!failed(ctx) && file->temporary_path && fsync(file->descriptor) != 0)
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
        finish_writing(&files[i]);
        renamed += files[i].temporary_path != NULL;
    }
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    for (size_t i = count; renamed > 1 && i > 0; i--)
        set_old_aside(&files[i - 1]);
    for (size_t i = 0; i < count; i++)
        put_in_place(&files[i]);
    for (size_t i = 0; i < count; i++)
        settle(&files[i]);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void output_close(output_file *file) {
    output_close_all(file, 1);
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
