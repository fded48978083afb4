"""The examples of the installed `onnx` package, which have every operator and most attributes."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
from onnx import helper
from onnx.backend.test.case.node import collect_testcases

from .case import Array, Case


def as_array(value: object) -> Array | None:
    """None for a type that fxq does not take as an input."""
    plain = isinstance(value, np.ndarray | np.generic) and value.dtype.isbuiltin == 1
    return np.asarray(value) if plain and np.asarray(value).dtype.kind in "fiub" else None


def node_tests() -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(collect_testcases())


def examples() -> dict[str, list[Case]]:
    """By operator."""
    found = defaultdict(list)
    for test in node_tests():
        if not test.model or not test.data_sets or len(test.model.graph.node) > 1:
            continue
        node, (inputs, outputs) = test.model.graph.node[0], test.data_sets[0]
        if "expanded" in test.name or node.domain or "" in node.output:
            continue
        if any(as_array(value) is None for value in (*inputs, *outputs)):
            continue
        given = dict(zip([value.name for value in test.model.graph.input], inputs, strict=True))
        arrays = [as_array(given.get(name)) for name in node.input]
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        # An example names the opset in which its operator last changed.
        opset = max(test.model.opset_import[0].version, 7)
        found[node.op_type].append(Case(node.op_type, arrays, attributes, len(outputs), opset))
    return found
