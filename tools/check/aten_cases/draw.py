"""What the cases are made of."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed
from torch import Tensor
from torch.utils._pytree import tree_map_only

pick, between = random.choice, random.randint
Arguments = tuple[Any, ...] | list[Any]

ODD_VALUES = (math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.0)
FAR_VALUES = (1e-30, 1e30, -1e30, 20.0, -20.0, 100.0, -100.0, 1e-6)
NEVER = "(?!)"


@dataclass
class Call:
    function: Callable[..., Any]
    args: Arguments
    keywords: dict[str, Any] = field(default_factory=dict)
    results: int | None = None  # how many of the first are imported
    # Rounding follows the largest result, and the order of a sum may make NaN of an infinity.
    sums: bool = False
    atol: float = 2e-6
    odd_values: tuple[float, ...] = ODD_VALUES
    spoils: int | None = None  # how many of the first inputs get them
    # On inputs that are not finite, fxq may give NaN in more places: PyTorch's kernel loses a NaN,
    # or fxq's multiplies one by a zero that it added.
    more_nan: bool = False
    indexes: bool = False  # its integers are indices, and some get out of range
    # For a name that export replaces: the one that it saves, and what to put in its place.
    renamed: tuple[str, str] | None = None
    may_refuse: str = NEVER  # a pattern for the refusals that the manual lists

    def __str__(self) -> str:
        shown = tree_map_only(
            Tensor, lambda x: f"{str(x.dtype)[6:]}{list(x.shape)}", (*self.args, self.keywords)
        )
        return str(shown if self.keywords else shown[:-1]).replace("'", "")


CASES: dict[str, Callable[[], Call]] = {}


def operator_named(name: str) -> Any:
    packet, _, overload = name.partition(".")
    is_aten = hasattr(torch.ops.aten, packet) and not packet.startswith("quantize_per")
    found = getattr(torch.ops.aten if is_aten else torch.ops.quantized_decomposed, packet)
    return getattr(found, overload) if overload else found


def add(names: str, draw: Callable[[], Arguments], using: Any = None, **traits: Any) -> None:
    """`draw` gives arguments, and may end them with a dict of keywords. `using` is a function of
    the operator and those arguments, for a call that needs more around it."""

    def make(name: str) -> Call:
        args = list(draw())
        keywords = args.pop() if args and isinstance(args[-1], dict) else {}
        function = partial(using, name) if using else operator_named(name)
        return Call(function, args, keywords, **traits)

    for name in names.split():
        key = name
        while key in CASES:
            key += "+"
        CASES[key] = partial(make, name)


def flip() -> bool:
    return random.random() < 0.5


def perhaps(value: Any) -> Any:
    return pick([value, None])


def size() -> int:
    return 0 if random.random() < 0.06 else pick([1, 2, 3, 3, 4, 5, 7, 9, 17])


def shape(least: int = 0, most: int = 3) -> list[int]:
    return [size() for _ in range(between(least, most))]


def several(count: int, low: int, high: int) -> list[int]:
    return [between(low, high) for _ in range(count)]


def axis(x: Tensor) -> int:
    return between(-max(x.ndim, 1), max(x.ndim, 1) - 1)


def axes(x: Tensor) -> list[int]:
    return random.sample(range(x.ndim), between(min(x.ndim, 1), x.ndim))


def floats(*sizes: int) -> Tensor:
    return torch.randn(sizes) * 2


def integers(*sizes: int) -> Tensor:
    dtype = pick([torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8])
    return torch.randint(-9, 10, sizes).to(dtype)


def bools(*sizes: int) -> Tensor:
    return torch.rand(sizes) < 0.5


def indices(limit: int, *sizes: int) -> Tensor:
    return torch.randint(max(limit, 1), sizes)


def anything(*sizes: int) -> Tensor:
    doubles = floats(*sizes).double()
    return pick([floats(*sizes)] * 5 + [integers(*sizes)] * 2 + [bools(*sizes), doubles])


def number() -> float:
    return pick([0, 1, 2, -3, 0.5, -1.5, 0.0, 2.0, 0.3])


def broadcast_with(sizes: list[int]) -> list[int]:
    return [pick([n, n, 1]) for n in sizes[pick([0, 0, 1]) :]]


def given(make: Callable[[], Tensor], rest: Callable[[Tensor], Arguments]) -> Any:
    """Draws a first argument, and then others that depend on it."""

    def draw() -> Arguments:
        x = make()
        return (x, *rest(x))

    return draw


def spoiled(x: Tensor, call: Call) -> Tensor:
    """A copy with odd values in a few places, or in many."""
    flat = x.flatten().clone()
    choices = call.odd_values if x.is_floating_point() else ()
    if call.indexes and x.dtype == torch.int64:
        choices = (-1, -1, 0, 99)
    if not len(flat) or not choices:
        return x
    for _ in range(pick([1, 2, len(flat)]) if x.is_floating_point() else 1):
        flat[random.randrange(len(flat))] = pick(choices)
    return flat.view(x.shape)
