#include "io/data/picture.h"

#include "base/arith.h"

#include <libexif/exif-data.h>
#include <string.h>

enum { SMALL_PIXELS = 1 << 22, MOST_EXIF_STEPS = 1 << 14 };

typedef struct format {
    const char *magic;
    bool (*decode)(const loaded_file *file, picture *p);
} format;

static const format formats[] = {{"\xff\xd8\xff", decode_jpeg}, {"\x89PNG", decode_png}};

static const format *format_of(const input_file *file) {
    for (const format *f = formats; f < formats + COUNT_OF(formats); f++)
        if (memcmp(file->start, f->magic, strlen(f->magic)) == 0)
            return f;
    return NULL;
}

bool is_picture(const char *path) {
    fxq_context quiet = {0};
    input_file file;
    bool found = input_open(&quiet, path, &file) && format_of(&file);
    input_close(&file);
    return found;
}

bool picture_read(const char *path, picture *p) {
    input_file file;
    const format *f = input_open(p->arena->ctx, path, &file) ? format_of(&file) : NULL;
    if (!f)
        input_refuse(&file, "a JPEG or PNG image", ", but the content is neither");
    p->file_bytes = file.size;
    loaded_file whole = {0};
    bool ok = f && input_load(&file, &whole) && f->decode(&whole, p);
    file_unload(&whole);
    input_close(&file);
    return ok;
}

bool picture_start(picture *p, int64_t width, int64_t height, int pixel_bytes, int64_t densest) {
    if (width > MOST_SIDE || height > MOST_SIDE || width * height > MOST_PIXELS)
        return FAIL(p->arena->ctx, FXQ_ERROR_UNSUPPORTED,
                    "the image is too large: %lld x %lld pixels, where the most is %d a side and "
                    "%d in all",
                    (long long)width, (long long)height, MOST_SIDE, MOST_PIXELS);
    if (width * height > max64(SMALL_PIXELS, size_mul((int64_t)p->file_bytes, densest)))
        return FAIL(p->arena->ctx, FXQ_ERROR_FORMAT,
                    "the image is cut off or damaged: %zu bytes are too few for %lld x %lld pixels",
                    p->file_bytes, (long long)width, (long long)height);
    p->width = width;
    p->height = height;
    p->x_step = pixel_bytes;
    p->y_step = width * pixel_bytes;
    /* Not zeroed, so a small file that claims a large size touches no memory. */
    p->corner = p->pixels =
        p->size_only ? NULL : mem_alloc(p->arena->ctx, (size_t)height, (size_t)p->y_step);
    return p->size_only || p->corner;
}

typedef struct exif_block {
    fxq_context *ctx;
    uint8_t *bytes;
    size_t size;
    int steps;
} exif_block;

/* libexif follows directories that point at themselves for seconds, and cannot be stopped. But it
 * logs each step, and soon ends once its input is blank. */
static void on_exif_step(ExifLog *log, ExifLogCode code, const char *domain, const char *note,
                         va_list args, void *user) {
    (void)log, (void)code, (void)domain, (void)note, (void)args;
    exif_block *block = user;
    if (++block->steps != MOST_EXIF_STEPS)
        return;
    error_set(block->ctx, FXQ_ERROR_FORMAT, "the image's EXIF data has too many entries");
    memset(block->bytes, 0, block->size);
}

int exif_orientation(arena *a, const uint8_t *tiff, size_t size) {
    static const char prefix[] = "Exif\0";
    exif_block block = {a->ctx, .size = sizeof prefix + (size < UINT16_MAX ? size : UINT16_MAX)};
    block.bytes = arena_alloc(a, block.size, 1);
    ExifLog *log = block.bytes ? exif_log_new() : NULL;
    ExifData *exif = log ? exif_data_new() : NULL;
    if (!exif) {
        exif_log_unref(log);
        error_set(a->ctx, FXQ_ERROR_MEMORY, "out of memory");
        return 1;
    }
    memcpy(block.bytes, prefix, sizeof prefix);
    memcpy(block.bytes + sizeof prefix, tiff, block.size - sizeof prefix);
    exif_log_set_func(log, on_exif_step, &block);
    exif_data_log(exif, log);
    exif_data_load_data(exif, block.bytes, (unsigned)block.size);
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                          ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                          : 1;
    exif_data_unref(exif);
    exif_log_unref(log);
    return orientation;
}

void picture_turn(picture *p, int orientation) {
    /* The stored image is mirrored first, and then transposed. */
    enum { MIRROR_X = 1, MIRROR_Y = 2, TRANSPOSE = 4 };
    static const int moves[] = {[2] = MIRROR_X,
                                [3] = MIRROR_X | MIRROR_Y,
                                [4] = MIRROR_Y,
                                [5] = TRANSPOSE,
                                [6] = MIRROR_Y | TRANSPOSE,
                                [7] = MIRROR_X | MIRROR_Y | TRANSPOSE,
                                [8] = MIRROR_X | TRANSPOSE};
    int move = (size_t)orientation < COUNT_OF(moves) ? moves[orientation] : 0;
    if (p->corner && (move & MIRROR_X)) {
        p->corner += (p->width - 1) * p->x_step;
        p->x_step = -p->x_step;
    }
    if (p->corner && (move & MIRROR_Y)) {
        p->corner += (p->height - 1) * p->y_step;
        p->y_step = -p->y_step;
    }
    if (move & TRANSPOSE) {
        picture stored = *p;
        p->width = stored.height;
        p->height = stored.width;
        p->x_step = stored.y_step;
        p->y_step = stored.x_step;
    }
}
