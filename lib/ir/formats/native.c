/* The .fxq file: a header, the text form, and the constants' bytes. See docs/formats.md. */
#include "ir/formats/lexer.h"
#include "ir/formats/parse.h"
#include "ir/formats/print.h"

#include "base/arith.h"
#include "base/checksum.h"
#include "base/os/float_mode.h"
#include "base/os/foreign.h"
#include "base/progress.h"

#include <fxq/file.h>
#include <inttypes.h>
#include <string.h>

enum { NATIVE_VERSION = 1, MAGIC_BYTES = 8, RECOGNISED_BYTES = 4 };

/* The line ends show up a transfer in text mode. */
static const char magic[MAGIC_BYTES] = {'\x89', 'F', 'X', 'Q', '\r', '\n', '\x1a', '\n'};

typedef struct header {
    char magic[MAGIC_BYTES];
    uint64_t version;
    uint64_t text_bytes; /* with the NULs that pad it */
    uint64_t data_bytes;
    uint64_t reserved[3];
    uint64_t checksum;
} header;

_Static_assert(sizeof(header) == MEMORY_ALIGNMENT, "constants must stay aligned");

/* The bytes after the header are summed in blocks, so that a writer needs only one in memory. */
enum { BLOCK_BYTES = 1 << 16 };

typedef struct block_writer {
    output_file *file; /* NULL to compute the checksum alone */
    char *block;
    size_t filled;
    uint64_t sum;
} block_writer;

static uint64_t header_sum(const header *h) {
    return checksum(h, offsetof(header, checksum), 0);
}

static void flush_block(block_writer *w) {
    if (w->filled && w->file)
        output_write(w->file, w->block, w->filled);
    else if (w->filled)
        w->sum = checksum(w->block, w->filled, w->sum);
    w->filled = 0;
}

/* NULL bytes are zeros. */
static void put(block_writer *w, const char *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        size_t part = (size_t)min64((int64_t)(count - done), (int64_t)(BLOCK_BYTES - w->filled));
        if (bytes)
            memcpy(w->block + w->filled, bytes + done, part);
        else
            memset(w->block + w->filled, 0, part);
        done += part;
        w->filled += part;
        if (w->filled == BLOCK_BYTES)
            flush_block(w);
    }
}

static void put_body(block_writer *w, const fxq_graph *g, const text *source, const header *h) {
    put(w, source->chars, source->length);
    put(w, NULL, h->text_bytes - source->length);
    EACH_NODE(n, g) {
        if (n->kind != FXQ_GET_ATTR)
            continue;
        put(w, n->results->data, tensor_bytes(n->results));
        put(w, NULL, stored_bytes(n->results) - tensor_bytes(n->results));
    }
    flush_block(w);
}

static void write_native(output_file *file, const fxq_graph *g, const text *source) {
    header h = {.version = NATIVE_VERSION};
    memcpy(h.magic, magic, sizeof magic);
    h.text_bytes = (uint64_t)round_up((int64_t)source->length + 1, MEMORY_ALIGNMENT);
    EACH_NODE(n, g) {
        h.data_bytes += n->kind == FXQ_GET_ATTR ? stored_bytes(n->results) : 0;
    }
    block_writer w = {.block = arena_alloc(&file->arena, BLOCK_BYTES, 1), .sum = header_sum(&h)};
    if (!w.block)
        return;
    put_body(&w, g, source, &h);
    h.checksum = w.sum;
    output_write(file, &h, sizeof h);
    w.file = file;
    put_body(&w, g, source, &h);
}

fxq_status fxq_save(const fxq_graph *graph, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || failed(graph->ctx) || !check_given(graph->ctx, path, "a path") ||
        !graph_check_weights(graph))
        return status_of(fxq_graph_context(graph));
    text source = {.ctx = graph->ctx};
    graph_print(&source, graph, PRINT_OFFSETS);
    output_file file;
    if (output_open(graph->ctx, path, &file))
        write_native(&file, graph, &source);
    output_close(&file);
    text_free(&source);
    error_prefix(graph->ctx, "%s", path);
    return graph->ctx->status;
}

static bool has_magic(const void *bytes, size_t count) {
    return memcmp(bytes, magic, count < RECOGNISED_BYTES ? count : RECOGNISED_BYTES) == 0;
}

bool fxq_is_native(const void *bytes, size_t count) {
    return count && (has_magic(bytes, count) || looks_like_text(bytes, count));
}

static bool check_header(const input_file *file, header *h) {
    fxq_context *ctx = file->ctx;
    memcpy(h, file->start, sizeof *h);
    if (file->size < sizeof *h)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file is cut off inside its header");
    if (memcmp(h->magic + RECOGNISED_BYTES, "STA", strlen("STA")) == 0)
        return input_refuse(file, "a model", "");
    if (memcmp(h->magic, magic, sizeof magic) != 0 || h->version == 0 ||
        h->text_bytes > MAX_BYTES || h->data_bytes > MAX_BYTES)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file's header is damaged");
    if (h->version > NATIVE_VERSION)
        return FAIL(ctx, FXQ_ERROR_UNSUPPORTED,
                    "format version %" PRIu64 " needs a newer fxq; this one reads version %d",
                    h->version, NATIVE_VERSION);
    uint64_t expected = sizeof *h + h->text_bytes + h->data_bytes;
    if (file->size != expected)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file is %s: expected %" PRIu64 " bytes, found %zu",
                    file->size < expected ? "cut off" : "too long", expected, file->size);
    return true;
}

/* Each block is summed while it is still in the cache. */
static bool read_body(const input_file *file, const header *h, char *body) {
    fxq_context *ctx = file->ctx;
    int64_t size = (int64_t)(file->size - sizeof *h);
    uint64_t sum = header_sum(h);
    progress_begin(ctx, "checking", size);
    for (int64_t at = 0; at < size && progress_reach(ctx, at); at += BLOCK_BYTES) {
        size_t count = (size_t)min64(BLOCK_BYTES, size - at);
        if (input_read(file, sizeof *h + (uint64_t)at, body + at, count))
            sum = checksum(body + at, count, sum);
    }
    if (!progress_end(ctx) || sum != h->checksum)
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file is damaged: its checksum does not match");
    if (h->text_bytes == 0 || h->text_bytes % MEMORY_ALIGNMENT || body[h->text_bytes - 1] != '\0')
        return FAIL(ctx, FXQ_ERROR_FORMAT, "the file's graph is not padded as it should be");
    return true;
}

/* The constants are views of one block of memory. */
static fxq_graph *read_native(const input_file *file) {
    fxq_context *ctx = file->ctx;
    header h;
    if (!check_header(file, &h))
        return NULL;
    constant *body =
        constant_new(ctx, &(fxq_tensor){FXQ_U8, 1, {(int64_t)(file->size - sizeof h)}});
    fxq_graph *g = NULL;
    if (body && read_body(file, &h, body->tensor.data)) {
        char *source = body->tensor.data;
        fxq_tensor data = {FXQ_U8, 1, {(int64_t)h.data_bytes}, source + h.text_bytes};
        constant *stored = constant_view(ctx, &data, body);
        g = graph_parse(ctx, source, stored);
        constant_release(stored);
    }
    constant_release(body);
    return g;
}

static fxq_graph *read_text(const input_file *file) {
    loaded_file whole = {0};
    if (foreign_kind(file) ||
        (input_load(file, &whole) && !looks_like_text((const char *)whole.bytes, whole.size)))
        input_refuse(file, "a .fxq file or a text graph", "");
    arena scratch = {.ctx = file->ctx};
    const char *source = failed(file->ctx) ? NULL : lex_source(&scratch, whole.bytes, whole.size);
    file_unload(&whole);
    fxq_graph *g = source ? graph_parse(file->ctx, source, NULL) : NULL;
    arena_free(&scratch);
    return g;
}

fxq_graph *fxq_load(fxq_context *ctx, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    if (failed(ctx) || !check_given(ctx, path, "a path"))
        return NULL;
    input_file file;
    fxq_graph *g = NULL;
    if (input_open(ctx, path, &file))
        g = has_magic(file.start, file.size) ? read_native(&file) : read_text(&file);
    input_close(&file);
    error_prefix(ctx, "%s", path);
    return g;
}
