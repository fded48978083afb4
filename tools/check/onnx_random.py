#!/usr/bin/env python3
"""Compares `fxq run` with ONNX Runtime on single operators with random sizes and attributes.

ONNX's node tests try few combinations, and no free dimensions. Here half the models leave the
first input's sizes free. A model that ONNX Runtime refuses is skipped. The exit status is 1 if fxq
refuses or differs on any other.

    tools/check/onnx_random.py --fxq build/tools/fxq --rounds 50
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
pick = random.choice
between = random.randint


@dataclass
class Case:
    op: str
    inputs: list[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 22


def several(count: int, low: int, high: int) -> list[int]:
    return [between(low, high) for _ in range(count)]


def floats(*shape: int) -> Array:
    return np.asarray(np.random.standard_normal(shape), np.float32)


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


def perhaps(value: Array) -> Array | None:
    return pick([value, None])


def window(axes: int) -> dict[str, Any]:
    return {"strides": several(axes, 1, 3), "dilations": several(axes, 1, 2)}


def conv_transpose() -> Case:
    axes, groups = between(1, 3), between(1, 2)
    channels, filters = groups * between(1, 3), between(1, 3)
    kernel = several(axes, 3, 4)
    settings: dict[str, Any] = window(axes) | {"group": groups}
    settings["output_padding"] = [between(0, stride - 1) for stride in settings["strides"]]
    settings |= pick(
        [
            {"pads": several(2 * axes, 0, 2)},
            {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"])},
        ]
    )
    x = floats(2, channels, *several(axes, 1, 5))
    inputs = [x, floats(channels, filters, *kernel), perhaps(floats(groups * filters))]
    return Case("ConvTranspose", inputs, settings)


def pool() -> Case:
    axes, op = between(1, 3), pick(["MaxPool", "AveragePool", "LpPool"])
    kernel = several(axes, 1, 3)
    settings = window(axes) | {"kernel_shape": kernel, "ceil_mode": between(0, 1)}
    settings["pads"] = [between(0, size - 1) for size in kernel * 2]
    own = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]
    settings[own] = between(0, 1) + (op == "LpPool")
    outputs = between(1, 2) if op == "MaxPool" else 1
    return Case(op, [floats(2, 3, *several(axes, 5, 8))], settings, outputs)


def resize() -> Case:
    x = floats(2, 3, *several(2, 2, 9))
    mode = pick(["nearest", "linear", "cubic"])
    modes = ["half_pixel", "pytorch_half_pixel", "asymmetric"]
    if mode != "nearest":  # Its ties fall either way in float32.
        modes += ["half_pixel_symmetric"]
    settings: dict[str, Any] = {"mode": mode}
    scales = sizes = roi = None
    if between(0, 1):
        choices = [0.5, 0.6, 0.75, 1.0, 1.5, 1.7, 2.0, 3.0]
        scales = np.array([1, 1, pick(choices), pick(choices)], np.float32)
    else:
        sizes = integers(2, 3, *several(2, 2, 12))
        modes += ["align_corners"]
        if (sizes[2:] != x.shape[2:]).all():  # ONNX Runtime does not crop an axis that stays.
            modes += ["tf_crop_and_resize"]
    settings["coordinate_transformation_mode"] = coordinates = pick(modes)
    if coordinates == "tf_crop_and_resize":
        starts, ends = np.random.uniform(-0.2, 0.4, 2), np.random.uniform(0.6, 1.2, 2)
        roi = np.array([0, 0, *starts, 1, 1, *ends], np.float32)
        settings["extrapolation_value"] = 7.0
    elif mode != "nearest":
        settings["antialias"] = between(0, 1)
    if mode == "nearest":
        settings["nearest_mode"] = pick(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
    if mode == "cubic":
        settings |= {"exclude_outside": between(0, 1), "cubic_coeff_a": pick([-0.5, -0.75])}
    return Case("Resize", [x, roi, scales, sizes], settings)


def old_resize() -> Case:
    op, opset = pick([("Upsample", 9), ("Resize", 10)])
    scales = np.array([1, 1, *(pick([0.5, 0.75, 1.5, 2]) for _ in range(2))], np.float32)
    mode = pick(["nearest", "linear"])
    return Case(op, [floats(1, 2, *several(2, 2, 9)), scales], {"mode": mode}, opset=opset)


def recurrent() -> Case:
    op, gates, functions = pick([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = pick(["forward", "reverse", "bidirectional"])
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, width, size = several(4, 1, 10)
    inputs = [
        floats(steps, batch, width),
        floats(ways, gates * size, width) / 3,
        floats(ways, gates * size, size) / 3,
        perhaps(floats(ways, 2 * gates * size)),
        perhaps(np.array(several(batch, 1, steps), np.int32)),
        perhaps(floats(ways, batch, size)),
    ]
    settings: dict[str, Any] = {"direction": direction, "hidden_size": size}
    settings |= pick([{}, {"clip": 0.7}])
    if between(0, 1):
        names = ["Tanh", "Sigmoid", "Softsign", "HardSigmoid"]
        settings["activations"] = [pick(names) for _ in range(ways * functions)]
        settings |= {"activation_alpha": [0.3] * 6, "activation_beta": [0.4] * 6}
    if op == "GRU":
        settings["linear_before_reset"] = between(0, 1)
    if op == "LSTM":
        inputs += [perhaps(floats(ways, batch, size)), perhaps(floats(ways, 3 * size))]
        settings["input_forget"] = between(0, 1)
    return Case(op, inputs, settings, outputs=3 if op == "LSTM" else 2)


def einsum() -> Case:
    size = {label: between(1, 4) for label in "abcdE"}
    terms = ["".join(random.choices("abcdE", k=between(1, 3))) for _ in range(between(1, 3))]
    labels = sorted(set("".join(terms)))
    result = "".join(random.sample(labels, between(0, len(labels))))
    dots, batch = pick([("", []), ("...", [2, 3])])
    equation = ",".join(dots + term for term in terms) + pick(["", f"->{dots}{result}"])
    operands = [floats(*batch, *(size[label] for label in term)) for term in terms]
    return Case("Einsum", [*operands], {"equation": equation})


def fourier() -> Case:
    parts = between(1, 2)
    if between(0, 1):
        length = between(2, 20)
        inputs = [floats(2, between(20, 50), 1), np.array(between(1, 7)), perhaps(floats(length))]
        return Case("STFT", [*inputs, np.array(length)], {"onesided": between(0, 1)})
    inverse = between(0, 1)
    settings = {"inverse": inverse, "onesided": between(0, 1) if parts == 1 + inverse else 0}
    x = floats(2, *several(2, 2, 13), parts)
    # ONNX Runtime does not fill half a spectrum with zeros as NumPy and the standard do.
    given = None if inverse and settings["onesided"] else perhaps(np.array(between(2, 30)))
    return Case("DFT", [x, given, np.array(between(1, 2))], settings)


def grid_sample() -> Case:
    axes = between(2, 3)
    settings = {
        "mode": pick(["linear", "nearest", "cubic"]),
        "padding_mode": pick(["zeros", "border", "reflection"]),
        "align_corners": between(0, 1),
    }
    inputs = [floats(2, 3, *several(axes, 2, 6)), floats(2, *several(axes, 1, 4), axes)]
    return Case("GridSample", [*inputs], settings, opset=20)


def roi_align() -> Case:
    corners = np.random.uniform(-3, 12, (4, 2))
    boxes = np.hstack([corners, corners + np.random.uniform(0, 12, (4, 2))]).astype(np.float32)
    settings = {
        "coordinate_transformation_mode": pick(["half_pixel", "output_half_pixel"]),
        "mode": pick(["avg", "max"]),
        "output_height": between(1, 3),
        "output_width": between(1, 3),
        "sampling_ratio": between(0, 2),
        "spatial_scale": pick([1.0, 0.5]),
    }
    inputs = [floats(2, 3, 9, 11), boxes, integers(*several(4, 0, 1))]
    return Case("RoiAlign", [*inputs], settings, opset=16)


def deform_conv() -> Case:
    groups, offset_groups = several(2, 1, 2)
    kernel, image, pads = several(2, 1, 3), several(2, 5, 7), several(4, 0, 1)
    settings = window(2) | {"pads": pads, "group": groups, "offset_group": offset_groups}
    reach = (np.array(kernel) - 1) * settings["dilations"]
    out = (np.array(image) + pads[:2] + pads[2:] - reach - 1) // settings["strides"] + 1
    taps = offset_groups * kernel[0] * kernel[1]
    inputs = [floats(2, 4, *image), floats(6, 4 // groups, *kernel), floats(2, 2 * taps, *out)]
    return Case(
        "DeformConv", [*inputs, perhaps(floats(6)), perhaps(floats(2, taps, *out))], settings
    )


def attention() -> Case:
    heads, copies, queries, keys, past = several(5, 1, 3)
    inputs: list[Array | None] = [floats(2, heads * copies, queries, 4)]
    inputs += [floats(2, heads, keys, 4), floats(2, heads, keys, 6)]
    inputs += [perhaps(floats(2, 1, queries, keys + past))]
    inputs += [floats(2, heads, past, 4), floats(2, heads, past, 6)]
    causal = between(0, 1) if queries > 1 else 0  # ONNX Runtime lets a lone query see every key.
    return Case("Attention", inputs, {"is_causal": causal}, outputs=3, opset=23)


def along_an_axis() -> Case:
    shape = several(between(1, 4), 1, 5)
    axis = between(-len(shape), len(shape) - 1)
    x = np.round(floats(*shape) * 2)
    indices = np.random.randint(-shape[axis], shape[axis], shape)
    flag = between(0, 1)
    reduction = pick(["add", "mul", "min", "max"])
    bounds = [integers(between(-6, 6)) for _ in range(2)]
    pads = integers(*several(2, 0, shape[axis] - 1))
    return pick(
        [
            Case(
                "TopK", [x, integers(between(1, shape[axis]))], {"axis": axis, "largest": flag}, 2
            ),
            Case(pick(["ArgMax", "ArgMin"]), [x], {"axis": axis, "select_last_index": flag}),
            Case("ScatterElements", [x, indices, x + 1], {"axis": axis, "reduction": reduction}),
            Case("Slice", [x, *bounds, integers(axis), integers(pick([-2, -1, 1, 3]))]),
            Case(
                "Pad", [x, pads, None, integers(axis)], {"mode": pick(["wrap", "reflect", "edge"])}
            ),
            Case("Tile", [x, integers(*several(len(shape), 1, 3))]),
            Case("ReduceLogSumExp", [x, integers(axis)], {"keepdims": flag}),
            Case("LpNormalization", [x], {"axis": axis, "p": 1 + flag}),
            Case("Trilu", [x, np.array(between(-3, 3))], {"upper": flag}),
        ]
    )


FAMILIES: list[Callable[[], Case]] = [
    conv_transpose,
    pool,
    resize,
    old_resize,
    recurrent,
    einsum,
    fourier,
    grid_sample,
    roi_align,
    deform_conv,
    attention,
    along_an_axis,
]


def build(case: Case) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The inputs after the first are all data, or else all constants."""
    names = [f"in{i}" if value is not None else "" for i, value in enumerate(case.inputs)]
    given = {
        name: value for name, value in zip(names, case.inputs, strict=True) if value is not None
    }
    feed = given if between(0, 2) == 0 and case.opset > 10 else {"in0": given["in0"]}
    inputs = []
    for name, value in feed.items():
        free = name == "in0" and between(0, 1)
        shape = [f"size{axis}" for axis in range(value.ndim)] if free else list(value.shape)
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        inputs.append(helper.make_tensor_value_info(name, dtype, shape))
    outputs = [f"out{i}" for i in range(case.outputs)]
    graph = helper.make_graph(
        [helper.make_node(case.op, names, outputs, **case.attributes)],
        "case",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in given.items() if name not in feed],
    )
    opsets = [helper.make_opsetid("", case.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def problem_with(fxq: str, case: Case, folder: Path) -> str | None:
    """Empty if the two agree, and None if ONNX Runtime refuses the model."""
    model, feed = build(case)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    except Exception:  # Its errors have no common base.
        return None
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "in.npz", **feed)
    command = [fxq, "run", "model.onnx", "--input", "in.npz", "-o", "out.npz", "--threads", "1"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        return done.stderr.strip() or f"status {done.returncode}"
    with np.load(folder / "out.npz") as results:
        for index, wanted in enumerate(expected):
            found = results[f"out{index}"]
            if found.shape != wanted.shape:
                return f"output {index} has the shape {found.shape}, not {wanted.shape}"
            if not np.allclose(found, wanted, rtol=1e-3, atol=2e-4):
                return f"output {index} is off by up to {np.abs(found - wanted).max():.3g}"
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fxq", default="build/tools/fxq", help="the path of the command to test")
    parser.add_argument("--rounds", type=int, default=50, help="models for each family")
    parser.add_argument("--only", default="", help="a regular expression for the families' names")
    args = parser.parse_args()

    onnxruntime.set_default_logger_severity(4)
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for family in (f for f in FAMILIES if re.search(args.only, f.__name__)):
            for seed in range(args.rounds):
                random.seed(seed)
                np.random.seed(seed)
                case = family()
                problem = problem_with(str(Path(args.fxq).resolve()), case, Path(folder))
                counts["skipped" if problem is None else "differ" if problem else "agree"] += 1
                if problem:
                    shown = [
                        x if x is None else x.tolist() if x.size < 5 else x.shape
                        for x in case.inputs
                    ]
                    print(f"{case.op}, seed {seed}, {shown}, {case.attributes}: {problem}")
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("agree", "differ", "skipped")))
    return int(counts["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main())
