#include "base/os/input.h"

#include "base/arith.h"
#include "base/os/files.h"
#include "base/os/foreign.h"
#include "base/progress.h"

/* The host can cancel between two reads. */
enum { MOST_BYTES_A_READ = 16 << 20 };

static bool report_change(const input_file *file) {
    return FAIL(file->ctx, FXQ_ERROR_IO, "the file changed while it was in use");
}

bool input_check_unchanged(const input_file *file) {
    const file_status *then = &file->opened;
    file_status now;
    if (!system_status(file->descriptor, &now))
        return file_error(file->ctx, "read");
    return (now.size == then->size && now.modified[0] == then->modified[0] &&
            now.modified[1] == then->modified[1]) ||
           report_change(file);
}

bool input_read(const input_file *file, uint64_t offset, void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        if (done && !progress_poll(file->ctx))
            return false;
        size_t part = (size_t)min64((int64_t)(count - done), MOST_BYTES_A_READ);
        int64_t got = system_read_at(file->descriptor, offset + done, (char *)bytes + done, part);
        if (got == 0)
            return report_change(file);
        if (got < 0)
            return file_error(file->ctx, "read");
        done += (size_t)got;
    }
    return input_check_unchanged(file);
}

bool input_open(fxq_context *ctx, const char *path, input_file *file) {
    *file = (input_file){ctx};
    if (!file_announce(ctx, path, false))
        return false;
    file->descriptor = system_open_input(path);
    file->is_open = file->descriptor >= 0;
    file_status status;
    if (!file->is_open || !system_status(file->descriptor, &status))
        return file_error(ctx, "open");
    if (status.kind != KIND_REGULAR)
        return FAIL(ctx, FXQ_ERROR_IO, "expected a regular file, not a %s",
                    status.kind == KIND_FOLDER ? "folder" : "pipe or device");
    if (status.size == 0)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file is empty");
    if (status.size > PTRDIFF_MAX)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "the file has %lld bytes, but " PAST_32_BITS,
                    (long long)status.size);
    file->size = (size_t)status.size;
    file->opened = status;
    if (!input_read(file, 0, file->start, (size_t)min64(status.size, sizeof file->start)))
        return false;
    const char *pointer = pointer_kind(file);
    return !pointer || FAIL(ctx, FXQ_ERROR_FORMAT, "the file is %s", pointer);
}

void input_close(input_file *file) {
    if (file->is_open)
        system_close(file->descriptor);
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
