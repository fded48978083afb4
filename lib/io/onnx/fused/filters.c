/* Putting blocked filters back in order.
 *
 * Where every number of channels is a multiple of 16, as in a ResNet, the shapes fit both sizes of
 * a block. The weights then tell them apart. Those of a trained layer differ in size from output to
 * output, from input to input and from tap to tap, and reading them with the wrong block mixes
 * those classes. So an analysis of variance of their magnitudes explains more under the right one.
 * The evidence must be strong and must agree between layers, or the model is refused. */
#include "io/onnx/fused/blocked.h"

#include <fxq/edit.h>
#include <math.h>

enum { MOST_WITNESSES = 24, LEAST_WITNESSES = 2 };
/* In standard deviations of what independent weights would give. */
static const double conclusive = 10, overwhelming = 50;

#define REMEDY "; use the original, or optimize that again at the level ORT_ENABLE_EXTENDED"

typedef struct place {
    int64_t output, input, tap;
} place;

/* The stored order is: block of outputs, block of inputs, tap, input, output. */
typedef struct walk {
    place count, block, at;
} walk;

static walk walk_of(const blocked_filter *f, int size) {
    const fxq_dim *shape = type_at(f->weight)->shape;
    return (walk){{shape[0], shape[1], shape[2] * shape[3]}, {size, f->blocks_inputs ? size : 1}};
}

/* Moves to the next vector of outputs. */
static void advance(walk *w) {
    if (++w->at.input % w->block.input)
        return;
    if (++w->at.tap < w->count.tap) {
        w->at.input -= w->block.input;
        return;
    }
    w->at.tap = 0;
    if (w->at.input == w->count.input)
        w->at = (place){w->at.output + w->block.output};
}

/* The sum of squares between `count` classes of equal size, given the sum of each. */
static double between(const double *sums, int64_t count, int64_t elements, double mean) {
    const double each = (double)elements / (double)count;
    double squares = 0;
    for (int64_t i = 0; i < count; i++)
        squares += each * (sums[i] / each - mean) * (sums[i] / each - mean);
    return squares;
}

static double explained(importer *im, const blocked_filter *f, int size, double mean) {
    const float *stored = type_at(f->weight)->data;
    const int64_t elements = tensor_count(type_at(f->weight));
    walk w = walk_of(f, size);
    double *outputs = ARENA_NEW(&im->arena, double, w.count.output);
    double *inputs = ARENA_NEW(&im->arena, double, w.count.input);
    double *taps = ARENA_NEW(&im->arena, double, w.count.tap);
    if (failed(im->ctx))
        return 0;
    for (int64_t i = 0; i < elements; i += size, advance(&w)) {
        for (int lane = 0; lane < size; lane++) {
            const double magnitude = fabsf(stored[i + lane]);
            outputs[w.at.output + lane] += magnitude;
            inputs[w.at.input] += magnitude;
            taps[w.at.tap] += magnitude;
        }
    }
    return between(outputs, w.count.output, elements, mean) +
           between(inputs, w.count.input, elements, mean) +
           between(taps, w.count.tap, elements, mean);
}

/* Positive for the wide block. A sparse filter gives none: it is often made by hand, as a
 * permutation is, and so has no more in common within a class than between them. */
static double evidence_of(importer *im, const blocked_filter *f) {
    const float *stored = type_at(f->weight)->data;
    const int64_t elements = tensor_count(type_at(f->weight));
    double sum = 0;
    double squares = 0;
    int64_t zeros = 0;
    for (int64_t i = 0; i < elements; i++) {
        sum += fabsf(stored[i]);
        squares += (double)stored[i] * stored[i];
        zeros += stored[i] == 0;
    }
    const double mean = sum / (double)elements;
    const double variance = squares / (double)elements - mean * mean;
    if (zeros > elements / 4 * 3 || !(variance > 1e-6 * mean * mean))
        return 0;
    const place count = walk_of(f, WIDE_BLOCK).count;
    const double deviation = 2 * variance * sqrt((double)(count.output + count.input + count.tap));
    return (explained(im, f, WIDE_BLOCK, mean) - explained(im, f, NARROW_BLOCK, mean)) / deviation;
}

/* 0 if the weights do not show it. */
static int size_by_weights(importer *im) {
    const blocked_layout *b = im->blocked;
    int wide = 0;
    int narrow = 0;
    for (size_t i = 0; i < b->filters.count && wide + narrow < MOST_WITNESSES; i++) {
        const double evidence = evidence_of(im, &b->filters.at[i]);
        /* A matrix that mixes channels by a formula can mislead, so only a window may stand alone.
         */
        const bool has_window = walk_of(&b->filters.at[i], WIDE_BLOCK).count.tap > 1;
        const int weight = has_window && fabs(evidence) > overwhelming ? LEAST_WITNESSES : 1;
        wide += evidence > conclusive ? weight : 0;
        narrow += evidence < -conclusive ? weight : 0;
    }
    return wide >= LEAST_WITNESSES && !narrow   ? WIDE_BLOCK
           : narrow >= LEAST_WITNESSES && !wide ? NARROW_BLOCK
                                                : 0;
}

static void restore(importer *im, const blocked_filter *f, int size) {
    const fxq_tensor *type = type_at(f->weight);
    const float *stored = type->data;
    void *elements = NULL;
    fxq_graph_insert_before(im->graph, f->weight);
    fxq_node *restored =
        fxq_add_blank_constant(im->graph, fxq_node_target(f->weight), type, &elements);
    if (!restored)
        return;
    walk w = walk_of(f, size);
    const int64_t row = w.count.input * w.count.tap;
    for (int64_t i = 0; i < w.count.output * row; i += size, advance(&w)) {
        float *first = (float *)elements + w.at.output * row + w.at.input * w.count.tap + w.at.tap;
        for (int lane = 0; lane < size; lane++)
            first[lane * row] = stored[i + lane];
    }
    fxq_node_replace_uses(f->weight, restored, NULL, NULL);
    fxq_node_erase(f->weight);
}

void restore_filters(importer *im) {
    const blocked_layout *b = im->blocked;
    if (!b->filters.count || failed(im->ctx))
        return;
    const int size = b->sizes == (NARROW_BLOCK | WIDE_BLOCK) ? size_by_weights(im) : (int)b->sizes;
    if (!size)
        error_set(im->ctx, FXQ_ERROR_UNSUPPORTED,
                  b->sizes ? "ONNX Runtime saved its filters in blocks of 8 or 16 channels, and "
                             "neither their shapes nor their values show which" REMEDY
                           : "ONNX Runtime saved its filters in blocks, but not of 8 or 16 "
                             "channels" REMEDY);
    for (size_t i = 0; size && i < b->filters.count && !failed(im->ctx); i++)
        restore(im, &b->filters.at[i], size);
    fxq_graph_insert_before(im->graph, NULL);
}
