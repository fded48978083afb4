/* An op's literal arguments live in a struct of its own, described by a table of fields. The table
 * drives defaults, printing, parsing, comparing, matching and binding. */
#ifndef FXQ_IR_OP_FIELD_H
#define FXQ_IR_OP_FIELD_H

#include "ir/sizes/dim.h"

typedef struct int_list {
    int count;
    fxq_dim at[FXQ_MAX_RANK];
} int_list;

/* With the NUL. */
enum { FIELD_TEXT_BYTES = 320 };

typedef enum field_kind {
    FIELD_INT,   /* int64_t */
    FIELD_DIM,   /* int64_t; may be symbolic */
    FIELD_AXIS,  /* int64_t; an axis of the first argument, made non-negative on creation */
    FIELD_INTS,  /* an int_list of the first kind... */
    FIELD_DIMS,  /* ...of the second... */
    FIELD_AXES,  /* ...and of the third */
    FIELD_FLOAT, /* float */
    FIELD_WORD,  /* int: an index into `words` */
    FIELD_TEXT,  /* char[FIELD_TEXT_BYTES]; empty by default */
} field_kind;

typedef struct field {
    const char *name;
    field_kind kind;
    uint32_t offset;
    double fallback; /* the default; lists default to empty */
    const char *const *words;
} field;

extern const char *const flag_words[];

#define FIELD(kind, type, member, fallback) \
    { #member, FIELD_##kind, offsetof(type, member), (fallback), NULL }
#define WORD_FIELD(type, member, words, fallback) \
    { #member, FIELD_WORD, offsetof(type, member), (fallback), (words) }
#define FLAG_FIELD(type, member) WORD_FIELD(type, member, flag_words, false)

#define EACH_FIELD(f, fields) for (const field *f = (fields); (f) && (f)->name; (f)++)

/* Room for any op's struct. */
typedef struct attrs_buffer {
    int64_t words[64];
} attrs_buffer;

const field *field_find(const field *fields, const char *name);
fxq_literal_kind field_literal_kind(const field *f);

/* The integers that a field holds, in place; their count is 0 for other fields. */
fxq_dim *field_ints(const field *f, void *attrs, int *count);

fxq_literal field_get(const field *f, const void *attrs);
/* An integer is accepted for a float or a flag. */
bool field_set(const dim_table *dims, const field *f, void *attrs, const fxq_literal *value);
bool field_is_default(const field *f, const void *attrs);
void fields_set_defaults(const field *fields, void *attrs);

bool literals_equal(const fxq_literal *a, const fxq_literal *b);
void literal_print(text *out, const dim_table *dims, const fxq_literal *value);

#endif
