#include "quantizer.h"

enum { MOST_SETTINGS = 128, CHOICES_BYTES = 256 };

option quantize_settings[MOST_SETTINGS + 1], calibrate_settings[MOST_SETTINGS + 1];

/* Writes "a, b, c" into `list`, which starts empty and has CHOICES_BYTES. */
static const char *joined_choices(const fxq_setting_def *def, char *list) {
    for (int i = 0; def->choice(i); i++) {
        size_t length = strlen(list);
        snprintf(list + length, CHOICES_BYTES - length, "%s%s", i ? ", " : "", def->choice(i));
    }
    return list;
}

void adopt_settings(void) {
    static char choices[MOST_SETTINGS][CHOICES_BYTES];
    option *for_quantize = quantize_settings;
    option *for_calibrate = calibrate_settings;
    const fxq_setting_def *def = NULL;
    for (int i = 0; i < MOST_SETTINGS && (def = fxq_quantize_setting(i)); i++) {
        option row = {def->name,
                      (option_kind)def->kind,
                      def->placeholder,
                      def->help,
                      def->fallback,
                      def->choice ? joined_choices(def, choices[i]) : NULL,
                      REAL(def->least, def->most),
                      .step = def->flags & FXQ_SETTING_WHOLE ? 1 : 0,
                      .is_read = def->flags & FXQ_SETTING_MAY_BE_FILE};
        if (def->flags & FXQ_SETTING_FOR_QUANTIZE)
            *for_quantize++ = row;
        if (def->flags & FXQ_SETTING_FOR_CALIBRATE)
            *for_calibrate++ = row;
    }
}

bool needs_no_samples(const job *j) {
    const fxq_setting_def *def = NULL;
    for (int i = 0; (def = fxq_quantize_setting(i)); i++)
        if (def->flags & FXQ_SETTING_NEEDS_NO_SAMPLES && given(j, def->name))
            return true;
    return false;
}

/* False if the error is not about a setting. */
static bool blame_setting(job *j, const fxq_quantize_options *options) {
    int64_t index = 0;
    if (fxq_error_cause(j->ctx, &index) != FXQ_CAUSE_SETTING)
        return false;
    if (index >= 0 && index < options->setting_count)
        blame_option(j, &options->settings[index]);
    return true;
}

fxq_quantize_options quantize_options(job *j, const option *group) {
    fxq_quantize_options options = {sizeof options, .isa = given(j, "isa"),
                                    .threads = number_option(j, "threads"), .user = j};
    options.settings = group_settings(j, group, &options.setting_count);
    if (ok(j) && given(j, "target") && fxq_target_load(j->ctx, given(j, "target")) != FXQ_OK)
        j->misused = fxq_error_status(j->ctx) == FXQ_ERROR_INVALID;
    if (ok(j) && fxq_quantize_check(j->ctx, &options) != FXQ_OK) {
        j->misused = true;
        blame_setting(j, &options);
    }
    return options;
}

void blame_quantizing(job *j, const fxq_quantize_options *options) {
    bool is_in_data = fxq_error_cause(j->ctx, NULL) == FXQ_CAUSE_SAMPLE && given(j, "calib");
    if (!blame_setting(j, options))
        blame_file(j, true, is_in_data ? given(j, "calib") : j->model_path);
}
