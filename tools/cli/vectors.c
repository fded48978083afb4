/* fxq run --vectors: an .npz file for each step of each call, and a list of them. */
#include "vectors.h"

static json_t *add_tensors(job *j, const fxq_vector *const *vectors, int count, const char **names,
                           fxq_tensor *tensors) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        names[i] = vectors[i]->name;
        tensors[i] = vectors[i]->tensor;
        char *type = fxq_type_text(j->model, &tensors[i]);
        json_array_append_new(list, json_pack("{ss ss ss?}", "name", names[i], "node",
                                              fxq_node_name(vectors[i]->node), "type", type));
        fxq_text_free(j->ctx, type);
    }
    return list;
}

static json_t *save_step(job *j, const fxq_vector_step *s, int64_t call, int64_t index) {
    const size_t count = (size_t)s->input_count + (size_t)s->output_count;
    const char **names = allocate(j, count, sizeof *names);
    fxq_tensor *tensors = allocate(j, count, sizeof *tensors);
    if (!names || !tensors)
        return NULL;
    const char *file = formatted(j, "%03lld-%04lld-%.100s.npz", (long long)call, (long long)index,
                                 fxq_node_name(s->node));
    json_t *inputs = add_tensors(j, s->inputs, s->input_count, names, tensors);
    json_t *outputs = add_tensors(j, s->outputs, s->output_count, names + s->input_count,
                                  tensors + s->input_count);
    fxq_save_arrays(j->ctx, formatted(j, "%s/%s", given(j, "vectors"), file), names, tensors,
                    (int)count);
    char *statement = fxq_node_text(s->node, 0);
    json_t *step =
        json_pack("{ss sI ss so ss so ss? so so}", "file", file, "call", (json_int_t)call, "name",
                  fxq_node_name(s->node), "origin", json_name(fxq_node_origin(s->node)), "op",
                  fxq_node_target(s->node), "kernel", json_name(s->kernel), "statement", statement,
                  "inputs", inputs, "outputs", outputs);
    fxq_text_free(j->ctx, statement);
    return step;
}

void save_vectors(job *j) {
    const fxq_compile_options options = compile_options_of(j);
    json_t *steps = json_array();
    for (int64_t call = 0; call < j->data->count && ok(j); call++) {
        fxq_vectors *all = fxq_vectors_new(j->model, &options, j->data->read(j->data->user, call),
                                           fxq_graph_input_count(j->model));
        for (int64_t i = 0; all && i < all->step_count && ok(j); i++)
            json_array_append_new(steps, save_step(j, all->steps[i], call, i));
        fxq_vectors_free(all);
    }
    const char *path = formatted(j, "%s/steps.json", given(j, "vectors"));
    char *text = json_dumps(steps, JSON_INDENT(2));
    if (text && ok(j))
        fxq_save_bytes(j->ctx, path, text, strlen(text));
    else if (ok(j))
        fail(j, "%s: out of memory", path);
    free(text);
    json_decref(steps);
}
