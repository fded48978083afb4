"""Operators on codes, of the standard and of ONNX Runtime."""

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
    perhaps,
    pick,
    several,
    sizes,
    whole,
)

MICROSOFT = "com.microsoft"


def codes(dtype: type, *shape: int) -> Array:
    """Signed ones are of 7 bits, or ONNX Runtime's products would saturate on some processors."""
    return whole(-64, 63, [*shape], dtype) if dtype == np.int8 else whole(0, 255, [*shape], dtype)


def scales(*shape: int) -> Array:
    return np.asarray(np.random.uniform(0.01, 0.05, shape), np.float32)


def coded(dtype: type, *shape: int) -> list[Array | None]:
    return [codes(dtype, *shape), scales(), codes(dtype)]


def result(dtype: type, factor: float = 1) -> list[Array | None]:
    return [np.asarray(scales() * factor), codes(dtype)]


@family_of(3)
def conversion() -> Case:
    shape, dtype = sizes(1, 3), pick([np.uint8, np.int8, np.int16])
    settings = {"axis": axis_of(shape)}
    each = pick([[], [shape[settings["axis"]]]])
    parameters, domain = [scales(*each), codes(dtype, *each)], pick(["", MICROSOFT])
    return pick(
        [
            Case("QuantizeLinear", [floats(*shape), *parameters], settings, domain=domain),
            Case("DequantizeLinear", [codes(dtype, *shape), *parameters], settings, domain=domain),
            Case("DynamicQuantizeLinear", [floats(*shape)], outputs=3),
        ]
    )


@family_of(5)
def integer_product() -> Case:
    rows, depth, columns = pick([sizes(3, 3), [4, 6, 4]])
    depth = max(depth, 1)  # or ONNX Runtime leaves its result unwritten
    each = pick([[], [columns]])
    a, a_zero = codes(np.uint8, *sizes(0, 1), rows, depth), codes(np.uint8)
    b, b_scale, b_zero = codes(np.int8, depth, columns), scales(*each), codes(np.int8, *each)
    both = [scales(*pick([[], [1], [rows, 1]])), b_scale]
    # ONNX Runtime would scale the bias by the rows' scales too.
    first_bias = perhaps(floats(columns)) if both[0].ndim < 2 else None
    bias, y = perhaps(floats(columns)), result(np.uint8, 20)
    gemm = [*coded(np.uint8, rows, depth), b, b_scale, b_zero, whole(-99, 99, [columns], np.int32)]
    to_float = [a, b, *pick([both, both[::-1]]), a_zero, b_zero, first_bias]
    return pick(
        [
            Case("MatMulInteger", [a, b, a_zero, b_zero]),
            Case("QLinearMatMul", [a, scales(), a_zero, b, b_scale, b_zero, *y]),
            Case("MatMulIntegerToFloat", to_float, domain=MICROSOFT),
            Case(
                "DynamicQuantizeMatMul",
                [floats(*a.shape), b, b_scale, b_zero, bias],
                domain=MICROSOFT,
            ),
            Case("QGemm", gemm + pick([[], y]), {"alpha": pick([1.0, 0.5])}, domain=MICROSOFT),
        ]
    )


@family_of(2)
def integer_conv() -> Case:
    groups, filters = between(1, 2), 2 * between(1, 5)
    x = coded(np.uint8, 2, 3 * groups, *several(2, 4, 7))
    weight, zero = codes(np.int8, filters, 3, *several(2, 1, 3)), np.array(0, np.int8)
    settings = {"group": groups, "pads": several(4, 0, 1), "strides": several(2, 1, 2)}
    rest = [scales(*pick([[], [filters]])), zero, *result(np.uint8, 20)]
    bias = perhaps(whole(-999, 999, [filters], np.int32))
    return pick(
        [
            Case("ConvInteger", [x[0], weight, x[2]], settings),
            Case("QLinearConv", [*x, weight, *rest, bias], settings, domain=pick(["", MICROSOFT])),
        ]
    )


@family_of(6)
def on_codes() -> Case:
    dtype, shape = pick([np.uint8, np.int8]), several(4, 2, 5)
    x, y = coded(dtype, *shape), result(dtype)
    other, last = coded(dtype, *broadcast_to(shape)), flags("channels_last")
    shares: list[Array | None] = [
        np.array(1 / 256, np.float32),
        np.array(0 if dtype == np.uint8 else -128, dtype),
    ]
    case = pick(
        [
            Case(pick(["QLinearAdd", "QLinearMul"]), x + other + y),
            Case("QLinearAveragePool", x + y, {"kernel_shape": [2, 2]} | last),
            Case("QLinearGlobalAveragePool", x + y, last),
            Case("QLinearConcat", y + x + coded(dtype, *shape), {"axis": axis_of(shape)}),
            Case("QLinearLeakyRelu", x + y, {"alpha": 0.2}),
            Case("QLinearSigmoid", x + y),
            Case(
                "QLinearSoftmax", [*x, *shares], {"axis": axis_of(shape), "opset": pick([11, 13])}
            ),
            Case("QLinearWhere", [floats(*shape) > 0, *x, *other, *y]),
        ]
    )
    case.domain, case.finite = MICROSOFT, True
    return case


@family
def quantized_lstm() -> Case:
    steps, batch, width, hidden = several(4, 1, 5)
    weights = [codes(np.int8, 1, rows, 4 * hidden) for rows in (width, hidden)]
    parameters: list[Array | None] = [scales(1) / 8, np.zeros(1, np.int8)] * 2
    inputs = [floats(steps, batch, width), *weights, perhaps(floats(1, 8 * hidden)), *[None] * 4]
    return Case(
        "DynamicQuantizeLSTM",
        inputs + parameters,
        {"hidden_size": hidden},
        3,
        domain=MICROSOFT,
        finite=True,
    )
