#include "ir/op/field.h"

#include <math.h>
#include <string.h>

const char *const flag_words[] = {"false", "true", NULL};

static const struct {
    fxq_literal_kind literal;
    bool symbolic;
    const char *description;
} kinds[] = {
    [FIELD_INT] = {FXQ_LITERAL_INT, false, "a constant integer"},
    [FIELD_DIM] = {FXQ_LITERAL_INT, true, "a size"},
    [FIELD_AXIS] = {FXQ_LITERAL_INT, false, "an axis"},
    [FIELD_INTS] = {FXQ_LITERAL_INTS, false, "a list of up to 8 constant integers"},
    [FIELD_DIMS] = {FXQ_LITERAL_INTS, true, "a list of up to 8 sizes"},
    [FIELD_AXES] = {FXQ_LITERAL_INTS, false, "a list of up to 8 axes"},
    [FIELD_FLOAT] = {FXQ_LITERAL_FLOAT, false, "a number"},
    [FIELD_WORD] = {FXQ_LITERAL_WORD, false, "one of"},
    [FIELD_TEXT] = {FXQ_LITERAL_WORD, false, "a string of up to 319 bytes"},
};

static void *member(const field *f, const void *attrs) {
    return (char *)attrs + f->offset;
}

const field *field_find(const field *fields, const char *name) {
    EACH_FIELD(f, fields) {
        if (strcmp(f->name, name) == 0)
            return f;
    }
    return NULL;
}

fxq_literal_kind field_literal_kind(const field *f) {
    return kinds[f->kind].literal;
}

fxq_dim *field_ints(const field *f, void *attrs, int *count) {
    if (field_literal_kind(f) == FXQ_LITERAL_INTS) {
        int_list *list = member(f, attrs);
        *count = list->count;
        return list->at;
    }
    *count = field_literal_kind(f) == FXQ_LITERAL_INT;
    return *count ? member(f, attrs) : NULL;
}

fxq_literal field_get(const field *f, const void *attrs) {
    fxq_literal value = {.name = f->name, .kind = field_literal_kind(f)};
    const fxq_dim *ints = field_ints(f, (void *)attrs, &value.count);
    for (int i = 0; i < value.count; i++)
        value.ints[i] = ints[i];
    if (f->kind == FIELD_FLOAT)
        value.real = *(const float *)member(f, attrs);
    if (f->kind == FIELD_WORD)
        value.word = f->words[*(const int *)member(f, attrs)];
    if (f->kind == FIELD_TEXT)
        value.word = member(f, attrs);
    return value;
}

static bool set_ints(const dim_table *dims, const field *f, void *attrs, const fxq_literal *value) {
    int count = value->kind == FXQ_LITERAL_INT ? 1 : value->count;
    if (value->kind != field_literal_kind(f) || count < 0 || count > FXQ_MAX_RANK)
        return false;
    if (value->kind == FXQ_LITERAL_INTS)
        ((int_list *)member(f, attrs))->count = count;
    fxq_dim *ints = field_ints(f, attrs, &count);
    for (int i = 0; i < count; i++) {
        ints[i] = value->ints[i];
        if (kinds[f->kind].symbolic ? !dim_check(dims, ints[i]) : !dim_is_constant(ints[i]))
            return false;
    }
    return true;
}

static bool set_word(const field *f, void *attrs, const fxq_literal *value) {
    const char *word = value->kind == FXQ_LITERAL_WORD ? value->word : NULL;
    if (value->kind == FXQ_LITERAL_INT && f->words == flag_words)
        word = flag_words[value->ints[0] != 0];
    for (int i = 0; word && f->words[i]; i++) {
        if (strcmp(f->words[i], word) == 0) {
            *(int *)member(f, attrs) = i;
            return true;
        }
    }
    return false;
}

static bool set_text(const field *f, void *attrs, const fxq_literal *value) {
    bool fits =
        value->kind == FXQ_LITERAL_WORD && value->word && strlen(value->word) < FIELD_TEXT_BYTES;
    if (fits)
        memmove(member(f, attrs), value->word, strlen(value->word) + 1);
    return fits;
}

static bool set_float(const field *f, void *attrs, const fxq_literal *value) {
    bool is_integer = value->kind == FXQ_LITERAL_INT && dim_is_constant(value->ints[0]);
    *(float *)member(f, attrs) = is_integer ? (float)value->ints[0] : (float)value->real;
    return is_integer || value->kind == FXQ_LITERAL_FLOAT;
}

bool field_set(const dim_table *dims, const field *f, void *attrs, const fxq_literal *value) {
    if (f->kind == FIELD_WORD    ? set_word(f, attrs, value)
        : f->kind == FIELD_TEXT  ? set_text(f, attrs, value)
        : f->kind == FIELD_FLOAT ? set_float(f, attrs, value)
                                 : set_ints(dims, f, attrs, value))
        return true;
    text choices = {.ctx = dims->arena->ctx};
    for (int i = 0; f->words && f->words[i]; i++)
        text_add_item(&choices, f->words[i]);
    error_set(choices.ctx, FXQ_ERROR_INVALID, "`%s` must be %s%s%s", f->name,
              kinds[f->kind].description, f->words ? " " : "", text_string(&choices));
    text_free(&choices);
    return false;
}

static void set_default(const field *f, void *attrs) {
    if (f->kind == FIELD_FLOAT)
        *(float *)member(f, attrs) = (float)f->fallback;
    else if (f->kind == FIELD_WORD)
        *(int *)member(f, attrs) = (int)f->fallback;
    else if (f->kind == FIELD_TEXT)
        memset(member(f, attrs), 0, FIELD_TEXT_BYTES);
    else if (field_literal_kind(f) == FXQ_LITERAL_INT)
        *(int64_t *)member(f, attrs) = (int64_t)f->fallback;
    else
        *(int_list *)member(f, attrs) = (int_list){0};
}

void fields_set_defaults(const field *fields, void *attrs) {
    EACH_FIELD(f, fields) {
        set_default(f, attrs);
    }
}

bool field_is_default(const field *f, const void *attrs) {
    const void *value = member(f, attrs);
    if (f->kind == FIELD_FLOAT)
        return *(const float *)value == (float)f->fallback &&
               !signbit(*(const float *)value) == !signbit(f->fallback);
    if (f->kind == FIELD_WORD)
        return *(const int *)value == (int)f->fallback;
    if (f->kind == FIELD_TEXT)
        return *(const char *)value == '\0';
    return field_literal_kind(f) == FXQ_LITERAL_INT
               ? *(const int64_t *)value == (int64_t)f->fallback
               : ((const int_list *)value)->count == 0;
}

bool literals_equal(const fxq_literal *a, const fxq_literal *b) {
    if (a->kind != b->kind)
        return false;
    if (a->kind == FXQ_LITERAL_WORD)
        return a->word && b->word && strcmp(a->word, b->word) == 0;
    if (a->kind == FXQ_LITERAL_FLOAT)
        return a->real == b->real || (isnan(a->real) && isnan(b->real));
    return a->count == b->count &&
           memcmp(a->ints, b->ints, (size_t)a->count * sizeof(fxq_dim)) == 0;
}

void literal_print(text *out, const dim_table *dims, const fxq_literal *value) {
    if (value->kind == FXQ_LITERAL_WORD) {
        bool is_plain = *value->word && !value->word[word_length(value->word)];
        (is_plain ? text_add : text_add_quoted)(out, value->word);
    } else if (value->kind == FXQ_LITERAL_FLOAT) {
        text_add_real(out, (float)value->real, true);
    } else if (value->kind == FXQ_LITERAL_INT) {
        dim_print(out, dims, value->ints[0]);
    } else {
        text_add(out, "[");
        for (int i = 0; i < value->count; i++) {
            text_add(out, i ? ", " : "");
            dim_print(out, dims, value->ints[i]);
        }
        text_add(out, "]");
    }
}
