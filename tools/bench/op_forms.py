"""The forms that ops.py times: each operator as models use it, at the sizes that they have."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto


@dataclass(frozen=True, eq=False)
class Random:
    """A tensor that is made when its form runs: an input, or if `constant` an initializer."""

    shape: tuple[int, ...]
    make: Callable[[np.random.Generator, tuple[int, ...]], NDArray[Any]]
    constant: bool = False


class Op:
    """A node. An operand is an Op, a Random, None, or anything that NumPy makes a constant of."""

    def __init__(self, kind: str, *operands: Any, outputs: int = 1, **attributes: Any) -> None:
        self.kind, self.operands, self.outputs = kind, operands, outputs
        self.attributes = attributes


Forms = Iterator[tuple[str, Op]]


def floats(*shape: int, low: float = -2, high: float = 2, dtype: Any = np.float32) -> Random:
    return Random(shape, lambda rng, s: (low + (high - low) * rng.random(s, "f")).astype(dtype))


def integers(*shape: int, low: int = 0, high: int = 100, dtype: Any = np.int64) -> Random:
    return Random(shape, lambda rng, s: rng.integers(low, high, s, dtype))


def flags(*shape: int, share: float = 0.5) -> Random:
    return Random(shape, lambda rng, s: rng.random(s, "f") < share)


def codes(*shape: int) -> Random:
    return integers(*shape, high=256, dtype=np.uint8)


def distinct(*shape: int, axis: int, size: int) -> Random:
    """Indices below `size` that do not repeat along the axis."""

    def make(rng: np.random.Generator, s: tuple[int, ...]) -> NDArray[Any]:
        order = rng.random((*s[:axis], size, *s[axis + 1 :]), "f").argsort(axis)
        return order.take(range(s[axis]), axis)

    return Random(shape, make)


def boxes(*shape: int, extent: float) -> Random:
    def make(rng: np.random.Generator, s: tuple[int, ...]) -> NDArray[Any]:
        corner, size = rng.random((2, *s, 2), "f") * extent
        return np.concatenate([0.7 * corner, 0.7 * corner + 0.05 * extent + 0.25 * size], -1)

    return Random(shape, make)


def fixed(tensor: Random) -> Random:
    return replace(tensor, constant=True)


def weights(*shape: int) -> Random:
    return fixed(floats(*shape, low=-0.1, high=0.1))


def weight_codes(*shape: int) -> Random:
    """Seven bits, so that ONNX Runtime's sums cannot saturate without VNNI."""
    return fixed(integers(*shape, low=-64, high=64, dtype=np.int8))


f32, u8, s8 = np.float32, np.uint8, np.int8
IMAGE, TOKENS, SCORES = (1, 64, 56, 56), (1, 256, 768), (1, 12, 128, 128)
END = 2**31


def unary() -> Forms:
    anywhere = """Abs Neg Relu LeakyRelu Elu Selu Celu Sigmoid HardSigmoid HardSwish Tanh Softplus
        Softsign Mish Gelu Erf Exp Sin Cos Tan Atan Sinh Cosh Asinh Floor Ceil Round Sign Shrink
        ThresholdedRelu IsNaN IsInf"""
    for kind in anywhere.split():
        yield kind, Op(kind, floats(*IMAGE))
    for kind in ("Log", "Sqrt", "Reciprocal", "Acosh"):
        yield kind, Op(kind, floats(*IMAGE, low=1, high=50))
    for kind in ("Asin", "Acos", "Atanh"):
        yield kind, Op(kind, floats(*IMAGE, low=-0.99, high=0.99))
    yield "Gelu tanh", Op("Gelu", floats(*TOKENS), approximate="tanh")
    yield "Clip", Op("Clip", floats(*IMAGE), f32(0), f32(1))
    yield "Clip s64", Op("Clip", integers(*TOKENS), 10, 50)
    yield "Abs s64", Op("Abs", integers(*TOKENS, low=-100))
    yield "Neg s32", Op("Neg", integers(*TOKENS, dtype=np.int32))
    yield "Not", Op("Not", flags(4, *SCORES))
    yield "BitwiseNot", Op("BitwiseNot", integers(*TOKENS, dtype=np.int32))
    yield "Sigmoid f16", Op("Sigmoid", floats(*IMAGE, dtype=np.float16))
    yield "Exp f64", Op("Exp", floats(*IMAGE, dtype=np.float64))


def binary() -> Forms:
    for kind in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Greater", "LessOrEqual", "Equal"):
        yield kind, Op(kind, floats(*IMAGE), floats(*IMAGE, low=1))
        yield f"{kind} scalar", Op(kind, floats(*IMAGE), f32(0.3))
    broadcasts = {
        "channels": (IMAGE, (64, 1, 1)),
        "pixels": (IMAGE, (1, 1, 56, 56)),
        "row": (TOKENS, (768,)),
        "column": (TOKENS, (1, 256, 1)),
        "mask": (SCORES, (1, 1, 1, 128)),
        "outer": ((512, 1), (1, 512)),
        "short rows": ((1, 25200, 4), (4,)),
        "pairs": ((300, 1, 2), (1, 300, 2)),
    }
    for how, (a, b) in broadcasts.items():
        for kind in ("Add", "Div", "Max"):
            yield f"{kind} {how}", Op(kind, floats(*a), floats(*b, low=1))
    for kind in ("Add", "Mul", "Div", "Mod", "Min", "Equal", "Less", "BitwiseAnd"):
        yield f"{kind} s64", Op(kind, integers(*TOKENS), integers(768, low=1))
    yield "Add s32", Op("Add", *(integers(*TOKENS, dtype=np.int32) for _ in range(2)))
    for name, dtype in {"f16": np.float16, "f64": np.float64}.items():
        yield f"Add {name}", Op("Add", *(floats(*IMAGE, dtype=dtype) for _ in range(2)))
    for kind in ("And", "Or", "Xor"):
        yield kind, Op(kind, flags(4, *SCORES), flags(4, *SCORES))
    yield "And masks", Op("And", flags(4, 1, 1, 512), flags(512, 512))
    yield "BitShift", Op("BitShift", codes(*IMAGE), u8(4), direction="RIGHT")
    yield "Mod floats", Op("Mod", floats(*IMAGE), f32(0.3), fmod=1)
    for power in (2, 3, 0.5, 1.7):
        yield f"Pow {power}", Op("Pow", floats(*TOKENS, low=0.1), f32(power))
    yield "Pow tensors", Op("Pow", floats(*TOKENS, low=0.1), floats(*TOKENS))
    yield "PRelu", Op("PRelu", floats(*IMAGE), weights(64, 1, 1))
    for kind in ("Sum", "Mean"):
        yield kind, Op(kind, *(floats(*IMAGE) for _ in range(3)))
    yield "Where", Op("Where", flags(*IMAGE), floats(*IMAGE), floats(*IMAGE))
    yield "Where mask", Op("Where", flags(128, 128), floats(*SCORES), f32(-1e4))
    yield "Where s64", Op("Where", flags(*TOKENS), integers(*TOKENS), 0)
    x = floats(*IMAGE)
    yield "Chain silu", Op("Mul", x, Op("Sigmoid", x))
    sine = Op("Sin", Op("Mul", x, weights(64, 1, 1)))
    yield "Chain snake", Op("Add", x, Op("Mul", Op("Pow", sine, f32(2)), weights(64, 1, 1)))


def casts() -> Forms:
    kinds = {"f32": "FLOAT", "f16": "FLOAT16", "f64": "DOUBLE", "s32": "INT32", "s64": "INT64"}
    kinds |= {"u8": "UINT8", "bool": "BOOL"}
    sources = {
        "f16": floats(*IMAGE, dtype=np.float16),
        "f64": floats(*IMAGE, dtype=np.float64),
        "s32": integers(*IMAGE, dtype=np.int32),
        "s64": integers(*IMAGE),
        "u8": codes(*IMAGE),
        "bool": flags(*IMAGE),
        "f32": floats(*IMAGE, low=0, high=200),
    }
    others = [name for name in kinds if name != "f32"]
    pairs = [(n, "f32") for n in others] + [("f32", n) for n in others]
    for a, b in [*pairs, ("s64", "s32"), ("s64", "bool"), ("bool", "s64")]:
        yield f"Cast {a} {b}", Op("Cast", sources[a], to=getattr(TensorProto, kinds[b]))


def reductions() -> Forms:
    places = {
        "last": (TOKENS, [2]),
        "tokens": (TOKENS, [1]),
        "channels": (IMAGE, [1]),
        "pixels": (IMAGE, [2, 3]),
        "short rows": ((1, 25200, 8), [2]),
        "outer and inner": ((8, 32, 28, 28), [0, 2, 3]),
        "all": (IMAGE, [0, 1, 2, 3]),
    }
    for where, (shape, axes) in places.items():
        for kind in ("ReduceSum", "ReduceMean", "ReduceMax"):
            yield f"{kind} {where}", Op(kind, floats(*shape), axes)
    for where in ("last", "channels"):
        shape, axes = places[where]
        for kind in ("Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
            x = floats(*shape, low=0.9, high=1.1)
            yield f"Reduce{kind} {where}", Op(f"Reduce{kind}", x, axes)
    for where in ("last", "channels", "short rows"):
        shape, (axis,) = places[where]
        for kind in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
            yield f"{kind} {where}", Op(kind, floats(*shape), axis=axis)
        yield f"CumSum {where}", Op("CumSum", floats(*shape), axis)
    yield "CumSum s64", Op("CumSum", integers(64, 2048), 1)
    yield "CumSum reverse", Op("CumSum", floats(*TOKENS), 2, reverse=1, exclusive=1)
    yield "ReduceSum s64", Op("ReduceSum", integers(*TOKENS), [2])
    yield "ReduceMax s32", Op("ReduceMax", integers(*TOKENS, dtype=np.int32), [2])
    yield "Softmax scores", Op("Softmax", floats(*SCORES))
    yield "Softmax vocabulary", Op("Softmax", floats(4, 50257))
    for name, (shape, k, axis) in {
        "vocabulary": ((4, 50257), 50, 1),
        "detections": ((1, 80000), 300, 1),
        "experts": ((4096, 16), 2, 1),
        "channels": (IMAGE, 4, 1),
        "sort": ((16, 4096), 4096, 1),
    }.items():
        yield f"TopK {name}", Op("TopK", floats(*shape), [k], axis=axis, outputs=2)
    logits, labels = floats(256, 1000), integers(256, high=1000)
    for kind in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"):
        yield kind, Op(kind, logits, labels)


def norms() -> Forms:
    yield "LayerNormalization", Op("LayerNormalization", floats(*TOKENS), *[weights(768)] * 2)
    yield "LayerNormalization 96", Op("LayerNormalization", floats(3136, 96), *[weights(96)] * 2)
    yield "RMSNormalization", Op("RMSNormalization", floats(*TOKENS), weights(768))
    affine = weights(64), weights(64)
    statistics = weights(64), fixed(floats(64, low=0.5))
    yield "BatchNormalization", Op("BatchNormalization", floats(*IMAGE), *affine, *statistics)
    yield "InstanceNormalization", Op("InstanceNormalization", floats(*IMAGE), *affine)
    yield "GroupNormalization", Op("GroupNormalization", floats(*IMAGE), *affine, num_groups=8)
    yield "MeanVarianceNormalization", Op("MeanVarianceNormalization", floats(*IMAGE))
    yield "LRN", Op("LRN", floats(*IMAGE), size=5)


def pools() -> Forms:
    windows: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
        "2x2": (IMAGE, {"kernel_shape": [2, 2], "strides": [2, 2]}),
        "3x3": (IMAGE, {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        "5x5": ((1, 256, 20, 20), {"kernel_shape": [5, 5], "pads": [2] * 4}),
        "1d": ((1, 64, 4000), {"kernel_shape": [4], "strides": [4]}),
        "3d": ((1, 16, 16, 32, 32), {"kernel_shape": [2] * 3, "strides": [2] * 3}),
    }
    for name, (shape, window) in windows.items():
        for kind in ("MaxPool", "AveragePool"):
            yield f"{kind} {name}", Op(kind, floats(*shape), **window)
    halving = windows["2x2"][1]
    yield "MaxPool u8", Op("MaxPool", codes(*IMAGE), **halving)
    yield "MaxPool indices", Op("MaxPool", floats(*IMAGE), outputs=2, **halving)
    yield "LpPool", Op("LpPool", floats(*IMAGE), **halving)
    places = Random((1, 64, 28, 28), lambda _, s: 4 * np.arange(np.prod(s)).reshape(s))
    yield "MaxUnpool", Op("MaxUnpool", floats(1, 64, 28, 28), places, **halving)
    for kind in ("GlobalAveragePool", "GlobalMaxPool"):
        yield kind, Op(kind, floats(*IMAGE))
        yield f"{kind} 7x7", Op(kind, floats(1, 2048, 7, 7))


def moves() -> Forms:
    for name, (x, perm) in {
        "matrix": (floats(512, 768), [1, 0]),
        "heads": (floats(1, 256, 12, 64), [0, 2, 1, 3]),
        "keys": (floats(1, 256, 12, 64), [0, 2, 3, 1]),
        "to last": (floats(*IMAGE), [0, 2, 3, 1]),
        "rgb to last": (floats(1, 3, 224, 224), [0, 2, 3, 1]),
        "rgb to first": (floats(1, 224, 224, 3), [0, 3, 1, 2]),
        "rgb u8": (codes(1, 480, 640, 3), [0, 3, 1, 2]),
        "windows": (floats(1, 8, 7, 8, 7, 96), [0, 1, 3, 2, 4, 5]),
        "patches": (floats(1, 3, 14, 16, 14, 16), [0, 2, 4, 3, 5, 1]),
        "anchors": (floats(1, 3, 85, 40, 40), [0, 1, 3, 4, 2]),
        "shuffle": (floats(1, 2, 116, 28, 28), [0, 2, 1, 3, 4]),
        "reverse": (floats(48, 64, 80), [2, 1, 0]),
        "u8": (codes(1024, 768), [1, 0]),
        "f16": (floats(512, 768, dtype=np.float16), [1, 0]),
        "s64": (integers(256, 384), [1, 0]),
    }.items():
        yield f"Transpose {name}", Op("Transpose", x, perm=perm)
    for name, (x, *ranges) in {
        "crop": (floats(*IMAGE), [4, 4], [52, 52], [2, 3], [1, 1]),
        "half rows": (floats(1, 32, 256, 64), [32], [END], [3], [1]),
        "boxes": (floats(1, 25200, 16), [0], [4], [2], [1]),
        "one column": (floats(1, 100000, 4), [2], [3], [2], [1]),
        "every second": (floats(1, 3, 640, 640), [0, 1], [END, END], [2, 3], [2, 2]),
        "every second u8": (codes(1, 3, 640, 640), [0, 1], [END, END], [2, 3], [2, 2]),
        "flip": (floats(*IMAGE), [-1], [-END], [3], [-1]),
        "bgr": (codes(1, 480, 640, 3), [-1], [-END], [3], [-1]),
    }.items():
        yield f"Slice {name}", Op("Slice", x, *ranges)
    yield "Split last", Op("Split", floats(1, 256, 2304), axis=2, num_outputs=3, outputs=3)
    yield "Split boxes", Op("Split", floats(1, 25200, 8), [2, 2, 4], axis=2, outputs=3)
    yield "Concat channels", Op("Concat", floats(*IMAGE), floats(*IMAGE), axis=1)
    yield "Concat last", Op("Concat", *(floats(1, 32, 256, 32) for _ in range(2)), axis=3)
    yield "Concat columns", Op("Concat", *(floats(25200, 1) for _ in range(4)), axis=1)
    yield "Concat cache", Op("Concat", floats(1, 12, 511, 64), floats(1, 12, 1, 64), axis=2)
    yield "Expand mask", Op("Expand", floats(1, 1, 1, 128), SCORES)
    yield "Expand last", Op("Expand", floats(1, 256, 1), TOKENS)
    yield "Expand heads", Op("Expand", floats(1, 4, 1, 256, 64), [1, 4, 4, 256, 64])
    yield "Expand pairs", Op("Expand", floats(1, 100000, 1), [1, 100000, 2])
    yield "Tile", Op("Tile", floats(1, 64, 28, 28), [1, 1, 2, 2])
    yield "Tile short rows", Op("Tile", integers(25200, 1), [1, 4])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield f"Pad {mode}", Op("Pad", floats(*IMAGE), [0, 0, 2, 2] * 2, mode=mode)
    yield "Pad channels", Op("Pad", floats(*IMAGE), [0, 8, 0, 0] * 2)
    yield "Pad sound", Op("Pad", floats(1, 1, 160000), [0, 0, 200] * 2, mode="reflect")
    yield "Pad rgb u8", Op("Pad", codes(1, 480, 640, 3), [0, 16, 16, 0] * 2)
    for mode in ("DCR", "CRD"):
        yield f"DepthToSpace {mode}", Op("DepthToSpace", floats(*IMAGE), blocksize=2, mode=mode)
    yield "DepthToSpace 3", Op("DepthToSpace", floats(1, 9, 224, 224), blocksize=3, mode="CRD")
    yield "SpaceToDepth", Op("SpaceToDepth", floats(*IMAGE), blocksize=2)
    yield "CenterCropPad", Op("CenterCropPad", floats(3, 256, 256), [224, 224], axes=[1, 2])
    yield "Trilu", Op("Trilu", floats(512, 512), upper=0)
    lengths = integers(16, low=1, high=100)
    yield "ReverseSequence", Op("ReverseSequence", floats(100, 16, 256), lengths)
    columns = floats(1, 32 * 9, 28 * 28)
    yield "Col2Im", Op("Col2Im", columns, [28, 28], [3, 3], pads=[1] * 4)


def indexing() -> Forms:
    yield "Gather embedding", Op("Gather", weights(8000, 384), integers(1, 512, high=8000))
    yield "Gather channels", Op("Gather", floats(*IMAGE), integers(48, high=64), axis=1)
    yield "Gather last", Op("Gather", floats(*TOKENS), integers(512, high=768), axis=2)
    yield "Gather table", Op("Gather", weights(256), integers(*IMAGE, high=256))
    yield "Gather short rows", Op("Gather", weights(169, 12), integers(49 * 49 * 8, high=169))
    yield "Gather column", Op("Gather", floats(1, 100000, 4), 2, axis=2)
    for name, axis in {"last": 2, "tokens": 1}.items():
        indices = integers(*TOKENS, high=TOKENS[axis])
        yield f"GatherElements {name}", Op("GatherElements", floats(*TOKENS), indices, axis=axis)
        shape = (1, 128, 768) if axis == 1 else (1, 256, 384)
        updates = distinct(*shape, axis=axis, size=TOKENS[axis]), floats(*shape)
        yield f"ScatterElements {name}", Op("ScatterElements", floats(*TOKENS), *updates, axis=axis)
    edges = integers(4096, 64, high=1024), floats(4096, 64)
    yield "ScatterElements add", Op("ScatterElements", floats(1024, 64), *edges, reduction="add")
    yield "GatherND rows", Op("GatherND", floats(64, 64, 128), integers(2000, 2, high=64))
    yield "GatherND points", Op("GatherND", floats(512, 512), integers(50000, 2, high=512))
    rows = distinct(512, 1, axis=0, size=2048), floats(512, 128)
    yield "ScatterND rows", Op("ScatterND", floats(2048, 128), *rows)
    points = integers(50000, 2, high=512), floats(50000)
    yield "ScatterND add", Op("ScatterND", floats(512, 512), *points, reduction="add")
    yield "OneHot", Op("OneHot", integers(2048), 100, np.array([0, 1], f32))
    yield "Range", Op("Range", 0, integers(low=100000, high=100001), 1)
    yield "NonZero", Op("NonZero", flags(512, 512, share=0.1))
    yield "NonZero floats", Op("NonZero", Op("Relu", floats(100000)))
    yield "Compress", Op("Compress", floats(25200, 16), flags(25200), axis=0)
    yield "Unique", Op("Unique", integers(20000, high=1000), outputs=4)
    for name, (count, classes, least) in {"one": (5000, 1, 0), "many": (2000, 80, 0.9)}.items():
        found = boxes(1, count, extent=640), floats(1, classes, count, low=0, high=1)
        limits = [200], np.array([0.5], f32), np.array([least], f32)
        yield f"NonMaxSuppression {name}", Op("NonMaxSuppression", *found, *limits)


def sampling() -> Forms:
    def resize(x: Random, *sizes: int, **attributes: Any) -> Op:
        return Op("Resize", x, None, None, [*x.shape[:2], *sizes], **attributes)

    maps, photo = floats(1, 64, 40, 40), floats(1, 3, 480, 640)
    for mode in ("nearest", "linear", "cubic"):
        yield f"Resize {mode} double", resize(maps, 80, 80, mode=mode)
        yield f"Resize {mode} photo", resize(photo, 224, 224, mode=mode)
    doubling: dict[str, Any] = {
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "floor",
    }
    yield "Resize nearest scales", Op("Resize", maps, None, np.array([1, 1, 2, 2], f32), **doubling)
    yield "Resize nearest u8", resize(codes(1, 64, 40, 40), 80, 80, **doubling)
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    yield "Resize linear masks", resize(floats(1, 21, 32, 32), 256, 256, **corners)
    yield "Resize linear antialias", resize(photo, 224, 224, mode="linear", antialias=1)
    yield "Resize linear 1d", resize(floats(1, 64, 1000), 4000, mode="linear")
    yield "Resize linear 3d", resize(floats(1, 8, 16, 16, 16), 32, 32, 32, mode="linear")
    grid = floats(1, 56, 56, 2, low=-1.1, high=1.1)
    for mode in ("nearest", "linear", "cubic"):
        yield f"GridSample {mode}", Op("GridSample", floats(1, 32, 56, 56), grid, mode=mode)
    flow = floats(1, 256, 256, 2, low=-1.1, high=1.1)
    yield "GridSample rgb", Op("GridSample", floats(1, 3, 256, 256), flow, padding_mode="border")
    volume = floats(1, 8, 16, 32, 32), floats(1, 16, 32, 32, 3, low=-1, high=1)
    yield "GridSample 3d", Op("GridSample", *volume)
    yield "AffineGrid", Op("AffineGrid", floats(1, 2, 3), [1, 3, 256, 256])
    regions = floats(1, 128, 50, 50), boxes(32, extent=50), np.zeros(32, np.int64)
    for mode, ratio in (("avg", 2), ("avg", 0), ("max", 2)):
        bins = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
        yield f"RoiAlign {mode} {ratio}", Op("RoiAlign", *regions, mode=mode, **bins)


def products() -> Forms:
    yield "MatMul weights", Op("MatMul", floats(1, 128, 384), weights(384, 384))
    yield "MatMul one row", Op("MatMul", floats(1, 768), weights(768, 768))
    for name, (a, b) in {
        "inputs": ((256, 256), (256, 256)),
        "heads": ((1, 12, 128, 64), (1, 12, 64, 128)),
        "one query": ((1, 12, 1, 64), (1, 12, 64, 512)),
        "vector": ((1024, 512), (512,)),
        "small batches": ((4096, 4, 4), (4096, 4, 4)),
    }.items():
        yield f"MatMul {name}", Op("MatMul", floats(*a), floats(*b))
    yield "MatMul left weights", Op("MatMul", weights(80, 201), floats(1, 201, 1000))
    yield "MatMul f64", Op("MatMul", *(floats(128, 128, dtype=np.float64) for _ in range(2)))
    yield "Gemm", Op("Gemm", floats(32, 1024), weights(512, 1024), weights(512), transB=1)
    yield "Gemm inputs", Op("Gemm", floats(256, 128), floats(256, 256), transA=1, alpha=0.5)
    for name, (equation, *shapes) in {
        "scores": ("bqhd,bkhd->bhqk", (1, 128, 12, 64), (1, 128, 12, 64)),
        "masks": ("bqc,bchw->bqhw", (1, 100, 64), (1, 64, 56, 56)),
        "outer": ("i,j->ij", (2048,), (128,)),
        "dots": ("bij,bij->bi", TOKENS, TOKENS),
    }.items():
        yield f"Einsum {name}", Op("Einsum", *(floats(*s) for s in shapes), equation=equation)
    yield "Det", Op("Det", floats(2000, 3, 3))
    heads = [floats(1, 12, 128, 64) for _ in range(3)]
    yield "Attention", Op("Attention", *heads)
    yield "Attention causal", Op("Attention", *heads, is_causal=1)
    turns = weights(512, 32), weights(512, 32), integers(1, 256, high=512)
    yield "RotaryEmbedding", Op("RotaryEmbedding", floats(1, 12, 256, 64), *turns)


def convolutions() -> Forms:
    table: dict[str, tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = {
        "3x3": ((1, 64, 28, 28), (64, 64, 3, 3), {"pads": [1] * 4}),
        "1x1": (IMAGE, (64, 64, 1, 1), {}),
        "stem": ((1, 3, 224, 224), (32, 3, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
        "patches": ((1, 3, 224, 224), (192, 3, 16, 16), {"strides": [16, 16]}),
        "dilated": ((1, 64, 28, 28), (64, 64, 3, 3), {"pads": [2] * 4, "dilations": [2, 2]}),
        "grouped": ((1, 128, 28, 28), (128, 4, 3, 3), {"pads": [1] * 4, "group": 32}),
        "depthwise": (IMAGE, (64, 1, 3, 3), {"pads": [1] * 4, "group": 64}),
        "depthwise 7x7": (IMAGE, (64, 1, 7, 7), {"pads": [3] * 4, "group": 64}),
        "one filter": (IMAGE, (1, 64, 3, 3), {"pads": [1] * 4}),
        "blur": ((1, 1, 480, 640), (1, 1, 5, 5), {"pads": [2] * 4}),
        "1d": ((1, 80, 1000), (128, 80, 3), {"pads": [1, 1]}),
        "1d sound": ((1, 1, 16000), (128, 1, 10), {"strides": [5]}),
        "1d depthwise": ((1, 256, 500), (256, 1, 31), {"pads": [15, 15], "group": 256}),
        "3d": ((1, 16, 8, 28, 28), (16, 16, 3, 3, 3), {"pads": [1] * 6}),
        "3d depthwise": ((1, 32, 8, 28, 28), (32, 1, 3, 3, 3), {"pads": [1] * 6, "group": 32}),
    }
    for name, (x, w, window) in table.items():
        yield f"Conv {name}", Op("Conv", floats(*x), weights(*w), weights(w[0]), **window)
    for name in ("3x3", "depthwise"):
        x, w, window = table[name]
        yield f"Conv computed {name}", Op("Conv", floats(*x), floats(*w), **window)
    maps, twice = (1, 64, 28, 28), {"strides": [2, 2]}
    table = {
        "2x2": (maps, (64, 32, 2, 2), twice),
        "4x4": (maps, (64, 32, 4, 4), {**twice, "pads": [1] * 4}),
        "3x3": (maps, (64, 32, 3, 3), {**twice, "pads": [1] * 4, "output_padding": [1, 1]}),
        "depthwise": (maps, (64, 1, 4, 4), {**twice, "pads": [1] * 4, "group": 64}),
        "dilated": (maps, (64, 32, 3, 3), {"dilations": [2, 2]}),
        "1d": ((1, 128, 200), (128, 64, 16), {"strides": [8], "pads": [4, 4]}),
        "3d": ((1, 32, 8, 16, 16), (32, 16, 2, 2, 2), {"strides": [2] * 3}),
    }
    for name, (x, w, window) in table.items():
        yield f"ConvTranspose {name}", Op("ConvTranspose", floats(*x), weights(*w), **window)
    deformed = floats(1, 32, 28, 28), weights(32, 32, 3, 3), floats(1, 18, 28, 28)
    yield "DeformConv", Op("DeformConv", *deformed, pads=[1] * 4)


def sequences() -> Forms:
    for kind, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
        for name, (batch, ways) in {"": (1, 1), " batch": (8, 1), " both ways": (1, 2)}.items():
            rows = gates * 128
            learned = weights(ways, rows, 64), weights(ways, rows, 128), weights(ways, 2 * rows)
            direction = "bidirectional" if ways == 2 else "forward"
            x = floats(50, batch, 64)
            yield kind + name, Op(kind, x, *learned, hidden_size=128, direction=direction)
    yield "DFT 512", Op("DFT", floats(100, 512, 1), onesided=1)
    yield "DFT 400", Op("DFT", floats(20, 400, 1), onesided=1)
    yield "DFT inverse", Op("DFT", floats(100, 256, 2), inverse=1)
    for length in (512, 400):
        yield f"STFT {length}", Op("STFT", floats(1, 8000, 1), 160, weights(length), length)


def quantized() -> Forms:
    params, wide = (f32(0.02), u8(128)), (f32(0.5), u8(128))
    channels = fixed(floats(64, low=0.02, high=0.03)), np.zeros(64, s8)
    signed = integers(*IMAGE, low=-128, high=128, dtype=s8)
    yield "QuantizeLinear", Op("QuantizeLinear", floats(*IMAGE), *params)
    yield "QuantizeLinear s8", Op("QuantizeLinear", floats(*IMAGE), f32(0.02), s8(0))
    yield "QuantizeLinear channels", Op("QuantizeLinear", floats(*IMAGE), *channels)
    yield "DequantizeLinear", Op("DequantizeLinear", codes(*IMAGE), *params)
    yield "DequantizeLinear channels", Op("DequantizeLinear", signed, *channels)
    yield "DynamicQuantizeLinear", Op("DynamicQuantizeLinear", floats(*TOKENS), outputs=3)
    a, b = codes(128, 768), weight_codes(768, 768)
    symmetric = f32(0.01), s8(0)
    yield "MatMulInteger", Op("MatMulInteger", a, b, u8(128))
    yield "MatMulInteger inputs", Op("MatMulInteger", a, replace(b, constant=False), u8(128))
    yield "QLinearMatMul", Op("QLinearMatMul", a, *params, b, *symmetric, *wide)
    x, w = codes(*IMAGE), weight_codes(64, 64, 3, 3)
    yield "ConvInteger", Op("ConvInteger", x, w, u8(128), pads=[1] * 4)
    yield "QLinearConv", Op("QLinearConv", x, *params, w, *symmetric, *wide, pads=[1] * 4)
    operands = x, *params, weight_codes(64, 1, 3, 3), *symmetric, *params
    yield "QLinearConv depthwise", Op("QLinearConv", *operands, pads=[1] * 4, group=64)

    def contributed(kind: str, *operands: Any, **attributes: Any) -> tuple[str, Op]:
        return kind, Op(kind, *operands, domain="com.microsoft", **attributes)

    other = codes(*IMAGE), f32(0.03), u8(100)
    yield contributed("DynamicQuantizeMatMul", floats(128, 768), b, *symmetric)
    yield contributed("QLinearAdd", x, *params, *other, f32(0.04), u8(128))
    yield contributed("QLinearMul", x, *params, *other, f32(0.04), u8(128))
    yield contributed("QLinearSigmoid", x, *params, f32(1 / 256), u8(0))
    yield contributed("QLinearLeakyRelu", x, *params, *params, alpha=0.1)
    yield contributed("QLinearSoftmax", codes(*SCORES), *params, f32(1 / 256), u8(0), opset=13)
    yield contributed("QLinearConcat", *params, x, *params, *other, axis=1)
    yield contributed("QLinearGlobalAveragePool", x, *params, *params)
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield contributed("QLinearAveragePool", x, *params, *params, **halving)


FAMILIES = (
    *(unary, binary, casts, reductions, norms, pools, moves, indexing, sampling),
    *(products, convolutions, sequences, quantized),
)
FORMS = {f"{family.__name__}/{name}": op for family in FAMILIES for name, op in family()}
