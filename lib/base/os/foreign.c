#include "base/os/foreign.h"

#include <string.h>
#include <strings.h>

typedef struct signature {
    size_t offset, length;
    const char *bytes, *kind;
} signature;

#define AT(offset, bytes) (offset), sizeof(bytes) - 1, (bytes)
#define NO_GRAPH ", which holds tensors but no graph"

static const signature pointers[] = {
    {AT(0, "version https://git-lfs.github.com/spec/"),
     "a Git LFS pointer; `git lfs pull` fetches the real one"},
    {AT(0, "/annex/objects/"), "a git-annex pointer; `git annex get` fetches the real one"},
};

static const signature others[] = {
    /* A 64-bit length that is below 2^32, and then that much JSON. */
    {AT(4, "\0\0\0\0{"), "a safetensors file" NO_GRAPH},
    {AT(0, "GGUF"), "a GGUF file" NO_GRAPH},
    {AT(4, "TFL3"), "a TensorFlow Lite model"},
    {AT(4, "ORTM"), "a model in ONNX Runtime's own format, ORT"},
    {AT(4, "ET12"), "an ExecuTorch program"},
    {AT(0, "\x89HDF"), "an HDF5 file, such as Keras writes"},
    {AT(0, "\x80\x02\x8a\x0a"), "a pickle from torch.save()" NO_GRAPH},
    {AT(0, "\x80\x02"), "a Python pickle"},
    {AT(0, "\x80\x03"), "a Python pickle"},
    {AT(0, "\x80\x04"), "a Python pickle"},
    {AT(0, "\x80\x05"), "a Python pickle"},
    {AT(0, "PAR1"), "a Parquet table"},
    {AT(0, "\x89"
           "FXQSTA"),
     "statistics from `fxq calibrate`"},
    {AT(0, "\x89"
           "FXQ"),
     "a .fxq model"},
    {AT(0, "\x93NUMPY"), "an .npy array"},
    {AT(0, "\x89PNG"), "a PNG image"},
    {AT(0, "\xff\xd8\xff"), "a JPEG image"},
    {AT(0, "GIF8"), "a GIF image"},
    {AT(0, "II*\0"), "a TIFF image"},
    {AT(0, "MM\0*"), "a TIFF image"},
    {AT(8, "WEBP"), "a WebP image"},
    {AT(4, "ftypheic"), "a HEIC image"},
    {AT(4, "ftypavif"), "an AVIF image"},
    {AT(8, "WAVE"), "WAV audio"},
    {AT(0, "\x1f\x8b"), "compressed with gzip; unpack it"},
    {AT(0, "BZh"), "compressed with bzip2; unpack it"},
    {AT(0, "\xfd"
           "7zXZ"),
     "compressed with xz; unpack it"},
    {AT(0, "\x28\xb5\x2f\xfd"), "compressed with zstd; unpack it"},
    {AT(257, "ustar"), "a tar archive; unpack it"},
    {AT(0, "\xff\xfe"), "UTF-16 text; save it as UTF-8"},
    {AT(0, "\xfe\xff"), "UTF-16 text; save it as UTF-8"},
    {AT(0, "{"), "JSON text"},
};

static const char *match(const input_file *file, const signature *table, size_t count) {
    for (const signature *s = table; s < table + count; s++)
        if (memcmp(file->start + s->offset, s->bytes, s->length) == 0)
            return s->kind;
    return NULL;
}

const char *pointer_kind(const input_file *file) {
    return match(file, pointers, COUNT_OF(pointers));
}

const char *foreign_kind(const input_file *file) {
    const char *start = (const char *)file->start;
    size_t blanks = 0;
    while (blanks < sizeof file->start / 2 && start[blanks] && strchr(" \t\r\n", start[blanks]))
        blanks++;
    static const char *const pages[] = {"<!doctype html", "<html"};
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        if (strncasecmp(start + blanks, pages[i], strlen(pages[i])) == 0)
            return "an HTML page, as a download from the wrong address is";
    return match(file, others, COUNT_OF(others));
}
