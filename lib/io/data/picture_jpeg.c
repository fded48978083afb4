#include "io/data/picture.h"

#include "base/arith.h"

#include <jpeglib.h>
/* This needs the one above. */
#include <jerror.h>
#include <setjmp.h>
#include <string.h>

enum {
    /* Each scan of a progressive file walks the whole image, however few bytes it has. */
    MOST_SCANS = 256,
    MOST_SCANS_OF_LARGEST = 32,
    /* A Huffman code takes a bit for each block of 8 x 8, which may be stretched fourfold. */
    MOST_PIXELS_A_BYTE = 8 * 64 * 4,
};

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, so that the callbacks' pointer is ours */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    fxq_context *ctx;
    const uint8_t *tiff; /* the first EXIF data, in the file */
    size_t tiff_bytes;
    jmp_buf escape;
} decoder;

static void on_error(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    error_set(d->ctx, FXQ_ERROR_FORMAT, "the JPEG image is damaged or not supported: %s", message);
    longjmp(d->escape, 1);
}

/* After any other warning libjpeg makes up pixels. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    int64_t pixels = (int64_t)d->jpeg.image_width * d->jpeg.image_height;
    int most = (int)min64(MOST_SCANS, (int64_t)MOST_SCANS_OF_LARGEST * MOST_PIXELS / pixels);
    if (d->jpeg.input_scan_number <= most)
        return;
    error_set(d->ctx, FXQ_ERROR_UNSUPPORTED, "the JPEG image has more than %d scans", most);
    longjmp(d->escape, 1);
}

/* In place of jpeg_save_markers(), whose time is quadratic in their number. */
static boolean on_exif_marker(j_decompress_ptr jpeg) {
    static const char prefix[] = "Exif\0";
    enum { LENGTH_BYTES = 2, START = LENGTH_BYTES + sizeof prefix };
    decoder *d = (decoder *)jpeg;
    const uint8_t *at = jpeg->src->next_input_byte;
    size_t left = jpeg->src->bytes_in_buffer;
    size_t length = (size_t)max64(left < LENGTH_BYTES ? 0 : at[0] << 8 | at[1], LENGTH_BYTES);
    if (length > left)
        ERREXIT(jpeg, JERR_INPUT_EOF);
    if (!d->tiff && length > START && memcmp(at + LENGTH_BYTES, prefix, sizeof prefix) == 0) {
        d->tiff = at + START;
        d->tiff_bytes = length - START;
    }
    jpeg->src->skip_input_data(jpeg, (long)length);
    return TRUE;
}

/* Files hold each ink inverted, so that 255 is none of it. */
static void inks_to_light(uint8_t *row, int64_t width) {
    for (uint8_t *pixel = row; pixel < row + 4 * width; pixel += 4)
        for (int c = 0; c < 3; c++)
            pixel[c] = (uint8_t)((pixel[c] * pixel[3] + 127) / 255);
}

static void decode(decoder *d, const loaded_file *file, picture *p) {
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &d->progress;
    jpeg_mem_src(jpeg, file->bytes, file->size);
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 1, on_exif_marker);
    jpeg_read_header(jpeg, TRUE);
    int orientation = d->tiff ? exif_orientation(p->arena, d->tiff, d->tiff_bytes) : 1;
    bool has_inks = jpeg->out_color_space == JCS_CMYK;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    if (failed(d->ctx) || !picture_start(p, jpeg->image_width, jpeg->image_height, has_inks ? 4 : 3,
                                         MOST_PIXELS_A_BYTE))
        return;
    if (!p->size_only)
        jpeg_start_decompress(jpeg);
    for (int64_t y = 0; !p->size_only && y < p->height; y++) {
        uint8_t *row = p->corner + y * p->y_step;
        jpeg_read_scanlines(jpeg, &row, 1);
        if (has_inks)
            inks_to_light(row, p->width);
    }
    picture_turn(p, orientation);
}

bool decode_jpeg(const loaded_file *file, picture *p) {
    decoder *d = ARENA_NEW(p->arena, decoder, 1);
    if (!d)
        return false;
    d->ctx = p->arena->ctx;
    d->jpeg.err = jpeg_std_error(&d->errors);
    d->errors.error_exit = on_error;
    d->errors.emit_message = on_message;
    d->progress.progress_monitor = on_progress;
    if (setjmp(d->escape) == 0)
        decode(d, file, p);
    jpeg_destroy_decompress(&d->jpeg);
    return !failed(d->ctx);
}
