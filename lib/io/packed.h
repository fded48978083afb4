/* What the readers of compressed files share. */
#ifndef FXQ_IO_PACKED_H
#define FXQ_IO_PACKED_H

#include "base/os/input.h"

#include <zip.h>

enum { BEST_DEFLATE_RATIO = 1032 };

/* For zip_discard(); NULL after an error. `what` is for the message, as in "archive". */
zip_t *open_zip(const input_file *file, const char *what);

#endif
