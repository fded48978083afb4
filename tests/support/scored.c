#include "support/scored.h"

#include "io/data/array_file.h"

#include <fxq/io.h>

static const char *inside(const char *folder, const char *file) {
    return arena_format(scratch, "%s/%s", folder, file);
}

fxq_graph *import_from(const char *folder) {
    return keep(fxq_import(ctx, inside(folder, "model.onnx"), NULL));
}

fxq_graph *quantize_on(const fxq_graph *g, const char *folder, const char *file) {
    fxq_samples *data = fxq_data_open(g, inside(folder, file), NULL);
    fxq_save(keep(fxq_quantize(g, data, NULL)), "int8.fxq");
    fxq_data_free(data);
    return keep(fxq_import(ctx, "int8.fxq", NULL));
}

fxq_tensor stored_array(const char *path, const char *name) {
    array_file file;
    fxq_tensor t = {0};
    ck_assert(array_file_open(ctx, path, &file));
    for (array *a = file.arrays; a < file.arrays + file.count; a++) {
        if ((file.count == 1 || strcmp(a->name, name) == 0) && array_read_header(&file, a)) {
            t = random_tensor(a->header.type);
            array_read(&file, a, 0, tensor_count(&t), t.data);
        }
    }
    array_file_close(&file);
    ck_assert_msg(t.data, "%s has no array %s", path, name);
    return t;
}

double score(const fxq_graph *g, const char *folder, const char *backend) {
    fxq_samples *data =
        fxq_data_open(g, inside(folder, "input.npz"),
                      &(fxq_data_options){sizeof(fxq_data_options), FXQ_DATA_CALLS});
    fxq_session *session = open_session(g, backend, NULL, 2);
    assert_ok();
    double worst = INFINITY;
    for (int i = 0; i < fxq_graph_output_count(g); i++) {
        fxq_tensor expected =
            stored_array(inside(folder, "expected.npz"), fxq_graph_output_name(g, i));
        fxq_tensor actual = random_tensor(expected);
        size_t share = tensor_bytes(&actual) / (size_t)data->count;
        for (int64_t call = 0; call < data->count; call++) {
            const fxq_tensor *outputs =
                fxq_run(session, data->read(data->user, call), fxq_graph_input_count(g));
            assert_ok();
            ck_assert(tensor_bytes(&outputs[i]) == share && outputs[i].rank == actual.rank);
            memcpy((char *)actual.data + (size_t)call * share, outputs[i].data, share);
        }
        double db = sqnr_db(&expected, &actual);
        worst = db < worst || isnan(db) ? db : worst;
    }
    fxq_data_free(data);
    return worst;
}
