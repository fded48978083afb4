/* Making an array into what an input takes, where there is no doubt about what it means. */
#ifndef FXQ_IO_DATA_ARRAY_FIT_H
#define FXQ_IO_DATA_ARRAY_FIT_H

#include "io/data/input_codes.h"

typedef struct array_fit {
    bool moves_channels; /* the array has them at the other end of each image than the input */
    bool is_pixels;      /* u8 levels, which become floats as those of an image do */
    int channel_axis;    /* in the input, if either of those needs one; otherwise -1 */
    input_codes codes;   /* if the values are to be rounded to the input's codes */
} array_fit;

/* Gives the array's type as the input will see it, without data. An array that cannot be made to
 * fit keeps its own shape, for binding to refuse. */
fxq_tensor fit_array(const data_set *set, int input, const fxq_tensor *stored, array_fit *fit);

/* `from` has the stored elements of one call, and their dtype. */
void convert_array(const data_set *set, const array_fit *fit, const fxq_tensor *to,
                   const fxq_tensor *from);

#endif
