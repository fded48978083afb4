"""What a backend's converters are told. Nothing here lends the library's memory to their code."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._arrays import NUMPY_TYPES, Array, copy_of
from ._errors import InvalidError
from ._native import Context, Pointer, c_string, ffi, lib, text

Number = int | None
LayerLiteral = Number | float | str | bool | tuple[Number, ...]


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the graph. In one region, it is the same object for every layer."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[Number, ...]
    """None is a size that is still free, which only `supports` sees."""
    data: Array | None = field(repr=False)
    """A constant's elements."""
    scale: Array | None = field(repr=False)
    """Of codes, or of the floats made from them: one, or one for each index along `axis`."""
    zero_point: Array | None = field(repr=False)
    axis: int


def _number(dim: int) -> Number:
    return dim if lib.fxq_dim_is_constant(dim) else None


def _read_value(value: Pointer) -> Value:
    tensor, count = value.tensor, value.scale_count
    data = copy_of(tensor) if value.role == lib.FXQ_VALUE_CONSTANT else None
    if data is not None:
        data.flags.writeable = False
    return Value(
        text(lib.fxq_node_name(value.node)),
        NUMPY_TYPES.get(tensor.dtype, np.dtype(np.void)),
        tuple(map(_number, tensor.shape[0 : tensor.rank])),
        data,
        np.array(ffi.unpack(value.scales, count), np.float32) if count else None,
        np.array(ffi.unpack(value.zero_points, count), np.int32) if count else None,
        value.axis,
    )


class Values(dict[int, Value]):
    """By the id of their nodes."""

    def of(self, value: Pointer) -> Value:
        key = lib.fxq_node_id(value.node)
        if key not in self:
            self[key] = _read_value(value)
        return self[key]


class Layer:
    """A node, or a match of a pattern. Ask it only during the call that it is given to."""

    def __init__(self, context: Context, pointer: Pointer, values: Values) -> None:
        self._context = context
        self._pointer = pointer
        self._values = values
        root = pointer.root
        self.op = text(lib.fxq_node_target(root))
        """Of its last node, as are `name` and `origin`."""
        self.name = text(lib.fxq_node_name(root))
        self.origin = text(lib.fxq_node_origin(root))
        self.results = (values.of(pointer.result),) if pointer.result else self._items()
        """One, or for an op such as `topk` several, with None for those that nothing reads."""

    @property
    def result(self) -> Value:
        """Of an op that has only one."""
        if len(self.results) != 1 or self.results[0] is None:
            raise InvalidError(f"{self.op} has several results")
        return self.results[0]

    @property
    def args(self) -> tuple[Value | None, ...]:
        """Those of its last node, in order. None is an absent one."""
        root = self._borrowed().root
        nodes = (lib.fxq_node_arg(root, i) for i in range(lib.fxq_node_arg_count(root)))
        return tuple(self._value(node) if node else None for node in nodes)

    def arg(self, name: str) -> Value | None:
        """A variable of the pattern, or else an argument of the op. None if it is absent."""
        value = lib.fxq_layer_arg(self._borrowed(), c_string(name))
        self._context.check()
        return self._values.of(value) if value else None

    def literal(self, name: str, *, of: str | None = None) -> LayerLiteral:
        """Such as "stride", or its default. `of` is the label of a node, as c is in `c@conv(`."""
        layer = self._borrowed()
        node = layer.root
        if of is not None:
            labelled = lib.fxq_layer_arg(layer, c_string(of))
            node = labelled.node if labelled else ffi.NULL
        found = lib.fxq_layer_literal(layer, node, c_string(name))
        self._context.check()
        if found.kind == lib.FXQ_LITERAL_INTS:
            return tuple(map(_number, found.ints[0 : found.count]))
        if found.kind == lib.FXQ_LITERAL_WORD:
            return {"true": True, "false": False}.get(text(found.word), text(found.word))
        return _number(found.ints[0]) if found.kind == lib.FXQ_LITERAL_INT else float(found.real)

    def __repr__(self) -> str:
        return f"<fxq.backend.Layer {self.op} {self.origin or self.name}>"

    def _end(self) -> None:
        self._pointer = None
        del self._context, self._values

    def _borrowed(self) -> Pointer:
        if self._pointer is None:
            raise InvalidError("a layer can be asked only in `supports` and in its converter")
        return self._pointer

    def _value(self, node: Pointer) -> Value:
        value = lib.fxq_layer_value(self._pointer, node)
        self._context.check()
        return self._values.of(value)

    def _items(self) -> tuple[Value | None, ...]:
        root = self._pointer.root
        users = ffi.new("fxq_node *[]", lib.fxq_node_users(root, ffi.NULL, 0))
        lib.fxq_node_users(root, users, len(users))
        items: list[Value | None] = []
        while lib.fxq_node_item(root, len(items)):
            items.append(None)
        for user in users:
            index = lib.fxq_layer_literal(self._pointer, user, b"index").ints[0]
            items[index] = self._value(user)
        return tuple(items)
