"""Products, normalizations, reductions, and layers with a state."""

import random
from typing import Any

import numpy as np

from .case import (
    Array,
    Case,
    axis_of,
    between,
    broadcast_to,
    family,
    family_of,
    flags,
    floats,
    integers,
    perhaps,
    pick,
    several,
    size,
    sizes,
    some_axes,
    whole,
)


@family_of(2)
def matmul() -> Case:
    batch, (rows, depth, columns) = sizes(0, 2), sizes(3, 3)
    a = pick([[depth], [*broadcast_to(batch), rows, depth]])
    b = pick([[depth], [depth, columns], [*broadcast_to(batch), depth, columns]])
    return Case("MatMul", [floats(*a), floats(*b)])


@family_of(2)
def gemm() -> Case:
    rows, depth, columns = sizes(3, 3)
    settings = flags("transA", "transB")
    settings |= {"alpha": pick([1.0, 1.0, 2.0]), "beta": pick([1.0, 0.0, -3.0])}
    opset = pick([11, 22, 29])
    a = [depth, rows] if settings["transA"] else [rows, depth]
    b = [columns, depth] if settings["transB"] else [depth, columns]
    c = floats(*broadcast_to([rows, columns]))
    batch = sizes(0, 1) if opset == 29 else []
    return Case("Gemm", [floats(*batch, *a), floats(*b), perhaps(c)], settings, opset=opset)


@family_of(4)
def normalization() -> Case:
    groups = between(1, 3)
    shape = [size(), groups * between(1, 3), *sizes(1, 2)]
    x, axis = floats(*shape) + pick([0, 3]), axis_of(shape)
    channels = [floats(shape[1]) for _ in range(4)]
    row = [floats(*shape[axis:]), perhaps(floats(*shape[axis:]))]
    return pick(
        [
            Case("BatchNormalization", [x, *channels[:3], np.abs(channels[3])]),
            Case("InstanceNormalization", [x, *channels[:2]], {"epsilon": 0.01}),
            Case("GroupNormalization", [x, *channels[:2]], {"num_groups": groups, "epsilon": 0.01}),
            Case("LayerNormalization", [x, *row], {"axis": axis, "epsilon": 0.01}, pick([1, 3])),
            Case("RMSNormalization", [x, row[0]], {"axis": axis}, opset=23),
            Case("LRN", [floats(*shape[:2], 3, 2)], {"size": pick([1, 3, 5]), "alpha": 0.5}),
            Case(
                pick(["Softmax", "LogSoftmax", "Hardmax"]),
                [x * 9],
                {"axis": axis},
                1,
                pick([11, 13]),
            ),
        ]
    )


@family_of(6)
def reduction() -> Case:
    kind = pick(
        ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
    )
    shape = sizes(0, 3)
    x, axes = floats(*shape), some_axes(len(shape))
    x = np.asarray(np.abs(x) if kind == "LogSum" else x)
    if between(0, 3) == 0:
        return Case(
            f"Reduce{kind}", [x], flags("keepdims") | ({"axes": axes} if axes else {}), 1, 11
        )
    settings = flags("keepdims", "noop_with_empty_axes")
    return Case(f"Reduce{kind}", [x, perhaps(integers(*axes))], settings)


@family
def running() -> Case:
    shape = sizes(1, 3)
    inputs: list[Array | None] = [floats(*shape), np.array(axis_of(shape))]
    return Case(pick(["CumSum", "CumProd"]), inputs, flags("exclusive", "reverse"), opset=26)


@family
def loss() -> Case:
    op = pick(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
    batch, classes, rest = between(1, 5), between(1, 7), several(between(0, 2), 1, 4)
    inputs = [floats(batch, classes, *rest), whole(0, classes - 1, [batch, *rest])]
    settings = {"reduction": pick(["none", "sum", "mean"]), "ignore_index": between(-1, 1)}
    return Case(op, [*inputs, perhaps(np.abs(floats(classes)))], settings)


@family_of(2)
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
        perhaps(np.array(several(batch, 0, steps), np.int32)),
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


@family
def einsum() -> Case:
    size = {label: between(1, 4) for label in "abcdE"}
    terms = ["".join(random.choices("abcdE", k=between(1, 3))) for _ in range(between(1, 3))]
    labels = sorted(set("".join(terms)))
    result = "".join(random.sample(labels, between(0, len(labels))))
    dots, batch = pick([("", []), ("...", [2, 3])])
    equation = ",".join(dots + term for term in terms) + pick(["", f"->{dots}{result}"])
    operands = [floats(*batch, *(size[label] for label in term)) for term in terms]
    return Case("Einsum", [*operands], {"equation": equation})


@family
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


@family
def attention() -> Case:
    heads, copies, queries, keys, past = several(5, 1, 3)
    inputs: list[Array | None] = [floats(2, heads * copies, queries, 4)]
    inputs += [floats(2, heads, keys, 4), floats(2, heads, keys, 6)]
    inputs += [perhaps(floats(2, 1, queries, keys + past))]
    inputs += [floats(2, heads, past, 4), floats(2, heads, past, 6)]
    causal = between(0, 1) if queries > 1 else 0  # ONNX Runtime lets a lone query see every key.
    return Case("Attention", inputs, {"is_causal": causal}, outputs=3, opset=23)
