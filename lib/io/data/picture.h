/* Decoded images, as a viewer shows them. Messages leave the path to the caller. */
#ifndef FXQ_IO_DATA_PICTURE_H
#define FXQ_IO_DATA_PICTURE_H

#include "base/os/input.h"

enum { MOST_SIDE = 1 << 16, MOST_PIXELS = 1 << 27, NO_BACKGROUND = -1 };

typedef struct picture {
    /* The caller's part. */
    arena *arena;
    bool size_only;
    int background; /* the level of grey behind alpha, or NO_BACKGROUND */

    size_t file_bytes;
    int64_t width, height;
    uint8_t *pixels;        /* the caller frees it with mem_free(), even after a failure */
    uint8_t *corner;        /* red, green and blue of the top left pixel */
    int64_t x_step, y_step; /* in bytes, and negative where the file is stored mirrored */
} picture;

/* By the file's first bytes. */
bool is_picture(const char *path);
bool picture_read(const char *path, picture *p);

/* For the decoders. */

bool decode_jpeg(const loaded_file *file, picture *p);
bool decode_png(const loaded_file *file, picture *p);
/* Checks the size, and unless that is all that is wanted, allocates rows of pixels. `densest` is
 * the most pixels that one byte of such a file can stand for. */
bool picture_start(picture *p, int64_t width, int64_t height, int pixel_bytes, int64_t densest);
/* `tiff` is EXIF data, less the "Exif" before it. Gives 1, upright, where it does not say. */
int exif_orientation(arena *a, const uint8_t *tiff, size_t size);
void picture_turn(picture *p, int orientation);

#endif
