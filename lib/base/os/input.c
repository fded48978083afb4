#include "base/os/input.h"

#include "base/arith.h"
#include "base/os/foreign.h"
#include "base/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The host can cancel between two reads. */
enum { MOST_BYTES_A_READ = 16 << 20 };

static bool report_change(const input_file *file) {
    return FAIL(file->ctx, FXQ_ERROR_IO, "the file changed while it was in use");
}

bool input_check_unchanged(const input_file *file) {
    struct stat now;
    if (fstat(file->descriptor, &now) != 0)
        return file_error(file->ctx, "read");
    return ((size_t)now.st_size == file->size && now.st_mtim.tv_sec == file->modified.tv_sec &&
            now.st_mtim.tv_nsec == file->modified.tv_nsec) ||
           report_change(file);
}

bool input_read(const input_file *file, uint64_t offset, void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        if (done && !progress_poll(file->ctx))
            return false;
        size_t part = (size_t)min64((int64_t)(count - done), MOST_BYTES_A_READ);
        ssize_t got = pread(file->descriptor, (char *)bytes + done, part, (off_t)(offset + done));
        if (got == 0)
            return report_change(file);
        if (got < 0 && errno != EINTR)
            return file_error(file->ctx, "read");
        done += got > 0 ? (size_t)got : 0;
    }
    return input_check_unchanged(file);
}

bool input_open(fxq_context *ctx, const char *path, input_file *file) {
    *file = (input_file){ctx};
    if (!file_announce(ctx, path, false))
        return false;
    /* Without O_NONBLOCK, opening a pipe waits for a writer. */
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    file->is_open = file->descriptor >= 0;
    struct stat status;
    if (!file->is_open || fstat(file->descriptor, &status) != 0)
        return file_error(ctx, "open");
    if (!S_ISREG(status.st_mode))
        return FAIL(ctx, FXQ_ERROR_IO, "expected a regular file, not a %s",
                    S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    if (status.st_size == 0)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file is empty");
    if (status.st_size > PTRDIFF_MAX)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "the file has %lld bytes, but " PAST_32_BITS,
                    (long long)status.st_size);
    file->size = (size_t)status.st_size;
    file->modified = status.st_mtim;
    if (!input_read(file, 0, file->start, (size_t)min64(status.st_size, sizeof file->start)))
        return false;
    const char *pointer = pointer_kind(file);
    return !pointer || FAIL(ctx, FXQ_ERROR_FORMAT, "the file is %s", pointer);
}

void input_close(input_file *file) {
    if (file->is_open)
        close(file->descriptor);
    file->is_open = false;
}

bool input_refuse(const input_file *file, const char *what, const char *fallback) {
    const char *kind = foreign_kind(file);
    return FAIL(file->ctx, FXQ_ERROR_FORMAT, "expected %s%s%s", what,
                kind ? ", but the file is " : "", kind ? kind : fallback);
}

bool input_load(const input_file *file, loaded_file *whole) {
    uint8_t *bytes = failed(file->ctx) ? NULL : mem_alloc(file->ctx, file->size, 1);
    *whole = (loaded_file){bytes, file->size, file->ctx};
    return bytes && input_read(file, 0, bytes, file->size);
}

bool file_load(fxq_context *ctx, const char *path, loaded_file *whole) {
    input_file file;
    input_open(ctx, path, &file);
    bool is_loaded = input_load(&file, whole);
    input_close(&file);
    return is_loaded;
}

void file_unload(loaded_file *whole) {
    mem_free(whole->ctx, (void *)whole->bytes);
    *whole = (loaded_file){0};
}
