/* The zip file: what kind it is, its versions, and its members. */
#include "io/pt2/reader.h"

#include "base/os/c_locale.h"
#include "base/text/text.h"
#include "io/packed.h"

enum { SCHEMA_MAJOR = 8 };
/* PyTorch does not compress, but an archive may have been zipped again. */
enum { BASE_BYTES = 4 << 20, MOST_GROWTH = 64, MOST_READINGS = 16, BASE_JSON_VALUES = 1 << 20 };

static uint64_t most_bytes(const archive *z) {
    return BASE_BYTES + MOST_GROWTH * z->size;
}

static bool refuse_growth(reader *r, const char *what) {
    return FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED,
                "%s would unpack to over %d times the archive's size", what, MOST_GROWTH);
}

bool archive_count_weight(reader *r, size_t bytes) {
    r->archive.weight_bytes += bytes;
    return r->archive.weight_bytes <= most_bytes(&r->archive) || refuse_growth(r, "the weights");
}

/* A storage is read again whenever the weights that view it are not used one after another. */
static bool count_reading(reader *r, const char *path, uint64_t bytes) {
    archive *z = &r->archive;
    z->bytes_read += bytes;
    return (bytes <= most_bytes(z) && z->bytes_read <= MOST_READINGS * most_bytes(z)) ||
           refuse_growth(r, path);
}

bool pt2_is_archive(const input_file *file) {
    return memcmp(file->start, "PK\3\4", 4) == 0;
}

static int64_t locate(reader *r, const char *path) {
    const char *whole = path ? arena_format(r->arena, "%s%s", r->archive.root, path) : NULL;
    return whole ? zip_name_locate(r->archive.zip, whole, ZIP_FL_ENC_RAW) : -1;
}

/* With a NUL added, for the caller to mem_free(). */
static char *read_member(reader *r, const char *path, size_t *size) {
    int64_t index = locate(r, path);
    zip_stat_t entry;
    if (index < 0 || zip_stat_index(r->archive.zip, (uint64_t)index, 0, &entry) != 0)
        return DAMAGED(r, "the archive lacks %s", or_empty(path));
    if (entry.comp_method == ZIP_CM_STORE && entry.size > r->archive.size)
        return DAMAGED(r, "%s claims more bytes than the archive can hold", path);
    if (!count_reading(r, path, entry.size))
        return NULL;
    zip_file_t *file = zip_fopen_index(r->archive.zip, (uint64_t)index, 0);
    char *bytes = file ? mem_alloc(r->ctx, entry.size + 1, 1) : NULL;
    /* The checksum is compared only by a read that meets the end. */
    if (!bytes || zip_fread(file, bytes, entry.size) != (int64_t)entry.size ||
        zip_fread(file, bytes + entry.size, 1) != 0)
        error_set(r->ctx, FXQ_ERROR_FORMAT, "%s is damaged in the archive (%s)", path,
                  file ? zip_file_strerror(file) : zip_strerror(r->archive.zip));
    if (file)
        zip_fclose(file);
    if (!bytes || failed(r->ctx)) {
        mem_free(r->ctx, bytes);
        return NULL;
    }
    bytes[entry.size] = '\0';
    *size = entry.size;
    return bytes;
}

const char *archive_storage(reader *r, const char *path, size_t *size) {
    archive *z = &r->archive;
    if (!z->storage || !path || strcmp(z->storage_path, path) != 0) {
        mem_free(r->ctx, z->storage);
        z->storage = read_member(r, path, &z->storage_bytes);
        z->storage_path = path;
    }
    *size = z->storage_bytes;
    return z->storage;
}

/* A value costs jansson up to hundreds of bytes, and an archive that is not compressed has fewer
 * values than bytes. */
static bool check_value_count(reader *r, const char *path, const char *json, size_t size) {
    uint64_t signs = 0;
    for (size_t i = 0; i < size; i++)
        signs += json[i] == ',' || json[i] == '[' || json[i] == '{';
    return signs <= BASE_JSON_VALUES + r->archive.size ||
           FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED,
                "%s has too many values for an archive of this size; zip it without compression",
                path);
}

static json_t *read_json(reader *r, const char *path) {
    size_t size = 0;
    char *bytes = read_member(r, path, &size);
    bool is_modest = bytes && check_value_count(r, path, bytes, size);
    json_error_t error;
    locale_t host = c_locale_enter_if_wide_point();
    json_t *value = is_modest ? json_loadb(bytes, size, 0, &error) : NULL;
    c_locale_leave(host);
    if (is_modest && !value)
        error_set(r->ctx, FXQ_ERROR_FORMAT, "%s is not JSON: %s", path, error.text);
    mem_free(r->ctx, bytes);
    return value;
}

/* PyTorch 2.8 has a pickle in its place, which matters only once a weight is needed. */
static json_t *read_table(reader *r, const char *kind) {
    const char *path =
        arena_format(r->arena, "data/%s/%s_%s_config.json", kind, r->archive.model, kind);
    const char *pickle = arena_format(r->arena, "data/%s/%s.pt", kind, r->archive.model);
    return locate(r, path) < 0 && locate(r, pickle) >= 0 ? NULL : read_json(r, path);
}

static void expect_text(reader *r, const char *path, const char *wanted) {
    size_t size = 0;
    char *found = read_member(r, path, &size);
    if (found && strcmp(found, wanted) != 0)
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED, "expected %s to be '%s', not '%.20s'", path,
                  wanted, found);
    mem_free(r->ctx, found);
}

static const char *name_at(const reader *r, int64_t index) {
    return or_empty(zip_get_name(r->archive.zip, (uint64_t)index, ZIP_FL_ENC_RAW));
}

static bool find_root(reader *r) {
    static const char *const others[][2] = {
        {"serialized_exported_program.json",
         "an archive from PyTorch 2.7 or earlier, whose weights are pickled; export the model with "
         "PyTorch 2.9 or later"},
        {"constants.pkl", "a TorchScript file; use torch.export.save() or ONNX"},
        {"data.pkl",
         "a torch.save() checkpoint, which has no graph; use torch.export.save() or ONNX"},
    };
    size_t best = COUNT_OF(others);
    for (int64_t i = 0; i < zip_get_num_entries(r->archive.zip, 0); i++) {
        const char *name = name_at(r, i);
        const char *base = strchr(name, '/') ? strchr(name, '/') + 1 : name;
        if (strcmp(base, "archive_format") == 0) {
            r->archive.root = arena_substring(r->arena, name, (size_t)(base - name));
            return r->archive.root != NULL;
        }
        for (size_t k = 0; k < best; k++)
            best = strcmp(base, others[k][0]) == 0 ? k : best;
    }
    return best < COUNT_OF(others)
               ? FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED, "this is %s", others[best][1])
               : FAIL(r->ctx, FXQ_ERROR_FORMAT,
                      "expected an ONNX model or a .pt2 archive; this zip file is no torch.export "
                      "archive");
}

/* The one called "model", or else the only one. */
static bool find_program(reader *r) {
    int count = 0;
    for (int64_t i = 0; i < zip_get_num_entries(r->archive.zip, 0); i++) {
        const char *name = name_at(r, i);
        size_t root = strlen(r->archive.root);
        if (strncmp(name, r->archive.root, root) != 0 ||
            strncmp(name + root, "models/", strlen("models/")) != 0 ||
            !has_extension(name, ".json"))
            continue;
        name += root + strlen("models/");
        r->archive.model =
            or_empty(arena_substring(r->arena, name, strlen(name) - strlen(".json")));
        if (strcmp(r->archive.model, "model") == 0)
            return true;
        count++;
    }
    return count == 1 || FAIL(r->ctx, FXQ_ERROR_UNSUPPORTED,
                              "expected the archive to hold one exported program, not %d%s", count,
                              count ? "" : "; one that AOTInductor made has only machine code");
}

/* A later minor version only adds to the schema, and what is not understood is refused later. */
static void check_schema(reader *r) {
    const json_t *version = member(r->archive.program, "schema_version");
    if (!json_is_integer(member(version, "major")))
        error_set(r->ctx, FXQ_ERROR_FORMAT, "the program names no schema version");
    else if (json_integer_value(member(version, "major")) != SCHEMA_MAJOR)
        error_set(r->ctx, FXQ_ERROR_UNSUPPORTED,
                  "expected schema version %d.x, not %lld.%lld (from PyTorch %s)", SCHEMA_MAJOR,
                  json_integer_value(member(version, "major")),
                  json_integer_value(member(version, "minor")),
                  string_member(r->archive.program, "torch_version"));
}

bool archive_open(reader *r, const input_file *file) {
    r->archive.zip = open_zip(file, "archive");
    r->archive.size = file->size;
    if (!r->archive.zip || !find_root(r))
        return false;
    expect_text(r, "archive_format", "pt2");
    expect_text(r, "archive_version", "0");
    if (locate(r, "byteorder") >= 0)
        expect_text(r, "byteorder", "little");
    if (failed(r->ctx) || !find_program(r))
        return false;
    r->archive.program = read_json(r, arena_format(r->arena, "models/%s.json", r->archive.model));
    check_schema(r);
    r->archive.weights = read_table(r, "weights");
    r->archive.constants = read_table(r, "constants");
    return !failed(r->ctx);
}

void archive_close(reader *r) {
    json_decref(r->archive.program);
    json_decref(r->archive.weights);
    json_decref(r->archive.constants);
    mem_free(r->ctx, r->archive.storage);
    if (r->archive.zip)
        zip_discard(r->archive.zip);
}

static bool find_pickle(reader *r) {
    for (int64_t i = 0; i < zip_get_num_entries(r->archive.zip, 0); i++) {
        const char *name = name_at(r, i);
        const char *slash = strchr(name, '/');
        if (slash && strcmp(slash, "/data.pkl") == 0)
            return (r->archive.root = arena_substring(r->arena, name, (size_t)(slash + 1 - name)));
    }
    return FAIL(r->ctx, FXQ_ERROR_FORMAT, "the tensor subclass has no data.pkl");
}

bool archive_enter(reader *r, const char *path, archive *outer) {
    size_t size = 0;
    const char *bytes = archive_storage(r, path, &size);
    *outer = r->archive;
    r->archive =
        (archive){bytes ? open_zip_in_memory(r->ctx, bytes, size, "tensor subclass") : NULL,
                  outer->size, outer->bytes_read, outer->weight_bytes};
    if (r->archive.zip && find_pickle(r) && locate(r, "byteorder") >= 0)
        expect_text(r, "byteorder", "little");
    return !failed(r->ctx);
}

void archive_leave(reader *r, const archive *outer) {
    archive inner = r->archive;
    archive_close(r);
    r->archive = *outer;
    r->archive.bytes_read = inner.bytes_read;
    r->archive.weight_bytes = inner.weight_bytes;
}
