#!/usr/bin/env python3
"""Compares fxq with ONNX Runtime on random networks that it has saved at its default level.

On x86-64 those have the operators of com.microsoft.nchwc, in blocks of 16 channels with AVX-512 and
of 8 without. The exit status is 1 if a result differs, or a refusal is not for the size of a block.

    tools/check/optimized.py --fxq build/tools/fxq --rounds 200
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

WIDTHS = ([16, 32, 48], [8, 16, 24, 32], [3, 4, 6, 12, 16, 20, 30, 32])
ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "LeakyRelu", "Identity"]


class Network:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.widths = WIDTHS[seed % len(WIDTHS)]
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.channels = self.pick([1, 3, *self.widths])
        self.value = "x"

    def pick(self, options: list[Any]) -> Any:
        return options[self.random.integers(len(options))]

    def constant(self, array: Any) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(array, np.float32), name))
        return name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.value = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [self.value], **attributes))
        return self.value

    def conv(self, outputs: int | None = None, groups: int = 1, side: int | None = None) -> str:
        """Its filters differ in size, as after a batch norm."""
        outputs, side = outputs or self.pick(self.widths), side or self.pick([1, 3])
        w = self.random.normal(size=(outputs, self.channels // groups, side, side))
        w *= self.random.lognormal(0, 0.5, (outputs, 1, 1, 1)) / np.sqrt(w[0].size)
        bias = [self.constant(self.random.normal(size=outputs))] * self.pick([0, 1])
        self.channels = outputs
        pads = [side // 2] * 4
        return self.add("Conv", self.value, self.constant(w), *bias, group=groups, pads=pads)

    def activation(self) -> None:
        self.add(self.pick(ACTIVATIONS), self.value)

    def grouped(self) -> None:
        groups = self.pick([self.channels, 2 - self.channels % 2])
        self.conv(self.channels, groups)

    def residual(self) -> None:
        self.add(self.pick(["Add", "Mul", "Sum"]), self.value, self.conv(self.channels))

    def excitation(self) -> None:
        source = self.value
        self.add(self.pick(["GlobalAveragePool", "GlobalMaxPool"]), source)
        gate = self.add("Sigmoid", self.conv(self.channels, side=1))
        self.add(self.pick(["Mul", "Add"]), source, gate)

    def concat(self) -> None:
        source, channels = self.value, self.channels
        self.add("Concat", source, self.conv(), axis=1)
        self.channels += channels

    def norm(self) -> None:
        vectors = [self.constant(self.random.uniform(0.5, 2, self.channels)) for _ in range(4)]
        self.add("BatchNormalization", self.value, *vectors, epsilon=1e-3)

    def scale(self) -> None:
        shape = self.pick([(), (self.channels, 1, 1), (1, self.channels, 1, 1)])
        self.add("Mul", self.value, self.constant(self.random.uniform(0.5, 2, shape)))

    def pool(self) -> None:
        op = self.pick(["MaxPool", "AveragePool"])
        counts = {"count_include_pad": self.pick([0, 1])} if op == "AveragePool" else {}
        self.add(op, self.value, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 1], **counts)

    def upsample(self) -> None:
        self.add(
            "Resize",
            self.value,
            "",
            self.constant([1, 1, 2, self.pick([1, 2])]),
            mode=self.pick(["nearest", "linear"]),
            nearest_mode="floor",
            coordinate_transformation_mode=self.pick(["asymmetric", "half_pixel", "align_corners"]),
        )


def random_model(seed: int) -> tuple[onnx.ModelProto, Any]:
    net = Network(seed)
    x = net.random.normal(size=(2, net.channels, 6, 5)).astype(np.float32)
    shape = net.pick([list(x.shape), ["n", net.channels, "h", "w"]])
    if net.pick([False, False, True]):
        x, shape = x.transpose(0, 2, 3, 1).copy(), [shape[axis] for axis in (0, 2, 3, 1)]
        net.add("Transpose", "x", perm=[0, 3, 1, 2])
    steps = [net.activation, net.grouped, net.residual, net.excitation, net.concat]
    steps += [net.norm, net.scale, net.pool, net.upsample]
    for _ in range(4):
        net.conv()
        net.pick(steps)()
        net.pick(steps)()
    net.add("Transpose", net.value, perm=net.pick([[0, 1, 2, 3], [0, 2, 3, 1]]))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)]
        for name, sizes in (("x", shape), (net.value, [None] * 4))
    ]
    graph = helper.make_graph(net.nodes, "network", ends[0], ends[1], net.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), x


def check(fxq: str, seed: int, folder: Path, seen: Counter[str]) -> str:
    model, x = random_model(seed)
    saved = folder / "saved.onnx"
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(saved)
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    (expected,) = ort.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    np.save(folder / "x.npy", x)
    command = [fxq, "run", saved, "--input", folder / "x.npy", "-o", folder / "y.npy"]
    run = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if run.returncode:
        return "ambiguous" if "show which" in run.stderr else f"fails: {run.stderr.strip()}"
    seen.update({n.op_type for n in onnx.load(saved).graph.node if n.domain.endswith("nchwc")})
    actual = np.load(folder / "y.npy")
    tolerance = 1e-4 * np.abs(expected).max()
    agrees = actual.shape == expected.shape and np.allclose(actual, expected, 0, tolerance)
    return "agree" if agrees else "differ"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", required=True)
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    seen: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [check(args.fxq, seed, Path(folder), seen) for seed in range(args.rounds)]
    faults = [(seed, v) for seed, v in enumerate(verdicts) if v not in ("agree", "ambiguous")]
    for seed, verdict in faults:
        print(f"seed {seed}: {verdict}")
    print(f"{verdicts.count('agree')} agree, {verdicts.count('ambiguous')} are ambiguous")
    print("networks with each operator:", dict(seen))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
