#include "support/models.h"

#include <fxq/dump.h>
#include <libxml/parser.h>
#include <libxml/relaxng.h>
#include <libxml/xpath.h>
#include <pthread.h>

#define AWKWARD "<b>\\\"&amp; \\\\N \\x01 \xc3\xa9 \\xff]]>"
/* As it is shown: only control characters, broken UTF-8 and the backslash have escapes. */
#define SHOWN "<b>\"&amp; \\\\N \\x01 \xc3\xa9 \\xff]]>"

static fxq_graph *awkward(void) {
    return parse("%s", "%x = placeholder \"" AWKWARD
                       "\" : f32[n, 2]\n%w = get_attr : f32[1, 2] = [1, 2.5]\n"
                       "%node = linear(%x, %w) from \"" AWKWARD
                       "\"\n%y = clamp(%node, max=6)\noutput(\"" AWKWARD "\" = %y)");
}

static const char *query(const char *path, const char *expression) {
    assert_ok();
    xmlDocPtr document = xmlReadFile(path, NULL, XML_PARSE_NONET);
    ck_assert_msg(document, "%s is not well-formed", path);
    xmlXPathContextPtr context = xmlXPathNewContext(document);
    xmlXPathObjectPtr result = xmlXPathEvalExpression(
        (const xmlChar *)arena_format(scratch, "string(%s)", expression), context);
    const char *answer = arena_string(scratch, (const char *)result->stringval);
    xmlXPathFreeObject(result);
    xmlXPathFreeContext(context);
    xmlFreeDoc(document);
    return answer;
}

START_TEST(xml_holds_the_graph_and_names_stay_text) {
    fxq_save_xml(awkward(), "g.xml", 0);
    static const char *const cases[][2] = {
        {"count(/graph[@version=1]/*)", "5"},
        {"//placeholder/@target", SHOWN},
        {"//*[@name='x']/result/@type", "f32[n, 2]"},
        {"//get_attr[@name='w']/value", "[1.0, 2.5]"},
        {"//call_function[@target='linear']/arg[2]/@node", "w"},
        {"//*[@name='y']/literal[@name='max']/@value", "6.0"},
        {"//output/arg/@name", SHOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(query("g.xml", cases[i][0]), cases[i][1]);
}
END_TEST

START_TEST(large_weights_are_written_only_on_request) {
    fxq_save_xml(small_cnn(), "g.xml", 0);
    assert_contains(query("g.xml", "//get_attr[@name='w1']/value"), "range(");
    fxq_save_xml(small_cnn(), "g.xml", FXQ_DUMP_WEIGHTS);
    ck_assert_uint_gt(strlen(query("g.xml", "//get_attr[@name='w1']/value")), 8 * 216);
}
END_TEST

static bool is_valid(const char *path) {
    xmlRelaxNGParserCtxtPtr reader = xmlRelaxNGNewParserCtxt(source_path("schema/fxq-graph-1.rng"));
    xmlRelaxNGPtr schema = xmlRelaxNGParse(reader);
    xmlRelaxNGValidCtxtPtr validator = xmlRelaxNGNewValidCtxt(schema);
    xmlDocPtr document = xmlReadFile(path, NULL, XML_PARSE_NONET);
    ck_assert(schema && document);
    bool valid = xmlRelaxNGValidateDoc(validator, document) == 0;
    xmlFreeDoc(document);
    xmlRelaxNGFreeValidCtxt(validator);
    xmlRelaxNGFree(schema);
    xmlRelaxNGFreeParserCtxt(reader);
    return valid;
}

static fxq_graph *dynamic_encoder(void) {
    return keep(fxq_quantize(small_encoder(), NULL, OPTIONS({"dynamic", "true"})));
}

static fxq_graph *one_long_weight(void) {
    return with_random_weights("%w = get_attr : f32[200000] = range(-1, 1)\noutput(%w)");
}

START_TEST(xml_is_valid_and_reads_back_the_same) {
    fxq_graph *(*const makers[])(void) = {awkward, small_cnn, dynamic_encoder, one_long_weight};
    for (size_t i = 0; i < 2 * COUNT_OF(makers); i++) {
        unsigned flags = i % 2 ? FXQ_DUMP_WEIGHTS : 0;
        fxq_graph *g = makers[i / 2]();
        fxq_save_xml(g, "first.xml", flags);
        fxq_graph *read = keep(fxq_load_xml(ctx, "first.xml"));
        fxq_save_xml(read, "second.xml", flags);
        assert_ok();
        ck_assert(is_valid("first.xml") &&
                  strcmp(read_file("first.xml", NULL), read_file("second.xml", NULL)) == 0);
        ck_assert(strcmp(text_of(read, flags), text_of(g, flags)) == 0);
    }
}
END_TEST

START_TEST(line_ends_marks_comments_and_reformatting_change_nothing) {
    fxq_graph *g = _i ? awkward() : small_cnn();
    fxq_save_xml(g, "g.xml", FXQ_DUMP_WEIGHTS);
    ck_assert_int_eq(system("XMLLINT_INDENT='\t' xmllint --format g.xml >a.xml && xmllint "
                            "--noblanks g.xml >b.xml && "
                            "{ printf '\\357\\273\\277'; sed 's/<value>/&<!-- c -->/; "
                            "s/<output>/<!-- c -->&/; s/$/\\r/' g.xml; } >c.xml"),
                     0);
    for (const char *name = "abc"; *name; name++) {
        size_t size = 0;
        const char *path = arena_format(scratch, "%c.xml", *name);
        const char *bytes = read_file(path, &size);
        ck_assert(fxq_is_xml(bytes, size));
        ck_assert_str_eq(text_of(keep(fxq_load_xml(ctx, path)), FXQ_DUMP_WEIGHTS),
                         text_of(g, FXQ_DUMP_WEIGHTS));
    }
}
END_TEST

#define GRAPH(body)                                                  \
    "<graph version='1'>\n<placeholder name='x' target='x'><result " \
    "type='f32[2]'/></placeholder>\n" body "</graph>"

START_TEST(xml_errors_give_the_place_and_the_cause) {
    static const char *const cases[][3] = {
        {GRAPH("<call_function name='y' target='relu'><arg node='z'/></call_function><output/>"),
         "line 3, column 3", "[format] %z is not defined"},
        {GRAPH("<call_function name='y z' target='relu'/><output/>"), "line 3",
         "[format] expected an identifier"},
        {GRAPH("<call_function name='y'/><output/>"), "line 3", "[format] 'target' is missing"},
        {GRAPH("<output colour='red'/>"), "line 3", "[format] not expected"},
        {GRAPH("<output/><output/>"), "line 3", "[format] <output> is not expected here"},
        {GRAPH("stray<output/>"), "line 3", "[format] text is expected only"},
        {GRAPH(""), "line 3", "[format] expected <output>"},
        {GRAPH("<output>"), "line 3", "[format] damaged or cut off"},
        {"<graph version='3'><output/></graph>", "line 1", "[unsupported] needs a newer fxq"},
        {"<svg/>", "line 1", "[format] expected <graph>"},
        {"<!DOCTYPE graph [<!ENTITY e SYSTEM 'other.txt'>]><graph version='1'>&e;<output/></graph>",
         "line 1", "[format] document type"},
    };
    write_file("other.txt", " ", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file("bad.xml", cases[i][0], strlen(cases[i][0]));
        ck_assert_ptr_null(fxq_load_xml(ctx, "bad.xml"));
        assert_contains(fxq_error_message(ctx), arena_format(scratch, "bad.xml: %s", cases[i][1]));
        assert_error(cases[i][2]);
    }
    write_file("bad.xml", cases[2][0], strlen(cases[2][0]));
    ck_assert(!is_valid("bad.xml"));
    const char *whole = GRAPH("<output/>");
    for (size_t length = 1; length < strlen(whole); length++) {
        write_file("cut.xml", whole, length);
        ck_assert_ptr_null(fxq_load_xml(ctx, "cut.xml"));
        assert_refusal(FXQ_ERROR_FORMAT, "cut.xml: ");
    }
}
END_TEST

static const char *drawn(const fxq_graph *g, fxq_drawing_options options) {
    options.size = sizeof options;
    fxq_save_drawing(g, "g.dot", &options);
    assert_ok();
    return read_file("g.dot", NULL);
}

static int count_in(const char *whole, const char *part) {
    int count = 0;
    for (const char *at = strstr(whole, part); at; at = strstr(at + 1, part))
        count++;
    return count;
}

START_TEST(a_compact_drawing_puts_quantization_on_the_edges) {
    fxq_graph *g = small_cnn();
    fxq_samples samples = random_samples(g, 2);
    g = keep(fxq_quantize(g, &samples, NULL));
    assert_contains(drawn(g, (fxq_drawing_options){0}), "dequantize");
    const char *dot = drawn(g, (fxq_drawing_options){.compact = true});
    ck_assert_int_eq(count_in(dot, "quantize"), 0);
    assert_contains(dot, "u8[batch, 3, height, width]\\nscale 0.00");
    assert_contains(dot, "w1 = s8[8, 3, 3, 3]");
    assert_contains(drawn(dynamic_encoder(), (fxq_drawing_options){.compact = true}),
                    "dynamic scale");
}
END_TEST

static fxq_graph *blocks(int count, bool with_scopes) {
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *n = fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32});
    for (int i = 0; i < 100 * count; i++) {
        fxq_graph_set_origin(
            g, arena_format(scratch, "n%d", i),
            with_scopes ? arena_format(scratch, "block%d.part%d", i / 100, i % 100 / 2) : "");
        n = fxq_add_call(g, "exp", &n, 1, NULL, 0);
    }
    fxq_add_output(g, "y", n);
    return g;
}

START_TEST(a_drawing_can_be_narrowed_or_collapsed) {
    fxq_graph *g = blocks(3, true);
    ck_assert_int_eq(
        count_in(drawn(g, (fxq_drawing_options){.around = "n50", .depth = 2}), "fillcolor=\"#"), 5);
    ck_assert_int_eq(count_in(drawn(g, (fxq_drawing_options){.around = "%exp"}), "fillcolor=\"#"),
                     5);
    ck_assert_int_eq(count_in(drawn(g, (fxq_drawing_options){.collapse = 1}), "100 nodes: exp"), 3);
    ck_assert_int_eq(count_in(drawn(g, (fxq_drawing_options){.collapse = 2}), "2 nodes: exp"), 150);
    ck_assert_uint_eq(warnings.length, 0);
    fxq_save_drawing(g, "g.dot",
                     &(fxq_drawing_options){sizeof(fxq_drawing_options), .around = "nobody"});
    assert_error("no node has the name or the origin 'nobody'");
}
END_TEST

enum { LAYERS = 8 };

/* A transformer in outline, as an exporter writes one: with positions and a mask made from sizes,
 * inside a numbered wrapper, and with one activation module that each layer calls twice. */
static fxq_graph *stack_of_layers(void) {
    const char *layers = repeated("%q# = linear(%y^, %w) in \"0.layer.#.attention.query\"\n"
                                  "%m# = mul(%q#, %mask) in \"0.layer.#.attention\"\n"
                                  "%s# = softmax(%m#) in \"0.layer.#.attention\"\n"
                                  "%r# = add(%s#, %y^) in \"0.layer.#\"\n"
                                  "%a# = relu(%r#) in \"0.layer.#.act\"\n"
                                  "%f# = linear(%a#, %w) in \"0.layer.#.<mlp>\"\n"
                                  "%y# = relu(%f#) in \"0.layer.#.act\"\n",
                                  LAYERS);
    return parse("%%x = placeholder : f32[n, 4]\n%%keep = placeholder : bool[n]\n"
                 "%%w = get_attr : f32[4, 4] = range(0, 1)\n"
                 "%%table = get_attr : f32[9, 4] = range(0, 1)\n"
                 "%%places = iota(count=n) in \"0\"\n"
                 "%%at = gather(%%table, %%places) in \"0.embeddings.positions\"\n"
                 "%%y0 = add(%%x, %%at) in \"0.embeddings\"\n"
                 "%%column = reshape(%%keep, shape=[n, 1]) in \"0\"\n"
                 "%%mask = cast(%%column, dtype=f32) in \"0\"\n%soutput(%%y%d)",
                 layers, LAYERS);
}

START_TEST(a_long_model_is_drawn_as_its_blocks) {
    const char *dot = drawn(stack_of_layers(), (fxq_drawing_options){0});
    ck_assert_int_eq(count_in(dot, "subgraph cluster"), LAYERS);
    assert_contains(dot, "label=\"0.layer.8\\n\"");
    ck_assert_int_eq(count_in(dot, "attention\\nlinear, mul, softmax\\nweights: f32[4, 4]"),
                     LAYERS);
    ck_assert_int_eq(count_in(dot, "act\\nrelu"), 2 * LAYERS);
    assert_contains(dot, "0.embeddings\\nadd\\nweights: f32[9, 4]");
    assert_contains(dot, "reshape, cast");
    ck_assert_int_eq(count_in(dot, "style=dashed"), 1);
    ck_assert_int_eq(count_in(dot, "also reads %mask"), LAYERS - 1);
    ck_assert_int_eq(count_in(dot, "fillcolor=\"#"), 5 + 5 * LAYERS);
    ck_assert(!strstr(dot, "iota") && !strstr(dot, "gather") && warnings.length == 0);
}
END_TEST

START_TEST(options_open_the_blocks_and_then_the_shape_arithmetic) {
    const char *dot = drawn(stack_of_layers(), (fxq_drawing_options){.compact = true});
    ck_assert_int_eq(count_in(dot, "fillcolor=\"#"), 6 + 7 * LAYERS);
    assert_contains(dot, "gather of table = f32[n, 4]");
    ck_assert(!strstr(dot, "iota") && !strstr(dot, "subgraph"));
    dot = drawn(stack_of_layers(), (fxq_drawing_options){.unlimited = true});
    ck_assert_int_eq(count_in(dot, "fillcolor=\"#"), 10 + 7 * LAYERS);
    assert_contains(
        drawn(stack_of_layers(), (fxq_drawing_options){.compact = true, .around = "y0"}), "iota");
}
END_TEST

START_TEST(a_large_graph_is_collapsed_with_a_note) {
    assert_contains(drawn(blocks(30, true), (fxq_drawing_options){0}),
                    "collapsed at level 1. To see more");
    assert_contains(text_string(&warnings), "--around NODE");
    const char *dot = drawn(blocks(30, false), (fxq_drawing_options){0});
    assert_contains(dot, "nodes share a box");
    ck_assert_int_lt(count_in(dot, "fillcolor=\"#"), 500);
    ck_assert_int_eq(count_in(drawn(blocks(30, false), (fxq_drawing_options){.unlimited = true}),
                              "fillcolor=\"#"),
                     3002);
}
END_TEST

START_TEST(each_format_is_what_its_name_says) {
    static const char *const cases[][3] = {
        {"g.png", "g.png", "\x89PNG"}, {"g.PDF", "g.PDF", "%PDF"}, {"./g", "g.svg", "<?xml"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fxq_save_drawing(awkward(), cases[i][0], NULL);
        assert_ok();
        ck_assert_mem_eq(read_file(cases[i][1], NULL), cases[i][2], strlen(cases[i][2]));
    }
}
END_TEST

static const char *diff(const char *before, const char *after) {
    const char *head = "%x = placeholder : f32[2]\n";
    char *printed = fxq_diff_text(parse("%s%s", head, before), parse("%s%s", head, after));
    assert_ok();
    const char *copy = arena_string(scratch, printed);
    fxq_text_free(ctx, printed);
    return copy;
}

START_TEST(a_diff_lists_only_what_changed) {
    const char *base =
        "%a = exp(%x)\n%b = sin(%x)\n%c = add(%a, %b)\n%d = neg(%c)\noutput(\"y\" = %d)";
    ck_assert_str_eq(
        diff(base,
             "%q = sin(%x)\n%p = exp(%x)\n%r = add(%p, %q)\n%s = neg(%r)\noutput(\"y\" = %s)"),
        "");
    ck_assert_str_eq(
        diff(base,
             "%a = exp(%x)\n%e = cos(%x)\n%c = add(%a, %e)\n%d = neg(%c)\noutput(\"y\" = %d)"),
        "- %b = sin(%x) : f32[2]\n+ %e = cos(%x) : f32[2]\n");
    ck_assert_str_eq(
        diff(base, "%a = exp(%x)\n%c = add(%a, %x)\n%d = neg(%c)\noutput(\"y\" = %d)"),
        "- %b = sin(%x) : f32[2]\n- %c = add(%a, %b) : f32[2]\n+ %c = add(%a, %x) : f32[2]\n");
    ck_assert_str_eq(diff("%p = get_attr : f32[] = [1]\n%q = get_attr : f32[] = [1]\n%a = add(%x, "
                          "%p)\n%b = sub(%a, %q)\noutput(%b)",
                          "%s = get_attr : f32[] = [1]\n%r = get_attr : f32[] = [1]\n%a = add(%x, "
                          "%r)\n%b = sub(%a, %s)\noutput(%b)"),
                     "");
    assert_contains(diff("%a = placeholder : u8[]\n%b = placeholder : u8[]\noutput(%a)",
                         "%b = placeholder : u8[]\n%a = placeholder : u8[]\noutput(%a)"),
                    "+ %b = placeholder");
    ck_assert_str_eq(
        diff("%w = get_attr : u8[] = [1]\noutput(%w)", "%w = get_attr : u8[] = [2]\noutput(%w)"),
        "- %w = get_attr \"w\" : u8[] = [1]\n+ %w = get_attr \"w\" : u8[] = [2]\n");
}
END_TEST

START_TEST(a_drawing_has_each_node_and_names_stay_text) {
    fxq_save_drawing(awkward(), "g.svg", NULL);
    ck_assert_str_eq(query("g.svg", "count(//*[@class='node'])"), "5");
    ck_assert_str_eq(query("g.svg", "count(//*[@class='edge'])"), "4");
    ck_assert_str_eq(query("g.svg", "//*[@class='node'][1]/*[local-name()='text']"), SHOWN);
    fxq_save_drawing(awkward(), "g.svg",
                     &(fxq_drawing_options){sizeof(fxq_drawing_options), .compact = true});
    ck_assert_str_eq(query("g.svg", "count(//*[@class='node'])"), "4");
    fxq_save_drawing(awkward(), "g.dot", NULL);
    assert_contains(read_file("g.dot", NULL), "x -> \"node\"");
}
END_TEST

START_TEST(bad_paths_are_errors) {
    fxq_save_drawing(awkward(), "g.bmp", NULL);
    assert_refusal(FXQ_ERROR_UNSUPPORTED, "g.bmp: expected a name that ends in .dot");
    fxq_save_drawing(awkward(), "absent/g.dot", NULL);
    assert_refusal(FXQ_ERROR_IO, "absent/g.dot: cannot write");
    fxq_save_xml(awkward(), "absent/g.xml", 0);
    assert_refusal(FXQ_ERROR_IO, "absent/g.xml: cannot write");
}
END_TEST

static void *draw_and_read_back(void *name) {
    fxq_context *own = fxq_context_new(NULL);
    fxq_graph *g = fxq_load(own, "cnn.fxq");
    for (int round = 0; round < 10; round++) {
        fxq_save_xml(g, name, 0);
        fxq_graph_free(fxq_load_xml(own, name));
        fxq_save_drawing(g, name, NULL);
    }
    void *result = fxq_error_status(own) == FXQ_OK ? name : NULL;
    fxq_graph_free(g);
    fxq_context_free(own);
    return result;
}

START_TEST(threads_may_draw_and_use_xml_at_the_same_time) {
    char names[][8] = {"a.svg", "b.svg", "c.svg", "d.svg"};
    pthread_t threads[COUNT_OF(names)];
    fxq_save(small_cnn(), "cnn.fxq");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, draw_and_read_back, names[i]), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        void *result = NULL;
        ck_assert(pthread_join(threads[i], &result) == 0 && result);
        ck_assert(strcmp(read_file(names[i], NULL), read_file(names[0], NULL)) == 0);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, xml_holds_the_graph_and_names_stay_text);
    tcase_add_test(tests, large_weights_are_written_only_on_request);
    tcase_add_test(tests, xml_is_valid_and_reads_back_the_same);
    tcase_add_loop_test(tests, line_ends_marks_comments_and_reformatting_change_nothing, 0, 2);
    tcase_add_test(tests, xml_errors_give_the_place_and_the_cause);
    tcase_add_test(tests, a_compact_drawing_puts_quantization_on_the_edges);
    tcase_add_test(tests, a_drawing_can_be_narrowed_or_collapsed);
    tcase_add_test(tests, a_long_model_is_drawn_as_its_blocks);
    tcase_add_test(tests, options_open_the_blocks_and_then_the_shape_arithmetic);
    tcase_add_test(tests, a_large_graph_is_collapsed_with_a_note);
    tcase_add_test(tests, each_format_is_what_its_name_says);
    tcase_add_test(tests, a_diff_lists_only_what_changed);
    tcase_add_test(tests, a_drawing_has_each_node_and_names_stay_text);
    tcase_add_test(tests, bad_paths_are_errors);
    tcase_add_test(tests, threads_may_draw_and_use_xml_at_the_same_time);
}
