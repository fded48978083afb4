/* The statistics file. docs/formats.md describes it. One function walks the members, and serves
 * both writing and reading. */
#include "base/checksum.h"
#include "base/os/float_mode.h"
#include "quant/stats/stats.h"

static const char magic[8] = "\x89"
                             "FXQSTA\n";
enum { VERSION = 3, WORD = sizeof(int64_t), MOST_STATE_BYTES = 1 << 30 };
/* A histogram takes all its bins in memory, but in the file only those that its range covers: over
 * a thousand, unless its values were all zero. */
enum { FEW_BINS = HISTOGRAM_BINS / 4, MOST_SHORT_HISTOGRAMS = 8192 };

typedef struct transfer {
    arena *arena;
    text *out; /* NULL when reading */
    const uint8_t *at, *end;
    int short_histograms;
    int64_t version;
} transfer;

static bool check_that(const transfer *t, bool holds, const char *fault) {
    return (holds && !failed(t->arena->ctx)) ||
           FAIL(t->arena->ctx, FXQ_ERROR_FORMAT, "the statistics are damaged: %s", fault);
}

/* Before memory is taken for that many items. */
static bool check_room(const transfer *t, int64_t count, size_t item_bytes) {
    return check_that(t, t->out || (count >= 0 && count <= (t->end - t->at) / (int64_t)item_bytes),
                      "a part runs past the end");
}

static void move_bytes(transfer *t, void *bytes, int64_t count, size_t item_bytes) {
    if (!bytes || !check_room(t, count, item_bytes))
        return;
    size_t size = (size_t)count * item_bytes;
    if (t->out) {
        text_append(t->out, bytes, size);
    } else {
        memcpy(bytes, t->at, size);
        t->at += size;
    }
}

#define MOVE(t, array, count) move_bytes((t), (array), (count), sizeof *(array))

static int64_t move_number(transfer *t, int64_t value, int64_t least, int64_t most) {
    MOVE(t, &value, 1);
    return check_that(t, value >= least && value <= most, "a number is out of range") ? value
                                                                                      : least;
}

static int64_t move_count(transfer *t, int64_t value) {
    return move_number(t, value, 0, MOST_COUNT);
}

static const char *move_string(transfer *t, const char *string) {
    int64_t length = move_count(t, string ? (int64_t)strlen(string) : 0);
    if (!t->out)
        string = length && check_room(t, length, 1) ? ARENA_NEW(t->arena, char, length + 1) : NULL;
    MOVE(t, (char *)string, length);
    return string;
}

static stats_wishes move_wishes(transfer *t, stats_wishes w) {
    w.axis = (int)move_number(t, w.axis, -1, FXQ_MAX_RANK - 1);
    w.moments = (moments_kind)move_number(t, w.moments, MOMENTS_NONE, MOMENTS_BY_IMAGE);
    w.histogram = move_number(t, w.histogram, 0, 1);
    w.average = move_number(t, w.average, 0, 1);
    MOVE(t, &w.averaging_constant, 1);
    w.custom = move_string(t, w.custom);
    w.state_bytes = (size_t)move_number(t, (int64_t)w.state_bytes, 0, MOST_STATE_BYTES);
    w.levelled = t->version >= 3 && move_number(t, w.levelled, 0, 1);
    return w;
}

static bool check_range(const transfer *t, float low, float high) {
    return check_that(t,
                      (isfinite(low) && isfinite(high) && low <= high) ||
                          (low == INFINITY && high == -INFINITY),
                      "a range is reversed or not finite");
}

static bool adds_up(const histogram *h, int64_t total) {
    for (int i = 0; i < HISTOGRAM_BINS; total -= h->counts[i++])
        if (h->counts[i] < 0 || h->counts[i] > total)
            return false;
    return h->zeros == total;
}

static void check_tensor(const transfer *t, const tensor_stats *s) {
    check_that(t,
               s->skipped <= s->count && s->parts <= s->count && s->calls <= s->count &&
                   (s->skipped < s->count) == (s->range.min <= s->range.max) &&
                   (!s->histogram || adds_up(s->histogram, s->count - s->skipped)),
               "the counts disagree");
    for (int64_t c = 0; c < s->channels; c++) {
        check_range(t, s->low[c], s->high[c]);
        check_that(t, s->low[c] >= s->range.min && s->high[c] <= s->range.max,
                   "a channel lies outside its tensor's range");
        channel_moments typical = s->moments ? typical_moments(s, c) : (channel_moments){0};
        check_that(t,
                   !s->moments || isfinite(channel_mean(s, c) + channel_mean_square(s, c) +
                                           typical.mean + typical.mean_square),
                   "a sum is not finite");
    }
    for (int64_t i = 0; s->averages && i <= s->channels; i++)
        check_range(t, s->averages[i].min, s->averages[i].max);
}

static void move_histogram(transfer *t, histogram *h, bin_layout bins) {
    MOVE(t, &h->zeros, 1);
    MOVE(t, h->counts, bins.count);
    if (bins.count < FEW_BINS && ++t->short_histograms > MOST_SHORT_HISTOGRAMS)
        error_set(t->arena->ctx, FXQ_ERROR_UNSUPPORTED,
                  "the statistics have over %d tensors of nothing but zeros",
                  MOST_SHORT_HISTOGRAMS);
}

/* Reads into a copy, so that writing changes nothing. */
static tensor_stats move_tensor(transfer *t, tensor_stats s) {
    s.wishes = move_wishes(t, s.wishes);
    MOVE(t, &s.range, 1);
    int64_t calls = move_count(t, s.calls);
    int64_t channels = move_count(t, s.channels);
    if (!calls || !check_range(t, s.range.min, s.range.max) ||
        !check_that(t, (channels > 0) == (s.wishes.axis >= 0), "the channels have no axis") ||
        !check_room(t, channels, WORD) || !check_room(t, (int64_t)s.wishes.state_bytes, 1) ||
        !stats_reserve(&s, t->arena, channels))
        return s;
    s.calls = calls;
    s.count = move_count(t, s.count);
    s.skipped = move_count(t, s.skipped);
    s.parts = move_count(t, s.parts);
    MOVE(t, s.low, channels);
    MOVE(t, s.high, channels);
    MOVE(t, s.moments, channels);
    MOVE(t, s.levelled, channels);
    MOVE(t, s.averages, 1 + channels);
    move_bytes(t, s.state, (int64_t)s.wishes.state_bytes, 1);
    if (t->version >= 2)
        MOVE(t, &s.loudness, 1);
    check_that(t, s.loudness.samples <= s.count && loudness_is_sound(&s.loudness),
               "the samples' peaks are out of order");
    if (s.histogram)
        move_histogram(t, s.histogram, bins_for(s.range));
    check_tensor(t, &s);
    return s;
}

static void move_all(transfer *t, fxq_stats *s) {
    MOVE(t, &s->weights, 1);
    MOVE(t, &s->structure, 1);
    if (t->version >= 2)
        MOVE(t, &s->source, 1);
    int64_t shards = move_number(t, (int64_t)s->shards.count, 0, MOST_SHARDS);
    for (int64_t i = 0; i < shards && !failed(t->arena->ctx); i++) {
        shard part = t->out ? s->shards.at[i] : (shard){0};
        MOVE(t, &part, 1);
        if (!t->out && check_that(t,
                                  part.first >= 0 && part.first < part.end &&
                                      part.end <= part.total && part.total <= UINT32_MAX,
                                  "a shard lies outside its data set"))
            (void)VEC_PUSH(t->arena, &s->shards, part);
    }
    int64_t entries = move_count(t, (int64_t)s->entries.count);
    for (int64_t i = 0; i < entries && !failed(t->arena->ctx); i++) {
        stats_entry entry = t->out ? s->entries.at[i] : (stats_entry){0};
        entry.key = move_string(t, entry.key);
        if (t->version >= 2)
            MOVE(t, &entry.identity, 1);
        entry.seen = move_tensor(t, entry.seen);
        if (!t->out && check_that(t, entry.key, "a value has no name"))
            (void)VEC_PUSH(t->arena, &s->entries, entry);
    }
}

fxq_status fxq_stats_save(const fxq_stats *stats, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = stats ? stats->arena.ctx : NULL;
    if (failed(ctx) || !check_given(ctx, path, "a path"))
        return status_of(ctx);
    fxq_stats same = *stats;
    text out = {.ctx = ctx};
    transfer t = {&same.arena, &out, .version = VERSION};
    text_append(&out, magic, sizeof magic);
    move_count(&t, VERSION);
    move_all(&t, &same);
    uint64_t sum = failed(ctx) ? 0 : checksum(out.chars, out.length, 0);
    MOVE(&t, &sum, 1);
    if (!failed(ctx))
        file_save(ctx, path, out.chars, out.length);
    text_free(&out);
    return ctx->status;
}

static void read_file(fxq_stats *stats, const loaded_file *file) {
    fxq_context *ctx = stats->arena.ctx;
    if (memcmp(file->bytes, magic, (size_t)min64((int64_t)file->size, sizeof magic)) != 0)
        error_set(ctx, FXQ_ERROR_FORMAT, "not a statistics file; `fxq calibrate` writes them");
    if (file->size < sizeof magic + 2 * (size_t)WORD)
        error_set(ctx, FXQ_ERROR_FORMAT, "the statistics are cut off");
    if (failed(ctx))
        return;
    transfer t = {&stats->arena, NULL, file->bytes + sizeof magic, file->bytes + file->size - WORD};
    uint64_t sum = 0;
    memcpy(&sum, t.end, sizeof sum);
    t.version = move_number(&t, 0, 1, INT64_MAX);
    if (t.version > VERSION)
        error_set(ctx, FXQ_ERROR_UNSUPPORTED,
                  "the statistics have format version %lld, which needs a newer fxq",
                  (long long)t.version);
    if (check_that(&t, sum == checksum(file->bytes, file->size - WORD, 0),
                   "the checksum does not match, so the file was changed or cut off"))
        move_all(&t, stats);
    check_that(&t, t.at == t.end, "there are spare bytes at the end");
}

fxq_stats *fxq_stats_load(fxq_context *ctx, const char *path) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_stats *stats = !failed(ctx) && check_given(ctx, path, "a path") ? stats_new(ctx) : NULL;
    if (!stats)
        return NULL;
    loaded_file file;
    if (file_load(ctx, path, &file))
        read_file(stats, &file);
    file_unload(&file);
    error_prefix(ctx, "%s", path);
    if (!failed(ctx))
        return stats;
    fxq_stats_free(stats);
    return NULL;
}
