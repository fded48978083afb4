/* Reading the text form, which docs/formats.md describes. */
#include "ir/formats/parse.h"

#include "base/arith.h"
#include "base/os/float_mode.h"
#include "base/progress.h"
#include "ir/formats/lexer.h"
#include "ir/formats/print.h"
#include "ir/loops.h"
#include "ir/op/unregistered.h"

#include <fxq/file.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct parser {
    lexer lex;
    fxq_graph *graph;
    fxq_context *ctx;
    constant *stored;
    const char *end;
    insertion_point defaults; /* for a statement that gives no origin or scope */
    bool is_whole_graph;      /* and so perhaps a saved one, unlike a statement that is added */
    const char *fault_at;     /* where the error is, if not at the lexer's place */

    VEC(fxq_node *) args;
    int64_t stored_end; /* of the last constant, so that no byte serves two */
} parser;

/* A statement, read whole before its node is made because the origin comes last. */
typedef struct statement {
    const char *name, *target;
    const fxq_op *op;
    attrs_buffer attrs;
    constant *value;
    int type_count;
    fxq_tensor types[MAX_RESULTS];
} statement;

#define REJECT(p, ...) error_set((p)->ctx, FXQ_ERROR_FORMAT, __VA_ARGS__)

static fxq_node *parse_reference(parser *p) {
    lex_expect(&p->lex, "%");
    const char *place = p->lex.at;
    const char *name = lex_word(&p->lex);
    fxq_node *n = fxq_graph_find(p->graph, name);
    if (!n && lex_ok(&p->lex)) {
        p->fault_at = place - 1;
        REJECT(p, "%%%s is not defined", name);
    }
    return n;
}

static fxq_tensor parse_type(parser *p) {
    fxq_tensor type = {0};
    while (type.dtype < FXQ_BOOL && !lex_accept(&p->lex, dtype_names[type.dtype]))
        type.dtype++;
    if (type.dtype == FXQ_BOOL && !lex_accept(&p->lex, dtype_names[FXQ_BOOL]))
        lex_unexpected(&p->lex, "a dtype");
    fxq_literal shape = lex_literal(&p->lex, &p->graph->dims, FXQ_LITERAL_INTS);
    type.rank = shape.count;
    memcpy(type.shape, shape.ints, sizeof type.shape);
    return type;
}

/* For a call, the op says how many types to expect, unless it is not registered. */
static void parse_types(parser *p, statement *s, bool of_call) {
    bool is_open = of_call && !s->op;
    int most = is_open ? MAX_RESULTS : s->op ? s->op->tuple_size : 0;
    if (!most || (is_open && lex_peek(&p->lex) != '(')) {
        s->types[s->type_count++] = parse_type(p);
        return;
    }
    for (; s->type_count < most && !(is_open && s->type_count > 1 && lex_peek(&p->lex) == ')');
         s->type_count++) {
        lex_expect(&p->lex, s->type_count ? "," : "(");
        s->types[s->type_count] = parse_type(p);
    }
    lex_expect(&p->lex, ")");
}

static constant *parse_stored(parser *p, fxq_tensor type) {
    int64_t offset = lex_integer(&p->lex);

    if (!p->stored || offset < 0 || offset % MEMORY_ALIGNMENT ||
        (int64_t)tensor_bytes(&type) > p->stored->tensor.shape[0] - offset) {
        REJECT(p, "the constant lies outside the stored data");
        return NULL;
    }
    if (offset < p->stored_end) {
        REJECT(p, "the constant starts before the end of the one before it");
        return NULL;
    }
    p->stored_end = offset + (int64_t)tensor_bytes(&type);
    type.data = (char *)p->stored->tensor.data + offset;
    return constant_view(p->ctx, &type, p->stored);
}

static constant *parse_summary(parser *p, const fxq_tensor *type) {
    lex_expect(&p->lex, "(");
    double low = lex_real(&p->lex, true);
    lex_expect(&p->lex, ",");
    double high = lex_real(&p->lex, true);
    lex_expect(&p->lex, ")");
    constant *c = constant_view(p->ctx, type, NULL);
    if (c) {
        c->low = low;
        c->high = high;
    }
    return c;
}

static void parse_element(parser *p, const fxq_tensor *t, int64_t index) {
    const dtype_info *info = &dtypes[t->dtype];
    if (info->is_float) {
        element_set_real(t, index, lex_real(&p->lex, t->dtype != FXQ_F64));
        return;
    }
    bool as_bits = t->dtype == FXQ_U64 && is_digit(lex_peek(&p->lex));
    int64_t value = as_bits ? lex_integer_bits(&p->lex) : lex_integer(&p->lex);
    if (!as_bits && (value < info->lowest || value > info->highest))
        REJECT(p, "%" PRId64 " does not fit %s", value, dtype_names[t->dtype]);
    element_set_integer(t, index, value);
}

static constant *parse_elements(parser *p, const fxq_tensor *type) {
    int64_t count = tensor_count(type);
    lex_expect(&p->lex, "[");
    /* Each element takes a character, so a short text cannot ask for much memory. */
    constant *c = count <= p->end - p->lex.at ? constant_new(p->ctx, type) : NULL;
    int64_t seen = 0;
    progress_begin(p->ctx, "loading", count);
    while (c && progress_at_element(p->ctx, seen) && lex_more(&p->lex, seen > 0, "]") &&
           seen++ < count)
        parse_element(p, &c->tensor, seen - 1);
    progress_end(p->ctx);
    if (seen != count)
        REJECT(p, "the constant's type has %" PRId64 " elements, but its list has %s", count,
               seen < count ? "fewer" : "more");
    return c;
}

static constant *parse_value(parser *p, const fxq_tensor *type) {
    if (!is_concrete(type))
        REJECT(p, "a constant cannot have a free dimension");
    if (!lex_expect(&p->lex, "=") || !tensor_check(p->ctx, type))
        return NULL;
    return lex_accept(&p->lex, "@")       ? parse_stored(p, *type)
           : lex_accept(&p->lex, "range") ? parse_summary(p, type)
                                          : parse_elements(p, type);
}

static void parse_literal(parser *p, statement *s, call_outline *outline) {
    const char *name = lex_word(&p->lex);
    if (!s->op) {
        lex_expect(&p->lex, "=");
        outline_read_literal(outline, name, &p->lex, &p->graph->dims);
        return;
    }
    const field *f = field_find(s->op->fields, name);
    if (!f) {
        REJECT(p, "%s has no literal `%s`", s->op->name, name);
        return;
    }
    lex_expect(&p->lex, "=");
    fxq_literal value = lex_literal(&p->lex, &p->graph->dims, field_literal_kind(f));
    field_set(&p->graph->dims, f, &s->attrs, &value);
}

static void parse_call(parser *p, statement *s) {
    const char *name = lex_dotted(&p->lex);
    s->op = op_find(p->ctx, name);
    if (!s->op && !is_custom_name(p->lex.arena, name)) {
        error_set(p->ctx, FXQ_ERROR_UNSUPPORTED, "there is no op '%s'", name);
        return;
    }
    call_outline outline = {name};
    fields_set_defaults(s->op ? s->op->fields : NULL, &s->attrs);
    p->args.count = 0;
    lex_expect(&p->lex, "(");
    for (int i = 0; lex_more(&p->lex, i, ")"); i++) {
        bool absent = lex_accept(&p->lex, "none");
        if (absent || lex_peek(&p->lex) == '%')
            (void)VEC_PUSH(p->lex.arena, &p->args, absent ? NULL : parse_reference(p));
        else
            parse_literal(p, s, &outline);
    }
    if (lex_accept(&p->lex, ":"))
        parse_types(p, s, true);
    outline.arg_count = (int)p->args.count;
    outline.result_count = s->type_count;
    if (!s->op)
        s->op = unregistered_op(&outline, &p->graph->dims, &s->attrs);
}

static void read_statement(parser *p, statement *s) {
    s->name = lex_word(&p->lex);
    lex_expect(&p->lex, "=");
    bool is_constant = lex_accept(&p->lex, "get_attr");
    if (is_constant || lex_accept(&p->lex, "placeholder")) {
        s->target = lex_peek(&p->lex) == '"' ? lex_string(&p->lex) : s->name;
        lex_expect(&p->lex, ":");
        parse_types(p, s, false);
        s->value = is_constant ? parse_value(p, s->types) : NULL;
    } else {
        parse_call(p, s);
    }
    const char *origin = lex_accept(&p->lex, "from") ? lex_string(&p->lex) : p->defaults.origin;
    const char *scope = lex_accept(&p->lex, "in") ? lex_string(&p->lex) : p->defaults.scope;
    fxq_graph_set_origin(p->graph, origin, scope);
}

static void check_declared_types(parser *p, const statement *s, const fxq_node *n) {
    for (int i = 0; i < s->type_count; i++) {
        if (same_type(&s->types[i], &n->results[i]))
            continue;
        char *inferred = fxq_type_text(p->graph, &n->results[i]);
        REJECT(p, "%%%s is declared with the wrong type: its arguments give %s", s->name,
               inferred ? inferred : "");
        fxq_text_free(p->ctx, inferred);
    }
}

static fxq_node *make_call(parser *p, const statement *s) {
    p->graph->next_name = s->name;
    return graph_call_declared(p->graph, s->op, &s->attrs, p->args.at, (int)p->args.count,
                               s->types);
}

/* Release 0.1 saved calls whose free sizes can never agree, and its files must still open. A saved
 * statement always declares its type, so one that does gets a second try, without the proofs. */
static fxq_node *make_stored_call(parser *p, const statement *s) {
    fxq_graph *g = p->graph;
    g->ill_typed = false;
    fxq_node *n = make_call(p, s);
    if (n || !p->is_whole_graph || !s->type_count || !g->ill_typed || g->dims.skips_proofs)
        return n;
    char fault[ERROR_MESSAGE_BYTES];
    snprintf(fault, sizeof fault, "%s", fxq_error_message(p->ctx));
    fxq_error_clear(p->ctx);
    g->dims.skips_proofs = true;
    n = make_call(p, s);
    g->dims.skips_proofs = n != NULL;
    if (n)
        warn(p->ctx, "this node cannot run: %s", fault);
    return n;
}

static fxq_node *make_node(parser *p, const statement *s) {
    fxq_graph *g = p->graph;
    if (map_pointer(&g->names.used, s->name))
        REJECT(p, "%%%s %s", s->name,
               strcmp(s->name, "output") == 0 ? "is the output node's name" : "is defined twice");
    if (!is_identifier(s->name))
        REJECT(p, "%%%s starts with a digit", s->name);
    if (s->value && map_pointer(&g->paths.used, s->target))
        REJECT(p, "there is already a constant '%s'", s->target);
    g->next_name = s->name;
    fxq_node *n = s->op      ? make_stored_call(p, s)
                  : s->value ? graph_constant(g, s->target, s->value)
                             : fxq_add_input(g, s->target, s->types);
    g->next_name = NULL;
    g->given_elements += constant_of(n) ? tensor_count(n->results) : 0;
    if (n)
        check_declared_types(p, s, n);
    if (n && failed(p->ctx))
        node_erase(n);
    return failed(p->ctx) ? NULL : n;
}

/* `alone` if nothing may follow it. */
static fxq_node *parse_statement(parser *p, bool alone) {
    const char *start = p->lex.at - 1;
    statement s = {.target = ""};
    read_statement(p, &s);
    if (alone && lex_peek(&p->lex))
        lex_unexpected(&p->lex, "the end of the statement");
    if (!lex_ok(&p->lex)) {
        constant_release(s.value);
        return NULL;
    }
    fxq_node *n = make_node(p, &s);
    p->fault_at = n ? NULL : start;
    return n;
}

static void parse_outputs(parser *p) {
    lex_expect(&p->lex, "(");
    for (int i = 0; lex_more(&p->lex, i, ")"); i++) {
        const char *name = lex_peek(&p->lex) == '"' ? lex_string(&p->lex) : NULL;
        if (name)
            lex_expect(&p->lex, "=");
        fxq_node *value = parse_reference(p);
        if (value)
            fxq_add_output(p->graph, name ? name : value->name, value);
        while (lex_accept(&p->lex, "squeeze")) {
            unsigned axis = (unsigned)min64(lex_integer(&p->lex) & INT64_MAX, FXQ_MAX_RANK);
            fxq_graph_set_squeezed_axes(p->graph, i,
                                        fxq_graph_squeezed_axes(p->graph, i) | 1U << axis);
        }
    }
}

static void parse_graph(parser *p) {
    lex_expect(&p->lex, "fxir");
    int64_t version = lex_integer(&p->lex);
    if (version < 1)
        REJECT(p, "%" PRId64 " is not a version", version);
    if (version > TEXT_VERSION)
        error_set(p->ctx, FXQ_ERROR_UNSUPPORTED,
                  "text version %" PRId64 " needs a newer fxq; this one reads version %d", version,
                  TEXT_VERSION);
    while (version > 1 && lex_accept(&p->lex, "metadata")) {
        const char *key = lex_string(&p->lex);
        lex_expect(&p->lex, "=");
        fxq_graph_set_metadata(p->graph, key, lex_string(&p->lex));
    }
    const char *start = p->lex.at;
    progress_begin(p->ctx, "loading", p->end - start);
    while (progress_reach(p->ctx, p->lex.at - start) && lex_accept(&p->lex, "%"))
        parse_statement(p, false);
    progress_end(p->ctx);
    if (lex_accept(&p->lex, "output"))
        parse_outputs(p);
    else
        lex_unexpected(&p->lex, "a %node or 'output'");
    if (lex_peek(&p->lex))
        lex_unexpected(&p->lex, "the end of the text");
}

bool looks_like_text(const char *bytes, size_t count) {
    size_t at = lex_mark_length(bytes, count);
    for (bool comment = false; at < count && bytes[at]; at++) {
        comment = bytes[at] == '#' || (comment && bytes[at] != '\n' && bytes[at] != '\r');
        if (!comment && !strchr(" \t\r\n", bytes[at]))
            break;
    }
    return count - at >= 4 && memcmp(bytes + at, "fxir", 4) == 0;
}

fxq_graph *graph_parse(fxq_context *ctx, const char *source, constant *stored) {
    fxq_graph *g = fxq_graph_new(ctx);
    if (!g)
        return NULL;
    arena scratch = {.ctx = ctx};
    const char *end = source + strlen(source);
    source += lex_mark_length(source, (size_t)(end - source));
    parser p = {{&scratch, source, source, 0}, g, ctx, stored, end, g->insert, true};
    parse_graph(&p);
    graph_insert_before(g, NULL);
    if (failed(ctx))
        lex_locate_error(&p.lex, p.fault_at ? p.fault_at : p.lex.at);
    if (!check_loops(ctx, g)) {
        fxq_graph_free(g);
        g = NULL;
    }
    arena_free(&scratch);
    return g;
}

fxq_graph *fxq_parse(fxq_context *ctx, const char *source) {
    IN_DEFAULT_FLOAT_MODE;
    return check_given(ctx, source, "a text") ? graph_parse(ctx, source, NULL) : NULL;
}

fxq_node *fxq_add_statement(fxq_graph *graph, const char *source) {
    IN_DEFAULT_FLOAT_MODE;
    if (!graph || failed(graph->ctx) || !check_given(graph->ctx, source, "a statement"))
        return NULL;
    arena scratch = {.ctx = graph->ctx};

    parser p = {{&scratch, source, source, 0}, graph,        graph->ctx, NULL,
                source + strlen(source),       graph->insert};
    fxq_node *n = lex_expect(&p.lex, "%") ? parse_statement(&p, true) : NULL;
    graph->insert = p.defaults;
    arena_free(&scratch);
    return n;
}
