#include "ir/names.h"

#include "base/text/text.h"

#include <stdlib.h>
#include <string.h>

/* Python's keywords and builtins and a few more, so that a dump's names are valid in Python. In
 * strcmp() order. */
/* clang-format off */
static const char *const reserved[] = {
    "ArithmeticError", "AssertionError", "AttributeError", "BaseException", "BaseExceptionGroup",
    "BlockingIOError", "BrokenPipeError", "BufferError", "BytesWarning", "ChildProcessError",
    "ConnectionAbortedError", "ConnectionError", "ConnectionRefusedError", "ConnectionResetError",
    "DeprecationWarning", "EOFError", "Ellipsis", "EncodingWarning", "EnvironmentError",
    "Exception", "ExceptionGroup", "False", "FileExistsError", "FileNotFoundError",
    "FloatingPointError", "FutureWarning", "GeneratorExit", "IOError", "ImportError",
    "ImportWarning", "IndentationError", "IndexError", "InterruptedError", "IsADirectoryError",
    "KeyError", "KeyboardInterrupt", "LookupError", "MemoryError", "ModuleNotFoundError",
    "NameError", "NoneType", "NotADirectoryError", "NotImplemented", "NotImplementedError",
    "OSError", "OverflowError", "PendingDeprecationWarning", "PermissionError",
    "ProcessLookupError", "RecursionError", "ReferenceError", "ResourceWarning", "RuntimeError",
    "RuntimeWarning", "StopAsyncIteration", "StopIteration", "SyntaxError", "SyntaxWarning",
    "SystemError", "SystemExit", "TabError", "TimeoutError", "True", "TypeError",
    "UnboundLocalError", "UnicodeDecodeError", "UnicodeEncodeError", "UnicodeError",
    "UnicodeTranslateError", "UnicodeWarning", "UserWarning", "ValueError", "Warning",
    "ZeroDivisionError", "__build_class__", "__debug__", "__doc__", "__import__", "__loader__",
    "__name__", "__package__", "__spec__", "abs", "aiter", "all", "and", "anext", "any", "as",
    "ascii", "assert", "async", "await", "bin", "bool", "break", "breakpoint", "bytearray", "bytes",
    "callable", "chr", "class", "classmethod", "compile", "complex", "continue", "copyright",
    "credits", "def", "del", "delattr", "device", "dict", "dir", "divmod", "elif", "else",
    "enumerate", "eval", "except", "exec", "exit", "filter", "finally", "float", "for", "format",
    "from", "frozenset", "fx_pytree", "getattr", "global", "globals", "hasattr", "hash", "help",
    "hex", "id", "if", "import", "in", "inf", "input", "int", "is", "isinstance", "issubclass",
    "iter", "lambda", "len", "license", "list", "locals", "map", "max", "memoryview", "min", "nan",
    "next", "nonlocal", "not", "object", "oct", "open", "or", "ord", "pass", "pow", "print",
    "property", "pytree", "quit", "raise", "range", "repr", "return", "reversed", "round", "set",
    "setattr", "slice", "sorted", "staticmethod", "str", "sum", "super", "torch", "try", "tuple",
    "type", "vars", "while", "with", "yield", "zip",
};
/* clang-format on */

static int compare_word(const void *word, const void *entry) {
    return strcmp(word, *(const char *const *)entry);
}

static bool is_reserved(const char *name) {
    return !is_digit(name[strlen(name) - 1]) &&
           bsearch(name, reserved, COUNT_OF(reserved), sizeof *reserved, compare_word) != NULL;
}

size_t name_passed_length(const char *name) {
    size_t length = strnlen(name, MOST_PASSED_BYTES);
    while (length > MOST_PASSED_BYTES - 3 && (name[length] & 0xc0) == 0x80)
        length--;
    return length;
}

static const char *passed_on(arena *a, const char *name) {
    size_t length = name ? name_passed_length(name) : 0;
    return name && name[length] ? arena_substring(a, name, length) : name;
}

char *name_clean(arena *a, const char *name) {
    if (!*name)
        return arena_string(a, "_unnamed");
    char *clean = arena_alloc(a, strlen(name) + 2, 1);
    char *end = clean;
    if (clean && is_digit(*name))
        *end++ = '_';
    for (const char *c = name; clean && *c; c++) {
        if (is_word_char(*c))
            *end++ = *c;
        else if (c == name || is_word_char(c[-1]))
            *end++ = '_';
    }
    return clean;
}

char *name_from_target(arena *a, const char *target) {
    size_t length = strlen(target);
    if (length >= 4 && strncmp(target, "__", 2) == 0 && strcmp(target + length - 2, "__") == 0) {
        target += 2;
        length -= 4;
    }
    char *name = arena_alloc(a, 2 * length + 1, 1);
    char *end = name;
    for (size_t i = 0; name && i < length; i++) {
        bool upper = target[i] >= 'A' && target[i] <= 'Z';
        if (upper && i > 0 && target[i - 1] >= 'a' && target[i - 1] <= 'z')
            *end++ = '_';
        *end++ = (char)(upper ? target[i] - 'A' + 'a' : target[i]);
    }
    return name;
}

/* A name in two parts. The suffix is a decimal number of any length. */
typedef struct numbered {
    const char *base;
    int base_length;
    const char *suffix; /* NULL if there is none */
} numbered;

static numbered split_suffix(const char *name, size_t shortest_base) {
    size_t length = strlen(name);
    size_t start = length;
    while (start > 0 && is_digit(name[start - 1]))
        start--;
    if (start < length && start > shortest_base && name[start - 1] == '_')
        return (numbered){name, (int)start - 1, name + start};
    return (numbered){name, (int)length, NULL};
}

/* Returns "base_N" with N one more than before, and points the suffix at it. */
static const char *advance(arena *a, numbered *name) {
    const char *digits = name->suffix ? name->suffix + strspn(name->suffix, "0") : "";
    size_t count = strlen(digits);
    size_t carry = strspn(digits, "9") == count;
    char *next = arena_alloc(a, (size_t)name->base_length + carry + count + 2, 1);
    if (!next)
        return NULL;
    char *suffix = (char *)memcpy(next, name->base, (size_t)name->base_length) + name->base_length;
    *suffix++ = '_';
    *suffix = '0';
    memcpy(suffix + carry, digits, count + 1);
    char *digit = suffix + carry + count - 1;
    while (*digit == '9')
        *digit-- = '0';
    ++*digit;
    name->suffix = suffix;
    return next;
}

static const char *claim_if_free(name_set *names, arena *a, const char *name, void *owner) {
    map_entry *entry = name ? map_insert(&names->used, a, name) : NULL;
    if (!entry || entry->pointer)
        return NULL;
    entry->pointer = owner;
    return entry->key;
}

static const char *successor(arena *a, const char *name, size_t shortest_base) {
    numbered parts = split_suffix(name, shortest_base);
    return advance(a, &parts);
}

/* Walks the series from `name` to its first free member, then points each step straight at that. */
static const char *first_free(name_set *names, arena *a, const char *name, size_t shortest_base) {
    const char *end = name;
    while (end && map_pointer(&names->used, end)) {
        map_entry *step = map_insert(&names->skip, a, end);
        if (step && !step->pointer)
            step->pointer = (void *)successor(a, end, shortest_base);
        end = step ? step->pointer : NULL;
    }
    while (end && name != end) {
        map_entry *step = map_find(&names->skip, name);
        name = step->pointer;
        step->pointer = (void *)end;
    }
    return end;
}

const char *node_name_new(name_set *names, arena *a, const char *candidate, void *owner) {
    candidate = passed_on(a, candidate);
    const char *name =
        !candidate || is_identifier(candidate) ? candidate : name_clean(a, candidate);
    if (!name)
        return NULL;
    numbered parts = split_suffix(name, 1);
    if (!parts.suffix || map_pointer(&names->used, name)) {
        parts.suffix = map_pointer(&names->last, name);
        if (is_reserved(name) || map_pointer(&names->used, name)) {
            name = first_free(names, a, advance(a, &parts), 1);
            parts.suffix = name ? name + parts.base_length + 1 : NULL;
        }
    }
    name = claim_if_free(names, a, name, owner);
    if (!name || !parts.suffix)
        return name;
    const char *base = arena_substring(a, parts.base, (size_t)parts.base_length);
    map_entry *last = base ? map_insert(&names->last, a, base) : NULL;
    if (last && name[parts.base_length])
        last->pointer = (void *)(name + parts.base_length + 1);
    return name;
}

const char *node_name_keep(name_set *names, arena *a, const char *name, void *owner) {
    const char *kept = is_identifier(name) ? claim_if_free(names, a, name, owner) : NULL;
    return kept ? kept : node_name_new(names, a, name, owner);
}

const char *name_with_id(arena *a, const char *base, size_t id) {
    char digits[24];
    char *first = digits + sizeof digits;
    do
        *--first = (char)('0' + id % 10);
    while (id /= 10);
    *--first = '.';
    size_t length = name_passed_length(base);
    size_t added = (size_t)(digits + sizeof digits - first);
    char *name = arena_alloc(a, length + added + 1, 1);
    if (name)
        memcpy((char *)memcpy(name, base, length) + length, first, added);
    return name;
}

const char *path_find_free(name_set *names, arena *a, const char *path) {
    return first_free(names, a, passed_on(a, path), 0);
}

const char *path_take(name_set *names, arena *a, const char *path, void *owner) {
    const char *kept = claim_if_free(names, a, path, owner);
    return kept ? kept : claim_if_free(names, a, path_find_free(names, a, path), owner);
}

void path_give_up(name_set *names, const char *path) {
    map_find(&names->used, path)->pointer = NULL;
}
