/* Statistics files, with the checksum made right, merged and then used to quantize. */
#include "fuzz/data.h"

#include "base/checksum.h"
#include "quant/stats/stats.h"

#include <float.h>

/* Small, since each value's histogram takes a quarter of an input. */
static const char model[] = "fxir 1\n"
                            "%x = placeholder : f32[n, 2, 3, 3]\n"
                            "%w = get_attr : f32[2, 2, 1, 1] = [1, -0.02, 30, 0.4]\n"
                            "%v = get_attr : f32[2, 2, 2, 1] = [1, 2, -3, 4, 0.5, 6, 7, -8]\n"
                            "%b = get_attr : f32[2] = [0.5, -1]\n"
                            "%c = conv(%x, %w, %b)\n"
                            "%p = max_pool(%c, kernel=[2, 2])\n"
                            "%y = conv(%p, %v, %b, pad_before=[1, 0], pad_after=[0, 0])\n"
                            "output(%y)\n";

static const fxq_setting ways[STATISTICS_WAYS][2] = {
    {{"target", "cpu"}, {"method", "minmax"}},
    {{"target", "cpu"}, {"method", "percentile"}},
    {{"target", "cpu"}, {"method", "moving-average"}},
    {{"target", "cpu"}, {"method", "fuzz.peak"}},
    {{"target", "cpu"}, {"smooth", "false"}},
    {{"target", "cpu"}, {"equalize", "true"}},
    {{"target", "cpu"}, {"activation", "minmax(per_channel, axis=1)"}},
    {{"target", "cpu"}, {"activation", "moving-average(per_channel, axis=1)"}},
    {{"target", "cpu"}, {"weight", "mse"}},
    {{"target", "cpu"}, {"form", "native"}},
    {{"target", "fbgemm"}, {"method", "mse"}},
    {{"target", "fbgemm"}, {"method", "moving-average"}},
    {{"target", "onnxruntime"}, {"method", "minmax"}},
    {{"target", "tensorrt"}, {"method", "percentile"}},
    {{"target", "xnnpack"}, {"method", "minmax"}},
    {{"target", "cpu"}, {"method", "entropy"}},
};

fxq_quantize_options statistics_way(size_t index) {
    return (fxq_quantize_options){sizeof(fxq_quantize_options), .settings = ways[index],
                                  .setting_count = COUNT_OF(ways[index]), .threads = 1};
}

typedef struct peak {
    char unused[100]; /* so that a state of the least size is too small */
    float value;
} peak;

static void observe_peak(void *user, void *state, const float *values, int64_t count) {
    (void)user;
    for (int64_t i = 0; i < count; i++)
        ((peak *)state)->value = fmaxf(((peak *)state)->value, fabsf(values[i]));
}

static void merge_peaks(void *user, void *into, const void *from) {
    observe_peak(user, into, &((const peak *)from)->value, 1);
}

static void choose_peak(void *user, const void *state, float *min, float *max) {
    (void)user;
    *max = ((const peak *)state)->value;
    *min = -*max;
}

fxq_graph *statistics_model(fxq_context *context) {
    fxq_register_observer(context, &(fxq_observer_def){sizeof(fxq_observer_def), "fuzz.peak", NULL,
                                                       sizeof(peak), observe_peak, merge_peaks,
                                                       choose_peak});
    return fxq_parse(context, model);
}

static const char *sealed_file(const uint8_t *bytes, size_t size) {
    static uint8_t copy[MOST_INPUT_BYTES];
    size = (size_t)min64((int64_t)size, sizeof copy);
    if (size)
        memcpy(copy, bytes, size);
    if (size >= sizeof(uint64_t)) {
        uint64_t sum = checksum(copy, size - sizeof sum, 0);
        memcpy(copy + size - sizeof sum, &sum, sizeof sum);
    }
    return fuzz_file("statistics", copy, size);
}

/* The first shard's digest, which nothing else reads, chooses the way and whether to merge. */
void fuzz_statistics(fxq_context *context, const uint8_t *bytes, size_t size) {
    const char *path = sealed_file(bytes, size);
    fxq_stats *stats = fxq_stats_load(context, path);
    if (!stats)
        return;
    fxq_graph *g = statistics_model(context);
    uint64_t choice = stats->shards.count ? stats->shards.at[0].digest : 0;
    fxq_stats *twin = choice / STATISTICS_WAYS % 2 ? fxq_stats_load(context, path) : NULL;
    for (size_t i = 0; twin && i < twin->shards.count; i++)
        twin->shards.at[i].digest++;
    if (twin)
        fxq_stats_merge(stats, twin);
    fxq_quantize_options options = statistics_way(choice % STATISTICS_WAYS);
    options.stats = stats;
    fxq_graph *quantized = fxq_quantize(g, NULL, &options);
    fuzz_require(!quantized || fxq_graph_verify(quantized) == FXQ_OK, context, "a sound graph");
    fxq_graph_free(quantized);
    fxq_stats_free(twin);
    fxq_stats_free(stats);
    fxq_graph_free(g);
}

static float wild_real(void) {
    static const float edges[] = {0,       -0.0F,         FLT_MAX,  -FLT_MAX,
                                  FLT_MIN, -FLT_TRUE_MIN, INFINITY, NAN};
    return fuzz_below(2) ? edges[fuzz_below(COUNT_OF(edges))]
                         : ldexpf((float)fuzz_below(200) - 100, (int)fuzz_below(260) - 140);
}

/* What a run could have seen, though not of this model. */
static void observe_anew(tensor_stats *s, arena *a) {
    enum { MOST = 4 };
    float values[MOST * MOST];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = i && fuzz_below(2) ? values[i - 1] : wild_real();
    stats_wishes w = s->wishes;
    if (fuzz_below(2))
        w = (stats_wishes){(int)fuzz_below(5) - 1, (moments_kind)fuzz_below(3), fuzz_below(2),
                           fuzz_below(2), w.averaging_constant};
    *s = stats_empty(w);
    fxq_tensor t = {
        FXQ_F32, 2, {(int64_t)fuzz_below(MOST + 1), 1 + (int64_t)fuzz_below(MOST)}, values};
    t.shape[1] = fuzz_below(2) ? 2 : t.shape[1];
    stats_observe(s, &(stats_scratch){a}, &t, 1);
}

static void change_tensor(tensor_stats *s, arena *a) {
    size_t what = s->calls ? fuzz_below(6) : 0;
    size_t channel = fuzz_below((size_t)s->channels);
    int64_t more = fuzz_integer() & (MOST_COUNT - 1);
    if (what <= 1) {
        observe_anew(s, a);
    } else if (what == 2) {
        s->count += more;
        if (s->histogram)
            s->histogram->counts[fuzz_below((size_t)bins_for(s->range).count)] += more;
    } else if (what == 3 && s->moments) {
        s->moments[channel] = (moments){{wild_real(), wild_real()}, {wild_real(), wild_real()}};
    } else if (what == 4 && s->averages) {
        s->averages[channel] = (value_range){wild_real(), wild_real()};
    } else if (s->state && fuzz_below(2)) {
        s->wishes.state_bytes = fuzz_below(s->wishes.state_bytes);
    } else {
        s->parts = more % (s->count + 1);
    }
}

/* Chance changes to bytes seldom keep the counts in agreement. */
size_t mutate_statistics(uint8_t *bytes, size_t size, size_t room) {
    fxq_context *context = fxq_context_new(NULL);
    fxq_graph_free(statistics_model(context));
    fxq_stats *stats = fxq_stats_load(context, sealed_file(bytes, size));
    if (stats && stats->shards.count && fuzz_below(2))
        stats->shards.at[0].digest = fuzz_below((size_t)2 * STATISTICS_WAYS);
    if (stats && stats->entries.count)
        change_tensor(&stats->entries.at[fuzz_below(stats->entries.count)].seen, &stats->arena);
    loaded_file file = {0};
    if (fxq_stats_save(stats, "changed") == FXQ_OK && file_load(context, "changed", &file) &&
        file.size <= room)
        memcpy(bytes, file.bytes, size = file.size);
    file_unload(&file);
    remove("changed");
    fxq_stats_free(stats);
    fxq_context_free(context);
    return size;
}
