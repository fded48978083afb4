/* What the readers of compressed files share. */
#ifndef FXQ_IO_PACKED_H
#define FXQ_IO_PACKED_H

#include "base/context.h"

enum {
    BEST_DEFLATE_RATIO = 1032,
    ZIP_TAIL_BYTES = 65 << 10, /* in which an archive's end record can lie */
};

/* Before libzip, which reads the whole directory again for each end record that it finds. The
 * bytes are the archive's last. */
bool check_zip_tail(fxq_context *ctx, const uint8_t *bytes, size_t count);

#endif
