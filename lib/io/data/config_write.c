/* Settings as YAML. libyaml's emitter cannot write comments, which carry the sources. */
#include "base/map.h"
#include "base/os/file.h"
#include "base/text/text.h"

#include <fxq/config.h>
#include <string.h>

enum { COMMENT_COLUMN = 36 };
/* YAML allows a key 1024 characters without a "?", and escapes make a byte up to four. */
enum { LONGEST_SIMPLE_KEY = 250 };

static bool may_be_plain(const char *value) {
    for (const char *c = value; *c; c++)
        if (!is_word_char(*c) && *c != '/' &&
            (!strchr(".-+", *c) || (c == value && !is_digit(c[1]))))
            return false;
    return *value && !same_but_for_case(value, "null");
}

/* The character here, if YAML forbids it or takes it for a line break, and otherwise 0. */
static unsigned needs_escape(const unsigned char *c) {
    unsigned code = *c < 0x80 ? *c : *c == 0xc2 && c[1] >= 0x80 ? c[1] : ' ';
    if ((*c & 0xf0) == 0xe0 && (c[1] & 0xc0) == 0x80 && (c[2] & 0xc0) == 0x80)
        code = (*c & 0x0fU) << 12 | (c[1] & 0x3fU) << 6 | (c[2] & 0x3fU);
    bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
    return is_control || code == 0x2028 || code == 0x2029 || code >= 0xfffe ? code : 0;
}

static void add_scalar(text *t, const char *value) {
    if (may_be_plain(value)) {
        text_add(t, value);
        return;
    }
    text_add(t, "\"");
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        unsigned code = needs_escape(c);
        if (code)
            text_format(t, code > 0xff ? "\\u%04x" : "\\x%02x", code);
        else
            text_format(t, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        c += (code >= 0x80) + (code > 0xff);
    }
    text_add(t, "\"");
}

static void add_line(text *t, const fxq_setting *s, bool is_nested) {
    size_t start = t->length;
    text_add(t, !is_nested ? "" : s->key ? "  " : "  - ");
    if (s->key || !is_nested) {
        bool is_long = s->key && strlen(s->key) > LONGEST_SIMPLE_KEY;
        text_add(t, is_long ? "? " : "");
        add_scalar(t, s->key ? s->key : s->name);
        text_add(t, is_long ? "\n  : " : ": ");
    }
    if (s->value)
        add_scalar(t, s->value);
    else
        text_add(t, "null");
    size_t width = t->length - start;
    if (s->source) {
        text_format(t, "%*s # ", width < COMMENT_COLUMN ? (int)(COMMENT_COLUMN - width) : 0, "");
        text_add_escaped(t, s->source);
    }
    text_add(t, "\n");
}

/* Writes the first setting, with all the others of its name. */
static void add_option(text *t, const fxq_setting *settings, int count) {
    int same = 0;
    for (int i = 0; i < count; i++)
        same += strcmp(settings[i].name, settings->name) == 0;
    bool is_nested = same > 1 || settings->key;
    if (is_nested) {
        add_scalar(t, settings->name);
        text_add(t, ":\n");
    }
    for (int i = 0; i < count; i++)
        if (strcmp(settings[i].name, settings->name) == 0)
            add_line(t, &settings[i], is_nested);
}

char *fxq_config_text(fxq_context *ctx, const fxq_setting *settings, int count) {
    if (failed(ctx) || (count > 0 && !check_given(ctx, settings, "settings")))
        return NULL;
    for (int i = 0; i < count; i++)
        if (!check_given(ctx, settings[i].name, "a setting's name"))
            return NULL;
    arena a = {.ctx = ctx};
    map written = {0};
    text t = {.ctx = ctx};
    text_add(&t, "");
    for (int i = 0; i < count; i++) {
        map_entry *entry = map_insert(&written, &a, settings[i].name);
        if (entry && !entry->number++)
            add_option(&t, settings + i, count - i);
    }
    arena_free(&a);
    return text_finish(&t);
}

fxq_status fxq_config_save(fxq_context *ctx, const char *path, const fxq_setting *settings,
                           int count) {
    char *yaml = fxq_config_text(ctx, settings, count);
    if (yaml) {
        file_save(ctx, path, yaml, strlen(yaml));
        mem_free(ctx, yaml);
    }
    return status_of(ctx);
}
