#include "io/blocks.h"

#include "base/checksum.h"
#include "base/progress.h"

enum { WINDOW_BYTES = 1 << 16 };

/* Goes through the lines of a flat_matrix in order. */
typedef struct line_reader {
    fxq_context *ctx;
    flat_matrix *m;
    int64_t count, length; /* of the lines */
    int64_t line;          /* the current one */
    uint8_t *elements;     /* its floats as stored, or its integers as bytes; then zeros */
    uint8_t *window;       /* the file's bytes from `window_start` to `window_end` */
    int64_t window_start, window_end, window_size;
} line_reader;

static line_reader start_lines(fxq_graph *g, flat_matrix *m, int64_t rows, int64_t columns) {
    line_reader r = {fxq_graph_context(g), m, m->lines_are_columns ? columns : rows,
                     m->lines_are_columns ? rows : columns, -1};
    size_t bytes = (size_t)round_up(r.length + 1, BLOCK_COLUMN_STEP) * dtypes[m->dtype].size;
    r.window_size = m->bytes ? 0 : max64((int64_t)bytes, WINDOW_BYTES);
    r.elements = mem_alloc(r.ctx, bytes + (size_t)r.window_size, 1);
    if (r.elements) {
        memset(r.elements, 0, bytes);
        r.window = r.elements + bytes;
    }
    return r;
}

static int64_t end_of_line(const line_reader *r, int64_t line) {
    return ceil_div((line * r->m->pitch + r->length) * r->m->bits, 8);
}

static const uint8_t *fetch_line(line_reader *r, int64_t start) {
    flat_matrix *m = r->m;
    if (m->bytes)
        return m->bytes + start;
    if (end_of_line(r, r->line) > r->window_end) {
        r->window_start = start;
        r->window_end = min64(start + r->window_size, end_of_line(r, r->count - 1));
        size_t size = (size_t)(r->window_end - start);
        if (!progress_poll(r->ctx) ||
            !input_read(m->file, m->offset + (uint64_t)start, r->window, size))
            return NULL;
        m->checksum = checksum(r->window, size, m->checksum);
    }
    return r->window + (start - r->window_start);
}

static void widen_bits(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, int bits,
                       int first_bit) {
    int64_t i = 0;
    for (; bits == 4 && first_bit == 0 && i + 1 < count; i += 2) {
        to[i] = from[i / 2] & 15;
        to[i + 1] = from[i / 2] >> 4;
    }
    for (int64_t bit = first_bit + i * bits; i < count; i++, bit += bits)
        to[i] = (uint8_t)(from[bit / 8] >> bit % 8 & ((1 << bits) - 1));
}

/* Adds `offset` to signed integers. Frees the reader's memory when it gives false. */
static bool next_line(line_reader *r, int offset) {
    const int bits = r->m->bits;
    const int64_t length = r->length;
    const int64_t first_bit = ++r->line * r->m->pitch * bits;
    uint8_t *to = r->elements;
    const uint8_t *from = to && r->line < r->count ? fetch_line(r, first_bit / 8) : NULL;
    if (!from) {
        mem_free(r->ctx, r->elements);
        return false;
    }
    if (bits >= 8)
        memcpy(to, from, (size_t)(length * bits / 8));
    else
        widen_bits(to, from, length, bits, (int)(first_bit % 8));
    if (r->m->dtype == FXQ_S8) {
        const int sign = 1 << (bits - 1);
        for (int64_t i = 0; i < length; i++)
            to[i] = (uint8_t)((to[i] ^ sign) - sign + offset);
    }
    return true;
}

static fxq_node *add_filled(fxq_graph *g, const char *path, fxq_tensor *t, int byte) {
    void *data = NULL;
    fxq_node *n = fxq_add_blank_constant(g, path, t, &data);
    if (n && tensor_bytes(t))
        memset(data, byte, tensor_bytes(t));
    t->data = data;
    return n;
}

/* As block_pack_row(), but a word at a time. The codes are followed by zeros. */
static void store_row(const block_layout *l, uint8_t *packed, int64_t row, const uint8_t *codes) {
    const bool has_halves = l->bits == 4;
    uint8_t *to = packed + block_row_offset(l, row);
    for (int64_t left = block_words(l); left > 0; left--) {
        uint32_t word = 0;
        uint32_t high = 0;
        memcpy(&word, codes, sizeof word);
        if (has_halves)
            memcpy(&high, codes + sizeof word, sizeof high);
        word |= high << 4;
        memcpy(to, &word, sizeof word);
        codes += has_halves ? 2 * sizeof word : sizeof word;
        to += left > 1 ? BLOCK_LINE_BYTES : 0;
    }
}

static void store_column(const block_layout *l, uint8_t *packed, int64_t column,
                         const uint8_t *codes) {
    const block_layout own = *l;
    const int shift = own.bits == 4 ? (int)(column & 4) : 0;
    packed += block_column_offset(&own, column);
    for (int64_t row = 0; row < own.rows; row++)
        packed[block_row_offset(&own, row)] |= (uint8_t)(codes[row] << shift);
}

fxq_node *pack_codes(fxq_graph *g, const block_layout *l, flat_matrix *codes) {
    fxq_tensor packed = block_codes_type(l);
    fxq_node *n = add_filled(g, codes->name, &packed, 0);
    if (!n)
        return NULL;
    for (line_reader r = start_lines(g, codes, l->rows, l->columns);
         next_line(&r, signed_code_offset(l));)
        (codes->lines_are_columns ? store_column : store_row)(l, packed.data, r.line, r.elements);
    return failed(fxq_graph_context(g)) ? NULL : n;
}

fxq_node *pack_parameters(fxq_graph *g, const block_layout *l, flat_matrix *m, int offset) {
    const bool is_float = dtypes[m->dtype].is_float;
    const bool is_copy = !is_float || (offset == 0 && m->dtype != FXQ_BF16);
    fxq_tensor packed = block_params_type(l, !is_float ? FXQ_U8 : is_copy ? m->dtype : FXQ_F32);
    fxq_node *n = add_filled(g, m->name, &packed, 0);
    if (!n)
        return NULL;
    for (line_reader r = start_lines(g, m, l->rows, blocks_in_row(l));
         next_line(&r, signed_code_offset(l));) {
        const fxq_tensor line = {m->dtype, .data = r.elements};
        const int64_t row_start = block_param_index(l, r.line, 0);
        for (int64_t i = 0; i < r.length; i++) {
            int64_t at = m->lines_are_columns ? block_param_index(l, i, r.line)
                                              : row_start + i * BLOCK_PANEL_ROWS;
            if (is_copy)
                copy_element(element_address(&packed, at), element_address(&line, i),
                             dtypes[m->dtype].size);
            else
                element_set_real(&packed, at, element_real(&line, i) + offset);
        }
    }
    return failed(fxq_graph_context(g)) ? NULL : n;
}

fxq_node *uniform_zero_points(fxq_graph *g, const block_layout *l, int zero_point) {
    fxq_tensor packed = block_params_type(l, FXQ_U8);
    return add_filled(g, "zero_point", &packed, zero_point);
}

static bool are_default(const block_layout *l, const fxq_tensor *zero_points) {
    for (int64_t row = 0, blocks = blocks_in_row(l); row < l->rows; row++)
        for (int64_t block = 0; block < blocks; block++)
            if (element_real(zero_points, block_param_index(l, row, block)) !=
                signed_code_offset(l))
                return false;
    return true;
}

/* True for absent parameters. */
static bool is_same_along_rows(const fxq_tensor *t) {
    size_t lanes = BLOCK_PANEL_ROWS * dtypes[t->dtype].size;
    for (int64_t panel = 0; t->data && panel < t->shape[0]; panel++) {
        const char *first = element_address(t, panel * t->shape[1] * BLOCK_PANEL_ROWS);
        if (memcmp(first, first + lanes, (size_t)(t->shape[1] - 1) * lanes) != 0)
            return false;
    }
    return true;
}

static fxq_node *first_block(fxq_graph *g, fxq_node *parameters) {
    return parameters
               ? fxq_node_fold(build_call(g, "slice", ARGS(parameters),
                                          WITH(int_literal("axis", 1), int_literal("count", 1))))
               : NULL;
}

fxq_node *build_block_matrix(fxq_graph *g, block_layout l, fxq_node *codes, fxq_node *scale,
                             fxq_node *zero_point) {
    if (failed(fxq_graph_context(g)))
        return NULL;
    if (zero_point && are_default(&l, type_at(zero_point)))
        zero_point = NULL;
    if (blocks_in_row(&l) > 1 && is_same_along_rows(type_at(scale)) &&
        is_same_along_rows(type_at(zero_point))) {
        l.block = 0;
        scale = first_block(g, scale);
        zero_point = first_block(g, zero_point);
    }
    return fxq_add_call(g, "dequantize_blocks", ARGS(codes, scale, zero_point),
                        WITH(int_literal("rows", l.rows), int_literal("columns", l.columns),
                             int_literal("bits", l.bits), int_literal("block", l.block)));
}

static int64_t integer_literal(const fxq_node *n, const char *name) {
    fxq_literal literal = {name};
    fxq_node_find_literal(n, name, &literal);
    return literal.ints[0];
}

block_layout layout_of(const fxq_node *matrix) {
    return (block_layout){integer_literal(matrix, "rows"), integer_literal(matrix, "columns"),
                          integer_literal(matrix, "bits"), integer_literal(matrix, "block")};
}

fxq_node *unpack_integers(fxq_graph *g, const fxq_tensor *shape, flat_matrix *m) {
    fxq_tensor plain = *shape;
    plain.dtype = m->dtype;
    fxq_node *n = add_filled(g, m->name, &plain, 0);
    if (!n || tensor_count(&plain) == 0)
        return n;
    int64_t length = plain.rank ? last_dim(&plain) : 1;
    for (line_reader r = start_lines(g, m, tensor_count(&plain) / length, length);
         next_line(&r, 0);)
        memcpy(element_address(&plain, r.line * length), r.elements, (size_t)length);
    return failed(fxq_graph_context(g)) ? NULL : n;
}
