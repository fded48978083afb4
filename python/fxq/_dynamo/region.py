"""Running a part of a graph in fxq, with the weights that the call brings."""

import logging
import threading
import weakref
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from .._arrays import Array
from .._errors import InvalidError, UnsupportedError
from .._job import Job
from .._model import Model
from .._program import Program
from .._quantize import quantize
from .._settings import SAMPLELESS_MODES, Setting, without_cause
from .part import Part, value_of
from .weights import content_state, counted_state

log = logging.getLogger("fxq")

MOST_WASTED_BUILDS = 2


@dataclass(frozen=True)
class Options:
    threads: int
    isa: str | None
    frozen: bool
    settings: Mapping[str, Setting]  # empty for float

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        settings = {name.replace("-", "_"): value for name, value in given.items()}
        threads, isa = settings.pop("threads", 0), settings.pop("isa", None)
        frozen = settings.pop("frozen", False)
        if not isinstance(frozen, bool):
            raise InvalidError(f"frozen: expected True or False, not {frozen!r}")
        Job(settings)
        if any(settings.get(mode) for mode in SAMPLELESS_MODES):
            return Options(threads, isa, frozen, settings)
        if settings.keys() - SAMPLELESS_MODES:
            modes = ", ".join(SAMPLELESS_MODES)
            raise InvalidError(f"torch.compile has no samples, so give one of {modes}")
        return Options(threads, isa, frozen, {})

    def thread_count(self) -> int:
        return self.threads or int(torch.get_num_threads())


class Build:
    """A program for one set of weights, in one state."""

    def __init__(self, weights: Sequence[torch.Tensor], state: Hashable) -> None:
        self.program: Program | None = None
        self.state = state
        self.tried = False
        self.calls = 0
        self.lost_a_weight = False
        self._weights = [weakref.ref(weight, self._release) for weight in weights]

    def _release(self, _dead: object) -> None:
        self.lost_a_weight = True
        self.program = None


def _axis_order(node: Node) -> list[int] | None:
    """Outermost first, unless the tensor is plainly contiguous."""
    fake = value_of(node)
    assert isinstance(fake, torch.Tensor)
    strides = [s.node.hint if isinstance(s, torch.SymInt) else s for s in fake.stride()]
    order = sorted(range(fake.ndim), key=lambda axis: -strides[axis])
    return None if order == sorted(order) else order


def _laid_out(array: Array, order: list[int] | None) -> torch.Tensor:
    """Later views were traced on PyTorch's own strides."""
    tensor = torch.from_numpy(array)
    if order is None:
        return tensor
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)


class Region(torch.nn.Module):
    """Dynamo passes the weights on every call, and may use one graph for many modules. So there is
    a program for each set of weights, which is built again when they change."""

    def __init__(self, part: Part, weights: Collection[Node], options: Options) -> None:
        super().__init__()
        self._part = part
        self._options = options
        self._weights = [i for i, node in enumerate(part.inputs) if node in weights]
        self._inputs = [i for i, node in enumerate(part.inputs) if node not in weights]
        self._orders = [_axis_order(node) for node in part.outputs]
        self._builds: dict[tuple[int, ...], Build] = {}
        self._wasted_builds = 0
        self._lock = threading.Lock()

    def forward(self, *args: Any) -> Sequence[torch.Tensor]:
        weights, options = [args[i] for i in self._weights], self._options
        state = (
            counted_state(weights)
            if options.frozen
            else content_state(weights, options.thread_count())
        )
        with self._lock:
            program = self._program(weights, state)
        if not program:
            return self._part.module(*args)  # type: ignore[no-any-return]
        given = (args[i] for i in self._inputs)
        arrays = [x.numpy(force=True) if isinstance(x, torch.Tensor) else x for x in given]
        return list(map(_laid_out, program.run(*arrays), self._orders))

    def _program(self, weights: list[torch.Tensor], state: Hashable) -> Program | None:
        key = tuple(map(id, weights))
        build = self._builds.get(key)
        if not build or build.lost_a_weight or build.state != state:
            self._drop_stale_builds(key)
            build = Build(weights, state)
            self._builds[key] = build
        build.calls += 1
        if not build.tried and (build.calls > 1 or self._wasted_builds < MOST_WASTED_BUILDS):
            build.program = self._build(weights)
            build.tried = True
        return build.program

    def _drop_stale_builds(self, changed: tuple[int, ...]) -> None:
        builds = self._builds.items()
        for key in [key for key, build in builds if key == changed or build.lost_a_weight]:
            stale = self._builds.pop(key)
            stale.program = None
            wasted = stale.calls == 1
            self._wasted_builds = self._wasted_builds + 1 if wasted else 0
            if self._wasted_builds == MOST_WASTED_BUILDS:
                self._leave("its weights or buffers change on every call")

    def _build(self, weights: list[torch.Tensor]) -> Program | None:
        options = self._options
        try:
            model = self._part.imported(dict(zip(self._weights, weights, strict=True)))
        except Exception as error:  # PyTorch's verifier and serializer raise many kinds
            self._leave(str(error).strip().partition("\n")[0])
            return None
        try:
            model = self._quantized(model) if options.settings else model
        except UnsupportedError as error:
            log.warning("fxq runs the region that gives %s in float: %s", self._name(), error)
        return model.compile(threads=options.thread_count(), isa=options.isa)

    def _quantized(self, model: Model) -> Model:
        """The settings are for the whole module, so some may name nodes of other regions."""
        settings = dict(self._options.settings)
        while True:
            try:
                return quantize(model, **settings)  # type: ignore[arg-type]
            except InvalidError as error:
                # Options.of() checked the settings, so one can now be wrong only in its names.
                rest = without_cause(settings, error)
                if rest is None:
                    raise
                log.warning("in the region that gives %s, %s", self._name(), error)
                settings = rest

    def _leave(self, reason: str) -> None:
        log.warning("fxq leaves to PyTorch the region that gives %s: %s", self._name(), reason)

    def _name(self) -> str:
        return ", ".join(node.name for node in self._part.outputs)
