/* The accessor for quantized operands, and the encodings that it reports. */
#include "support/support.h"

#include "ops/lowered.h"

static const char *const graph_text =
    "%x = placeholder : f32[2, 3, 4]\n"
    "%s = get_attr : f32[] = [0.5]\n%z = get_attr : s32[] = [1]\n"
    "%s3 = get_attr : f32[3] = [1, 2, 3]\n%z3 = get_attr : s32[3] = [0, 0, 0]\n"
    "%ys = get_attr : f32[] = [0.25]\n%yz = get_attr : s32[] = [2]\n"
    "%w = get_attr : s8[3, 4] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]\n"
    "%k = get_attr : s8[3, 3, 1] = [1, 2, 3, 4, 5, 6, 7, 8, 9]\n"
    "%q = quantize(%x, %s, %z, qmax=15, axis=2)\n"
    "%by_channel = quantize(%x, %s3, %z3, axis=1, dtype=s8, qmin=-127, qmax=127)\n"
    "%back = dequantize(%by_channel, %s3, %z3, axis=1, dtype=s8, qmin=-128, qmax=127)\n"
    "%t = quantize_dynamic(%x, axis=2)\n%tq = getitem(%t, index=0)\n"
    "%ts = getitem(%t, index=1)\n%tz = getitem(%t, index=2)\n"
    "%rows = qlinear(%tq, %ts, %tz, %w, %s3, %z3, %s3)\n"
    "%conv = qconv(%q, %s, %z, %k, %s, %z, none, %s3, %yz, function=silu, qmax=127)\n"
    "%sum = qadd(%x, none, none, %q, %s, %z, %ys, %yz)\n"
    "%plain = add(%x, %back)\n"
    "output(%rows, %conv, %sum, %plain)";

/* Nodes are given by name. A NULL argument means the result. */
static const struct {
    const char *call, *argument, *codes, *scale, *zero_point;
    fxq_encoding encoding;
} examples[] = {
    {"q", NULL, "q", "s", "z", {FXQ_U8, 4, 0, 15}},
    {"q", "x", "x", .encoding = {FXQ_F32}},
    {"by_channel", NULL, "by_channel", "s3", "z3", {FXQ_S8, 8, -127, 127, FXQ_PER_CHANNEL, 1}},
    {"back", "x", "by_channel", "s3", "z3", {FXQ_S8, 8, -128, 127, FXQ_PER_CHANNEL, 1}},
    {"back", NULL, "back", .encoding = {FXQ_F32}},
    {"rows", "x", "tq", "ts", "tz", {FXQ_U8, 8, 0, 255, FXQ_PER_ROW, 2}},
    {"rows", "weight", "w", "s3", "z3", {FXQ_S8, 8, -128, 127, FXQ_PER_CHANNEL, 0}},
    {"rows", "bias", "s3", .encoding = {FXQ_F32}},
    {"rows", NULL, "rows", .encoding = {FXQ_F32}},
    {"conv", NULL, "conv", "s3", "yz", {FXQ_U8, 7, 0, 127, FXQ_PER_CHANNEL, 1}},
    {"sum", "a", "x", .encoding = {FXQ_F32}},
    {"sum", "b", "q", "s", "z", {FXQ_U8, 8, 0, 255}},
    {"sum", NULL, "sum", "ys", "yz", {FXQ_U8, 8, 0, 255}},
    {"plain", "y", "back", .encoding = {FXQ_F32}},
    /* An absent argument, a scale, a name that the op lacks, and a node that is no call. */
    {"rows", "residual"},
    {"rows", "x_scale"},
    {"rows", "nothing"},
    {"x", NULL},
};

static fxq_graph *example_graph(void) {
    fxq_graph *g = parse("%s", graph_text);
    assert_ok();
    return g;
}

static fxq_node *named_or_none(const fxq_graph *g, const char *name) {
    return name ? node_named(g, name) : NULL;
}

static bool same_encoding(encoding a, encoding b) {
    return same_codes(a, b) && a.bits == b.bits && a.per == b.per && a.axis == b.axis;
}

START_TEST(an_operand_is_found_by_name) {
    fxq_graph *g = example_graph();
    fxq_operand found = {sizeof found};
    ck_assert(fxq_node_operand(node_named(g, examples[_i].call), examples[_i].argument, &found) ==
              (examples[_i].codes != NULL));
    ck_assert_ptr_eq(found.codes, named_or_none(g, examples[_i].codes));
    ck_assert_ptr_eq(found.scale, named_or_none(g, examples[_i].scale));
    ck_assert_ptr_eq(found.zero_point, named_or_none(g, examples[_i].zero_point));
    ck_assert(same_encoding(found.encoding, examples[_i].encoding));
}
END_TEST

START_TEST(a_shorter_struct_is_not_overrun) {
    fxq_operand found = {offsetof(fxq_operand, encoding), .encoding.bits = -1};
    ck_assert(fxq_node_operand(node_named(example_graph(), "q"), NULL, &found));
    ck_assert_ptr_nonnull(found.zero_point);
    ck_assert_int_eq(found.encoding.bits, -1);
}
END_TEST

START_TEST(calls_agree_with_nodes_and_can_be_made_again) {
    fxq_graph *g = example_graph();
    EACH_NODE(n, g) {
        if (!n->op || n->op == &op_getitem)
            continue;
        const fxq_tensor *in[MAX_PARAMS];
        op_call call = node_call(n, in, n->results);
        coded all[OPERAND_RESIDUAL + 2];
        coded *operands = all + 1;
        for (int i = OPERAND_RESULT; i <= OPERAND_RESIDUAL; i++) {
            operands[i] = coded_arg(n, i);
            coded_tensor wanted = tensors_of(operands[i]);
            coded_tensor seen = coded_operand(&call, i);
            ck_assert(seen.codes == wanted.codes && seen.scale == wanted.scale &&
                      seen.zero_point == wanted.zero_point);
            ck_assert(same_encoding(seen.encoding, wanted.encoding));
        }
        graph_insert_before(g, n);
        fxq_node *again = call_coded(g, n->op, n->attrs, operands, OPERAND_RESIDUAL + 1,
                                     &operands[OPERAND_RESULT]);
        assert_ok();
        for (int i = 0; i < n->arg_count; i++)
            ck_assert_ptr_eq(arg(again, i), arg(n, i));
    }
}
END_TEST

/* An op that forgets SCALE_PARAMS would have its scale counted as an operand. */
START_TEST(every_op_marks_its_scales) {
    int scales = 0;
    for (const fxq_op *const *op = all_ops; *op; op++) {
        for (int i = 1; i < op_param_count(*op); i++) {
            const param *p = &(*op)->params[i];
            bool is_pair = strstr(p[-1].name, "scale") && strstr(p->name, "zero_point");
            ck_assert_msg(is_pair == (p->kind == PARAM_ZERO_POINT), "%s", (*op)->name);
            ck_assert(is_pair == (p[-1].kind == PARAM_SCALE || p[-1].kind == PARAM_RESULT_SCALE));
            scales += is_pair;
        }
    }
    ck_assert_int_gt(scales, 0);
}
END_TEST

static const char *infer_like_first(const fxq_op_call *call) {
    call->results[0] = *call->args[0];
    return NULL;
}

START_TEST(a_custom_op_declares_scales_by_their_names) {
    fxq_register_op(ctx, &(fxq_op_def){sizeof(fxq_op_def), "acme.qtanh",
                                       "a, a_scale, a_zero, gain_scale, y_scale, y_zero",
                                       .infer = infer_like_first, .eval = infer_like_first});
    fxq_graph *g = parse("%%x = placeholder : u8[4]\n%%s = get_attr : f32[] = [0.5]\n"
                         "%%t = get_attr : f32[] = [2]\n%%z = get_attr : s32[] = [1]\n"
                         "%%y = acme.qtanh(%%x, %%s, %%z, %%s, %%t, %%z)\noutput(%%y)");
    fxq_qparams p = {sizeof p};
    ck_assert(fxq_node_qparams(node_named(g, "x"), &p) && p.scale == node_named(g, "s"));
    ck_assert(fxq_node_qparams(node_named(g, "y"), &p) && p.scale == node_named(g, "t"));
    fxq_operand gain = {sizeof gain};
    ck_assert(fxq_node_operand(node_named(g, "y"), "gain_scale", &gain) && !gain.scale);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_operand_is_found_by_name, 0, COUNT_OF(examples));
    tcase_add_test(tests, a_shorter_struct_is_not_overrun);
    tcase_add_test(tests, calls_agree_with_nodes_and_can_be_made_again);
    tcase_add_test(tests, every_op_marks_its_scales);
    tcase_add_test(tests, a_custom_op_declares_scales_by_their_names);
}
