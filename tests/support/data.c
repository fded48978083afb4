#include "support/support.h"

static uint64_t state;

void seed(uint64_t value) {
    state = value * 0x9e3779b97f4a7c15U + 1;
}

static uint32_t random_bits(void) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

int64_t random_int(int64_t low, int64_t high) {
    return low + (int64_t)(((uint64_t)random_bits() * (uint64_t)(high - low + 1)) >> 32);
}

float random_real(float low, float high) {
    return low + (high - low) * (float)(random_bits() >> 8) * 0x1p-24F;
}

#ifndef GUARD_GAP
#define GUARD_GAP 0 /* bytes, for an emulator that reads more than the processor would */
#endif

typedef struct mapping {
    char *start;
    size_t bytes;
} mapping;
static VEC(mapping) mappings;

static void *before_guard_page(size_t bytes) {
    bytes += GUARD_GAP;
    size_t room = (size_t)round_up((int64_t)bytes, (int64_t)page_bytes());
    char *start = map_guarded(room);
    ck_assert(VEC_PUSH(scratch, &mappings, ((mapping){start, room})));
    return start + room - bytes;
}

void free_random_tensors(void) {
    for (size_t i = 0; i < mappings.count; i++)
        unmap_guarded(mappings.at[i].start, mappings.at[i].bytes);
    memset(&mappings, 0, sizeof mappings);
}

fxq_tensor random_tensor(fxq_tensor type) {
    const dtype_info *info = &dtypes[type.dtype];
    type.data = before_guard_page(tensor_bytes(&type));
    for (int64_t i = 0, count = tensor_count(&type); i < count; i++) {
        if (info->is_float)
            element_set_real(&type, i, random_real(-1, 1));
        else
            element_set_integer(&type, i,
                                info->size == 1 ? random_int(info->lowest, info->highest)
                                                : random_int(0, 1));
    }
    return type;
}

const fxq_tensor *random_inputs(const fxq_graph *g) {
    assert_ok();
    fxq_tensor *inputs = ARENA_NEW(scratch, fxq_tensor, g->inputs.count);
    fxq_graph_small_inputs(g, inputs);
    assert_ok();
    for (size_t i = 0; i < g->inputs.count; i++)
        inputs[i] = random_tensor(inputs[i]);
    return inputs;
}

double sqnr_db(const fxq_tensor *expected, const fxq_tensor *actual) {
    assert_ok();
    ck_assert_msg(same_type(expected, actual), "the types differ");
    double signal = 0;
    double noise = 0;
    for (int64_t i = 0, count = tensor_count(expected); i < count; i++) {
        double x = element_real(expected, i);
        double y = element_real(actual, i);
        signal += isfinite(x) ? x * x : 0;
        noise += x == y || (isnan(x) && isnan(y)) ? 0 : (x - y) * (x - y);
    }
    return noise == 0 ? INFINITY : 10 * log10(signal / noise);
}

bool same_bytes(const fxq_tensor *a, const fxq_tensor *b) {
    assert_ok();
    return same_type(a, b) && memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

const char *source_path(const char *relative) {
    return arena_format(scratch, "%s/%s", FXQ_SOURCE_ROOT, relative);
}

const char *setting(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value ? value : fallback;
}

char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", path);
    size_t length = (size_t)ftell(file);
    char *bytes = arena_alloc(scratch, length + 1, 1);
    ck_assert(fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, length, file) == length);
    fclose(file);
    if (size)
        *size = length;
    return bytes;
}

void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

const char *repeated(const char *piece, int count) {
    text all = {.ctx = scratch->ctx};
    for (int i = 1; i <= count; i++) {
        for (const char *c = piece; *c; c++) {
            if (*c == '#' || *c == '^')
                text_add_integer(&all, i - (*c == '^'));
            else
                text_append(&all, c, 1);
        }
    }
    const char *copy = arena_string(scratch, all.chars);
    text_free(&all);
    return copy;
}
