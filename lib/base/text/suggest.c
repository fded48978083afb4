#include "base/text/suggest.h"

#include "base/arith.h"

#include <string.h>

enum { MOST_COMPARED = 128 };

/* Levenshtein's distance between the first MOST_COMPARED bytes of each. row[j] is the distance from
 * what has been read of `a` to the first j bytes of `b`. */
static int64_t edit_distance(const char *a, const char *b) {
    int64_t row[MOST_COMPARED + 1];
    int64_t length = (int64_t)strnlen(b, MOST_COMPARED);
    for (int64_t j = 0; j <= length; j++)
        row[j] = j;
    for (int64_t i = 0; i < MOST_COMPARED && a[i]; i++) {
        int64_t diagonal = row[0]++;
        for (int64_t j = 1; j <= length; j++) {
            int64_t best = min64(diagonal + (a[i] != b[j - 1]), min64(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[length];
}

void suggest(suggestion *s, const char *valid) {
    int64_t distance = edit_distance(s->typed, valid);
    if (*valid && (!s->nearest || distance < s->distance))
        *s = (suggestion){s->typed, valid, distance};
}
