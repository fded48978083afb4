"""Sample data, from files or from Python."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ._arrays import Array, Batch, arrays_of, tensors_of
from ._errors import InvalidError
from ._native import Context, FilePath, Handle, Memory, c_string, ffi, lib, text

Source = FilePath | Batch | Iterable[Batch]
ALIGNMENT = 64


class Data:
    """Samples with options. Wherever one is taken, its source alone will do.

    The source is the path of an array file, an image or a folder; an iterable of batches; or one
    batch that is an array or a mapping. A batch is an array, a tuple or list with one for each
    input, or a mapping by name. `options` are members of fxq_data_options, such as `limit`, `mean`
    and `std`. With `whole`, each batch is one call, whatever its axis 0 means.
    """

    def __init__(self, source: Source, *, whole: bool = False, **options: object) -> None:
        known = [name for name, _ in ffi.typeof("fxq_data_options").fields]
        known = [name for name in known if name not in ("size", "use")]
        if unknown := [name for name in options if name not in known]:
            raise InvalidError(f"there is no option '{unknown[0]}'; expected one of {known}")
        self.source = source
        self.whole = whole
        self.options = {
            name: np.full(3, value).tolist() if name in ("mean", "std") else value
            for name, value in options.items()
        }


def as_data(data: Data | Source) -> Data:
    return data if isinstance(data, Data) else Data(data)


def _checked(names: Sequence[str], batches: Iterable[Batch]) -> Iterator[list[Array]]:
    for index, batch in enumerate(batches):
        try:
            yield arrays_of(names, batch)
        except InvalidError as error:
            raise InvalidError(f"batch {index}: {error}") from None


def _spilled(batches: Iterable[list[Array]]) -> list[Array]:
    """A job reads samples many times, but an iterator runs once and may reuse its arrays."""
    places = []
    with tempfile.TemporaryFile(prefix="fxq-") as file:
        for batch in batches:
            for array in batch:
                places.append((array.shape, array.dtype, file.tell()))
                file.write(ffi.buffer(ffi.from_buffer(array)))
                file.write(bytes(ALIGNMENT - file.tell() % ALIGNMENT))
        file.flush()
        stored = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if places else b""
    return [np.ndarray(shape, dtype, stored, offset) for shape, dtype, offset in places]


def _until(limit: object, batches: Iterator[list[Array]]) -> Iterable[list[Array]]:
    """Each batch has a sample at least, so this is enough, and it ends an endless iterator."""
    if not isinstance(limit, int) or not limit:
        return batches
    return (batch for _, batch in zip(range(limit), batches, strict=False))


def _arrays(names: Sequence[str], data: Data) -> list[Array]:
    source = data.source
    if isinstance(source, Mapping) or hasattr(source, "__array__"):
        return arrays_of(names, source)  # type: ignore[arg-type]
    if not isinstance(source, Iterable):
        raise InvalidError(f"expected a path or batches of arrays, not {type(source).__name__}")
    batches = _until(data.options.get("limit"), _checked(names, source))
    if isinstance(source, list | tuple):
        return [array for batch in batches for array in batch]
    return _spilled(batches)


def open_samples(context: Context, graph: Handle, data: Data) -> Handle:
    """An fxq_samples, for a graph of that context."""
    memory = Memory()
    use = lib.FXQ_DATA_CALLS if data.whole else lib.FXQ_DATA_SAMPLES
    options = memory.options("fxq_data_options", use=use, **data.options)
    if isinstance(data.source, str | os.PathLike):
        samples = lib.fxq_data_open(graph.pointer, c_string(data.source), options)
    else:
        indices = range(lib.fxq_graph_input_count(graph.pointer))
        names = [text(lib.fxq_node_target(lib.fxq_graph_input(graph.pointer, i))) for i in indices]
        arrays = _arrays(names, data)
        count = len(arrays) // max(len(names), 1)
        samples = lib.fxq_data_from_arrays(
            graph.pointer, tensors_of(memory, arrays), count, options
        )
    return context.own(samples, lib.fxq_data_free, graph, memory)
