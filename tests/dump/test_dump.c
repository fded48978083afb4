#include "support/models.h"

#include <fxq/dump.h>
#include <libxml/parser.h>
#include <libxml/xpath.h>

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
        {"count(/graph[@version=1]/node)", "5"},
        {"//node[@kind='placeholder']/@target", SHOWN},
        {"//node[@name='x']/result/@type", "f32[n, 2]"},
        {"//node[@name='w']/value", "[1.0, 2.5]"},
        {"//node[@target='linear']/arg[2]/@node", "w"},
        {"//node[@name='y']/literal[@name='max']/@value", "6.0"},
        {"//node[@kind='output']/arg/@name", SHOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(query("g.xml", cases[i][0]), cases[i][1]);
}
END_TEST

START_TEST(large_weights_are_written_only_on_request) {
    fxq_save_xml(small_cnn(), "g.xml", 0);
    assert_contains(query("g.xml", "//node[@name='w1']/value"), "range(");
    fxq_save_xml(small_cnn(), "g.xml", FXQ_DUMP_WEIGHTS);
    ck_assert_uint_gt(strlen(query("g.xml", "//node[@name='w1']/value")), 8 * 216);
}
END_TEST

START_TEST(a_drawing_has_each_node_and_names_stay_text) {
    fxq_save_drawing(awkward(), "g.svg", 0);
    ck_assert_str_eq(query("g.svg", "count(//*[@class='node'])"), "5");
    ck_assert_str_eq(query("g.svg", "count(//*[@class='edge'])"), "4");
    ck_assert_str_eq(query("g.svg", "//*[@class='node'][1]/*[local-name()='text']"), SHOWN);
    fxq_save_drawing(awkward(), "g.svg", FXQ_DUMP_COMPACT);
    ck_assert_str_eq(query("g.svg", "count(//*[@class='node'])"), "4");
    fxq_save_drawing(awkward(), "g.dot", 0);
    assert_contains(read_file("g.dot", NULL), "x -> \"node\"");
}
END_TEST

START_TEST(bad_paths_are_errors) {
    fxq_save_drawing(awkward(), "g.bmp", 0);
    assert_error("g.bmp: expected a name that ends in .dot");
    fxq_save_drawing(awkward(), "absent/g.dot", 0);
    assert_error("absent/g.dot: cannot write");
    fxq_save_xml(awkward(), "absent/g.xml", 0);
    assert_error("absent/g.xml: cannot write");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, xml_holds_the_graph_and_names_stay_text);
    tcase_add_test(tests, large_weights_are_written_only_on_request);
    tcase_add_test(tests, a_drawing_has_each_node_and_names_stay_text);
    tcase_add_test(tests, bad_paths_are_errors);
}
