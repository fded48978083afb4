"""Between fxq_tensor and NumPy's arrays, through which other libraries' tensors pass by DLPack."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from ._errors import InvalidError, UnsupportedError
from ._native import Handle, Memory, Pointer, ffi, lib, text


class DLPackTensor(Protocol):
    def __dlpack__(self) -> Any: ...


Array = npt.NDArray[Any]
ArrayLike = npt.ArrayLike | DLPackTensor
Batch = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]

NUMPY_TYPES: dict[int, np.dtype[Any]] = {
    lib.FXQ_F32: np.dtype(np.float32),
    lib.FXQ_F64: np.dtype(np.float64),
    lib.FXQ_F16: np.dtype(np.float16),
    lib.FXQ_U8: np.dtype(np.uint8),
    lib.FXQ_U16: np.dtype(np.uint16),
    lib.FXQ_U32: np.dtype(np.uint32),
    lib.FXQ_U64: np.dtype(np.uint64),
    lib.FXQ_S8: np.dtype(np.int8),
    lib.FXQ_S16: np.dtype(np.int16),
    lib.FXQ_S32: np.dtype(np.int32),
    lib.FXQ_S64: np.dtype(np.int64),
    lib.FXQ_BOOL: np.dtype(np.bool_),
}
FXQ_TYPES = {numpy_type: dtype for dtype, numpy_type in NUMPY_TYPES.items()}


def shared_array(what: str, tensor: Any) -> Array:
    """A view of anything that has `__dlpack__`."""
    # PyTorch exports such a view without its sign.
    if hasattr(tensor, "is_neg") and tensor.is_neg():
        raise InvalidError(f"{what}: the tensor is negated lazily; call resolve_neg() first")
    try:
        return np.asarray(tensor) if isinstance(tensor, np.ndarray) else np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidError(f"{what}: {error}") from error


def as_array(what: str, value: Any) -> Array:
    if not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    try:
        return shared_array(what, value)
    except InvalidError:
        # Some libraries can copy to NumPy what they cannot share, such as a GPU's memory.
        with suppress(AttributeError, RuntimeError, TypeError):
            return np.asarray(value.__array__())
        raise


def _dense(name: str, value: object) -> Array:
    if isinstance(value, Mapping):
        raise InvalidError(
            f"input '{name}': expected an array; to give a dict by name, put ** before it"
        )
    array = as_array(f"input '{name}'", value)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if native not in FXQ_TYPES:
        raise InvalidError(f"input '{name}': expected real numbers or bools, not {array.dtype}")
    if array.ndim > lib.FXQ_MAX_RANK:
        raise InvalidError(f"input '{name}': it has more than {lib.FXQ_MAX_RANK} axes")
    ready = array.dtype.isnative and array.flags.c_contiguous and array.flags.aligned
    return array if ready else np.array(array, native, order="C")


def arrays_of(names: Sequence[str], batch: Batch) -> list[Array]:
    """One for each input. A mapping may have other keys too, such as labels."""
    values: Sequence[object]
    if isinstance(batch, Mapping):
        if missing := [name for name in names if name not in batch]:
            raise InvalidError(f"input '{missing[0]}' is missing; the keys are {list(batch)}")
        values = [batch[name] for name in names]
    else:
        values = batch if isinstance(batch, tuple | list) else [batch]
    if len(values) != len(names):
        raise InvalidError(f"expected an array for each of {list(names)}, not {len(values)}")
    return [_dense(name, value) for name, value in zip(names, values, strict=True)]


def tensors_of(memory: Memory, arrays: Sequence[Array | None]) -> Pointer:
    """None gives a blank."""
    members = [
        () if a is None else (FXQ_TYPES[a.dtype], a.ndim, a.shape, ffi.from_buffer(a))
        for a in arrays
    ]
    return memory.new("fxq_tensor[]", members)


def _borrowed(tensor: Pointer, data: Pointer) -> Array:
    if tensor.dtype not in NUMPY_TYPES:
        raise UnsupportedError(f"NumPy has no {text(lib.fxq_dtype_name(tensor.dtype))} type")
    elements = memoryview(ffi.buffer(data, lib.fxq_tensor_bytes(tensor))).toreadonly()
    shape = tuple(tensor.shape[0 : tensor.rank])
    return np.frombuffer(elements, NUMPY_TYPES[tensor.dtype]).reshape(shape)


def view_of(tensor: Pointer, owner: Handle) -> Array:
    """Read-only. It keeps the owner alive."""
    return _borrowed(tensor, ffi.gc(tensor.data, lambda _data: owner))


def copy_of(tensor: Pointer) -> Array:
    return _borrowed(tensor, tensor.data).copy()
