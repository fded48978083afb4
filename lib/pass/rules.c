/* Sets of rules: from a table, from a caller, or from a file. */
#include "pass/rules.h"

#include "base/arith.h"
#include "base/os/float_mode.h"
#include "pass/pipeline.h"

enum { MOST_FILE_BYTES = 1 << 20 };

fxq_rules *fxq_rules_new(fxq_context *ctx) {
    fxq_rules *rules = failed(ctx) ? NULL : mem_zeroed(ctx, 1, sizeof *rules);
    if (rules)
        rules->arena.ctx = ctx;
    return rules;
}

void fxq_rules_free(fxq_rules *rules) {
    if (!rules)
        return;
    arena_free(&rules->arena);
    mem_free(rules->arena.ctx, rules);
}

static fxq_context *context_of(const fxq_rules *rules) {
    return rules ? rules->arena.ctx : NULL;
}

static uint64_t needed_ops(const term *t) {
    if (t->kind != TERM_CALL || t->optional)
        return 0;
    uint64_t bits = op_bit(t->op);
    for (int i = 0; i < t->arg_count; i++)
        bits |= needed_ops(t->args[i]);
    return bits;
}

static void keep(fxq_rules *rules, compiled_rule compiled) {
    if (!compiled.pattern.before || failed(rules->arena.ctx))
        return;
    compiled.op_bits = needed_ops(compiled.pattern.before);
    if (VEC_PUSH(&rules->arena, &rules->list, compiled))
        rules->root_bits |= op_bit(compiled.pattern.before->op);
}

static void add(fxq_rules *rules, rule r, bool if_types_fit) {
    arena *a = &rules->arena;
    compiled_rule compiled = {r, .if_types_fit = if_types_fit};
    compiled.rule.name = arena_string(a, r.name);
    if (!r.pattern || !r.replacement == !r.build)
        error_set(a->ctx, FXQ_ERROR_INVALID,
                  "it needs a pattern, and either a replacement or `build`");
    else
        pattern_read_whole(&compiled.pattern, a, r.pattern, false);
    if (r.replacement && !failed(a->ctx))
        pattern_read_whole(&compiled.pattern, a, r.replacement, true);
    keep(rules, compiled);
    error_prefix(a->ctx, "rule '%s'", r.name);
}

fxq_status fxq_rules_add(fxq_rules *rules, const fxq_rule_def *def) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_rule_def own;
    if (!failed(context_of(rules)) && options_read(rules->arena.ctx, &own, sizeof own, def) &&
        check_not_newer(rules->arena.ctx, !(own.flags & ~(uint64_t)FXQ_RULE_IF_TYPES_FIT)))
        add(rules,
            (rule){own.name ? own.name : "", own.pattern, own.replacement, own.when, own.build,
                   own.user},
            own.flags & FXQ_RULE_IF_TYPES_FIT);
    return status_of(context_of(rules));
}

fxq_status fxq_rules_add_guard(fxq_rules *rules, const char *name,
                               bool (*guard)(const fxq_match *m), void *user) {
    map_entry *entry =
        failed(context_of(rules)) ? NULL : map_insert(&rules->guards, &rules->arena, name);
    if (entry)
        entry->pointer =
            arena_copy(&rules->arena, &(rule){.when = guard, .user = user}, sizeof(rule));
    return status_of(context_of(rules));
}

static void read_guard(const fxq_rules *rules, lexer *l, rule *r) {
    const char *name = lex_word(l);
    const rule *guard = map_pointer(&rules->guards, name);
    if (!guard) {
        error_set(rules->arena.ctx, FXQ_ERROR_FORMAT, "there is no guard '%s'", name);
        return;
    }
    r->when = guard->when;
    r->user = guard->user;
}

static void read_rule(fxq_rules *rules, lexer *l) {
    compiled_rule compiled = {{pass_read_word(l, "a rule's name")}};
    lex_expect(l, ":");
    pattern_read(&compiled.pattern, l, false);
    lex_expect(l, "->");
    compiled.if_types_fit = lex_accept(l, "?");
    pattern_read(&compiled.pattern, l, true);
    if (lex_peek(l) && pass_word_length(l->at) == strlen("when") && lex_accept(l, "when"))
        read_guard(rules, l, &compiled.rule);
    keep(rules, compiled);
}

fxq_status fxq_rules_load(fxq_rules *rules, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = context_of(rules);
    if (failed(ctx) || !check_given(ctx, path, "a path"))
        return status_of(ctx);
    input_file input;
    if (input_open(ctx, path, &input) && input.size > MOST_FILE_BYTES)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED, "expected at most %d MiB of rules",
                  MOST_FILE_BYTES >> 20);
    else if (!failed(ctx) &&
             memchr(input.start, 0, (size_t)min64((int64_t)input.size, sizeof input.start)))
        input_refuse(&input, "UTF-8 text", ", but the file holds a NUL byte");
    loaded_file file;
    input_load(&input, &file);
    input_close(&input);
    const char *source = failed(ctx) ? NULL : lex_source(&rules->arena, file.bytes, file.size);
    file_unload(&file);
    size_t before = rules->list.count;
    if (source) {
        lexer l = {&rules->arena, source, source};
        while (lex_peek(&l))
            read_rule(rules, &l);
        lex_locate_error(&l, l.at);
    }
    rules->list.count = failed(ctx) ? before : rules->list.count;
    error_prefix(ctx, "%s", path);
    return ctx->status;
}

void rewrite(fxq_graph *g, const rule *table) {
    fxq_rules rules = {{.ctx = g->ctx}};
    for (; table->name && !failed(g->ctx); table++)
        add(&rules, *table, true);
    fxq_rewrite(g, &rules);
    arena_free(&rules.arena);
}
