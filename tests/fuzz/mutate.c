/* Changes that keep a file's syntax, so that they reach what lies behind its parser. */
#include "fuzz/fuzz.h"

#include "base/text/text.h"

#include <stdio.h>
#include <string.h>

enum { WORD_BYTES = 64 };

static uint64_t state;

void fuzz_seed(uint64_t value) {
    state = value * 0x9e3779b97f4a7c15U + 1;
}

size_t fuzz_below(size_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((state >> 32) * limit >> 32);
}

int64_t fuzz_integer(void) {
    static const int powers[] = {7, 8, 15, 16, 20, 30, 31, 32, 40, 44, 46, 61, 62, 63};
    if (fuzz_below(3))
        return (int64_t)fuzz_below(fuzz_below(4) ? 7 : 70) - 2;
    uint64_t edge = ((uint64_t)1 << powers[fuzz_below(COUNT_OF(powers))]) - fuzz_below(2);
    return (int64_t)(fuzz_below(4) ? edge : -edge);
}

size_t fuzz_splice(uint8_t *bytes, size_t size, size_t room, size_t at, size_t length,
                   const char *replacement) {
    size_t added = strlen(replacement);
    if (size - length + added > room)
        return size;
    memmove(bytes + at + added, bytes + at + length, size - at - length);
    for (size_t i = 0; replacement[i]; i++)
        bytes[at + i] = (uint8_t)replacement[i];
    return size - length + added;
}

/* Copies the word that starts here, and is 0 if none does. */
static size_t word_at(const uint8_t *bytes, size_t size, size_t at, char word[WORD_BYTES]) {
    size_t length = 0;
    if (at == 0 || !is_word_char((char)bytes[at - 1]))
        for (; at + length < size && length + 1 < WORD_BYTES; length++)
            if (!is_word_char(word[length] = (char)bytes[at + length]))
                break;
    word[length] = '\0';
    return length;
}

/* The place of a number or another word that follows `before`, or any character if that is 0. */
static size_t pick_word(const uint8_t *bytes, size_t size, bool number, uint8_t before,
                        char word[WORD_BYTES]) {
    for (size_t i = 0, start = fuzz_below(size); i < size; i++) {
        size_t at = (start + i) % size;
        if (at && (!before || bytes[at - 1] == before) && word_at(bytes, size, at, word) &&
            is_digit(*word) == number)
            return at;
    }
    return 0;
}

size_t mutate_words(uint8_t *bytes, size_t size, size_t room) {
    char old[WORD_BYTES];
    char new[WORD_BYTES] = "";
    char seen[WORD_BYTES];
    bool number = fuzz_below(3);
    size_t at = pick_word(bytes, size, number, 0, old);
    if (!at || (!number && !pick_word(bytes, size, false, bytes[at - 1], new)))
        return size;
    if (number)
        snprintf(new, sizeof new, "%lld", (long long)fuzz_integer());
    if (fuzz_below(3))
        return fuzz_splice(bytes, size, room, at, strlen(old), new);
    for (at = size; at--;)
        if (word_at(bytes, size, at, seen) && strcmp(seen, old) == 0)
            size = fuzz_splice(bytes, size, room, at, strlen(old), new);
    return size;
}
