#include "io/packed.h"

#include "base/arith.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    TAIL_BYTES = 65 << 10, /* in which an archive's end record can lie */
    MOST_END_RECORDS = 8,  /* an array's elements may look like one by chance */
};

/* libzip reads the whole directory again for each end record that it finds. */
static bool check_end_records(fxq_context *ctx, const char *tail, size_t count) {
    static const char mark[] = "PK\5\6";
    int found = 0;
    for (size_t at = 0; at + strlen(mark) <= count; at++)
        found += memcmp(tail + at, mark, strlen(mark)) == 0;
    return found <= MOST_END_RECORDS ||
           FAIL(ctx, FXQ_ERROR_FORMAT, "the archive is damaged (it has %d end records)", found);
}

static bool check_tail(const input_file *file) {
    size_t count = (size_t)min64((int64_t)file->size, TAIL_BYTES);
    char *tail = mem_alloc(file->ctx, count, 1);
    if (tail && input_read(file, file->size - count, tail, count))
        check_end_records(file->ctx, tail, count);
    mem_free(file->ctx, tail);
    return !failed(file->ctx);
}

/* Takes over the source, which may be NULL, and the error. */
static zip_t *open_source(fxq_context *ctx, zip_source_t *source, zip_error_t *error,
                          const char *what) {
    zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, error) : NULL;
    if (!zip) {
        error_set(ctx, FXQ_ERROR_FORMAT, "the %s is cut off or damaged (%s)", what,
                  zip_error_strerror(error));
        zip_source_free(source);
    }
    zip_error_fini(error);
    return zip;
}

zip_t *open_zip(const input_file *file, const char *what) {
    int descriptor = check_tail(file) ? fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0) : -1;
    FILE *stream = descriptor >= 0 ? fdopen(descriptor, "rb") : NULL;
    if (!stream) {
        file_error(file->ctx, "open");
        if (descriptor >= 0)
            close(descriptor);
        return NULL;
    }
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_filep_create(stream, 0, -1, &error);
    if (!source)
        fclose(stream);
    return open_source(file->ctx, source, &error, what);
}

zip_t *open_zip_in_memory(fxq_context *ctx, const char *bytes, size_t size, const char *what) {
    size_t count = (size_t)min64((int64_t)size, TAIL_BYTES);
    if (!check_end_records(ctx, bytes + size - count, count))
        return NULL;
    zip_error_t error;
    zip_error_init(&error);
    return open_source(ctx, zip_source_buffer_create(bytes, size, 0, &error), &error, what);
}
