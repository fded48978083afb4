#include "state.h"

#include <math.h>

static const option options[] = {
    {"output", SCALAR, "OUT", "a drawing coloured by harm: .svg, .png, .pdf or .dot",
     .writes = drawing_file},
    {"html", SCALAR, "FILE", "a page with the ranking, the graph and each tensor's histogram",
     .writes = plain_file},
    {"top", SCALAR, "N", "how many layers the table lists", "20", WHOLE(1, 1000000)},
    {"rank-samples", SCALAR, "N",
     "samples for each layer's trial (default: 2 to 32, by model size)", WHOLE(1, 1000000)},
    {0},
};

/* A file that every command shares may name a model as the output. */
static const char *drawing_path(const job *j) {
    const char *path = given(j, "output");
    return path && is_drawing(path) ? path : NULL;
}

static const char *check(const job *j) {
    if (!given(j, "input"))
        return "expected --input";
    if (given_as_flag(j, "output") && !drawing_path(j))
        return "the output's name must end in .svg, .png, .pdf or .dot; --html writes a page";
    return check_drawing_options(j, drawing_path(j) || given(j, "html"));
}

static const char *decibels(job *j, double db) {
    return isfinite(db) ? formatted(j, "%.1f dB", db)
           : db > 0     ? "exact"
           : db < 0     ? "all noise"
                        : "not finite";
}

static void report_layers(job *j, const fxq_harm *harm) {
    json_t *layers = json_array();
    for (int i = 0; i < harm->layer_count; i++) {
        const fxq_layer_harm *l = harm->layers[i];
        json_array_append_new(
            layers, json_pack("{so so so sf sI sb}", "name", json_name(l->name), "sqnr_db",
                              json_decibels(l->sqnr_db), "op", json_name(l->op), "share", l->share,
                              "macs", (json_int_t)l->macs, "estimate", (int)l->is_estimate));
    }
    json_object_set_new(j->report, "layers", layers);
}

static void print_layers(job *j, const fxq_harm *harm) {
    int top = number_option(j, "top");
    say(j, "\nThe worst output with one layer alone quantized, on %lld sample%s:\n",
        (long long)harm->ranked_samples, harm->ranked_samples == 1 ? "" : "s");
    int op_width = 10;
    for (int i = 0; i < harm->layer_count && i < top; i++)
        if ((int)strlen(harm->layers[i]->op) > op_width)
            op_width = (int)strlen(harm->layers[i]->op);
    say(j, "%4s %10s %7s %9s  %-*s %s\n", "", "SQNR", "noise", "MACs", op_width, "op", "layer");
    double rest = 0;
    for (int i = 0; i < harm->layer_count; i++) {
        const fxq_layer_harm *l = harm->layers[i];
        if (i < top)
            say(j, "%4d %10s %6.1f%% %9s  %-*s %s\n", i + 1,
                formatted(j, "%s%s", l->is_estimate ? "~" : "", decibels(j, l->sqnr_db)),
                100 * l->share, scaled(j, l->macs, ""), op_width, l->op, l->name);
        else
            rest += l->share;
    }
    if (harm->layer_count > top)
        say(j, "%15s %6.1f%%  in %d more, which --top lists\n", "", 100 * rest,
            harm->layer_count - top);
    say(j, "\n`fxq quantize --exclude-node LAYER` leaves a layer in float.\n");
}

static void save_views(job *j, const fxq_graph *quantized, const fxq_harm *harm) {
    fxq_drawing_options drawing = drawing_options_of(j);
    drawing.compact = true;
    drawing.harm = harm;
    if (drawing_path(j))
        fxq_save_drawing(quantized, drawing_path(j), &drawing);
    if (given(j, "html"))
        fxq_save_report(quantized, given(j, "html"),
                        formatted(j, "%s against %s", j->second_path, j->model_path), &drawing);
}

static void run(job *j) {
    fxq_graph *quantized = load_model(j) ? read_graph(j, j->second_path) : NULL;
    fxq_harm_options wishes = {sizeof wishes, number_option(j, "rank-samples"), given(j, "html"),
                               number_option(j, "threads"), given(j, "isa")};
    if (quantized)
        open_samples(j, given(j, "input"),
                     &(fxq_quantize_options){sizeof(fxq_quantize_options),
                                             .threads = wishes.threads, .isa = wishes.isa});
    fxq_verdict *verdict =
        fxq_judge(j->model, quantized, j->data,
                  &(fxq_judge_options){sizeof(fxq_judge_options), 0, wishes.threads, wishes.isa});
    fxq_harm *harm = fxq_measure_harm(j->model, quantized, j->data, &wishes);
    if (harm) {
        save_views(j, quantized, harm);
        report_verdict(j, verdict, false);
        json_object_set_new(j->report, "ranked_samples", json_integer(harm->ranked_samples));
        report_layers(j, harm);
        if (harm->layer_count)
            print_layers(j, harm);
        else
            note(j, LOG_WARNING, "%s: no quantized layer could be ranked", j->second_path);
    }
    fxq_harm_free(harm);
    fxq_verdict_free(verdict);
    fxq_graph_free(quantized);
}

const command compare_command = {
    "compare",
    "FLOAT QUANTIZED --input DATA [-o DRAWING] [--html FILE]",
    "Measure a quantized model's error, and rank its layers by the harm they do",
    {input_options, options, drawing_options, state_options, data_options, machine_options,
     json_options},
    check,
    run,
    .takes_two_models = true,
};
