"""What a backend takes of a model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ._native import Memory, Pointer, ffi, lib, text

if TYPE_CHECKING:
    from ._model import Model


class Claim(NamedTuple):
    name: str
    origin: str
    op: str
    region: int | None
    reason: str | None
    """Why the backend does not take it."""


@dataclass(frozen=True)
class Partition:
    """Made by Model.partition(), as by `fxq info --backend`."""

    model: "Model"
    """The graph that the backend is offered."""
    claims: tuple[Claim, ...] = field(repr=False)
    """One for each of its calls."""
    region_count: int
    macs: int | None
    """None without inputs, if no small sizes suit the model."""
    claimed_macs: int | None


def claims_of(partition: Pointer) -> Iterator[Claim]:
    node = lib.fxq_graph_first(partition.graph)
    while node:
        if lib.fxq_node_get_kind(node) == lib.FXQ_CALL_FUNCTION:
            names = (lib.fxq_node_name, lib.fxq_node_origin, lib.fxq_node_target)
            name, origin, op = (text(get(node)) for get in names)
            region = partition.regions[lib.fxq_node_id(node)]
            reason = text(partition.reasons[lib.fxq_node_id(node)])
            yield Claim(name, origin, op, region if region >= 0 else None, reason or None)
        node = lib.fxq_node_next(node)


def small_inputs(ctx: Pointer, graph: Pointer) -> Pointer:
    """NULL if there are none."""
    types = ffi.new("fxq_tensor[]", lib.fxq_graph_input_count(graph))
    if lib.fxq_graph_small_inputs(graph, types) in (lib.FXQ_OK, lib.FXQ_ERROR_CANCELLED):
        return types
    lib.fxq_error_clear(ctx)
    return ffi.NULL


def count_macs(partition: Pointer, inputs: Pointer) -> tuple[int | None, int | None]:
    if inputs == ffi.NULL:
        return None, None
    cost = Memory().options("fxq_cost")
    lib.fxq_partition_cost(partition, inputs, ffi.NULL, cost)
    return cost.macs, cost.claimed_macs
