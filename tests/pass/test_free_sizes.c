/* Rewrites whose sizes are known only at run time, tried at many of those sizes. */
#include "support/models.h"

/* Each input has symbols of its own, as some exporters give them, so any of them may broadcast. */
START_TEST(attention_needs_no_proof_that_sizes_agree) {
    static const char *const leading[][4] = {{"a, 2", "b, 2", "c, 2", "d, 1"},
                                             {"a", "b", "c", "d"},
                                             {"a, 3, 2", "b, 3, 2", "c, 3, 2", "d, 1, 2"}};
    const char *const *axes = leading[_i];
    fxq_graph *g = parse("%%q = placeholder : f32[%s, t, 4]\n%%kt = placeholder : f32[%s, 4, s]\n"
                         "%%v = placeholder : f32[%s, keys, 3]\n"
                         "%%mask = placeholder : f32[%s, rows, columns]\n"
                         "%%p = matmul(%%q, %%kt)\n%%m = add(%%p, %%mask)\n%%w = softmax(%%m)\n"
                         "%%y = matmul(%%w, %%v)\noutput(%%y)",
                         axes[0], axes[1], axes[2], axes[3]);
    fxq_graph *fused = keep(fxq_graph_clone(g));
    fxq_run_passes(fused, "simplify", NULL);
    ck_assert_int_eq(count_ops(fused, "attention"), 1);
    fxq_session *s = open_session(fused, NULL, NULL, 1);
    for (int round = 0; round < 40; round++) {
        fxq_tensor x[4];
        for (int i = 0; i < 4; i++) {
            x[i] = *g->inputs.at[i]->results;
            x[i].shape[0] = random_int(0, 1) ? 3 : 1;
        }
        int last = x[0].rank - 1;
        x[0].shape[last - 1] = random_int(0, 1) ? 5 : 1;
        x[3].shape[last - 1] = random_int(0, 1) ? 5 : 1;
        x[1].shape[last] = random_int(0, 1) ? 6 : 1;
        x[3].shape[last] = random_int(0, 1) ? 6 : 1;
        x[2].shape[last - 1] = max64(x[1].shape[last], x[3].shape[last]);
        for (int i = 0; i < 4; i++)
            x[i] = random_tensor(x[i]);
        ck_assert_double_gt(sqnr_db(interpret(g, x), fxq_run(s, x, 4)), 100);
    }
}
END_TEST

static fxq_node *shuffled(fxq_graph *g, fxq_node *x) {
    fxq_literal perm = {"perm", FXQ_LITERAL_INTS, x->results->rank};
    for (int i = 0; i < perm.count; i++) {
        int64_t other = random_int(0, i);
        perm.ints[i] = perm.ints[other];
        perm.ints[other] = i;
    }
    return fxq_add_call(g, "transpose", &x, 1, &perm, 1);
}

/* A reshape that joins some neighbouring axes, and splits some that are even. */
static fxq_node *regrouped(fxq_graph *g, fxq_node *x) {
    fxq_literal shape = {"shape", FXQ_LITERAL_INTS, 1, {1}};
    for (int axis = 0; axis < x->results->rank; axis++) {
        fxq_dim size = x->results->shape[axis];
        if (size == 4 && random_int(0, 1)) {
            shape.ints[shape.count - 1] = dim_mul(&g->dims, shape.ints[shape.count - 1], 2);
            shape.ints[shape.count++] = 2;
        } else if (random_int(0, 1)) {
            shape.ints[shape.count - 1] = dim_mul(&g->dims, shape.ints[shape.count - 1], size);
        } else {
            shape.ints[shape.count++] = size;
        }
    }
    return fxq_add_call(g, "reshape", &x, 1, &shape, 1);
}

START_TEST(joined_transposes_move_the_same_elements) {
    int joined = 0;
    for (int round = 0; round < 150; round++) {
        fxq_graph *g = keep(fxq_graph_new(ctx));
        const fxq_dim sizes[] = {1, 3, 4, fxq_dim_symbol(g, "n"), fxq_dim_symbol(g, "m")};
        fxq_tensor type = {FXQ_F32, 4};
        fxq_tensor x = type;
        const int64_t numbers[] = {1, 3, 4, random_int(0, 3), random_int(1, 3)};
        for (int axis = 0; axis < 4; axis++) {
            int64_t pick = random_int(0, 4);
            type.shape[axis] = sizes[pick];
            x.shape[axis] = numbers[pick];
        }
        fxq_add_output(g, "y",
                       shuffled(g, regrouped(g, shuffled(g, fxq_add_input(g, "x", &type)))));
        fxq_graph *after = keep(fxq_graph_clone(g));
        fxq_run_passes(after, "canonicalize", NULL);
        x = random_tensor(x);
        ck_assert(same_bytes(interpret(g, &x), interpret(after, &x)));
        joined += count_ops(after, "transpose") < 2;
    }
    ck_assert_int_gt(joined, 120);
}
END_TEST

static void note_kernel(void *user, const fxq_step *done) {
    int *counts = user;
    counts[0] += strcmp(done->kernel, "gemm-int8") == 0;
    counts[1] += strcmp(done->kernel, "quantize-dynamic") == 0;
}

/* As PT2E leaves them: parameters pass through wider types, each layer has its own pair of
 * conversions, and one layer reads a reshape. */
START_TEST(dynamic_quantization_from_pytorch_runs_on_codes) {
    static const char *const forms[][3] = {
        {"qmin=-128, qmax=127, dtype=s8", "", "qmin=-128, qmax=127, dtype=s8"},
        {"qmax=127", "", "qmax=127"},
        {"qmax=255", "method=symmetric, ", "qmax=255"},
        {"qmin=-128, qmax=127, dtype=s8", "axis=2, ", "qmin=-128, qmax=127, dtype=s8"},
        {"qmin=-127, qmax=127, dtype=s8", "axis=2, method=symmetric, ",
         "qmin=-128, qmax=127, dtype=s8"},
    };
    const char *codes = forms[_i][2];
    const char *pair =
        arena_format(scratch,
                     "%%s# = cast(%%wide_scale)\n%%z# = cast(%%wide_zero, dtype=s32)\n"
                     "%%q# = quantize(%%x, %%s#, %%z#, %s)\n"
                     "%%d# = dequantize(%%q#, %%s#, %%z#, %s)\n",
                     codes, codes);
    fxq_graph *g = with_random_weights(arena_format(
        scratch,
        "%%x = placeholder : f32[n, t, 8]\n%%codes = get_attr : s8[5, 8] = range(-127, 127)\n"
        "%%unit = get_attr : f32[] = [0.01]\n%%none = get_attr : s32[] = [0]\n"
        "%%w = dequantize(%%codes, %%unit, %%none, qmin=-127, qmax=127, dtype=s8)\n"
        "%%chosen = choose_qparams(%%x, %s%s)\n%%scale = getitem(%%chosen, index=0)\n"
        "%%zero = getitem(%%chosen, index=1)\n%%wide_scale = cast(%%scale, dtype=f64)\n"
        "%%wide_zero = cast(%%zero, dtype=s64)\n%s%%a = linear(%%d1, %%w)\n"
        "%%flat = reshape(%%d2, shape=[n*t, 8])\n%%b = linear(%%flat, %%w)\noutput(%%a, %%b)",
        forms[_i][1], forms[_i][0], repeated(pair, 2)));
    int counts[2] = {0};
    fxq_program *program = fxq_compile(g, NULL);
    fxq_session *s = fxq_session_new(
        ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1, counts, note_kernel});
    const fxq_tensor *x = random_inputs(g);
    const fxq_tensor *expected = interpret(g, x);
    const fxq_tensor *y = fxq_run(s, x, 1);
    assert_ok();
    for (int i = 0; i < 2; i++)
        ck_assert_double_gt(sqnr_db(&expected[i], &y[i]), 100);
    ck_assert(counts[0] == 2 && counts[1] == 1);
    fxq_session_free(s);
    fxq_program_free(program);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, attention_needs_no_proof_that_sizes_agree, 0, 3);
    tcase_add_test(tests, joined_transposes_move_the_same_elements);
    tcase_add_loop_test(tests, dynamic_quantization_from_pytorch_runs_on_codes, 0, 5);
}
