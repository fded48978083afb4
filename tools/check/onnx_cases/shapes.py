"""Operators that move or select elements, and sequences."""

import random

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


@family_of(5)
def along_an_axis() -> Case:
    shape = pick([several(between(1, 4), 1, 5), sizes(1, 3)])
    axis = between(-len(shape), len(shape) - 1)
    x = np.round(floats(*shape) * 2)
    indices = whole(-shape[axis], shape[axis] - 1, shape)
    flag = between(0, 1)
    reduction = pick(["add", "mul", "min", "max"])
    bounds = [integers(between(-6, 6)) for _ in range(2)]
    pads = integers(*several(2, 0, max(shape[axis] - 1, 0)))
    return pick(
        [
            Case(
                "TopK", [x, integers(between(0, shape[axis]))], {"axis": axis, "largest": flag}, 2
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


@family_of(8)
def moves() -> Case:
    shape = sizes(1)
    x, axis, rank = floats(*shape), axis_of(shape), len(shape)
    length, cut = shape[axis], between(0, shape[axis])
    other = [size() if i == axis % rank else n for i, n in enumerate(shape)]
    far = [pick([between(-9, 9), 2**31 - 1, 2**63 - 1, -(2**63)]) for _ in range(2)]
    ones = [i for i, n in enumerate(shape) if n == 1]
    return pick(
        [
            Case("Concat", [x, floats(*other), x], {"axis": axis}),
            Case("Split", [x, integers(cut, length - cut)], {"axis": axis}, 2),
            Case("Split", [x], {"axis": axis, "num_outputs": 3}, 3),
            Case("Transpose", [x], {"perm": random.sample(range(rank), rank)}),
            Case("Flatten", [x], {"axis": between(-rank, rank)}),
            Case("Reshape", [x, integers(*pick([[0, -1], [-1], shape[::-1]]))], flags("allowzero")),
            Case("Expand", [floats(*broadcast_to(shape)), integers(*broadcast_to(shape))]),
            Case("Squeeze", [x[None], integers(0, *(i + 1 for i in ones))]),
            Case("Unsqueeze", [x, integers(*some_axes(rank))]),
            Case("Shape", [x], {"start": between(-5, 5), "end": between(-5, 5)}),
            Case("Size", [x]),
            Case("Slice", [x, *(integers(n) for n in (*far, axis, pick([-3, -1, 1, 2])))]),
            Case("Pad", [x, integers(*several(2 * rank, -1, 2)), perhaps(floats())]),
            Case("CenterCropPad", [x, integers(between(1, 9))], {"axes": [axis]}),
        ]
    )


@family_of(6)
def selections() -> Case:
    shape = sizes(1, 3)
    x, axis = np.round(floats(*shape) * 2), axis_of(shape)
    length, depth = shape[axis], between(1, len(shape))
    places = np.stack([whole(-n, n - 1, [3]) for n in shape[:depth]], -1)
    reduction = {"reduction": pick(["add", "mul", "min", "max"])}
    return pick(
        [
            Case("Gather", [x, whole(-length, length - 1, sizes(0, 2))], {"axis": axis}),
            Case("GatherElements", [x, whole(-length, length - 1, shape)], {"axis": axis}),
            Case("GatherND", [x, places]),
            Case("ScatterND", [x, places, floats(3, *shape[depth:])], reduction),
            Case("Compress", [x, floats(between(0, length)) > 0], pick([{}, {"axis": axis}])),
            Case("NonZero", [x]),
            Case("Unique", [x], flags("sorted") | pick([{}, {"axis": axis}]), 4),
            Case("OneHot", [whole(-7, 7, shape), np.array(5), floats(2)], {"axis": axis}),
            Case("EyeLike", [floats(*sizes(2, 2))], {"k": between(-3, 3)}),
            Case(
                "Range",
                [np.array(pick(n), np.float32) for n in ([0, 1.5], [-3, 1, 7], [0.1, -1, 2])],
            ),
        ]
    )


@family
def suppression() -> Case:
    count = size()
    corners = np.random.uniform(0, 4, (2, count, 4)).astype(np.float32)
    limits = [integers(between(0, 5)), np.array([0.3], np.float32), perhaps(floats(1))]
    return Case(
        "NonMaxSuppression", [corners, floats(2, 3, count), *limits], flags("center_point_box")
    )


@family_of(2)
def sequences() -> Case:
    shape = sizes(1, 3)
    body = f"""
        none = SequenceEmpty()
        one = SequenceInsert(none, in0)
        out0 = SequenceLength(one)
        three = SequenceConstruct(in0, in1, in0)
        two = SequenceErase(three, in2)
        out1 = SequenceAt(three, in2)
        out2 = ConcatFromSequence<axis={axis_of(shape)}, new_axis={between(0, 1)}>(two)
        pair = ConcatFromSequence<axis=0, new_axis=1>(two)
        parts = SplitToSequence<keepdims={between(0, 1)}>(pair)
        out3 = ConcatFromSequence<axis=0>(parts)
    """
    inputs: list[Array | None] = [floats(*shape), floats(*shape), np.array(between(-3, 2))]
    return Case("", inputs, outputs=4, body=body)


@family
def loop() -> Case:
    shape = sizes(1, 2)
    body = f"""
        rounds = Constant<value = int64 {{{between(1, 4)}}}>()
        out0, out1 = Loop<body = step (int64 i, bool go, state) => (bool on, next, seen) {{
            on = Identity(go)
            next = Add(state, in1)
            seen = Tanh(next)
        }}>(rounds, "", in0)
    """
    return Case("", [floats(*shape), floats(*broadcast_to(shape))], outputs=2, body=body)
