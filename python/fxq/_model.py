"""Models: loading, saving, rewriting and drawing them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Array, ArrayLike, arrays_of, tensors_of
from ._delegate import choose_backend
from ._errors import InvalidError
from ._native import (
    Context,
    FilePath,
    Handle,
    Memory,
    Pointer,
    c_string,
    ffi,
    lib,
    scratch_file,
    text,
)
from ._node import Node
from ._partition import Partition, claims_of, count_macs, small_inputs
from ._program import Program
from ._session import State, state_options
from ._vectors import VectorStep, steps_of
from ._verdict import Verdict
from .backend import Backend

if TYPE_CHECKING:
    import torch

WRITERS: dict[str, Callable[[Pointer, bytes], object]] = {
    ".fxq": lib.fxq_save,
    ".onnx": lib.fxq_export_onnx,
    ".fxir": lambda graph, path: lib.fxq_save_text(graph, path, lib.FXQ_DUMP_WEIGHTS),
    ".xml": lambda graph, path: lib.fxq_save_xml(graph, path, lib.FXQ_DUMP_WEIGHTS),
}


class Model:
    """A graph with its weights. It never changes, so threads may share it. It can be pickled."""

    verdict: Verdict | None = None
    """How good it is, and what was repaired, if quantize() made it."""

    def __init__(self, context: Context, graph: Pointer) -> None:
        self._context = context
        self._graph = context.own(graph, lib.fxq_graph_free)

    @property
    def nodes(self) -> list[Node]:
        """In order, ending with the output node."""
        return list(map(self._node, self._pointers()))

    @property
    def inputs(self) -> dict[str, Node]:
        graph = self._graph.pointer
        indices = range(lib.fxq_graph_input_count(graph))
        nodes = (self._node(lib.fxq_graph_input(graph, index)) for index in indices)
        return {node.target: node for node in nodes}

    @property
    def outputs(self) -> dict[str, Node]:
        graph = self._graph.pointer
        return {
            text(lib.fxq_graph_output_name(graph, i)): self._node(lib.fxq_graph_output(graph, i))
            for i in range(lib.fxq_graph_output_count(graph))
        }

    @property
    def metadata(self) -> dict[str, str]:
        """Text that travels with the model, such as an ONNX file's class names."""
        graph = self._graph.pointer
        found: dict[str, str] = {}
        while key := lib.fxq_graph_metadata_key(graph, len(found)):
            found[text(key)] = text(lib.fxq_graph_metadata_value(graph, len(found)))
        return found

    def compile(
        self,
        *,
        threads: int = 0,
        backend: Backend | str | None = None,
        isa: str | None = None,
        seed: int = 0,
    ) -> Program:
        """`threads` is for each run, and by default is the number of cores.

        `seed` starts the sequence of random numbers that the model's runs draw.
        """
        context = Context()
        memory = Memory()
        with context as ctx:
            name, delegate = choose_backend(ctx, backend)
            options = memory.options("fxq_compile_options", backend=name, isa=isa)
            graph = self._copy_into(context)
            program = context.own(lib.fxq_compile(graph.pointer, options), lib.fxq_program_free)
        output_count = lib.fxq_graph_output_count(graph.pointer)
        types = {name: node.type for name, node in self.inputs.items()}
        return Program(program, types, output_count, threads, delegate, seed)

    def partition(self, backend: Backend | str, /, *inputs: ArrayLike) -> Partition:
        """What the backend takes. Multiply-adds are counted on the inputs, or at small sizes."""
        context = Context()
        memory = Memory()
        given = tensors_of(memory, arrays_of(tuple(self.inputs), inputs)) if inputs else None
        with context as ctx:
            name, _held = choose_backend(ctx, backend)
            options = memory.options("fxq_compile_options", backend=name)
            graph = self._copy_into(context)
            made = lib.fxq_partition_new(graph.pointer, options)
            _owner = context.own(made, lib.fxq_partition_free)
            offered = Model(context, lib.fxq_graph_clone(made.graph))
            macs = count_macs(made, given if inputs else small_inputs(ctx, graph.pointer))
            return Partition(offered, tuple(claims_of(made)), made.region_count, *macs)

    def vectors(
        self, /, *inputs: ArrayLike, backend: Backend | str = "reference"
    ) -> list[VectorStep]:
        """Runs the model once, and gives each step's inputs and outputs as test vectors."""
        context = Context()
        memory = Memory()
        arrays = arrays_of(tuple(self.inputs), inputs)
        with context as ctx:
            name, _held = choose_backend(ctx, backend)
            options = memory.options("fxq_compile_options", backend=name)
            graph = self._copy_into(context)
            tensors = tensors_of(memory, arrays)
            made = lib.fxq_vectors_new(graph.pointer, options, tensors, len(arrays))
            return steps_of(context, context.own(made, lib.fxq_vectors_free, _held))

    def emit(
        self,
        path: FilePath,
        *,
        isa: str | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        state: State = False,
    ) -> "Emitted":
        """Writes DIR/NAME.c and NAME.h, as `fxq emit` does. The default `isa` is portable C."""
        context = Context()
        memory = Memory()
        pins = _input_shapes(memory, shapes or {})
        options = memory.options(
            "fxq_emit_options",
            compile=memory.options("fxq_compile_options", isa=isa),
            state=state_options(memory, state) if state else None,
            shape_count=len(pins),
            shapes=pins,
        )
        made = memory.options("fxq_emit_summary")
        with context:
            graph = self._copy_into(context)
            lib.fxq_emit_c(graph.pointer, c_string(path), options, made)
        sizes = (made.arena_bytes, made.state_bytes, made.constant_bytes)
        return Emitted(text(made.isa), made.steps, *sizes)

    def run(self, /, *inputs: ArrayLike, **named: ArrayLike) -> list[Array]:
        """As Program.run(). The first call compiles the model with the defaults."""
        return self._program.run(*inputs, **named)

    def run_passes(self, pipeline: str) -> "Model":
        """A copy, rewritten by a pipeline such as "simplify, repeat(cse, dce)"."""
        context = Context()
        with context:
            copy = Model(context, self._clone(context))
            lib.fxq_run_passes(copy._graph.pointer, c_string(pipeline), ffi.NULL)
        return copy

    def save(self, path: FilePath) -> None:
        """The extension names the format: .fxq, .onnx, .fxir or .xml."""
        write = WRITERS.get(Path(path).suffix)
        if not write:
            raise InvalidError(f"{path}: the name must end in one of {', '.join(WRITERS)}")
        with self._context:
            write(self._graph.pointer, c_string(path))

    def draw(
        self,
        *,
        compact: bool = True,
        around: str | None = None,
        depth: int = 0,
        collapse: int = 0,
        unlimited: bool = False,
    ) -> "Drawing":
        """The options are those of `fxq dump`."""
        options = {"around": around, "depth": depth, "collapse": collapse, "unlimited": unlimited}
        return Drawing(self, {"compact": compact, **options})

    def _repr_svg_(self) -> str:
        return self.draw()._repr_svg_()

    def __str__(self) -> str:
        with self._context:
            return self._context.own_text(lib.fxq_graph_text(self._graph.pointer, 0))

    def __repr__(self) -> str:
        return f"<fxq.Model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        with scratch_file("model.fxq") as path:
            self.save(path)
            return _from_bytes, (path.read_bytes(),)

    @cached_property
    def _program(self) -> Program:
        return self.compile()

    def _pointers(self) -> Iterator[Pointer]:
        pointer = lib.fxq_graph_first(self._graph.pointer)
        while pointer:
            yield pointer
            pointer = lib.fxq_node_next(pointer)

    def _node(self, pointer: Pointer) -> Node:
        return Node(self._context, self._graph, pointer)

    def _clone(self, context: Context) -> Pointer:
        context.lenders.append(self._context)
        with self._context:
            return lib.fxq_graph_clone_into(context.pointer, self._graph.pointer)

    def _copy_into(self, context: Context) -> Handle:
        return context.own(self._clone(context), lib.fxq_graph_free)


@dataclass(frozen=True)
class Drawing:
    """Made by Model.draw(). A notebook shows it."""

    model: Model
    options: Mapping[str, object]

    def save(self, path: FilePath) -> None:
        """The extension names the format: .svg, .png, .pdf or .dot."""
        context = Context()
        memory = Memory()
        options = memory.options("fxq_drawing_options", **self.options)
        with context:
            graph = self.model._copy_into(context)
            lib.fxq_save_drawing(graph.pointer, c_string(path), options)

    def _repr_svg_(self) -> str:
        with scratch_file("drawing.svg") as path:
            self.save(path)
            return path.read_text(encoding="utf-8")


@dataclass(frozen=True)
class Emitted:
    """What Model.emit() wrote. The arena holds the state."""

    isa: str
    steps: int
    arena_bytes: int
    state_bytes: int
    constant_bytes: int


def _input_shapes(memory: Memory, shapes: Mapping[str, Sequence[int]]) -> Pointer:
    if any(len(shape) > lib.FXQ_MAX_RANK for shape in shapes.values()):
        raise InvalidError(f"a shape has more than {lib.FXQ_MAX_RANK} axes")
    return memory.new("fxq_input_shape[]", [[k, len(v), list(v)] for k, v in shapes.items()])


def _is_xml(path: FilePath) -> bool:
    if not Path(path).is_file():
        return False
    try:
        with open(path, "rb") as file:
            start = file.read(64)
    except OSError:
        return False  # the importer says why
    return bool(lib.fxq_is_xml(start, len(start)))


def load(path: FilePath, *, shapes: Mapping[str, Sequence[int]] | None = None) -> Model:
    """Reads ONNX, .pt2, .fxq, text or XML. `shapes` fixes inputs' sizes; -1 leaves one free."""
    context = Context()
    memory = Memory()
    pins = _input_shapes(memory, shapes or {})
    name = c_string(path)
    with context as ctx:
        if not _is_xml(path):
            options = memory.options("fxq_import_options", shape_count=len(pins), shapes=pins)
            return Model(context, lib.fxq_import(ctx, name, options))
        whole = context.own(lib.fxq_load_xml(ctx, name), lib.fxq_graph_free)
        return Model(context, lib.fxq_graph_clone_pinned(whole.pointer, pins, len(pins)))


def parse(source: str) -> Model:
    """Reads the text form of a graph."""
    context = Context()
    with context as ctx:
        return Model(context, lib.fxq_parse(ctx, c_string(source)))


def _from_bytes(content: bytes) -> Model:
    with scratch_file("model.fxq") as path:
        path.write_bytes(content)
        return load(path)


def load_exported(program: "torch.export.ExportedProgram") -> Model:
    import torch

    with scratch_file("model.pt2") as path:
        torch.export.save(program, path)
        return load(path)


def from_torch(
    module: "torch.nn.Module",
    example_inputs: "torch.Tensor | Array | Sequence[Any] | Mapping[str, Any]",
    **export_options: Any,
) -> Model:
    """Traces the module with torch.export.export(), which takes options such as `dynamic_shapes`.

    A mapping of examples gives keyword arguments. The weights are copied.
    """
    import torch
    from torch.utils._pytree import tree_map_only

    example_inputs = tree_map_only(np.ndarray, torch.tensor, example_inputs)
    if isinstance(example_inputs, Mapping):
        args, kwargs = (), dict(example_inputs)
    else:
        single = isinstance(example_inputs, torch.Tensor)
        args, kwargs = ((example_inputs,) if single else tuple(example_inputs)), {}
    return load_exported(torch.export.export(module, args, kwargs, **export_options))


def passes() -> dict[str, str]:
    """The summary of each pass that Model.run_passes() knows."""
    context = Context()
    with context as ctx:
        indices = takewhile(lambda index: lib.fxq_pass_name(ctx, index) != ffi.NULL, count())
        return {
            text(lib.fxq_pass_name(ctx, i)): text(lib.fxq_pass_summary(ctx, i)) for i in indices
        }
