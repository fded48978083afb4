/* Writing .npy and .npz files. The same arrays always give the same bytes. */
#include "base/file.h"
#include "base/text.h"
#include "io/data/npy.h"

#include <fxq/io.h>
#include <time.h>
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

static void copy_out(fxq_context *ctx, zip_source_t *archive, const char *path) {
    output_file file;
    char block[1 << 14];
    int64_t count = output_open(ctx, path, &file) ? zip_source_open(archive) : -1;
    while (count >= 0 && (count = zip_source_read(archive, block, sizeof block)) > 0)
        output_write(&file, block, (size_t)count);
    if (count < 0)
        error_set(ctx, FXQ_ERROR_IO, "cannot write: %s",
                  zip_error_strerror(zip_source_error(archive)));
    zip_source_close(archive);
    output_close(&file);
}

/* Built in memory, so that it reaches the disk in the same safe way as every other file. */
static void write_npz(fxq_context *ctx, const char *path, const char *const *names,
                      const fxq_tensor *arrays, int count) {
    arena a = {.ctx = ctx};
    zip_source_t *archive = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *zip = archive ? zip_open_from_source(archive, ZIP_TRUNCATE, NULL) : NULL;
    bool ok = zip != NULL;
    if (ok)
        zip_source_keep(archive);
    for (int i = 0; ok && i < count; i++)
        ok = add_entry(zip, &a, names[i], &arrays[i]);
    if (ok && zip_close(zip) == 0) {
        copy_out(ctx, archive, path);
    } else {
        error_set(ctx, FXQ_ERROR_IO, "cannot write: %s", zip ? zip_strerror(zip) : "out of memory");
        zip_discard(zip);
    }
    zip_source_free(archive);
    arena_free(&a);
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
    return ctx->status;
}
