#include "cli.h"

enum { MOST_SHOWN = 60 }; /* bytes of a value of metadata */

static void count(json_t *counts, const char *key, int more) {
    json_object_set_new(counts, key,
                        json_integer(json_integer_value(json_object_get(counts, key)) + more));
}

static void report_nodes(job *j) {
    json_t *kinds = json_object();
    json_t *ops = json_object();
    for (int kind = FXQ_PLACEHOLDER; kind <= FXQ_OUTPUT; kind++)
        count(kinds, fxq_node_kind_name((fxq_node_kind)kind), 0);
    for (const fxq_node *n = fxq_graph_first(j->model); n; n = fxq_node_next(n)) {
        count(kinds, fxq_node_kind_name(fxq_node_get_kind(n)), 1);
        if (fxq_node_get_kind(n) == FXQ_CALL_FUNCTION)
            count(ops, fxq_node_target(n), 1);
    }
    json_object_update_new(j->report, json_pack("{so so}", "nodes", kinds, "ops", ops));
    if (!given(j, "json")) {
        print_text(j, fxq_summary_text(j->model, j->model_path));
        putchar('\n');
    }
}

static void report_metadata(job *j) {
    json_t *all = json_object();
    for (int i = 0; fxq_graph_metadata_key(j->model, i); i++) {
        const char *key = fxq_graph_metadata_key(j->model, i);
        const char *value = fxq_graph_metadata_value(j->model, i);
        size_t shown = strcspn(value, "\r\n");
        shown = shown < MOST_SHOWN ? shown : MOST_SHOWN;
        say(j, "%-15s%.200s  %.*s%s\n", "metadata", key, (int)shown, value,
            value[shown] ? "..." : "");
        json_object_set_new(all, key, json_name(value));
    }
    json_object_set_new(j->report, "metadata", all);
}

/* An input or an output. One that is codes has the scale and the zero point of the model's ops. */
static void report_end(job *j, const char *label, const char *list, const char *name,
                       const fxq_node *node) {
    report_tensor(j, label, list, name, fxq_node_tensor(node));
    fxq_qparams q = {sizeof q};
    if (fxq_node_tensor(node)->dtype == FXQ_F32 || !fxq_node_qparams(node, &q))
        return;
    const fxq_tensor *scale = fxq_node_tensor(q.scale);
    const fxq_tensor *zero_point = fxq_node_tensor(q.zero_point);
    if (!scale->data || scale->rank || !zero_point || !zero_point->data)
        return;
    const double step = *(const float *)scale->data;
    const int zero = *(const int32_t *)zero_point->data;
    say(j, "%-15sscale %.9g, zero point %d\n", "", step, zero);
    j->has_exact_reals = true;
    json_t *all = json_object_get(j->report, list);
    json_object_update_new(json_array_get(all, json_array_size(all) - 1),
                           json_pack("{sf si}", "scale", step, "zero_point", zero));
}

static void run(job *j) {
    const fxq_tensor *inputs = load_model(j) ? inputs_to_count(j, given(j, "input")) : NULL;
    fxq_cost cost = {sizeof cost};
    if ((j->data ? fxq_graph_cost_on(j->model, j->data, &cost)
                 : fxq_graph_cost(j->model, inputs, &cost)) != FXQ_OK)
        return;
    report_nodes(j);
    bool has_free_sizes = false;
    for (int i = 0; i < fxq_graph_input_count(j->model); i++) {
        const fxq_node *input = fxq_graph_input(j->model, i);
        report_end(j, "input", "inputs", fxq_node_target(input), input);
        for (int axis = 0; inputs && axis < inputs[i].rank; axis++)
            has_free_sizes =
                has_free_sizes || !fxq_dim_is_constant(fxq_node_tensor(input)->shape[axis]);
    }
    for (int i = 0; i < fxq_graph_output_count(j->model); i++)
        report_end(j, "output", "outputs", fxq_graph_output_name(j->model, i),
                   fxq_graph_output(j->model, i));
    say(j, "%-15s%s\n", "weights", scaled(j, cost.constant_bytes, "B"));
    report_cost(j, &cost, inputs != NULL);
    for (int i = 0; has_free_sizes && i < fxq_graph_input_count(j->model); i++)
        report_tensor(j, "counted at", "counted_at", fxq_node_target(fxq_graph_input(j->model, i)),
                      &inputs[i]);
    report_metadata(j);
    report_claims(j, inputs, &cost);
}

const command info_command = {
    "info",
    "MODEL [--input DATA] [--backend NAME]",
    "Show inputs, outputs, node counts, size and multiply-adds",
    {input_options, backend_options, data_options, json_options},
    NULL,
    run,
};
