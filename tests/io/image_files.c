#include "io/image_files.h"

/* Big-endian TIFF with one tag, the orientation. */
#define EXIF(orientation)                                                                         \
    {                                                                                             \
        'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 1, 18, 0, 3, 0, 0, 0, 1, 0, (orientation), 0, 0, 0, 0, \
            0, 0                                                                                  \
    }

void write_png(const char *path, image im) {
    FILE *file = fopen(path, "wb");
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, (unsigned)im.width, (unsigned)im.height, im.depth, im.type,
                 im.interlaced, 0, 0);
    if (im.type == PNG_COLOR_TYPE_PALETTE) {
        png_set_PLTE(png, info, (png_color[]){{1, 2, 3}, {4, 5, 6}}, 2);
        png_set_tRNS(png, info, (uint8_t[]){0}, 1, NULL);
    }
    uint8_t exif[] = EXIF(im.orientation);
    if (im.orientation && !im.has_late_exif)
        png_set_eXIf_1(png, info, sizeof exif, exif);
    png_write_info(png, info);
    int passes = png_set_interlace_handling(png);
    for (int row = 0; row < passes * im.height; row++)
        png_write_row(png, (const uint8_t *)im.rows +
                               (size_t)(row % im.height) * png_get_rowbytes(png, info));
    if (im.has_late_exif)
        png_write_chunk(png, (const uint8_t *)"eXIf", exif, sizeof exif);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    fclose(file);
}

void write_flat_jpeg(const char *path, image im) {
    FILE *file = fopen(path, "wb");
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = (unsigned)im.width;
    jpeg.image_height = (unsigned)im.height;
    jpeg.input_components = im.depth;
    jpeg.in_color_space = (J_COLOR_SPACE)im.type;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 100, TRUE);
    jpeg.arith_code = im.arithmetic;
    if (im.interlaced)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    const struct {
        char name[6];
        uint8_t tiff[26];
    } marker = {"Exif", EXIF(im.orientation)};
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, (const uint8_t *)&marker, sizeof marker);
    uint8_t *row = ARENA_NEW(scratch, uint8_t, im.width * im.depth);
    for (int i = 0; i < im.width * im.depth; i++)
        row[i] = ((const uint8_t *)im.rows)[i % im.depth];
    for (int y = 0; y < im.height; y++)
        jpeg_write_scanlines(&jpeg, &row, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
}
