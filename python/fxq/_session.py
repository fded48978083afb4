"""Running a model whose state stays between calls. See docs/language-models.md."""

import operator
from collections.abc import Sequence

from ._arrays import Array, ArrayLike, arrays_of, tensors_of, view_of
from ._errors import InvalidError
from ._native import Context, Handle, Memory, Pointer, c_string, lib
from ._plan import Plan
from ._results import run_into_new

State = bool | str | Sequence[str]


def state_options(memory: Memory, state: State, cache_limit: int = 0) -> Pointer:
    """True stands for the usual pair of a decoder."""
    pairs = [] if isinstance(state, bool) else [state] if isinstance(state, str) else list(state)
    return memory.options(
        "fxq_state_options",
        pairs=memory.new("char *[]", pairs),
        pair_count=len(pairs),
        cache_limit=cache_limit,
    )


def checked_seed(seed: int) -> int:
    if not 0 <= (number := operator.index(seed)) < 2**64:
        raise InvalidError(f"seed: expected 0 to 2**64 - 1, not {number}")
    return number


class Session:
    """Made by Program.session(). A call that raises leaves the state as it was."""

    def __init__(
        self,
        program: Handle,
        input_names: tuple[str, ...],
        output_count: int,
        threads: int,
        state: State,
        cache_limit: int,
        seed: int,
        held: object,
    ) -> None:
        self._made_from = (
            program,
            input_names,
            output_count,
            threads,
            state,
            cache_limit,
            seed,
            held,
        )
        self._program = program
        self._input_names = input_names
        self._output_count = output_count
        self._shown = list(range(output_count))  # the first run tells which are the state's
        self._context = Context()
        memory = Memory()
        options = memory.options("fxq_session_options", threads=threads)
        with self._context as ctx:
            session = lib.fxq_session_new(ctx, program.pointer, options)
            self._session = self._context.own(session, lib.fxq_session_free, program)
            lib.fxq_session_seed(session, seed, 0)
            lib.fxq_keep_state(session, state_options(memory, state, cache_limit))
        self.state_names = tuple(filter(self._is_state, input_names))
        """The inputs that it keeps."""
        self._given_names = [name for name in input_names if name not in self.state_names]

    def run(self, /, *inputs: ArrayLike, **named: ArrayLike) -> list[Array]:
        """As Program.run(), less the state's inputs and outputs.

        A decoder's mask and positions are filled in if they are left out.
        """
        memory = Memory()
        tensors = self._tensors(memory, inputs, named)
        with self._context:
            results = run_into_new(
                self._context, self._session, tensors, self._output_count, self._shown
            )
            self._shown = list(results)
            return list(results.values())

    def plan(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Plan:
        """The steps and the arena of that call to run(). The state stays as it is."""
        memory = Memory()
        tensors = self._tensors(memory, inputs, named)
        with self._context:
            plan = lib.fxq_plan_new(self._session.pointer, tensors, len(tensors))
            return Plan(self._context.own(plan, lib.fxq_plan_free, self._program))

    @property
    def length(self) -> int:
        """Of the longest cache."""
        with self._context:
            return int(lib.fxq_state_length(self._session.pointer))

    def truncate(self, length: int) -> None:
        """Cuts each cache back to its first `length` rows."""
        with self._context:
            lib.fxq_state_truncate(self._session.pointer, length)

    def reset(self) -> None:
        self.truncate(0)

    def copy(self) -> "Session":
        """A session that goes on from here alone. It also serves as a saved state."""
        copy = Session(*self._made_from)
        copy.restore(self)
        return copy

    def restore(self, saved: "Session") -> None:
        """Takes a copy of the other's state."""
        # One order for all threads, so that none waits for another that waits for it.
        first, second = sorted((self._context, saved._context), key=id)
        with first, second:
            lib.fxq_state_copy(self._session.pointer, saved._session.pointer)

    def get_state(self, name: str) -> Array:
        """A copy of one of `state_names`."""
        with self._context:
            tensor = lib.fxq_state_get(self._session.pointer, c_string(name))
            self._context.check()
            return view_of(tensor, self._session).copy()

    def set_state(self, name: str, value: ArrayLike) -> None:
        memory = Memory()
        tensor = tensors_of(memory, arrays_of([name], {name: value}))
        with self._context:
            lib.fxq_state_set(self._session.pointer, c_string(name), tensor)

    def __repr__(self) -> str:
        return f"<fxq.Session with {len(self.state_names)} states, of length {self.length}>"

    def _tensors(
        self, memory: Memory, inputs: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> Pointer:
        if len(inputs) > len(self._given_names):
            raise InvalidError(f"expected at most {self._given_names}, not {len(inputs)} arrays")
        rest = self._given_names[len(inputs) :]
        if unknown := [name for name in named if name not in rest]:
            raise InvalidError(f"'{unknown[0]}' is not among the inputs to give: {rest}")
        given = dict(zip(self._given_names, inputs, strict=False)) | named
        arrays = dict(zip(given, arrays_of(list(given), given), strict=True))
        count = max(map(self._input_names.index, arrays), default=-1) + 1
        return tensors_of(memory, [arrays.get(name) for name in self._input_names[:count]])

    def _is_state(self, name: str) -> bool:
        try:
            with self._context:
                lib.fxq_state_get(self._session.pointer, c_string(name))
        except InvalidError:
            return False
        return True
