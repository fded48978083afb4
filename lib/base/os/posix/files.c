#include "base/os/files.h"

#include "base/arith.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__APPLE__)
#define MODIFIED st_mtimespec
#define OWN_DESCRIPTORS "/dev/fd"
enum { DESCRIPTORS_ARE_LINKS = false };
#else
#define MODIFIED st_mtim
#define OWN_DESCRIPTORS "/proc/self/fd"
enum { DESCRIPTORS_ARE_LINKS = true };
#endif

/* macOS refuses to write more than INT_MAX bytes at once. */
enum { MOST_LINKS = 40, MOST_BYTES_A_WRITE = 1 << 30 };

bool file_error(fxq_context *ctx, const char *verb) {
    return FAIL(ctx, FXQ_ERROR_IO, "cannot %s: %s", verb, strerror(errno));
}

/* Without O_NONBLOCK, opening a pipe waits for a writer. */
int system_open_input(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

bool system_status(int descriptor, file_status *status) {
    struct stat s;
    if (fstat(descriptor, &s) != 0)
        return false;
    *status = (file_status){S_ISDIR(s.st_mode) ? KIND_FOLDER : KIND_STREAM,
                            s.st_size,
                            {s.MODIFIED.tv_sec, s.MODIFIED.tv_nsec}};
    status->kind = S_ISREG(s.st_mode) ? KIND_REGULAR : status->kind;
    return true;
}

int64_t system_read_at(int descriptor, uint64_t offset, void *bytes, size_t count) {
    ssize_t got = 0;
    do
        got = pread(descriptor, bytes, count, (off_t)offset);
    while (got < 0 && errno == EINTR);
    return got;
}

bool system_flush(int descriptor) {
    return fsync(descriptor) == 0;
}

bool system_close(int descriptor) {
    return close(descriptor) == 0;
}

bool system_rename(const char *from, const char *to) {
    return rename(from, to) == 0;
}

void system_remove(const char *path) {
    unlink(path);
}

bool system_lacked_file(void) {
    return errno == ENOENT;
}

bool system_is_stream(const char *path, bool *is_writable) {
    struct stat s;
    if (stat(path, &s) != 0 || S_ISREG(s.st_mode) || S_ISDIR(s.st_mode))
        return false;
    *is_writable = access(path, W_OK) == 0;
    return true;
}

/* The signal is blocked. */
static void take_back(int signal) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signal);
#if defined(__APPLE__)
    sigset_t pending;
    if (sigpending(&pending) == 0 && sigismember(&pending, signal))
        sigwait(&one, &signal);
#else
    sigtimedwait(&one, NULL, &(struct timespec){0});
#endif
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
#if defined(F_SETNOSIGPIPE)
    /* macOS may send that signal to any thread. */
    fcntl(descriptor, F_SETNOSIGPIPE, 1);
#endif
    int error = 0;
    for (size_t done = 0; done < count && !error;) {
        size_t part = (size_t)min64((int64_t)(count - done), MOST_BYTES_A_WRITE);
        ssize_t written = write(descriptor, (const char *)bytes + done, part);
        error = written == 0 ? ENOSPC : written < 0 && errno != EINTR ? errno : 0;
        done += written > 0 ? (size_t)written : 0;
    }
    /* The signal that this write raised is taken back, but not one that the host had waiting. */
    int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&pending, raised))
        take_back(raised);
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
    return folder && realpath(folder, real) && realpath(OWN_DESCRIPTORS, own) &&
           strcmp(real, own) == 0;
}

/* Moves the path on to the file that it links to, which need not exist. Gives the descriptor if the
 * way leads through one, as it does from /dev/stdout, and otherwise -1. */
static int follow_links(output_file *file) {
    char target[PATH_MAX];
    for (int links = 0; file->path && links < MOST_LINKS; links++) {
        ssize_t length = readlink(file->path, target, sizeof target);
        if (length <= 0 && (DESCRIPTORS_ARE_LINKS || access(file->path, F_OK) != 0))
            break;
        int folder = folder_length(file->path);
        if (names_own_descriptor(&file->arena, file->path))
            return (int)strtol(file->path + folder, NULL, 10);
        if (length <= 0)
            break;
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
    snprintf(path.chars, sizeof path.chars, OWN_DESCRIPTORS "/%d", descriptor);
    return path;
}

/* Names the open file, or else opens a new one. Gives the descriptor, or -1. */
static int take_temporary_name(output_file *file, mode_t mode) {
    for (int attempt = 0; attempt < MOST_TEMPORARY_NAMES; attempt++) {
        const char *path = temporary_name(file, attempt);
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

/* A file without a name vanishes with the process, however that ends. Only Linux has those, and not
 * on NFS. The file then has a name, and requests to stop wait until it has been closed. */
static int open_staged(output_file *file, mode_t mode) {
    file->is_staged = true;
#if defined(__linux__)
    const char *folder = arena_format(&file->arena, "%.*s.", folder_length(file->path), file->path);
    int descriptor = folder ? open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode) : -1;
    file->is_transient = descriptor >= 0 && access(path_of_descriptor(descriptor).chars, F_OK) == 0;
    if (file->is_transient)
        return descriptor;
    if (descriptor >= 0)
        close(descriptor);
#endif
    hold_stop_requests(file);
    return take_temporary_name(file, mode);
}

int system_open_output(output_file *file) {
    const char *given = file->path;
    int inherited = follow_links(file);
    if (!file->path || failed(file->arena.ctx))
        return -1;
    struct stat old;
    bool exists = stat(given, &old) == 0;
    /* This also heeds a system that forbids following another user's link. */
    if (!exists && errno != ENOENT)
        return -1;
    /* Renaming would remove a device or a pipe, and leave a descriptor at the old file. */
    if (exists && !S_ISREG(old.st_mode))
        return open(given, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (inherited >= 0)
        return fcntl(inherited, F_DUPFD_CLOEXEC, 0);
    mode_t mode = exists ? old.st_mode & 0777 : 0666;
    int descriptor = open_staged(file, mode);
    if (exists && descriptor >= 0)
        fchmod(descriptor, mode);
    return descriptor;
}

bool system_keep_staged(output_file *file) {
    return !file->is_transient || take_temporary_name(file, 0) >= 0;
}

void system_finish_outputs(void (*finish)(output_file *files, size_t count), output_file *files,
                           size_t count) {
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    finish(files, count);
    for (size_t i = 0; i < count; i++)
        remove_held_signals(&files[i], &mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
