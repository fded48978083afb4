/* Reading the arrays of an .npy or .npz file piece by piece, so that memory does not depend on the
 * file's size. Messages leave the path to the caller. */
#ifndef FXQ_IO_DATA_ARRAY_FILE_H
#define FXQ_IO_DATA_ARRAY_FILE_H

#include "base/os/input.h"
#include "io/data/npy.h"

#include <zip.h>

typedef struct array {
    const char *name; /* empty in an .npy file */
    npy_header header;
    uint64_t stored_bytes, packed_bytes, header_bytes, position;
    zip_file_t *entry;
    int method; /* of compression, as libzip numbers them */
    /* A column-major array is read some indices of axis 0 at a time, from a file that can seek. */
    FILE *unpacked;
    char *window;
    int64_t window_first, window_rows, window_room;
} array;

typedef struct array_file {
    arena arena;
    input_file input;
    zip_t *zip;
    int64_t count;
    array *arrays;
} array_file;

/* Lists the arrays. Always follow with array_file_close(). */
bool array_file_open(fxq_context *ctx, const char *path, array_file *file);
void array_file_close(array_file *file);

bool array_read_header(array_file *file, array *a);
/* Before memory is taken for that many of its elements. */
bool array_check_part(const array_file *file, const array *a, int64_t count);
/* Reads `count` elements from element `first`, in row-major order: whole indices of axis 0,
 * and about the same number each time. Fastest in rising order. */
bool array_read(array_file *file, array *a, int64_t first, int64_t count, void *elements);

#endif
