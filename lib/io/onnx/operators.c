/* Finding what implements a node: a row of a table, or a function of the model. */
#include "io/onnx/ops/tables.h"
#include "io/onnx/structure.h"

#include "base/text/text.h"

enum { MOST_NAMED_NODES = 6, BASE_WORK = 1 << 19, WORK_PER_NODE = 32 };

const onnx_op *const onnx_structure_tables[] = {onnx_control_ops, onnx_sequence_ops,
                                                onnx_selection_ops, NULL};

/* "" for the standard one. */
static const char *domain_name(const char *domain) {
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* Each domain that has rows. A later version may give an operator another meaning. */
static const struct {
    const char *name;
    int oldest, newest;
} domains[] = {
    {"", 7, 29}, {"ai.onnx.ml", 1, 5}, {"com.microsoft", 1, 1}, {"com.microsoft.nchwc", 1, 1}};

static void check_opset(importer *im, const char *domain, int64_t version) {
    for (size_t i = 0; i < COUNT_OF(domains); i++) {
        if (strcmp(domains[i].name, domain) != 0)
            continue;
        const char *of = *domain ? " of " : "";
        if (version < domains[i].oldest)
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                      "opset %lld%s%s is too old: expected %d or later", (long long)version, of,
                      domain, domains[i].oldest);
        if (version > domains[i].newest)
            error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                      "opset %lld%s%s is newer than this version of fxq: expected %d or earlier",
                      (long long)version, of, domain, domains[i].newest);
    }
}

int64_t standard_opset(importer *im, Onnx__Opset *const *opsets, size_t count, int64_t fallback) {
    for (size_t i = count; i-- > 0;) {
        const char *domain = domain_name(opsets[i]->domain);
        check_opset(im, domain, opsets[i]->version);
        fallback = *domain ? fallback : opsets[i]->version;
    }
    return fallback;
}

static const onnx_op *find_row(const Onnx__Node *node) {
    const onnx_op *const *const families[] = {onnx_structure_tables, onnx_quantized_tables,
                                              onnx_float_tables};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const onnx_op *const *table = families[i]; *table; table++)
            for (const onnx_op *row = *table; row->name; row++)
                if (strcmp(row->name, or_empty(node->op)) == 0 &&
                    strcmp(domain_name(row->domain), domain_name(node->domain)) == 0)
                    return row;
    return NULL;
}

static const char *full_name(importer *im, const char *domain, const char *op,
                             const char *overload) {
    domain = domain_name(domain);
    overload = or_empty(overload);
    return or_empty(arena_format(&im->arena, "%s%s%s%s%s", domain, *domain ? "." : "", or_empty(op),
                                 *overload ? ":" : "", overload));
}

const onnx_op *find_operator(importer *im, const Onnx__Node *node,
                             const Onnx__Function **function) {
    const onnx_op *row = find_row(node);
    /* The standard's meaning comes before the model's own, but another domain's does not. */
    bool settled = im->functions.count == 0 || (row && !*domain_name(node->domain));
    *function = settled ? NULL
                        : map_pointer(&im->functions,
                                      full_name(im, node->domain, node->op, node->overload));
    return *function ? NULL : row;
}

typedef struct survey {
    importer *im;
    map seen; /* the names of missing operators, and of functions that are called */
    VEC(const Onnx__Node *) pending, missing;
} survey;

static void add_nodes(survey *s, Onnx__Node *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        (void)VEC_PUSH(&s->im->arena, &s->pending, nodes[i]);
}

static void visit(survey *s, const Onnx__Node *node) {
    importer *im = s->im;
    for (size_t i = 0; i < node->n_attributes; i++)
        if (node->attributes[i]->graph)
            add_nodes(s, node->attributes[i]->graph->nodes, node->attributes[i]->graph->n_nodes);
    const Onnx__Function *function = NULL;
    const onnx_op *row = find_operator(im, node, &function);
    im->has_block_operators |= row && row->reads_stored && row->domain;
    if (row)
        return;
    const char *name = full_name(im, node->domain, node->op, node->overload);
    if (map_find(&s->seen, name) || !map_insert(&s->seen, &im->arena, name))
        return;
    if (function)
        add_nodes(s, function->nodes, function->n_nodes);
    else
        (void)VEC_PUSH(&im->arena, &s->missing, node);
}

static void refuse_missing(const survey *s) {
    text list = {.ctx = s->im->ctx};
    for (size_t i = 0; i < s->missing.count; i++) {
        const Onnx__Node *node = s->missing.at[i];
        text_add_item(&list, "");
        text_add_escaped(&list, full_name(s->im, node->domain, node->op, node->overload));
        if (s->missing.count > MOST_NAMED_NODES)
            continue; /* a message has room for every operator, but not for their nodes too */
        text_add(&list, " (node ");
        text_add_quoted(&list, label_of(node));
        text_add(&list, ")");
    }
    error_set(list.ctx, FXQ_ERROR_UNSUPPORTED,
              "unsupported operator%s: %s; docs/onnx-operators.md lists the supported ones",
              s->missing.count > 1 ? "s" : "", text_string(&list));
    if (status_of(list.ctx) == FXQ_ERROR_UNSUPPORTED) /* and not a lack of memory for the list */
        error_set_cause(list.ctx, FXQ_CAUSE_OPERATOR, -1);
    text_free(&list);
}

void survey_operators(importer *im, const Onnx__Model *model) {
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__Function *f = model->functions[i];
        map_entry *entry =
            map_insert(&im->functions, &im->arena, full_name(im, f->domain, f->name, f->overload));
        if (entry)
            entry->pointer = f;
    }
    survey s = {im};
    add_nodes(&s, model->graph->nodes, model->graph->n_nodes);
    for (size_t i = 0; i < s.pending.count && !failed(im->ctx); i++)
        visit(&s, s.pending.at[i]);
    if (s.missing.count)
        refuse_missing(&s);
    im->work_left = BASE_WORK + WORK_PER_NODE * (int64_t)s.pending.count;
}
