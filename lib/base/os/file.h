/* Writing that replaces a file at once or not at all, and what it shares with input.h. Messages
 * leave the path to the caller's error_prefix(). */
#ifndef FXQ_BASE_OS_FILE_H
#define FXQ_BASE_OS_FILE_H

#include "base/arena.h"

#include <stdio.h>

/* With its last slash; 0 if the path has none. */
int folder_length(const char *path);
/* Reports the system's last error, as in "cannot read: Permission denied", and is false. */
bool file_error(fxq_context *ctx, const char *verb);

/* Tells the host that the file is about to be used. False if it refuses. */
bool file_announce(fxq_context *ctx, const char *path, bool is_output);

/* False for file_error() to report. A closed pipe or a limit on file sizes raises no signal. */
bool write_fully(int descriptor, const void *bytes, size_t count);

/* A zeroed one may be closed. */
typedef struct output_file {
    arena arena;
    int descriptor;
    bool is_open, is_in_place;
    bool is_staged;    /* the bytes go to a file of our own, which replaces the target at the end */
    bool is_transient; /* that file would vanish if it were closed now */
    unsigned held_signals; /* a bit for each signal that closing must unblock */
    char *buffer;
    size_t buffered;
    const char *path, *temporary_path, *aside_path;
} output_file;

/* Always follow with output_close(), which keeps the file only if the context has no error. */
bool output_open(fxq_context *ctx, const char *path, output_file *file);
void output_write(output_file *file, const void *bytes, size_t count);
void output_close(output_file *file);
/* For files that are right only together: all replace old ones, or none does. The last must be the
 * one without which the others are of no use. */
void output_close_all(output_file *files, size_t count);

/* Whether output_open() would succeed. It leaves no trace, and does not open a pipe. */
bool output_check(fxq_context *ctx, const char *path);

/* All three in one, with the path in any message. */
void file_save(fxq_context *ctx, const char *path, const void *bytes, size_t count);

#endif
