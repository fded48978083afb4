"""Sample data, from files or from Python."""

import copy
import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ._arrays import Array, Batch, arrays_of, tensors_of
from ._errors import InvalidError
from ._native import Context, FilePath, Handle, Memory, Pointer, c_string, ffi, lib, text
from ._session import State, state_options

Source = FilePath | Batch | Iterable[Batch]
Inputs = Mapping[str, bool]  # whether the data must hold each
Call = list[Array | None]
ALIGNMENT = 64


class Data:
    """Samples with options. Wherever one is taken, its source alone will do.

    The source is the path of an array file, an image or a folder; an iterable of batches; or one
    batch that is an array or a mapping. A batch is an array, a tuple or list with one for each
    input, or a mapping by name. `options` are members of fxq_data_options, such as `limit`, `mean`
    and `std`. With `whole`, each batch is one call, whatever its axis 0 means. With `state`, as
    Program.session() takes it, the calls are a stream, and need not hold what a session supplies.
    """

    def __init__(
        self, source: Source, *, whole: bool = False, state: State = False, **options: object
    ) -> None:
        known = [name for name, _ in ffi.typeof("fxq_data_options").fields]
        known = [name for name in known if name not in ("size", "use", "state")]
        if unknown := [name for name in options if name not in known]:
            raise InvalidError(f"there is no option '{unknown[0]}'; expected one of {known}")
        self.source = source
        self.whole = whole
        self.state = state
        self.options = {
            name: np.full(3, value).tolist() if name in ("mean", "std") else value
            for name, value in options.items()
        }


def as_data(data: Data | Source, state: State = False) -> Data:
    own = copy.copy(data) if isinstance(data, Data) else Data(data)
    own.state = state or own.state
    return own


def _call(inputs: Inputs, batch: Batch) -> Call:
    names = [
        n for n, needed in inputs.items() if needed or (isinstance(batch, Mapping) and n in batch)
    ]
    arrays = dict(zip(names, arrays_of(names, batch), strict=True))
    return [arrays.get(name) for name in inputs]


def _checked(inputs: Inputs, batches: Iterable[Batch]) -> Iterator[Call]:
    for index, batch in enumerate(batches):
        try:
            yield _call(inputs, batch)
        except InvalidError as error:
            raise InvalidError(f"batch {index}: {error}") from None


def _spilled(batches: Iterable[Call]) -> Call:
    """A job reads samples many times, but an iterator runs once and may reuse its arrays."""
    places: list[tuple[tuple[int, ...], np.dtype[Any], int] | None] = []
    with tempfile.TemporaryFile(prefix="fxq-") as file:
        for batch in batches:
            for array in batch:
                places.append(None if array is None else (array.shape, array.dtype, file.tell()))
                file.write(b"" if array is None else ffi.buffer(ffi.from_buffer(array)))
                file.write(bytes(ALIGNMENT - file.tell() % ALIGNMENT))
        file.flush()
        stored = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if places else b""
    return [None if p is None else np.ndarray(p[0], p[1], stored, p[2]) for p in places]


def _until(limit: object, batches: Iterator[Call]) -> Iterable[Call]:
    """Each batch has a sample at least, so this is enough, and it ends an endless iterator."""
    if not isinstance(limit, int) or not limit:
        return batches
    return (batch for _, batch in zip(range(limit), batches, strict=False))


def _arrays(inputs: Inputs, data: Data) -> Call:
    source = data.source
    if isinstance(source, Mapping) or hasattr(source, "__array__") or hasattr(source, "__dlpack__"):
        return _call(inputs, source)  # type: ignore[arg-type]
    if not isinstance(source, Iterable):
        raise InvalidError(f"expected a path or batches of arrays, not {type(source).__name__}")
    batches = _until(data.options.get("limit"), _checked(inputs, source))
    if isinstance(source, list | tuple):
        return [array for batch in batches for array in batch]
    return _spilled(batches)


def _inputs(context: Context, graph: Handle, state: Pointer) -> Inputs:
    count = lib.fxq_graph_input_count(graph.pointer)
    sources = ffi.new("int[]", [lib.FXQ_INPUT_GIVEN] * count)
    if state:
        lib.fxq_state_sources(graph.pointer, state, sources)
        context.check()
    nodes = (lib.fxq_graph_input(graph.pointer, i) for i in range(count))
    return {
        text(lib.fxq_node_target(node)): source == lib.FXQ_INPUT_GIVEN
        for node, source in zip(nodes, sources, strict=True)
    }


def open_samples(context: Context, graph: Handle, data: Data, running: Pointer = None) -> Handle:
    """An fxq_samples, for a graph of that context. `running` has the threads of a stream."""
    memory = Memory()
    use = lib.FXQ_DATA_CALLS if data.whole else lib.FXQ_DATA_SAMPLES
    state = state_options(memory, data.state) if data.state else None
    options = memory.options("fxq_data_options", use=use, state=state, **data.options)
    if isinstance(data.source, str | os.PathLike):
        samples = lib.fxq_data_open(graph.pointer, c_string(data.source), options)
    else:
        inputs = _inputs(context, graph, state)
        arrays = _arrays(inputs, data)
        count = len(arrays) // max(len(inputs), 1)
        samples = lib.fxq_data_from_arrays(
            graph.pointer, tensors_of(memory, arrays), count, options
        )
    calls = context.own(samples, lib.fxq_data_free, graph, memory)
    if not state:
        return calls
    stream = lib.fxq_stream_new(graph.pointer, calls.pointer, state, running or ffi.NULL)
    return context.own(stream, lib.fxq_stream_free, calls)
