/* Two passes, one that edits by hand and one made of a rule, in a pipeline with a built-in one. */
#include <fxq/fxq.h>
#include <stdio.h>

/* Replaces each call of the op `from` by one of the op `to`. */
static void swap_op(void *user, fxq_graph *graph, const fxq_pass_args *args) {
    (void)user;
    const char *from = fxq_pass_arg(args, "from");
    const char *to = fxq_pass_arg(args, "to");
    if (!from || !to) {
        fxq_error_set(fxq_graph_context(graph), FXQ_ERROR_INVALID, "expected `from` and `to`");
        return;
    }
    for (fxq_node *node = fxq_graph_first(graph); node; node = fxq_node_next(node)) {
        if (!fxq_node_is_call(node, from))
            continue;
        fxq_node *x = fxq_node_arg(node, 0);
        fxq_graph_insert_before(graph, node);
        fxq_node_replace_uses(node, fxq_add_call(graph, to, &x, 1, NULL, 0), NULL, NULL);
        fxq_node_erase(node);
    }
}

static void apply_rules(void *rules, fxq_graph *graph, const fxq_pass_args *args) {
    (void)args;
    fxq_rewrite(graph, rules);
}

int main(void) {
    fxq_context *ctx = fxq_context_new(NULL);
    fxq_rules *rules = fxq_rules_new(ctx);
    fxq_rules_add(rules, &(fxq_rule_def){.size = sizeof(fxq_rule_def),
                                         .name = "abs-of-relu",
                                         .pattern = "abs(r@relu(x))",
                                         .replacement = "r"});
    fxq_register_pass(ctx, &(fxq_pass_def){.size = sizeof(fxq_pass_def),
                                           .name = "swap",
                                           .run = swap_op,
                                           .options = "from, to"});
    fxq_register_pass(ctx, &(fxq_pass_def){.size = sizeof(fxq_pass_def),
                                           .name = "tidy",
                                           .run = apply_rules,
                                           .user = rules,
                                           .after = "swap"});

    fxq_graph *graph = fxq_parse(ctx, "fxir 1\n"
                                      "%x = placeholder : f32[n]\n"
                                      "%active = gelu(%x)\n"
                                      "%y = abs(%active)\n"
                                      "output(%y)\n");
    fxq_run_passes(graph, "swap(from=gelu, to=relu), repeat(tidy, dce)", NULL);
    char *text = fxq_graph_text(graph, 0);
    int failed = text == NULL;
    fputs(failed ? fxq_error_message(ctx) : text, failed ? stderr : stdout);
    fxq_text_free(ctx, text);
    fxq_graph_free(graph);
    fxq_rules_free(rules);
    fxq_context_free(ctx);
    return failed;
}
