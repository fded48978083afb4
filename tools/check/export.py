#!/usr/bin/env python3
"""Checks fxq's ONNX exports, and its import of quantized ONNX, against ONNX Runtime.

    ops       each op of tests/export/ops.cases agrees; codes to within one
    nodes     ONNX's node tests still pass there after an import and an export
    traps     each trap, quantized for onnxruntime, reaches its bar there
    models    float exports agree, and quantized ones lose at most 1.5 dB more than in fxq
    sessions  the pass saturate-pairs predicts what unpaired weights lose there, within 1.5 dB;
              needs x86 without VNNI, such as `qemu-x86_64 -cpu Haswell python3 export.py ...`
    tensorrt  exports have TensorRT's form, and each range belongs to the tensor that it names
    speed     exports for onnxruntime against its own quantized models, in CPU time
    imports   models from its quantizer agree in fxq to 20 dB, or as well as they do with float

The last five take folders that hold model.onnx and input.npz, and calib.npz if the inputs are
not to serve for calibration. Every export must pass onnx's full checker. The exit status is 1
if a check fails.

    pip install onnx onnxruntime sympy
    tools/check/export.py --fxq build/tools/fxq ops nodes traps
    tools/check/export.py --fxq build/tools/fxq models speed imports --folders MODELS/*/
"""

import argparse
import json
import logging
import math
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from export_runners import (
    Arrays,
    Fxq,
    Refused,
    calls,
    cpu_milliseconds,
    load,
    optimized_ops,
    run_as_written,
    run_ort,
    session,
    sqnr_db,
)
from onnxruntime import quantization as oq

ROOT = Path(__file__).resolve().parents[2]
NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
FLOAT_DB, INT8_DB, MOST_LOSS_DB, SLOWEST_RATIO = 60, 20, 1.5, 1.25
# Above this, two int8 results differ by the order of float sums more than by quantization.
GOOD_ENOUGH_DB = 55
KINDS = {
    "cpu": ["--target", "cpu"],
    "onnxruntime": ["--target", "onnxruntime"],
    "fbgemm": ["--target", "fbgemm"],
    "tensorrt": ["--target", "tensorrt"],
    "xnnpack": ["--target", "xnnpack"],
    "fbgemm, dynamic": ["--dynamic", "--target", "fbgemm"],
    "cpu, dynamic": ["--dynamic"],
    "onnxruntime, dynamic": ["--dynamic", "--target", "onnxruntime"],
    "weight-only": ["--weight-only"],
    "float16": ["--float16"],
}

# Whether it passed, what was checked, and the figures.
Results = Iterator[tuple[bool, str, str]]


def complete_case(body: str, rng: np.random.Generator) -> str:
    """Gives the ranges elements, and makes every call but a tuple an output."""

    def elements(found: re.Match[str]) -> str:
        count = math.prod(int(size) for size in found[2].split(","))
        numbers = rng.uniform(float(found[3]), float(found[4]), count)
        listed = (numbers if found[1] == "f32" else numbers.astype(int)).tolist()
        return f"{found[1]}[{found[2]}] = {listed}"

    body = re.sub(r"(\w+)\[([\d, ]+)\] = range\((.*), (.*)\)", elements, body)
    tuples = set(re.findall(r"getitem\((%\w+)", body))
    outputs = [name for name in re.findall(r"^(%\w+) = \w+\(", body, re.M) if name not in tuples]
    return f"fxir 1\n{body}\noutput({', '.join(outputs)})\n"


def random_inputs(model: Path, rng: np.random.Generator) -> Arrays:
    free: dict[str, int] = {}
    inputs = {}
    for value in onnx.load(model).graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [
            dim.dim_value or free.setdefault(dim.dim_param, 3 + 2 * len(free))
            for dim in value.type.tensor_type.shape.dim
        ]
        drawn = rng.uniform(-1, 1, shape) if dtype.kind == "f" else rng.integers(256, size=shape)
        inputs[value.name] = drawn.astype(dtype)
    return inputs


def check_ops(fxq: Fxq, _folders: list[Path]) -> Results:
    rng = np.random.default_rng(0)
    for case in (ROOT / "tests/export/ops.cases").read_text().split("=== ")[1:]:
        title, body = case.split("\n", 1)
        graph = fxq.scratch / "case.fxir"
        graph.write_text(complete_case(body, rng))
        model = fxq.export(graph)
        inputs = random_inputs(model, rng)
        ours, theirs = fxq.run(graph, inputs), run_ort(model, inputs)
        wrong = [
            name
            for name, array in ours.items()
            if sqnr_db({name: array}, theirs) < 90
            and not (
                "~" in title
                and array.dtype == theirs[name].dtype == np.uint8
                and np.abs(array.astype(int) - theirs[name]).max() <= 1
            )
        ]
        yield not wrong, title, f"{len(ours)} results; wrong: {', '.join(wrong) or 'none'}"


def check_nodes(fxq: Fxq, _folders: list[Path]) -> Results:
    """Leaves out what fxq does not import, and what ONNX Runtime cannot do from the original."""
    passed = 0
    for case in sorted(NODE_TESTS.iterdir()):
        original = case / "model.onnx"
        try:
            inputs = {
                value.name: onnx.numpy_helper.to_array(
                    onnx.load_tensor(str(case / f"test_data_set_0/input_{index}.pb"))
                )
                for index, value in enumerate(onnx.load(original).graph.input)
            }
            ours = fxq.run(original, inputs)
            if sqnr_db(ours, run_ort(original, inputs)) < FLOAT_DB:
                continue
        except Exception:
            continue
        try:
            agreement = sqnr_db(ours, run_ort(fxq.export(original), inputs))
        except Exception as error:
            yield isinstance(error, Refused), case.name, str(error)[:300]
            continue
        passed += agreement >= FLOAT_DB
        if agreement < FLOAT_DB:
            yield False, case.name, f"{agreement:.1f} dB"
    yield passed > 0, "node tests", f"{passed} agree"


def check_traps(fxq: Fxq, _folders: list[Path]) -> Results:
    for trap in sorted((ROOT / "tests/data/traps").glob("*/case.json")):
        folder, bar = trap.parent, json.loads(trap.read_text())["min_sqnr_db"]
        options = ["--calib", folder / "calib.npz", *KINDS["onnxruntime"]]
        model = fxq.export(fxq.quantize(folder / "model.onnx", *options))
        expected, inputs = load(folder / "expected.npz"), load(folder / "input.npz")
        score = min(sqnr_db(expected, run_ort(model, inputs, exact)) for exact in (False, True))
        yield score >= bar, folder.name, f"{score:.1f} dB, for a bar of {bar}"


def calibration(folder: Path) -> Path:
    return folder / ("calib.npz" if (folder / "calib.npz").exists() else "input.npz")


def quantize(fxq: Fxq, folder: Path, kind: str) -> Path:
    data = ["--calib", calibration(folder)] if KINDS[kind][0] == "--target" else []
    return fxq.quantize(folder / "model.onnx", *KINDS[kind], *data)


def check_models(fxq: Fxq, folders: list[Path]) -> Results:
    for folder in folders:
        inputs = load(folder / "input.npz")
        exact = fxq.run(folder / "model.onnx", inputs)
        agreement = sqnr_db(exact, run_ort(fxq.export(folder / "model.onnx"), inputs))
        yield agreement >= FLOAT_DB, f"{folder.name}, as it is", f"{agreement:.1f} dB"
        for kind in KINDS:
            try:
                model = quantize(fxq, folder, kind)
            except Refused as error:
                yield (
                    bool(re.search("nothing to|already quantized", str(error))),
                    f"{folder.name}, {kind}",
                    str(error),
                )
                continue
            ours = sqnr_db(exact, fxq.run(model, inputs))
            theirs = sqnr_db(exact, run_ort(fxq.export(model), inputs))
            figures = f"{theirs:.1f} dB, against {ours:.1f}"
            passed = theirs >= min(ours - MOST_LOSS_DB, GOOD_ENOUGH_DB)
            yield passed, f"{folder.name}, {kind}", figures


def check_sessions(fxq: Fxq, folders: list[Path]) -> Results:
    for folder in folders:
        inputs = load(folder / "input.npz")
        exact = fxq.run(folder / "model.onnx", inputs)
        for kind in ("xnnpack", "tensorrt"):
            unpaired = ["--weight", "minmax(paired=false)", "--calib", calibration(folder)]
            model = fxq.export(fxq.quantize(folder / "model.onnx", *KINDS[kind], *unpaired))
            imitation = fxq.scratch / "imitation.fxq"
            fxq("opt", model, "--passes", "saturate-pairs", "-o", imitation)
            theirs = sqnr_db(exact, run_ort(model, inputs))
            ours, plain = (sqnr_db(exact, fxq.run(form, inputs)) for form in (imitation, model))
            figures = f"{theirs:.1f} dB; {ours:.1f} with the pass, and {plain:.1f} without"
            miss = abs(min(theirs, GOOD_ENOUGH_DB) - min(ours, GOOD_ENOUGH_DB))
            yield miss <= MOST_LOSS_DB, f"{folder.name}, {kind}", figures


class Reader:
    def __init__(self, model: Path, data: Path) -> None:
        self.remaining = calls(session(model), load(data))

    def get_next(self) -> Arrays | None:
        return next(self.remaining, None)


def own_forms(fxq: Fxq, folder: Path) -> dict[str, Path]:
    """From ONNX Runtime's quantizer, less those that it cannot make or run."""
    u8, s8 = oq.QuantType.QUInt8, oq.QuantType.QInt8
    source = fxq.scratch / "prepared.onnx"
    model = onnx.load(folder / "model.onnx")
    if max(opset.version for opset in model.opset_import) < 13:
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, fxq.scratch / "recent.onnx")
    oq.quant_pre_process(fxq.scratch / "recent.onnx", source, skip_symbolic_shape=True)

    def static(**options: object) -> Callable[[Path], None]:
        data = calibration(folder)
        return lambda path: oq.quantize_static(source, path, Reader(source, data), **options)

    def dynamic(**options: object) -> Callable[[Path], None]:
        return lambda path: oq.quantize_dynamic(source, path, **options)

    operators = oq.QuantFormat.QOperator
    makers = {
        "QDQ u8": static(activation_type=u8, per_channel=True),
        "QDQ s8": static(activation_type=s8),
        "QDQ u8 weights": static(activation_type=u8, weight_type=u8),
        "QOperator u8": static(quant_format=operators, activation_type=u8, per_channel=True),
        "QOperator s8": static(quant_format=operators, activation_type=s8),
        "dynamic": dynamic(op_types_to_quantize=["MatMul", "LSTM"], per_channel=True),
        "dynamic u8 weights": dynamic(weight_type=u8),
    }
    forms = {}
    for name, make in makers.items():
        try:
            make(fxq.scratch / f"{name}.onnx")
            run_ort(fxq.scratch / f"{name}.onnx", load(folder / "input.npz"), exact=True)
        except Exception:
            continue
        forms[name] = fxq.scratch / f"{name}.onnx"
    return forms


def check_speed(fxq: Fxq, folders: list[Path]) -> Results:
    for folder in folders:
        forms, inputs = own_forms(fxq, folder), load(folder / "input.npz")
        for kind, form in (("onnxruntime", "QDQ u8"), ("onnxruntime, dynamic", "dynamic")):
            try:
                model = fxq.export(quantize(fxq, folder, kind))
            except Refused:
                continue
            if form in forms:
                ours, own = cpu_milliseconds([model, forms[form]], inputs, rounds=25)
                ops = dict(optimized_ops(model, fxq.scratch).most_common(8))
                figures = f"{ours:.3f} ms, against {own:.3f}; {ops}"
                yield ours <= SLOWEST_RATIO * own, f"{folder.name}, {kind}", figures


def check_imports(fxq: Fxq, folders: list[Path]) -> Results:
    for folder in folders:
        inputs = load(folder / "input.npz")
        exact = run_ort(folder / "model.onnx", inputs)
        for name, model in own_forms(fxq, folder).items():
            theirs = run_ort(model, inputs, exact=True)
            loss, agreement = sqnr_db(exact, theirs), sqnr_db(theirs, fxq.run(model, inputs))
            lowered = fxq("opt", model, "--passes", "simplify, lower")
            layers = re.findall(r"= (q?)(?:conv|linear)\(", lowered)
            figures = f"agree to {agreement:.1f} dB, and with float to {loss:.1f}; "
            figures += f"{layers.count('q')} of {len(layers)} layers in int8"
            yield agreement >= min(INT8_DB, loss), f"{folder.name}, {name}", figures


def tensorrt_faults(graph: onnx.GraphProto) -> Iterator[str]:
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            zero = stored[node.input[2]]
            if zero.dtype != np.int8 or zero.any():
                yield f"{node.name} is not symmetric int8"
            if node.op_type == "QuantizeLinear" and zero.ndim:
                yield f"{node.name} has more than one scale"
        weight = makers.get(node.input[1]) if len(node.input) > 1 else None
        if node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") and weight is not None:
            if weight.op_type == "DequantizeLinear" and stored[weight.input[1]].ndim != 1:
                yield f"{node.name} lacks a scale for each channel"
            if any(name in makers for name in node.input[2:]):
                yield f"{node.name} lacks a stored float bias"


def with_pairs(folder: Path) -> Path:
    """The float model, with each tensor that the table names quantized to its range."""
    model = onnx.load(folder / "model.onnx")
    header, *lines = (folder / "calibration.cache").read_text().splitlines()
    table = {
        name: struct.unpack(">f", bytes.fromhex(bits))[0]
        for name, bits in (line.rsplit(": ", 1) for line in lines)
    }
    ranges = json.loads((folder / "ranges.json").read_text())
    assert header.startswith("TRT-")
    assert table == {name: -low / 128 for name, (low, _) in ranges.items()}
    graph, make, nodes = model.graph, onnx.helper.make_node, []
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(0, np.int8), "#zero"))
    quantized: dict[str, str] = {}

    def add_pairs(names: list[str]) -> None:
        for name in filter(table.__contains__, names):
            scale = np.array(table[name], np.float32)
            graph.initializer.append(onnx.numpy_helper.from_array(scale, f"{name}#scale"))
            parameters, quantized[name] = [f"{name}#scale", "#zero"], f"{name}#real"
            nodes.append(make("QuantizeLinear", [name, *parameters], [f"{name}#codes"]))
            nodes.append(make("DequantizeLinear", [f"{name}#codes", *parameters], [f"{name}#real"]))

    add_pairs([value.name for value in graph.input])
    for node in graph.node:
        node.input[:] = [quantized.get(name, name) for name in node.input]
        nodes.append(node)
        add_pairs(list(node.output))
    assert quantized.keys() == table.keys()
    copy = onnx.helper.make_graph(nodes, "pairs", graph.input, graph.output, graph.initializer)
    model.graph.CopyFrom(copy)
    onnx.save(model, folder / "pairs.onnx")
    return folder / "pairs.onnx"


def check_tensorrt(fxq: Fxq, folders: list[Path]) -> Results:
    for folder in folders:
        inputs, implicit = load(folder / "input.npz"), fxq.scratch / "implicit"
        exact = fxq.run(folder / "model.onnx", inputs)
        model = quantize(fxq, folder, "tensorrt")
        faults = list(tensorrt_faults(onnx.load(fxq.export(model)).graph))
        fxq("dump", model, "--implicit", implicit)
        onnx.checker.check_model(implicit / "model.onnx", full_check=True)
        ours = sqnr_db(exact, fxq.run(model, inputs))
        files = (fxq.export(model), with_pairs(implicit))
        explicit, ranged = (sqnr_db(exact, run_as_written(file, inputs)) for file in files)
        figures = f"{explicit:.1f} dB explicit, {ranged:.1f} by ranges, against {ours:.1f}"
        passed = not faults and min(explicit, ranged) >= min(ours - MOST_LOSS_DB, GOOD_ENOUGH_DB)
        yield passed, folder.name, "; ".join([figures, *faults])


CHECKS = {
    "ops": check_ops,
    "nodes": check_nodes,
    "traps": check_traps,
    "models": check_models,
    "sessions": check_sessions,
    "tensorrt": check_tensorrt,
    "speed": check_speed,
    "imports": check_imports,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    parser.add_argument("--fxq", default="fxq")
    parser.add_argument("--folders", nargs="+", type=Path, default=[])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for check in args.checks:
            for passed, name, figures in CHECKS[check](Fxq(args.fxq, Path(scratch)), args.folders):
                print(f"{'ok    ' if passed else 'FAILED'} {check}: {name}: {figures}", flush=True)
                failures += not passed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
