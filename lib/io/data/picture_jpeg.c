#include "io/data/picture.h"

#include <jpeglib.h>
/* This needs the one above. */
#include <jerror.h>
#include <setjmp.h>
#include <string.h>

/* Each scan of a progressive file walks the whole image, however few bytes it has. */
enum { MOST_SCANS = 256 };

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, so that the callbacks' pointer is ours */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    fxq_context *ctx;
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
    if (d->jpeg.input_scan_number <= MOST_SCANS)
        return;
    error_set(d->ctx, FXQ_ERROR_UNSUPPORTED, "the JPEG image has more than %d scans", MOST_SCANS);
    longjmp(d->escape, 1);
}

static int orientation_of(const decoder *d, arena *a) {
    static const char prefix[] = "Exif\0";
    for (jpeg_saved_marker_ptr m = d->jpeg.marker_list; m; m = m->next)
        if (m->data_length > sizeof prefix && memcmp(m->data, prefix, sizeof prefix) == 0)
            return exif_orientation(a, m->data + sizeof prefix, m->data_length - sizeof prefix);
    return 1;
}

/* Files hold each ink inverted, so that 255 is none of it. */
static void inks_to_light(uint8_t *row, int64_t width) {
    for (uint8_t *pixel = row; pixel < row + 4 * width; pixel += 4)
        for (int c = 0; c < 3; c++)
            pixel[c] = (uint8_t)((pixel[c] * pixel[3] + 127) / 255);
}

static void decode(decoder *d, const mapped_file *file, picture *p) {
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &d->progress;
    jpeg_mem_src(jpeg, file->bytes, file->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    int orientation = orientation_of(d, p->arena);
    bool has_inks = jpeg->out_color_space == JCS_CMYK;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    if (!picture_start(p, jpeg->image_width, jpeg->image_height, has_inks ? 4 : 3))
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

bool decode_jpeg(const mapped_file *file, picture *p) {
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
