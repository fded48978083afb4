/* The values of options: checking them, choosing between sources, and reading them back. */
#include "cli.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>

enum { MOST_VALUES = 1 << 16 };

#define BLANKS " \t"

static char folded(char c) {
    return (char)(c == '_' ? '-' : tolower((unsigned char)c));
}

/* The choice that `value` names, ignoring case and taking '_' for '-'. NULL if there is none. */
static const char *find_choice(job *j, const char *choices, const char *value) {
    for (const char *at = choices; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        size_t same = 0;
        while (same < length && folded(at[same]) == folded(value[same]))
            same++;
        if (same == length && !value[same])
            return formatted(j, "%.*s", (int)length, at);
        at += length;
    }
    return NULL;
}

/* As in "--threads" or "fxq.yaml:3: threads". */
static const char *subject(job *j, const option_value *v) {
    return v->origin < FROM_SECTION ? v->setting.source
                                    : formatted(j, "%s: %s", v->setting.source, v->row->name);
}

static const char *checked_switch(job *j, const option_value *v) {
    if (find_choice(j, "true, yes, on, y, t, 1", v->setting.value))
        return "true";
    if (!find_choice(j, "false, no, off, n, f, 0", v->setting.value))
        misuse(j, "%s must be true or false, not '%s'", subject(j, v), v->setting.value);
    return "false";
}

static const char *checked_number(job *j, const option_value *v) {
    const option *row = v->row;
    char *end = NULL;
    double number = strtod(v->setting.value, &end);
    bool whole = row->step == 1;
    if (end[strspn(end, BLANKS)] || end == v->setting.value ||
        !(number >= row->least && number <= row->most) || (whole && number != floor(number)))
        misuse(j, "%s must be a %snumber from %.15g to %.15g, not '%s'", subject(j, v),
               whole ? "whole " : "", row->least, row->most, v->setting.value);
    return formatted(j, "%.15g", number);
}

/* Checks the value, and gives its canonical spelling, such as "true" for "Yes". */
static const char *checked(job *j, const option_value *v) {
    const char *value = v->setting.value;
    if (v->row->kind == SWITCH)
        return checked_switch(j, v);
    if (!*value)
        misuse(j, "%s needs a value", subject(j, v));
    if (v->row->least < v->row->most)
        return checked_number(j, v);
    bool is_path = v->row->is_read && strpbrk(value, "./");
    const char *choice =
        v->row->choices && !is_path ? find_choice(j, v->row->choices, value) : value;
    if (!choice)
        misuse(j, "%s cannot be '%s'; choose from %s%s", subject(j, v), value, v->row->choices,
               v->row->is_read ? ", or give a file's path" : "");
    return choice;
}

static option_value *value_at(const option_values *values, const char *place) {
    const json_t *index = json_object_get(values->places, place);
    return index ? &values->at[json_integer_value(index)] : NULL;
}

static void append(job *j, const option_value *v, const char *place) {
    option_values *values = &j->options;
    if (values->count == MOST_VALUES) {
        misuse(j, "%s: the options have over %d values", v->setting.source, MOST_VALUES);
        return;
    }
    option_value *grown = room_for_one_more(values->at, values->count, sizeof *grown);
    if (!grown) {
        fail(j, "out of memory");
        return;
    }
    values->at = grown;
    if (!value_at(values, place))
        json_object_set_new_nocheck(values->places, place, json_integer((json_int_t)values->count));
    grown[values->count++] = *v;
}

/* Records one item, unless a stronger source has set the option or, in a mapping, this key. */
static void keep(job *j, option_value v) {
    const option *row = v.row;
    v.setting.value = v.setting.value ? checked(j, &v) : NULL;
    const char *place = v.setting.key ? formatted(j, "%s=%s", row->name, v.setting.key) : row->name;
    const option_value *whole = value_at(&j->options, row->name);
    option_value *earlier = value_at(&j->options, place);
    if (!ok(j) || (whole && whole->origin < v.origin) || (earlier && earlier->origin < v.origin))
        return;
    if (!earlier || row->kind == LIST || row->kind == REPEATED)
        append(j, &v, place);
    else if (v.origin == FROM_FLAG)
        *earlier = v;
    else
        misuse(j, "%s takes one value, but has several", subject(j, &v));
}

static const char *trimmed(job *j, const char *start, size_t length) {
    for (; length && strchr(BLANKS, *start); length--)
        start++;
    while (length && strchr(BLANKS, start[length - 1]))
        length--;
    return formatted(j, "%.*s", (int)length, start);
}

/* As keep(), after splitting the KEY=VALUE of a mapping. */
static void keep_item(job *j, option_value v) {
    fxq_setting *s = &v.setting;
    if (v.row->kind == KEYED && !s->key && s->value) {
        size_t length = strcspn(s->value, "=");
        if (!length || !s->value[length]) {
            misuse(j, "%s must be %s, not '%s'", subject(j, &v), v.row->placeholder, s->value);
            return;
        }
        s->key = trimmed(j, s->value, length);
        s->value = trimmed(j, s->value + length + 1, strlen(s->value + length + 1));
    }
    keep(j, v);
}

void set_option(job *j, const option *row, origin from, fxq_setting setting) {
    option_value v = {row, from, setting};
    v.setting.name = row->name;
    if (setting.key && row->kind != KEYED)
        misuse(j, "%s cannot be a mapping", subject(j, &v));
    /* A variable cannot be repeated, so its items need a separator. */
    const char *separators = row->kind == LIST                                   ? ",\n"
                             : row->kind >= REPEATED && from == FROM_ENVIRONMENT ? ";\n"
                                                                                 : NULL;
    if (!separators || !setting.value) {
        keep_item(j, v);
        return;
    }
    const char *at = setting.value + strspn(setting.value, separators);
    do {
        size_t length = strcspn(at, separators);
        v.setting.value = trimmed(j, at, length);
        v.setting.value = *v.setting.value ? v.setting.value : NULL;
        keep_item(j, v);
        at += length + strspn(at + length, separators);
    } while (*at && ok(j));
}

static const option_value *first_value(const job *j, const char *name) {
    assert(is_option_name(name));
    for (size_t i = 0; i < j->options.count; i++) {
        const option_value *v = &j->options.at[i];
        if (v->setting.value && strcmp(v->row->name, name) == 0)
            return v->row->kind == SWITCH && strcmp(v->setting.value, "true") != 0 ? NULL : v;
    }
    return NULL;
}

const char *given(const job *j, const char *name) {
    const option_value *v = first_value(j, name);
    return v ? v->setting.value : NULL;
}

bool given_as_flag(const job *j, const char *name) {
    const option_value *v = first_value(j, name);
    return v && v->origin == FROM_FLAG;
}

double real_option(const job *j, const char *name) {
    const option *row = find_option(j->command, name);
    const char *value = given(j, name) ? given(j, name) : row ? row->fallback : NULL;
    return value ? strtod(value, NULL) : 0;
}

int number_option(const job *j, const char *name) {
    return (int)real_option(j, name);
}

const fxq_setting *group_settings(job *j, const option *group, int *count) {
    fxq_setting *settings = allocate(j, j->options.count, sizeof *settings);
    *count = 0;
    for (size_t i = 0; settings && i < j->options.count; i++) {
        const fxq_setting *s = &j->options.at[i].setting;
        for (const option *row = group; s->value && row->name; row++)
            if (strcmp(row->name, s->name) == 0)
                settings[(*count)++] = *s;
    }
    return settings;
}

void blame_option(job *j, const fxq_setting *setting) {
    const option_value *v = j->options.at;
    /* The setting is a copy, which shares its strings with the value that it came from. */
    while (v->setting.source != setting->source || v->setting.name != setting->name) {
        v++;
        assert(v < j->options.at + j->options.count);
    }
    char reason[MESSAGE_BYTES];
    snprintf(reason, sizeof reason, "%s", fxq_error_reason(j->ctx));
    fxq_error_clear(j->ctx);
    fail(j, "%s: %s", subject(j, v), reason);
}

const fxq_setting *option_settings(job *j, const char *name, int *count) {
    assert(is_option_name(name));
    return group_settings(j, (const option[]){{name}, {0}}, count);
}
