"""Backends that are written in Python. See docs/backends.md.

acme = fxq.Backend("acme")

@acme.converter("neg")
def neg(layer):
    x = layer.arg("x")
    return lambda arrays: -arrays[x]

program = model.compile(backend=acme)
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from ._arrays import Array, as_array
from ._errors import InvalidError
from ._layer import Layer, Value

__all__ = ["Arrays", "Backend", "Layer", "Network", "Region", "Value"]

Arrays = Mapping[Value, Array]
Network = Callable[..., Sequence[Array]]
Supports = Callable[[Layer], bool | str]
Convert = TypeVar("Convert", bound=Callable[[Layer], Any])


class Converter(NamedTuple):
    pattern: str
    supports: Supports | None
    convert: Callable[[Layer], Any]


@dataclass(frozen=True)
class Region:
    """Layers that run as one step, at one set of sizes."""

    index: int
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    constants: tuple[Value, ...]
    """Those that the converters asked for."""
    layers: tuple[tuple[Layer, Any], ...]
    """In an order in which they can run, each with what its converter returned."""


def checked(value: Value, given: object) -> Array:
    """A result must have its type exactly, since a silent cast could change codes."""
    if hasattr(given, "__dlpack__"):
        given = as_array(f"%{value.name}", given)
    if not isinstance(given, np.ndarray | np.generic):
        raise InvalidError(f"%{value.name} must be an array, not {type(given).__name__}")
    if given.dtype != value.dtype or given.shape != value.shape:
        raise InvalidError(
            f"%{value.name} must be {value.dtype}{list(value.shape)}, "
            f"not {given.dtype}{list(given.shape)}"
        )
    return np.asarray(given)


class Backend:
    """Pass it to Model.compile(). The options are those of fxq_backend_def.

    With `single_layers`, each layer is a step of its own. Otherwise layers join into regions.
    """

    def __init__(
        self,
        name: str,
        *,
        form: Literal["qdq", "lowered"] | None = None,
        layout: Literal["channels-first", "channels-last"] | None = None,
        activations: Literal["u8", "s8"] | None = None,
        weights: Literal["u8", "s8"] | None = None,
        passes: str | None = None,
        min_region_size: int = 0,
        single_layers: bool = False,
        finite_only: bool = False,
    ) -> None:
        self.name = name
        self._single_layers = single_layers
        self._finite_only = finite_only
        self._members = {
            "form": form,
            "layout": layout,
            "activations": activations,
            "weights": weights,
            "passes": passes,
            "min_region_size": min_region_size,
        }
        self._converters: list[Converter] = []

    def converter(
        self, pattern: str, *, supports: Supports | None = None
    ) -> Callable[[Convert], Convert]:
        """Decorates a function that takes each layer of an op or a pattern, once sizes are known.

        It returns a function from `Arrays` to the layer's result, unless build() is overridden.
        `supports` is asked when compiling, and returns True, False, or the reason why not.
        """
        if not isinstance(pattern, str):
            raise InvalidError('a converter needs an op or a pattern, as in converter("relu")')

        def add(convert: Convert) -> Convert:
            self._converters.append(Converter(pattern, supports, convert))
            return convert

        return add

    def build(self, region: Region) -> Network:
        """Gives a function from the region's input arrays to a sequence of its outputs.

        This one calls what the converters returned. Override it to build a device's own network.
        """
        for layer, compute in region.layers:
            if not callable(compute):
                raise InvalidError(f"the converter for {layer.op} must return a function")
        constants = {value: value.data for value in region.constants}

        def run(*inputs: Array) -> list[Array]:
            arrays: dict[Value, Any] = constants | dict(zip(region.inputs, inputs, strict=True))
            for layer, compute in region.layers:
                results = [compute(arrays)] if len(layer.results) == 1 else compute(arrays)
                for value, result in zip(layer.results, results, strict=True):
                    if value is not None:
                        arrays[value] = checked(value, result)
            return [arrays[value] for value in region.outputs]

        return run

    def __repr__(self) -> str:
        return f"<fxq.Backend {self.name} with {len(self._converters)} converters>"
