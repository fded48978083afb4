/* A plan as an SVG chart: steps go to the right, offsets go up, and each buffer is a rectangle.
 *
 * Lengths are whole hundredths of a pixel, so that no number depends on the locale. */
#include "base/arith.h"
#include "base/os/file.h"
#include "dump/plan.h"

#include <libxml/entities.h>
#include <libxml/parser.h>
#include <string.h>

enum {
    PIXEL = 100,
    LEFT = 80 * PIXEL,
    RIGHT = 24 * PIXEL,
    TOP = 64 * PIXEL,
    BOTTOM = 120 * PIXEL,
    HEIGHT = 480 * PIXEL, /* of the plot, as the next two are its widths */
    LEAST_WIDTH = 900 * PIXEL,
    MOST_WIDTH = 2000 * PIXEL,
    LINE = 12 * PIXEL, /* of text */
    LETTER = 61 * PIXEL / 10,
};

/* A notebook shows the chart inline, so each rule is confined to it. */
#define RULE(selector, declarations) ".fxq-plan " selector "{" declarations "}"
/* clang-format off */
static const char style[] =
    RULE("text", "font-size:1000px;font-family:monospace;fill:#222;pointer-events:none")
    RULE("text.title", "font-size:1400px;font-family:sans-serif")
    RULE(".end", "text-anchor:end")
    RULE(".middle", "text-anchor:middle")
    RULE(".value", "fill:#a9cbe8;stroke:#3d6f99;stroke-width:40")
    RULE(".scratch", "fill:#f6cf94;stroke:#a8762a;stroke-width:40")
    RULE(".grid", "stroke:#ddd;stroke-width:60")
    RULE(".live", "fill:none;stroke:#b3261e;stroke-width:130");
/* clang-format on */

typedef struct chart {
    text out, words; /* `words` is for the next piece of text in `out` */
    const fxq_plan *plan;
    long long width;
} chart;

static long long x_of(const chart *c, int step) {
    return LEFT + c->width * step / max64(c->plan->step_count, 1);
}

static long long y_of(const chart *c, int64_t bytes) {
    return TOP + HEIGHT -
           (long long)(HEIGHT * ((double)bytes / (double)max64(c->plan->arena_bytes, 1)));
}

/* Moves `words` into the document, as text whatever they hold, and closes the element. */
static void end_with_words(chart *c, const char *element) {
    xmlChar *safe = xmlEncodeSpecialChars(NULL, (const xmlChar *)text_string(&c->words));
    if (!safe)
        error_set(c->out.ctx, FXQ_ERROR_MEMORY, "libxml2 could not write the chart");
    text_format(&c->out, "%s</%s>", safe ? (const char *)safe : "", element);
    xmlFree(safe);
    text_clear(&c->words);
}

static void write_words(chart *c, const char *class, long long x, long long y) {
    text_format(&c->out, "<text class='%s' x='%lld' y='%lld'>", class, x, y);
    end_with_words(c, "text");
    text_add(&c->out, "\n");
}

/* The least of 1, 2, 5, 10, 20... that cuts `whole` into at most that many parts. */
static int64_t tick_spacing(int64_t whole, int64_t parts) {
    int64_t spacing = 1;
    for (int i = 0; whole / spacing > parts; i++)
        spacing = i % 3 == 1 ? spacing / 2 * 5 : spacing * 2;
    return spacing;
}

static void draw_offsets(chart *c) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    const int64_t spacing = tick_spacing(c->plan->arena_bytes, 10);
    int64_t unit = 1;
    size_t name = 0;
    for (; spacing >= unit * 1000 && name + 1 < COUNT_OF(units); name++)
        unit *= 1000;
    for (int64_t at = 0; at <= c->plan->arena_bytes; at += spacing) {
        text_format(&c->out, "<path class='grid' d='M%d %lldh%lld'/>\n", LEFT, y_of(c, at),
                    c->width);
        text_format(&c->words, "%lld %s", (long long)(at / unit), units[name]);
        write_words(c, "end", LEFT - LINE / 2, y_of(c, at) + LINE / 4);
    }
}

/* Each step is named if there is room. Otherwise some are numbered. */
static void draw_steps(chart *c) {
    const int count = c->plan->step_count;
    const bool names_all = (int64_t)count * LINE <= c->width;
    const int spacing = names_all ? 1 : (int)tick_spacing(count, 25);
    for (int i = 0; i < count; i += spacing) {
        const fxq_plan_step *s = c->plan->steps[i];
        const long long middle = (x_of(c, i) + x_of(c, i + 1)) / 2;
        if (!names_all) {
            text_format(&c->words, i ? "%d" : "step %d", i);
            write_words(c, "middle", middle, TOP + HEIGHT + LINE * 3 / 2);
            continue;
        }
        text_format(&c->words, "%.14s %3d", s->region < 0 ? fxq_node_target(s->node) : "region", i);
        text_format(&c->out, "<text class='end' transform='translate(%lld %d) rotate(-90)'>",
                    middle + LINE / 4, TOP + HEIGHT + LINE / 2);
        end_with_words(c, "text");
    }
}

/* The end of a name tells it from its neighbours, so a long one loses its start. */
static void label_buffer(chart *c, const fxq_plan_buffer *b, long long length) {
    const size_t room = (size_t)(length / LETTER - 1);
    text whole = {.ctx = c->out.ctx};
    add_node_label(&whole, b->node);
    const char *shown = text_string(&whole);
    if (whole.length > room) {
        text_add(&c->words, "\xe2\x80\xa6");
        for (shown += whole.length - room + 1; (*shown & 0xc0) == 0x80;)
            shown++;
    }
    text_add(&c->words, shown);
    text_free(&whole);
}

static void draw_buffer(chart *c, int index) {
    const fxq_plan_buffer *b = c->plan->buffers[index];
    const long long x = x_of(c, b->first_step);
    const long long y = y_of(c, b->offset + b->bytes);
    const long long width = max64(x_of(c, b->last_step + 1) - x, 1);
    const long long height = max64(y_of(c, b->offset) - y, 1);
    text_format(&c->out, "<rect class='%s' x='%lld' y='%lld' width='%lld' height='%lld'><title>",
                b->is_scratch ? "scratch" : "value", x, y, width, height);
    add_node_label(&c->words, b->node);
    text_format(&c->words, ": buffer %d, %lld bytes at %lld, steps %d to %d", index,
                (long long)b->bytes, (long long)b->offset, b->first_step, b->last_step);
    end_with_words(c, "title");
    text_add(&c->out, "</rect>\n");
    if (b->is_scratch || min64(width, height) < LINE || max64(width, height) < 6LL * LETTER)
        return;
    label_buffer(c, b, max64(width, height));
    text_format(&c->out, "<text class='middle' y='%d' transform='translate(%lld %lld)%s'>",
                LINE / 4, x + width / 2, y + height / 2, height > width ? " rotate(-90)" : "");
    end_with_words(c, "text");
}

static void draw_live_bytes(chart *c) {
    text_format(&c->out, "<path class='live' d='M%d %lld", LEFT,
                y_of(c, c->plan->step_count ? c->plan->steps[0]->live_bytes : 0));
    for (int i = 0; i < c->plan->step_count; i++)
        text_format(&c->out, "V%lldH%lld", y_of(c, c->plan->steps[i]->live_bytes), x_of(c, i + 1));
    text_add(&c->out, "'/>\n");
}

static void draw_heading(chart *c) {
    static const struct {
        const char *class, *meaning;
        int height;
    } keys[] = {
        {"value", "results", LINE}, {"scratch", "scratch", LINE}, {"live", "live bytes", 1}};
    add_plan_totals(&c->words, c->plan);
    write_words(c, "title", LEFT, 2LL * LINE);
    for (int i = 0; i < (int)COUNT_OF(keys); i++) {
        const int x = LEFT + i * 8 * LINE;
        text_format(&c->out, "<rect class='%s' x='%d' y='%d' width='%d' height='%d'/>",
                    keys[i].class, x, (7 * LINE - keys[i].height) / 2, LINE, keys[i].height);
        text_add(&c->words, keys[i].meaning);
        write_words(c, "key", x + LINE * 3 / 2, LINE * 15 / 4);
    }
}

void save_plan_chart(fxq_context *ctx, const fxq_plan *plan, const char *path) {
    xmlInitParser();
    chart c = {
        {.ctx = ctx},
        {.ctx = ctx},
        plan,
        min64(max64((int64_t)plan->step_count * (LINE + 2 * PIXEL), LEAST_WIDTH), MOST_WIDTH)};
    const long long width = LEFT + c.width + RIGHT;
    const int height = TOP + HEIGHT + BOTTOM;
    text_format(&c.out,
                "<?xml version='1.0' encoding='UTF-8'?>\n"
                "<svg xmlns='http://www.w3.org/2000/svg' class='fxq-plan' width='%lld' height='%d' "
                "viewBox='0 0 %lld %d'>\n<style>%s</style>\n"
                "<rect width='100%%' height='100%%' fill='white'/>\n",
                width / PIXEL, height / PIXEL, width, height, style);
    draw_heading(&c);
    draw_offsets(&c);
    draw_steps(&c);
    for (int i = 0; i < plan->buffer_count; i++)
        draw_buffer(&c, i);
    draw_live_bytes(&c);
    text_add(&c.out, "</svg>\n");
    if (!failed(ctx))
        file_save(ctx, path, c.out.chars, c.out.length);
    text_free(&c.out);
    text_free(&c.words);
}
