/* What goes to standard error: messages, and a progress bar on a terminal. */
#include "cli.h"

#include <stdarg.h>
#include <unistd.h>

enum { BAR_CELLS = 24, REDRAW_MS = 100 };

static const char *const level_names[] = {
    [LOG_ERROR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"};

void start_log(job *j) {
    const char *wanted = given(j, "log-level");
    const char *terminal = getenv("TERM");
    for (size_t i = 0; wanted && i < COUNT_OF(level_names); i++)
        if (strcmp(wanted, level_names[i]) == 0)
            j->log.level = (log_level)i;
    j->log.has_bar = j->log.level > LOG_ERROR && isatty(STDERR_FILENO) &&
                     !(terminal && strcmp(terminal, "dumb") == 0);
    if (ok(j) && fxq_config_section(j->config, 0))
        note(j, LOG_INFO, "%s: %s%s", given(j, "config"),
             j->section ? "using the section " : "no section names this model",
             j->section ? j->section : "");
    for (size_t i = 0; i < j->options.count; i++) {
        const fxq_setting *s = &j->options.at[i].setting;
        note(j, LOG_DEBUG, "%s%s%s is %s, from %s", s->name, s->key ? " " : "",
             s->key ? s->key : "", s->value ? s->value : "the default", s->source);
    }
}

void erase_progress(job *j) {
    if (j->log.bar_is_drawn)
        fputs("\r\033[K", stderr);
    j->log.bar_is_drawn = false;
}

void note(job *j, log_level level, const char *format, ...) {
    if (level > j->log.level)
        return;
    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    erase_progress(j);
    fprintf(stderr, "fxq: %s: ", level_names[level]);
    print_safely(stderr, message);
    fputc('\n', stderr);
}

static void draw_bar(job *j, int64_t done, int64_t total, double elapsed_ms) {
    char bar[BAR_CELLS + 1] = "";
    for (int i = 0; i < BAR_CELLS; i++)
        bar[i] = (double)i * (double)total < (double)done * BAR_CELLS ? '#' : '.';
    char left[32] = "";
    if (done > 0)
        snprintf(left, sizeof left, ", %.0f s left",
                 elapsed_ms / 1e3 * (double)(total - done) / (double)done);
    fprintf(stderr, "\r%.20s [%s] %lld/%lld%s\033[K", j->log.stage, bar, (long long)done,
            (long long)total, left);
    j->log.bar_is_drawn = true;
}

bool show_progress(void *user, const char *stage, int64_t done, int64_t total) {
    job *j = user;
    job_log *log = &j->log;
    double now = now_ms();
    if (strncmp(stage, log->stage, sizeof log->stage - 1) != 0) {
        snprintf(log->stage, sizeof log->stage, "%s", stage);
        log->stage_started_ms = now;
    }
    if (done >= total) {
        erase_progress(j);
        note(j, LOG_INFO, "%s: %lld done in %.1f s", stage, (long long)done,
             (now - log->stage_started_ms) / 1e3);
        *log->stage = '\0';
    } else if (log->has_bar && (!log->bar_is_drawn || now - log->drawn_ms >= REDRAW_MS)) {
        draw_bar(j, done, total, now - log->stage_started_ms);
        log->drawn_ms = now;
    }
    return true;
}
