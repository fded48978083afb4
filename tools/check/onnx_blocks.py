"""Compares fxq with ONNX Runtime on random models with block weights, read and written again.

usage: onnx_blocks.py FXQ [--count N] [--seed N]

Each model runs in both. fxq then writes it as ONNX, and that file runs in both too.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
RUNTIME = "com.microsoft"
CODE_TYPES = {
    TensorProto.INT4: (4, -8),
    TensorProto.UINT4: (4, 0),
    TensorProto.INT8: (8, -128),
    TensorProto.UINT8: (8, 0),
}


def packed(codes: Array, bits: int) -> Array:
    """Bytes along the last axis, each filled from its low bits up."""
    each = 8 // bits
    padding = [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)]
    groups = np.pad(codes % 2**bits, padding).reshape(*codes.shape[:-1], -1, each)
    result: Array = (groups << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)
    return result


class Draft:
    """A model that is being drawn at random."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.feeds: dict[str, Array] = {}
        self.floats = self.pick(np.float32, np.float32, np.float16)
        self.least_db = 100 if self.floats == np.float32 else 45

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def weight(self, values: Array) -> str:
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def scales(self, *shape: int) -> str:
        return self.weight(self.rng.uniform(-0.02, 0.05, shape).astype(self.floats))

    def codes(self, kind: int, shape: Sequence[int]) -> str:
        bits, least = CODE_TYPES[kind]
        values = self.rng.integers(least, least + 2**bits, shape).ravel()
        raw = self.pick(True, True, False)
        elements = packed(values, bits).tobytes() if raw else values.tolist()
        self.weights.append(helper.make_tensor(f"w{len(self.weights)}", kind, shape, elements, raw))
        return str(self.weights[-1].name)

    def bytes(self, bits: int, *shape: int) -> str:
        return self.weight(packed(self.rng.integers(0, 2**bits, shape), bits))

    def activations(self, *shape: int) -> str:
        self.feeds["x"] = self.rng.normal(size=shape).astype(self.floats)
        return "x"

    def indices(self, limit: int) -> str:
        self.feeds["ids"] = self.rng.integers(-limit, limit, (2, 3), self.pick(np.int32, np.int64))
        return "ids"

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def accuracy_level(self) -> int:
        level: int = self.pick(0, 1, 4)
        self.least_db = 28 if level == 4 else self.least_db
        return level

    def save(self, path: Path) -> None:
        self.nodes[-1].output[0] = "y"
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        result = helper.np_dtype_to_tensor_dtype(np.dtype(self.floats))
        outputs = [helper.make_tensor_value_info("y", result, None)]
        model = helper.make_model(
            helper.make_graph(self.nodes, "blocks", inputs, outputs, self.weights),
            opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(RUNTIME, 1)],
            ir_version=10,
        )
        onnx.save(model, path, save_as_external_data=self.pick(False, True), location="weights")


def layer(d: Draft) -> None:
    bits, block = d.pick(2, 4, 4, 8), d.pick(16, 32, 64, 128, 256)
    n, k = d.pick(1, 7, 16, 50, 700), d.pick(5, 32, 96, 100, 257, 512)
    blocks = -(-k // block)
    zeros = d.pick("", "packed", "floats" if bits == 4 else "packed")
    if zeros == "floats":
        zeros = d.weight(d.rng.uniform(0, 15, (n, blocks)).astype(d.floats))
    elif zeros:
        zeros = d.bytes(bits, n, blocks)
    d.node(
        "MatMulNBits",
        d.activations(*d.pick((3,), (2, 5)), k),
        d.bytes(bits, n, blocks, block),
        d.pick(d.scales(n, blocks), d.scales(n * blocks)),
        zeros,
        "",
        d.pick("", d.scales(n)),
        domain=RUNTIME,
        **{"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": d.accuracy_level()},
    )


def table(d: Draft) -> None:
    shape = [d.pick(3, 40, 900), *d.pick([], [], [], [3]), d.pick(16, 36, 64, 100)]
    block, kind = d.pick(16, 32, 128), d.pick(TensorProto.INT4, TensorProto.UINT4, None)
    axis = d.pick(0, len(shape) - 1, len(shape) - 1) if kind else len(shape) - 1
    gathered = d.pick(0, 0, 1) if kind else 0
    bits = 4 if kind else d.pick(2, 4, 8)
    blocks = [-(-size // block) if i == axis else size for i, size in enumerate(shape)]
    d.node(
        "GatherBlockQuantized",
        d.codes(kind, shape) if kind else d.bytes(bits, *shape),
        d.indices(shape[gathered]),
        d.scales(*blocks),
        d.pick("", d.codes(kind, blocks) if kind else d.bytes(bits, *blocks)),
        domain=RUNTIME,
        **{"bits": bits, "block_size": block, "gather_axis": gathered, "quantize_axis": axis},
    )


def tied_table(d: Draft) -> None:
    bits, block, n, k = d.pick(4, 8), d.pick(16, 32, 64), d.pick(20, 300), d.pick(64, 72, 96)
    blocks = -(-k // block)
    codes, scales = d.bytes(bits, n, blocks, block), d.scales(n, blocks)
    zeros = d.pick("", d.bytes(bits, n, blocks))
    form = {"domain": RUNTIME, "bits": bits, "block_size": block}
    flat = d.node("Reshape", codes, d.weight(np.array([n, -1])))
    rows = d.node("GatherBlockQuantized", flat, d.indices(n), scales, zeros, **form)
    rows = d.node("Slice", rows, *(d.weight(np.array([end])) for end in (0, k, -1)))
    level = d.accuracy_level()
    d.node("MatMulNBits", rows, codes, scales, zeros, K=k, N=n, accuracy_level=level, **form)


def dequantized(d: Draft) -> None:
    kind, axis = d.pick(*CODE_TYPES), d.pick(0, 1)
    shape, block = [d.pick(9, 64, 100, 400), d.pick(7, 32, 96)], d.pick(0, 5, 8, 16, 24, 32, 128)
    blocks = [-(-size // block) if block and i == axis else size for i, size in enumerate(shape)]
    blocks = blocks if block else d.pick([], [shape[axis]], [shape[axis]])
    inputs = d.codes(kind, shape), d.scales(*blocks), d.pick("", d.codes(kind, blocks))
    weight = d.node("DequantizeLinear", *inputs, axis=axis, block_size=block)
    reader = d.pick("MatMul", "Gemm", "Transpose", "Gather")
    if reader == "Gather":
        d.node("Gather", weight, d.indices(shape[0]))
    elif reader == "Gemm":
        d.node("Gemm", d.activations(4, shape[1]), weight, d.scales(shape[0]), transB=1)
    elif reader == "Transpose":
        d.node("MatMul", d.activations(2, 3, shape[1]), d.node("Transpose", weight))
    else:
        d.node("MatMul", d.activations(2, 3, shape[0]), weight)


FORMS: list[Callable[[Draft], None]] = [layer, table, tied_table, dequantized]


def in_runtime(path: Path, feeds: dict[str, Array], optimizes: bool) -> Array:
    """Optimizing turns a dequantized MatMul into a MatMulNBits that rounds its input."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    result: Array = onnxruntime.InferenceSession(path, options).run(None, feeds)[0]
    return result


def command(*words: str | Path) -> None:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)


def in_fxq(fxq: str, path: Path) -> Array:
    inputs, outputs = path.with_name("inputs.npz"), path.with_name("outputs.npz")
    command(fxq, "run", path, "--input", inputs, "-o", outputs)
    result: Array = np.load(outputs)["y"]
    return result


def sqnr_db(expected: Array, actual: Array) -> float:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        return -np.inf
    signal, noise = expected.astype(float), expected.astype(float) - actual
    return float(10 * np.log10(((signal**2).sum() + 1e-30) / ((noise**2).sum() + 1e-50)))


def check(fxq: str, seed: int, folder: Path) -> bool:
    draft, form = Draft(seed), FORMS[seed % len(FORMS)]
    form(draft)
    source, written = folder / "source.onnx", folder / "written.onnx"
    draft.save(source)
    np.savez(folder / "inputs.npz", allow_pickle=False, **draft.feeds)
    ours = in_fxq(fxq, source)
    command(fxq, "opt", source, "--passes", "dce", "-o", written)
    onnx.checker.check_model(written)
    scores = {
        "read": sqnr_db(in_runtime(source, draft.feeds, optimizes=False), ours),
        "written": sqnr_db(ours, in_runtime(written, draft.feeds, optimizes=True)),
        "read back": sqnr_db(ours, in_fxq(fxq, written)),
    }
    poor = [f"{name} {db:.1f} dB" for name, db in scores.items() if not db >= draft.least_db]
    if poor:
        print(f"seed {seed} ({form.__name__}): {', '.join(poor)}")
    return not poor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fxq")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    passed = 0
    for seed in range(options.seed, options.seed + options.count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                passed += check(options.fxq, seed, Path(folder))
            except Exception as error:  # each runtime has classes of its own
                print(f"seed {seed}: {error}")
    print(f"{passed} of {options.count} agree")
    sys.exit(passed != options.count)


if __name__ == "__main__":
    main()
