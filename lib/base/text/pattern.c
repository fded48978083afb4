/* A pattern becomes a list of steps, and a search follows every way through them at once
 * (Thompson's construction). Jumps are relative, so a repeat can copy its steps. */
#include "base/text/pattern.h"

#include "base/text/text.h"

#include <string.h>

/* Only counted repeats make more than three steps of one byte. */
enum { MOST_DEPTH = 100, MOST_COPIED_STEPS = 1 << 16, NO_LIMIT = -1 };

typedef struct step {
    enum { TAKE, ANCHOR, JUMP, FORK } kind; /* a fork both jumps and goes on */
    int value;                              /* the distance, or the anchor's letter */
    uint8_t taken[32];                      /* a bit for each byte */
} step;

struct text_pattern {
    VEC(step) steps;
    /* A search's own memory. Each has one more item, for the end. */
    bool *is_live, *is_next;
    int *waiting;
};

typedef struct parser {
    arena *arena;
    text_pattern *out;
    const char *source, *at;
    size_t most_steps;
} parser;

/* Each is pairs of a first and a last byte. */
#define DIGITS "09"
#define SPACES "\t\r  "
#define WORD "09AZ__az"
static const struct {
    const char *name, *ranges;
} classes[] = {
    {"\\d", DIGITS},         {"\\s", SPACES},           {"\\w", WORD},
    {"[:alnum:]", "09AZaz"}, {"[:alpha:]", "AZaz"},     {"[:blank:]", "\t\t  "},
    {"[:digit:]", DIGITS},   {"[:graph:]", "!~"},       {"[:lower:]", "az"},
    {"[:print:]", " ~"},     {"[:punct:]", "!/:@[`{~"}, {"[:space:]", SPACES},
    {"[:upper:]", "AZ"},     {"[:xdigit:]", "09AFaf"},  {"[:cntrl:]", "\x01\x1f\x7f\x7f"},
};

static bool refuse(const parser *p, const char *reason) {
    return FAIL(p->arena->ctx, FXQ_ERROR_INVALID, "'%.200s' is not a regular expression: %s",
                p->source, reason);
}

static bool skip(parser *p, const char *word) {
    const bool is_there = strncmp(p->at, word, strlen(word)) == 0;
    p->at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool add(parser *p, step s) {
    if (p->out->steps.count == p->most_steps)
        return refuse(p, "it repeats too much");
    return VEC_PUSH(p->arena, &p->out->steps, s);
}

static int next_index(const parser *p) {
    return (int)p->out->steps.count;
}

static void take_range(step *s, uint8_t first, uint8_t last) {
    for (int c = first; c <= last; c++)
        s->taken[c / 8] |= 1 << c % 8;
}

static void take_ranges(step *s, const char *ranges) {
    for (; *ranges; ranges += 2)
        take_range(s, (uint8_t)ranges[0], (uint8_t)ranges[1]);
}

static step inverse(step s) {
    for (size_t i = 0; i < sizeof s.taken; i++)
        s.taken[i] ^= UINT8_MAX;
    return s;
}

static bool takes(const step *s, char c) {
    return s->taken[(uint8_t)c / 8] >> (uint8_t)c % 8 & 1;
}

static bool read_class(parser *p, step *s) {
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (skip(p, classes[i].name)) {
            take_ranges(s, classes[i].ranges);
            return true;
        }
    }
    return false;
}

/* One byte in brackets, which may also be spelled [.c.] or [=c=]. */
static uint8_t read_member(parser *p) {
    const char *at = p->at;
    if (*at != '[' || !at[1] || !strchr(".=:", at[1]))
        return (uint8_t)*p->at++;
    if (at[1] == ':' || !at[2] || at[3] != at[1] || at[4] != ']')
        return refuse(p, "there is no such class");
    p->at += strlen("[.c.]");
    return (uint8_t)at[2];
}

static bool read_brackets(parser *p) {
    step s = {TAKE};
    const bool is_inverse = skip(p, "^");
    do {
        if (!*p->at)
            return refuse(p, "a [ is not closed");
        if (read_class(p, &s))
            continue;
        const uint8_t first = read_member(p);
        const bool is_range = *p->at == '-' && p->at[1] && p->at[1] != ']' && skip(p, "-");
        const uint8_t last = is_range ? read_member(p) : first;
        if (last < first)
            return refuse(p, "a range runs backwards");
        take_range(&s, first, last);
    } while (!failed(p->arena->ctx) && !skip(p, "]"));
    return !failed(p->arena->ctx) && add(p, is_inverse ? inverse(s) : s);
}

static bool add_byte(parser *p, char c) {
    step s = {TAKE};
    take_range(&s, (uint8_t)c, (uint8_t)c);
    return add(p, s);
}

static bool read_escape(parser *p) {
    const char c = *p->at++;
    if (!c)
        return refuse(p, "it ends with a backslash");
    if (is_digit(c) && c != '0')
        return refuse(p, "it refers back to a group");
    if (strchr("bB<>", c))
        return add(p, (step){ANCHOR, c});
    if (!strchr("dswDSW", c))
        return add_byte(p, c);
    step s = {TAKE};
    take_ranges(&s, strchr("dD", c) ? DIGITS : strchr("sS", c) ? SPACES : WORD);
    return add(p, c < 'a' ? inverse(s) : s);
}

static bool read_choices(parser *p, int depth);

static bool read_atom(parser *p, int depth) {
    if (skip(p, "(?:") || skip(p, "("))
        return read_choices(p, depth + 1) && (skip(p, ")") || refuse(p, "a ( is not closed"));
    const char c = *p->at++;
    if (strchr("*+?{", c))
        return refuse(p, "there is nothing to repeat");
    if (c == '^' || c == '$' || c == '.')
        return add(p, c == '.' ? inverse((step){TAKE}) : (step){ANCHOR, c});
    return c == '[' ? read_brackets(p) : c == '\\' ? read_escape(p) : add_byte(p, c);
}

/* Each copy of the steps from `start` on gets one in front, which passes over it if it may be left
 * out. */
static bool repeat(parser *p, int start, int least, int most) {
    const int length = next_index(p) - start;
    if (!add(p, (step){0}))
        return false;
    step *first = p->out->steps.at + start;
    memmove(first + 1, first, (size_t)length * sizeof *first);
    *first = least ? (step){JUMP, 1} : (step){most ? FORK : JUMP, length + 1};
    bool is_added = true;
    for (int copy = 1; copy < (most == NO_LIMIT ? least : most) && is_added; copy++) {
        is_added = add(p, copy < least ? (step){JUMP, 1} : (step){FORK, length + 1});
        for (int i = 1; i <= length && is_added; i++)
            is_added = add(p, p->out->steps.at[start + i]);
    }
    return is_added && (most != NO_LIMIT || add(p, (step){FORK, -length}));
}

static int read_count(parser *p, int fallback) {
    int count = is_digit(*p->at) ? 0 : fallback;
    for (; is_digit(*p->at); p->at++)
        count = count > MOST_COPIED_STEPS ? count : count * 10 + (*p->at - '0');
    return count;
}

static bool read_repeat(parser *p, int start) {
    /* Whether a repeat is lazy does not change whether there is a match. */
    if (skip(p, "*?") || skip(p, "*"))
        return repeat(p, start, 0, NO_LIMIT);
    if (skip(p, "+?") || skip(p, "+"))
        return repeat(p, start, 1, NO_LIMIT);
    if (skip(p, "?"))
        return repeat(p, start, 0, 1);
    const bool is_empty = skip(p, "{") && *p->at == '}';
    const int least = read_count(p, 0);
    const int most = skip(p, ",") ? read_count(p, NO_LIMIT) : least;
    if (is_empty || !skip(p, "}") || (most != NO_LIMIT && most < least))
        return refuse(p, "expected {N}, {N,} or {N,M}, with N at most M");
    return repeat(p, start, least, most);
}

static bool read_sequence(parser *p, int depth) {
    while (*p->at && *p->at != '|' && (*p->at != ')' || !depth)) {
        const int start = next_index(p);
        if (!read_atom(p, depth))
            return false;
        for (int level = depth; *p->at && strchr("*+?{", *p->at); level++)
            if (level > MOST_DEPTH ? !refuse(p, "it is nested too deeply") : !read_repeat(p, start))
                return false;
    }
    return true;
}

/* Each choice starts with a fork to the next, and ends with a jump to the next one's end. */
static bool read_choices(parser *p, int depth) {
    if (depth > MOST_DEPTH)
        return refuse(p, "it is nested too deeply");
    for (int leaving = -1;;) {
        const int start = next_index(p);
        if (!add(p, (step){JUMP, 1}) || !read_sequence(p, depth))
            return false;
        if (leaving >= 0)
            p->out->steps.at[leaving].value = next_index(p) - leaving;
        if (!skip(p, "|"))
            return true;
        leaving = next_index(p);
        if (!add(p, (step){JUMP}))
            return false;
        p->out->steps.at[start] = (step){FORK, next_index(p) - start};
    }
}

text_pattern *pattern_compile(arena *a, const char *source) {
    parser p = {a, ARENA_NEW(a, text_pattern, 1), source, source,
                3 * strlen(source) + MOST_COPIED_STEPS};
    if (failed(a->ctx) || !read_choices(&p, 0))
        return NULL;
    const size_t count = p.out->steps.count + 1;
    p.out->is_live = ARENA_NEW(a, bool, count);
    p.out->is_next = ARENA_NEW(a, bool, count);
    p.out->waiting = ARENA_NEW(a, int, count);
    return failed(a->ctx) ? NULL : p.out;
}

static bool anchor_holds(int letter, const char *string, const char *at) {
    if (letter == '^' || letter == '$')
        return letter == '^' ? at == string : !*at;
    step word = {TAKE};
    take_ranges(&word, WORD);
    const bool before = at > string && takes(&word, at[-1]);
    const bool after = takes(&word, *at);
    return letter == '<'   ? !before && after
           : letter == '>' ? before && !after
                           : (before != after) == (letter == 'b');
}

/* Follows the live steps as far as they go without a byte, and marks those that follow this one. */
static void advance(text_pattern *p, const char *string, const char *at) {
    const int end = (int)p->steps.count;
    int waiting = 0;
    for (int i = 0; i <= end; i++) {
        p->is_live[i] = p->is_next[i];
        p->is_next[i] = false;
        if (p->is_live[i] && i < end)
            p->waiting[waiting++] = i;
    }
    while (waiting) {
        const int i = p->waiting[--waiting];
        const step *s = &p->steps.at[i];
        p->is_next[i + 1] = s->kind == TAKE && takes(s, *at);
        const bool goes_on =
            s->kind == FORK || (s->kind == ANCHOR && anchor_holds(s->value, string, at));
        const int targets[] = {goes_on ? i + 1 : i, s->kind >= JUMP ? i + s->value : i};
        for (const int *to = targets; to < targets + COUNT_OF(targets); to++) {
            if (!p->is_live[*to] && *to < end)
                p->waiting[waiting++] = *to;
            p->is_live[*to] = true;
        }
    }
}

bool pattern_finds(text_pattern *p, const char *string, bool only_at_start) {
    memset(p->is_next, 0, p->steps.count + 1);
    for (const char *at = string;; at++) {
        p->is_next[0] = at == string || !only_at_start;
        advance(p, string, at);
        if (p->is_live[p->steps.count] || !*at)
            return p->is_live[p->steps.count];
    }
}
