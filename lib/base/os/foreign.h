/* Telling what a file is, for the message when it is not what was wanted. Both functions give a
 * phrase that follows "the file is", or NULL. */
#ifndef FXQ_BASE_OS_FOREIGN_H
#define FXQ_BASE_OS_FOREIGN_H

#include "base/os/input.h"

/* A stand-in for a file that version control has not fetched. */
const char *pointer_kind(const input_file *file);
/* A guess from a few bytes, which can be wrong for a format that starts with no mark of its own. */
const char *foreign_kind(const input_file *file);

#endif
