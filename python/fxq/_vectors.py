"""Test vectors. The members are those of fxq/vectors.h."""

from typing import NamedTuple

from ._arrays import Array, view_of
from ._native import Context, Handle, Pointer, ffi, lib, text


class VectorStep(NamedTuple):
    """What one step read and wrote. The arrays are read-only."""

    name: str
    origin: str
    op: str
    kernel: str
    statement: str
    """The node as text, with its literals."""
    inputs: dict[str, Array]
    outputs: dict[str, Array]


def steps_of(context: Context, vectors: Handle) -> list[VectorStep]:
    def arrays(listed: Pointer, count: int) -> dict[str, Array]:
        return {
            text(listed[i].name): view_of(ffi.addressof(listed[i].tensor), vectors)
            for i in range(count)
        }

    steps = (vectors.pointer.steps[i] for i in range(vectors.pointer.step_count))
    return [
        VectorStep(
            text(lib.fxq_node_name(step.node)),
            text(lib.fxq_node_origin(step.node)),
            text(lib.fxq_node_target(step.node)),
            text(step.kernel),
            context.own_text(lib.fxq_node_text(step.node, 0)),
            arrays(step.inputs, step.input_count),
            arrays(step.outputs, step.output_count),
        )
        for step in steps
    ]
