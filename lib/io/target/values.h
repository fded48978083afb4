/* Single values of a target's YAML file. A mistake is an error with its line and its key, and gives
 * zero or NULL. */
#ifndef FXQ_IO_TARGET_VALUES_H
#define FXQ_IO_TARGET_VALUES_H

#include "io/data/yaml_file.h"
#include "io/target/words.h"

const char *value_text(yaml_file *file, const yaml_pair *pair);
unsigned value_word(yaml_file *file, const yaml_pair *pair, const target_word *words);
bool value_switch(yaml_file *file, const yaml_pair *pair);
/* Also as in "1/128" or "2^-7". */
float value_real(yaml_file *file, const yaml_pair *pair);
int32_t value_integer(yaml_file *file, const yaml_pair *pair);

/* A list's items, or a value that is no list as its one item, each with the pair's key. A null has
 * none. */
yaml_pairs value_items(yaml_file *file, const yaml_pair *pair);
/* The same for names, of which an item may hold several between commas. */
typedef VEC(fxq_setting) setting_list;
void value_names(yaml_file *file, const yaml_pair *pair, setting_list *names);

/* A name in lower case, with underscores for dashes, as ops are spelled. */
const char *op_spelling(arena *a, const char *name);

#endif
