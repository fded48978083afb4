/* Complex tensors, in a graph that has only real ones.
 *
 * A complex tensor is two real tensors, its parts. An operator that treats the parts alike, such
 * as a slice or a sum, is imported once for each by its ordinary row, so views and writes need
 * nothing new. An operator that mixes the parts has a row here. */
#include "io/pt2/aten/ops.h"

static bool holds_complex(const aten_value *value) {
    for (int i = 0; i < value->count; i++)
        if (holds_complex(&value->items[i]))
            return true;
    return value->kind == ATEN_COMPLEX || (value->tensor && value->tensor->type->is_complex);
}

bool has_complex_values(const aten_call *call) {
    for (int i = 0; i < call->result_count; i++)
        if (call->results[i].is_complex)
            return true;
    return holds_complex(&(aten_value){.items = call->arguments, .count = call->argument_count});
}

static aten_tensor *pair_of(aten *a, aten_tensor *re, aten_tensor *im, const aten_type *type) {
    aten_tensor *pair = re && im ? ARENA_NEW(&a->arena, aten_tensor, 1) : NULL;
    if (pair)
        *pair = (aten_tensor){.type = type, .base = pair, .parts = {re, im}};
    return pair;
}

aten_tensor *wrap_parts(aten *a, complex_parts z, const aten_type *type, const char *weight) {
    aten_type *real = arena_copy(&a->arena, type, sizeof *type);
    if (!real)
        return NULL;
    real->is_complex = false;
    aten_tensor *re = aten_wrap(a, z.re, real, weight);
    return pair_of(a, re, aten_wrap(a, z.im, real, weight), type);
}

complex_parts split_pairs(aten *a, fxq_node *pairs) {
    int last = type_at(pairs)->rank - 1;
    if (last < 0)
        return (complex_parts){INVALID(a, "expected an axis for the parts of a complex number")};
    fxq_node *re = COMPOSE(a, select, pairs, last, 0);
    return (complex_parts){re, COMPOSE(a, select, pairs, last, 1)};
}

fxq_node *join_parts(aten *a, complex_parts z) {
    int last = type_at(z.re)->rank;
    fxq_node *re = COMPOSE(a, unsqueeze, z.re, last);
    return COMPOSE(a, join, re, z.im ? COMPOSE(a, unsqueeze, z.im, last) : NULL, last);
}

static aten_value part_of_value(aten *a, aten_value value, int part, bool is_data);

complex_parts parts_of(aten *a, const aten_value *value, fxq_dtype dtype) {
    aten_value re = part_of_value(a, *value, 0, false);
    aten_value im = part_of_value(a, *value, 1, false);
    complex_parts z = {aten_node(a, &re, dtype)};
    z.im = holds_complex(value) ? aten_node(a, &im, dtype) : NULL;
    return z;
}

fxq_node *aten_pairs(aten *a, const aten_value *value, fxq_dtype dtype) {
    return join_parts(a, parts_of(a, value, dtype));
}

static fxq_node *zeros_like(aten *a, const fxq_node *x) {
    return expanded_like(a, emit_scalar(a, type_at(x)->dtype, 0), type_at(x));
}

fxq_node *give_parts(aten *a, complex_parts z) {
    a->frame->imaginary = z.im ? z.im : zeros_like(a, z.re);
    return z.re;
}

complex_parts conjugate(aten *a, complex_parts z) {
    return (complex_parts){z.re, z.im ? EMIT(a, "neg", z.im) : NULL};
}

/* Operators that treat the parts alike. */

/* The imaginary part of real data is zero. Other arguments, such as indices, serve both parts. */
static aten_value part_of_value(aten *a, aten_value value, int part, bool is_data) {
    bool is_zero = is_data && part == 1;
    if (value.kind == ATEN_LIST) {
        aten_value *items = ARENA_NEW(&a->arena, aten_value, value.count + 1);
        for (int i = 0; items && i < value.count; i++)
            items[i] = part_of_value(a, value.items[i], part, is_data);
        value.items = items;
        value.count = items ? value.count : 0;
    } else if (value.kind == ATEN_COMPLEX) {
        value = (aten_value){value.name, ATEN_FLOAT, .real = part ? value.imaginary : value.real};
    } else if (value.tensor && value.tensor->type->is_complex) {
        value.tensor = value.tensor->parts[part];
    } else if (value.tensor && is_zero) {
        fxq_node *zeros = zeros_like(a, aten_read(a, value.tensor));
        value.tensor = aten_wrap(a, zeros, value.tensor->type, NULL);
    } else if (is_given(&value) && is_zero) {
        value = (aten_value){value.name, ATEN_FLOAT};
    }
    return value;
}

static aten_tensor **apply_to_part(aten *a, const aten_call *call, const char *target, int part) {
    static const char data[] = " self other tensors src value values fill_value s a ";
    aten_value *arguments = ARENA_NEW(&a->arena, aten_value, call->argument_count + 1);
    aten_type *results = ARENA_NEW(&a->arena, aten_type, call->result_count + 1);
    aten_call *own = ARENA_NEW(&a->arena, aten_call, 1);
    if (!arguments || !results || !own)
        return NULL;
    for (int i = 0; i < call->argument_count; i++) {
        bool is_data = is_listed(data, call->arguments[i].name);
        if (!is_data && holds_complex(&call->arguments[i]))
            return UNSUPPORTED(a, "expected `%s` to be real", call->arguments[i].name);
        arguments[i] = part_of_value(a, call->arguments[i], part, is_data);
    }
    for (int i = 0; i < call->result_count; i++) {
        results[i] = call->results[i];
        results[i].is_complex = false;
    }
    *own = (aten_call){target, arguments, call->argument_count, results, call->result_count};
    return failed(a->ctx) ? NULL : aten_apply(a, own);
}

/* A real result drops the imaginary part, as a conversion does in PyTorch. */
static aten_tensor **by_parts(aten *a, const aten_call *call) {
    aten_tensor **results = apply_to_part(a, call, call->target, 0);
    aten_tensor **imaginary = NULL;
    for (int i = 0; results && i < call->result_count; i++) {
        if (call->results[i].tensor.dtype == FXQ_BOOL)
            return UNSUPPORTED(a, "a complex tensor cannot be converted to bool");
        if (!call->results[i].is_complex)
            continue;
        imaginary = imaginary ? imaginary : apply_to_part(a, call, call->target, 1);
        if (!imaginary)
            return NULL;
        results[i] = pair_of(a, results[i], imaginary[i], &call->results[i]);
    }
    return failed(a->ctx) ? NULL : results;
}

static aten_tensor **one_part(aten *a, const aten_call *call) {
    if (call->result_count != 1 || call->results[0].is_complex)
        return INVALID(a, "expected one real result");
    return apply_to_part(a, call, "aten.alias.default", strstr(call->target, "imag") != NULL);
}

/* Operators that mix the parts. */

static complex_parts parts_at(aten *a, int position) {
    return parts_of(a, positional(a, position), result_dtype(a));
}

/* The one operand of an operator whose row serves only complex tensors. */
static complex_parts complex_operand(aten *a) {
    complex_parts z = parts_at(a, 0);
    return (complex_parts){z.re, z.im ? z.im : zeros_like(a, z.re)};
}

typedef fxq_node *real_product(aten *a, fxq_node *x, fxq_node *y);

static complex_parts multiplied(aten *a, real_product *times, complex_parts x, complex_parts y) {
    fxq_node *re = times(a, x.re, y.re);
    fxq_node *left = x.im ? times(a, x.im, y.re) : NULL;
    fxq_node *right = y.im ? times(a, x.re, y.im) : NULL;
    if (!left || !right)
        return (complex_parts){re, left ? left : right};
    re = EMIT(a, "sub", re, times(a, x.im, y.im));
    return (complex_parts){re, EMIT(a, "add", left, right)};
}

static fxq_node *elementwise_product(aten *a, fxq_node *x, fxq_node *y) {
    return EMIT(a, "mul", x, y);
}

static fxq_node *multiply(aten *a) {
    complex_parts x = parts_at(a, 0);
    return give_parts(a, multiplied(a, elementwise_product, x, parts_at(a, 1)));
}

static fxq_node *matmul(aten *a) {
    complex_parts x = parts_of(a, positional(a, 0), FXQ_F32);
    return give_parts(a, multiplied(a, matrix_product, x, parts_of(a, positional(a, 1), FXQ_F32)));
}

static fxq_node *contraction(aten *a, fxq_node *x, fxq_node *y) {
    const char *equation = text_argument(a, "equation", "");
    return failed(a->ctx) ? NULL : COMPOSE(a, einsum, equation, ARGS(x, y));
}

static fxq_node *einsum(aten *a) {
    const aten_value *list = list_at(a, 1);
    if (list->count != 2)
        return UNSUPPORTED(a, "expected two operands, since they are complex");
    complex_parts x = parts_of(a, &list->items[0], FXQ_F32);
    return give_parts(a, multiplied(a, contraction, x, parts_of(a, &list->items[1], FXQ_F32)));
}

/* The shorter side is scaled by the longer, so that no square overflows. */
static fxq_node *length_of(aten *a, complex_parts z) {
    fxq_node *re = EMIT(a, "abs", z.re);
    fxq_node *im = EMIT(a, "abs", z.im);
    fxq_node *longer = EMIT(a, "maximum", re, im);
    fxq_node *ratio = EMIT(a, "div", EMIT(a, "minimum", re, im), longer);
    ratio = COMPOSE(a, fill, EMIT(a, "equal", re, im), 1, ratio);
    fxq_node *stretch = EMIT(a, "sqrt", COMPOSE(a, with, "add", EMIT(a, "mul", ratio, ratio), 1));
    return EMIT(a, "mul", longer, stretch);
}

static complex_parts over(aten *a, complex_parts z, fxq_node *divisor) {
    fxq_node *re = EMIT(a, "div", z.re, divisor);
    return (complex_parts){re, z.im ? EMIT(a, "div", z.im, divisor) : NULL};
}

static fxq_node *divide(aten *a) {
    complex_parts x = parts_at(a, 0);
    complex_parts y = parts_at(a, 1);
    if (!y.im)
        return give_parts(a, over(a, x, y.re));
    fxq_node *length = length_of(a, y);
    x = multiplied(a, elementwise_product, x, conjugate(a, over(a, y, length)));
    return give_parts(a, over(a, x, length));
}

static fxq_node *magnitude(aten *a) {
    return length_of(a, complex_operand(a));
}

/* A real zero has the angle 0, whatever its sign. */
static fxq_node *angle(aten *a) {
    complex_parts z = complex_operand(a);
    bool is_real = !holds_complex(positional(a, 0));
    fxq_node *turn = EMIT(a, "atan2", z.im, z.re);
    return is_real ? COMPOSE(a, fill, COMPOSE(a, with, "equal", z.re, 0), 0, turn) : turn;
}

static fxq_node *give_polar(aten *a, fxq_node *length, fxq_node *turn) {
    fxq_node *re = EMIT(a, "mul", length, EMIT(a, "cos", turn));
    return give_parts(a, (complex_parts){re, EMIT(a, "mul", length, EMIT(a, "sin", turn))});
}

static fxq_node *polar(aten *a) {
    fxq_node *length = promoted(a, 0);
    return give_polar(a, length, promoted(a, 1));
}

static fxq_node *exponential(aten *a) {
    complex_parts z = complex_operand(a);
    return give_polar(a, EMIT(a, "exp", z.re), z.im);
}

static fxq_node *from_parts(aten *a) {
    fxq_node *re = expanded_like(a, promoted(a, 0), result_type(a));
    return give_parts(a, (complex_parts){re, expanded_like(a, promoted(a, 1), result_type(a))});
}

static fxq_node *conjugated(aten *a) {
    return give_parts(a, conjugate(a, parts_at(a, 0)));
}

static fxq_node *as_pairs(aten *a) {
    return join_parts(a, complex_operand(a));
}

static fxq_node *from_pairs(aten *a) {
    return give_parts(a, split_pairs(a, operand(a, 0)));
}

/* clang-format off */
const aten_op aten_complex_ops[] = {
    {"real imag", .apply = one_part, .takes_complex = true},
    {"complex", from_parts, .takes_complex = true},
    {"polar", polar, .takes_complex = true},
    {"angle", angle, .takes_complex = true},
    {"conj _conj", conjugated, .takes_complex = true, .hides_view = true},
    {"conj_physical _conj_physical", conjugated, .takes_complex = true},
    {"view_as_real", as_pairs, .takes_complex = true, .hides_view = true},
    {"view_as_complex", from_pairs, .takes_complex = true, .hides_view = true},
    {0},
};

const aten_op aten_complex_forms[] = {
    {"view _unsafe_view view_as squeeze unsqueeze unflatten reshape reshape_as flatten ravel "
     "view_copy squeeze_copy unsqueeze_copy alias detach lift_fresh resolve_conj resolve_neg to "
     "type_as contiguous clone _to_copy alias_copy detach_copy lift_fresh_copy permute "
     "permute_copy transpose swapaxes swapdims transpose_copy t mT movedim moveaxis expand "
     "expand_as broadcast_to expand_copy slice narrow slice_copy select select_copy split "
     "split_with_sizes chunk unbind slice_scatter select_scatter unfold "
     "zeros zeros_like new_zeros zero empty empty_like new_empty full full_like fill copy "
     "scalar_tensor _assert_tensor_metadata "
     "cat concat concatenate stack repeat tile roll flip pad constant_pad_nd fft_fftshift "
     "fft_ifftshift index index_select index_put gather "
     "add sub rsub neg sum mean cumsum where masked_fill", .apply = by_parts},
    {"mul multiply", multiply},
    {"div divide true_divide", divide},
    {"matmul mm bmm mv dot", matmul},
    {"einsum", einsum, NULL, " path "},
    {"abs", magnitude},
    {"exp", exponential},
    {0},
};
/* clang-format on */
