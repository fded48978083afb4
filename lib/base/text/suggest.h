/* Finding the valid name that is nearest to a mistyped one. */
#ifndef FXQ_BASE_TEXT_SUGGEST_H
#define FXQ_BASE_TEXT_SUGGEST_H

#include <stdint.h>

/* Start one as `suggestion s = {typed}`, and offer it every valid name. */
typedef struct suggestion {
    const char *typed;
    const char *nearest; /* NULL until a name has been offered */
    int64_t distance;
} suggestion;

/* Makes `valid` the nearest name if it is fewer edits from the typed one than any before it. */
void suggest(suggestion *s, const char *valid);

#endif
