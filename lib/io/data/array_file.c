#include "io/data/array_file.h"

#include "base/arith.h"
#include "base/progress.h"
#include "base/text/text.h"
#include "io/packed.h"

#include <unistd.h>

enum {
    WINDOW_BYTES = 16 << 20,
    MOST_ARRAYS = 1 << 16,
    /* Of a deflated array, what is unpacked into memory and into a temporary file. */
    MOST_PART_GIB = 1,
    MOST_COPY_GIB = 16,
};

static bool list_entries(array_file *file) {
    file->count = zip_get_num_entries(file->zip, 0);
    if (file->count > MOST_ARRAYS)
        return FAIL(file->arena.ctx, FXQ_ERROR_UNSUPPORTED, "the archive has over %d arrays",
                    MOST_ARRAYS);
    file->arrays = ARENA_NEW(&file->arena, array, file->count);
    for (int64_t i = 0; file->arrays && i < file->count; i++) {
        zip_stat_t entry;
        if (zip_stat_index(file->zip, (uint64_t)i, 0, &entry) != 0)
            return FAIL(file->arena.ctx, FXQ_ERROR_FORMAT, "the archive is damaged: %s",
                        zip_strerror(file->zip));
        size_t length =
            strlen(entry.name) - (has_extension(entry.name, ".npy") ? strlen(".npy") : 0);
        file->arrays[i] =
            (array){arena_substring(&file->arena, entry.name, length), .stored_bytes = entry.size,
                    .packed_bytes = entry.comp_size, .method = entry.comp_method};
    }
    return !failed(file->arena.ctx);
}

bool array_file_open(fxq_context *ctx, const char *path, array_file *file) {
    *file = (array_file){.arena = {.ctx = ctx}};
    if (!input_open(ctx, path, &file->input))
        return false;
    if (memcmp(file->input.start, "PK", 2) == 0) {
        file->zip = open_zip(&file->input, ".npz archive");
        return file->zip && list_entries(file);
    }
    if (*file->input.start != (uint8_t)*NPY_MAGIC)
        return input_refuse(&file->input, "an .npy array, an .npz archive, or a JPEG or PNG image",
                            "");
    file->count = 1;
    file->arrays =
        arena_copy(&file->arena, &(array){"", .stored_bytes = file->input.size}, sizeof(array));
    return file->arrays != NULL;
}

void array_file_close(array_file *file) {
    for (int64_t i = 0; file->arrays && i < file->count; i++) {
        if (file->arrays[i].entry)
            zip_fclose(file->arrays[i].entry);
        if (file->arrays[i].unpacked)
            fclose(file->arrays[i].unpacked);
    }
    if (file->zip)
        zip_discard(file->zip);
    input_close(&file->input);
    arena_free(&file->arena);
    *file = (array_file){0};
}

static bool read_entry(array_file *file, array *a, void *bytes, uint64_t count) {
    /* One sample can lie behind gigabytes that must be unpacked. */
    if (!progress_poll(file->arena.ctx))
        return false;
    int64_t got = zip_fread(a->entry, bytes, count);
    a->position += count;
    /* The checksum is compared only by a read that meets the end. */
    char beyond = 0;
    if (got == (int64_t)count &&
        (a->position < a->stored_bytes || zip_fread(a->entry, &beyond, 1) == 0))
        return true;
    return FAIL(file->arena.ctx, FXQ_ERROR_FORMAT, "the archive is damaged (%s)",
                zip_error_code_zip(zip_file_get_error(a->entry)) != ZIP_ER_OK
                    ? zip_file_strerror(a->entry)
                    : "the array does not have the size that is listed");
}

/* A deflated entry cannot seek: it starts again, and skips by reading. */
static bool seek_entry(array_file *file, array *a, uint64_t offset) {
    if (!a->entry || offset < a->position) {
        if (a->entry)
            zip_fclose(a->entry);
        a->position = 0;
        a->entry = zip_fopen_index(file->zip, (uint64_t)(a - file->arrays), 0);
        if (!a->entry)
            return FAIL(file->arena.ctx, FXQ_ERROR_FORMAT, "cannot read the archive (%s)",
                        zip_strerror(file->zip));
    }
    char skipped[1 << 14];
    if (a->method == ZIP_CM_STORE && offset > a->position + sizeof skipped &&
        zip_fseek(a->entry, (int64_t)offset, SEEK_SET) == 0)
        a->position = offset;
    while (a->position < offset)
        if (!read_entry(file, a, skipped,
                        (uint64_t)min64(sizeof skipped, (int64_t)(offset - a->position))))
            return false;
    return true;
}

static bool check_stored(const array_file *file, const array *a, uint64_t needed) {
    return needed <= a->stored_bytes ||
           FAIL(file->arena.ctx, FXQ_ERROR_FORMAT,
                "the array is cut off: expected %llu bytes, found %llu", (unsigned long long)needed,
                (unsigned long long)a->stored_bytes);
}

static bool read_at(array_file *file, array *a, uint64_t offset, void *bytes, size_t count) {
    if (!check_stored(file, a, offset + count))
        return false;
    if (!file->zip)
        return input_read(&file->input, offset, bytes, count);
    return count == 0 || (seek_entry(file, a, offset) && read_entry(file, a, bytes, count) &&
                          input_check_unchanged(&file->input));
}

/* An archive's listed sizes are only claims, on which memory would be spent. */
static bool check_entry(const array_file *file, const array *a) {
    bool is_deflated = a->method == ZIP_CM_DEFLATE;
    if (!is_deflated && a->method != ZIP_CM_STORE)
        return FAIL(file->arena.ctx, FXQ_ERROR_UNSUPPORTED,
                    "expected a stored or deflated array, but its compression method is %d",
                    a->method);
    return (a->packed_bytes <= file->input.size &&
            a->stored_bytes <= a->packed_bytes * (is_deflated ? BEST_DEFLATE_RATIO : 1)) ||
           FAIL(file->arena.ctx, FXQ_ERROR_FORMAT,
                "the archive is damaged (it is too short for an array of %llu bytes)",
                (unsigned long long)a->stored_bytes);
}

/* Spare bytes mean a damaged shape, and would keep the checksum from being compared. */
static bool check_length(const array_file *file, const array *a) {
    uint64_t length = a->header_bytes + tensor_bytes(&a->header.type);
    return length < a->stored_bytes
               ? FAIL(file->arena.ctx, FXQ_ERROR_FORMAT,
                      "the array is followed by %llu bytes that its shape does not account for",
                      (unsigned long long)(a->stored_bytes - length))
               : check_stored(file, a, length);
}

bool array_read_header(array_file *file, array *a) {
    fxq_context *ctx = file->arena.ctx;
    uint8_t prefix[NPY_PREFIX_BYTES];
    if ((file->zip && !check_entry(file, a)) || !read_at(file, a, 0, prefix, sizeof prefix))
        return false;
    a->header_bytes = npy_header_length(ctx, prefix);
    char *rest = a->header_bytes ? arena_alloc(&file->arena, a->header_bytes, 1) : NULL;
    return rest && read_at(file, a, sizeof prefix, rest, a->header_bytes - sizeof prefix) &&
           npy_parse(ctx, rest, &a->header) && check_length(file, a);
}

static bool is_transposed(const array *a) {
    return a->header.column_major && a->header.type.rank > 1;
}

bool array_check_part(const array_file *file, const array *a, int64_t count) {
    bool is_too_large = count * (int64_t)dtypes[a->header.type.dtype].size > (int64_t)MOST_PART_GIB
                                                                                 << 30;
    if (a->method != ZIP_CM_DEFLATE ||
        !(is_too_large || (is_transposed(a) && a->stored_bytes > (uint64_t)MOST_COPY_GIB << 30)))
        return true;
    return FAIL(file->arena.ctx, FXQ_ERROR_UNSUPPORTED,
                "the compressed array unpacks to over %d GiB %s; save it without compression",
                is_too_large ? MOST_PART_GIB : MOST_COPY_GIB,
                is_too_large ? "for one call" : "in Fortran order");
}

static bool unpack(array_file *file, array *a) {
    a->unpacked = tmpfile();
    bool written = a->unpacked != NULL;
    char block[1 << 16];
    for (uint64_t at = 0; written && at < a->stored_bytes; at += sizeof block) {
        size_t count = (size_t)min64(sizeof block, (int64_t)(a->stored_bytes - at));
        if (!read_at(file, a, at, block, count))
            return false;
        written = write_fully(fileno(a->unpacked), block, count);
    }
    return written ||
           file_error(file->arena.ctx, "write the temporary copy of a Fortran-order array");
}

/* The window is column-major too: for each element of a row, a run of `window_rows` of them. */
static bool move_window(array_file *file, array *a, int64_t row, int64_t least_rows) {
    const fxq_tensor *type = &a->header.type;
    int64_t size = (int64_t)dtypes[type->dtype].size;
    int64_t columns = shape_product(type, 1, type->rank);
    if (!a->window) {
        a->window_room = min64(type->shape[0], max64(least_rows, WINDOW_BYTES / (columns * size)));
        a->window = arena_alloc(&file->arena, (size_t)a->window_room, (size_t)(columns * size));
    }
    a->window_first = row;
    a->window_rows = min64(a->window_room, type->shape[0] - row);
    if (a->window_rows == type->shape[0])
        return a->window && read_at(file, a, a->header_bytes, a->window, tensor_bytes(type));
    if (!a->window || (file->zip && !a->unpacked && !unpack(file, a)))
        return false;
    int descriptor = file->zip ? fileno(a->unpacked) : file->input.descriptor;
    int64_t run = a->window_rows * size;
    for (int64_t column = 0; column < columns; column++) {
        off_t offset = (off_t)a->header_bytes + (column * type->shape[0] + row) * size;
        if (pread(descriptor, a->window + column * run, (size_t)run, offset) != run)
            return input_check_unchanged(&file->input) && file_error(file->arena.ctx, "read");
    }
    return input_check_unchanged(&file->input);
}

static bool read_column_major(array_file *file, array *a, int64_t first, int64_t count, char *to) {
    const fxq_tensor *type = &a->header.type;
    size_t size = dtypes[type->dtype].size;
    int64_t columns = shape_product(type, 1, type->rank);
    for (int64_t i = first; i < first + count; i++, to += size) {
        int64_t row = i / columns;
        if ((row < a->window_first || row >= a->window_first + a->window_rows) &&
            !move_window(file, a, row, count / columns))
            return false;
        int64_t column = 0;
        for (int64_t axis = type->rank - 1, rest = i; axis > 0; rest /= type->shape[axis--])
            column = column * type->shape[axis] + rest % type->shape[axis];
        copy_element(
            to, a->window + (size_t)(column * a->window_rows + row - a->window_first) * size, size);
    }
    return true;
}

static void reverse_bytes(char *element, size_t size) {
    for (size_t i = 0; i < size / 2; i++) {
        char byte = element[i];
        element[i] = element[size - 1 - i];
        element[size - 1 - i] = byte;
    }
}

bool array_read(array_file *file, array *a, int64_t first, int64_t count, void *elements) {
    size_t size = dtypes[a->header.type.dtype].size;
    bool ok = is_transposed(a) ? read_column_major(file, a, first, count, elements)
                               : read_at(file, a, a->header_bytes + (uint64_t)first * size,
                                         elements, (size_t)count * size);
    for (int64_t i = 0; ok && a->header.big_endian && i < count; i++)
        reverse_bytes((char *)elements + (size_t)i * size, size);
    /* NumPy takes any byte but 0 for true, and the ops count on 1. */
    for (int64_t i = 0; ok && a->header.type.dtype == FXQ_BOOL && i < count; i++)
        ((char *)elements)[i] = (char)(((char *)elements)[i] != 0);
    return ok;
}
