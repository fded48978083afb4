/* A comparison as one HTML page, which has no script and loads nothing. */
#include "dump/report.h"

#include "base/arith.h"
#include "base/os/file.h"
#include "base/os/float_mode.h"

#include <math.h>
#include <string.h>

enum { PLOT_WIDTH = 2880, PLOT_HEIGHT = 640, LEAST_BAR = 30 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width'>\n"
    "<meta http-equiv=Content-Security-Policy"
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    "body{font:14px/1.45 system-ui,sans-serif;color:#1d262b;background:#fff;margin:0}\n"
    "main{padding:8px 24px 24px;min-width:0}\n"
    "aside{overflow:auto;max-height:100vh;background:#fff;border-left:1px solid #cfd8dc}\n"
    "aside h2{margin:16px}aside svg{display:block;margin:auto;zoom:.75}\n"
    "@media(min-width:1100px){body{display:grid;grid-template-columns:3fr 2fr}"
    "aside{position:sticky;top:0;height:100vh}}\n"
    "h1{font-size:20px;overflow-wrap:anywhere}h2{font-size:16px;margin:24px 0 4px}\n"
    "p,th,small{color:#52636c}p{margin:4px 0 8px}a{color:#1565c0}\n"
    "table{border-collapse:collapse;width:100%}th{text-align:left;font-weight:600}\n"
    "td,th{padding:3px 8px;border-bottom:1px solid #eceff1;white-space:nowrap}\n"
    ".n{text-align:right;font-variant-numeric:tabular-nums}\n"
    ".name{font:13px ui-monospace,monospace;white-space:normal;overflow-wrap:anywhere;"
    "unicode-bidi:isolate}td.name{width:100%}\n"
    ".ranking{max-height:60vh;overflow:auto}.ranking th{position:sticky;top:0;background:#fff}\n"
    ".bar{display:inline-block;height:10px;background:#e8483c}.key{padding:0 9px}\n"
    ".plots{display:grid;grid-template-columns:repeat(auto-fill,minmax(230px,1fr));gap:16px}\n"
    "figure{margin:0;display:flex;flex-direction:column;justify-content:end}\n"
    "figure svg{width:100%;height:64px;border-bottom:1px solid #78909c}\n"
    "figure rect{fill:#dcedc8}figure path{fill:#455a64}figure path.out{fill:#e8483c}\n"
    ".ends{display:flex;justify-content:space-between}\n"
    "figure:target{outline:2px solid #1565c0;outline-offset:4px;scroll-margin:16px}\n"
    "g:target{scroll-margin:40vh 100px}g:target path{stroke:#1565c0;stroke-width:4}\n"
    "</style>\n";

static void add_name(text *t, const char *name) {
    text printable = {.ctx = t->ctx};
    text_add_escaped(&printable, name);
    for (const char *c = text_string(&printable); *c; c++) {
        if (strchr("<>&\"'", *c))
            text_format(t, "&#%d;", *c);
        else
            text_append(t, c, 1);
        /* A backslash of the name itself came doubled. */
        c += c[0] == '\\' && c[1] == '\\';
    }
    text_free(&printable);
}

static void add_outputs(text *t, const fxq_harm *harm) {
    text_format(
        t, "<h2>Outputs</h2>\n<p>Signal to noise against float, on %lld sample%s.</p>\n<table>\n",
        (long long)harm->samples, harm->samples == 1 ? "" : "s");
    for (int i = 0; i < harm->output_count; i++) {
        const fxq_output_harm *o = harm->outputs[i];
        text_add(t, "<tr><td class=name>");
        add_name(t, o->name);
        text_add(t, "<td class=n>");
        add_decibels(t, o->sqnr_db);
        text_add(t, "\n");
    }
    text_add(t, "</table>\n");
}

static void add_layer(text *t, const fxq_harm *harm, int index, size_t box, bool has_tensors) {
    const fxq_layer_harm *l = harm->layers[index];
    text_format(t, "<tr><td class=n style='background:%s'>%d<td class=name>",
                harm_colour(harm, index), index + 1);
    add_name(t, l->name);
    text_add(t, "<td>");
    add_name(t, l->op);
    text_add(t, "<td class=n>");
    text_add(t, l->is_estimate ? "~" : "");
    add_decibels(t, l->sqnr_db);
    text_format(t, "<td class=n>%.1f%%<td><span class=bar style='width:%dpx'></span><td>",
                100 * l->share,
                harm->layers[0]->share > 0 ? (int)(80 * l->share / harm->layers[0]->share) : 0);
    if (box)
        text_format(t, "<a href='#box%zu'>graph</a> ", box);
    if (has_tensors)
        text_format(t, "<a href='#tensors-%d'>tensors</a>", index + 1);
    text_add(t, "\n");
}

static void add_ranking(text *t, const fxq_harm *harm, const size_t *boxes) {
    text_format(t,
                "<h2>Layers</h2>\n<p>The worst output's signal to noise with one layer alone "
                "quantized, on %lld sample%s. <code>fxq quantize --exclude-node NAME</code> leaves "
                "a layer in float. From the worst to %d dB better:&ensp;",
                (long long)harm->ranked_samples, harm->ranked_samples == 1 ? "" : "s",
                COLOURED_SPAN_DB);
    for (int i = 0; i < HARM_SHADES; i++)
        text_format(t, "<span class=key style='background:%s'></span>", harm_shades[i]);
    text_add(t,
             "</p>\n<div class=ranking><table>\n<tr><th class=n>#<th>Layer<th>Op<th class=n>Alone"
             "<th colspan=3>Share of the noise\n");
    for (int i = 0, tensor = 0; i < harm->layer_count; i++) {
        while (tensor < harm->tensor_count && harm->tensors[tensor]->layer < i)
            tensor++;
        add_layer(t, harm, i, boxes[i],
                  tensor < harm->tensor_count && harm->tensors[tensor]->layer == i);
    }
    text_add(t, "</table></div>\n");
}

typedef struct axis {
    double from, to;
} axis;

static int position(axis a, double value) {
    double share = a.to > a.from ? (value - a.from) / (a.to - a.from) : 0;
    return (int)(PLOT_WIDTH * fmin(fmax(share, 0), 1));
}

/* Heights are logarithmic, so that one outlier shows. */
static void add_bars(text *t, const fxq_tensor_harm *h, axis a, bool outside) {
    int64_t most = 1;
    for (int i = 0; i < FXQ_HARM_BINS; i++)
        most = max64(most, h->bins[i]);
    double width = ((double)h->max - h->min) / FXQ_HARM_BINS;
    text_format(t, "<path%s d='", outside ? " class=out" : "");
    for (int i = 0; i < FXQ_HARM_BINS; i++) {
        double middle = h->min + (i + 0.5) * width;
        if (h->bins[i] <= 0 || outside != (h->clipped > 0 && (middle < h->low || middle > h->high)))
            continue;
        int left = (int)min64(position(a, h->min + i * width), PLOT_WIDTH - LEAST_BAR);
        int right = (int)max64(position(a, h->min + (i + 1) * width), left + LEAST_BAR);
        int height = (int)(PLOT_HEIGHT * log1p((double)h->bins[i]) / log1p((double)most));
        text_format(t, "M%d %dH%dV%dH%dz", left, PLOT_HEIGHT - height, right, PLOT_HEIGHT, left);
    }
    text_add(t, "'/>");
}

static void add_plot(text *t, const fxq_tensor_harm *h) {
    axis a = {fminf(h->min, h->low), fmaxf(h->max, h->high)};
    text_format(t,
                "<svg viewBox='0 0 %d %d' preserveAspectRatio=none role=img aria-label=histogram>",
                PLOT_WIDTH, PLOT_HEIGHT);
    if (!isnan(h->low))
        text_format(t, "<rect x='%d' width='%d' height='%d'/>", position(a, h->low),
                    (int)max64(position(a, h->high) - position(a, h->low), LEAST_BAR), PLOT_HEIGHT);
    add_bars(t, h, a, false);
    add_bars(t, h, a, true);
    text_format(t, "</svg><small class=ends><span>%.3g</span><span>%.3g</span></small>\n", a.from,
                a.to);
}

static void add_tensor(text *t, const fxq_harm *harm, int index) {
    const fxq_tensor_harm *h = harm->tensors[index];
    bool is_first = index == 0 || harm->tensors[index - 1]->layer != h->layer;
    text_add(t, "<figure");
    if (is_first)
        text_format(t, " id=tensors-%d", h->layer + 1);
    text_format(t,
                "><figcaption><span class=key style='background:%s'>%d</span> <small>%s</small> "
                "<span class=name>",
                harm_colour(harm, h->layer), h->layer + 1,
                h->is_constant ? "weights" : "values from");
    add_name(t, h->name);
    text_add(t, "</span></figcaption>\n");
    add_plot(t, h);
    if (isnan(h->low))
        text_add(t, "<small>no fixed range</small>");
    else
        text_format(t, "<small>range %.3g to %.3g; %.3g%% clipped</small>", h->low, h->high,
                    100 * h->clipped);
    text_add(t, "</figure>\n");
}

static void add_tensors(text *t, const fxq_harm *harm) {
    text_add(t, "<h2>Tensors</h2>\n<p>The float values that each layer rounds, on a logarithmic "
                "scale. The green band is the range that the codes cover, the widest if each "
                "channel has its own, and red bars are clipped.</p>\n<div class=plots>\n");
    for (int i = 0; i < harm->tensor_count; i++)
        add_tensor(t, harm, i);
    text_add(t, "</div>\n");
}

static void add_page(text *t, const fxq_harm *harm, const char *title, const size_t *boxes,
                     const char *svg) {
    text_add(t, head);
    text_add(t, "<title>");
    add_name(t, title);
    text_add(t, "</title>\n<main>\n<h1>");
    add_name(t, title);
    text_add(t, "</h1>\n");
    add_outputs(t, harm);
    if (harm->layer_count)
        add_ranking(t, harm, boxes);
    if (harm->tensor_count)
        add_tensors(t, harm);
    /* What comes before the element is for a file of its own. */
    const char *element = strstr(svg, "<svg");
    text_format(t, "</main>\n<aside>\n<h2>Graph</h2>\n%s</aside>\n</html>\n",
                element ? element : "");
}

fxq_status fxq_save_report(const fxq_graph *graph, const char *path, const char *title,
                           const fxq_drawing_options *options) {
    IN_DEFAULT_FLOAT_MODE;
    fxq_context *ctx = fxq_graph_context(graph);
    fxq_drawing_options own;
    if (failed(ctx) || !options_read(ctx, &own, sizeof own, options) ||
        !check_given(ctx, own.harm, "a ranking among the options"))
        return status_of(ctx);
    size_t *boxes = mem_zeroed(ctx, (size_t)own.harm->layer_count + 1, sizeof *boxes);
    text svg = {.ctx = ctx};
    text page = {.ctx = ctx};
    if (boxes)
        add_svg_drawing(&svg, graph, options, boxes);
    if (boxes && !failed(ctx)) {
        add_page(&page, own.harm, title ? title : "Quantization error", boxes, text_string(&svg));
        file_save(ctx, path, page.chars, page.length);
    }
    text_free(&page);
    text_free(&svg);
    mem_free(ctx, boxes);
    return status_of(ctx);
}
