/* Writing small PNG and JPEG files. */
#ifndef FXQ_TESTS_IO_IMAGE_FILES_H
#define FXQ_TESTS_IO_IMAGE_FILES_H

#include "support/support.h"

#include <jpeglib.h>
#include <png.h>

typedef struct image {
    int width, height, type, depth; /* `type` is libpng's or libjpeg's */
    const void *rows;
    uint8_t orientation;
    bool interlaced, arithmetic, has_late_exif;
} image;

void write_png(const char *path, image im);
/* Every pixel is the first of `rows`, and `depth` is its number of components. */
void write_flat_jpeg(const char *path, image im);

#endif
