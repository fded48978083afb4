/* Arrays and images, read as a model's samples. */
#include "fuzz/data.h"

#include "base/checksum.h"
#include "io/data/array_file.h"

#include <fxq/data.h>

enum { MOST_INPUTS = 3, MOST_CALLS = 4, MOST_PIXEL_BYTES = 1 << 18 };

/* The first calls, the last and the first again. The checksum touches every byte. */
static void read_some(const fxq_graph *g, const char *path, const fxq_data_options *options) {
    fxq_samples *data = fxq_data_open(g, path, options);
    for (int64_t i = 0; data && i < MOST_CALLS; i++) {
        int64_t call = i == MOST_CALLS - 2 ? data->count - 1 : i % (MOST_CALLS - 1) % data->count;
        const fxq_tensor *inputs = data->read(data->user, call);
        for (int k = 0; inputs && k < fxq_graph_input_count(g); k++)
            checksum(inputs[k].data, tensor_bytes(&inputs[k]), 0);
    }
    fxq_data_free(data);
}

/* Few files would suit any one model, so this makes a model that suits the file. */
static fxq_graph *model_for_arrays(fxq_context *context, const char *path, bool converts) {
    static const char *const sizes[FXQ_MAX_RANK] = {"n", "a", "b", "c", "d", "e", "f", "g"};
    array_file file;
    fxq_graph *g = array_file_open(context, path, &file) ? fxq_graph_new(context) : NULL;
    for (int64_t i = 0; g && i < min64(file.count, MOST_INPUTS); i++) {
        if (!array_read_header(&file, &file.arrays[i]))
            break;
        fxq_tensor type = file.arrays[i].header.type;
        if (converts)
            type.dtype = dtypes[type.dtype].is_float ? FXQ_F32 : FXQ_S32;
        for (int axis = 0; axis < type.rank && (axis == 0 || i == 0); axis++)
            type.shape[axis] = fxq_dim_symbol(g, sizes[axis]);
        const char *name = file.zip ? file.arrays[i].name : "x";
        fxq_add_output(g, name, fxq_add_input(g, name, &type));
    }
    array_file_close(&file);
    return g;
}

void fuzz_arrays(fxq_context *context, const uint8_t *bytes, size_t size) {
    const char *path = fuzz_file("arrays", bytes, size);
    for (int as_samples = 0; as_samples < 2; as_samples++) {
        fxq_graph *g = model_for_arrays(context, path, as_samples && size % 2);
        read_some(g, path,
                  &(fxq_data_options){sizeof(fxq_data_options),
                                      .use = as_samples ? FXQ_DATA_SAMPLES : FXQ_DATA_CALLS});
        fxq_graph_free(g);
    }
}

void fuzz_image(fxq_context *context, const uint8_t *bytes, size_t size) {
    static const char *const types[] = {"f32[1, 3, 5, 7]", "u8[2, 4, 4, 1]", "s8[n, h, w, 3]",
                                        "f16[3, 6, w]"};
    static const char *const fits[] = {"crop", "pad", "stretch"};
    fuzz_refuse_blocks_over(MOST_PIXEL_BYTES);
    char source[100];
    snprintf(source, sizeof source, "fxir 1\n%%x = placeholder : %s\noutput(%%x)",
             types[size % COUNT_OF(types)]);
    fxq_graph *g = fxq_parse(context, source);
    read_some(g, fuzz_file("image.png", bytes, size),
              &(fxq_data_options){sizeof(fxq_data_options), .use = FXQ_DATA_SAMPLES,
                                  .fit = fits[size % COUNT_OF(fits)],
                                  .interpolation = size % 5 ? "bilinear" : "bicubic"});
    fxq_graph_free(g);
}

/* Keeps the header's length right, and often the file's too. */
size_t mutate_npy(uint8_t *bytes, size_t size, size_t room) {
    enum { LENGTH_AT = 8, START = 10 };
    size_t length = size > START ? bytes[LENGTH_AT] : 0;
    if (size <= START + length)
        return size;
    size_t changed = mutate_words(bytes, size, room);
    bytes[LENGTH_AT] = (uint8_t)(length + changed - size);
    char rest[UINT8_MAX + 1] = "";
    memcpy(rest, bytes + NPY_PREFIX_BYTES,
           (size_t)max64(min64(bytes[LENGTH_AT], (int64_t)changed - NPY_PREFIX_BYTES), 0));
    npy_header header;
    if (!npy_parse(&(fxq_context){0}, rest, &header) || fuzz_below(4) == 0)
        return changed;
    return (size_t)min64((int64_t)room,
                         START + bytes[LENGTH_AT] + (int64_t)tensor_bytes(&header.type));
}

/* Sets a field of one of the archive's records. */
size_t mutate_npz(uint8_t *bytes, size_t size, size_t room) {
    (void)room;
    size_t start = fuzz_below(size);
    const uint8_t *record = memmem(bytes + start, size - start, "PK", 2);
    size_t at = (record ? (size_t)(record - bytes) : 0) + 4 + 2 * fuzz_below(32);
    size_t width = (size_t)2 << fuzz_below(3);
    int64_t value = fuzz_integer();
    if (at + width <= size)
        memcpy(bytes + at, &value, width);
    return size;
}

static void put_big_endian(uint8_t *bytes, uint64_t value, size_t width) {
    for (; width--; value >>= 8)
        bytes[width] = (uint8_t)value;
}

static uint32_t crc_of(const uint8_t *bytes, size_t count) {
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * count; bit++)
        crc = crc >> 1 ^ ((crc ^ (uint32_t)bytes[bit / 8] >> bit % 8) & 1 ? 0xedb88320U : 0);
    return ~crc;
}

/* Sets a number, mostly in the headers, and makes the checksums of a PNG file's chunks right. */
size_t mutate_image(uint8_t *bytes, size_t size, size_t room) {
    enum { FIRST_CHUNK = 8, CHUNK_FRAME = 12, HEADERS = 256 };
    (void)room;
    size_t width = (size_t)1 << fuzz_below(3);
    size_t at = fuzz_below(fuzz_below(2) && size > HEADERS ? HEADERS : size);
    if (at + width <= size)
        put_big_endian(bytes + at, (uint64_t)fuzz_integer(), width);
    for (at = FIRST_CHUNK; at + CHUNK_FRAME <= size && bytes[1] == 'P';) {
        size_t length = (size_t)bytes[at + 2] << 8 | bytes[at + 3];
        if (at + CHUNK_FRAME + length <= size)
            put_big_endian(bytes + at + 8 + length, crc_of(bytes + at + 4, 4 + length), 4);
        at += CHUNK_FRAME + length;
    }
    return size;
}
