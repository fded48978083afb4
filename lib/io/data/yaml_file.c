#include "io/data/yaml_file.h"

#include "base/map.h"
#include "base/os/c_locale.h"
#include "base/os/file.h"
#include "base/text/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_FILE_BYTES = 4 << 20,
    /* libyaml's time is quadratic in both. */
    MOST_DEPTH = 32,
    MOST_ANCHORS = 1000,
    MOST_NODES = 1 << 18,
    /* Each visit to a node costs this and its text's length. */
    VISIT_COST = 32,
    BUDGET = 16 << 20,
};

static void read_to_end(int descriptor, text *bytes) {
    char block[1 << 14];
    for (ssize_t count = 1; count && !failed(bytes->ctx);) {
        count = read(descriptor, block, sizeof block);
        if (count > 0)
            text_append(bytes, block, (size_t)count);
        if (count < 0 && errno != EINTR)
            file_error(bytes->ctx, "read");
        if (bytes->length > MOST_FILE_BYTES)
            error_set(bytes->ctx, FXQ_ERROR_FORMAT, "expected a configuration of at most %d MiB",
                      MOST_FILE_BYTES >> 20);
    }
    struct stat status;
    if (!bytes->length && fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode))
        error_set(bytes->ctx, FXQ_ERROR_IO, "nothing is written to the pipe");
}

/* It may be a pipe, but one that has no writer is not waited for. */
static bool read_whole(const yaml_file *file, text *bytes) {
    if (!file_announce(bytes->ctx, file->path, false))
        return false;
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0 || fcntl(descriptor, F_SETFL, 0) != 0)
        file_error(bytes->ctx, "open");
    else
        read_to_end(descriptor, bytes);
    if (descriptor >= 0)
        close(descriptor);
    error_prefix(bytes->ctx, "%s", file->path);
    return !failed(bytes->ctx);
}

static bool start_parser(const yaml_file *file, const text *bytes, yaml_parser_t *parser) {
    if (!yaml_parser_initialize(parser))
        return FAIL(file->arena->ctx, FXQ_ERROR_MEMORY, "out of memory");
    yaml_parser_set_input_string(parser, (const uint8_t *)text_string(bytes), bytes->length);
    return true;
}

static void report_syntax(const yaml_file *file, const text *bytes, const yaml_parser_t *parser) {
    size_t line = parser->problem_mark.line;
    /* A fault in the encoding comes with an offset alone. */
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += i < bytes->length && bytes->chars[i] == '\n';
    /* Neither of these shows in an editor. */
    const uint8_t *next = parser->buffer.pointer;
    const char *hint = next && *next == '\t' ? "; a tab stands where only spaces may"
                       : strstr(text_string(bytes), "\xc2\xa0")
                           ? "; the file has no-break spaces, which do not count as spaces"
                           : "";
    error_set(file->arena->ctx, FXQ_ERROR_FORMAT, "%s:%zu: this is not YAML: %s%s%s%s", file->path,
              line + 1, parser->problem ? parser->problem : "out of memory",
              parser->context ? " " : "", parser->context ? parser->context : "", hint);
}

/* libyaml compares each %TAG with all the others, and copies its prefix to each use, before it
 * gives any event. Other faults are left to check_limits(). */
static bool check_directives(const yaml_file *file, const text *bytes) {
    fxq_context *ctx = file->arena->ctx;
    yaml_parser_t parser;
    if (!start_parser(file, bytes, &parser))
        return false;
    yaml_token_t token;
    int depth = 0;
    for (bool ended = false; !ended && yaml_parser_scan(&parser, &token);) {
        yaml_token_type_t type = token.type;
        if (type == YAML_TAG_DIRECTIVE_TOKEN)
            error_set(ctx, FXQ_ERROR_UNSUPPORTED, "%s:%zu: %%TAG is not supported", file->path,
                      token.start_mark.line + 1);
        depth += type == YAML_FLOW_SEQUENCE_START_TOKEN || type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -= type == YAML_FLOW_SEQUENCE_END_TOKEN || type == YAML_FLOW_MAPPING_END_TOKEN;
        ended = failed(ctx) || type == YAML_STREAM_END_TOKEN || depth < 0 || depth > MOST_DEPTH;
        yaml_token_delete(&token);
    }
    yaml_parser_delete(&parser);
    return !failed(ctx);
}

typedef struct survey {
    int depth, anchors, nodes, documents;
} survey;

/* Says what is wrong, or gives NULL. */
static const char *count_event(survey *s, const yaml_event_t *e) {
    bool is_scalar = e->type == YAML_SCALAR_EVENT;
    bool opens = e->type == YAML_SEQUENCE_START_EVENT || e->type == YAML_MAPPING_START_EVENT;
    s->documents += s->depth == 0 && (opens || (is_scalar && e->data.scalar.length));
    s->depth += opens - (e->type == YAML_SEQUENCE_END_EVENT || e->type == YAML_MAPPING_END_EVENT);
    s->nodes += is_scalar || opens || e->type == YAML_ALIAS_EVENT;
    s->anchors += (is_scalar && e->data.scalar.anchor) ||
                  (e->type == YAML_SEQUENCE_START_EVENT && e->data.sequence_start.anchor) ||
                  (e->type == YAML_MAPPING_START_EVENT && e->data.mapping_start.anchor);
    return s->depth > MOST_DEPTH       ? "the nesting is too deep"
           : s->anchors > MOST_ANCHORS ? "there are too many anchors"
           : s->nodes > MOST_NODES     ? "there are too many values"
           : s->documents > 1          ? "a second document starts here; expected one"
                                       : NULL;
}

static bool check_limits(const yaml_file *file, const text *bytes) {
    fxq_context *ctx = file->arena->ctx;
    yaml_parser_t parser;
    if (!start_parser(file, bytes, &parser))
        return false;
    survey s = {0};
    for (bool ended = false; !ended && !failed(ctx);) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            report_syntax(file, bytes, &parser);
            break;
        }
        const char *fault = count_event(&s, &event);
        if (fault)
            error_set(ctx, FXQ_ERROR_FORMAT, "%s:%zu: %s", file->path, event.start_mark.line + 1,
                      fault);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return !failed(ctx);
}

/* Passes over empty documents, which a stray "---" makes. */
static void load_document(yaml_file *file, const text *bytes) {
    yaml_parser_t parser;
    if (!start_parser(file, bytes, &parser))
        return;
    do {
        yaml_document_delete(&file->document);
        if (!yaml_parser_load(&parser, &file->document))
            report_syntax(file, bytes, &parser);
        file->root = failed(file->arena->ctx) ? NULL : yaml_document_get_root_node(&file->document);
    } while (file->root && yaml_is_null(file->root));
    yaml_parser_delete(&parser);
}

static void count_uses(yaml_file *file) {
    const yaml_node_t *nodes = file->document.nodes.start;
    file->uses = ARENA_NEW(file->arena, int, file->document.nodes.top - nodes);
    for (const yaml_node_t *n = nodes; file->uses && n < file->document.nodes.top; n++) {
        if (n->type == YAML_SEQUENCE_NODE)
            for (const int *i = n->data.sequence.items.start; i < n->data.sequence.items.top; i++)
                file->uses[*i - 1]++;
        if (n->type == YAML_MAPPING_NODE)
            for (const yaml_node_pair_t *p = n->data.mapping.pairs.start;
                 p < n->data.mapping.pairs.top; p++)
                file->uses[p->value - 1]++;
    }
}

/* Frees the bytes. */
static bool parse(yaml_file *file, text *bytes) {
    if (!failed(bytes->ctx) && check_directives(file, bytes) && check_limits(file, bytes))
        load_document(file, bytes);
    text_free(bytes);
    if (file->root)
        count_uses(file);
    return !failed(file->arena->ctx);
}

bool yaml_file_open(arena *a, const char *path, yaml_file *file) {
    *file = (yaml_file){a, path, .budget = BUDGET};
    text bytes = {.ctx = a->ctx};
    read_whole(file, &bytes);
    return parse(file, &bytes);
}

bool yaml_text_open(arena *a, const char *name, const char *yaml, yaml_file *file) {
    *file = (yaml_file){a, name, .budget = BUDGET};
    text bytes = {.ctx = a->ctx};
    if (strnlen(yaml, MOST_FILE_BYTES + 1) > MOST_FILE_BYTES)
        error_set(a->ctx, FXQ_ERROR_FORMAT, "%s: expected at most %d MiB", name,
                  MOST_FILE_BYTES >> 20);
    else
        text_add(&bytes, yaml);
    return parse(file, &bytes);
}

void yaml_file_close(yaml_file *file) {
    yaml_document_delete(&file->document);
}

const char *yaml_place(yaml_file *file, const yaml_node_t *node) {
    return arena_format(file->arena, "%s:%zu", file->path, node->start_mark.line + 1);
}

void yaml_refuse(yaml_file *file, const yaml_node_t *node, const char *format, ...) {
    char message[ERROR_MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    c_vsnprintf(message, sizeof message, format, args);
    va_end(args);
    error_set(file->arena->ctx, FXQ_ERROR_INVALID, "%s:%zu: %s", file->path,
              node->start_mark.line + 1, message);
}

/* NULL once the budget is spent, and after any error. */
static const yaml_node_t *visit(yaml_file *file, int number) {
    const yaml_node_t *node = yaml_document_get_node(&file->document, number);
    file->budget -=
        VISIT_COST + (node->type == YAML_SCALAR_NODE ? (int64_t)node->data.scalar.length : 0);
    if (file->budget < 0)
        yaml_refuse(file, node, "the file expands to too many values");
    return failed(file->arena->ctx) ? NULL : node;
}

/* Whether the node is that word, without quotes. */
static bool is_plain(const yaml_node_t *node, const char *word) {
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           same_but_for_case((const char *)node->data.scalar.value, word);
}

bool yaml_is_null(const yaml_node_t *node) {
    return is_plain(node, "") || is_plain(node, "~") || is_plain(node, "null");
}

bool yaml_is_aliased(const yaml_file *file, const yaml_node_t *node) {
    return file->uses[node - file->document.nodes.start] > 1;
}

static const char *kind_of(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE     ? "a single value"
           : node->type == YAML_SEQUENCE_NODE ? "a list"
                                              : "a mapping";
}

static char *copy_scalar(yaml_file *file, const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE) {
        yaml_refuse(file, node, "expected a single value, not %s", kind_of(node));
        return NULL;
    }
    const char *chars = (const char *)node->data.scalar.value;
    size_t length = node->data.scalar.length;
    if (strlen(chars) != length)
        yaml_refuse(file, node, "a value cannot hold a NUL character");
    /* A block scalar keeps the end of its last line. */
    while (node->data.scalar.style >= YAML_LITERAL_SCALAR_STYLE && length &&
           chars[length - 1] == '\n')
        length--;
    return failed(file->arena->ctx) ? NULL : arena_substring(file->arena, chars, length);
}

const char *yaml_scalar(yaml_file *file, const yaml_node_t *node) {
    return copy_scalar(file, node);
}

const yaml_node_t *yaml_item(yaml_file *file, const yaml_node_t *sequence, size_t index) {
    const int *items = sequence->data.sequence.items.start;
    return index < (size_t)(sequence->data.sequence.items.top - items) ? visit(file, items[index])
                                                                       : NULL;
}

typedef struct gathering {
    yaml_file *file;
    bool are_names;
    yaml_pairs pairs;
    map indices; /* each key's place in `pairs`, plus 1 */
} gathering;

/* Pairs from `first_own` on are of the same mapping, and earlier ones override this one. */
static void add_pair(gathering *g, const yaml_node_t *key_node, const yaml_node_t *value,
                     size_t first_own) {
    char *key = copy_scalar(g->file, key_node);
    for (char *c = key; c && *c && g->are_names; c++)
        *c = (char)(*c == '_' ? '-' : *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    map_entry *seen = key ? map_insert(&g->indices, g->file->arena, key) : NULL;
    if (seen && (size_t)seen->number > first_own)
        yaml_refuse(g->file, key_node, "'%s' is given twice; it is on line %zu too", key,
                    g->pairs.at[seen->number - 1].key_node->start_mark.line + 1);
    if (seen && !seen->number &&
        VEC_PUSH(g->file->arena, &g->pairs, ((yaml_pair){key, key_node, value})))
        seen->number = (int64_t)g->pairs.count;
}

static void gather(gathering *g, const yaml_node_t *node, int depth);

static void merge(gathering *g, const yaml_node_t *value, int depth) {
    const yaml_node_t *item = NULL;
    if (value->type != YAML_SEQUENCE_NODE)
        gather(g, value, depth + 1);
    else
        for (size_t i = 0; (item = yaml_item(g->file, value, i)); i++)
            gather(g, item, depth + 1);
}

static void gather(gathering *g, const yaml_node_t *node, int depth) {
    if (node->type != YAML_MAPPING_NODE || depth > MOST_DEPTH) {
        if (depth > MOST_DEPTH)
            yaml_refuse(g->file, node, "the merge keys go round in a circle, or too deep");
        else if (!yaml_is_null(node))
            yaml_refuse(g->file, node, "expected `key: value` pairs, not %s", kind_of(node));
        return;
    }
    size_t first_own = g->pairs.count;
    for (int merging = 0; merging < 2; merging++)
        for (const yaml_node_pair_t *p = node->data.mapping.pairs.start;
             p < node->data.mapping.pairs.top; p++) {
            const yaml_node_t *key = visit(g->file, p->key);
            const yaml_node_t *value = visit(g->file, p->value);
            if (!key || !value)
                return;
            bool is_merge = is_plain(key, "<<");
            if (is_merge && merging)
                merge(g, value, depth);
            else if (!is_merge && !merging)
                add_pair(g, key, value, first_own);
        }
}

yaml_pairs yaml_mapping(yaml_file *file, const yaml_node_t *node, bool are_names) {
    gathering g = {file, are_names};
    gather(&g, node, 0);
    return failed(file->arena->ctx) ? (yaml_pairs){0} : g.pairs;
}
