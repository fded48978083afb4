/* The targets for what is not a model, and what their seeds share with them. */
#ifndef FXQ_TESTS_FUZZ_DATA_H
#define FXQ_TESTS_FUZZ_DATA_H

#include "fuzz/fuzz.h"

/* samples.c */

void fuzz_arrays(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_image(fxq_context *context, const uint8_t *bytes, size_t size);
fuzz_mutator mutate_npy, mutate_npz, mutate_image;

/* settings.c */

void fuzz_yaml(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_rules(fxq_context *context, const uint8_t *bytes, size_t size);
void fuzz_target_file(fxq_context *context, const uint8_t *bytes, size_t size);
fuzz_mutator mutate_yaml, mutate_target_file, mutate_rules;

/* statistics.c */

void fuzz_statistics(fxq_context *context, const uint8_t *bytes, size_t size);
fuzz_mutator mutate_statistics;

/* The model whose statistics they are. This also registers the observer that one setting names. */
fxq_graph *statistics_model(fxq_context *context);
/* Ways to quantize it, each of which uses another part of the statistics. */
enum { STATISTICS_WAYS = 16 };
fxq_quantize_options statistics_way(size_t index);

/* data_seeds.c */

void seed_npy(void);
void seed_npz(void);
void seed_image(void);
void seed_yaml(void);
void seed_target_files(void);
void seed_rules(void);
void seed_statistics(void);

#endif
