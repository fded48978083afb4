/* Picking the carried declarations that a model's steps can reach. Each entry is followed on its
 * own, so a member that one kernel reads keeps no code alive for another. */
#include "emit/emitter.h"

const carried_entry *find_entry(const char *kind, const char *name) {
    for (const carried_entry *entry = carried.entries;
         entry < carried.entries + carried.entry_count; entry++) {
        const char *key = carried_string(entry->key);
        if (strncmp(key, kind, strlen(kind)) == 0 && strcmp(key + strlen(kind), name) == 0)
            return entry;
    }
    return NULL;
}

code_uses *call_entry(emitter *e, const carried_entry *entry) {
    code_uses **uses = &e->uses[entry - carried.entries];
    if (!*uses && (*uses = ARENA_NEW(&e->arena, code_uses, 1)))
        (*uses)->arena = &e->arena;
    return *uses;
}

static bool holds_at_first(const code_uses *u, const char *condition) {
    char group[32] = "";
    const size_t length = word_length(condition);
    memcpy(group, condition, length < sizeof group ? length : 0);
    return *condition != '.' && (!map_find(&u->keys, group) || map_find(&u->keys, condition));
}

/* One sweep over the pieces of the declarations that are `reached`, which is by link. True if it
 * has reached more. */
static bool reach_further(bool *reached, bool *has_piece) {
    bool has_grown = false;
    for (uint32_t i = carried.declaration_count; i-- > 0;) {
        const carried_declaration *d = &carried.declarations[i];
        for (uint32_t at = d->first_piece; reached[i] && at < d->first_piece + d->piece_count;) {
            const carried_piece *p = &carried.pieces[at];
            if (!reached[carried.declaration_count + p->condition]) {
                at += p->span;
                continue;
            }
            has_piece[at++] = true;
            for (uint32_t k = p->first_link; k < p->first_link + p->link_count; k++) {
                has_grown = has_grown || !reached[carried.links[k]];
                reached[carried.links[k]] = true;
            }
        }
    }
    return has_grown;
}

static bool select_entry(emitter *e, uint32_t index, bool *reached) {
    memset(reached, 0, carried.declaration_count * sizeof *reached);
    for (uint32_t i = 0; i < carried.condition_count; i++)
        reached[carried.declaration_count + i] =
            holds_at_first(e->uses[index], carried_string(carried.conditions[i]));
    reached[carried.entries[index].declaration] = reached[e->isa->declaration] = true;
    while (reach_further(reached, e->has_piece))
        continue;
    for (uint32_t i = 0; i < carried.declaration_count; i++) {
        const char *lacks = carried_string(carried.declarations[i].lacks);
        if (reached[i] && *lacks)
            return FAIL(e->ctx, FXQ_ERROR_UNSUPPORTED,
                        "the %s needs `%s`, which emitted code lacks",
                        carried_string(carried.entries[index].key), lacks);
        e->has_declaration[i] = e->has_declaration[i] || reached[i];
    }
    return true;
}

bool select_code(emitter *e) {
    bool *reached = ARENA_NEW(&e->arena, bool, carried.declaration_count + carried.condition_count);
    e->has_declaration = ARENA_NEW(&e->arena, bool, carried.declaration_count);
    e->has_piece = ARENA_NEW(&e->arena, bool, carried.piece_count);
    for (uint32_t i = 0; i < carried.entry_count && !failed(e->ctx); i++)
        if (e->uses[i])
            select_entry(e, i, reached);
    const carried_entry *check = find_entry("", "emitted_rounds_exactly");
    if (!failed(e->ctx) && e->has_declaration[carried.floats] && call_entry(e, check))
        select_entry(e, (uint32_t)(check - carried.entries), reached);
    return !failed(e->ctx);
}

void write_code(const emitter *e, output_file *file) {
    const char *path = "";
    for (uint32_t i = 0; i < carried.declaration_count; i++) {
        const carried_declaration *d = &carried.declarations[i];
        if (!e->has_declaration[i])
            continue;
        if (carried_string(d->path) != path && *(path = carried_string(d->path))) {
            write_string(file, "\n/* From ");
            write_string(file, path);
            write_string(file, " */\n");
        }
        for (uint32_t at = d->first_piece; at < d->first_piece + d->piece_count;) {
            write_string(file, e->has_piece[at] ? carried_string(carried.pieces[at].text) : "0");
            at += e->has_piece[at] ? 1 : carried.pieces[at].span;
        }
    }
}
