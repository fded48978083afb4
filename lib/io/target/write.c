/* A target as the YAML that reads back as the same one. */
#include "base/os/float_mode.h"
#include "base/text/text.h"
#include "io/target/words.h"

#include <fxq/config.h>
#include <math.h>
#include <string.h>

static void add_real(text *t, float value) {
    int exponent = 0;
    if (frexpf(value, &exponent) == 0.5F && exponent < 0)
        text_format(t, "2^%d", exponent - 1);
    else
        text_add_real(t, value, true);
}

/* Each flag that is set, between `before` and `after`. */
static void add_flags(text *t, const target_word *words, unsigned flags, const char *before,
                      const char *after) {
    for (; words->name; words++)
        if (flags & words->value)
            text_format(t, "%s%s: true%s", before, words->name, after);
}

static void add_codes(text *t, const char *key, const fxq_target_codes *c) {
    if (c->dtype == FXQ_F32)
        return;
    text_format(t, "\n%s:\n  type: %s\n", key, fxq_dtype_name(c->dtype));
    if (c->qmin || c->qmax)
        text_format(t, "  range: [%d, %d]\n", c->qmin, c->qmax);
    text_format(t, "  per: %s\n", word_for(granularity_words, c->per));
    add_flags(t, codes_flag_words, c->flags, "  ", "\n");
    if (c->least_scale != 0) {
        text_add(t, "  least-scale: ");
        add_real(t, c->least_scale);
        text_add(t, "\n");
    }
}

static void add_row(text *t, const fxq_target_op *row) {
    bool fuses = row->fuses && row->fuses[strspn(row->fuses, ", ")];
    bool is_plain = !row->when && !fuses && !row->flags && row->op_class != FXQ_CLASS_FIXED;
    text_format(t, "%s%s", is_plain ? "" : "{class: ", word_for(class_words, row->op_class));
    if (row->when)
        text_format(t, ", when: %s", row->when);
    const char *before = ", fuses: [";
    for (const char *at = row->fuses; fuses && *(at += strspn(at, ", ")); before = ", ") {
        text_format(t, "%s%.*s", before, (int)strcspn(at, ", "), at);
        at += strcspn(at, ", ");
    }
    text_add(t, fuses ? "]" : "");
    add_flags(t, op_flag_words, row->flags, ", ", "");
    if (row->op_class == FXQ_CLASS_FIXED) {
        text_add(t, ", scale: ");
        add_real(t, row->scale);
        text_format(t, ", zero-point: %d", row->zero_point);
    }
    text_add(t, is_plain ? "\n" : "}\n");
}

/* Writes an op's rows where its first one is. */
static void add_rows_of(text *t, const fxq_target_def *def, int first) {
    const char *op = def->ops[first].op;
    int count = 0;
    for (int i = 0; i < def->op_count; i++) {
        count += strcmp(def->ops[i].op, op) == 0;
        if (count && i < first)
            return;
    }
    text_format(t, "  %s:%s", op, count > 1 ? "\n" : " ");
    for (int i = first; i < def->op_count; i++) {
        if (strcmp(def->ops[i].op, op) == 0) {
            text_add(t, count > 1 ? "    - " : "");
            add_row(t, &def->ops[i]);
        }
    }
}

static void add_settings(text *t, const fxq_target_def *def) {
    size_t count = (size_t)def->setting_count;
    fxq_setting *bare = count ? mem_alloc(t->ctx, count, sizeof *bare) : NULL;
    for (size_t i = 0; bare && i < count; i++)
        bare[i] =
            (fxq_setting){def->settings[i].name, def->settings[i].value, def->settings[i].key};
    char *lines = bare ? fxq_config_text(t->ctx, bare, def->setting_count) : NULL;
    text_add(t, lines ? "\nsettings:\n" : "");
    for (const char *at = lines; at && *at; at += strcspn(at, "\n") + 1)
        text_format(t, "  %.*s\n", (int)strcspn(at, "\n"), at);
    mem_free(t->ctx, lines);
    mem_free(t->ctx, bare);
}

char *fxq_target_text(fxq_context *ctx, const char *name) {
    IN_DEFAULT_FLOAT_MODE;
    const fxq_target_def *def = fxq_find_target(ctx, name);
    if (!def)
        return NULL;
    text t = {.ctx = ctx};
    text_add(&t, "# A target for fxq. docs/targets.md describes every key.\n");
    add_codes(&t, "activations", &def->activations);
    add_codes(&t, "dynamic-activations", &def->dynamic_activations);
    add_codes(&t, "weights", &def->weights);
    text_format(&t, "\nbias: %s\nrequantize: %s\nforbid: [",
                word_for(bias_words, def->arithmetic.bias),
                def->arithmetic.requantize ? def->arithmetic.requantize : "float");
    for (int i = 0; i < def->forbidden_count; i++)
        text_format(&t, "%s%s", i ? ", " : "", def->forbidden[i].value);
    text_add(&t, "]\n");
    if (def->blocks.least)
        text_format(&t, "blocks: {least: %d, most: %d%s}\n", def->blocks.least, def->blocks.most,
                    def->blocks.are_powers_of_two ? ", powers-of-two: true" : "");
    add_flags(&t, target_flag_words, def->flags, "", "\n");
    text_add(&t, "\nops:\n");
    for (int i = 0; i < def->op_count; i++)
        add_rows_of(&t, def, i);
    add_settings(&t, def);
    return text_finish(&t);
}
