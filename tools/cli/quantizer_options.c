/* The options that go to the library as settings, for quantize and calibrate. */
#include "quantizer.h"

const option quantizer_options[] = {
    {"target", SCALAR, "NAME", "whose quantization rules to follow", "cpu",
     "cpu, fbgemm, onnxruntime, tensorrt, xnnpack"},
    {"dynamic", SWITCH, NULL, "choose activation ranges at run time; needs no samples"},
    {"weight-only", SWITCH, NULL, "store weights as int8 and compute in float; needs no samples"},
    {"float16", SWITCH, NULL, "store weights as float16; needs no samples"},
    {"method", SCALAR, "NAME", "how ranges are chosen (default minmax; mse for fbgemm)", NULL,
     "minmax, moving-average, percentile, entropy, mse"},
    {"percentile", SCALAR, "P", "the share of values that --method percentile keeps", "99.999",
     REAL(50, 100)},
    {"reduce-range", SWITCH, NULL, "use 7 bits for activations (default for fbgemm)"},
    {"per-channel", SWITCH, NULL, "give each output channel's weights their own scale", "true"},
    {"activation", SCALAR, "OBSERVER", "as in 'percentile(s8, symmetric)'"},
    {"weight", SCALAR, "OBSERVER", "as in 'mse' or 'minmax(qmin=-63, qmax=63)'"},
    {"form", SCALAR, "NAME", "of the quantize and dequantize nodes", "decomposed",
     "decomposed, native"},
    {"smooth", SWITCH, NULL, "move outlier channels' size into the weights (default with minmax)"},
    {"equalize", SWITCH, NULL, "even out each channel's weights between two layers"},
    {"correct-bias", SWITCH, NULL,
     "cancel the shift that rounding weights causes (default but for fbgemm)"},
    {"min-sqnr", SCALAR, "DB", "move layers out of int8 until every output is this close to float",
     REAL(-100, 200)},
    {"repair", SWITCH, NULL,
     "avoid known hazards, and mend a model that scores poorly (default unless you choose a "
     "method, "
     "an observer or fbgemm)"},
    {"search", SWITCH, NULL,
     "let --repair try moves on the samples; without it, it only avoids hazards", "true"},
    {"ranges", SCALAR, "NAME", "scale the ranges that were seen, as a repair may", "seen",
     "seen, narrower, wider"},
    {"ops", LIST, "OP,...", "quantize only these ops, as in conv,linear"},
    {"exclude", LIST, "RULE,...", "keep these in float",
     .choices = "layernorm, gelu, residual, gather, softmax"},
    {"exclude-node", LIST, "NAME,...", "keep these nodes or modules in float"},
    {"exclude-pattern", REPEATED, "REGEX", "keep the nodes whose names hold a match in float"},
    {"exclude-after", LIST, "A:B,...", "keep a B that reads an A in float"},
    {"exclude-followed-by", LIST, "A:B,...", "keep an A that a B reads in float"},
    {"qconfig-op", KEYED, "OP=QCONFIG", "as in linear=dynamic or 'conv=static weight=mse'"},
    {"qconfig-pattern", KEYED, "REGEX=QCONFIG", "the same for names that start with a match"},
    {"qconfig-name", KEYED, "NAME=QCONFIG", "the same for a node or a module"},
    {"qconfig-call", KEYED, "MODULE:OP:N=QCONFIG",
     "the same for a module's call of that op, from 0"},
    {0},
};

const option calibration_options[] = {
    {"calib-batch", SCALAR, "N", "samples in each call, if the model's batch size is free", "1",
     WHOLE(1, 1 << 20)},
    {"averaging-constant", SCALAR, "C", "the weight of each new call in --method moving-average",
     "0.01", REAL(0, 1)},
    {0},
};

fxq_quantize_options quantize_options(job *j, const option *group) {
    int counts[2] = {0};
    const fxq_setting *parts[] = {group_settings(j, group, &counts[0]),
                                  group_settings(j, calibration_options, &counts[1])};
    fxq_setting *all = allocate(j, (size_t)counts[0] + (size_t)counts[1] + 1, sizeof *all);
    fxq_quantize_options options = {sizeof options, all, .isa = given(j, "isa"),
                                    .threads = number_option(j, "threads"), .user = j};
    for (size_t part = 0; all && part < COUNT_OF(parts); part++)
        for (int i = 0; i < counts[part]; i++)
            all[options.setting_count++] = parts[part][i];
    if (ok(j) && fxq_quantize_check(j->ctx, &options) != FXQ_OK)
        j->misused = true;
    return options;
}

void blame_quantizing(job *j) {
    const char *message = fxq_error_message(j->ctx);
    if (!starts_with(message, "--"))
        blame_file(j, true, starts_with(message, "sample ") ? given(j, "calib") : j->model_path);
}
