/* Writing the XML dump. docs/formats.md describes it. */
#include "base/os/file.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "base/text/text.h"

#include <fxq/dump.h>
#include <libxml/parser.h>
#include <libxml/xmlwriter.h>
#include <string.h>

typedef struct dump {
    fxq_context *ctx;
    const fxq_graph *graph;
    xmlTextWriterPtr writer;
    unsigned flags;
} dump;

static void check(const dump *d, int result) {
    if (result < 0)
        error_set(d->ctx, FXQ_ERROR_MEMORY, "libxml2 could not write the dump");
}

static void begin(const dump *d, const char *element) {
    check(d, xmlTextWriterStartElement(d->writer, (const xmlChar *)element));
}

static void end(const dump *d) {
    check(d, xmlTextWriterEndElement(d->writer));
}

static void attribute(const dump *d, const char *name, const char *value) {
    check(d, xmlTextWriterWriteAttribute(d->writer, (const xmlChar *)name,
                                         (const xmlChar *)(value ? value : "")));
}

/* XML cannot hold control characters or broken UTF-8 at all, so a user's text gets backslash
 * escapes. */
static void user_attribute(const dump *d, const char *name, const char *value) {
    text escaped = {.ctx = d->ctx};
    text_add_escaped(&escaped, value);
    attribute(d, name, text_string(&escaped));
    text_free(&escaped);
}

static void owned_attribute(const dump *d, const char *name, char *value) {
    attribute(d, name, value);
    fxq_text_free(d->ctx, value);
}

static void write_type(const dump *d, const fxq_tensor *type) {
    begin(d, "result");
    owned_attribute(d, "type", fxq_type_text(d->graph, type));
    end(d);
}

static void write_squeezed_axes(const dump *d, unsigned axes) {
    char list[2 * FXQ_MAX_RANK + 1] = "";
    for (char *at = list; axes; axes &= axes - 1) {
        *at++ = ' ';
        *at++ = (char)('0' + __builtin_ctz(axes));
    }
    if (*list)
        attribute(d, "squeeze", list + 1);
}

static void write_arguments(const dump *d, const fxq_node *n) {
    for (int i = 0; i < fxq_node_arg_count(n); i++) {
        begin(d, "arg");
        if (fxq_node_get_kind(n) == FXQ_OUTPUT)
            user_attribute(d, "name", fxq_graph_output_name(d->graph, i));
        if (fxq_node_arg(n, i))
            attribute(d, "node", fxq_node_name(fxq_node_arg(n, i)));
        if (fxq_node_get_kind(n) == FXQ_OUTPUT)
            write_squeezed_axes(d, fxq_graph_squeezed_axes(d->graph, i));
        end(d);
    }
    fxq_literal literal;
    for (int i = 0; fxq_node_literal(n, i, &literal); i++) {
        begin(d, "literal");
        attribute(d, "name", literal.name);
        owned_attribute(d, "value", fxq_literal_text(d->graph, &literal));
        end(d);
    }
}

/* In pieces, because XML tools refuse a very long text by default. */
static void write_value(const dump *d, const fxq_node *n) {
    enum { MOST_PIECE_BYTES = 1 << 20 };
    char *elements = fxq_elements_text(n, d->flags);
    for (size_t at = 0, length = elements ? strlen(elements) : 0; at < length;) {
        size_t size = length - at > MOST_PIECE_BYTES
                          ? MOST_PIECE_BYTES + strcspn(elements + at + MOST_PIECE_BYTES, " ")
                          : length - at;
        char after = elements[at + size];
        elements[at + size] = '\0';
        check(d, xmlTextWriterWriteElement(d->writer, (const xmlChar *)"value",
                                           (const xmlChar *)elements + at));
        elements[at + size] = after;
        at += size;
    }
    fxq_text_free(d->ctx, elements);
}

static void write_node(const dump *d, const fxq_node *n) {
    begin(d, fxq_node_kind_name(fxq_node_get_kind(n)));
    if (fxq_node_get_kind(n) != FXQ_OUTPUT) {
        attribute(d, "name", fxq_node_name(n));
        user_attribute(d, "target", fxq_node_target(n));
    }
    if (*fxq_node_origin(n))
        user_attribute(d, "origin", fxq_node_origin(n));
    if (*fxq_node_scope(n))
        user_attribute(d, "scope", fxq_node_scope(n));
    write_arguments(d, n);
    if (fxq_node_tensor(n))
        write_type(d, fxq_node_tensor(n));
    for (int i = 0; fxq_node_item(n, i); i++)
        write_type(d, fxq_node_item(n, i));
    if (fxq_node_get_kind(n) == FXQ_GET_ATTR)
        write_value(d, n);
    end(d);
}

static bool needs_version_2(const fxq_graph *graph) {
    for (int i = 0; i < fxq_graph_output_count(graph); i++)
        if (fxq_graph_squeezed_axes(graph, i))
            return true;
    return fxq_graph_metadata_key(graph, 0) != NULL;
}

static void write_graph(const dump *d) {
    check(d, xmlTextWriterSetIndent(d->writer, 1));
    check(d, xmlTextWriterSetIndentString(d->writer, (const xmlChar *)"  "));
    check(d, xmlTextWriterStartDocument(d->writer, NULL, "UTF-8", NULL));
    begin(d, "graph");
    attribute(d, "version", needs_version_2(d->graph) ? "2" : "1");
    for (int i = 0; fxq_graph_metadata_key(d->graph, i); i++) {
        begin(d, "metadata");
        user_attribute(d, "key", fxq_graph_metadata_key(d->graph, i));
        user_attribute(d, "value", fxq_graph_metadata_value(d->graph, i));
        end(d);
    }
    int64_t done = 0;
    progress_begin(d->ctx, "writing", (int64_t)fxq_graph_id_limit(d->graph));
    for (const fxq_node *n = fxq_graph_first(d->graph); n && progress_reach(d->ctx, done++);
         n = fxq_node_next(n))
        write_node(d, n);
    progress_end(d->ctx);
    check(d, xmlTextWriterEndDocument(d->writer));
}

/* A failure stays in the context: told of it, libxml2 would print a message of its own. */
static int write_bytes(void *file, const char *bytes, int count) {
    output_write(file, bytes, (size_t)count);
    return count;
}

fxq_status fxq_save_xml(const fxq_graph *graph, const char *path, unsigned flags) {
    IN_DEFAULT_FLOAT_MODE;
    dump d = {fxq_graph_context(graph), graph, NULL, flags};
    if (failed(d.ctx) || !check_given(d.ctx, path, "a path") ||
        !check_not_newer(d.ctx, !(flags & ~FXQ_DUMP_WEIGHTS)))
        return status_of(d.ctx);
    xmlInitParser();
    output_file file;
    xmlOutputBufferPtr buffer = output_open(d.ctx, path, &file)
                                    ? xmlOutputBufferCreateIO(write_bytes, NULL, &file, NULL)
                                    : NULL;
    d.writer = buffer ? xmlNewTextWriter(buffer) : NULL;
    if (d.writer) {
        write_graph(&d);
        xmlFreeTextWriter(d.writer);
    } else {
        check(&d, -1);
        xmlOutputBufferClose(buffer);
    }
    output_close(&file);
    error_prefix(d.ctx, "%s", path);
    return status_of(d.ctx);
}
