#include "base/os/file.h"

#include "base/os/files.h"
#include "base/os/system.h"

#include <string.h>

enum { BUFFER_BYTES = 1 << 16 };

bool file_announce(fxq_context *ctx, const char *path, bool is_output) {
    if (ctx->options.use_file && !failed(ctx))
        ctx->options.use_file(ctx->options.user, path, is_output);
    return !failed(ctx);
}

const char *temporary_name(output_file *file, int attempt) {
    return arena_format(&file->arena, "%.*s.fxq-%lld-%d.tmp", folder_length(file->path), file->path,
                        (long long)process_id(), attempt);
}

bool output_open(fxq_context *ctx, const char *path, output_file *file) {
    *file = (output_file){.arena = {.ctx = ctx}};
    if (failed(ctx) || !check_given(ctx, path, "a path") || !file_announce(ctx, path, true))
        return false;
    file->path = arena_string(&file->arena, path);
    file->buffer = arena_alloc(&file->arena, BUFFER_BYTES, 1);
    if (!file->path || failed(ctx))
        return false;
    file->descriptor = system_open_output(file);
    file->is_open = file->descriptor >= 0;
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

/* Some file systems tell of a full disk only when it is flushed or closed. */
static void flush_to_disk(output_file *file) {
    if (!file->is_open)
        return;
    write_through(file, file->buffer, file->buffered);
    if (!failed(file->arena.ctx) && file->is_staged && !system_flush(file->descriptor))
        file_error(file->arena.ctx, "write");
}

static void name_and_close(output_file *file) {
    fxq_context *ctx = file->arena.ctx;
    if (!file->is_open)
        return;
    if (!failed(ctx) && file->is_staged && !system_keep_staged(file))
        file_error(ctx, "write");
    if (!system_close(file->descriptor))
        file_error(ctx, "write");
    file->is_open = false;
}

static void set_old_aside(output_file *file) {
    if (!file->temporary_path || failed(file->arena.ctx))
        return;
    const char *aside =
        arena_format(&file->arena, "%s.%lld.old", file->path, (long long)process_id());
    if (aside && system_rename(file->path, aside))
        file->aside_path = aside;
    else if (!system_lacked_file())
        file_error(file->arena.ctx, "replace the file");
}

static void put_in_place(output_file *file) {
    if (!file->temporary_path || failed(file->arena.ctx))
        return;
    file->is_in_place =
        system_rename(file->temporary_path, file->path) || file_error(file->arena.ctx, "write");
}

/* Deletes the old file, or after an error the new one. */
static void settle(output_file *file) {
    bool undo = failed(file->arena.ctx);
    if (undo && file->temporary_path)
        system_remove(file->is_in_place ? file->path : file->temporary_path);
    if (file->aside_path && undo)
        system_rename(file->aside_path, file->path);
    else if (file->aside_path)
        system_remove(file->aside_path);
    arena_free(&file->arena);
}

/* No call renames several files at once. So the last leaves first and comes back last, and old and
 * new are never found together. */
static void replace_all(output_file *files, size_t count) {
    size_t renamed = 0;
    for (size_t i = 0; i < count; i++) {
        name_and_close(&files[i]);
        renamed += files[i].is_staged;
    }
    for (size_t i = count; renamed > 1 && i > 0; i--)
        set_old_aside(&files[i - 1]);
    for (size_t i = 0; i < count; i++)
        put_in_place(&files[i]);
    for (size_t i = 0; i < count; i++)
        settle(&files[i]);
}

void output_close_all(output_file *files, size_t count) {
    for (size_t i = 0; i < count; i++)
        flush_to_disk(&files[i]);
    system_finish_outputs(replace_all, files, count);
}

void output_close(output_file *file) {
    output_close_all(file, 1);
}

bool output_check(fxq_context *ctx, const char *path) {
    bool is_writable = false;
    if (system_is_stream(path, &is_writable))
        return is_writable || file_error(ctx, "write");
    output_file file;
    if (output_open(ctx, path, &file))
        system_close(file.descriptor);
    if (file.temporary_path)
        system_remove(file.temporary_path);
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
