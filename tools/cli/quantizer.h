/* What quantize and calibrate share: the library's settings, as options. */
#ifndef FXQ_CLI_QUANTIZER_H
#define FXQ_CLI_QUANTIZER_H

#include "cli.h"

/* The groups of the two commands. They are empty until adopt_settings() has run. */
extern option quantize_settings[], calibrate_settings[];

/* Makes an option of each of the library's settings. Call it once, before any option is used. */
void adopt_settings(void);
/* Whether a setting such as --dynamic was given. */
bool needs_no_samples(const job *j);
/* The library's options, with the values given for `group` as their settings, which are checked. */
fxq_quantize_options quantize_options(job *j, const option *group);
/* Puts what caused an error of the library's before it: an option, the data's path or the model's.
 */
void blame_quantizing(job *j, const fxq_quantize_options *options);

#endif
