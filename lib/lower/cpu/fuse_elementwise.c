/* Fusing connected elementwise ops into one `expression`, which makes one pass over memory.
 *
 * A sweep from the last node to the first puts each node in the group that holds all of its users,
 * if there is one and it has room, and otherwise starts a group. So a group has one result, its
 * *root*. Each step still rounds as its op does, and no bit changes. */
#include "ir/loops.h"
#include "kernels/elements.h"
#include "lower/cpu/elementwise.h"

/* A group's arguments are all live at once, so a long sum is not fused into one step. */
enum { MOST_LARGE_ARGS = 4 };

typedef struct group {
    fxq_node *members[MOST_EXPRESSION_STEPS]; /* from the root back */
    fxq_node *args[MOST_EXPRESSION_ARGS + MOST_STEP_ARGS];
    int member_count, arg_count, instructions;
    size_t text_length;
    size_t stage; /* the nodes between two barriers */
} group;

typedef struct fuser {
    arena arena;
    text steps;
    group **group_of; /* by node id */
    bool *varies;     /* by node id; a session runs the other nodes once for each binding */
    size_t stage;
} fuser;

/* 0 if the node cannot be fused. */
static int instructions_of(fxq_node *n, const fxq_pass_args *args) {
    if (!can_be_step(n->op) || pass_keeps(args, n->op))
        return 0;
    const fxq_tensor *in[MOST_STEP_ARGS];
    op_call call = node_call(n, in, n->results);
    return conversion_of(n).scale && conversion_of(n).scale->results->rank
               ? 0
               : instructions_for(&call);
}

/* Whether it is worth a look: an op with no elementwise neighbour stays as it is. */
static bool has_elementwise_argument(const fxq_node *n) {
    for (int i = 0; i < n->arg_count; i++)
        if (arg(n, i) && (has_trait(arg(n, i), OP_ELEMENTWISE) || conversion_of(arg(n, i)).scale))
            return true;
    return false;
}

static int index_among(fxq_node *const *nodes, int count, const fxq_node *n) {
    int at = 0;
    while (at < count && nodes[at] != n)
        at++;
    return at;
}

/* With every operand as value 0. */
static expression_step step_of(const fxq_node *n) {
    expression_step s = {n->op};
    if (n->op->attrs_size)
        memcpy(&s.attrs, n->attrs, n->op->attrs_size);
    /* It has one scale, so no axis. */
    if (conversion_of(n).scale)
        s.attrs.quantize.axis = 0;
    return s;
}

/* Changes nothing, and is false, if the group has no room. */
static bool join(fuser *f, group *into, fxq_node *n, int instructions) {
    if (into->member_count == MOST_EXPRESSION_STEPS)
        return false;
    group g = *into;
    g.members[g.member_count++] = n;
    int own = index_among(g.args, g.arg_count, n);
    if (own < g.arg_count)
        g.args[own] = g.args[--g.arg_count];
    for (int i = 0; i < n->arg_count; i++)
        if (index_among(g.args, g.arg_count, arg(n, i)) == g.arg_count)
            g.args[g.arg_count++] = arg(n, i);
    int large = 0;
    for (int i = 0; i < g.arg_count; i++)
        large +=
            g.args[i]->op && same_shape(g.args[i]->results, n->results) && !is_scalar(n->results);
    expression_step s = step_of(n);
    text_clear(&f->steps);
    step_print(&f->steps, &s, 0);
    g.text_length += f->steps.length + 1;
    g.instructions += instructions;
    if (g.arg_count > MOST_EXPRESSION_ARGS || large > MOST_LARGE_ARGS ||
        g.text_length > FIELD_TEXT_BYTES || g.instructions > MOST_INSTRUCTIONS)
        return false;
    *into = g;
    f->group_of[n->id] = into;
    return true;
}

/* A value that is broadcast stays outside, or it would be computed again for each copy. So does
 * one that depends only on sizes, or it would be computed again in each run. */
static group *group_of_users(const fuser *f, const fxq_node *n) {
    group *g = n->uses ? f->group_of[n->uses->user->id] : NULL;
    for (const use *u = n->uses; g && u; u = u->next)
        g = f->group_of[u->user->id] == g ? g : NULL;
    if (!g || f->varies[n->id] != f->varies[g->members[0]->id])
        return NULL;
    return g->stage == f->stage && same_shape(n->results, g->members[0]->results) ? g : NULL;
}

static void assign_group(fuser *f, fxq_node *n, const fxq_pass_args *args) {
    group *g = n->op ? group_of_users(f, n) : NULL;
    int instructions = g || (n->op && has_elementwise_argument(n)) ? instructions_of(n, args) : 0;
    if (!instructions || (g && join(f, g, n, instructions)))
        return;
    g = arena_copy(&f->arena, &(group){.stage = f->stage}, sizeof *g);
    if (g)
        join(f, g, n, instructions);
}

static void replace_group(fuser *f, const group *g) {
    fxq_node *root = g->members[0];
    const int last = g->arg_count + g->member_count - 1;
    text_clear(&f->steps);
    for (int i = g->member_count - 1; i >= 0; i--) {
        const fxq_node *n = g->members[i];
        expression_step s = step_of(n);
        for (int k = 0; k < n->arg_count; k++) {
            int at = index_among(g->args, g->arg_count, arg(n, k));
            s.in[k] =
                at < g->arg_count ? at : last - index_among(g->members, g->member_count, arg(n, k));
        }
        step_print(&f->steps, &s, last - i);
    }
    expression_attrs attrs = {{0}};
    memcpy(attrs.steps, text_string(&f->steps), f->steps.length);
    graph_insert_before(root->graph, root);
    fxq_node *fused = graph_call(root->graph, &op_expression, &attrs, g->args, g->arg_count);
    /* Broadcasting the same free sizes in another order can give another formula for them. */
    if (fused && same_type(fused->results, root->results))
        node_replace(root, fused);
    else if (fused)
        node_erase(fused);
}

static void fuse_elementwise(void *user, fxq_graph *g, const fxq_pass_args *args) {
    (void)user;
    fuser f = {{.ctx = g->ctx}, {.ctx = g->ctx}};
    f.group_of = ARENA_NEW(&f.arena, group *, g->id_count);
    f.varies = ARENA_NEW(&f.arena, bool, g->id_count);
    for (const fxq_node *n = g->first; n && f.varies; n = n->next) {
        f.varies[n->id] = n->kind == FXQ_PLACEHOLDER || has_trait(n, OP_KEEP);
        for (int i = 0; i < n->arg_count; i++)
            f.varies[n->id] |= arg(n, i) && f.varies[arg(n, i)->id];
    }
    VEC(const group *) groups = {0};
    for (fxq_node *n = g->output; n && !failed(g->ctx); n = n->previous) {
        f.stage += is_barrier(n);
        assign_group(&f, n, args);
        if (f.group_of[n->id] && f.group_of[n->id]->members[0] == n)
            (void)VEC_PUSH(&f.arena, &groups, f.group_of[n->id]);
    }
    /* Later groups first, while the roots that they read are still there. */
    for (size_t i = 0; i < groups.count && !failed(g->ctx); i++)
        if (groups.at[i]->member_count > 1)
            replace_group(&f, groups.at[i]);
    text_free(&f.steps);
    arena_free(&f.arena);
}

const pass pass_fuse_elementwise = {
    "fuse-elementwise", "join elementwise ops into expressions, which run in one pass over memory",
    .def = {.run = fuse_elementwise, .options = "keep"}};
