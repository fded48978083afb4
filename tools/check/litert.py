#!/usr/bin/env python3
"""Compares the pass `lower-integers` with LiteRT's reference kernels, to the bit.

Each seeded case is one operator, built as a .tflite model and as a QDQ graph. It needs
`ai-edge-litert`. The exit status is 1 if any code differs.

    tools/check/litert.py --fxq build/tools/fxq --cases 40
    tools/check/litert.py --fxq build/tools/fxq --store tests/lower/litert.cases
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
TYPES = {"int8": "s8", "uint8": "u8", "int16": "s16", "int32": "s32", "int64": "s64"}
ACTIVATIONS = {"NONE": "", "RELU": "relu(%r)", "RELU6": "clamp(%r, min=0, max=6)"}


@dataclass
class Codes:
    values: Array
    scales: Array
    zero: int = 0
    axis: int = 0


@dataclass
class Case:
    operator: str
    options: Any
    inputs: list[Codes]
    result: Codes  # its values only give the type
    call: str  # of the dequantized %a, %b and %c
    constants: list[Codes] = field(default_factory=list)
    weight_order: tuple[int, ...] = ()  # from LiteRT's axes to fxq's
    activation: str = "NONE"
    rounding: str = "double"


@dataclass
class Draw:
    rng: Generator
    dtype: Any
    most: int  # the largest size of an axis

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def size(self, least: int = 1) -> int:
        return int(self.rng.integers(least, max(self.most, least) + 1))

    def scales(self, typical: float, count: int = 1) -> Array:
        """Powers of two give ties, which tell the roundings apart."""
        scales = typical * self.rng.uniform(0.5, 2, count)
        return np.array(2 ** np.round(np.log2(scales)) if self.pick(0, 1) else scales, np.float32)

    def values(self, dtype: Any, *shape: int) -> Array:
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def codes(self, extent: float, *shape: int) -> Codes:
        limits = np.iinfo(self.dtype)
        zero = 0 if limits.bits == 16 else self.rng.integers(limits.min + 20, limits.max - 20)
        scales = self.scales(2 * extent / (limits.max - limits.min))
        return Codes(self.values(self.dtype, *shape), scales, int(zero))

    def parameters(self, x: Codes, shape: tuple[int, ...], axis: int) -> list[Codes]:
        """A weight and a bias. Only signed weights may have a scale for each channel."""
        count, depth = shape[axis], np.prod(shape) // shape[axis]
        is_unsigned = self.dtype == np.uint8
        scales = self.scales(0.02 / depth**0.5, 1 if is_unsigned else self.pick(1, count))
        weight = Codes(np.maximum(self.values(np.int8, *shape), -127), scales, 0, axis)
        if is_unsigned:
            weight = Codes(self.values(np.uint8, *shape), scales, int(self.rng.integers(100, 156)))
        units = x.scales * scales
        bias = self.rng.uniform(-2, 2, count) / units
        return [weight, Codes(bias.astype(np.int64 if self.dtype == np.int16 else np.int32), units)]


def options(name: str, **members: Any) -> Any:
    table = getattr(schema, name + "OptionsT")()
    vars(table).update(members)
    return table


def window(d: Draw, dilates: bool) -> tuple[list[int], list[int], dict[str, int], str]:
    """Gives the image's sizes, the kernel's, LiteRT's options and fxq's literals."""
    kernel, stride = [d.pick(1, 2, 3) for _ in "hw"], [d.pick(1, 2) for _ in "hw"]
    dilation = [d.pick(1, 1, 2) if dilates else 1 for _ in "hw"]
    reach = [(k - 1) * step + 1 for k, step in zip(kernel, dilation, strict=True)]
    sizes, is_same = [d.size(r) for r in reach], d.pick(0, 1)
    padding = [
        max((-(-n // s) - 1) * s + r - n, 0) * is_same
        for n, s, r in zip(sizes, stride, reach, strict=True)
    ]
    members = {"padding": 1 - is_same, "strideH": stride[0], "strideW": stride[1]}
    if dilates:
        members |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    literals = (
        f"stride={stride}, dilation={dilation}, pad_before={[p // 2 for p in padding]}, "
        f"pad_after={[p - p // 2 for p in padding]}, channels_last=true"
    )
    return sizes, kernel, members, literals


def conv(d: Draw) -> Case:
    sizes, kernel, members, literals = window(d, dilates=True)
    groups, inputs = 1 if d.dtype == np.uint8 else d.pick(1, 1, 2), d.size()
    x = d.codes(4, d.pick(1, 2), *sizes, groups * inputs)
    constants = d.parameters(x, (groups * d.size(), *kernel, inputs), 0)
    call = f"conv(%a, %b, %c, groups={groups}, {literals})"
    table = options("Conv2D", **members)
    return Case("CONV_2D", table, [x], d.codes(8), call, constants, (0, 3, 1, 2))


def depthwise(d: Draw) -> Case:
    sizes, kernel, members, literals = window(d, dilates=True)
    channels, multiple = d.size(), d.pick(1, 1, 2)
    x = d.codes(4, 1, *sizes, channels)
    constants = d.parameters(x, (1, *kernel, channels * multiple), 3)
    call = f"conv(%a, %b, %c, groups={channels}, {literals})"
    table = options("DepthwiseConv2D", depthMultiplier=multiple, **members)
    return Case("DEPTHWISE_CONV_2D", table, [x], d.codes(8), call, constants, (3, 0, 1, 2))


def fully_connected(d: Draw) -> Case:
    depth = d.size() * d.size()
    x = d.codes(4, d.size(), depth)
    constants = d.parameters(x, (2 * d.size(), depth), 0)
    table = options("FullyConnected")
    # Unlike TFLite Micro's, this kernel multiplies by a double, and rounds ties away from zero.
    call = "linear(%a, %b, %c)"
    return Case("FULLY_CONNECTED", table, [x], d.codes(8), call, constants, (0, 1), rounding="away")


def batch_matmul(d: Draw) -> Case:
    depth = d.size()
    inputs = [d.codes(2, 2, d.size(), depth), d.codes(2, d.pick(1, 2), depth, d.size())]
    return Case("BATCH_MATMUL", options("BatchMatMul"), inputs, d.codes(8), "matmul(%a, %b)")


def arithmetic(name: str, d: Draw) -> Case:
    shape = [d.size(2) for _ in range(3)]
    other = d.pick(shape, shape, shape[2:], [shape[0], 1, shape[2]])
    table = options(name) if name == "Mul" else options(name, potScaleInt16=False)
    inputs = [d.codes(4, *shape), d.codes(d.pick(1, 4), *other)]
    return Case(name.upper(), table, inputs, d.codes(8), f"{name.lower()}(%a, %b)")


def pool(operator: str, op: str, d: Draw) -> Case:
    sizes, kernel, members, literals = window(d, dilates=False)
    x = d.codes(8, 1, *sizes, d.size())
    table = options("Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **members)
    return Case(operator, table, [x], x, f"{op}(%a, kernel={kernel}, {literals})")


def softmax(d: Draw) -> Case:
    x = d.codes(d.pick(1, 4, 16, 60), d.size() ** 2, d.size(2) * d.size())
    zero = -128 if d.dtype == np.int8 else 0
    y = Codes(x.values, np.array([1 / (np.iinfo(d.dtype).max + 1 - zero)], np.float32), zero)
    return Case("SOFTMAX", options("Softmax", beta=1.0), [x], y, "softmax(%a)")


KINDS: dict[str, Callable[[Draw], Case]] = {
    "conv": conv,
    "depthwise": depthwise,
    "fully-connected": fully_connected,
    "batch-matmul": batch_matmul,
    "add": partial(arithmetic, "Add"),
    "sub": partial(arithmetic, "Sub"),
    "mul": partial(arithmetic, "Mul"),
    "average-pool": partial(pool, "AVERAGE_POOL_2D", "avg_pool"),
    "max-pool": partial(pool, "MAX_POOL_2D", "max_pool"),
    "softmax": softmax,
}


def tflite_model(case: Case) -> bytes:
    model, graph, operator = schema.ModelT(), schema.SubGraphT(), schema.OperatorT()
    model.version, model.buffers, graph.tensors = 3, [schema.BufferT()], []
    for index, codes in enumerate([*case.inputs, *case.constants, case.result]):
        tensor, q = schema.TensorT(), schema.QuantizationParametersT()
        tensor.shape, tensor.quantization = list(codes.values.shape), q
        tensor.type = getattr(schema.TensorType, codes.values.dtype.name.upper())
        q.scale, q.zeroPoint = list(codes.scales), [codes.zero] * len(codes.scales)
        q.quantizedDimension = codes.axis
        if 0 <= index - len(case.inputs) < len(case.constants):
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(codes.values.tobytes(), np.uint8)
        graph.tensors.append(tensor)
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, case.operator)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    last = len(graph.tensors) - 1
    operator.inputs, operator.outputs = list(range(last)), [last]
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(case.options).__name__[:-1])
    operator.builtinOptions = case.options
    graph.inputs, graph.outputs, graph.operators = list(range(len(case.inputs))), [last], [operator]
    model.operatorCodes, model.subgraphs = [code], [graph]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run_litert(case: Case) -> Array:
    interpreter = Interpreter(
        model_content=tflite_model(case), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for index, codes in enumerate(case.inputs):
        interpreter.set_tensor(index, codes.values)
    interpreter.invoke()
    return np.array(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))


def constant(name: str, values: Array) -> str:
    dtype = TYPES.get(values.dtype.name, "f32")
    elements = ", ".join(str(v) for v in values.ravel())
    return f"%{name} = get_attr : {dtype}{list(values.shape)} = [{elements}]"


def conversion(name: str, op: str, value: str, codes: Codes) -> list[str]:
    scales = codes.scales.reshape(()) if len(codes.scales) == 1 else codes.scales
    limits = np.iinfo(np.int32 if codes.values.dtype == np.int64 else codes.values.dtype)
    literals = f"dtype={TYPES[limits.dtype.name]}, qmin={limits.min}, qmax={limits.max}"
    return [
        constant(name + "s", scales),
        constant(name + "z", np.full(scales.shape, codes.zero, np.int32)),
        f"%{name} = {op}(%{value}, %{name}s, %{name}z, {literals})",
    ]


def qdq_graph(case: Case) -> list[str]:
    """Its inputs are x0 and x1, and its last node is %y."""
    lines = []
    for index, codes in enumerate([*case.inputs, *case.constants]):
        values = codes.values
        if index < len(case.inputs):
            lines += [f"%x{index} = placeholder : {TYPES[values.dtype.name]}{list(values.shape)}"]
        elif values.ndim > 1:
            lines += [constant(f"x{index}", values.transpose(case.weight_order))]
        else:
            lines += [constant(f"x{index}", values.astype(np.int32))]
        lines += conversion("abc"[index], "dequantize", f"x{index}", codes)
    lines += [f"%r = {case.call}"]
    if ACTIVATIONS[case.activation]:
        lines += [f"%f = {ACTIVATIONS[case.activation]}"]
    return lines + conversion(
        "y", "quantize", "r" if case.activation == "NONE" else "f", case.result
    )


def run_fxq(fxq: str, case: Case, folder: Path) -> Array:
    (folder / "qdq.fxir").write_text("\n".join(["fxir 1", *qdq_graph(case), "output(%y)\n"]))
    arrays: dict[str, Any] = {f"x{i}": codes.values for i, codes in enumerate(case.inputs)}
    np.savez(folder / "in.npz", **arrays)
    passes = f"lower-integers(rounding={case.rounding})"
    for arguments in (
        ["opt", "qdq.fxir", "--passes", passes, "-o", "integer.fxq"],
        ["run", "integer.fxq", "--input", "in.npz", "-o", "out.npz", "--backend", "reference"],
    ):
        subprocess.run([fxq, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return np.array(np.load(folder / "out.npz")["y"])


def draw_case(kind: str, dtype: Any, seed: int, most: int) -> Case:
    d = Draw(np.random.default_rng([seed, *kind.encode()]), dtype, most)
    case = KINDS[kind](d)
    if hasattr(case.options, "fusedActivationFunction"):
        case.activation = d.pick("NONE", *ACTIVATIONS)
        case.options.fusedActivationFunction = getattr(
            schema.ActivationFunctionType, case.activation
        )
    return case


def forms() -> list[tuple[str, Any]]:
    every = [(kind, dtype) for kind in KINDS for dtype in (np.int8, np.uint8, np.int16)]
    return [form for form in every if form != ("batch-matmul", np.uint8)]


def delicate_softmax() -> Case:
    """Its rows read reciprocals that differ if the table is made in single precision."""
    rows = np.array(
        [[774, 4066, 7388, -6772, 5903, -1215], [19828, -29449, 15167, 13412, 17677, -1818]],
        np.int16,
    )
    x, y = (Codes(rows, np.array([scale], np.float32)) for scale in (10 / 65535, 1 / 32768))
    return Case("SOFTMAX", options("Softmax", beta=1.0), [x], y, "softmax(%a)")


def store(path: Path) -> None:
    lines = ["# The results of LiteRT's reference kernels. tools/check/litert.py writes this file."]
    cases = {
        f"{kind} {np.dtype(dtype).name} {seed}": draw_case(kind, dtype, seed, 4)
        for kind, dtype in forms()
        for seed in range(2)
    }
    for name, case in (cases | {"softmax int16 delicate": delicate_softmax()}).items():
        lines += ["", f"=== {case.rounding} {name}", *qdq_graph(case)]
        lines += [constant(f"given{i}", codes.values) for i, codes in enumerate(case.inputs)]
        lines += [constant("expected", run_litert(case)), "output(%y)"]
    path.write_text("\n".join(lines) + "\n")


def compare(fxq: str, count: int, only: list[str]) -> bool:
    all_agree = True
    for kind, dtype in forms():
        if only and kind not in only:
            continue
        codes = wrong = 0
        for seed in range(count):
            case = draw_case(kind, dtype, seed, 16)
            expected = run_litert(case)
            with tempfile.TemporaryDirectory() as folder:
                actual = run_fxq(fxq, case, Path(folder))
            codes += expected.size
            same_shape = expected.shape == actual.shape
            wrong += int(np.sum(expected != actual)) if same_shape else expected.size
        print(f"{kind:16} {np.dtype(dtype).name:6} {codes:8} codes, {wrong} differ", flush=True)
        all_agree = all_agree and not wrong
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", type=Path, default=Path("build/tools/fxq"))
    parser.add_argument("--cases", type=int, default=40, help="for each operator and type")
    parser.add_argument("--only", nargs="*", default=[], choices=list(KINDS))
    parser.add_argument("--store", type=Path, help="write small cases for the test suite instead")
    args = parser.parse_args()
    if args.store:
        store(args.store)
        return 0
    return 0 if compare(str(args.fxq.resolve()), args.cases, args.only) else 1


if __name__ == "__main__":
    sys.exit(main())
