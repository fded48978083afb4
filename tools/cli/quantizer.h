/* What quantize and calibrate share. */
#ifndef FXQ_CLI_QUANTIZER_H
#define FXQ_CLI_QUANTIZER_H

#include "cli.h"

extern const option quantizer_options[], calibration_options[];

/* With that group and the calibration options as its settings, which are checked. */
fxq_quantize_options quantize_options(job *j, const option *group);
/* Puts the data's or the model's path before an error of the library's, as fits. */
void blame_quantizing(job *j);

#endif
