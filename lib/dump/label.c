#include "dump/label.h"

#include <fxq/quantize.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_LINE = 64, LONGEST_LIST_LINE = 44, MOST_LISTED = 16, MOST_COUNTED = 10000 };

/* Graphviz reads backslash escapes and entities even in a plain label. Empties `line`, which must
 * be printable. */
static void add_line(text *label, text *line) {
    int shown = 0;
    for (const char *c = text_string(line); *c; c++) {
        if ((*c & 0xc0) != 0x80 && shown++ == LONGEST_LINE) {
            text_add(label, "...");
            break;
        }
        if (*c == '\\' || *c == '&')
            text_add(label, *c == '&' ? "&amp;" : "\\\\");
        else
            text_append(label, c, 1);
    }
    text_add(label, shown ? "\\n" : "");
    text_free(line);
}

/* "name = value", or whichever is given. Frees the value. */
static void add_pair(text *label, const char *name, char *value) {
    text line = {.ctx = label->ctx};
    text_add_escaped(&line, name);
    text_format(&line, "%s%s", *name && value ? " = " : "", value ? value : "");
    add_line(label, &line);
    fxq_text_free(label->ctx, value);
}

static void add_constant(text *label, const view *v, const fxq_node *n) {
    const fxq_tensor *value = fxq_node_tensor(n);
    add_pair(label, fxq_node_target(n),
             fxq_tensor_count(value) == 1 ? fxq_elements_text(n, 0)
                                          : fxq_type_text(v->graph, value));
}

static bool is_8_bit(const fxq_node *n) {
    const fxq_tensor *type = n ? fxq_node_tensor(n) : NULL;
    return type && (type->dtype == FXQ_U8 || type->dtype == FXQ_S8);
}

/* True for a call on 8-bit codes, and for one that reads a dequantize of them, since lowering can
 * take that to int8. */
static bool works_on_codes(const fxq_node *n) {
    const fxq_node *x = fxq_node_arg(n, 0);
    return fxq_node_get_kind(n) == FXQ_CALL_FUNCTION &&
           (is_8_bit(n) || is_8_bit(x) ||
            (fxq_node_is_call(x, "dequantize") && is_8_bit(fxq_node_arg(x, 0))));
}

static bool is_member(const view *v, const view_box *b, const fxq_node *n) {
    return v->box_of[fxq_node_id(n)] == (size_t)(b - v->boxes.at) + 1;
}

/* Only the start of a long box is looked at, since a module's nodes may lie far apart. */
static const fxq_node *next_member(const view *v, const view_box *b, const fxq_node *n,
                                   int *budget) {
    do
        n = n == b->last || --*budget == 0 ? NULL : fxq_node_next(n);
    while (n && !is_member(v, b, n));
    return n;
}

const char *box_colour(const view *v, const view_box *b) {
    static const char *const by_kind[] = {[FXQ_PLACEHOLDER] = "#c8e6c9",
                                          [FXQ_GET_ATTR] = "#eeeeee",
                                          [FXQ_CALL_FUNCTION] = "#d6e6fb",
                                          [FXQ_OUTPUT] = "#e3d3f2"};
    int budget = MOST_COUNTED;
    for (const fxq_node *n = b->first; n; n = next_member(v, b, n, &budget))
        if (works_on_codes(n))
            return "#ffe0b2";
    return by_kind[fxq_node_get_kind(b->last)];
}

/* Strings in the order in which they first came, each with a count. Any past the last are lost. */
typedef struct tally {
    int count;
    bool overflowed;
    struct {
        char name[LONGEST_LINE];
        int times;
    } at[MOST_LISTED];
} tally;

static void tally_add(tally *t, const char *name) {
    int same = 0;
    while (same < t->count && strncmp(t->at[same].name, name, LONGEST_LINE - 1) != 0)
        same++;
    if (same == MOST_LISTED) {
        t->overflowed = true;
        return;
    }
    if (same == t->count)
        snprintf(t->at[t->count++].name, LONGEST_LINE, "%s", name);
    t->at[same].times++;
}

/* Goes on from the start of `line`, as in "2 matmul, softmax", over as many lines as it takes. */
static void add_tally(text *label, text *line, const tally *t, bool with_counts) {
    for (int i = 0; i < t->count; i++) {
        text_add(line, i ? "," : "");
        if (i && line->length + strlen(t->at[i].name) > LONGEST_LIST_LINE)
            add_line(label, line);
        text_add(line, line->length ? " " : "");
        if (with_counts && t->at[i].times > 1)
            text_format(line, "%d ", t->at[i].times);
        text_add(line, t->at[i].name);
    }
    text_add(line, t->overflowed ? ", ..." : "");
    add_line(label, line);
}

/* The types of the matrices and filters that the node reads. Biases and scales would be clutter. */
static void tally_weights(tally *weights, const view *v, const fxq_node *n) {
    for (int i = 0; i < fxq_node_arg_count(n); i++) {
        const fxq_node *value = fxq_node_arg(n, i);
        const fxq_node *source = value ? v->fixed_source[fxq_node_id(value)] : NULL;
        const fxq_tensor *type = source ? fxq_node_tensor(source) : NULL;
        if (!type || fxq_node_get_kind(source) != FXQ_GET_ATTR || type->rank < 2)
            continue;
        char *name = fxq_type_text(v->graph, type);
        tally_add(weights, name ? name : "");
        fxq_text_free(v->arena.ctx, name);
    }
}

/* Within a block's frame, the rest of the path is enough, unless it is a bare index. */
static const char *module_title(const view_box *b) {
    const char *rest = b->block ? b->module + strlen(b->block) + 1 : b->module;
    return is_digit(*rest) ? b->module : rest;
}

static void label_group(text *label, const view *v, const view_box *b) {
    text line = {.ctx = label->ctx};
    if (b->module)
        text_add_escaped(&line, module_title(b));
    else if (!v->places)
        text_format(&line, "%%%s to %%%s", fxq_node_name(b->first), fxq_node_name(b->last));
    add_line(label, &line);
    tally ops = {0};
    tally weights = {0};
    int budget = MOST_COUNTED;
    for (const fxq_node *n = b->first; n; n = next_member(v, b, n, &budget)) {
        tally_add(&ops, fxq_node_get_kind(n) == FXQ_CALL_FUNCTION
                            ? fxq_node_target(n)
                            : fxq_node_kind_name(fxq_node_get_kind(n)));
        tally_weights(&weights, v, n);
    }
    bool is_all_counted = budget > 0;
    if (!v->places)
        text_format(&line, "%lld nodes:", (long long)b->node_count);
    add_tally(label, &line, &ops, is_all_counted && (v->places || ops.count > 1));
    text_add(&line, weights.count ? "weights:" : "");
    add_tally(label, &line, &weights, is_all_counted);
    for (size_t i = 0; v->places && i < v->arrows.count; i++) {
        const arrow *a = &v->arrows.at[i];
        if (a->is_hidden && &v->boxes.at[a->to] == b)
            text_format(&line, "also reads %%%s", fxq_node_name(view_source(v, a->value)));
        add_line(label, &line);
    }
}

/* As in "gather of positions.weight = f32[n, 384]", or without a weight "%iota = s64[n]". */
static void add_folded_call(text *label, const view *v, const fxq_node *n) {
    const fxq_node *source = v->fixed_source[fxq_node_id(n)];
    text name = {.ctx = label->ctx};
    if (fxq_node_get_kind(source) == FXQ_GET_ATTR && fxq_node_tensor(source)->rank > 0)
        text_format(&name, "%s of %s", fxq_node_target(n), fxq_node_target(source));
    else
        text_format(&name, "%%%s", fxq_node_name(n));
    add_pair(label, text_string(&name),
             fxq_node_tensor(n) ? fxq_type_text(v->graph, fxq_node_tensor(n)) : NULL);
    text_free(&name);
}

static void label_node(text *label, const view *v, const fxq_node *n) {
    add_pair(label, fxq_node_target(n), NULL);
    if (fxq_node_get_kind(n) == FXQ_CALL_FUNCTION)
        add_pair(label, *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n), NULL);
    fxq_literal literal;
    for (int i = 0; fxq_node_literal(n, i, &literal); i++)
        add_pair(label, literal.name, fxq_literal_text(v->graph, &literal));
    for (int i = 0, lines = 0; i < fxq_node_arg_count(n) && lines < MOST_LISTED; i++) {
        const fxq_node *source = fxq_node_arg(n, i) ? view_source(v, fxq_node_arg(n, i)) : n;
        if (fxq_node_get_kind(n) == FXQ_OUTPUT && ++lines)
            add_pair(label, fxq_graph_output_name(v->graph, i), NULL);
        if (v->options.compact && v->fixed_source[fxq_node_id(source)] && source != v->centre &&
            source != n && ++lines)
            (fxq_node_get_kind(source) == FXQ_GET_ATTR ? add_constant : add_folded_call)(label, v,
                                                                                         source);
    }
}

void label_box(text *label, const view *v, const view_box *b) {
    if (b->node_count > 1 || (v->places && fxq_node_get_kind(b->first) == FXQ_CALL_FUNCTION))
        label_group(label, v, b);
    else if (fxq_node_get_kind(b->first) == FXQ_GET_ATTR)
        add_constant(label, v, b->first);
    else
        label_node(label, v, b->first);
}

void label_path(text *label, const char *path) {
    add_pair(label, path, NULL);
}

static void add_qparams(text *label, const fxq_qparams *p) {
    const fxq_tensor *scale = fxq_node_tensor(p->scale);
    const fxq_tensor *zero_point = fxq_node_tensor(p->zero_point);
    text line = {.ctx = label->ctx};
    if (fxq_node_get_kind(p->scale) != FXQ_GET_ATTR ||
        fxq_node_get_kind(p->zero_point) != FXQ_GET_ATTR) {
        text_add(&line, "dynamic scale");
    } else if (scale->rank > 0 || !scale->data || !zero_point->data) {
        text_format(&line, "%lld scales on axis %d", (long long)fxq_tensor_count(scale), p->axis);
    } else {
        text_add(&line, "scale ");
        text_add_real(&line, *(const float *)scale->data, true);
        text_format(&line, ", zero %d", (int)*(const int32_t *)zero_point->data);
    }
    add_line(label, &line);
}

void label_arrow(text *label, const view *v, const arrow *a) {
    const fxq_node *value = a->value;
    const fxq_node *source = view_source(v, value);
    if (!fxq_node_tensor(value) || fxq_node_get_kind(source) == FXQ_GET_ATTR)
        return;
    /* An arrow that stands for a pair carries the pair's codes. */
    if (source != value && !is_8_bit(value) && fxq_node_tensor(fxq_node_arg(value, 0)))
        value = fxq_node_arg(value, 0);
    if (a->is_aside)
        text_format(label, " %%%s\\n", fxq_node_name(source));
    text_add(label, " ");
    add_pair(label, "", fxq_type_text(v->graph, fxq_node_tensor(value)));
    fxq_qparams p = {sizeof p};
    if (fxq_node_tensor(value)->dtype != FXQ_F32 && fxq_node_qparams(value, &p))
        add_qparams(label, &p);
}
