#ifndef FXQ_CLI_VECTORS_H
#define FXQ_CLI_VECTORS_H

#include "cli.h"

/* Writes the test vectors of each call in the data to the folder of --vectors. */
void save_vectors(job *j);

#endif
