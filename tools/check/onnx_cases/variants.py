"""From a case to a model: other dtypes, values that are not finite, free sizes and constants."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .case import Array, Case, between, pick

DTYPES = {
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(int8)": np.int8,
    "tensor(uint8)": np.uint8,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}


def data_inputs(case: Case) -> tuple[list[int], list[type]]:
    """The inputs that share their type with the first f32 one, and the other types allowed them."""
    given = [i for i, x in enumerate(case.inputs) if x is not None and x.dtype == np.float32]
    if case.body or case.domain or not given:
        return given[:1], []
    schema = onnx.defs.get_schema(case.op, case.opset)
    names = [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in given]
    allowed = [c.allowed_type_strs for c in schema.type_constraints if c.type_param_str == names[0]]
    dtypes: list[type] = [DTYPES[name] for name in DTYPES if allowed and name in allowed[0]]
    return [i for i, name in zip(given, names, strict=True) if name == names[0]], dtypes


def converted(x: Array, dtype: type) -> Array:
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return x.astype(dtype)
    numbers = np.clip(np.nan_to_num(np.round(x * 3)), -100, 100)
    return np.asarray(np.abs(numbers) if dtype == np.uint8 else numbers).astype(dtype)


def spoiled(x: Array) -> Array:
    x = x.copy()
    values = pick([[np.nan], [np.inf], [-np.inf], [np.nan, np.inf, -np.inf, -0.0]])
    for _ in range(between(1, 3) if x.size else 0):
        x.flat[between(0, x.size - 1)] = pick(values)
    return x


def vary(case: Case) -> Case:
    places, dtypes = data_inputs(case)
    inputs = list(case.inputs)
    dtype = pick([*dtypes, dtypes[0]]) if dtypes and between(0, 2) == 0 else np.float32
    # Scales stay finite, as do weights that meet padding.
    data = [i for i in places if i == 0 or not re.search("Conv|Q|PRelu|ToFloat", case.op)]
    spoils = pick([data[:1], [pick(data)], [], []]) if data and not case.finite else []
    for i, x in enumerate(inputs):
        if x is not None and i in places:
            x = converted(x, dtype)
            inputs[i] = spoiled(x) if i in spoils and x.dtype.kind == "f" else x
    return replace(case, inputs=inputs)


def nodes_of(case: Case, inputs: list[str], outputs: list[str]) -> list[onnx.NodeProto]:
    if case.body:
        return list(onnx.parser.parse_graph(f"case () => () {{ {case.body} }}").node)
    return [helper.make_node(case.op, inputs, outputs, domain=case.domain, **case.attributes)]


def declare_outputs(model: onnx.ModelProto, results: list[Array]) -> None:
    for output, result in zip(model.graph.output, results, strict=False):
        output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(result.dtype)


def build(case: Case) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """The inputs after the first are all data, or else all constants."""
    names = [f"in{i}" if value is not None else "" for i, value in enumerate(case.inputs)]
    given = {name: x for name, x in zip(names, case.inputs, strict=True) if x is not None}
    feed = given if between(0, 2) == 0 and case.opset > 10 else dict(list(given.items())[:1])
    inputs = []
    for name, value in feed.items():
        free = name == "in0" and between(0, 1)
        shape = [f"size{axis}" for axis in range(value.ndim)] if free else list(value.shape)
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        inputs.append(helper.make_tensor_value_info(name, dtype, shape))
    outputs = [f"out{i}" for i in range(case.outputs)]
    graph = helper.make_graph(
        nodes_of(case, names, outputs),
        "case",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in given.items() if name not in feed],
    )
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    opsets.append(helper.make_opsetid("ai.onnx.ml", 4))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed
