"""Running a compiled model."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ._arrays import NUMPY_TYPES, Array, ArrayLike, Batch, arrays_of, tensors_of
from ._delegate import Delegate
from ._errors import InvalidError
from ._native import Context, Handle, Memory, Pointer, hears_signals, lib, text
from ._node import TensorType
from ._plan import Plan
from ._results import run_into_given, run_into_new
from ._session import Session, State, checked_seed


class Program:
    """Made by Model.compile(). Threads that run it at once share its weights."""

    def __init__(
        self,
        program: Handle,
        input_types: Mapping[str, TensorType | None],
        output_count: int,
        threads: int,
        delegate: Delegate | None,
        seed: int,
    ) -> None:
        self._program = program
        self._delegate = delegate
        self._input_types = input_types
        self._input_names = tuple(input_types)
        self._output_count = output_count
        self._threads = threads
        self._seed = checked_seed(seed)
        self._runs = itertools.count()  # shared, or each thread's session would repeat the noise
        self._idle: defaultdict[object, list[tuple[Context, Handle]]] = defaultdict(list)
        self._idle_here().append(self._new_session())

    @property
    def isa(self) -> str:
        """The instruction set that its kernels use."""
        return text(lib.fxq_program_isa(self._program.pointer))

    def run(self, /, *inputs: ArrayLike, **named: ArrayLike) -> list[Array]:
        """Takes the inputs in order or by name, and gives a new array for each output."""
        memory = Memory()
        tensors = tensors_of(memory, arrays_of(self._input_names, self._batch(inputs, named)))
        with self._next_run() as (context, session):
            wanted = range(self._output_count)
            return list(run_into_new(context, session, tensors, len(wanted), wanted).values())

    def run_into(
        self, outputs: Sequence[ArrayLike], /, *inputs: ArrayLike, **named: ArrayLike
    ) -> list[Array]:
        """As run(), but writes into a contiguous tensor for each output, and gives views of those.

        Each has its output's type. Where a size depends on data, it must be large enough.
        """
        if not isinstance(outputs, tuple | list) or len(outputs) != self._output_count:
            raise InvalidError(f"expected a list of {self._output_count} arrays for the outputs")
        memory = Memory()
        tensors = tensors_of(memory, arrays_of(self._input_names, self._batch(inputs, named)))
        with self._next_run() as (context, session):
            return run_into_given(context, session, tensors, outputs)

    def plan(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Plan:
        """The steps and the arena for these inputs. A model whose sizes are fixed needs none."""
        memory = Memory()
        if inputs or named:
            tensors = tensors_of(memory, arrays_of(self._input_names, self._batch(inputs, named)))
        else:
            tensors = self._declared_inputs(memory)
        context, session = self._new_session()
        with context:
            plan = lib.fxq_plan_new(session.pointer, tensors, len(tensors))
            return Plan(context.own(plan, lib.fxq_plan_free, self._program))

    def session(
        self, state: State = True, *, cache_limit: int = 0, seed: int | None = None
    ) -> Session:
        """A session that keeps state: one "OUTPUT=INPUT" or several, in which `*` matches the same
        text on both sides. The default is "present.*=past_key_values.*".

        Its random numbers start from `seed`, and by default from the program's.
        """
        names = self._input_names
        return Session(
            self._program,
            names,
            self._output_count,
            self._threads,
            state,
            cache_limit,
            self._seed if seed is None else checked_seed(seed),
            self._delegate,
        )

    def _declared_inputs(self, memory: Memory) -> Pointer:
        dtypes = {text(lib.fxq_dtype_name(dtype)): dtype for dtype in NUMPY_TYPES}
        members = []
        for name, declared in self._input_types.items():
            assert declared
            if any(isinstance(size, str) for size in declared.shape):
                raise InvalidError(f"input '{name}' has free sizes; give arrays, or load(shapes=)")
            members.append((dtypes[declared.dtype], len(declared.shape), declared.shape))
        return memory.new("fxq_tensor[]", members)

    @contextmanager
    def _next_run(self) -> Iterator[tuple[Context, Handle]]:
        """Enters the context of an idle session."""
        idle = self._idle_here()
        try:
            context, session = idle.pop()
        except IndexError:
            context, session = self._new_session()
        try:
            with context:
                lib.fxq_session_seed(session.pointer, self._seed, next(self._runs))
                yield context, session
        finally:
            idle.append((context, session))

    def _idle_here(self) -> list[tuple[Context, Handle]]:
        """A forked child lacks a session's threads, and only the main thread's notice Ctrl-C."""
        return self._idle[os.getpid(), hears_signals()]

    def _batch(self, inputs: tuple[ArrayLike, ...], named: dict[str, ArrayLike]) -> Batch:
        if not named:
            return inputs
        rest = self._input_names[len(inputs) :]
        if unknown := [name for name in named if name not in rest]:
            raise InvalidError(f"'{unknown[0]}' is not among the inputs to give: {list(rest)}")
        return dict(zip(self._input_names, inputs, strict=False)) | named

    def _new_session(self) -> tuple[Context, Handle]:
        context = Context()
        options = Memory().options("fxq_session_options", threads=self._threads)
        with context as ctx:
            session = lib.fxq_session_new(ctx, self._program.pointer, options)
            return context, context.own(session, lib.fxq_session_free, self._program)
