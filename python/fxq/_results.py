"""Running a session so that its kernels write the results straight into arrays.

The caller is in a `with` block of the session's context.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ._arrays import NUMPY_TYPES, Array, ArrayLike, copy_of, shared_array
from ._errors import InvalidError
from ._native import Context, Handle, Pointer, ffi, lib, text

# Vector stores are fastest there, and some libraries take only such memory without a copy.
ALIGNMENT = 64


def _shape(tensor: Pointer) -> tuple[int, ...]:
    return tuple(tensor.shape[0 : tensor.rank])


def _types(context: Context, session: Handle, inputs: Pointer) -> Pointer:
    types = lib.fxq_run_sizes(session.pointer, inputs, len(inputs), ffi.NULL)
    context.check()
    return types


def _run(
    context: Context, session: Handle, inputs: Pointer, count: int, arrays: Mapping[int, Array]
) -> Pointer:
    buffers = ffi.new("fxq_buffer[]", count)
    for index, array in arrays.items():
        buffers[index] = (ffi.from_buffer(array), array.nbytes)
    results = lib.fxq_run_into(session.pointer, inputs, len(inputs), buffers, count, ffi.NULL)
    context.check()
    return results


def _empty(tensor: Pointer) -> Array:
    memory = np.empty(lib.fxq_tensor_bytes(tensor) + ALIGNMENT, np.uint8)
    offset = -int(ffi.cast("uintptr_t", ffi.from_buffer(memory))) % ALIGNMENT
    return np.ndarray(_shape(tensor), NUMPY_TYPES[tensor.dtype], memory, offset)


def run_into_new(
    context: Context, session: Handle, inputs: Pointer, count: int, wanted: Sequence[int]
) -> dict[int, Array]:
    """By index, less the state's outputs. One whose size only the run can tell is copied."""
    types = _types(context, session, inputs)
    arrays = {
        i: _empty(types + i)
        for i in wanted
        if types[i].dtype in NUMPY_TYPES and lib.FXQ_UNKNOWN_SIZE not in _shape(types + i)
    }
    results = _run(context, session, inputs, count, arrays)
    return {
        i: arrays[i] if i in arrays else copy_of(results + i) for i in wanted if results[i].data
    }


def _checked(index: int, given: ArrayLike, tensor: Pointer) -> Array:
    what = f"output {index}"
    if not hasattr(given, "__dlpack__"):
        raise InvalidError(f"{what}: expected an array, not {type(given).__name__}")
    array = shared_array(what, given)
    shape = _shape(tensor)
    if (
        tensor.dtype not in NUMPY_TYPES
        or (array.dtype, array.ndim) != (NUMPY_TYPES[tensor.dtype], len(shape))
        or any(
            size not in (given_size, lib.FXQ_UNKNOWN_SIZE)
            for size, given_size in zip(shape, array.shape, strict=True)
        )
    ):
        expected = f"{text(lib.fxq_dtype_name(tensor.dtype))}{list(shape)}"
        raise InvalidError(f"{what}: expected {expected}, not {array.dtype}{list(array.shape)}")
    if not (array.flags.c_contiguous and array.flags.writeable):
        raise InvalidError(f"{what}: the array must be contiguous and writable")
    return array


def run_into_given(
    context: Context, session: Handle, inputs: Pointer, outputs: Sequence[ArrayLike]
) -> list[Array]:
    types = _types(context, session, inputs)
    arrays = {i: _checked(i, given, types + i) for i, given in enumerate(outputs)}
    results = _run(context, session, inputs, len(arrays), arrays)
    return [np.ndarray(_shape(results + i), a.dtype, a) for i, a in arrays.items()]
