"""A session's schedule and arena. The members are those of fxq/plan.h."""

from typing import NamedTuple

from ._native import Context, FilePath, Handle, Pointer, c_string, lib, scratch_file, text
from ._node import TensorType


class PlanBuffer(NamedTuple):
    """A piece of the arena. Two that are live at the same step never overlap."""

    name: str
    """Of the first node that writes it, as is `origin`."""
    origin: str
    is_scratch: bool
    offset: int
    bytes: int
    first_step: int
    last_step: int


class PlanValue(NamedTuple):
    name: str
    type: TensorType
    buffer: int | None
    """None outside the arena, as is `offset`."""
    offset: int | None


class PlanStep(NamedTuple):
    name: str
    origin: str
    op: str
    kernel: str
    region: int | None
    macs: int
    loop_depth: int
    runs_once: bool
    results: tuple[PlanValue, ...]
    scratch: int | None
    live_bytes: int


def _index(index: int) -> int | None:
    return index if index >= 0 else None


def _names(node: Pointer) -> tuple[str, str]:
    return text(lib.fxq_node_name(node)), text(lib.fxq_node_origin(node))


def _value(value: Pointer) -> PlanValue:
    tensor = value.type
    shown = TensorType(text(lib.fxq_dtype_name(tensor.dtype)), tuple(tensor.shape[0 : tensor.rank]))
    offset = None if value.buffer == lib.FXQ_NO_BUFFER else value.offset
    return PlanValue(_names(value.node)[0], shown, _index(value.buffer), offset)


def _step(step: Pointer) -> PlanStep:
    return PlanStep(
        *_names(step.node),
        text(lib.fxq_node_target(step.node)),
        text(step.kernel),
        _index(step.region),
        step.macs,
        step.loop_depth,
        step.runs_once,
        tuple(_value(step.results[i]) for i in range(step.result_count)),
        _index(step.scratch),
        step.live_bytes,
    )


def _buffer(b: Pointer) -> PlanBuffer:
    return PlanBuffer(*_names(b.node), b.is_scratch, b.offset, b.bytes, b.first_step, b.last_step)


class Plan:
    """Made by Program.plan(). It prints as tables, and a notebook shows its chart."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        plan = handle.pointer
        self.arena_bytes: int = plan.arena_bytes
        self.peak_bytes: int = plan.peak_bytes
        """The most that are live at any step."""
        self.steps = tuple(_step(plan.steps[i]) for i in range(plan.step_count))
        self.buffers = tuple(_buffer(plan.buffers[i]) for i in range(plan.buffer_count))

    def save(self, path: FilePath) -> None:
        """The extension names the format: .svg or .txt."""
        with Context() as ctx:
            lib.fxq_save_plan(ctx, self._handle.pointer, c_string(path))

    def __str__(self) -> str:
        context = Context()
        with context as ctx:
            return context.own_text(lib.fxq_plan_text(ctx, self._handle.pointer))

    def __repr__(self) -> str:
        return f"<fxq.Plan of {len(self.steps)} steps, in an arena of {self.arena_bytes} bytes>"

    def _repr_svg_(self) -> str:
        with scratch_file("plan.svg") as path:
            self.save(path)
            return path.read_text(encoding="utf-8")
