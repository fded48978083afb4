/* The words of a target's YAML file, which its reader and its writer share. */
#ifndef FXQ_IO_TARGET_WORDS_H
#define FXQ_IO_TARGET_WORDS_H

#include <fxq/target.h>

/* Each table ends with a NULL name. Of two words for one value, the first is written. */
typedef struct target_word {
    const char *name;
    unsigned value;
} target_word;

extern const target_word class_words[], granularity_words[], bias_words[];
/* These are keys, whose value is true or false. */
extern const target_word codes_flag_words[], op_flag_words[], target_flag_words[];

/* NULL if there is none. Case does not matter, and '_' is '-'. */
const target_word *word_named(const target_word *words, const char *name);
const char *word_for(const target_word *words, unsigned value);

typedef struct example_target {
    const char *name, *yaml;
} example_target;

/* The files of examples/targets, from embed.sh. */
extern const example_target example_targets[];

#endif
