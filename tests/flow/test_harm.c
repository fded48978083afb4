/* Ranking layers by harm, and the drawing and the page that show it. */
#include "support/models.h"

#include <fxq/data.h>
#include <fxq/dump.h>
#include <fxq/io.h>

enum { WIDTH = 24, LAYERS = 10, SAMPLES = 12, NONE = -1 };

typedef enum fault { NOISY_WEIGHTS, SCALED_WEIGHTS, SHIFTED_BIAS, FAULT_COUNT } fault;

typedef struct recipe {
    int faulty;
    fault fault;
    bool rescaled; /* each odd layer undoes factors that the one before put on its channels */
    const char *prefix;
    int first_number;
    int depth; /* in layers; LAYERS by default */
} recipe;

static float channel_factor(const recipe *r, int layer, int channel) {
    return r->rescaled && layer % 2 == 0 ? exp2f((float)((channel * 7 + layer) % 5) / 2 - 1) : 1;
}

static fxq_node *add_layer(fxq_graph *g, const recipe *r, int layer, fxq_node *x) {
    float weights[WIDTH][WIDTH];
    float bias[WIDTH];
    bool faulty = layer == r->faulty;
    for (int row = 0; row < WIDTH; row++) {
        for (int column = 0; column < WIDTH; column++) {
            float w = random_real(-0.4F, 0.4F);
            float noise = random_real(-0.2F, 0.2F);
            w = !faulty || r->fault == SHIFTED_BIAS ? w
                : r->fault == NOISY_WEIGHTS         ? w + noise
                                                    : w * 2;
            weights[row][column] =
                w * channel_factor(r, layer, row) / channel_factor(r, layer - 1, column);
        }
        float shift = faulty && r->fault == SHIFTED_BIAS ? (float)(row % 3 - 1) / 2 : 0;
        bias[row] = (random_real(-0.5F, 0.5F) + shift) * channel_factor(r, layer, row);
    }
    fxq_graph_set_origin(
        g, arena_format(scratch, "%s%d", r->prefix ? r->prefix : "fc", r->first_number + layer),
        NULL);
    fxq_node *args[] = {
        x, fxq_add_constant(g, "w", &(fxq_tensor){FXQ_F32, 2, {WIDTH, WIDTH}, weights}),
        fxq_add_constant(g, "b", &(fxq_tensor){FXQ_F32, 1, {WIDTH}, bias})};
    return fxq_add_call(g, "linear", args, 3, NULL, 0);
}

/* Residual blocks of two layers. Every recipe starts from the same weights. */
static fxq_graph *network(recipe r) {
    seed(5);
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *x = fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32, 2, {fxq_dim_symbol(g, "n"), WIDTH}});
    for (int layer = 0; layer < (r.depth ? r.depth : LAYERS); layer += 2) {
        fxq_node *hidden = add_layer(g, &r, layer, x);
        /* The values of a deep network must stay bounded. */
        hidden = fxq_add_call(g, r.depth ? "sigmoid" : "relu", &hidden, 1, NULL, 0);
        fxq_node *terms[] = {add_layer(g, &r, layer + 1, hidden), x};
        fxq_graph_set_origin(g, arena_format(scratch, "add%d", layer), NULL);
        x = fxq_add_call(g, "add", terms, 2, NULL, 0);
    }
    fxq_add_output(g, "y", x);
    assert_ok();
    return g;
}

static const fxq_tensor *read_sample(void *user, int64_t index) {
    return (const fxq_tensor *)user + index;
}

static const fxq_samples *samples(void) {
    seed(9);
    fxq_tensor *all = ARENA_NEW(scratch, fxq_tensor, SAMPLES);
    for (int i = 0; i < SAMPLES; i++)
        all[i] = random_tensor((fxq_tensor){FXQ_F32, 2, {4 + i % 2, WIDTH}});
    return arena_copy(scratch,
                      &(fxq_samples){sizeof(fxq_samples), .count = SAMPLES, all, read_sample},
                      sizeof(fxq_samples));
}

static fxq_graph *quantized(recipe r, bool dynamic) {
    fxq_graph *g = network(r);
    return keep(fxq_quantize(g, samples(), OPTIONS({"dynamic", dynamic ? "true" : "false"})));
}

static fxq_harm *harm_of(const fxq_graph *q) {
    const fxq_graph *exact = network((recipe){NONE});
    fxq_harm *harm = fxq_measure_harm(
        exact, q, samples(),
        &(fxq_harm_options){sizeof(fxq_harm_options), .with_tensors = true, .threads = 1});
    assert_ok();
    return harm;
}

START_TEST(the_layers_noise_adds_up_to_the_outputs) {
    fxq_harm *harm = harm_of(quantized((recipe){NONE, .rescaled = _i & 1}, _i & 2));
    ck_assert(harm->layer_count == LAYERS && harm->ranked_samples == SAMPLES);
    double noise = 0;
    double shares = 0;
    for (int i = 0; i < LAYERS; i++) {
        noise += pow(10, -harm->layers[i]->sqnr_db / 10);
        shares += harm->layers[i]->share;
        ck_assert(i == 0 || harm->layers[i]->sqnr_db >= harm->layers[i - 1]->sqnr_db);
        ck_assert_int_eq(harm->layers[i]->macs % (WIDTH * WIDTH), 0);
    }
    ck_assert_double_eq_tol(-10 * log10(noise), harm->outputs[0]->sqnr_db, 1.5);
    ck_assert_double_eq_tol(shares, 1, 1e-9);
    ck_assert_str_eq(text_string(&warnings), "");
    fxq_harm_free(harm);
}
END_TEST

/* The layers after it receive its error, but are not blamed for it. */
static void assert_alone_to_blame(fxq_harm *harm, const char *name) {
    ck_assert_str_eq(harm->layers[0]->name, name);
    ck_assert_double_gt(harm->layers[0]->share, 0.9);
    ck_assert_double_eq_tol(harm->layers[0]->sqnr_db, harm->outputs[0]->sqnr_db, 2);
    fxq_harm_free(harm);
}

START_TEST(a_layer_with_wrong_weights_comes_first) {
    for (int layer = 0; layer < LAYERS; layer += 3) {
        recipe r = {layer, (fault)(_i % FAULT_COUNT), _i >= FAULT_COUNT};
        assert_alone_to_blame(harm_of(quantized(r, false)), arena_format(scratch, "fc%d", layer));
    }
}
END_TEST

static fxq_harm *deep_harm(int depth, int faulty, long *allocations) {
    const fxq_graph *exact = network((recipe){NONE, .depth = depth});
    const fxq_graph *q = quantized((recipe){faulty, SCALED_WEIGHTS, .depth = depth}, true);
    long before = memory.allocations;
    fxq_harm *harm = fxq_measure_harm(exact, q, samples(),
                                      &(fxq_harm_options){sizeof(fxq_harm_options), .threads = 1});
    assert_ok();
    *allocations = memory.allocations - before;
    return harm;
}

START_TEST(the_faulty_layer_of_a_deep_network_gets_its_exact_figure) {
    int faulty = 1 + 26 * _i;
    fxq_harm *harm = deep_harm(80, faulty, &(long){0});
    int estimates = 0;
    for (int i = 0; i < harm->layer_count; i++)
        estimates += (int)harm->layers[i]->is_estimate;
    ck_assert(harm->layer_count == 80 && estimates > 40 && !harm->layers[0]->is_estimate);
    ck_assert_str_eq(harm->layers[0]->name, arena_format(scratch, "fc%d", faulty));
    ck_assert_double_eq_tol(harm->layers[0]->sqnr_db, harm->outputs[0]->sqnr_db, 1);
    fxq_harm_free(harm);
}
END_TEST

START_TEST(pooled_trials_are_freed_when_memory_runs_out) {
    const fxq_graph *exact = network((recipe){NONE, .depth = 32});
    const fxq_graph *q = quantized((recipe){NONE, .depth = 32}, true);
    fxq_samples two = *samples();
    two.count = 2;
    const fxq_harm_options options = {sizeof options, .threads = 1};
    long before = memory.allocations;
    fxq_harm_free(fxq_measure_harm(exact, q, &two, &options));
    long all = memory.allocations - before;
    for (int round = 0; round < 40; round++) {
        memory.fail_at = memory.allocations + random_int(all / 2, all - 10);
        ck_assert_ptr_null(fxq_measure_harm(exact, q, &two, &options));
        assert_refusal(FXQ_ERROR_MEMORY, "out of memory");
    }
}
END_TEST

/* Each run of a stage allocates its results, so allocations count the work. */
START_TEST(ranking_takes_work_in_proportion_to_the_layers) {
    long work[2];
    for (int i = 0; i < 2; i++) {
        fxq_harm *harm = deep_harm(i ? 400 : 40, NONE, &work[i]);
        double noise = 0;
        for (int k = 0; k < harm->layer_count; k++)
            noise += pow(10, -harm->layers[k]->sqnr_db / 10);
        ck_assert_double_eq_tol(-10 * log10(noise), harm->outputs[0]->sqnr_db, 2);
        fxq_harm_free(harm);
    }
    ck_assert_int_lt(work[1], 14 * work[0]);
}
END_TEST

START_TEST(a_layer_with_a_wrong_range_comes_first) {
    fxq_graph *q = quantized((recipe){NONE}, false);
    EACH_NODE(n, q) {
        if (n->op && strcmp(n->target, "linear") == 0 && strcmp(n->origin, "fc5") == 0)
            *(float *)arg(arg(n, 0), 1)->results->data /= 8;
    }
    fxq_harm *harm = harm_of(q);
    const fxq_tensor_harm *t = harm->tensors[0];
    ck_assert(t->layer == 0 && !t->is_constant && t->min == 0 && t->low == 0 && t->clipped > 0.1);
    ck_assert_double_eq_tol(t->high, t->max / 8, t->max / 20);
    int64_t counts[2] = {0};
    for (int i = 0; i < 2 * FXQ_HARM_BINS; i++)
        counts[i / FXQ_HARM_BINS] += harm->tensors[i / FXQ_HARM_BINS]->bins[i % FXQ_HARM_BINS];
    ck_assert_int_eq(counts[0], SAMPLES / 2 * (4 + 5) * WIDTH);
    ck_assert(harm->tensors[1]->is_constant && harm->tensors[1]->layer == 0 &&
              counts[1] == WIDTH * WIDTH);
    assert_alone_to_blame(harm, "fc5");
}
END_TEST

START_TEST(layers_that_were_renamed_are_matched_by_their_weights) {
    assert_alone_to_blame(harm_of(quantized((recipe){3, NOISY_WEIGHTS, .prefix = "other"}, false)),
                          "fc3");
    /* Each now has the name of its neighbour. */
    assert_alone_to_blame(harm_of(quantized((recipe){3, NOISY_WEIGHTS, .first_number = 1}, false)),
                          "fc3");
}
END_TEST

START_TEST(a_float_layer_is_listed_only_if_it_differs) {
    fxq_harm *harm = harm_of(network((recipe){NONE, .rescaled = true}));
    ck_assert(harm->layer_count == 0 && harm->outputs[0]->sqnr_db > 100);
    fxq_harm_free(harm);
    assert_alone_to_blame(harm_of(network((recipe){4, SCALED_WEIGHTS})), "fc4");
}
END_TEST

#define SMALL_START                     \
    "%%x = placeholder : f32[n, 24]\n"  \
    "%%s = get_attr : f32[] = [0.01]\n" \
    "%%z = get_attr : s32[] = [0]\n%%y = add(%%x, %%x)\n"
#define SMALL_PAIR "%%q = quantize(%%y, %%s, %%z)\n%%r = dequantize(%%q, %%s, %%z)\n"

static double only_layer_db(const fxq_graph *exact, const fxq_graph *q) {
    fxq_harm *harm = fxq_measure_harm(exact, q, samples(), NULL);
    assert_ok();
    ck_assert_int_eq(harm->layer_count, 1);
    double db = harm->layers[0]->sqnr_db;
    fxq_harm_free(harm);
    return db;
}

START_TEST(a_range_that_starts_at_zero_is_a_relu_only_if_the_model_has_one) {
    const fxq_graph *q = parse(SMALL_START SMALL_PAIR "output(%%r)");
    ck_assert_double_gt(only_layer_db(parse(SMALL_START "%%r = relu(%%y)\noutput(%%r)"), q), 45);
    ck_assert_double_eq_tol(only_layer_db(parse(SMALL_START "output(%%y)"), q), 3, 1);
    ck_assert_str_eq(text_string(&warnings), "");
    only_layer_db(parse(SMALL_START "%%r = tanh(%%y)\noutput(%%r)"), q);
    assert_contains(text_string(&warnings), "the ranking misses part of the error");
}
END_TEST

START_TEST(a_layer_that_computes_on_bare_codes_is_not_misjudged) {
    const fxq_graph *exact = parse(SMALL_START "%%r = relu(%%y)\noutput(%%r)");
    const fxq_graph *q = parse(
        SMALL_START "%%one = get_attr : f32[] = [1.0]\n%%q = quantize(%%y, %%s, %%z)\n"
                    "%%codes = dequantize(%%q, %%one, %%z)\n%%r = mul(%%codes, %%s)\noutput(%%r)");
    fxq_harm *harm = fxq_measure_harm(exact, q, samples(), NULL);
    ck_assert(harm->layer_count == 0 && harm->outputs[0]->sqnr_db > 45);
    assert_contains(text_string(&warnings), "the layers cannot be ranked");
    fxq_harm_free(harm);
}
END_TEST

START_TEST(an_input_of_another_type_is_rounded_to_it) {
    fxq_graph *halved = network((recipe){NONE});
    fxq_set_input_type(halved, FXQ_F16, NULL, NULL);
    fxq_harm *harm = harm_of(halved);
    ck_assert_double_eq_tol(harm->outputs[0]->sqnr_db, 74, 4);
    ck_assert_str_eq(harm->layers[0]->op, "input");
    assert_alone_to_blame(harm, "x");
    fxq_measure_harm(parse(SMALL_START "output(%%y)"),
                     parse("%%x = placeholder : u8[n, 24]\n%%y = cast(%%x)\noutput(%%y)"),
                     samples(), NULL);
    assert_error("input 'x' is f32 in the float model and u8 in the quantized one");
}
END_TEST

static fxq_graph *embedded_tokens(void) {
    return with_random_weights(
        "%ids = placeholder : s64[n, 5]\n%table = get_attr : f32[2048, 32] = range(-1, 1)\n"
        "%u = get_attr : f32[16, 32] = range(-1, 1)\n%v = get_attr : f32[16, 32] = range(-1, 1)\n"
        "%w = get_attr : f32[1, 16] = range(-1, 1)\n%b = get_attr : f32[16] = range(-1, 1)\n"
        "%x = gather(%table, %ids) from \"embed\"\n%p = linear(%x, %u, %b) from \"first\"\n"
        "%q = linear(%x, %v) from \"second\"\n%t = tanh(%p)\n%h = mul(%t, %q)\n"
        "%y = linear(%h, %w) from \"last\"\noutput(%y, %h)");
}

START_TEST(an_onnx_export_is_ranked_like_the_graph_that_it_came_from) {
    const fxq_quantize_options *kinds[] = {
        OPTIONS({"dynamic", "true"}),
        OPTIONS({"dynamic", "true"}, {"target", "onnxruntime"}),
        OPTIONS({"dynamic", "true"}, {"target", "fbgemm"}),
        OPTIONS({"weight-only", "true"}),
        OPTIONS({"weight-only", "true"}, {"weight", "minmax(affine)"}),
        OPTIONS({"weight-only", "true"}, {"weight", "minmax(per_tensor)"}),
        OPTIONS({"target", "cpu"}),
        OPTIONS({"reduce-range", "true"}),
    };
    const fxq_graph *exact = _i ? embedded_tokens() : network((recipe){NONE});
    fxq_samples data = _i ? random_samples(exact, SAMPLES) : *samples();
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        const fxq_graph *q = keep(fxq_quantize(exact, &data, kinds[k]));
        fxq_export_onnx(q, "q.onnx");
        text_clear(&warnings);
        fxq_harm *own = fxq_measure_harm(exact, q, &data, NULL);
        fxq_harm *back =
            fxq_measure_harm(exact, keep(fxq_import(ctx, "q.onnx", NULL)), &data,
                             &(fxq_harm_options){sizeof(fxq_harm_options), .with_tensors = true});
        assert_ok();
        ck_assert_msg(!warnings.length, "kind %zu: %s", k, text_string(&warnings));
        ck_assert_msg(own->layer_count >= 3 && back->layer_count == own->layer_count,
                      "kind %zu: %d layers, not %d", k, back->layer_count, own->layer_count);
        ck_assert_str_eq(back->layers[0]->name, own->layers[0]->name);
        for (int i = 0; i < own->layer_count; i++)
            ck_assert_double_eq_tol(back->layers[i]->sqnr_db, own->layers[i]->sqnr_db, 0.5);
        fxq_harm_free(own);
        fxq_harm_free(back);
    }
}
END_TEST

static bool stop_when_ranking(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user;
    return strcmp(stage, "ranking layers") != 0 || 2 * done < total;
}

START_TEST(unlike_models_are_refused_and_the_job_can_be_cancelled) {
    const fxq_graph *pair = parse(SMALL_START "output(\"a\" = %%x, \"b\" = %%y)");
    fxq_measure_harm(pair, parse(SMALL_START "output(\"b\" = %%y, \"a\" = %%x)"), samples(), NULL);
    assert_error("outputs are in another order");
    fxq_measure_harm(pair, parse(SMALL_START "output(%%y)"), samples(), NULL);
    assert_error("1 inputs and 2 outputs, but the quantized one 1 and 1");
    const fxq_graph *q = quantized((recipe){NONE}, false);
    const fxq_graph *exact = network((recipe){NONE});
    ctx->options.progress = stop_when_ranking;
    ck_assert_ptr_null(fxq_measure_harm(exact, q, samples(), NULL));
    assert_refusal(FXQ_ERROR_CANCELLED, "cancelled while ranking layers");
}
END_TEST

START_TEST(running_out_of_memory_is_an_error_anywhere) {
    const fxq_graph *q = quantized((recipe){3, SCALED_WEIGHTS, true}, false);
    const fxq_graph *exact = network((recipe){NONE});
    const fxq_samples *data = samples();
    fxq_harm_options options = {sizeof options, 1, true, .threads = 1};
    fxq_harm *harm = NULL;
    for (long allowed = 1; !harm; allowed += 1 + allowed / 60) {
        memory.fail_at = memory.allocations + allowed;
        harm = fxq_measure_harm(exact, q, data, &options);
        if (!harm)
            assert_refusal(FXQ_ERROR_MEMORY, "out of memory");
    }
    memory.fail_at = 0;
    ck_assert_str_eq(harm->layers[0]->name, "fc3");
    fxq_harm_free(harm);
}
END_TEST

START_TEST(running_out_of_memory_while_retyping_and_respelling_is_an_error) {
    const fxq_graph *exact = with_random_weights(
        "%x = placeholder : f32[n, 3, 2, 8]\n%w = get_attr : f32[4, 8] = range(-1, 1)\n"
        "%y = linear(%x, %w)\noutput(%y)");
    fxq_samples data = random_samples(exact, 1);
    fxq_graph *q = keep(fxq_quantize(exact, NULL, OPTIONS({"dynamic", "true"})));
    fxq_data_options levels = {sizeof levels, .mean = {0.4F, 0.5F, 0.6F},
                               .std = {0.3F, 0.4F, 0.2F}};
    fxq_set_input_type(q, FXQ_U8, NULL, &levels);
    fxq_export_onnx(q, "q.onnx");
    q = keep(fxq_import(ctx, "q.onnx", NULL));
    assert_ok();
    fxq_harm *harm = NULL;
    /* That is every allocation, except under ASan, where each request to an arena makes one. */
    for (long allowed = 1; !harm; allowed += 1 + allowed / 500) {
        memory.fail_at = memory.allocations + allowed;
        harm = fxq_measure_harm(exact, q, &data,
                                &(fxq_harm_options){sizeof(fxq_harm_options), .threads = 1});
        if (!harm)
            assert_refusal(FXQ_ERROR_MEMORY, "out of memory");
    }
    memory.fail_at = 0;
    ck_assert(harm->layer_count == 2 && harm->outputs[0]->sqnr_db > 35);
    fxq_harm_free(harm);
}
END_TEST

/* Its pixels run from 0 to 255, so the codes have a scale of 1, and the model's own `mul` and `add`
 * lie where a gain and an offset would. */
START_TEST(a_models_own_normalization_is_not_taken_for_its_input_type) {
    const fxq_graph *exact = with_random_weights(arena_format(
        scratch,
        "%%x = placeholder : f32[1, 3, 4, 4]\n%%k = get_attr : f32[3, 1, 1] = range(0.01, 0.02)\n"
        "%%own = %s(%%x, %%k)\n%%w = get_attr : f32[4, 3, 3, 3] = range(-1, 1)\n"
        "%%y = conv(%%own, %%w, pad_before=[1, 1])\noutput(%%y)",
        _i % 2 ? "add" : "mul"));
    fxq_samples data = random_samples(exact, 8);
    for (int64_t i = 0; i < data.count; i++)
        for (int k = 0; k < 3 * 4 * 4; k++)
            ((float *)data.read(data.user, i)->data)[k] = (float)random_int(0, 255);
    fxq_graph *q = keep(fxq_graph_clone(exact));
    fxq_set_input_type(q, FXQ_U8, NULL,
                       &(fxq_data_options){sizeof(fxq_data_options), .pixel_max = 255});
    if (_i == 4) { /* now only `q` has a `mul` on its input, as after smoothing */
        fxq_node *own = node_named(exact, "own");
        graph_insert_before(own->graph, own);
        fxq_node_set_arg(own, 0,
                         fxq_add_call(own->graph, "abs", &(fxq_node *){arg(own, 0)}, 1, NULL, 0));
    }
    if (_i / 2 == 1) /* which drops a gain of 1, as files of version 0.1 lack it */
        fxq_run_passes(q, "simplify", NULL);
    fxq_harm *harm = fxq_measure_harm(exact, q, &data,
                                      &(fxq_harm_options){sizeof(fxq_harm_options), .threads = 1});
    assert_ok();
    ck_assert_double_gt(harm->outputs[0]->sqnr_db, 120);
    fxq_harm_free(harm);
}
END_TEST

START_TEST(the_page_and_the_drawing_keep_names_as_text) {
    const char *prefix = "</svg><script>\"&lt;\\n\1";
    const fxq_graph *q = quantized((recipe){6, NOISY_WEIGHTS, .prefix = prefix}, false);
    const fxq_graph *exact = network((recipe){NONE, .prefix = prefix});
    fxq_harm *harm = fxq_measure_harm(
        exact, q, samples(), &(fxq_harm_options){sizeof(fxq_harm_options), .with_tensors = true});
    fxq_drawing_options options = {sizeof options, true, .harm = harm};
    fxq_save_report(q, "p.html", "<b>", &options);
    fxq_save_drawing(q, "g.dot", &options);
    assert_ok();
    const char *page = read_file("p.html", NULL);
    assert_contains(
        page, ">1<td class=name>&#60;/svg&#62;&#60;script&#62;&#34;&#38;lt;\\n\\x016<td>linear");
    ck_assert(!strstr(page, "<script") && !strstr(page, "<b>") && !strstr(page, "src=") &&
              !strchr(page, 1));
    for (const char *link = page; (link = strstr(link + 1, "href='#"));) {
        const char *id = arena_substring(scratch, link + 7, strcspn(link + 7, "'"));
        assert_contains(page, *id == 'b' ? arena_format(scratch, "id=\"%s\"", id)
                                         : arena_format(scratch, "id=%s>", id));
    }
    assert_contains(page, "<a href='#box");
    const char *drawing = read_file("g.dot", NULL);
    const char *worst = strstr(drawing, "#e8483c");
    ck_assert(worst && !strstr(worst + 1, "#e8483c"));
    ck_assert_ptr_eq(strstr(worst, "\\n#"), strstr(drawing, "\\n#1: "));
    fxq_harm_free(harm);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_models_own_normalization_is_not_taken_for_its_input_type, 0, 5);
    tcase_add_loop_test(tests, the_faulty_layer_of_a_deep_network_gets_its_exact_figure, 0, 4);
    tcase_add_test(tests, pooled_trials_are_freed_when_memory_runs_out);
    tcase_add_test(tests, ranking_takes_work_in_proportion_to_the_layers);
    tcase_add_loop_test(tests, the_layers_noise_adds_up_to_the_outputs, 0, 4);
    tcase_add_loop_test(tests, a_layer_with_wrong_weights_comes_first, 0, 2 * FAULT_COUNT);
    tcase_add_test(tests, a_layer_with_a_wrong_range_comes_first);
    tcase_add_test(tests, layers_that_were_renamed_are_matched_by_their_weights);
    tcase_add_test(tests, a_float_layer_is_listed_only_if_it_differs);
    tcase_add_test(tests, a_range_that_starts_at_zero_is_a_relu_only_if_the_model_has_one);
    tcase_add_test(tests, a_layer_that_computes_on_bare_codes_is_not_misjudged);
    tcase_add_test(tests, an_input_of_another_type_is_rounded_to_it);
    tcase_add_loop_test(tests, an_onnx_export_is_ranked_like_the_graph_that_it_came_from, 0, 2);
    tcase_add_test(tests, unlike_models_are_refused_and_the_job_can_be_cancelled);
    tcase_add_test(tests, running_out_of_memory_is_an_error_anywhere);
    tcase_add_test(tests, running_out_of_memory_while_retyping_and_respelling_is_an_error);
    tcase_add_test(tests, the_page_and_the_drawing_keep_names_as_text);
}
