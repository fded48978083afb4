#include "io/onnx/quantized/stored.h"

#include "io/onnx/outline.h"

/* A tensor that nodes read in different shapes is packed once for each. */
enum { MOST_PACKINGS = 16 };

typedef struct narrow_type {
    int32_t element_type;
    fxq_dtype dtype;
    int bits;
} narrow_type;

static const narrow_type *narrow_type_of(const Onnx__Tensor *t) {
    static const narrow_type types[] = {{ONNX_UINT4, FXQ_U8, 4},
                                        {ONNX_INT4, FXQ_S8, 4},
                                        {ONNX_UINT2, FXQ_U8, 2},
                                        {ONNX_INT2, FXQ_S8, 2}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].element_type == t->element_type)
            return &types[i];
    return NULL;
}

static stored_tensor with_shape(stored_tensor t, const fxq_dim *shape, int rank) {
    t.type.rank = rank;
    memcpy(t.type.shape, shape, (size_t)rank * sizeof *shape);
    t.pitch = rank ? shape[rank - 1] : 1;
    return t;
}

static stored_tensor of_type(const char *name, const fxq_tensor *type, int bits) {
    stored_tensor t = {name,
                       {type->dtype},
                       bits,
                       .half = computed_as(type->dtype) != type->dtype ? type->dtype : FXQ_F32,
                       .bytes = (size_t)ceil_div(tensor_count(type) * bits, 8)};
    return with_shape(t, type->shape, type->rank);
}

static stored_tensor of_tensor(importer *im, const char *name, const Onnx__Tensor *tensor) {
    const narrow_type *narrow = narrow_type_of(tensor);
    fxq_tensor type =
        declared_type(tensor, narrow ? narrow->dtype : onnx_dtype(im, tensor->element_type));
    if (failed(im->ctx) || !tensor_check(im->ctx, &type)) {
        error_prefix(im->ctx, "tensor '%s'", name);
        return (stored_tensor){0};
    }
    stored_tensor t =
        of_type(name, &type, narrow ? narrow->bits : 8 * (int)dtypes[type.dtype].size);
    t.tensor = tensor;
    return t;
}

static stored_tensor of_value(const char *name, const onnx_value *value) {
    const fxq_node *n = value->tensor;
    const fxq_tensor *seen = type_at(n);
    while (fxq_node_is_call(n, "reshape") ||
           (fxq_node_is_call(n, "cast") &&
            computed_as(type_at(fxq_node_arg(n, 0))->dtype) == type_at(n)->dtype))
        n = fxq_node_arg(n, 0);
    if (!type_at(n)->data || !has_fixed_shape(seen))
        return (stored_tensor){0};
    stored_tensor t = of_type(name, type_at(n), 8 * (int)dtypes[type_at(n)->dtype].size);
    t.constant = n;
    t.half = value->half;
    return with_shape(t, seen->shape, seen->rank);
}

bool has_input(const importer *im, int index) {
    return (size_t)index < im->node->n_inputs && *im->node->inputs[index];
}

stored_tensor stored_input(importer *im, int index) {
    if (!has_input(im, index))
        return (stored_tensor){0};
    const char *name = im->node->inputs[index];
    for (const frame *f = im->frame; f && !failed(im->ctx); f = f->outer) {
        const onnx_value *value = map_pointer(&f->values, name);
        const Onnx__Tensor *weight = map_pointer(&f->initializers, name);
        if (value)
            return value->deferred ? *value->deferred : of_value(name, value);
        if (weight)
            return of_tensor(im, name, weight);
    }
    return (stored_tensor){0};
}

stored_tensor required_stored_input(importer *im, int index, const char *what) {
    stored_tensor t = stored_input(im, index);
    if (!t.name && input_value(im, index))
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "expected the %s '%s' to be stored in the model",
                  what, im->node->inputs[index]);
    return t;
}

void view_as_packed(stored_tensor *t, int bits, fxq_tensor shape) {
    *t = with_shape(*t, shape.shape, shape.rank);
    t->bits = bits;
    t->pitch = round_up(t->pitch, 8 / bits);
}

/* Deferring */

static bool is_operator(const importer *im, const char *name, size_t attributes) {
    return !im->row->domain && strcmp(im->row->name, name) == 0 &&
           im->node->n_attributes == attributes;
}

static stored_tensor reshaped_bytes(importer *im) {
    stored_tensor t = stored_input(im, 0);
    if (!t.tensor || (t.type.dtype != FXQ_U8 && t.bits >= 8) || !type_at(input(im, 1))->data)
        return (stored_tensor){0};
    sizes to = resolve_reshape(im, &t.type, known_sizes(im, input(im, 1)), true);
    int64_t count = 1;
    for (int i = 0; i < to.count; i++)
        count = to.at[i] < 0 ? 0 : size_mul(count, to.at[i]);
    return to.count <= FXQ_MAX_RANK && count > 0 && count == tensor_count(&t.type)
               ? with_shape(t, to.at, to.count)
               : (stored_tensor){0};
}

static stored_tensor widened_halves(importer *im) {
    stored_tensor t = stored_input(im, 0);
    bool widens = t.tensor && t.type.dtype == FXQ_F16 &&
                  int_attribute(im, "to", 0) == onnx_element_types[FXQ_F32];
    t.half = FXQ_F32;
    return widens ? t : (stored_tensor){0};
}

bool defer_stored(importer *im) {
    stored_tensor t = {0};
    if (is_operator(im, "Constant", 1)) {
        const Onnx__Tensor *tensor = im->node->attributes[0]->tensor;
        if (tensor && narrow_type_of(tensor) && im->node->n_outputs)
            t = of_tensor(im, im->node->outputs[0], tensor);
    } else if (im->has_block_operators && is_operator(im, "Reshape", 0)) {
        t = reshaped_bytes(im);
    } else if (im->has_block_operators && is_operator(im, "Cast", 1)) {
        t = widened_halves(im);
    }
    onnx_value value = {.deferred = t.name ? arena_copy(&im->arena, &t, sizeof t) : NULL};
    if (value.deferred)
        define_value(im, 0, arena_copy(&im->arena, &value, sizeof value));
    return value.deferred;
}

const onnx_value *deferred_value(importer *im, const stored_tensor *t) {
    fxq_node *whole = onnx_constant(im, t->name, t->tensor);
    whole = emit_cast(im, whole, computed_as(t->type.dtype));
    return tensor_value(im, emit_reshape(im, whole, t->type.shape, t->type.rank));
}

/* Reading */

static const void *identity_of(const stored_tensor *t) {
    return t->tensor ? (const void *)t->tensor : (const void *)t->constant;
}

/* Elements that the file has as a list of numbers. Narrow ones are listed a byte at a time. */
static const uint8_t *listed_elements(importer *im, const stored_tensor *t) {
    const Onnx__Tensor *tensor = t->tensor;
    if (narrow_type_of(tensor)) {
        Onnx__Tensor bytes = *tensor;
        bytes.element_type = onnx_element_types[FXQ_U8];
        bytes.n_dims = 1;
        bytes.dims = arena_copy(&im->arena, &(int64_t){(int64_t)t->bytes}, sizeof(int64_t));
        tensor = arena_copy(&im->arena, &bytes, sizeof bytes);
    }
    return type_at(onnx_constant(im, t->name, tensor))->data;
}

/* `external` is left for close_matrix(). */
static flat_matrix open_matrix(importer *im, const stored_tensor *t, bool is_first,
                               input_file *external) {
    flat_matrix m = {t->name, t->type.dtype, t->bits, t->pitch};
    const fxq_tensor bytes = {FXQ_U8, 1, {(int64_t)t->bytes}};
    const Onnx__Tensor *tensor = t->tensor;
    const Onnx__Place *place = tensor ? tensor->left : NULL;
    if (!tensor) {
        m.bytes = type_at(t->constant)->data;
    } else if (is_external(tensor)) {
        m.file = external;
        m.offset = m.checksum = open_external(im, tensor, &bytes, external);
    } else if (place && place->field == FIELD_RAW) {
        m.file = im->file;
        m.offset = place->offset;
        if (check_place(im, place, is_first))
            check_stored_bytes(im, &bytes, place->length);
    } else if (!place && tensor->has_raw) {
        m.bytes = tensor->raw.data;
        check_stored_bytes(im, &bytes, tensor->raw.len);
    } else {
        m.bytes = listed_elements(im, t);
        return m;
    }
    error_prefix(im->ctx, "tensor '%s'", t->name);
    return m;
}

static void close_matrix(importer *im, const flat_matrix *m, input_file *external) {
    if (m->file == external)
        fxq_graph_add_source(im->graph, &m->checksum, sizeof m->checksum);
    input_close(external);
}

typedef enum packing { AS_CODES, AS_PARAMETERS, AS_PLAIN } packing;

/* Tied tables differ in what does not matter here, such as the shape that their bytes are given. */
static const char *key_of(importer *im, const stored_tensor *t, const stored_blocks *b,
                          packing how) {
    const block_layout *l = &b->layout;
    int64_t columns = how == AS_PARAMETERS ? blocks_in_row(l) : l->columns;
    return arena_format(&im->arena, "%p %d %d %lld %lld %lld %d", identity_of(t), (int)how, t->bits,
                        (long long)t->pitch, (long long)l->rows, (long long)columns,
                        b->is_transposed);
}

/* Gives 1 the first time, and so on. */
static int64_t count_packing(importer *im, const stored_tensor *t) {
    const char *key = arena_format(&im->arena, "%p packings", identity_of(t));
    map_entry *entry = key ? map_insert(&im->constants, &im->arena, key) : NULL;
    if (entry && ++entry->number > MOST_PACKINGS)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED, "'%s' is read in over %d different layouts",
                  t->name, MOST_PACKINGS);
    return entry ? entry->number : 0;
}

static fxq_node *remember(importer *im, const char *key, fxq_node *n) {
    map_entry *entry = n ? map_insert(&im->constants, &im->arena, key) : NULL;
    return entry ? entry->pointer = n : NULL;
}

static fxq_node *pack_once(importer *im, const stored_tensor *t, const stored_blocks *b,
                           packing how) {
    const char *key = failed(im->ctx) ? NULL : key_of(im, t, b, how);
    fxq_node *n = key ? map_pointer(&im->constants, key) : NULL;
    bool is_first = key && !n && count_packing(im, t) == 1;
    if (n || failed(im->ctx))
        return n;
    input_file external = {0};
    flat_matrix m = open_matrix(im, t, is_first, &external);
    m.lines_are_columns = b->is_transposed;
    fxq_graph_set_origin(im->graph, NULL, im->scope);
    n = how == AS_CODES        ? pack_codes(im->graph, &b->layout, &m)
        : how == AS_PARAMETERS ? pack_parameters(im->graph, &b->layout, &m, 0)
                               : unpack_integers(im->graph, &t->type, &m);
    fxq_graph_set_origin(im->graph, im->origin, im->scope);
    close_matrix(im, &m, &external);
    return remember(im, key, n);
}

bool has_imported_codes(importer *im, const stored_blocks *b) {
    return map_find(&im->constants, or_empty(key_of(im, &b->codes, b, AS_CODES)));
}

fxq_node *import_blocks(importer *im, const stored_blocks *b) {
    const block_layout *l = &b->layout;
    fxq_node *codes = pack_once(im, &b->codes, b, AS_CODES);
    fxq_node *scale = pack_once(im, &b->scale, b, AS_PARAMETERS);
    fxq_node *zero = b->zero_point.name ? pack_once(im, &b->zero_point, b, AS_PARAMETERS) : NULL;
    int implied =
        zero || b->codes.type.dtype == FXQ_S8 ? signed_code_offset(l) : b->default_zero_point;
    const char *key = arena_format(&im->arena, "%p %p %p %d %lld", (void *)codes, (void *)scale,
                                   (void *)zero, implied, (long long)l->block);
    fxq_node *matrix = failed(im->ctx) ? NULL : map_pointer(&im->constants, key);
    if (matrix || failed(im->ctx))
        return matrix;
    if (implied != signed_code_offset(l))
        zero = uniform_zero_points(im->graph, l, implied);
    return remember(im, key, build_block_matrix(im->graph, *l, codes, scale, zero));
}

fxq_node *import_unpacked(importer *im, const stored_tensor *t) {
    const stored_blocks whole = {.layout = {1, tensor_count(&t->type)}};
    return emit_reshape(im, pack_once(im, t, &whole, AS_PLAIN), t->type.shape, t->type.rank);
}
