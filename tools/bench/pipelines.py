"""A real task as `real.py` sees it, and the runtimes that do it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fxq
import numpy as np
import peers
from models import Arrays

Runner = Callable[[Arrays], Arrays]
# Gives a runner for one sample. That of a decoder starts with an empty cache, and keeps it.
Starter = Callable[[], Runner]
Parts = Mapping[str, Starter]

PAST, PRESENT = "past_key_values.", "present."


@dataclass(frozen=True)
class Pipeline:
    """A sample and a result may be anything, such as a recording and its transcript."""

    models: dict[str, Path]  # the float ONNX file of each part
    calibration: Sequence[Any]
    scored: Sequence[Any]  # the first is also timed
    apply: Callable[[Parts, Any], Any]  # from a sample to its result
    measure_name: str
    measure: Callable[[list[Any], list[Any]], float]  # of ONNX Runtime's float results, and others
    is_convolutional: bool = False  # ONNX Runtime's int8 form is then static, and else dynamic
    # For sound, whose waveforms get no decibels: from the same results, a word on their lengths.
    lengths: Callable[[list[Any], list[Any]], str] | None = None


Builder = Callable[[Path, Path, Path], Pipeline]  # of the cache, the photos and the text


def fxq_part(model: Path, threads: int) -> Starter:
    loaded = fxq.load(model)
    program = loaded.compile(threads=threads)
    names = [name for name in loaded.outputs if not name.startswith(PRESENT)]
    if len(names) == len(loaded.outputs):
        return lambda: lambda call: dict(zip(names, program.run(**call), strict=True))
    session = program.session()

    def start() -> Runner:
        session.reset()
        return lambda call: dict(zip(names, session.run(**call), strict=True))

    return start


def with_cache(run: Runner, empty: Arrays) -> Runner:
    """Feeds back the cache of Optimum's merged decoder, as an fxq session does by itself."""
    state = empty | {"use_cache_branch": np.array([False])}

    def step(call: Arrays) -> Arrays:
        outputs = run(call | state)
        for name in empty:
            # The encoder's keys and values come from the first call alone.
            if ".encoder." not in name or not state["use_cache_branch"][0]:
                state[name] = outputs[name.replace(PAST, PRESENT)]
        state["use_cache_branch"] = np.array([True])
        return {name: array for name, array in outputs.items() if not name.startswith(PRESENT)}

    return step


def onnx_runtime_part(model: Path, threads: int, recorded: list[Arrays] | None = None) -> Starter:
    """Adds all the inputs of each call to `recorded`, if that is given."""
    session = peers.onnx_runtime_session(model, threads)
    names = [output.name for output in session.get_outputs()]
    empty: Arrays = {
        cache.name: np.zeros((1, cache.shape[1], 0, cache.shape[3]), np.float32)
        for cache in session.get_inputs()
        if cache.name.startswith(PAST)
    }

    def run(call: Arrays) -> Arrays:
        if recorded is not None:
            recorded.append(call)
        return dict(zip(names, session.run(None, call), strict=True))

    return lambda: with_cache(run, empty) if empty else run
