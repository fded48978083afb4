/* Normalizations. The statistics that their native forms also give serve only training. */
#include "io/pt2/aten/ops.h"

#include <float.h>

static fxq_node *row_norm(aten *a) {
    fxq_node *x = single_at(a, 0);
    const fxq_tensor *type = type_at(x);
    int axis = axis_of(a, -list_at(a, 1)->count, type->rank);
    bool is_rms = strcmp(a->frame->row->detail, "rms_norm") == 0;
    double least = result_dtype(a) == FXQ_F64 ? DBL_EPSILON : FLT_EPSILON;
    fxq_node *weight = along_axis(a, single(a, named(a, "weight")), 0, 1);
    fxq_node *bias = along_axis(a, single(a, named(a, "bias")), 0, 1);
    fxq_node *y = emit(a, a->frame->row->detail, ARGS(emit_merge_from(a, x, axis), weight, bias),
                       WITH(float_literal("eps", real_argument(a, "eps", is_rms ? least : 1e-5))));
    return shaped_like(a, y, type);
}

static fxq_node *norm_by_groups(aten *a, fxq_node *x, fxq_dim groups) {
    fxq_node *weight = single(a, named(a, "weight"));
    return emit(
        a, "group_norm", ARGS(x, weight, single(a, named(a, "bias"))),
        WITH(int_literal("groups", groups), float_literal("eps", real_argument(a, "eps", 1e-5))));
}

static fxq_node *group_norm(aten *a) {
    return norm_by_groups(a, single_at(a, 0), int_argument(a, a->frame->row->detail, 1));
}

static fxq_node *vector_or(aten *a, const char *name, const fxq_node *like, double fallback) {
    fxq_node *vector = single(a, named(a, name));
    return vector ? vector : expanded_like(a, emit_scalar(a, FXQ_F32, fallback), type_at(like));
}

/* With the statistics of each channel of each image, or of the whole batch. */
static fxq_node *norm_by_input(aten *a, fxq_node *x, bool whole_batch) {
    fxq_dim channels = type_at(x)->shape[1];
    if (!whole_batch || type_at(x)->shape[0] == 1)
        return norm_by_groups(a, x, channels);
    fxq_node *planes = COMPOSE(a, swap, x, 0, 1);
    fxq_node *y = norm_by_groups(a, COMPOSE(a, unsqueeze, planes, 0), channels);
    return COMPOSE(a, swap, shaped_like(a, y, type_at(planes)), 0, 1);
}

static fxq_node *batch_norm(aten *a) {
    const char *flag = a->frame->row->detail;
    fxq_node *x = single_at(a, 0);
    fxq_node *mean = single(a, named(a, "running_mean"));
    fxq_node *variance = single(a, named(a, "running_var"));
    if (int_argument(a, flag, false))
        return mean ? UNSUPPORTED(
                          a, "the model was exported in training mode; call eval() on it first")
                    : norm_by_input(a, x, strcmp(flag, "training") == 0);
    fxq_node *weight = vector_or(a, "weight", mean, 1);
    return emit(a, "batch_norm", ARGS(x, weight, vector_or(a, "bias", mean, 0), mean, variance),
                WITH(float_literal("eps", real_argument(a, "eps", 1e-5))));
}

#define UNUSED " momentum cudnn_enable cudnn_enabled "

/* clang-format off */
const aten_op aten_norm_ops[] = {
    {"layer_norm native_layer_norm", row_norm, "layer_norm", UNUSED},
    {"rms_norm _fused_rms_norm", row_norm, "rms_norm"},
    {"group_norm", group_norm, "num_groups", UNUSED},
    {"native_group_norm", group_norm, "group", " N C HxW "},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
     "_native_batch_norm_legit_functional _batch_norm_no_update", batch_norm, "training", UNUSED},
    {"instance_norm", batch_norm, "use_input_stats", UNUSED},
    {0},
};
/* clang-format on */
