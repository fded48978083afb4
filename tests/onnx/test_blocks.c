/* Block weights in ONNX files: read in each form and compared with their definition, written and
 * read again, and refused when their sizes do not suit. */
#include "onnx/sketch.h"
#include "support/models.h"

#include "io/onnx/export/exporter.h"
#include "io/onnx/message.h"

#include <fxq/io.h>

#define NBITS "com.microsoft.MatMulNBits"
#define TABLE "com.microsoft.GatherBlockQuantized"
/* Stand-ins, which store() replaces. */
#define WEIGHTS "weight c u8[]{0} weight s u8[]{0} weight z u8[]{0}"

enum { CODES, SCALES, ZEROS };

typedef struct matrix {
    int64_t rows, columns, block, blocks;
    int bits;
    bool is_signed, has_zeros;
    fxq_tensor parts[3]; /* s32, f32 or f16, and s32 */
} matrix;

#define PICK(...) \
    ((int64_t[]){__VA_ARGS__})[random_int(0, COUNT_OF(((int64_t[]){__VA_ARGS__})) - 1)]

static fxq_tensor random_codes(const matrix *m, int64_t columns) {
    fxq_tensor t = random_tensor((fxq_tensor){FXQ_S32, 2, {m->rows, columns}});
    for (int64_t i = 0; i < tensor_count(&t); i++)
        element_set_integer(&t, i,
                            random_int(0, (1 << m->bits) - 1) - (m->is_signed << (m->bits - 1)));
    return t;
}

/* Every twelfth round gives a matrix that is larger than the piece of a file that is read at once.
 */
static matrix random_matrix(int round, int bits, int64_t block, bool is_signed) {
    matrix m = {round % 12 == 11 ? 701 : PICK(1, 5, 16, 35),
                round % 12 == 11 ? 411 : PICK(7, 32, 72, 96),
                block,
                .bits = bits,
                .is_signed = is_signed,
                .has_zeros = random_int(0, 1)};
    m.blocks = ceil_div(m.columns, block);
    m.parts[CODES] = random_codes(&m, m.columns);
    m.parts[SCALES] = random_tensor(
        (fxq_tensor){(fxq_dtype)PICK(FXQ_F32, FXQ_F16, FXQ_BF16), 2, {m.rows, m.blocks}});
    m.parts[ZEROS] = random_codes(&m, m.blocks);
    return m;
}

static fxq_tensor dequantized(const matrix *m, int default_zero) {
    fxq_tensor w = random_tensor((fxq_tensor){FXQ_F32, 2, {m->rows, m->columns}});
    for (int64_t i = 0; i < tensor_count(&w); i++) {
        int64_t block = i / m->columns * m->blocks + i % m->columns / m->block;
        double zero = m->has_zeros ? element_real(&m->parts[ZEROS], block) : default_zero;
        element_set_real(&w, i,
                         (element_real(&m->parts[CODES], i) - zero) *
                             element_real(&m->parts[SCALES], block));
    }
    return w;
}

static fxq_tensor transposed(const fxq_tensor *t) {
    fxq_tensor flipped = random_tensor((fxq_tensor){t->dtype, 2, {t->shape[1], t->shape[0]}});
    for (int64_t i = 0; i < tensor_count(t); i++)
        element_set_real(&flipped, i % t->shape[1] * t->shape[0] + i / t->shape[1],
                         element_real(t, i));
    return flipped;
}

static void store(Onnx__Model *model, int part, const fxq_tensor *t) {
    Onnx__Tensor *stored = model->graph->initializers[part];
    stored->element_type = onnx_element_types[t->dtype];
    stored->n_dims = (size_t)t->rank;
    stored->dims = arena_copy(scratch, t->shape, sizeof t->shape);
    stored->raw = (ProtobufCBinaryData){tensor_bytes(t), t->data};
}

/* Rows start `pitch` integers apart. */
static fxq_tensor packed(const fxq_tensor *t, int bits, int64_t pitch) {
    size_t size = (size_t)ceil_div(t->shape[0] * pitch * bits, 8);
    uint8_t *bytes = arena_alloc(scratch, size, 1);
    for (int64_t i = 0; i < tensor_count(t); i++) {
        int64_t bit = (i / t->shape[1] * pitch + i % t->shape[1]) * bits;
        bytes[bit / 8] |= (uint8_t)((element_integer(t, i) & ((1 << bits) - 1)) << bit % 8);
    }
    return (fxq_tensor){FXQ_U8, 2, {t->shape[0], pitch * bits / 8}, bytes};
}

static void store_as_bytes(Onnx__Model *model, const matrix *m) {
    fxq_tensor codes = packed(&m->parts[CODES], m->bits, m->blocks * m->block);
    store(model, CODES,
          &(fxq_tensor){FXQ_U8, 3, {m->rows, m->blocks, m->block * m->bits / 8}, codes.data});
    store(model, SCALES, &m->parts[SCALES]);
    fxq_tensor zeros = m->parts[ZEROS];
    if (zeros.dtype == FXQ_S32)
        zeros = packed(&zeros, m->bits, round_up(m->blocks, 8 / m->bits));
    store(model, ZEROS, &zeros);
}

static void store_in_own_type(Onnx__Model *model, const matrix *m, bool transpose) {
    static const int32_t types[][2] = {{ONNX_UINT2, ONNX_INT2}, {ONNX_UINT4, ONNX_INT4}, {2, 3}};
    for (int part = CODES; part <= ZEROS; part++) {
        fxq_tensor t = transpose ? transposed(&m->parts[part]) : m->parts[part];
        store(model, part, &t);
        if (part == SCALES)
            continue;
        Onnx__Tensor *stored = model->graph->initializers[part];
        stored->element_type = types[m->bits / 4][m->is_signed];
        stored->raw = (ProtobufCBinaryData){(size_t)ceil_div(tensor_count(&t) * m->bits, 8),
                                            packed(&t, m->bits, t.shape[1]).data};
    }
}

static fxq_graph *imported(const Onnx__Model *model) {
    save_model(model, "m.onnx");
    fxq_graph *g = keep(fxq_import(ctx, "m.onnx", NULL));
    assert_ok();
    return g;
}

static fxq_tensor identity_matrix(int64_t size) {
    fxq_tensor t = {FXQ_F32, 2, {size, size}, ARENA_NEW(scratch, float, size *size)};
    for (int64_t i = 0; i < size; i++)
        element_set_real(&t, i * size + i, 1);
    return t;
}

static fxq_tensor all_indices(int64_t count) {
    fxq_tensor t = {FXQ_S64, 1, {count}, ARENA_NEW(scratch, int64_t, count)};
    for (int64_t i = 0; i < count; i++)
        element_set_integer(&t, i, i % 2 ? i : i - count);
    return t;
}

static int64_t bytes_of_constants(const fxq_graph *g) {
    int64_t bytes = 0;
    EACH_NODE(n, g) {
        bytes += constant_of(n) ? (int64_t)tensor_bytes(n->results) : 0;
    }
    return bytes;
}

/* Also after it has been written and read again. Gives what was written. */
static const Onnx__Graph *assert_gives(const fxq_graph *g, const fxq_tensor *inputs,
                                       const fxq_tensor *expected) {
    fxq_export_onnx(g, "written.onnx");
    const fxq_graph *back = keep(fxq_import(ctx, "written.onnx", NULL));
    assert_ok();
    const fxq_tensor *first = interpret(g, inputs);
    const fxq_tensor *second = interpret(back, inputs);
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        ck_assert_double_ge(sqnr_db(&expected[i], &first[i]), 130);
        ck_assert_double_ge(sqnr_db(&expected[i], &second[i]), 130);
    }
    size_t size = 0;
    const char *bytes = read_file("written.onnx", &size);
    return ((Onnx__Model *)message_unpack(scratch, &onnx__model__descriptor, bytes, size))->graph;
}

static int count_written(const Onnx__Graph *graph, const char *op) {
    int count = 0;
    for (size_t i = 0; i < graph->n_nodes; i++)
        count += strcmp(graph->nodes[i]->op, op) == 0;
    return count;
}

START_TEST(a_layer_has_the_weights_that_its_codes_stand_for) {
    seed((uint64_t)_i);
    matrix m = random_matrix(_i, (int)PICK(2, 4, 4, 8), PICK(16, 32, 256), false);
    bool has_float_zeros = m.has_zeros && random_int(0, 1);
    if (has_float_zeros)
        m.parts[ZEROS] = random_tensor(m.parts[SCALES]);
    int level = (int)PICK(0, 1, 4);
    Onnx__Model *model = sketch_model(arena_format(
        scratch,
        "(x:f32[n k]) -> (y) { " WEIGHTS " y = " NBITS
        "<N=%d K=%d bits=%d block_size=%d accuracy_level=%d>(x c s %s) }",
        (int)m.rows, (int)m.columns, m.bits, (int)m.block, level, m.has_zeros ? "z" : ""));
    store_as_bytes(model, &m);
    fxq_graph *g = imported(model);
    ck_assert_int_eq(count_ops(g, "dequantize_blocks"), 1);
    ck_assert_int_eq(count_ops(g, "round_blocks"), level == 4);
    fxq_tensor x = identity_matrix(m.columns);
    fxq_tensor w = dequantized(&m, 1 << (m.bits - 1));
    w = transposed(&w);
    /* round_blocks would round a 1, but gives 127/128 the code 127. */
    for (fxq_tensor **t = (fxq_tensor *[]){&x, &w, NULL}; *t; t++)
        for (int64_t i = 0; i < tensor_count(*t); i++)
            element_set_real(*t, i, element_real(*t, i) * 127 / 128);
    ck_assert_int_eq(count_written(assert_gives(g, &x, &w), "MatMulNBits"),
                     !(has_float_zeros && m.bits == 8));
}
END_TEST

START_TEST(a_tied_table_is_stored_once) {
    seed((uint64_t)_i);
    matrix m = random_matrix(_i, (int)PICK(4, 8), PICK(16, 32), false);
    const char *zeros = m.has_zeros ? "z" : "";
    Onnx__Model *model = sketch_model(arena_format(
        scratch,
        "(ids:s64[n] x:f32[m k]) -> (rows y) { " WEIGHTS
        " weight flat s64[2]{0 -1} weight start s64[1]{0}"
        " weight end s64[1]{%d} weight axis s64[1]{1} r = Reshape(c flat)"
        " padded = " TABLE "<bits=%d block_size=%d>(r ids s %s) rows = Slice(padded start end axis)"
        " y = " NBITS "<N=%d K=%d bits=%d block_size=%d>(x c s %s) }",
        (int)m.columns, m.bits, (int)m.block, zeros, (int)m.rows, (int)m.columns, m.bits,
        (int)m.block, zeros));
    store_as_bytes(model, &m);
    fxq_graph *g = imported(model);
    ck_assert_int_eq(count_ops(g, "dequantize_blocks"), 1);
    fxq_tensor w = dequantized(&m, 1 << (m.bits - 1));
    const Onnx__Graph *written =
        assert_gives(g, (fxq_tensor[]){all_indices(m.rows), identity_matrix(m.columns)},
                     (fxq_tensor[]){w, transposed(&w)});
    int tables = 0;
    for (size_t i = 0; i < written->n_initializers; i++)
        tables += written->initializers[i]->n_dims == 3;
    ck_assert_int_eq(tables, 1);
    ck_assert_int_eq(count_written(written, "GatherBlockQuantized"), 1);
    ck_assert_int_eq(count_written(written, "MatMulNBits"), 1);
    ck_assert_int_eq(count_ops(keep(fxq_import(ctx, "written.onnx", NULL)), "dequantize_blocks"),
                     1);
}
END_TEST

START_TEST(a_table_of_narrow_integers_gives_its_rows) {
    seed((uint64_t)_i);
    matrix m = random_matrix(_i, 4, PICK(16, 32), random_int(0, 1));
    bool transpose = random_int(0, 1);
    Onnx__Model *model =
        sketch_model(arena_format(scratch,
                                  "(ids:s64[n]) -> (y) { " WEIGHTS " y = " TABLE
                                  "<block_size=%d quantize_axis=%d>(c ids s %s) }",
                                  (int)m.block, !transpose, m.has_zeros ? "z" : ""));
    store_in_own_type(model, &m, transpose);
    fxq_tensor w = dequantized(&m, 0);
    w = transpose ? transposed(&w) : w;
    fxq_tensor ids = all_indices(w.shape[0]);
    assert_gives(imported(model), &ids, &w);
}
END_TEST

START_TEST(dequantized_codes_stay_packed_on_either_axis) {
    seed((uint64_t)_i);
    matrix m =
        random_matrix(_i, (int)PICK(2, 4, 4, 8), PICK(5, 8, 24, 32, 32, 1000), random_int(0, 1));
    bool transpose = random_int(0, 1);
    Onnx__Model *model = sketch_model(arena_format(
        scratch,
        "(x:f32[n k]) -> (y) { " WEIGHTS
        " w = DequantizeLinear<axis=%d block_size=%d>(c s %s) y = %s(x w) }",
        !transpose, (int)m.block, m.has_zeros ? "z" : "", transpose ? "MatMul" : "Gemm<transB=1>"));
    store_in_own_type(model, &m, transpose);
    fxq_graph *g = imported(model);
    fxq_tensor x = identity_matrix(m.columns);
    fxq_tensor w = dequantized(&m, 0);
    w = transposed(&w);
    assert_gives(g, &x, &w);
    if (m.block == 5 || tensor_count(&m.parts[SCALES]) == 1)
        return;
    fxq_run_passes(g, "simplify", NULL);
    ck_assert(fxq_node_is_call(fxq_graph_output(g, 0), "linear"));
    ck_assert(fxq_node_is_call(arg(fxq_graph_output(g, 0), 1), "dequantize_blocks"));
    ck_assert_int_le(bytes_of_constants(g),
                     round_up(m.rows, 16) *
                         (round_up(m.columns, 8) * max64(m.bits, 4) / 8 + 5 * m.blocks));
}
END_TEST

START_TEST(a_scale_for_each_row_comes_back_as_one) {
    fxq_graph *g = with_random_weights(
        "%x = placeholder : f32[n, 192]\n"
        "%codes = get_attr : u8[1, 48, 64] = range(0, 255)\n"
        "%scale = get_attr : f16[1, 1, 16] = range(-1, 1)\n"
        "%w = dequantize_blocks(%codes, %scale, rows=16, columns=192, bits=8, block=0)\n"
        "%r = round_blocks(%x, block=64)\n%y = linear(%r, %w)\noutput(%y)");
    const fxq_tensor *x = random_inputs(g);
    ck_assert_int_eq(count_written(assert_gives(g, x, interpret(g, x)), "MatMulNBits"), 1);
    const fxq_graph *back = keep(fxq_import(ctx, "written.onnx", NULL));
    ck_assert_int_eq(bytes_of_constants(back), bytes_of_constants(g));
    ck_assert(same_bytes(interpret(g, x), interpret(back, x)));
}
END_TEST

#define LAYER(attributes, inputs) "y = " NBITS "<" attributes ">(" inputs ")"
#define FITTING "N=2 K=20 block_size=16"

static const char *const refusals[][2] = {
    {LAYER("N=2 K=20 block_size=24", "x c s"), "`block_size` is 24: expected a power of two"},
    {LAYER("N=2 K=20 block_size=32", "x c s"),
     "the scales 's' have 4 elements, but N=2, K=20, bits=4 and block_size=32 need 2"},
    {LAYER("N=3 K=20 block_size=16", "x c s"), "the codes 'c' have 32 elements"},
    {LAYER("N=2 K=21 block_size=16", "x c s"), "`K` is 21, but the input's rows have 20"},
    {LAYER("N=0 K=20 block_size=16", "x c s"), "`N` and `K`"},
    {LAYER(FITTING " bits=3", "x c s"), "[unsupported] `bits` is 3"},
    {LAYER(FITTING " weight_prepacked=1", "x c s"), "[unsupported] `weight_prepacked`"},
    {LAYER(FITTING, "x c s c"), "the zero points 'c' have 32 elements"},
    {LAYER(FITTING, "x s s"), "expected the codes 's' to be uint8"},
    {LAYER(FITTING, "x c x"), "[unsupported] expected the scales 'x' to be stored"},
    {LAYER(FITTING, "x c s _ mixed"), "[unsupported] `g_idx` ('mixed')"},
    {LAYER(FITTING, "x c"), "input 2 is missing"},
    {"y = " TABLE "<block_size=32>(c mixed s)",
     "the scales 's' are f32[2, 2], but a `block_size` of 32 needs f32[2, 1]"},
    {"y = " TABLE "<block_size=16>(c mixed s c)", "the zero points 'c' are u8[2, 16]"},
    {"y = " TABLE "<block_size=16 quantize_axis=2>(c mixed s)", "axis 2 is outside"},
    {"y = DequantizeLinear<block_size=16>(c s)",
     "the scales 's' are f32[2, 2], but a `block_size` of 16"},
};

static const char *model_around(const char *nodes) {
    return arena_format(scratch,
                        "(x:f32[n 20]) -> (y) { weight c u8[2 16]{%s} weight s f32[2 2]{1 2 3 4}"
                        " weight ordered s32[20]{%s 1 1 1 1} weight mixed s32[20]{1 1 1 1 %s} %s }",
                        repeated("# ", 32), repeated("0 ", 16), repeated("0 ", 16), nodes);
}

START_TEST(what_does_not_suit_is_named) {
    ck_assert_ptr_null(import_sketch(model_around(refusals[_i][0])));
    assert_error(refusals[_i][1]);
}
END_TEST

START_TEST(groups_in_order_change_nothing) {
    const fxq_graph *plain = import_sketch(model_around(LAYER(FITTING, "x c s")));
    const fxq_graph *grouped = import_sketch(model_around(LAYER(FITTING, "x c s _ ordered")));
    assert_ok();
    const fxq_tensor *x = random_inputs(plain);
    ck_assert(same_bytes(interpret(plain, x), interpret(grouped, x)));
}
END_TEST

START_TEST(bytes_that_are_reshaped_can_still_be_read_plainly) {
    const fxq_graph *g =
        import_sketch(model_around("weight flat s64[1]{-1} r = Reshape(c flat) p = " NBITS
                                   "<" FITTING ">(x r s) y = Cast<to=6>(r)"));
    assert_ok();
    const fxq_tensor *y = interpret(g, random_inputs(g));
    ck_assert(same_type(y, &(fxq_tensor){FXQ_S32, 1, {32}}));
    ck_assert_int_eq(element_integer(y, 31), 32);
}
END_TEST

START_TEST(codes_that_are_cut_short_are_refused) {
    seed((uint64_t)_i);
    matrix m = random_matrix(_i ? 11 : 0, 4, 32, true);
    Onnx__Model *model =
        sketch_model("() -> (y) { " WEIGHTS " y = DequantizeLinear<block_size=32>(c s) }");
    store_in_own_type(model, &m, false);
    model->graph->initializers[CODES]->raw.len--;
    save_model(model, "m.onnx");
    ck_assert_ptr_null(fxq_import(ctx, "m.onnx", NULL));
    assert_refusal(FXQ_ERROR_FORMAT, "tensor 'c': expected");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_layer_has_the_weights_that_its_codes_stand_for, 0, 23);
    tcase_add_loop_test(tests, a_tied_table_is_stored_once, 0, 11);
    tcase_add_loop_test(tests, a_table_of_narrow_integers_gives_its_rows, 0, 24);
    tcase_add_loop_test(tests, dequantized_codes_stay_packed_on_either_axis, 0, 23);
    tcase_add_test(tests, a_scale_for_each_row_comes_back_as_one);
    tcase_add_loop_test(tests, what_does_not_suit_is_named, 0, COUNT_OF(refusals));
    tcase_add_test(tests, groups_in_order_change_nothing);
    tcase_add_test(tests, bytes_that_are_reshaped_can_still_be_read_plainly);
    tcase_add_loop_test(tests, codes_that_are_cut_short_are_refused, 0, 2);
}
