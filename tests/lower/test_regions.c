/* The partitioner on random graphs, against brute force. */
#include "lower/mock_backend.h"
#include "support/support.h"

enum { GRAPHS = 400, MOST_CALLS = 40, MOST_IDS = 1024 };

static mock_log calls;
static int percent_refused;
static bool with_patterns;

static bool is_refused(const fxq_node *n) {
    return (int)(n->id * 2654435761U % 100) < percent_refused;
}

static const char *supports(const fxq_layer *layer) {
    return is_refused(layer->root) || (layer->detail && !with_patterns) ? "refused" : NULL;
}

static int earlier(int count) {
    return (int)random_int(random_int(0, 3) ? max64(count - 4, 0) : 0, count - 1);
}

/* Every %v is f32[n, 4]. The ops are exact, so all backends give the same bytes. */
static void add_statement(text *t, int i) {
    static const char *const unary[] = {"neg", "abs", "floor", "cumsum"};
    static const char *const binary[] = {"add", "sub", "maximum", "minimum"};
    int kind = (int)random_int(0, 19);
    int a = earlier(i);
    if (kind < 6)
        text_format(t, "%%v%d = %s(%%v%d)\n", i, unary[kind % 4], a);
    else if (kind < 15)
        text_format(t, "%%v%d = %s(%%v%d, %%v%d)\n", i, binary[kind % 4], a, earlier(i));
    else if (kind < 17)
        text_format(t,
                    "%%a%d = reshape(%%v%d, shape=[2, 2*n])\n%%b%d = cumsum(%%a%d)\n"
                    "%%v%d = reshape(%%b%d, shape=[n, 4])\n",
                    i, a, i, i, i, i);
    else if (kind < 19)
        text_format(t,
                    "%%t%d = topk(%%v%d, count=4)\n%%a%d = getitem(%%t%d, index=1)\n"
                    "%%b%d = cast(%%a%d)\n%%c%d = getitem(%%t%d, index=0)\n"
                    "%%v%d = add(%%b%d, %%c%d)\n",
                    i, a, i, i, i, i, i, i, i, i, i);
    else
        text_format(t,
                    "%%r%d = read_sizes(%%k, sizes=[k%d])\n"
                    "%%v%d = choose(%%v%d, %%v%d, index=k%d, shape=[n, 4])\n",
                    i, i, i, a, earlier(i), i);
}

static fxq_graph *random_graph(void) {
    text t = {.ctx = ctx};
    int count = (int)random_int(2, MOST_CALLS);
    text_add(&t, "%v0 = placeholder : f32[n, 4]\n%k = placeholder : bool[]\n");
    for (int i = 1; i < count; i++)
        add_statement(&t, i);
    text_format(&t, "output(\"a\" = %%v%d, \"b\" = %%v%d, \"c\" = %%v%d)", count - 1,
                earlier(count), (int)random_int(0, count - 1));
    fxq_graph *g = parse("%s", text_string(&t));
    text_free(&t);
    assert_ok();
    return g;
}

/* Nothing may cross a call that defines sizes. */
static bool must_precede(const fxq_node *a, const fxq_node *b) {
    bool reads = false;
    for (int i = 0; i < b->arg_count; i++)
        reads = reads || arg(b, i) == a;
    return a->op && b->op &&
           (reads || has_trait(a, OP_DEFINES_SIZES) || has_trait(b, OP_DEFINES_SIZES));
}

/* With each region as one vertex, a longest path keeps growing only around a cycle. */
static bool has_cycle(const fxq_graph *g, const int *regions) {
    static size_t edges[MOST_IDS * 8][2];
    size_t edge_count = 0;
    size_t node_count = 0;
    size_t depth[2 * MOST_IDS] = {0};
    EACH_NODE(a, g) {
        node_count++;
        for (const fxq_node *b = a->next; b; b = b->next) {
            edges[edge_count][0] = regions[a->id] < 0 ? a->id : MOST_IDS + (size_t)regions[a->id];
            edges[edge_count][1] = regions[b->id] < 0 ? b->id : MOST_IDS + (size_t)regions[b->id];
            edge_count += edges[edge_count][0] != edges[edge_count][1] && must_precede(a, b);
        }
    }
    bool grew = true;
    for (size_t round = 0; grew && round <= node_count; round++) {
        grew = false;
        for (size_t i = 0; i < edge_count; i++) {
            grew = grew || depth[edges[i][1]] <= depth[edges[i][0]];
            depth[edges[i][1]] =
                (size_t)max64((int64_t)depth[edges[i][1]], (int64_t)depth[edges[i][0]] + 1);
        }
    }
    return grew;
}

/* Moves region `from`, or else the node and its items, into region `to`. */
static bool could_join(const fxq_partition *p, int from, const fxq_node *moved, int to) {
    int regions[MOST_IDS];
    EACH_NODE(n, p->graph) {
        bool moves = moved ? n == moved || (n->op == &op_getitem && arg(n, 0) == moved)
                           : p->regions[n->id] == from;
        regions[n->id] = moves ? to : p->regions[n->id];
    }
    return !has_cycle(p->graph, regions);
}

static void check_regions(const fxq_partition *p, int least) {
    int sizes[MOST_IDS] = {0};
    ck_assert(p->graph->id_count <= MOST_IDS && fxq_graph_verify(p->graph) == FXQ_OK);
    ck_assert(!has_cycle(p->graph, p->regions));
    EACH_NODE(n, p->graph) {
        int own = p->regions[n->id];
        const char *reason = p->reasons[n->id];
        ck_assert((reason != NULL) == (n->op && own < 0));
        if (!n->op || n->op == &op_getitem)
            continue;
        if (own >= 0)
            sizes[own]++;
        if (with_patterns || has_trait(n, OP_DEFINES_SIZES | OP_CHOOSES))
            continue;
        ck_assert(!is_refused(n) || own < 0);
        ck_assert(is_refused(n) || own >= 0 || least > 1);
        for (int to = 0; own < 0 && !is_refused(n) && to < p->region_count; to++)
            ck_assert_msg(!could_join(p, 0, n, to), "%%%s could join region %d", n->name, to);
    }
    for (int from = 0; from < p->region_count; from++) {
        ck_assert_int_ge(sizes[from], least);
        for (int to = 0; to < from; to++)
            ck_assert(!could_join(p, from, NULL, to));
    }
}

static void check_results(const fxq_graph *g, const fxq_compile_options *options) {
    fxq_program *program = fxq_compile(g, options);
    fxq_session *s =
        fxq_session_new(ctx, program, &(fxq_session_options){sizeof(fxq_session_options), 1});
    fxq_session *reference = open_session(g, "reference", NULL, 1);
    for (int run = 0; run < 4; run++) {
        fxq_tensor inputs[] = {random_tensor((fxq_tensor){FXQ_F32, 2, {random_int(0, 3) * 7, 4}}),
                               random_tensor((fxq_tensor){FXQ_BOOL})};
        const fxq_tensor *expected = fxq_run(reference, inputs, 2);
        const fxq_tensor *actual = fxq_run(s, inputs, 2);
        assert_ok();
        for (int i = 0; i < fxq_graph_output_count(g); i++)
            ck_assert(same_bytes(&expected[i], &actual[i]));
    }
    fxq_session_free(s);
    fxq_program_free(program);
}

static void register_all(void) {
    static const char *const patterns[] = {"add(abs(a), b)",
                                           "maximum(sub(a, b), neg(c))",
                                           "cumsum(reshape(x))",
                                           "cast(getitem(t))",
                                           "neg",
                                           "abs",
                                           "floor",
                                           "cumsum",
                                           "add",
                                           "sub",
                                           "maximum",
                                           "minimum",
                                           "reshape",
                                           "topk",
                                           "cast",
                                           "expand",
                                           "relu"};
    register_mock(ctx, &calls, 0);
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        fxq_register_converter(ctx, "mock",
                               &(fxq_converter_def){sizeof(fxq_converter_def), patterns[i],
                                                    supports, mock_convert,
                                                    strchr(patterns[i], '(')});
}

START_TEST(regions_are_acyclic_and_maximal_and_compute_the_same) {
    register_all();
    int regions = 0;
    for (int i = 0; i < GRAPHS; i++) {
        seed((uint64_t)i + 1);
        percent_refused = (int)random_int(0, 5) * 10;
        with_patterns = i % 2;
        fxq_compile_options options = {sizeof options, "mock",
                                       .min_region_size = (int)random_int(1, 4)};
        fxq_graph *g = random_graph();
        fxq_partition *p = fxq_partition_new(g, &options);
        assert_ok();
        check_regions(p, options.min_region_size);
        regions += p->region_count;
        fxq_partition_free(p);
        check_results(g, &options);
    }
    ck_assert(regions > GRAPHS && calls.runs > 2 * GRAPHS && calls.networks == 0);
}
END_TEST

START_TEST(a_long_ladder_has_a_region_for_each_rung) {
    enum { RUNGS = 30000 };
    register_all();
    fxq_graph *g = keep(fxq_graph_new(ctx));
    fxq_node *x = fxq_add_input(g, "x", &(fxq_tensor){FXQ_F32, 1, {2}});
    for (int i = 0; i < RUNGS; i++)
        x = fxq_add_call(g, "sub", (fxq_node *[]){fxq_add_call(g, "sin", &x, 1, NULL, 0), x}, 2,
                         NULL, 0);
    fxq_add_output(g, "y", x);
    fxq_partition *p =
        fxq_partition_new(g, &(fxq_compile_options){sizeof(fxq_compile_options), "mock"});
    assert_ok();
    ck_assert_int_eq(p->region_count, RUNGS);
    fxq_partition_free(p);
}
END_TEST

static void reset_mock(void) {
    calls = (mock_log){0};
    percent_refused = 0;
    with_patterns = false;
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, reset_mock, NULL);
    tcase_add_test(tests, regions_are_acyclic_and_maximal_and_compute_the_same);
    tcase_add_test(tests, a_long_ladder_has_a_region_for_each_rung);
}
