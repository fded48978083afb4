#include "io/data/resample.h"

#include "base/arith.h"
#include "base/text/text.h"

#include <math.h>

static double triangle(double x) {
    return x < 1 ? 1 - x : 0;
}

/* Keys' cubic with a = -1/2. */
static double cubic(double x) {
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

const filter *find_filter(fxq_context *ctx, const char *name) {
    static const filter filters[] = {{"bilinear", 1, triangle}, {"bicubic", 2, cubic}};
    return FIND_NAMED(ctx, "interpolation", name, filters);
}

/* The stored pixels that make one resized pixel, along one axis. */
typedef struct taps {
    int64_t first, count;
    float *weights;
} taps;

static bool weigh(arena *a, const filter *f, double centre, double spread, taps *t) {
    t->weights = ARENA_NEW(a, float, t->count);
    double sum = 0;
    for (int64_t k = 0; t->weights && k < t->count; k++) {
        t->weights[k] = (float)f->weight(fabs((double)(t->first + k) + 0.5 - centre) / spread);
        sum += t->weights[k];
    }
    for (int64_t k = 0; t->weights && k < t->count; k++)
        t->weights[k] = (float)(t->weights[k] / sum);
    return t->weights != NULL;
}

static taps *taps_along(arena *a, const filter *f, int64_t stored, int64_t resized,
                        int64_t window) {
    taps *all = ARENA_NEW(a, taps, window);
    double scale = (double)stored / (double)resized;
    double spread = fmax(scale, 1);
    /* Halves round as in torchvision's centre crop. */
    int64_t offset =
        resized < window ? (resized - window) / 2 : llrint((double)(resized - window) / 2);
    for (int64_t i = max64(0, -offset); all && i < window && i + offset < resized; i++) {
        double centre = ((double)(i + offset) + 0.5) * scale;
        all[i].first = max64(0, (int64_t)(centre - f->radius * spread + 0.5));
        all[i].count = min64(stored, (int64_t)(centre + f->radius * spread + 0.5)) - all[i].first;
        if (!weigh(a, f, centre, spread, &all[i]))
            return NULL;
    }
    return all;
}

/* A cubic overshoots at edges. */
static float clipped(float level) {
    return level < 0 ? 0 : level > 255 ? 255 : level;
}

static void resample_row(const picture *p, int64_t y, const taps *columns, int64_t width,
                         float *to) {
    for (const taps *t = columns; t < columns + width; t++, to += 3) {
        float sum[3] = {0};
        for (int64_t k = 0; k < t->count; k++) {
            const uint8_t *pixel = p->corner + (y * p->y_step + (t->first + k) * p->x_step);
            for (int c = 0; c < 3; c++)
                sum[c] += t->weights[k] * (float)pixel[c];
        }
        for (int c = 0; c < 3; c++)
            to[c] = clipped(sum[c]);
    }
}

float *resample(const picture *p, const filter *f, extent resized, extent window) {
    int64_t length = 3 * window.width;
    const taps *columns = taps_along(p->arena, f, p->width, resized.width, window.width);
    const taps *rows = taps_along(p->arena, f, p->height, resized.height, window.height);
    float *result = ARENA_NEW(p->arena, float, length *window.height);
    float *line = ARENA_NEW(p->arena, float, length);
    if (!columns || !rows || !result || !line)
        return NULL;
    /* Each stored row is resized once, and added to the rows of the window that it reaches. */
    for (int64_t y = 0, top = 0; y < p->height; y++) {
        while (top < window.height && rows[top].first + rows[top].count <= y)
            top++;
        for (int64_t i = top; i < window.height && rows[i].count && rows[i].first <= y; i++) {
            if (i == top)
                resample_row(p, y, columns, window.width, line);
            float weight = rows[i].weights[y - rows[i].first];
            for (int64_t x = 0; x < length; x++)
                result[i * length + x] += weight * line[x];
        }
    }
    for (int64_t i = 0; i < length * window.height; i++)
        result[i] = clipped(result[i]);
    return result;
}
