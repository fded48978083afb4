#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_error(fxq_context *ctx, const char *verb) {
    return FAIL(ctx, FXQ_ERROR_IO, "cannot %s: %s", verb, strerror(errno));
}

static bool map_descriptor(fxq_context *ctx, int descriptor, mapped_file *file) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return file_error(ctx, "read");
    if (!S_ISREG(status.st_mode))
        return FAIL(ctx, FXQ_ERROR_IO, "expected a regular file, not a %s",
                    S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    if (status.st_size == 0)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file is empty");
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return file_error(ctx, "read");
    *file = (mapped_file){bytes, (size_t)status.st_size};
    return true;
}

bool file_map(fxq_context *ctx, const char *path, mapped_file *file) {
    *file = (mapped_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return file_error(ctx, "open");
    bool mapped = map_descriptor(ctx, descriptor, file);
    close(descriptor);
    return mapped;
}

void file_unmap(mapped_file *file) {
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
    *file = (mapped_file){0};
}

/* The temporary file sits beside the target, since rename() does not cross file systems. */
static FILE *open_temporary(output_file *file) {
    const char *slash = strrchr(file->path, '/');
    int folder_length = slash ? (int)(slash + 1 - file->path) : 0;
    for (int attempt = 0; attempt < 1000; attempt++) {
        const char *path = arena_format(&file->arena, "%.*s.fxq-%ld-%d.tmp", folder_length,
                                        file->path, (long)getpid(), attempt);
        FILE *stream = path ? fopen(path, "wbxe") : NULL;
        if (stream)
            file->temporary_path = path;
        if (stream || !path || errno != EEXIST)
            return stream;
    }
    return NULL;
}

bool output_open(fxq_context *ctx, const char *path, output_file *file) {
    *file = (output_file){.arena = {.ctx = ctx}};
    if (failed(ctx))
        return false;
    char resolved[PATH_MAX];
    file->path = arena_string(&file->arena, realpath(path, resolved) ? resolved : path);
    if (!file->path)
        return false;
    struct stat old;
    bool exists = stat(path, &old) == 0;
    /* Renaming over a device or a pipe would remove it. */
    file->stream = exists && !S_ISREG(old.st_mode) ? fopen(path, "wbe") : open_temporary(file);
    if (!file->stream)
        return file_error(ctx, "write");
    if (exists && file->temporary_path)
        fchmod(fileno(file->stream), old.st_mode & 0777);
    return true;
}

void output_write(output_file *file, const void *bytes, size_t count) {
    if (!failed(file->arena.ctx) && count && fwrite(bytes, 1, count, file->stream) != count)
        file_error(file->arena.ctx, "write");
}

void output_close(output_file *file) {
    fxq_context *ctx = file->arena.ctx;
    if (file->stream) {
        if (fflush(file->stream) != 0 || (file->temporary_path && fsync(fileno(file->stream)) != 0))
            file_error(ctx, "write");
        if (fclose(file->stream) != 0)
            file_error(ctx, "write");
    }
    if (file->temporary_path) {
        if (!failed(ctx) && rename(file->temporary_path, file->path) != 0)
            file_error(ctx, "write");
        if (failed(ctx))
            unlink(file->temporary_path);
    }
    arena_free(&file->arena);
}

void file_save(fxq_context *ctx, const char *path, const void *bytes, size_t count) {
    if (failed(ctx))
        return;
    output_file file;
    output_open(ctx, path, &file);
    output_write(&file, bytes, count);
    output_close(&file);
    error_prefix(ctx, "%s", path);
}
