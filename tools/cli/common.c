/* What the subcommands share. */
#include "cli.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <strings.h>
#include <time.h>

__attribute__((format(printf, 2, 0))) static void set_error(job *j, const char *format,
                                                            va_list args) {
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, args);
    fxq_error_set(j->ctx, FXQ_ERROR_INVALID, message);
}

void fail(job *j, const char *format, ...) {
    va_list args;
    va_start(args, format);
    set_error(j, format, args);
    va_end(args);
}

void misuse(job *j, const char *format, ...) {
    j->misused = j->misused || ok(j);
    va_list args;
    va_start(args, format);
    set_error(j, format, args);
    va_end(args);
}

void blame_file(job *j, bool was_ok, const char *path) {
    if (!was_ok || ok(j))
        return;
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", fxq_error_message(j->ctx));
    fxq_error_clear(j->ctx);
    fail(j, "%s: %s", path, message);
}

void *room_for_one_more(void *items, size_t count, size_t size) {
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? realloc(items, (count ? 2 * count : 1) * size) : items;
}

void *allocate(job *j, size_t count, size_t size) {
    void **blocks = ok(j) ? room_for_one_more(j->blocks, j->block_count, sizeof *blocks) : NULL;
    void *block = blocks ? calloc(count ? count : 1, size) : NULL;
    if (blocks) {
        j->blocks = blocks;
        blocks[j->block_count++] = block;
    }
    if (!block)
        fail(j, "out of memory");
    return block;
}

const char *formatted(job *j, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *string = allocate(j, size, 1);
    va_start(args, format);
    vsnprintf(string, string ? size : 0, format, args);
    va_end(args);
    return string ? string : "";
}

void check_stdout(const job *j) {
    if (!ferror(stdout))
        return;
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "cannot write to standard output: %s", strerror(errno));
    fxq_error_set(j->ctx, FXQ_ERROR_IO, message);
}

void print_safely(FILE *stream, const char *string) {
    for (const unsigned char *c = (const unsigned char *)string; *c; c++)
        fputc((*c < ' ' && *c != '\n') || *c == 0x7f ? '?' : *c, stream);
}

void say(const job *j, const char *format, ...) {
    if (given(j, "json") || !ok(j))
        return;
    char line[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    print_safely(stdout, line);
}

void print_report(const job *j) {
    json_dumpf(j->report, stdout,
               JSON_INDENT(2) | JSON_REAL_PRECISION(j->has_exact_reals ? 17 : 9));
    putchar('\n');
}

/* JSON holds only UTF-8. */
json_t *json_name(const char *name) {
    json_t *string = json_string(name);
    char *ascii = string ? NULL : strdup(name);
    for (char *c = ascii; c && *c; c++)
        if (*c & 0x80)
            *c = '?';
    string = ascii ? json_string(ascii) : string;
    free(ascii);
    return string;
}

json_t *json_decibels(double db) {
    enum { EXACT_DB = 999 };
    return isnan(db) ? json_null() : json_real(fmax(fmin(db, EXACT_DB), -EXACT_DB));
}

bool starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

double now_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e3 + (double)t.tv_nsec / 1e6;
}

fxq_compile_options compile_options_of(const job *j) {
    return (fxq_compile_options){sizeof(fxq_compile_options),
                                 given(j, "backend"),
                                 given(j, "isa"),
                                 number_option(j, "min-region"),
                                 number_option(j, "look-ahead-depth"),
                                 number_option(j, "look-ahead-limit"),
                                 given(j, "scheduler")};
}

fxq_program *compile(job *j, const fxq_graph *graph) {
    bool was_ok = ok(j);
    fxq_compile_options options = compile_options_of(j);
    fxq_program *program = fxq_compile(graph, &options);
    blame_file(j, was_ok, j->model_path);
    return program;
}

void report_tensor(job *j, const char *label, const char *list, const char *name,
                   const fxq_tensor *type) {
    char *text = fxq_type_text(j->model, type);
    if (!text)
        return;
    say(j, "%-15s%s  %s\n", label, name, text);
    if (!json_object_get(j->report, list))
        json_object_set_new(j->report, list, json_array());
    json_array_append_new(json_object_get(j->report, list),
                          json_pack("{so so}", "name", json_name(name), "type", json_name(text)));
    fxq_text_free(j->ctx, text);
}

const char *scaled(job *j, int64_t amount, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t prefix = 0;
    double value = (double)amount;
    for (; value >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        value /= 1000;
    return formatted(j, "%.3g%s%s%s", value, prefix || *unit ? " " : "", prefixes[prefix], unit);
}

void report_cost(job *j, const fxq_cost *cost, bool counted) {
    json_object_set_new(j->report, "weight_bytes", json_integer(cost->constant_bytes));
    if (!counted) {
        json_object_update_new(j->report, json_pack("{sn sn}", "macs", "int8_macs"));
        return;
    }
    say(j, "%-15s%s, %.1f%% of them in int8\n", "multiply-adds", scaled(j, cost->macs, ""),
        cost->macs ? 100 * (double)cost->int8_macs / (double)cost->macs : 0);
    json_object_update_new(j->report, json_pack("{sI sI}", "macs", (json_int_t)cost->macs,
                                                "int8_macs", (json_int_t)cost->int8_macs));
}
