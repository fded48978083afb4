/* Reading files. Nothing is mapped, so another process that cuts a file short or writes into it can
 * neither kill this one nor change what has been read. Messages leave the path to the caller. */
#ifndef FXQ_BASE_OS_INPUT_H
#define FXQ_BASE_OS_INPUT_H

#include "base/os/file.h"

enum { INPUT_START_BYTES = 512 };

typedef struct file_status {
    enum { KIND_REGULAR, KIND_FOLDER, KIND_STREAM } kind;
    int64_t size, modified[2];
} file_status;

/* A zeroed one may be closed. */
typedef struct input_file {
    fxq_context *ctx;
    bool is_open;
    int descriptor;
    size_t size;
    file_status opened;
    uint8_t start[INPUT_START_BYTES]; /* the first bytes, and zeros past the file's end */
} input_file;

/* Refuses anything but a regular file without waiting, and also an empty file and the pointer that
 * Git LFS leaves in place of one. Always follow with input_close(). */
bool input_open(fxq_context *ctx, const char *path, input_file *file);
void input_close(input_file *file);
/* Both fail if the file has been written to since it was opened. */
bool input_read(const input_file *file, uint64_t offset, void *bytes, size_t count);
bool input_check_unchanged(const input_file *file);

/* Sets "expected WHAT, but ..." with what the file is instead, or else the `fallback`. False. */
bool input_refuse(const input_file *file, const char *what, const char *fallback);

typedef struct loaded_file {
    const uint8_t *bytes;
    size_t size;
    fxq_context *ctx;
} loaded_file;

/* The whole file in memory. Always follow with file_unload(). */
bool input_load(const input_file *file, loaded_file *whole);
bool file_load(fxq_context *ctx, const char *path, loaded_file *whole);
void file_unload(loaded_file *whole);

#endif
