/* Makers of valid inputs. They run within a test, and write files into the working directory. */
#ifndef FXQ_TESTS_SEEDS_H
#define FXQ_TESTS_SEEDS_H

#include "fuzz/fuzz.h"
#include "support/support.h"

/* Fills the working directory with the target's seeds. */
void make_seeds(const char *target);
/* For a maker with many sources: true of each in a long run, and of a few in the quick test. */
bool takes_next_source(void);
/* A file name that has not been given before. */
const char *seed_name(const char *extension);
/* The files that match the pattern, with NULL at the end. */
const char **files_like(const char *pattern);

void seed_onnx(void);
void seed_pt2(void);
void seed_subclass(void);
void seed_native(void);
void seed_text(void);
void seed_xml(void);

#endif
