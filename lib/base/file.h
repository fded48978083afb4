/* Whole-file reading, and writing that replaces a file at once or not at all. Messages leave the
 * path to the caller's error_prefix(). */
#ifndef FXQ_BASE_FILE_H
#define FXQ_BASE_FILE_H

#include "base/arena.h"

#include <stdio.h>

typedef struct mapped_file {
    const uint8_t *bytes;
    size_t size;
} mapped_file;

/* An empty file is an error. */
bool file_map(fxq_context *ctx, const char *path, mapped_file *file);
void file_unmap(mapped_file *file);

/* Reports errno, as in "cannot read: Permission denied", and is false. */
bool file_error(fxq_context *ctx, const char *verb);

typedef struct output_file {
    arena arena;
    FILE *stream;
    const char *path, *temporary_path;
} output_file;

/* Always follow with output_close(), which keeps the file only if the context has no error. */
bool output_open(fxq_context *ctx, const char *path, output_file *file);
void output_write(output_file *file, const void *bytes, size_t count);
void output_close(output_file *file);

/* All three in one, with the path in any message. */
void file_save(fxq_context *ctx, const char *path, const void *bytes, size_t count);

#endif
