"""Operators that work element by element."""

import numpy as np

from .case import (
    Array,
    Case,
    between,
    broadcast_to,
    family,
    family_of,
    flags,
    floats,
    perhaps,
    pick,
    sizes,
    whole,
)

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu
Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Pow Sub Sum"
# ONNX's numbers for f32, u8, s8, u16, s16, s32, s64, bool, f16, f64, u32 and u64.
TYPES = [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13]


def wide(*shape: int) -> Array:
    """Of many magnitudes, with ties and zeros."""
    x = floats(*shape) * pick([1e-4, 1, 1, 4, 40])
    return np.asarray(pick([x, np.round(x * 2) / 2]), np.float32)


@family_of(16)
def unary() -> Case:
    return Case(pick(UNARY.split()), [wide(*sizes(0))], opset=24)


@family_of(10)
def binary() -> Case:
    shape = sizes(0)
    return Case(pick(BINARY.split()), [wide(*broadcast_to(shape)) for _ in range(2)])


@family_of(2)
def with_a_number() -> Case:
    """The constants that simplifying looks for."""
    number = np.array(pick([0, 1, -1, 2, 3, 0.5, -0.5]), np.float32)
    inputs: list[Array | None] = [wide(*sizes(1)), number]
    return Case(pick(["Add", "Sub", "Mul", "Div", "Pow"]), pick([inputs, inputs, inputs[::-1]]))


@family_of(8)
def with_settings() -> Case:
    shape = sizes(0)
    x, y = wide(*shape), wide(*broadcast_to(shape))
    alpha = {"alpha": pick([0.0, 0.3, 2.0, -1.0])}
    return pick(
        [
            Case("Clip", [x, perhaps(floats()), perhaps(floats())]),
            Case("Mod", [x, y], flags("fmod"), opset=pick([13, 28])),
            Case("PRelu", [x, y]),
            Case("Pow", [x, whole(0, 3, broadcast_to(shape))]),
            Case("Where", [np.asarray(wide(*broadcast_to(shape)) > 0), x, y]),
            Case("Gelu", [x], {"approximate": "tanh"}),
            Case("IsInf", [x], flags("detect_negative", "detect_positive")),
            Case(pick(["Elu", "LeakyRelu", "Selu", "HardSigmoid", "ThresholdedRelu"]), [x], alpha),
            Case("Shrink", [x], {"bias": 1.0, "lambd": 1.5}),
        ]
    )


@family_of(3)
def bits() -> Case:
    shape = sizes(0)
    dtype = pick([np.uint8, np.int8, np.int16, np.uint32, np.int64, np.uint64])
    x, y = (whole(-300, 300, broadcast_to(shape)).astype(dtype) for _ in range(2))
    direction = {"direction": pick(["LEFT", "RIGHT"])}
    return pick(
        [
            Case(pick(["And", "Or", "Xor"]), [np.asarray(x > 9), np.asarray(y > 9)]),
            Case(pick(["BitwiseAnd", "BitwiseOr", "BitwiseXor"]), [x, y]),
            Case("BitwiseNot", [x]),
            Case("BitShift", [x, np.asarray(y % 70)], direction, opset=pick([11, 28])),
        ]
    )


@family_of(3)
def casts() -> Case:
    """A float that an integer type cannot hold has no defined result, so all are small."""
    x = np.asarray(np.minimum(np.abs(wide(*sizes(0))), 127))
    like: Array = np.zeros(1, pick([np.float16, np.float32, np.float64, np.int32, np.bool_]))
    rounded = "like = CastLike(in0, in1) out0 = Cast<to=11>(like)"
    return pick(
        [
            Case("Cast", [x], {"to": pick(TYPES)}, finite=True),
            Case("", [x, like], body=rounded, finite=True),
        ]
    )


@family
def certain_draws() -> Case:
    """Each runtime draws its own numbers, so these have one possible result."""
    like = [floats(*sizes(0))]
    shape = {"shape": [between(1, 5), 2]}
    normal, uniform = {"mean": 1.5, "scale": 1e-30}, {"low": 2.0, "high": 2.0}
    logits = 200 * np.eye(between(1, 9), dtype=np.float32)
    return pick(
        [
            Case("RandomNormal", [], normal | shape, opset=17),
            Case("RandomUniform", [], uniform | shape, opset=17),
            Case("RandomNormalLike", [*like], normal, opset=17),
            Case("RandomUniformLike", [*like], uniform, opset=17),
            Case("Bernoulli", [whole(0, 1, sizes(0), np.float32)], finite=True),
            Case("Multinomial", [logits], {"sample_size": 3}, opset=17, finite=True),
        ]
    )
