/* What the readers of compressed files share. */
#ifndef FXQ_IO_PACKED_H
#define FXQ_IO_PACKED_H

#include "base/os/input.h"

#include <zip.h>

enum { BEST_DEFLATE_RATIO = 1032 };

/* For zip_discard(); NULL after an error. `what` is for the message, as in "archive". */
zip_t *open_zip(const input_file *file, const char *what);
/* The same for bytes, which must last as long as the result. */
zip_t *open_zip_in_memory(fxq_context *ctx, const char *bytes, size_t size, const char *what);

#endif
