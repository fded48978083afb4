#!/usr/bin/env python3
"""Runs the node tests of the installed `onnx` package through `fxq run`.

Each case runs as it is: its model file, with every input fed as data. It passes if every output
has the recorded type and shape, and values within ONNX's own tolerance or within one float32
rounding of the largest value (an inverse DFT's recorded zeros are rounding noise). The exit status
is 1 if any case is wrong or crashes, or if fewer pass than --at-least asks for.

    pip install onnx==1.21.0
    tools/check/onnx_nodes.py --fxq build/tools/fxq --at-least 1150
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

Array = NDArray[Any]

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
PLAIN_TYPES = {
    getattr(TensorProto, name) for name in ["BOOL", *INTEGERS, "FLOAT16", "FLOAT", "DOUBLE"]
}
# The first three draw random numbers. The last expects wrap-around where the standard saturates.
LEFT_OUT = re.compile(r"bernoulli|training_dropout|dropout_random|qlinearmatmul_.D_int8")
VERDICTS = ("pass", "refused", "wrong", "crashed")
SECONDS_FOR_A_CASE = 60


def is_counted(name: str, model: onnx.ModelProto) -> bool:
    values = [*model.graph.input, *model.graph.output]
    plain = all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in values)
    return plain and not LEFT_OUT.search(name)


def recorded(case: Path, role: str, names: list[str]) -> dict[str, Array]:
    folder = case / "test_data_set_0"
    return {
        name: numpy_helper.to_array(onnx.load_tensor(str(folder / f"{role}_{index}.pb")))
        for index, name in enumerate(names)
    }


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


def judge(fxq: str, case: Path, model: onnx.ModelProto, scratch: Path) -> tuple[str, str]:
    """One of VERDICTS, and the reason."""
    inputs, outputs = scratch / "inputs.npz", scratch / "outputs.npz"
    feed: dict[str, Any] = recorded(case, "input", [value.name for value in model.graph.input])
    np.savez(inputs, **feed)
    command = [fxq, "run", str(case / "model.onnx"), "--input", str(inputs), "-o", str(outputs)]
    try:
        done = subprocess.run(
            [*command, "--threads", "1"], capture_output=True, text=True, timeout=SECONDS_FOR_A_CASE
        )
    except subprocess.TimeoutExpired:
        return "crashed", "it did not end"
    message = done.stderr.strip().replace(f"{case}/", "")
    if done.returncode:
        clean = (
            done.returncode == 1 and "Sanitizer" not in message and "runtime error" not in message
        )
        return "refused" if clean else "crashed", message or f"status {done.returncode}"
    with np.load(outputs) as actual:
        names = [value.name for value in model.graph.output]
        for name, expected in recorded(case, "output", names).items():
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
    cases = Path(onnx.__file__).parent / "backend/test/data/node"
    if not cases.is_dir():
        parser.error(f"onnx {onnx.__version__} ships no node tests; install onnx==1.21.0")
    with tempfile.TemporaryDirectory() as scratch:
        for case in sorted(path for path in cases.iterdir() if re.search(args.only, path.name)):
            model = onnx.load(case / "model.onnx")
            if not is_counted(case.name, model):
                continue
            verdict, reason = judge(args.fxq, case, model, Path(scratch))
            counts[verdict] += 1
            if verdict != "pass" and (verdict != "refused" or args.refusals):
                print(f"{verdict}: {case.name}: {reason}")
    summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)
    print(f"onnx {onnx.__version__}, {counts.total()} cases, no input made a constant: {summary}")
    return int(counts["wrong"] + counts["crashed"] > 0 or counts["pass"] < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
