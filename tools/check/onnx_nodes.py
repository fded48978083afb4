#!/usr/bin/env python3
"""Runs the node tests of the installed `onnx` package through `fxq run`.

Each case runs as it is: its model file, with every input fed as data. It passes if every output
has the recorded type and shape, and values within ONNX's own tolerance or within one float32
rounding of the largest value (an inverse DFT's recorded zeros are rounding noise). The exit status
is 1 if any case is wrong or crashes, or if fewer pass than --at-least asks for.

    tools/check/onnx_nodes.py --fxq build/tools/fxq --at-least 1800
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper
from onnx_cases.standard import node_tests

Array = NDArray[Any]

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
PLAIN_TYPES = {
    getattr(TensorProto, name) for name in ["BOOL", *INTEGERS, "FLOAT16", "FLOAT", "DOUBLE"]
}
LEFT_OUT = re.compile(
    # These draw random numbers.
    "bernoulli|training_dropout|dropout_random"
    # fxq gives ONNX Runtime's results on these, and not the recorded ones.
    "|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    "|sce_small_loss_float32_sum"
    # This one rounds to float16 after each step.
    "|attention_4d_causal_fp16_expanded"
)
VERDICTS = ("pass", "refused", "wrong", "crashed")
SECONDS_FOR_A_CASE = 60


def is_counted(name: str, model: onnx.ModelProto) -> bool:
    values = [*model.graph.input, *model.graph.output]
    plain = all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in values)
    return plain and not LEFT_OUT.search(name)


def named(values: Iterable[onnx.ValueInfoProto], arrays: Sequence[Any]) -> dict[str, Any]:
    plain = [
        numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in arrays
    ]
    return {value.name: x for value, x in zip(values, plain, strict=True)}


def difference(expected: Array, actual: Array) -> str:
    """Empty if there is none."""
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        noise = max(1e-7, largest * 2**-23)
        close = np.isclose(actual, expected, rtol=1e-3, atol=noise, equal_nan=True)
    else:
        close = np.asarray(actual == expected)
    if close.all():
        return ""
    return (
        f"{(~close).sum()} of {close.size} differ: {actual[~close][0]}, not {expected[~close][0]}"
    )


def judge(
    fxq: str, model: onnx.ModelProto, data: Sequence[Sequence[Any]], scratch: Path
) -> tuple[str, str]:
    """One of VERDICTS, and the reason."""
    inputs, outputs = scratch / "inputs.npz", scratch / "outputs.npz"
    onnx.save(model, scratch / "model.onnx")
    np.savez(inputs, **named(model.graph.input, data[0]))
    command = [fxq, "run", str(scratch / "model.onnx"), "--input", str(inputs), "-o", str(outputs)]
    try:
        done = subprocess.run(
            [*command, "--threads", "1"], capture_output=True, text=True, timeout=SECONDS_FOR_A_CASE
        )
    except subprocess.TimeoutExpired:
        return "crashed", "it did not end"
    message = done.stderr.strip().replace(f"{scratch}/", "")
    if done.returncode:
        clean = (
            done.returncode == 1 and "Sanitizer" not in message and "runtime error" not in message
        )
        return "refused" if clean else "crashed", message or f"status {done.returncode}"
    with np.load(outputs) as actual:
        for name, expected in named(model.graph.output, data[1]).items():
            if problem := difference(expected, actual[name]):
                return "wrong", f"{name}: {problem}"
    return "pass", ""


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fxq", default="fxq", help="the command to test")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--at-least", type=int, default=0, help="how many must pass")
    parser.add_argument("--refusals", action="store_true", help="list the refusals too")
    args = parser.parse_args()

    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for case in node_tests():
            model, data = case.model, case.data_sets
            if not (
                model and data and re.search(args.only, case.name) and is_counted(case.name, model)
            ):
                continue
            verdict, reason = judge(args.fxq, model, data[0], Path(scratch))
            counts[verdict] += 1
            if verdict != "pass" and (verdict != "refused" or args.refusals):
                print(f"{verdict}: {case.name}: {reason}")
    summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)
    print(f"onnx {onnx.__version__}, {counts.total()} cases, no input made a constant: {summary}")
    return int(counts["wrong"] + counts["crashed"] > 0 or counts["pass"] < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
