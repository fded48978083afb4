"""The C library, and the rules of ownership and threads that the other modules rely on.

Each Python object has a context of its own, whose lock guards it. A long job copies its graphs
into a new context, so it holds no lock that another thread could want.
"""

import os
import tempfile
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from . import _errors

Pointer = Any
FilePath = str | os.PathLike[str]
Progress = Callable[[str, int, int], object]

ffi: Any = import_module("fxq._declared").ffi
# A session's threads may still be in the library while the interpreter shuts down.
lib: Any = ffi.dlopen(
    str(resources.files("fxq") / "libfxq-python.so"), ffi.RTLD_NOW | ffi.RTLD_NODELETE
)

EXCEPTIONS = {
    lib.FXQ_ERROR_IO: _errors.FileError,
    lib.FXQ_ERROR_FORMAT: _errors.FormatError,
    lib.FXQ_ERROR_INVALID: _errors.InvalidError,
    lib.FXQ_ERROR_UNSUPPORTED: _errors.UnsupportedError,
}


def text(chars: Pointer) -> str:
    return str(ffi.string(chars), "utf-8", "surrogateescape") if chars else ""


def c_string(value: FilePath) -> bytes:
    encoded = (
        value.encode("utf-8", "surrogateescape") if isinstance(value, str) else os.fsencode(value)
    )
    if b"\0" in encoded:
        raise _errors.InvalidError(f"{value!r} has a NUL character in it")
    return encoded


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    """The C library reads and writes only files. Errors do not speak of this one."""
    with tempfile.TemporaryDirectory(prefix="fxq-") as folder:
        path = Path(folder, name)
        try:
            yield path
        except _errors.Error as error:
            error.args = (str(error).removeprefix(f"{path}: "),)
            raise


def _release(free: Callable[[Pointer], None], pointer: Pointer, pid: int, *_needs: object) -> None:
    # A forked child lacks the threads that a session would wait for.
    if pid == os.getpid():
        free(pointer)


class Handle:
    """Owns a C object, and keeps `needs` alive until it has been freed.

    The finalizer holds them from outside any cycle, so no collection can reverse the order.
    """

    def __init__(self, pointer: Pointer, free: Callable[[Pointer], None], *needs: object) -> None:
        self.pointer = pointer
        # At exit a daemon thread may still be using the object.
        weakref.finalize(self, _release, free, pointer, os.getpid(), *needs).atexit = False


class Memory:
    """Builds C structs, and keeps what they point to for as long as it lives."""

    def __init__(self) -> None:
        self._kept: list[object] = []

    def new(self, c_type: str, value: object) -> Pointer:
        self._kept.append(value)
        pointer = ffi.new(c_type, self._plain(value))
        self._kept.append(pointer)
        return pointer

    def options(self, struct: str, /, **members: object) -> Pointer:
        return self.new(f"{struct} *", {"size": ffi.sizeof(struct), **members})

    def _plain(self, value: object) -> object:
        if isinstance(value, str):
            return self.new("char[]", c_string(value))
        if isinstance(value, dict):
            return {name: self._plain(item) for name, item in value.items() if item is not None}
        return [self._plain(item) for item in value] if isinstance(value, list) else value


def hears_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


class _Entered(threading.local):
    def __init__(self) -> None:
        self.contexts: list[Context] = []


_entered = _Entered()


def current_context() -> "Context":
    """That of this thread's innermost `with` block, and so of the call that is calling back."""
    return _entered.contexts[-1]


class Context:
    """An fxq_context. A `with` block has it to itself, and ends by raising any error."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.lenders: list[Context] = []  # whose constants its graphs share
        self._lock = threading.RLock()
        self._raised: list[BaseException] = []
        self._causes: list[Exception] = []
        self._warnings: list[str] = []
        heard = self._warnings
        raised = self._raised
        listeners = self._listeners = [progress] if progress else []

        def keep(_kind: object, error: BaseException, _trace: object) -> None:
            raised.append(error)

        def report(_user: Pointer, stage: Pointer, done: int, total: int) -> bool:
            for listener in listeners:
                listener(text(stage), done, total)
            return not raised

        callbacks = {
            "warn": ffi.callback(
                "void(void *, const char *)",
                lambda _user, message: heard.append(text(message)),
                onerror=keep,
            )
        }
        # Even if nobody listens, this is where Ctrl-C is noticed. An exception makes it give false.
        if progress or hears_signals():
            callbacks["progress"] = ffi.callback(
                "_Bool(void *, const char *, int64_t, int64_t)", report, onerror=keep
            )
        self.pointer = lib.fxq_context_new(Memory().options("fxq_context_options", **callbacks))
        if not self.pointer:
            raise MemoryError
        self._handle = Handle(self.pointer, lib.fxq_context_free, callbacks)

    def __enter__(self) -> Pointer:
        self._lock.acquire()
        lib.fxq_error_clear(self.pointer)
        _entered.contexts.append(self)
        return self.pointer

    def __exit__(self, kind: type[BaseException] | None, *_details: object) -> None:
        try:
            for message in self.take_warnings():
                warnings.warn(message, _errors.ModelWarning, stacklevel=3)
            if kind is None:
                self.check()
        finally:
            _entered.contexts.pop()
            self._raised.clear()
            self._causes.clear()
            self._lock.release()

    def end_job(self) -> None:
        """What the job has made keeps the context, but no longer reports progress."""
        self._listeners.clear()

    def take_warnings(self) -> list[str]:
        return [self._warnings.pop(0) for _ in range(len(self._warnings))]

    def check(self) -> None:
        if self._raised:
            raise self._raised[0]
        status = lib.fxq_error_status(self.pointer)
        if status == lib.FXQ_OK:
            return
        message = text(lib.fxq_error_message(self.pointer))
        if status == lib.FXQ_ERROR_MEMORY:
            raise MemoryError(message)
        error = EXCEPTIONS.get(status, _errors.Error)(message)
        error.node = text(lib.fxq_error_node(self.pointer))
        error.reason = text(lib.fxq_error_reason(self.pointer))
        index = ffi.new("int64_t *")
        error._cause = lib.fxq_error_cause(self.pointer, index)
        error._index = index[0]
        if self._causes:
            raise error from self._causes[0]
        raise error

    def fail(self, error: BaseException) -> None:
        """For an exception in a backend. The library adds its name and the node to the message."""
        if not isinstance(error, Exception):
            self._raised.append(error)
            lib.fxq_error_set(self.pointer, lib.FXQ_ERROR_CANCELLED, b"cancelled")
            return
        self._causes.append(error)
        is_ours = isinstance(error, _errors.InvalidError)
        words = str(error) if is_ours else "".join(traceback.format_exception_only(error)).strip()
        status = lib.FXQ_ERROR_INVALID if is_ours else lib.FXQ_ERROR_UNSUPPORTED
        lib.fxq_error_set(self.pointer, status, words.encode("utf-8", "backslashreplace"))

    def own(self, pointer: Pointer, free: Callable[[Pointer], None], *needs: object) -> Handle:
        """Takes what a call has just made, or raises that call's error."""
        handle = Handle(pointer, free, self, *needs)
        self.check()
        return handle

    def own_text(self, chars: Pointer) -> str:
        copy = text(chars)
        lib.fxq_text_free(self.pointer, chars)
        return copy

    def callback(self, struct: str, member: str, function: Callable[..., object]) -> Pointer:
        """A value for that member, which takes `user` first.

        An exception ends the job, and the block raises it. That includes KeyboardInterrupt, which
        Python delivers on entering the callback, before any `try` in it could.
        """

        def cancel(_kind: object, error: BaseException, _trace: object) -> None:
            self._raised.append(error)
            lib.fxq_error_set(self.pointer, lib.FXQ_ERROR_CANCELLED, b"cancelled")

        c_type = dict(ffi.typeof(struct).fields)[member].type
        return ffi.callback(c_type, lambda _user, *rest: function(*rest), onerror=cancel)
