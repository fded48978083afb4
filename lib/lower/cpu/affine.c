/* Making qaffine, and running it: a concat, a multiply and a quantizing add in one pass. */
#include "lower/cpu/affine.h"
#include "kernels/copies.h"
#include "ops/qaffine.h"
#include "pass/reshape.h"

/* Whether it is a constant f32 with a value for each index of the other's last axis. */
static bool is_constant_row(const fxq_node *n, const fxq_tensor *whole) {
    return constant_of(n) && n->results->dtype == FXQ_F32 && n->results->rank > 0 &&
           last_dim(n->results) == last_dim(whole) && tensor_count(n->results) == last_dim(whole);
}

static fxq_node *as_vector(fxq_graph *g, fxq_node *row) {
    return reshape_to(g, row, &(fxq_tensor){.rank = 1, .shape = {last_dim(row->results)}});
}

/* Short rows would leave the kernel's vectors mostly empty. */
static bool is_wide(const fxq_node *part) {
    enum { LEAST_WIDTH = 8 };
    return dim_is_constant(last_dim(part->results)) && last_dim(part->results) >= LEAST_WIDTH;
}

static bool joins_wide_rows(const fxq_node *n) {
    bool does = is_call(n, &op_concat) && only_user(n) &&
                ((const axis_attrs *)n->attrs)->axis == n->results->rank - 1;
    for (int i = 0; does && i < n->arg_count; i++)
        does = is_wide(arg(n, i));
    return does;
}

fxq_node *fuse_affine(fxq_graph *g, const fxq_node *n, const fxq_pass_args *args) {
    const fxq_tensor *type = n->results;
    const fxq_node *product = arg(n, 0);
    fxq_node *shifts = coded_arg(n, 1).codes;
    const coded_tensor result = tensors_of(coded_arg(n, OPERAND_RESULT));
    if (type->rank == 0 || !is_call(product, &op_mul) || pass_keeps(args, &op_mul) ||
        !only_user(product) || product->results->dtype != FXQ_F32 || !has_plain_params(result) ||
        !is_constant_row(shifts, type) || !is_constant_row(arg(product, 1), type) ||
        !same_shape(arg(product, 0)->results, type) || !is_wide(n))
        return NULL;
    const qparams y = coded_qparams(&result, 0);
    const code_range codes = output_codes(n->attrs, y);
    const qaffine_attrs a = {y.scale, y.zero_point, codes.qmin, codes.qmax};
    if (!qaffine_attrs_are_sound(&a))
        return NULL;
    fxq_node *x = arg(product, 0);
    const bool joins = joins_wide_rows(x) && !pass_keeps(args, &op_concat);
    const int count = QAFFINE_FIRST_PART + (joins ? x->arg_count : 1);
    arena scratch = {.ctx = g->ctx};
    fxq_node **operands = ARENA_NEW(&scratch, fxq_node *, count);
    if (!operands)
        return NULL;
    operands[QAFFINE_FACTORS] = as_vector(g, arg(product, 1));
    operands[QAFFINE_SHIFTS] = as_vector(g, shifts);
    for (int i = QAFFINE_FIRST_PART; i < count; i++)
        operands[i] = joins ? arg(x, i - QAFFINE_FIRST_PART) : x;
    fxq_node *fused = graph_call(g, &op_qaffine, &a, operands, count);
    arena_free(&scratch);
    return fused;
}

typedef struct bound_affine {
    work_split work; /* over the rows */
    float reciprocal;
    code_limits limits;
    int count;
    int64_t widths[]; /* of each argument */
} bound_affine;

static int64_t bind_affine(const kernel_setup *setup, void *bound) {
    const op_call *c = setup->op;
    const qaffine_attrs *a = c->attrs;
    bound_affine *b = bound;
    b->work = (work_split){shape_product(c->out, 0, c->out->rank - 1), last_dim(c->out)};
    b->reciprocal = 1 / a->scale;
    b->limits = (code_limits){(int32_t)a->zero_point, (int32_t)a->qmin, (int32_t)a->qmax};
    b->count = c->count;
    for (int i = 0; i < c->count; i++)
        b->widths[i] = last_dim(c->in[i]);
    return 0;
}

/* A few rows at a time, so that the result's rows stay in the cache from one part to the next. */
static void affine_range(const void *job, int64_t first, int64_t end) {
    enum { ROWS = 32 };
    const kernel_call *k = job;
    const bound_affine *b = k->bound;
    const int64_t width = b->widths[QAFFINE_FACTORS];
    for (int64_t row = first; row < end; row += ROWS) {
        int64_t column = 0;
        for (int i = QAFFINE_FIRST_PART; i < b->count; column += b->widths[i++]) {
            const affine_rows rows = {(const float *)k->in[i] + row * b->widths[i],
                                      (const float *)k->in[QAFFINE_FACTORS] + column,
                                      (const float *)k->in[QAFFINE_SHIFTS] + column,
                                      (uint8_t *)k->out[0] + row * width + column,
                                      min64(ROWS, end - row),
                                      b->widths[i],
                                      width,
                                      b->reciprocal,
                                      b->limits};
            if (!k->isa->copies->quantize_rows(&rows))
                kernel_lost_nan(k);
        }
    }
}
RANGE_KERNEL(affine, bound_affine, bind_affine, .name = "affine",
             .bound_bytes_per_argument = sizeof(int64_t));

const fxq_converter_def cpu_affine[] = {
    KERNEL_ROW("qaffine", &affine_step, NULL),
    {0},
};
