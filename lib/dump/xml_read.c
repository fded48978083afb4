/* Reading the XML dump. Each node's element is turned into its statement in the text form, so both
 * formats have one meaning. The document is streamed, and never held as a tree. */
#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/os/foreign.h"
#include "base/progress.h"
#include "base/text/text.h"

#include <fxq/dump.h>
#include <libxml/SAX2.h>
#include <libxml/parser.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 16, MOST_CHUNK_BYTES = 1 << 28 };
enum { ATTRIBUTE_FIELDS = 5, ATTRIBUTE_VALUE = 3, ATTRIBUTE_END = 4 };

typedef enum {
    DOCUMENT,
    GRAPH,
    PLACEHOLDER,
    GET_ATTR,
    CALL,
    OUTPUT,
    VALUE,
    LEAF,
    AFTER_OUTPUT
} place;

typedef struct reader {
    fxq_context *ctx;
    fxq_graph *graph;
    xmlParserCtxtPtr parser;
    place places[4];
    int depth;
    int node_line, node_column;
    /* The current element's attributes, and those of them that have been asked for. */
    const xmlChar **attributes;
    int attribute_count, attributes_used;
    text attribute;
    /* The parts of the statement. */
    text head, arguments, types, value, labels;
    int type_count;
} reader;

#define REJECT(r, ...) error_set((r)->ctx, FXQ_ERROR_FORMAT, __VA_ARGS__)

static void stop_if_failed(reader *r, int line, int column) {
    if (!failed(r->ctx))
        return;
    error_prefix(r->ctx, "line %d, column %d", line, column);
    xmlStopParser(r->parser);
}

static void stop_here_if_failed(reader *r) {
    stop_if_failed(r, xmlSAX2GetLineNumber(r->parser), xmlSAX2GetColumnNumber(r->parser));
}

/* Valid until the next call. */
static const char *optional(reader *r, const char *name) {
    for (const xmlChar **a = r->attributes;
         a < r->attributes + (ptrdiff_t)r->attribute_count * ATTRIBUTE_FIELDS;
         a += ATTRIBUTE_FIELDS) {
        if (strcmp((const char *)a[0], name) != 0)
            continue;
        r->attributes_used++;
        text_clear(&r->attribute);
        text_append(&r->attribute, (const char *)a[ATTRIBUTE_VALUE],
                    (size_t)(a[ATTRIBUTE_END] - a[ATTRIBUTE_VALUE]));
        return text_string(&r->attribute);
    }
    return NULL;
}

static const char *required(reader *r, const char *name) {
    const char *value = optional(r, name);
    if (!value)
        REJECT(r, "the attribute '%s' is missing", name);
    return value ? value : "";
}

static const char *identifier(reader *r, const char *value) {
    if (!is_identifier(value))
        REJECT(r, "expected an identifier, found '%s'", value);
    return value;
}

/* The value already has the text form's escapes, but for its quotes. */
static void add_string(text *to, const char *keyword, const char *value) {
    if (!value)
        return;
    text_format(to, "%s\"", keyword);
    for (const char *c = value; *c; c++) {
        bool escaped = *c == '\\' && c[1];
        text_add(to, *c == '"' ? "\\" : "");
        text_append(to, c, 1 + escaped);
        c += escaped;
    }
    text_add(to, "\"");
}

static void begin_graph(reader *r) {
    const char *version = required(r, "version");
    if (*version < '1' || version[strspn(version, "0123456789")])
        REJECT(r, "'%s' is not a version", version);
    if (strcmp(version, "1") != 0 && strcmp(version, "2") != 0)
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED,
                  "XML version %s needs a newer fxq; this one reads version 2", version);
}

static void begin_node(reader *r) {
    text *parts[] = {&r->head, &r->arguments, &r->types, &r->value, &r->labels};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        text_clear(parts[i]);
    r->type_count = 0;
    r->node_line = xmlSAX2GetLineNumber(r->parser);
    r->node_column = xmlSAX2GetColumnNumber(r->parser);
    text_format(&r->head, "%%%s = ", identifier(r, required(r, "name")));
    place kind = r->places[r->depth];
    if (kind == CALL)
        text_add(&r->head, required(r, "target"));
    else
        add_string(&r->head, kind == GET_ATTR ? "get_attr " : "placeholder ",
                   required(r, "target"));
    add_string(&r->labels, " from ", optional(r, "origin"));
    add_string(&r->labels, " in ", optional(r, "scope"));
}

static void begin_arg(reader *r) {
    const char *node = optional(r, "node");
    text_add_item(&r->arguments, node ? "%" : "none");
    text_add(&r->arguments, node ? identifier(r, node) : "");
}

static void begin_literal(reader *r) {
    text_add_item(&r->arguments, identifier(r, required(r, "name")));
    text_format(&r->arguments, "=%s", required(r, "value"));
}

static void begin_result(reader *r) {
    text_add_item(&r->types, required(r, "type"));
    r->type_count++;
}

static const char *unescaped(reader *r, const char *name, text *to) {
    const char *escaped = required(r, name);
    text_clear(to);
    if (*text_add_unescaped(to, escaped, '\0'))
        REJECT(r, "the attribute '%s' has a broken escape", name);
    return text_string(to);
}

static void begin_output_arg(reader *r) {
    const char *node = required(r, "node");
    fxq_node *value = fxq_graph_find(r->graph, node);
    if (!value)
        REJECT(r, "%%%s is not defined", node);
    fxq_add_output(r->graph, unescaped(r, "name", &r->head), value);
    unsigned axes = 0;
    for (const char *c = optional(r, "squeeze"); c && *c; c++) {
        if (*c >= '0' && *c <= '9' && (!c[1] || c[1] == ' '))
            axes |= 1U << (*c - '0');
        else if (*c != ' ')
            REJECT(r, "expected axes between spaces in the attribute 'squeeze'");
    }
    fxq_graph_set_squeezed_axes(r->graph, fxq_graph_output_count(r->graph) - 1, axes);
}

static void begin_metadata(reader *r) {
    const char *key = unescaped(r, "key", &r->head);
    fxq_graph_set_metadata(r->graph, key, unescaped(r, "value", &r->value));
}

static const struct {
    const char *name;
    place parent, own;
    void (*begin)(reader *r);
} elements[] = {
    {"graph", DOCUMENT, GRAPH, begin_graph},
    {"metadata", GRAPH, LEAF, begin_metadata},
    {"placeholder", GRAPH, PLACEHOLDER, begin_node},
    {"get_attr", GRAPH, GET_ATTR, begin_node},
    {"call_function", GRAPH, CALL, begin_node},
    {"output", GRAPH, OUTPUT, NULL},
    {"result", PLACEHOLDER, LEAF, begin_result},
    {"result", GET_ATTR, LEAF, begin_result},
    {"value", GET_ATTR, VALUE, NULL},
    {"arg", CALL, LEAF, begin_arg},
    {"literal", CALL, LEAF, begin_literal},
    {"result", CALL, LEAF, begin_result},
    {"arg", OUTPUT, LEAF, begin_output_arg},
};

static void on_start(void *user, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri,
                     int namespace_count, const xmlChar **namespaces, int attribute_count,
                     int defaulted, const xmlChar **attributes) {
    (void)prefix, (void)uri, (void)namespace_count, (void)namespaces, (void)defaulted;
    reader *r = user;
    size_t i = 0;
    while (i < COUNT_OF(elements) && (elements[i].parent != r->places[r->depth] ||
                                      strcmp(elements[i].name, (const char *)name) != 0))
        i++;
    if (i == COUNT_OF(elements)) {
        REJECT(r, "<%s> is not expected here%s", name, r->depth ? "" : ": expected <graph>");
    } else {
        r->places[++r->depth] = elements[i].own;
        r->attributes = attribute_count ? attributes : &name;
        r->attribute_count = attribute_count;
        r->attributes_used = 0;
        if (elements[i].begin)
            elements[i].begin(r);
        if (r->attributes_used != attribute_count)
            REJECT(r, "<%s> has an attribute that is not expected", name);
    }
    stop_here_if_failed(r);
}

static void add_node(reader *r, place kind) {
    text *statement = &r->head;
    if (kind == CALL)
        text_format(statement, "(%s)", text_string(&r->arguments));
    if (r->type_count)
        text_format(statement, r->type_count > 1 ? " : (%s)" : " : %s", text_string(&r->types));
    text_add(statement, kind == GET_ATTR ? " = " : "");
    text_add(statement, text_string(&r->value));
    text_add(statement, text_string(&r->labels));
    fxq_add_statement(r->graph, text_string(statement));
    stop_if_failed(r, r->node_line, r->node_column);
}

static void on_end(void *user, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri) {
    (void)name, (void)prefix, (void)uri;
    reader *r = user;
    place kind = r->places[r->depth--];
    if (kind == PLACEHOLDER || kind == GET_ATTR || kind == CALL)
        add_node(r, kind);
    if (kind == OUTPUT)
        r->places[r->depth] = AFTER_OUTPUT;
    if (kind == GRAPH) {
        REJECT(r, "expected <output> before the end of the graph");
        stop_here_if_failed(r);
    }
}

static void on_text(void *user, const xmlChar *chars, int count) {
    reader *r = user;
    if (r->places[r->depth] == VALUE)
        text_append(&r->value, (const char *)chars, (size_t)count);
    for (int i = 0; i < count && r->places[r->depth] != VALUE; i++)
        if (chars[i] > ' ')
            REJECT(r, "text is expected only in <value>");
    stop_here_if_failed(r);
}

static void on_doctype(void *user, const xmlChar *name, const xmlChar *public_id,
                       const xmlChar *system_id) {
    (void)name, (void)public_id, (void)system_id;
    REJECT((reader *)user, "a document type declaration is not allowed");
    stop_here_if_failed(user);
}

/* libxml2 2.12 made the second parameter const. */
static void on_error(void *user, const xmlError *error) {
    reader *r = user;
    if (error->level < XML_ERR_ERROR || failed(r->ctx))
        return;
    const char *message = error->message ? error->message : "";
    REJECT(r, "line %d, column %d: the XML is damaged or cut off (%.*s)", error->line, error->int2,
           (int)strcspn(message, "\n"), message);
    xmlStopParser(r->parser);
}

bool fxq_is_xml(const void *bytes, size_t count) {
    /* An ONNX file can start with a line feed too, but not with a tag after it. */
    const char *chars = bytes;
    size_t at = count >= 3 && memcmp(chars, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < count && chars[at] && strchr(" \t\r\n", chars[at]))
        at++;
    return at + 1 < count && chars[at] == '<' && chars[at + 1] > ' ';
}

/* Another encoding could hide a tag from the check below. libxml2 ignores one that is declared, but
 * would still guess one from the first bytes. */
static bool starts_as_utf8(fxq_context *ctx, const loaded_file *file) {
    return fxq_is_xml(file->bytes, file->size) ||
           FAIL(ctx, FXQ_ERROR_FORMAT, "expected XML in UTF-8, which starts with a tag");
}

/* libxml2 compares each of a tag's attributes with every other before it reports the tag. */
static bool has_modest_tags(fxq_context *ctx, const loaded_file *file) {
    enum { MOST_SIGNS = 1024 };
    int signs = 0;
    for (size_t i = 0; i < file->size && signs <= MOST_SIGNS; i++)
        signs = file->bytes[i] == '<' ? 0 : signs + (file->bytes[i] == '=');
    return signs <= MOST_SIGNS ||
           FAIL(ctx, FXQ_ERROR_UNSUPPORTED, "a tag may hold at most %d '=' signs", MOST_SIGNS);
}

static void parse(reader *r, const loaded_file *file) {
    xmlSAXHandler handler = {
        .initialized = XML_SAX2_MAGIC,
        .internalSubset = on_doctype,
        .startElementNs = on_start,
        .endElementNs = on_end,
        .characters = on_text,
        .cdataBlock = on_text,
        .serror = (xmlStructuredErrorFunc)on_error,
    };
    xmlInitParser();
    r->parser = xmlCreatePushParserCtxt(&handler, r, NULL, 0, NULL);
    if (!r->parser) {
        error_set(r->ctx, FXQ_ERROR_MEMORY, "libxml2 could not make a parser");
        return;
    }
    /* With no document type, the only entities to substitute are XML's own five. */
    xmlCtxtUseOptions(r->parser,
                      XML_PARSE_NONET | XML_PARSE_NOENT | XML_PARSE_HUGE | XML_PARSE_IGNORE_ENC);
    int status = 0;
    progress_begin(r->ctx, "loading", (int64_t)file->size);
    for (int64_t at = 0, left = (int64_t)file->size;
         left && !status && progress_reach(r->ctx, at);) {
        /* libxml2 looks through all of an unfinished tag or comment again for each chunk. */
        int64_t unfinished = at - xmlByteConsumed(r->parser);
        int64_t chunk = min64(min64(left, MOST_CHUNK_BYTES), max64(CHUNK_BYTES, unfinished));
        status =
            xmlParseChunk(r->parser, (const char *)file->bytes + at, (int)chunk, chunk == left);
        at += chunk;
        left -= chunk;
    }
    progress_end(r->ctx);
    if (status != 0 || r->depth != 0 || r->places[1] != AFTER_OUTPUT)
        REJECT(r, "the XML is damaged or cut off");
    xmlFreeParserCtxt(r->parser);
}

fxq_graph *fxq_load_xml(fxq_context *ctx, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    reader r = {ctx, check_given(ctx, path, "a path") ? fxq_graph_new(ctx) : NULL};
    if (!r.graph)
        return NULL;
    text *texts[] = {&r.attribute, &r.head, &r.arguments, &r.types, &r.value, &r.labels};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        texts[i]->ctx = ctx;
    input_file input;
    if (input_open(ctx, path, &input) && foreign_kind(&input))
        input_refuse(&input, "XML in UTF-8", "");
    loaded_file file;
    if (input_load(&input, &file) && starts_as_utf8(ctx, &file) && has_modest_tags(ctx, &file))
        parse(&r, &file);
    file_unload(&file);
    input_close(&input);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        text_free(texts[i]);
    fxq_graph_verify(r.graph); /* for how its loops nest */
    error_prefix(ctx, "%s", path);
    if (!failed(ctx))
        return r.graph;
    fxq_graph_free(r.graph);
    return NULL;
}
