/* Regular expressions on bytes: POSIX's extended syntax, and the pieces of Python's that patterns
 * for modules use. Not every C library has them, and those that do differ. */
#ifndef FXQ_BASE_TEXT_PATTERN_H
#define FXQ_BASE_TEXT_PATTERN_H

#include "base/arena.h"

typedef struct text_pattern text_pattern;

/* NULL after an error. */
text_pattern *pattern_compile(arena *a, const char *source);
/* The time grows with the product of the two lengths. */
bool pattern_finds(text_pattern *p, const char *string, bool only_at_start);

#endif
