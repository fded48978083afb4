/* Options: the rows that declare them, and the values that flags, the environment and a
 * configuration file give them. See docs/configuration.md. */
#ifndef FXQ_CLI_OPTIONS_H
#define FXQ_CLI_OPTIONS_H

#include <fxq/settings.h>
#include <jansson.h>
#include <stdbool.h>

typedef struct job job;

typedef enum option_kind {
    SWITCH = FXQ_SETTING_SWITCH,     /* --name or --no-name */
    SCALAR = FXQ_SETTING_SCALAR,     /* --name VALUE */
    LIST = FXQ_SETTING_LIST,         /* --name A,B --name C */
    REPEATED = FXQ_SETTING_REPEATED, /* a list whose items may hold commas */
    KEYED = FXQ_SETTING_KEYED,       /* --name KEY=VALUE, repeatable */
} option_kind;

/* A group is an array of these that ends in {0}. The tag `struct option` belongs to getopt. */
typedef struct {      // NOLINT(clang-analyzer-optin.performance.Padding): rows read in this order
    const char *name; /* without the dashes */
    option_kind kind;
    const char *placeholder, *help;
    const char *fallback; /* the default, where one value can state it */
    const char *choices;  /* separated by ", " */
    double least, most;   /* of a number; equal for any other value */
    double step;          /* 1 for a whole number */
    /* For a path. See outputs.c. */
    bool is_read; /* with choices, a value that holds a dot or a slash is a path instead */
    void (*writes)(job *j, const char *path); /* plans each file that the value stands for */
} option;

#define REAL(low, high) .least = (low), .most = (high)
#define WHOLE(low, high) REAL(low, high), .step = 1

/* In order of precedence. */
typedef enum origin { FROM_FLAG, FROM_ENVIRONMENT, FROM_SECTION, FROM_FILE } origin;

typedef struct option_value {
    const option *row;
    origin origin;
    fxq_setting setting; /* a NULL value restores the default */
} option_value;

typedef struct option_values {
    option_value *at;
    size_t count;
    json_t *places; /* from an option's name, or its name and key, to its first index in `at` */
} option_values;

/* Reading values. An option that the running command lacks counts as not given. */

/* The value, or a list's first. NULL if none was given, or if a switch is off. */
const char *given(const job *j, const char *name);
/* Ignores the environment and the configuration file, which may be shared between commands. For
 * refusing an option that is of no use in this run. */
bool given_as_flag(const job *j, const char *name);
/* The value, else the row's fallback, else 0. */
double real_option(const job *j, const char *name);
int number_option(const job *j, const char *name);
/* What was given, strongest source first and then in the order written. Freed with the job. */
const fxq_setting *option_settings(job *j, const char *name, int *count);
const fxq_setting *group_settings(job *j, const option *group, int *count);
/* Rewrites the library's error about one of those settings, to name it as the user wrote it. */
void blame_option(job *j, const fxq_setting *setting);

/* Gathering them. */

/* Checks the value, and keeps it unless a stronger source has spoken. Call with the strongest
 * source first. The strings must outlive the job. */
void set_option(job *j, const option *row, origin from, fxq_setting setting);
/* Fills the job's paths and values, or sets its error. argv[0] is the command's name. False if
 * there is nothing more to do. */
bool gather_options(job *j, int argc, char **argv);

#endif
