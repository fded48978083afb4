#include "io/packed.h"

#include <string.h>

/* An array's elements may look like one by chance. */
enum { MOST_END_RECORDS = 8 };

bool check_zip_tail(fxq_context *ctx, const uint8_t *bytes, size_t count) {
    static const char mark[] = "PK\5\6";
    int found = 0;
    for (size_t at = count > ZIP_TAIL_BYTES ? count - ZIP_TAIL_BYTES : 0;
         at + strlen(mark) <= count; at++)
        found += memcmp(bytes + at, mark, strlen(mark)) == 0;
    return found <= MOST_END_RECORDS ||
           FAIL(ctx, FXQ_ERROR_FORMAT, "the archive is damaged (it has %d end records)", found);
}
