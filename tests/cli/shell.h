/* Running the fxq command as a user would. */
#ifndef FXQ_TESTS_CLI_SHELL_H
#define FXQ_TESTS_CLI_SHELL_H

#include "support/support.h"

/* What the last command printed. */
extern const char *out;
extern const char *err;

/* In the command, $FXQ is the tool, and model.onnx, calib.npz and input.npz are at hand. */
int shell(const char *command);
/* It must also print nothing to standard error. */
void succeed(const char *command);
/* A number of the JSON object in `out`. `inner_key`, if any, looks into a list's first item. */
double reported(const char *key, const char *inner_key);

#endif
