/* Calls a model that was emitted as model.c, for the tests and the benchmark. Each call's inputs
 * come from standard input, and its outputs go to standard output. The exit status is
 * model_run()'s.
 *
 * usage: driver CALLS REPEATS INPUT_BYTES... / OUTPUT_BYTES...
 *
 * State has 0 bytes. With REPEATS, the last call is then timed, and its median goes to standard
 * error in milliseconds. Each buffer is an allocation of its exact size, for the sanitizers. */
#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_BUFFERS = 256, MOST_REPEATS = 10000, BROKEN = 99 };

/* The lint sees this file without a model. */
#if __has_include("model.h")
#include "model.h"
#else
#define MODEL_ARENA_BYTES 64
int model_run(void *arena, const void *const *inputs, void *const *outputs);
#endif

static void *buffers[MOST_BUFFERS];
static size_t sizes[MOST_BUFFERS];
static void *arena;

static double now_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e3 + (double)t.tv_nsec / 1e6;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_calls(long repeats, int inputs) {
    static double times[MOST_REPEATS];
    for (long i = 0; i < repeats; i++) {
        const double start = now_ms();
        model_run(arena, (const void *const *)buffers, buffers + inputs);
        times[i] = now_ms() - start;
    }
    qsort(times, (size_t)repeats, sizeof *times, by_value);
    fprintf(stderr, "%f\n", times[repeats / 2]);
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > MOST_BUFFERS || posix_memalign(&arena, 64, MODEL_ARENA_BYTES) != 0)
        return BROKEN;
    memset(arena, 0xa5, MODEL_ARENA_BYTES);
#if defined(MODEL_STATE_BYTES)
    model_reset(arena);
#endif
    int count = 0;
    int inputs = 0;
    for (int i = 3; i < argc; i++) {
        if (*argv[i] == '/') {
            inputs = count;
            continue;
        }
        sizes[count] = strtoul(argv[i], NULL, 10);
        buffers[count] = sizes[count] ? malloc(sizes[count]) : NULL;
        count++;
    }
    for (long call = strtol(argv[1], NULL, 10); call > 0; call--) {
        for (int i = 0; i < inputs; i++)
            if (sizes[i] && fread(buffers[i], sizes[i], 1, stdin) != 1)
                return BROKEN;
        const int status = model_run(arena, (const void *const *)buffers, buffers + inputs);
        if (status != 0)
            return status;
        for (int i = inputs; i < count; i++)
            if (sizes[i] && fwrite(buffers[i], sizes[i], 1, stdout) != 1)
                return BROKEN;
    }
    const long repeats = strtol(argv[2], NULL, 10);
    if (repeats > 0 && repeats <= MOST_REPEATS)
        time_calls(repeats, inputs);
    return 0;
}
