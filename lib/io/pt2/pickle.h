/* Reading a Python pickle as data. Where Python would import a name and call it, this only records
 * the name and the arguments.
 *
 * Time and memory are proportional to the pickle's size, and nothing recurses. Values may be shared
 * and may contain themselves, so a reader of the result must follow paths of a fixed depth. */
#ifndef FXQ_IO_PT2_PICKLE_H
#define FXQ_IO_PT2_PICKLE_H

#include "base/arena.h"

/* That of a tensor subclass takes about 1 kB. */
enum { MOST_PICKLE_BYTES = 1 << 16 };

typedef enum pickled_kind {
    PICKLED_NONE,
    PICKLED_INTEGER, /* also a bool */
    PICKLED_FLOAT,   /* whose value is not kept */
    PICKLED_STRING,
    PICKLED_NAME, /* of a class, function or constant, as in "torch.float32" */
    PICKLED_TUPLE,
    PICKLED_LIST,
    PICKLED_DICT,      /* keys and values, in turn */
    PICKLED_CALL,      /* a name, a tuple of arguments, and any states that were set */
    PICKLED_REFERENCE, /* one item, which describes something outside the pickle */
} pickled_kind;

typedef struct pickled {
    pickled_kind kind;
    int64_t integer;
    const char *text;
    VEC(struct pickled *) items;
} pickled;

/* Reads protocol 2, as torch.save() writes it. A name that is not in `known`, a list that ends with
 * NULL, is an error that quotes it. NULL after an error. */
const pickled *pickle_read(arena *a, const uint8_t *bytes, size_t size, const char *const *known);

/* These take NULL and values of other kinds, and then give NULL. */

static inline const pickled *pickled_as(const pickled *value, pickled_kind kind) {
    return value && value->kind == kind ? value : NULL;
}

static inline const pickled *pickled_item(const pickled *value, size_t index) {
    return value && index < value->items.count ? value->items.at[index] : NULL;
}

static inline const char *pickled_text(const pickled *value, pickled_kind kind) {
    return pickled_as(value, kind) ? value->text : NULL;
}

/* The tuple of arguments, if it is a call of that name. */
const pickled *pickled_arguments(const pickled *call, const char *name);

#endif
