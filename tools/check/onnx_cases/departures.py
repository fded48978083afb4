"""Where fxq is known to differ from its peers. docs/onnx-operators.md has what users must know."""

import re

import numpy as np

from .case import Array, Case

# The messages of documented limits.
LIMITS = "a number of rounds that is known|a fixed number of sizes|expected opset 9 or later"
# The peers make a number of NaN, or their result depends on where it stands.
KEEPS_NAN = (
    "ArgMax|ArgMin|GlobalMaxPool|Hardmax|MaxPool|NonMaxSuppression|ReduceMax|ReduceMin|RoiAlign"
    "|ScatterElements|ScatterND|Shrink|ThresholdedRelu|Unique"
)
# Which terms an implementation adds, and in what order, decides where a sum is NaN.
SPREADS = "ConvTranspose|DeformConv|DFT|GridSample|GRU|LSTM|Resize|RNN|STFT|Upsample"
# The evaluator ignores attributes of these, skips NaN or wraps around, so it decides nothing alone.
WEAK_IN_REFERENCE = "AveragePool|Conv|GridSample|GRU|LSTM|QuantizeLinear|Resize|RNN"


def departure(case: Case, actual: list[Array] | str) -> str:
    """Empty if none is known."""
    given = [x for x in case.inputs if x is not None]
    has_nan = any(np.isnan(x).any() for x in given)
    is_finite = all(np.isfinite(x).all() for x in given)
    if isinstance(actual, str):
        if "cannot be quantized" in actual and not is_finite:
            return "codes cannot hold it"
        return "a documented limit" if re.search(LIMITS, actual) else ""
    if case.op == "Dropout" and len(given) == 3 and given[2].all():
        return "each runtime draws its own numbers"
    if re.fullmatch(KEEPS_NAN, case.op) and has_nan:
        return "NaN wins"
    if re.fullmatch(SPREADS, case.op) and not is_finite and not np.isfinite(actual[0]).all():
        return "what is not finite reaches other results"
    is_whole = bool(given) and given[0].dtype.kind != "f"
    if is_whole and (
        case.op == "ReduceLogSumExp" or case.attributes.get("mode") in ("linear", "cubic")
    ):
        return "ONNX Runtime rounds to integers on the way"
    if is_whole and case.op == "Pow" and (actual[0] == np.iinfo(given[0].dtype).max).any():
        return "a power that overflows is undefined"
    is_inverse_root = case.op == "Pow" and np.array_equal(given[1], -0.5)
    if is_inverse_root and np.isin(given[0], [0, -np.inf]).any():
        return "as in PyTorch, it is 1 / sqrt(x) at -0 and at minus infinity too"
    return ""
