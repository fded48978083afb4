#include "pass/pipeline.h"

typedef struct reader {
    arena *arena;
    const pass *const *builtin;
    int depth;
    VEC(const pass *) order; /* every pass and named pipeline, as they will first run */
} reader;

enum { MOST_DEPTH = 32, MOST_STAGES = 10000 };

#define REJECT(r, ...) error_set((r)->arena->ctx, FXQ_ERROR_INVALID, __VA_ARGS__)

size_t pass_word_length(const char *at) {
    size_t length = 0;
    while (is_word_char(at[length]) || at[length] == '-' || at[length] == '.')
        length++;
    return length;
}

const char *pass_read_word(lexer *l, const char *what) {
    size_t length = lex_peek(l) ? pass_word_length(l->at) : 0;
    const char *word =
        length || lex_unexpected(l, what) ? arena_substring(l->arena, l->at, length) : NULL;
    l->at += length;
    return word ? word : "";
}

static bool is_listed(const char *list, const char *name) {
    for (const char *at = list ? list : ""; *at;) {
        size_t length = pass_word_length(at);
        if (length == strlen(name) && strncmp(at, name, length) == 0)
            return true;
        at += length ? length : 1;
    }
    return false;
}

static const fxq_pass_args *read_options(lexer *l, const fxq_pass_args *outer) {
    const fxq_pass_args *args = outer;
    for (int i = 0; lex_more(l, i, ")"); i++) {
        fxq_pass_args one = {pass_read_word(l, "an option"), "true", args};
        if (lex_accept(l, "="))
            one.value = lex_peek(l) == '"' ? lex_string(l) : pass_read_word(l, "a value");
        const fxq_pass_args *copy = arena_copy(l->arena, &one, sizeof one);
        args = copy ? copy : args;
    }
    return args;
}

static const pass *find(reader *r, const char *name) {
    fxq_context *ctx = r->arena->ctx;
    const pass *found = pass_find(ctx, r->builtin, name);
    text names = {.ctx = ctx};
    for (size_t i = 0; !found && pass_at(ctx, r->builtin, i); i++)
        text_add_item(&names, pass_at(ctx, r->builtin, i)->name);
    if (!found)
        REJECT(r, "there is no pass '%s'; the passes are %s", name, text_string(&names));
    text_free(&names);
    return found;
}

static stage *read_list(reader *r, lexer *l, const fxq_pass_args *args);

static stage *expand(reader *r, const pass *p, const fxq_pass_args *args) {
    stage *s = ARENA_NEW(r->arena, stage, 1);
    if (r->order.count == MOST_STAGES)
        REJECT(r, "a pipeline has at most %d passes", MOST_STAGES);
    if (!s || failed(r->arena->ctx) || !VEC_PUSH(r->arena, &r->order, p))
        return NULL;
    *s = (stage){p, .args = args};
    stage **end = &s->first;
    for (const pass *const *step = p->steps;
         step && *step && (*end = expand(r, *step, args)) != NULL; step++)
        end = &(*end)->next;
    if (p->def.pipeline) {
        lexer inner = {r->arena, p->def.pipeline, p->def.pipeline};
        s->first = read_list(r, &inner, args);
        if (lex_peek(&inner))
            lex_unexpected(&inner, "',' or the end of the pipeline");
    }
    return s;
}

static void add_options(text *names, const pass *p) {
    if (p->def.options)
        text_add_item(names, p->def.options);
    if (p->list_options)
        p->list_options(names);
}

/* Each option must mean something to the pass at `first` in the order, or to one of the passes
 * after it, which are those that it expands to. */
static void check_options(reader *r, size_t first, const fxq_pass_args *args,
                          const fxq_pass_args *outer) {
    text names = {.ctx = r->arena->ctx};
    for (size_t i = first; args != outer && i < r->order.count; i++)
        add_options(&names, r->order.at[i]);
    while (args != outer && is_listed(text_string(&names), args->option))
        args = args->next;
    if (args != outer) {
        text_clear(&names);
        add_options(&names, r->order.at[first]);
        REJECT(r, "%s has no option '%s'%s%s", r->order.at[first]->name, args->option,
               names.length ? "; it has " : "", text_string(&names));
    }
    text_free(&names);
}

static stage *read_stage(reader *r, lexer *l, const fxq_pass_args *outer) {
    const char *name = pass_read_word(l, "a pass");
    if (strcmp(name, "repeat") == 0 && lex_expect(l, "(")) {
        stage repeat = {.first = read_list(r, l, outer)};
        return lex_expect(l, ")") ? arena_copy(r->arena, &repeat, sizeof repeat) : NULL;
    }
    const pass *p = find(r, name);
    const fxq_pass_args *args = lex_accept(l, "(") ? read_options(l, outer) : outer;
    size_t first = r->order.count;
    stage *s = p ? expand(r, p, args) : NULL;
    if (s)
        check_options(r, first, args, outer);
    return s;
}

static stage *read_list(reader *r, lexer *l, const fxq_pass_args *args) {
    stage *first = NULL;
    if (++r->depth > MOST_DEPTH)
        REJECT(r, "a pipeline contains itself, or is nested more than %d deep", MOST_DEPTH);
    for (stage **end = &first;
         lex_ok(l) && (*end = read_stage(r, l, args)) != NULL && lex_accept(l, ",");)
        end = &(*end)->next;
    r->depth--;
    return first;
}

/* A constraint is between the first runs of its two passes. */
static void check_order(reader *r) {
    size_t distinct = 0;
    for (size_t i = 0; i < r->order.count; i++) {
        const pass *later = r->order.at[i];
        size_t seen = 0;
        while (seen < distinct && r->order.at[seen] != later)
            seen++;
        for (size_t k = 0; seen == distinct && k < distinct; k++) {
            const pass *earlier = r->order.at[k];
            if (is_listed(earlier->def.after, later->name) ||
                is_listed(later->def.before, earlier->name))
                REJECT(r, "%s must run before %s", later->name, earlier->name);
        }
        if (seen == distinct)
            r->order.at[distinct++] = later;
    }
}

const stage *pipeline_parse(arena *a, const char *pipeline, const pass *const *builtin) {
    reader r = {a, builtin};
    lexer l = {a, pipeline, pipeline};
    const stage *first = read_list(&r, &l, NULL);
    if (lex_peek(&l))
        lex_unexpected(&l, "',' or the end of the pipeline");
    check_order(&r);
    return lex_ok(&l) ? first : NULL;
}

const char *fxq_pass_arg(const fxq_pass_args *args, const char *option) {
    while (args && strcmp(args->option, option) != 0)
        args = args->next;
    return args ? args->value : NULL;
}

bool pass_keeps(const fxq_pass_args *args, const fxq_op *op) {
    return is_listed(fxq_pass_arg(args, "keep"), op->name);
}
