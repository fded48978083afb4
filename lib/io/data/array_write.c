/* Writing .npy and .npz files. The same arrays always give the same bytes. */
#include "base/os/file.h"
#include "base/text/text.h"
#include "io/data/npy.h"

#include <fxq/io.h>
#include <time.h>
#include <unistd.h>
#include <zip.h>

static void write_npy(fxq_context *ctx, const char *path, const fxq_tensor *array) {
    char header[NPY_HEADER_BYTES];
    output_file file;
    output_open(ctx, path, &file);
    output_write(&file, header, npy_format(header, array));
    output_write(&file, array->data, tensor_bytes(array));
    output_close(&file);
}

static bool add_entry(zip_t *zip, arena *a, const char *name, const fxq_tensor *array) {
    char *header = arena_alloc(a, NPY_HEADER_BYTES, 1);
    const char *entry_name = arena_format(a, "%s.npy", name);
    if (!header || !entry_name)
        return false;
    zip_buffer_fragment_t parts[] = {{(uint8_t *)header, npy_format(header, array)},
                                     {array->data, tensor_bytes(array)}};
    zip_source_t *source = zip_source_buffer_fragment(zip, parts, parts[1].length ? 2 : 1, 0);
    int64_t index = source ? zip_file_add(zip, entry_name, source, ZIP_FL_ENC_GUESS) : -1;
    if (index < 0)
        zip_source_free(source);
    /* Zip times are local, so a fixed local time is the same everywhere. */
    struct tm epoch = {.tm_year = 80, .tm_mday = 2, .tm_isdst = -1};
    return index >= 0 && zip_set_file_compression(zip, (uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_mtime(zip, (uint64_t)index, mktime(&epoch), 0) == 0;
}

/* An empty file, into which libzip writes the archive. */
typedef struct sink {
    fxq_context *ctx;
    int descriptor;
    zip_error_t error;
} sink;

static int64_t checked(sink *s, int64_t result) {
    if (result < 0) {
        file_error(s->ctx, "write");
        zip_error_set(&s->error, ZIP_ER_WRITE, 0);
    }
    return result;
}

static zip_int64_t serve_sink(void *user, void *data, zip_uint64_t length,
                              zip_source_cmd_t command) {
    sink *s = user;
    const zip_source_args_seek_t *seek = data;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&s->error, data, length);
    case ZIP_SOURCE_WRITE:
        return checked(s, write_fully(s->descriptor, data, length) ? (int64_t)length : -1);
    case ZIP_SOURCE_SEEK_WRITE:
        return checked(s, lseek(s->descriptor, seek->offset, seek->whence) < 0 ? -1 : 0);
    case ZIP_SOURCE_TELL_WRITE:
        return checked(s, lseek(s->descriptor, 0, SEEK_CUR));
    default: /* there is nothing to read, and the caller commits or rolls back */
        return 0;
    }
}

static void write_archive(sink s, const char *const *names, const fxq_tensor *arrays, int count) {
    arena a = {.ctx = s.ctx};
    zip_source_t *archive = zip_source_function_create(serve_sink, &s, NULL);
    zip_t *zip = archive ? zip_open_from_source(archive, ZIP_TRUNCATE, NULL) : NULL;
    bool ok = zip != NULL;
    for (int i = 0; ok && i < count; i++)
        ok = add_entry(zip, &a, names[i], &arrays[i]);
    if (!ok || zip_close(zip) != 0) {
        error_set(s.ctx, FXQ_ERROR_IO, "cannot write: %s",
                  zip ? zip_strerror(zip) : "out of memory");
        zip_discard(zip);
    }
    if (!zip)
        zip_source_free(archive);
    arena_free(&a);
}

static void copy_out(int descriptor, output_file *file) {
    char block[1 << 14];
    ssize_t count = 0;
    for (off_t at = 0;
         !failed(file->arena.ctx) && (count = pread(descriptor, block, sizeof block, at)) > 0;
         at += count)
        output_write(file, block, (size_t)count);
    if (count < 0)
        file_error(file->arena.ctx, "read the temporary copy");
}

/* libzip goes back to fill in each entry's checksum, so for a pipe it needs a temporary file. */
static void write_npz(fxq_context *ctx, const char *path, const char *const *names,
                      const fxq_tensor *arrays, int count) {
    output_file file;
    FILE *copy = output_open(ctx, path, &file) && !file.is_staged ? tmpfile() : NULL;
    if (!copy && !file.is_staged)
        file_error(ctx, "make a temporary copy");
    if (!failed(ctx))
        write_archive((sink){ctx, copy ? fileno(copy) : file.descriptor}, names, arrays, count);
    if (copy) {
        copy_out(fileno(copy), &file);
        fclose(copy);
    }
    output_close(&file);
}

fxq_status fxq_save_arrays(fxq_context *ctx, const char *path, const char *const *names,
                           const fxq_tensor *arrays, int count) {
    if (failed(ctx) || !check_given(ctx, path, "a path"))
        return status_of(ctx);
    bool single = has_extension(path, ".npy");
    if (!arrays || count < 1 || (single && count > 1))
        error_set(ctx, FXQ_ERROR_INVALID, "%s, but there are %d",
                  single ? "an .npy file holds one array" : "expected arrays", arrays ? count : 0);
    for (int i = 0; arrays && i < count && !failed(ctx); i++) {
        if (tensor_check(ctx, &arrays[i]) && tensor_bytes(&arrays[i]))
            check_given(ctx, arrays[i].data, "data");
        if (!single)
            check_given(ctx, names ? names[i] : NULL, "names");
    }
    if (arrays && !failed(ctx) && single)
        write_npy(ctx, path, arrays);
    else if (arrays && names && !failed(ctx))
        write_npz(ctx, path, names, arrays, count);
    error_prefix(ctx, "%s", path);
    return status_of(ctx);
}
