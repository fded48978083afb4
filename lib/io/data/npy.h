/* The header of NumPy's .npy format. */
#ifndef FXQ_IO_DATA_NPY_H
#define FXQ_IO_DATA_NPY_H

#include "base/tensor.h"

#define NPY_MAGIC "\x93NUMPY"

enum {
    NPY_MAGIC_BYTES = 6,
    NPY_PREFIX_BYTES = 12,  /* enough to tell the header's length in any version */
    NPY_HEADER_BYTES = 320, /* enough for any header that fxq writes */
};

typedef struct npy_header {
    fxq_tensor type;
    bool big_endian, column_major;
} npy_header;

/* The length of the whole header, prefix included; 0 with an error if this is no .npy file. */
size_t npy_header_length(fxq_context *ctx, const uint8_t prefix[NPY_PREFIX_BYTES]);
/* `rest` is what follows the prefix, with a NUL added. */
bool npy_parse(fxq_context *ctx, const char *rest, npy_header *header);
/* Gives the header's length. */
size_t npy_format(char header[NPY_HEADER_BYTES], const fxq_tensor *type);

#endif
