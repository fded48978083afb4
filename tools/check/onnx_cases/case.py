"""What a case is, and the random values that its makers draw."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    domain: str = ""
    # Nodes in ONNX's text form, from in0, in1... to out0, out1... They stand in place of `op`.
    body: str = ""
    finite: bool = False  # since the result would otherwise be undefined


# Each maker, and how many cases it gives in a round.
FAMILIES: list[tuple[Callable[[], Case], int]] = []


def family_of(share: int) -> Callable[[Callable[[], Case]], None]:
    return lambda maker: FAMILIES.append((maker, share))


family = family_of(1)


def several(count: int, low: int, high: int) -> list[int]:
    return [between(low, high) for _ in range(count)]


def size() -> int:
    """Often one beside a vector's length, and sometimes 0."""
    return 0 if between(0, 19) == 0 else pick([1, 1, 2, 3, 3, 5, 7, 9, 17, 33])


def sizes(least_rank: int, most_rank: int = 4) -> list[int]:
    shape = [size() for _ in range(between(least_rank, most_rank))]
    return shape if np.prod(shape) < 5000 else sizes(least_rank, most_rank)


def broadcast_to(shape: list[int]) -> list[int]:
    return [pick([1, n, n]) for n in shape[between(0, len(shape)) :]]


def axis_of(shape: list[int]) -> int:
    return between(-len(shape), len(shape) - 1)


def some_axes(rank: int) -> list[int]:
    return [axis - pick([0, rank]) for axis in random.sample(range(rank), between(0, rank))]


def flags(*names: str) -> dict[str, Any]:
    return {name: between(0, 1) for name in names}


def floats(*shape: int) -> Array:
    return np.asarray(np.random.standard_normal(shape), np.float32)


def whole(low: int, high: int, shape: list[int], dtype: type = np.int64) -> Array:
    return np.asarray(np.random.randint(low, max(low, high) + 1, shape), dtype)


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


def perhaps(value: Array) -> Array | None:
    return pick([value, None])
