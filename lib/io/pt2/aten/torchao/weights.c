/* torchao's stored weights, which have a byte for each code of any width, as the graph's own. */
#include "io/blocks.h"
#include "io/pt2/aten/torchao/torchao.h"

static bool fits_4_bits(const fxq_tensor *t) {
    const uint8_t *bytes = t->data;
    const uint8_t offset = t->dtype == FXQ_S8 ? 8 : 0;
    uint8_t all = 0;
    for (int64_t i = 0, count = dtypes[t->dtype].size == 1 ? tensor_count(t) : 0; i < count; i++)
        all |= (uint8_t)(bytes[i] + offset);
    return all < 16;
}

static flat_matrix rows_of(const fxq_node *n, int64_t length) {
    const fxq_tensor *t = type_at(n);
    return (flat_matrix){fxq_node_target(n), t->dtype, 8 * (int)dtypes[t->dtype].size, length,
                         .bytes = t->data};
}

static bool is_stored_as(const fxq_node *n, int64_t count, fxq_dtype dtype) {
    return type_at(n)->data && type_at(n)->dtype == dtype && tensor_count(type_at(n)) == count;
}

static fxq_node *pack_matrix(aten *a, const block_layout *l, fxq_node *const parts[3]) {
    bool is_signed = type_at(parts[0])->dtype == FXQ_S8;
    flat_matrix m = rows_of(parts[0], l->columns);
    fxq_node *codes = pack_codes(a->graph, l, &m);
    m = rows_of(parts[1], blocks_in_row(l));
    fxq_node *scale = pack_parameters(a->graph, l, &m, 0);
    fxq_node *zero = NULL;
    if (parts[2]) {
        m = rows_of(parts[2], blocks_in_row(l));
        zero = pack_parameters(a->graph, l, &m, is_signed ? signed_code_offset(l) : 0);
    } else if (!is_signed) {
        zero = uniform_zero_points(a->graph, l, 0);
    }
    return build_block_matrix(a->graph, *l, codes, scale, zero);
}

fxq_node *packed_weight(aten *a, fxq_node *codes, fxq_node *scale, fxq_node *zero_point,
                        int64_t block) {
    const fxq_tensor *t = type_at(codes);
    if (!t->data || t->rank != 2 || (t->dtype != FXQ_S8 && t->dtype != FXQ_U8) ||
        !is_packable(t->shape[0], t->shape[1], block) || t->shape[1] % block != 0)
        return NULL;
    const int64_t count = tensor_count(t) / block;
    if (!is_stored_as(scale, count, FXQ_F32) ||
        (zero_point && !is_stored_as(zero_point, count, t->dtype) &&
         !is_stored_as(zero_point, count, FXQ_F32)))
        return NULL;
    /* A layer that is called many times shares its weight. */
    const char *key =
        arena_format(&a->arena, "%p %p %p", (void *)codes, (void *)scale, (void *)zero_point);
    map_entry *entry = key ? map_insert(&a->packed, &a->arena, key) : NULL;
    if (!entry || entry->pointer)
        return entry ? entry->pointer : NULL;
    const bool is_narrow = fits_4_bits(t) && fits_4_bits(type_at(zero_point));
    const bool has_groups = block < t->shape[1];
    const block_layout l =
        packed_layout(t->shape[0], t->shape[1], is_narrow ? 4 : 8, has_groups ? block : INT64_MAX);
    if (is_narrow || has_groups)
        entry->pointer = pack_matrix(a, &l, (fxq_node *[]){codes, scale, zero_point});
    return entry->pointer;
}

fxq_node *dequantized(aten *a, fxq_node *codes, fxq_node *scale, fxq_node *zero_point) {
    return emit(a, "dequantize", ARGS(codes, scale, zero_point),
                WITH(int_literal("qmin", INT8_MIN), int_literal("qmax", INT8_MAX),
                     word_literal("dtype", "s8")));
}

/* The parameters are stored, `groups` to a row; 0 means one for the whole matrix. */
static fxq_node *stored_weight(aten *a, fxq_node *codes, fxq_node *scale, fxq_node *zero_point,
                               int64_t groups) {
    const fxq_tensor *t = type_at(codes);
    if (!t->data || t->rank != 2 || t->dtype != FXQ_S8 || groups > t->shape[1])
        return NULL;
    const int64_t count = groups ? t->shape[0] * groups : 1;
    if (!is_stored_as(scale, count, FXQ_F32) || !is_stored_as(zero_point, count, FXQ_S8))
        return NULL;
    fxq_node *packed =
        groups ? packed_weight(a, codes, scale, zero_point, t->shape[1] / groups) : NULL;
    if (packed || groups > 1)
        return packed;
    const fxq_tensor shape = {.rank = (int)groups, .shape = {count}};
    scale = fxq_node_fold(shaped_like(a, scale, &shape));
    zero_point = fxq_node_fold(emit_cast(a, zero_point, FXQ_S32));
    return dequantized(a, codes, scale, fxq_node_fold(shaped_like(a, zero_point, &shape)));
}

fxq_node *aten_dequantize(aten *a, fxq_node *codes, fxq_node *scale, fxq_node *zero_point) {
    const fxq_tensor *s = type_at(scale);
    if (s->rank != 2 || !same_shape(s, type_at(zero_point)))
        return NULL;
    return s->shape[0] == type_at(codes)->shape[0]
               ? stored_weight(a, codes, scale, zero_point, s->shape[1])
               : stored_weight(a, codes, scale, zero_point, 0);
}

/* A few zero points are converted to floats as soon as they are imported. */
static fxq_node *as_signed_bytes(aten *a, fxq_node *n) {
    const fxq_tensor *t = type_at(n);
    if (!t->data || !dtypes[t->dtype].is_float)
        return n;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++)
        if (!is_signed_byte(element_real(t, i)))
            return n;
    return fxq_node_fold(emit_cast(a, n, FXQ_S8));
}

/* The codes are [rows, columns] or [rows, groups, block], and the parameters have 1 for the last.
 */
static fxq_node *decomposed_weight(fxq_graph *g, const fxq_match *m) {
    (void)g;
    aten *a = fxq_match_user(m);
    fxq_node *values = fxq_match_value(m, "codes");
    fxq_node *scale = fxq_match_value(m, "scale");
    fxq_node *zero_point = fxq_match_value(m, "zero_point");
    fxq_node *codes = behind_conversions(values);
    const fxq_tensor *whole = type_at(values);
    if (whole->dtype != FXQ_F32 || whole->rank < 2 || whole->rank > 3 ||
        type_at(codes)->dtype != FXQ_S8 || whole->shape[0] != type_at(codes)->shape[0])
        return NULL;
    fxq_tensor parameters = *whole;
    parameters.shape[whole->rank - 1] = 1;
    if (!fxq_dim_is_constant(whole->shape[1]) || !same_shape(type_at(scale), &parameters) ||
        !same_shape(type_at(zero_point), &parameters))
        return NULL;
    fxq_node *weight = stored_weight(a, codes, behind_conversions(scale),
                                     as_signed_bytes(a, behind_conversions(zero_point)),
                                     whole->rank == 3 ? whole->shape[1] : 1);
    return weight ? shaped_like(a, weight, whole) : NULL;
}

void find_decomposed_weights(aten *a) {
    const fxq_rule_def rules[] = {
        {.pattern = "mul(sub(codes, zero_point), scale)", .build = decomposed_weight, .user = a},
        {.pattern = "reshape(reshape(w@dequantize_blocks(codes, s, z?)))", .replacement = "w"},
        {.pattern = "matmul(x, transpose(w@dequantize_blocks(codes, s, z?), perm=[1, 0]))",
         .replacement = "linear(x, w)"},
        {.pattern = "matmul(x, transpose(w@dequantize(codes, s, z), perm=[1, 0]))",
         .replacement = "linear(x, w)"},
    };
    /* Unused nodes are gone by now, and may have been in there. */
    a->packed = (map){0};
    build_rewrite(a->graph, "quantized-weight", rules, COUNT_OF(rules));
}
