#include "io/data/picture.h"

#include "io/packed.h"

#include <png.h>
#include <string.h>

typedef struct decoder {
    png_structp png;
    png_infop info;
    loaded_file rest;
} decoder;

static void on_error(png_structp png, const char *message) {
    error_set(png_get_error_ptr(png), FXQ_ERROR_FORMAT, "the PNG image is damaged: %s", message);
    png_longjmp(png, 1);
}

/* These are about chunks that do not change the pixels. */
static void on_warning(png_structp png, const char *message) {
    (void)png;
    (void)message;
}

static void on_read(png_structp png, uint8_t *bytes, size_t count) {
    loaded_file *rest = png_get_io_ptr(png);
    if (count > rest->size)
        png_error(png, "the file is cut off");
    memcpy(bytes, rest->bytes, count);
    *rest = (loaded_file){rest->bytes + count, rest->size - count};
}

static void put_on_background(const picture *p) {
    for (uint8_t *pixel = p->corner; pixel < p->corner + p->height * p->y_step; pixel += 4)
        for (int c = 0; c < 3; c++)
            pixel[c] =
                (uint8_t)((pixel[c] * pixel[3] + p->background * (255 - pixel[3]) + 127) / 255);
}

/* ImageMagick writes eXIf after the pixels, and Pillow heeds it there. libpng gets to it only by
 * unpacking them, which is not worth it for the many files that have none. */
static bool has_exif_chunk(const loaded_file *file) {
    enum { SIGNATURE_BYTES = 8, FIELD_BYTES = 4, FRAME_BYTES = 12 };
    for (uint64_t at = SIGNATURE_BYTES; at + FRAME_BYTES <= file->size;
         at += FRAME_BYTES + (uint64_t)png_get_uint_32(file->bytes + at)) {
        const uint8_t *type = file->bytes + at + FIELD_BYTES;
        if (memcmp(type, "eXIf", FIELD_BYTES) == 0 || memcmp(type, "IEND", FIELD_BYTES) == 0)
            return *type == 'e';
    }
    return false;
}

static void decode(decoder *d, picture *p) {
    bool has_exif = has_exif_chunk(&d->rest);
    png_set_read_fn(d->png, &d->rest, on_read);
    /* picture_start() has a better message. */
    png_set_user_limits(d->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    /* By default a damaged chunk of transparency or orientation would only be left out. */
    png_set_crc_action(d->png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    /* Compressed text and profiles are not even unpacked. */
    png_set_keep_unknown_chunks(d->png, PNG_HANDLE_CHUNK_NEVER,
                                (const uint8_t *)"zTXt\0iTXt\0tEXt\0iCCP\0sPLT", 5);
    png_read_info(d->png, d->info);
    bool has_alpha = (png_get_color_type(d->png, d->info) & PNG_COLOR_MASK_ALPHA) ||
                     png_get_valid(d->png, d->info, PNG_INFO_tRNS);
    int bits = png_get_bit_depth(d->png, d->info) * png_get_channels(d->png, d->info);
    if (!picture_start(p, png_get_image_width(d->png, d->info),
                       png_get_image_height(d->png, d->info), has_alpha ? 4 : 3,
                       BEST_DEFLATE_RATIO * 8 / bits + 1))
        return;
    png_set_expand(d->png);
    png_set_scale_16(d->png);
    png_set_gray_to_rgb(d->png);
    int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);
    if (png_get_rowbytes(d->png, d->info) != (size_t)p->y_step)
        png_error(d->png, "its rows have an unexpected length");
    bool has_late_exif = has_exif && !png_get_valid(d->png, d->info, PNG_INFO_eXIf);
    for (int64_t row = 0; (!p->size_only || has_late_exif) && row < passes * p->height; row++)
        png_read_row(d->png, p->size_only ? NULL : p->corner + row % p->height * p->y_step, NULL);
    if (has_late_exif)
        png_read_end(d->png, d->info);
    if (!p->size_only && has_alpha && p->background != NO_BACKGROUND)
        put_on_background(p);
    uint8_t *tiff = NULL;
    png_uint_32 size = 0;
    if (png_get_eXIf_1(d->png, d->info, &size, &tiff))
        picture_turn(p, exif_orientation(p->arena, tiff, size));
}

bool decode_png(const loaded_file *file, picture *p) {
    fxq_context *ctx = p->arena->ctx;
    decoder *d = ARENA_NEW(p->arena, decoder, 1);
    if (!d)
        return false;
    d->rest = *file;
    d->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, ctx, on_error, on_warning);
    d->info = png_create_info_struct(d->png);
    if (!d->info)
        error_set(ctx, FXQ_ERROR_MEMORY, "out of memory");
    else if (setjmp(png_jmpbuf(d->png)) == 0)
        decode(d, p);
    png_destroy_read_struct(&d->png, &d->info, NULL);
    return !failed(ctx);
}
