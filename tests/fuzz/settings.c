/* What people write by hand: configurations, targets and rules. */
#include "fuzz/data.h"

#include "ir/graph.h"

#include <fxq/config.h>

enum { MOST_SAVED = 4 };

static const char *const option_names[] = {"method", "min-sqnr", "ops", "qconfig", NULL};

static bool same_or_absent(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void require_round_trip(fxq_context *context, const fxq_setting *s) {
    char *yaml = fxq_config_text(context, s, 1);
    fxq_config *again =
        yaml ? fxq_config_load(context, fuzz_file("saved.yaml", yaml, strlen(yaml)), option_names)
             : NULL;
    int count = 0;
    const fxq_setting *read = fxq_config_settings(again, NULL, &count);
    fuzz_require(fxq_error_status(context) == FXQ_ERROR_MEMORY ||
                     (count == 1 && same_or_absent(read->key, s->key) &&
                      same_or_absent(read->value, s->value)),
                 context, "a saved setting to read back");
    fxq_config_free(again);
    fxq_text_free(context, yaml);
}

void fuzz_yaml(fxq_context *context, const uint8_t *bytes, size_t size) {
    fxq_config *config = fxq_config_load(context, fuzz_file("c.yaml", bytes, size), option_names);
    for (int section = -1; section < 1; section++) {
        int count = 0;
        const fxq_setting *s =
            fxq_config_settings(config, fxq_config_section(config, section), &count);
        for (int i = 0; i < count && i < MOST_SAVED; i++)
            require_round_trip(context, &s[i]);
    }
    fxq_config_free(config);
}

static size_t insert_one_of(uint8_t *bytes, size_t size, size_t room, size_t at,
                            const char *const *pieces, size_t count) {
    return fuzz_splice(bytes, size, room, at, 0, pieces[fuzz_below(count)]);
}

size_t mutate_yaml(uint8_t *bytes, size_t size, size_t room) {
    static const char *const pieces[] = {
        "&a ",     "*a",           "<<: *a\n", "[",     "]",       "{",      "}",       ", ",
        ": ",      "- ",           "? ",       "\n  ",  "|\n",     ">-\n  ", "\"",      "'",
        "~",       "!!str ",       "#",        "\\x85", "\\u2028", "\\U",    "\\uFFFF", "\\x9f",
        "\n---\n", "\nmodels:\n ", "\nops: "};
    return fuzz_below(4)
               ? insert_one_of(bytes, size, room, fuzz_below(size + 1), pieces, COUNT_OF(pieces))
               : mutate_words(bytes, size, room);
}

static const char quantized_model[] = "fxir 1\n"
                                      "%x = placeholder : f32[1, 2, 2, 2]\n"
                                      "%w = get_attr : f32[2, 2, 1, 1] = [1, 2, 1e-9, 0]\n"
                                      "%b = get_attr : f32[2] = [0.5, -1]\n"
                                      "%v = get_attr : f32[1, 8] = [1, 2, 3, 4, 5, 6, 7, -8]\n"
                                      "%c = conv(%x, %w, %b)\n"
                                      "%a = add(%c, %x)\n"
                                      "%r = relu(%a)\n"
                                      "%t = tanh(%r)\n"
                                      "%f = reshape(%t, shape=[1, 8])\n"
                                      "%y = linear(%f, %v)\n"
                                      "output(%y)\n";

static const fxq_tensor *read_sample(void *user, int64_t index) {
    (void)index;
    return user;
}

/* A target that is accepted must print as itself, and quantize a model or say why not. */
void fuzz_target_file(fxq_context *context, const uint8_t *bytes, size_t size) {
    const char *path = fuzz_file("t.yaml", bytes, size);
    fxq_target_load(context, path);
    char *printed = fxq_target_text(context, path);
    if (!printed)
        return;
    fxq_target_parse(context, "again", printed);
    char *again = fxq_target_text(context, "again");
    fuzz_require(fxq_error_status(context) == FXQ_ERROR_MEMORY ||
                     (again && strcmp(printed, again) == 0),
                 context, "a printed target to read back");
    fxq_tensor x = {FXQ_F32, 4, {1, 2, 2, 2}, (float[]){1, -2, 0.5F, 0, 3, -1, 0.25F, 2}};
    fxq_graph *g = fxq_parse(context, quantized_model);
    fxq_graph_free(
        fxq_quantize(g, &(fxq_samples){sizeof(fxq_samples), false, 1, &x, read_sample},
                     &(fxq_quantize_options){sizeof(fxq_quantize_options),
                                             &(fxq_setting){"target", path}, 1, .threads = 1}));
    fxq_graph_free(g);
    fxq_text_free(context, again);
    fxq_text_free(context, printed);
}

/* Adds a key to some op's mapping. */
size_t mutate_target_file(uint8_t *bytes, size_t size, size_t room) {
    static const char *const pieces[] = {
        "when: same-shapes, ", "when: embedding, ",        "dynamic: true, ", "blocks: true, ",
        "scale: 2^-7, ",       "zero-point: -128, ",       "fuses: tanh, ",   "weight-only: true, ",
        "gives-codes: true, ", "depthwise-scales: true, ",
    };
    size_t at = fuzz_below(size);
    while (at < size && bytes[at] != '{')
        at++;
    size_t choice = fuzz_below(6);
    return at < size && choice == 0
               ? insert_one_of(bytes, size, room, at + 1, pieces, COUNT_OF(pieces))
           : choice == 1 ? mutate_yaml(bytes, size, room)
                         : mutate_words(bytes, size, room);
}

/* It has free sizes, several element types, an absent argument, a tuple and shared values. */
static const char rewritten_model[] = "fxir 1\n"
                                      "%x = placeholder : f32[n, 2, 4, 4]\n"
                                      "%i = placeholder : s64[3]\n"
                                      "%w = get_attr : f32[2, 2, 1, 1] = [1, 2, 3, 4]\n"
                                      "%b = get_attr : f32[2] = [0.5, -1]\n"
                                      "%half = get_attr : f32[] = [0.5]\n"
                                      "%zero = get_attr : s32[] = [3]\n"
                                      "%c = conv(%x, %w, %b)\n"
                                      "%s = sigmoid(%c)\n"
                                      "%m = mul(%c, %s)\n"
                                      "%a = add(%m, %half)\n"
                                      "%r = relu(%a)\n"
                                      "%k = clamp(%r, max=6)\n"
                                      "%q = quantize(%k, %half, %zero, dtype=u8)\n"
                                      "%d = dequantize(%q, %half, %zero)\n"
                                      "%t = transpose(%d, perm=[0, 2, 3, 1])\n"
                                      "%l = layer_norm(%t, none, %b)\n"
                                      "%f = reshape(%l, shape=[n, 32])\n"
                                      "%j = neg(%i)\n"
                                      "%g = gather(%f, %j, axis=1)\n"
                                      "%o = topk(%f, count=2, axis=1)\n"
                                      "%v = getitem(%o, index=0)\n"
                                      "%y = concat(%g, %v, axis=1)\n"
                                      "%e = sub(%x, %c)\n"
                                      "%z = exp(%e)\n"
                                      "output(%y, %z, %j)\n";

static bool has_free_size(const fxq_match *m) {
    const fxq_tensor *type = fxq_node_tensor(fxq_match_root(m));
    return type->rank && !fxq_dim_is_constant(type->shape[0]);
}

/* Whatever the rules do, and even if they are stopped, they must leave a sound graph. */
void fuzz_rules(fxq_context *context, const uint8_t *bytes, size_t size) {
    fxq_rules *rules = fxq_rules_new(context);
    fxq_rules_add_guard(rules, "free", has_free_size, NULL);
    fxq_rules_load(rules, fuzz_file("rules", bytes, size));
    fxq_graph *g = failed(context) ? NULL : fxq_parse(context, rewritten_model);
    if (fxq_rewrite(g, rules) > 0 && fxq_error_status(context) != FXQ_ERROR_MEMORY) {
        fxq_context before = *context;
        fxq_error_clear(context);
        char *printed = fxq_graph_verify(g) == FXQ_OK ? fxq_graph_text(g, FXQ_DUMP_WEIGHTS) : NULL;
        fxq_graph_free(printed ? fxq_parse(context, printed) : NULL);
        fxq_text_free(context, printed);
        fuzz_require(!failed(context) || fxq_error_status(context) == FXQ_ERROR_MEMORY, context,
                     "a graph that verifies and reads back");
        if (failed(&before))
            fxq_error_set(context, before.status, before.message);
    }
    fxq_graph_free(g);
    fxq_rules_free(rules);
}

/* Puts something after an opening parenthesis or a comma. */
size_t mutate_rules(uint8_t *bytes, size_t size, size_t room) {
    static const char *const pieces[] = {"x, ",
                                         "y?, ",
                                         "none, ",
                                         "0.5, ",
                                         "-1, ",
                                         "n@",
                                         "..n, ",
                                         "..x, ",
                                         "n, ",
                                         "y:const, ",
                                         "y:scalar, ",
                                         "neg(x), ",
                                         "add(x, y), ",
                                         "axis=1, ",
                                         "eps=$y, ",
                                         "min=$y, ",
                                         "cast(x, dtype=s64), ",
                                         "cast(x, dtype=bool), ",
                                         "topk(x), ",
                                         "1e999, "};
    size_t at = fuzz_below(size);
    while (at < size && bytes[at] != '(' && bytes[at] != ',')
        at++;
    return at < size && fuzz_below(3) == 0
               ? insert_one_of(bytes, size, room, at + 1, pieces, COUNT_OF(pieces))
               : mutate_words(bytes, size, room);
}
