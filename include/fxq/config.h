/* libfxq-io: settings and targets in YAML files. See docs/configuration.md and docs/targets.md. */
#ifndef FXQ_CONFIG_H
#define FXQ_CONFIG_H

#include <fxq/context.h>

FXQ_BEGIN_DECLS

typedef struct fxq_config fxq_config;

/* Reads a mapping from option names to values, in which `models` holds such a mapping for each of
 * any number of models. A key that is not among `names`, which ends in NULL, is an error. The
 * result is for fxq_config_free(). */
FXQ_API fxq_config *fxq_config_load(fxq_context *ctx, const char *path, const char *const *names);
FXQ_API void fxq_config_free(fxq_config *config);

/* The names under `models`; NULL past the last. */
FXQ_API const char *fxq_config_section(const fxq_config *config, int index);
/* The settings of one section, or with NULL those outside any, in the order written. A null or an
 * empty collection is a setting whose value is NULL. They are borrowed from the configuration. */
FXQ_API const fxq_setting *fxq_config_settings(const fxq_config *config, const char *section_name,
                                               int *count);

/* YAML that reads back as these settings, with each source in a comment. Give the text to
 * fxq_text_free(). */
FXQ_API char *fxq_config_text(fxq_context *ctx, const fxq_setting *settings, int count);
FXQ_API fxq_status fxq_config_save(fxq_context *ctx, const char *path, const fxq_setting *settings,
                                   int count);

/* Makes `name` a valid value of the setting "target". If it holds a dot or a slash, this reads that
 * file and registers it under `name`; the examples' names, such as "16x8.yaml", work where no such
 * file exists. Any other name needs nothing, and is left alone. */
FXQ_API fxq_status fxq_target_load(fxq_context *ctx, const char *name);
/* Registers a target from the text of such a file. */
FXQ_API fxq_status fxq_target_parse(fxq_context *ctx, const char *name, const char *yaml);
/* YAML that reads back as that built-in or registered target. Give it to fxq_text_free(). */
FXQ_API char *fxq_target_text(fxq_context *ctx, const char *name);

FXQ_END_DECLS
#endif
