/* Which qconfig a node gets, and which nodes are excluded, against the vectors. */
#include "quant/vectors.h"

#include "quant/policy/policy.h"

#include <ctype.h>

typedef VEC(fxq_setting) setting_list;

/* A label such as "q3" becomes a fixed observer with that zero point. */
static const char *spec_of(const json_t *label) {
    return json_is_null(label) ? "float"
                               : arena_format(scratch, "activation=fixed(scale=1, zero_point=%s)",
                                              json_string_value(label) + 1);
}

static const qconfig **resolve(quant_policy *p, const fxq_graph *g, const setting_list *settings) {
    policy_init(
        p, ctx,
        &(fxq_quantize_options){sizeof(fxq_quantize_options), settings->at, (int)settings->count});
    assert_ok();
    return policy_resolve(p, g, scratch);
}

static bool check_qconfig(json_t *c) {
    static const char *const lists[][2] = {
        {"op_type", "qconfig-op"}, {"regex", "qconfig-pattern"}, {"name", "qconfig-name"}};
    setting_list settings = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        EACH_ITEM(entry, GET(c, lists[i][0])) {
            fxq_setting s = {lists[i][1], spec_of(json_array_get(entry, 1)),
                             json_string_value(json_array_get(entry, 0))};
            ck_assert(VEC_PUSH(scratch, &settings, s));
        }
    }
    EACH_ITEM(query, GET(c, "queries")) {
        fxq_graph *g = keep(fxq_graph_new(ctx));
        fxq_node *x = fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32, 2, {2, 2}});
        fxq_graph_set_origin(g, NULL, json_string_value(json_array_get(query, 1)));
        const fxq_node *n =
            CALL(g, op_find(ctx, json_string_value(json_array_get(query, 0))), NULL, x, x);
        quant_policy p;
        const qconfig *config = resolve(&p, g, &settings)[n->id];
        const char *label =
            config == p.global ? json_string_value(GET(c, "global"))
            : config ? arena_format(scratch, "q%d", (int)config->activation.attrs.zero_point)
                     : NULL;
        policy_free(&p);
        ck_assert_pstr_eq(label, json_string_value(json_array_get(query, 2)));
    }
    return true;
}

/* The vectors have no shapes. Every value is f32[1, 1], but for gather's indices. */
static void add_onnx_node(fxq_graph *g, const json_t *node) {
    char *op =
        arena_string(scratch, is_word(node, "op", "ReduceMean") ? "mean" : word_at(node, "op"));
    for (char *letter = op; *letter; letter++)
        *letter = (char)tolower(*letter);
    fxq_node *args[2] = {0};
    EACH_ITEM(input, GET(node, "inputs")) {
        bool index = input_at == 1 && strcmp(op, "gather") == 0;
        args[input_at] = map_pointer(&g->names.used, json_string_value(input));
        if (!args[input_at])
            args[input_at] =
                fxq_add_input(g, json_string_value(input),
                              &(fxq_tensor){index ? FXQ_S64 : FXQ_F32, 2 - index, {1, 1}});
    }
    g->next_name = word_at(node, "name");
    graph_call(g, op_find(ctx, op), NULL, args, args[1] ? 2 : 1);
    assert_ok();
}

static bool check_exclusion(json_t *c) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    EACH_ITEM(node, GET(c, "nodes")) {
        add_onnx_node(g, node);
    }
    const char *rule = NULL;
    json_t *names = NULL;
    json_object_foreach(GET(c, "excluded"), rule, names) {
        quant_policy p;
        const qconfig **configs =
            resolve(&p, g, &(setting_list){&(fxq_setting){"exclude", rule}, 1});
        size_t excluded = 0;
        EACH_NODE(n, g) {
            excluded += n->op && !configs[n->id];
        }
        ck_assert_uint_eq(excluded, json_array_size(names));
        EACH_ITEM(name, names) {
            ck_assert_ptr_null(configs[node_named(g, json_string_value(name))->id]);
        }
        policy_free(&p);
    }
    return true;
}

static const topic topics[] = {{"qconfig", 24, check_qconfig}, {"exclusion", 8, check_exclusion}};

START_TEST(rules_match) {
    each_case(&topics[_i]);
}
END_TEST

void add_rule_tests(TCase *tests) {
    tcase_add_loop_test(tests, rules_match, 0, COUNT_OF(topics));
}
