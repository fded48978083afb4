/* What file.c and input.c need of the system. Paths are UTF-8. After a failure, file_error() tells
 * the reason. */
#ifndef FXQ_BASE_OS_FILES_H
#define FXQ_BASE_OS_FILES_H

#include "base/os/input.h"

/* Gives a descriptor or -1, and does not wait for a pipe's writer. */
int system_open_input(const char *path);
bool system_status(int descriptor, file_status *status);
/* Gives the number of bytes read, or -1. */
int64_t system_read_at(int descriptor, uint64_t offset, void *bytes, size_t count);
bool system_flush(int descriptor);
bool system_close(int descriptor);

/* Replaces `to` at once. */
bool system_rename(const char *from, const char *to);
void system_remove(const char *path);
/* Whether the last failure was that there is no such file. */
bool system_lacked_file(void);

/* Whether the path is a pipe or a device, which this does not open. */
bool system_is_stream(const char *path, bool *is_writable);
/* Moves the file's path on to what it links to, and gives a descriptor or -1. Unless that is a
 * stream, it is a new file beside the target, with its permissions, and `is_staged` is set. */
int system_open_output(output_file *file);
/* Makes a staged file outlast its descriptor, under its `temporary_path`. */
bool system_keep_staged(output_file *file);
/* Signals that can wait do so until `finish` has returned, as do those that opening held back. */
void system_finish_outputs(void (*finish)(output_file *files, size_t count), output_file *files,
                           size_t count);

/* Beside the target, since renaming does not cross file systems. */
const char *temporary_name(output_file *file, int attempt);
enum { MOST_TEMPORARY_NAMES = 1000 };

#endif
