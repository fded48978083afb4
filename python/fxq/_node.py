"""Reading a graph's nodes."""

from collections.abc import Iterator
from itertools import count, takewhile
from typing import NamedTuple

from ._arrays import Array, view_of
from ._native import Context, Handle, Pointer, ffi, lib, text

Size = int | str
Literal = Size | float | tuple[Size, ...]


class TensorType(NamedTuple):
    dtype: str
    """As in "f32" or "u8"."""
    shape: tuple[Size, ...]
    """A free size is its name, or the text of its expression."""


class QParams(NamedTuple):
    """Code q stands for (q - zero_point) * scale. Both are scalars, or vectors along `axis`."""

    scale: Array
    zero_point: Array
    axis: int


class Node:
    """A node of a model, which it keeps alive."""

    def __init__(self, context: Context, graph: Handle, pointer: Pointer) -> None:
        self._context = context
        self._graph = graph
        self._pointer = pointer

    @property
    def name(self) -> str:
        """An identifier, unique in the graph."""
        return text(lib.fxq_node_name(self._pointer))

    @property
    def kind(self) -> str:
        """One of placeholder, get_attr, call_function and output."""
        return text(lib.fxq_node_kind_name(lib.fxq_node_get_kind(self._pointer)))

    @property
    def target(self) -> str:
        """The input's name, the constant's path or the op's name."""
        return text(lib.fxq_node_target(self._pointer))

    @property
    def origin(self) -> str:
        """Its name in the source model."""
        return text(lib.fxq_node_origin(self._pointer))

    @property
    def scope(self) -> str:
        """The dotted path of its module."""
        return text(lib.fxq_node_scope(self._pointer))

    @property
    def type(self) -> TensorType | None:
        """None for a tuple and for the output node."""
        tensor = lib.fxq_node_tensor(self._pointer)
        if not tensor:
            return None
        shape = tuple(map(self._size, tensor.shape[0 : tensor.rank]))
        return TensorType(text(lib.fxq_dtype_name(tensor.dtype)), shape)

    @property
    def value(self) -> Array | None:
        """A constant's elements, read-only and not copied."""
        tensor = lib.fxq_node_tensor(self._pointer)
        return view_of(tensor, self._graph) if self.kind == "get_attr" and tensor.data else None

    @property
    def qparams(self) -> QParams | None:
        """Of a node that holds codes or dequantized codes, unless they are chosen at run time."""
        found = ffi.new("fxq_qparams *", {"size": ffi.sizeof("fxq_qparams")})
        if not lib.fxq_node_qparams(self._pointer, found) or not found.zero_point:
            return None
        scale, zero_point = self._sibling(found.scale).value, self._sibling(found.zero_point).value
        if scale is None or zero_point is None:
            return None
        return QParams(scale, zero_point, found.axis)

    @property
    def args(self) -> "tuple[Node | None, ...]":
        """None stands for an optional argument that is absent."""
        indices = range(lib.fxq_node_arg_count(self._pointer))
        pointers = (lib.fxq_node_arg(self._pointer, index) for index in indices)
        return tuple(self._sibling(pointer) if pointer else None for pointer in pointers)

    @property
    def users(self) -> "tuple[Node, ...]":
        """In graph order."""
        users = ffi.new("fxq_node *[]", lib.fxq_node_users(self._pointer, ffi.NULL, 0))
        lib.fxq_node_users(self._pointer, users, len(users))
        return tuple(map(self._sibling, users))

    @property
    def literals(self) -> dict[str, Literal]:
        """Those that differ from their defaults."""
        return dict(self._literals())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and bool(self._pointer == other._pointer)

    def __hash__(self) -> int:
        return hash(self._pointer)

    def __repr__(self) -> str:
        with self._context:
            return self._context.own_text(lib.fxq_node_text(self._pointer, 0)).strip()

    def _sibling(self, pointer: Pointer) -> "Node":
        return Node(self._context, self._graph, pointer)

    def _size(self, dim: int) -> Size:
        if lib.fxq_dim_is_constant(dim):
            return dim
        literal = ffi.new("fxq_literal *", {"kind": lib.FXQ_LITERAL_INT, "count": 1, "ints": [dim]})
        with self._context:
            return self._context.own_text(lib.fxq_literal_text(self._graph.pointer, literal))

    def _literals(self) -> Iterator[tuple[str, Literal]]:
        found = ffi.new("fxq_literal *")
        for _ in takewhile(lambda i: lib.fxq_node_literal(self._pointer, i, found), count()):
            value: Literal
            if found.kind == lib.FXQ_LITERAL_INTS:
                value = tuple(map(self._size, found.ints[0 : found.count]))
            elif found.kind == lib.FXQ_LITERAL_INT:
                value = self._size(found.ints[0])
            else:
                value = found.real if found.kind == lib.FXQ_LITERAL_FLOAT else text(found.word)
            yield text(found.name), value
