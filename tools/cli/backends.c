/* The backends that the command registers, and what they claim of a model. */
#include "cli.h"

#include <fxq/xnnpack.h>

const option backend_options[] = {
    {"backend", SCALAR, "NAME", "what runs the model", "cpu", "cpu, reference, xnnpack"},
    {"min-region", SCALAR, "N", "the fewest nodes that xnnpack takes as a region (default 2)",
     WHOLE(1, 1000000)},
    {0},
};

/* A backend that a context has only once it is registered. */
typedef struct added_backend {
    const char *name, *library;
    fxq_status (*add)(fxq_context *ctx); /* NULL if this build lacks the library */
} added_backend;

static const added_backend added_backends[] = {
#ifdef FXQ_HAS_XNNPACK
    {"xnnpack", "XNNPACK", fxq_register_xnnpack},
#else
    {"xnnpack", "XNNPACK"},
#endif
};

static const added_backend *added_backend_of(const job *j) {
    for (size_t i = 0; given(j, "backend") && i < COUNT_OF(added_backends); i++)
        if (strcmp(given(j, "backend"), added_backends[i].name) == 0)
            return &added_backends[i];
    return NULL;
}

/* Only the chosen one is registered, since a library may probe the processor as it starts. */
void register_backend(job *j) {
    const added_backend *b = added_backend_of(j);
    if (b && b->add)
        b->add(j->ctx);
    else if (b)
        fail(j, "this fxq was built without %s", b->library);
}

fxq_partition *partition_model(job *j) {
    if (!ok(j))
        return NULL;
    fxq_compile_options options = compile_options_of(j);
    fxq_partition *p = fxq_partition_new(j->model, &options);
    blame_file(j, true, j->model_path);
    return p;
}

static void report_node(job *j, const fxq_partition *p, const fxq_node *n, json_t *list) {
    int region = p->regions[fxq_node_id(n)];
    const char *reason = p->reasons[fxq_node_id(n)];
    char place[32];
    snprintf(place, sizeof place, "%s", reason ? "cpu" : "kernel");
    if (region >= 0)
        snprintf(place, sizeof place, "region %d", region);
    say(j, "%-15s%-13s %s%s%s\n", place, fxq_node_target(n),
        *fxq_node_origin(n) ? fxq_node_origin(n) : fxq_node_name(n), reason ? ": " : "",
        reason ? reason : "");
    json_array_append_new(list, json_pack("{ss so ss so so}", "name", fxq_node_name(n), "origin",
                                          json_name(fxq_node_origin(n)), "op", fxq_node_target(n),
                                          "region", region < 0 ? json_null() : json_integer(region),
                                          "reason", reason ? json_name(reason) : json_null()));
}

static void report_claimed_macs(job *j, bool is_counted, int64_t claimed, int64_t all) {
    if (is_counted)
        say(j, "%-15s%s of %s multiply-adds, %.1f%%\n", "claimed", scaled(j, claimed, ""),
            scaled(j, all, ""), all ? 100 * (double)claimed / (double)all : 0);
    json_object_update_new(j->report,
                           json_pack("{so so}", "claimed_macs",
                                     is_counted ? json_integer(claimed) : json_null(),
                                     "offered_macs", is_counted ? json_integer(all) : json_null()));
}

void report_claims(job *j, const fxq_tensor *inputs, const fxq_cost *cost) {
    if (!given(j, "backend"))
        return;
    if (!added_backend_of(j)) {
        say(j, "%-15s%s runs every node\n", "backend", given(j, "backend"));
        report_claimed_macs(j, inputs != NULL, cost->macs, cost->macs);
        return;
    }
    fxq_partition *p = partition_model(j);
    if (!p)
        return;
    json_t *list = json_array();
    size_t claimed = 0;
    say(j, "\n");
    for (const fxq_node *n = fxq_graph_first(p->graph); n; n = fxq_node_next(n)) {
        if (fxq_node_get_kind(n) != FXQ_CALL_FUNCTION)
            continue;
        report_node(j, p, n, list);
        claimed += !p->reasons[fxq_node_id(n)];
    }
    say(j, "%-15s%s claims %zu of %zu nodes, in %d region%s\n", "backend", p->backend, claimed,
        json_array_size(list), p->region_count, p->region_count == 1 ? "" : "s");
    json_object_update_new(j->report,
                           json_pack("{si so}", "regions", p->region_count, "claims", list));
    fxq_cost offered = {sizeof offered};
    fxq_partition_cost(p, inputs, j->data, &offered);
    report_claimed_macs(j, inputs != NULL, offered.claimed_macs, offered.macs);
    fxq_partition_free(p);
}
