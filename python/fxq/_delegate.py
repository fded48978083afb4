"""The C callbacks behind a Backend.

They are global and find their backend by a number, through a weak reference. So no C object keeps
a backend alive, and one that holds its own program is collected like any other cycle. Whatever can
run the backend, a Program or a Session, must hold its Delegate.
"""

import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._arrays import copy_of
from ._errors import InvalidError
from ._layer import Layer, Values
from ._native import Memory, Pointer, c_string, current_context, ffi, lib
from .backend import Backend, Network, Region, checked

_delegates: "weakref.WeakValueDictionary[int, Delegate]" = weakref.WeakValueDictionary()
_numbers = itertools.count(1)


@dataclass
class _Network:
    values: Values = field(default_factory=Values)
    layers: list[tuple[Layer, Any]] = field(default_factory=list)
    run: Network | None = None


class Delegate:
    """A backend, as it was when it was registered in one context."""

    def __init__(self, ctx: Pointer, backend: Backend) -> None:
        self.backend = backend
        self.converters = tuple(backend._converters)
        self.networks: dict[int, _Network] = {}  # by the address of their fxq_network
        self.reason = ffi.NULL  # the latest refusal, until the library has copied it
        self._number = next(_numbers)
        _delegates[self._number] = self
        memory = Memory()
        flags = lib.FXQ_BACKEND_SINGLE_LAYERS if backend._single_layers else 0
        flags |= lib.FXQ_BACKEND_FINITE_ONLY if backend._finite_only else 0
        members = {"begin": _begin, "finish": _finish, "run": _run, "release": _release}
        user = ffi.cast("void *", self._number)
        members |= {"name": backend.name, "user": user, "flags": flags, **backend._members}
        lib.fxq_register_backend(ctx, memory.options("fxq_backend_def", **members))
        # Each converter's `detail` points to its row: this delegate's number, and its own.
        self._details = ffi.new("int64_t[][2]", len(self.converters))
        for index, converter in enumerate(self.converters):
            self._details[index] = [self._number, index]
            definition = memory.options(
                "fxq_converter_def",
                pattern=converter.pattern,
                supports=_supports if converter.supports else None,
                convert=_convert,
                detail=self._details + index,
            )
            lib.fxq_register_converter(ctx, c_string(backend.name), definition)


def choose_backend(
    ctx: Pointer, backend: Backend | str | None
) -> tuple[str | None, Delegate | None]:
    """Gives the name to compile for, and what must then be held."""
    if backend is None or isinstance(backend, str):
        return backend, None
    if not isinstance(backend, Backend):
        raise InvalidError(f"`backend` must be a name or an fxq.Backend, not {backend!r}")
    return backend.name, Delegate(ctx, backend)


def _address(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def _fail(_kind: object, error: BaseException, _trace: object) -> None:
    current_context().fail(error)


def _callback(argument: str) -> Callable[[Callable[[Pointer], Pointer]], Pointer]:
    """An exception fails the call. That includes a KeyboardInterrupt on entering the callback."""
    return lambda function: ffi.callback(f"const char *(*)({argument} *)", function, onerror=_fail)


@contextmanager
def _lent(layer: Pointer, values: Values) -> Iterator[Layer]:
    shown = Layer(current_context(), layer, values)
    try:
        yield shown
    finally:
        shown._end()


def _delegate_of(layer: Pointer) -> tuple[Delegate, int]:
    number, index = ffi.cast("int64_t *", layer.detail)[0:2]
    return _delegates[number], index


def _state_of(network: Pointer) -> _Network:
    return _delegates[_address(network.user)].networks[_address(network)]


@_callback("const fxq_layer")
def _supports(layer: Pointer) -> Pointer:
    delegate, index = _delegate_of(layer)
    supports = delegate.converters[index].supports
    assert supports
    with _lent(layer, Values()) as shown:
        answer = supports(shown)
    if not isinstance(answer, bool | np.bool_ | str):
        raise InvalidError(f"`supports` must return True, False or a reason, not {answer!r}")
    if not isinstance(answer, str) and answer:
        return ffi.NULL
    delegate.reason = ffi.new("char[]", c_string(answer or "the converter does not support it"))
    return delegate.reason


@_callback("fxq_network")
def _begin(network: Pointer) -> Pointer:
    _delegates[_address(network.user)].networks[_address(network)] = _Network()
    return ffi.NULL


@_callback("const fxq_layer")
def _convert(layer: Pointer) -> Pointer:
    delegate, index = _delegate_of(layer)
    state = _state_of(layer.network)
    with _lent(layer, state.values) as shown:
        state.layers.append((shown, delegate.converters[index].convert(shown)))
    return ffi.NULL


@_callback("fxq_network")
def _finish(network: Pointer) -> Pointer:
    state = _state_of(network)
    region = Region(
        network.region,
        tuple(state.values.of(network.inputs[i]) for i in range(network.input_count)),
        tuple(state.values.of(network.outputs[i]) for i in range(network.output_count)),
        tuple(value for value in state.values.values() if value.data is not None),
        tuple(state.layers),
    )
    state.run = _delegates[_address(network.user)].backend.build(region)
    if not callable(state.run):
        raise InvalidError("build() must return a function")
    return ffi.NULL


@_callback("fxq_network")
def _run(network: Pointer) -> Pointer:
    state = _state_of(network)
    assert state.run
    results = state.run(*(copy_of(network.inputs[i].tensor) for i in range(network.input_count)))
    if not isinstance(results, list | tuple) or len(results) != network.output_count:
        raise InvalidError(f"a network must return a list of its {network.output_count} outputs")
    for index, result in enumerate(results):
        output = network.outputs[index]
        elements = checked(state.values.of(output), result).tobytes()
        ffi.memmove(output.tensor.data, elements, len(elements))
    return ffi.NULL


def _forget(network: Pointer) -> None:
    if delegate := _delegates.get(_address(network.user)):
        delegate.networks.pop(_address(network), None)


_release = ffi.callback("void(fxq_network *)", _forget)
