/* Names, and the graphs that prepare and convert make, against the vectors. */
#include "quant/vectors.h"
#include "support/models.h"

#include "quant/policy/policy.h"

#include <fxq/dump.h>

static bool check_names(json_t *c) {
    name_set nodes = {0};
    name_set paths = {0};
    bool reserved = is_word(c, "kind", "reserved");
    for (size_t i = 0; i < json_array_size(GET(c, "names")); i++) {
        const char *expected = json_string_value(json_array_get(GET(c, "names"), i));
        const char *asked =
            reserved ? expected : json_string_value(json_array_get(GET(c, "requests"), i));
        if (is_word(c, "kind", "node_from_target"))
            asked = name_from_target(scratch, asked);
        const char *given = is_word(c, "kind", "attribute")
                                ? path_take(&paths, scratch, name_clean(scratch, asked), c)
                                : node_name_new(&nodes, scratch, asked, c);
        ck_assert_str_eq(given, reserved ? arena_format(scratch, "%s_1", expected) : expected);
    }
    return true;
}

static observer_attrs observer_from(const json_t *o) {
    observer_attrs a = observer_of_type(word_at(o, "dtype"));
    a.symmetric = flag_at(o, "symmetric");
    a.dynamic = flag_at(o, "dynamic");
    a.per_channel = json_is_number(GET(o, "axis"));
    a.axis = int_at(o, "axis");
    if (observer_is_integer(&a))
        a.codes = (int_list){2, {int_at(o, "qmin"), int_at(o, "qmax")}};
    if (!a.per_channel) {
        a.scale = (float)real_of(json_array_get(GET(o, "scale"), 0));
        a.zero_point = (int64_t)real_of(json_array_get(GET(o, "zero_point"), 0));
    }
    return a;
}

static int read_arguments(fxq_graph *g, const json_t *list, fxq_node **args, int count) {
    EACH_ITEM(item, list) {
        if (json_is_array(item))
            count = read_arguments(g, item, args, count);
        else
            args[count++] = json_is_string(item)
                                ? node_named(g, json_string_value(item) + 1)
                                : graph_scalar(g, "literal", FXQ_F32, real_of(item));
    }
    return count;
}

/* The vectors have no shapes. Every value is made [n, 4, 4], and only concat changes n. */
static void add_call(fxq_graph *g, const json_t *c, const json_t *node, fxq_node **args,
                     int count) {
    const char *target = word_at(node, "target");
    if (is_word(node, "op", "call_module")) {
        observer_attrs a = observer_from(GET(GET(c, "observers"), target));
        graph_call(g, &op_observer, &a, args, count);
    } else if (strcmp(target, "flatten") == 0) {
        graph_call(g, &op_reshape, &(shape_attrs){{3, {args[0]->results->shape[0], 4, 4}}}, args,
                   count);
    } else if (strcmp(target, "max_pool2d") == 0) {
        graph_call(g, &op_max_pool, &(layer_attrs){.kernel = {1, {1}}}, args, count);
    } else {
        graph_call(g, strcmp(target, "cat") == 0 ? &op_concat : op_find(ctx, target), NULL, args,
                   count);
    }
}

static fxq_graph *graph_from(const json_t *c) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    EACH_ITEM(node, GET(c, "before")) {
        const char *name = word_at(node, "name");
        fxq_node *args[8] = {g->first};
        int count = read_arguments(g, GET(node, "args"), args, 0);
        fxq_graph_set_origin(g, NULL, word_at(GET(c, "scope"), name));
        g->next_name = is_word(node, "op", "output") ? NULL : name;
        fxq_tensor weight = random_tensor((fxq_tensor){FXQ_F32, *name == 'b' ? 1 : 2, {4, 4}});
        if (is_word(node, "op", "placeholder"))
            fxq_add_input(g, name, &(fxq_tensor){FXQ_F32, 3, {fxq_dim_symbol(g, "n"), 4, 4}});
        else if (is_word(node, "op", "get_attr"))
            fxq_add_constant(g, name, &weight);
        else if (!is_word(node, "op", "output"))
            add_call(g, c, node, args, count);
        for (int i = 0; is_word(node, "op", "output") && i < count; i++)
            fxq_add_output(g, arena_format(scratch, "%d", i), args[i]);
        assert_ok();
    }
    return g;
}

static bool is_literal(const fxq_node *n) {
    return strncmp(n->target, "literal", 7) == 0;
}

/* A native dequantize reads its tuple through getitem nodes, which the peer has no need of. */
static bool is_native_item(const fxq_node *n) {
    return is_call(n, &op_getitem) && arg(n, 0)->op != &op_choose_qparams;
}

/* Nodes correspond by position, and so must their arguments. Gives fxq's node for each name. */
static map assert_same_graph(const fxq_graph *g, const json_t *after) {
    map ours = {0};
    const fxq_node *n = g->first;
    EACH_ITEM(node, after) {
        while (n && (is_literal(n) || is_native_item(n)))
            n = n->next;
        ck_assert_msg(n, "%s is missing from\n%s", word_at(node, "name"), text_of(g, 0));
        map_insert(&ours, scratch, word_at(node, "name"))->pointer = (void *)n;
        const json_t *args = GET(node, "args");
        int index = 0;
        EACH_ITEM(item, json_is_array(json_array_get(args, 0)) ? json_array_get(args, 0) : args) {
            const char *word = json_string_value(item);
            const fxq_node *value = index < n->arg_count ? arg(n, index) : NULL;
            if (word && *word == '%')
                ck_assert_msg(value && (is_native_item(value) ? arg(value, 0) : value) ==
                                           map_pointer(&ours, word + 1),
                              "at %s:\n%s", word_at(node, "name"), text_of(g, 0));
            index++;
        }
        n = n->next;
    }
    ck_assert_ptr_null(n);
    return ours;
}

/* An entry is null or false for none, "dynamic", or anything else for the global qconfig. */
static const qconfig **configs_from(quant_policy *p, const fxq_graph *g, const json_t *by_node) {
    policy_init(p, ctx, OPTIONS({"target", "fbgemm"}));
    const qconfig **configs = ARENA_NEW(scratch, const qconfig *, g->id_count);
    EACH_NODE(n, g) {
        const json_t *entry = GET(by_node, n->name);
        configs[n->id] = json_is_null(entry) || json_is_false(entry) ? NULL
                         : is_word(by_node, n->name, "dynamic") ? qconfig_of_mode(p, MODE_DYNAMIC)
                                                                : p->global;
    }
    return configs;
}

static bool check_prepare(json_t *c) {
    fxq_graph *g = graph_from(c);
    quant_policy p;
    const qconfig **configs = configs_from(&p, g, GET(c, "qconfig"));
    prepare(g, &p, configs, &(stats_view){0}, false);
    policy_free(&p);
    map ours = assert_same_graph(g, GET(c, "after"));
    const char *name = NULL;
    const char *other_name = NULL;
    json_t *one = NULL;
    json_t *other = NULL;
    json_object_foreach(GET(c, "observers"), name, one) {
        const fxq_node *n = map_pointer(&ours, name);
        const observer_attrs *a = n->attrs;
        ck_assert_str_eq(n->name, name);
        ck_assert_str_eq(a->dynamic       ? "dynamic"
                         : a->per_channel ? "weight"
                         : a->scale == 0  ? "static"
                         : a->zero_point  ? "fixed_-1_1"
                                          : "fixed_0_1",
                         word_at(one, "kind"));
        json_object_foreach(GET(c, "observers"), other_name, other) {
            const observer_attrs *b = node_named(g, other_name)->attrs;
            ck_assert((a == b || (a->group && a->group == b->group)) ==
                      (int_at(one, "group") == int_at(other, "group")));
        }
    }
    return true;
}

static void assert_pair_literals(const fxq_node *n, const json_t *node) {
    const json_t *args = GET(node, "args");
    size_t count = json_array_size(args);
    const quantize_attrs *a = n->attrs;
    assert_contains(word_at(node, "target"), n->target);
    ck_assert(a->qmin == (int64_t)real_of(json_array_get(args, count - 3)) &&
              a->qmax == (int64_t)real_of(json_array_get(args, count - 2)));
    ck_assert_int_eq(a->dtype, dtype_named(json_string_value(json_array_get(args, count - 1))));
    ck_assert_int_eq(a->axis, count == 7 ? (int64_t)real_of(json_array_get(args, 3)) : 0);
}

static void assert_native_literals(const fxq_node *n, const json_t *node) {
    const json_t *args = GET(node, "args");
    size_t count = json_array_size(args);
    const quantize_attrs *a = n->attrs;
    bool dynamic = n->op == &op_quantize_dynamic;
    ck_assert(dynamic == is_word(node, "target", "quantize_per_tensor_dynamic"));
    ck_assert_int_eq(a->dtype,
                     dtype_named(json_string_value(json_array_get(args, count - 1 - dynamic))));
    ck_assert_int_eq(a->axis, count == 5 ? (int64_t)real_of(json_array_get(args, 3)) : 0);
    ck_assert(!dynamic || (a->qmax - a->qmin == 127 && a->method == METHOD_ATEN));
}

static void convert_case(fxq_graph *g, const json_t *c) {
    EACH_ITEM(taken, GET(c, "taken")) {
        path_take(&g->paths, &g->arena, json_string_value(taken), g);
    }
    stats_view seen = {scratch};
    EACH_NODE(n, g) {
        if (!needs_samples(n))
            continue;
        tensor_stats *s = ARENA_NEW(scratch, tensor_stats, 1);
        *s = stats_empty((stats_wishes){(int)((const observer_attrs *)n->attrs)->axis});
        stats_observe(s, &(stats_scratch){scratch},
                      &(fxq_tensor){FXQ_F32, 3, {4, 4, 4}, (float[64]){1}}, s->wishes.axis);
        stats_assign(&seen, through_observers(n), s);
    }
    quant_policy p;
    const qconfig **configs = configs_from(&p, g, GET(c, "has_qconfig"));
    p.native = is_word(c, "form", "native");
    convert(g, &p, configs, g->id_count, &seen);
    policy_free(&p);
}

static bool check_convert(json_t *c) {
    if (is_word(c, "form", "literal"))
        return false;
    fxq_graph *g = graph_from(c);
    convert_case(g, c);
    if (flag_at(c, "error")) {
        assert_error("must be u8 or s8");
        return true;
    }
    assert_ok();
    map ours = assert_same_graph(g, GET(c, "after"));
    EACH_ITEM(node, GET(c, "after")) {
        const fxq_node *n = map_pointer(&ours, word_at(node, "name"));
        const json_t *value = GET(GET(c, "attributes"), word_at(node, "target"));
        if (is_word(node, "op", "get_attr"))
            ck_assert_str_eq(n->target, word_at(node, "target"));
        if (json_is_number(value))
            assert_values(n->results, value);
        if (n->op == &op_quantize_native || n->op == &op_quantize_dynamic)
            assert_native_literals(n, node);
        if (is_word(c, "form", "attribute") &&
            (n->op == &op_quantize || n->op == &op_dequantize || n->op == &op_choose_qparams))
            assert_pair_literals(n, node);
    }
    return true;
}

static const char *like_input(const fxq_op_call *call) {
    call->results[0] = *call->args[0];
    return NULL;
}

/* Python's builtins have no namespace, so a built-in op stands in for the one that occurs. */
static bool check_summary(json_t *c) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *x = fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32});
    char *expected = arena_string(scratch, word_at(c, "text"));
    char *builtin = strstr(expected, "> getattr: ");
    if (builtin)
        memmove(builtin + strlen("> exp"), builtin + strlen("> getattr"),
                strlen(builtin + strlen("> getattr")) + 1);
    for (int i = 0; builtin && i < 3; i++)
        builtin[2 + i] = "exp"[i];
    EACH_ITEM(node, GET(c, "nodes")) {
        const char *target = is_word(node, "target", "getattr") ? "exp" : word_at(node, "target");
        if (is_word(node, "op", "call_function") && !fxq_op_namespace(ctx, target))
            fxq_register_op(ctx, &(fxq_op_def){sizeof(fxq_op_def), target, "x", .infer = like_input,
                                               .eval = like_input});
        if (is_word(node, "op", "call_function"))
            fxq_add_call(g, target, &x, 1, NULL, 0);
        if (is_word(node, "op", "get_attr"))
            graph_scalar(g, target, FXQ_F32, 0);
        int64_t results =
            is_word(node, "op", "output")
                ? max64(1, (int64_t)json_array_size(json_array_get(GET(node, "args"), 0)))
                : 0;
        while (results--)
            fxq_add_output(g, arena_format(scratch, "%d", (int)results), x);
    }
    char *summary = fxq_summary_text(g, json_string_value(GET(c, "header")));
    assert_ok();
    ck_assert_str_eq(summary, expected);
    fxq_text_free(ctx, summary);
    return true;
}

static const topic topics[] = {
    {"names", 100, check_names},
    {"model_info", 2, check_summary},
    {"prepare", 40, check_prepare},
    {"convert", 38, check_convert},
};

START_TEST(graphs_match) {
    each_case(&topics[_i]);
}
END_TEST

void add_graph_tests(TCase *tests) {
    tcase_add_loop_test(tests, graphs_match, 0, COUNT_OF(topics));
}
