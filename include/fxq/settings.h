/* The quantizer's settings as data, from which a front end can make its flags, keys and help. */
#ifndef FXQ_SETTINGS_H
#define FXQ_SETTINGS_H

#include <fxq/context.h>

FXQ_BEGIN_DECLS

typedef enum fxq_setting_kind {
    FXQ_SETTING_SWITCH,   /* "true" or "false" */
    FXQ_SETTING_SCALAR,   /* one value */
    FXQ_SETTING_LIST,     /* an fxq_setting for each item, none of which holds a comma */
    FXQ_SETTING_REPEATED, /* the same, but an item may hold commas */
    FXQ_SETTING_KEYED,    /* an fxq_setting for each key */
} fxq_setting_kind;

typedef enum fxq_setting_flag {
    FXQ_SETTING_FOR_QUANTIZE = 1,  /* `fxq quantize` offers it */
    FXQ_SETTING_FOR_CALIBRATE = 2, /* `fxq calibrate` offers it */
    FXQ_SETTING_FOR_PASSES = 4, /* it is an option of `prepare` and the quantizer's other passes */
    FXQ_SETTING_NEEDS_NO_SAMPLES = 8, /* with it, fxq_quantize() works without samples */
    FXQ_SETTING_WHOLE = 16,           /* its value is a whole number */
    FXQ_SETTING_MAY_BE_FILE = 32, /* besides its choices, it takes a path: see fxq_target_load() */
} fxq_setting_flag;

typedef struct fxq_setting_def {
    size_t size;
    const char *name;
    fxq_setting_kind kind;
    unsigned flags;
    const char *placeholder; /* stands for the value in help, as "NAME" does; NULL for a switch */
    const char *help;
    const char *fallback; /* the default, or NULL if that is off or depends on other settings */
    /* Gives the built-in values, and NULL past the last. NULL itself if there is no such list. */
    const char *(*choice)(int index);
    double least, most; /* a number's range; both are 0 for any other value */
} fxq_setting_def;

/* Each setting that fxq_quantize_options takes; NULL past the last. */
FXQ_API const fxq_setting_def *fxq_quantize_setting(int index);

/* For a message about a mistyped name: the one of `names`, which ends in NULL, that is fewest edits
 * from it. NULL if they are all empty, or there are none. */
FXQ_API const char *fxq_nearest_name(const char *typed, const char *const *names);

FXQ_END_DECLS
#endif
