"""Running one model in fxq and in ONNX Runtime, for export.py."""

import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

ort.set_default_logger_severity(4)


class Refused(Exception):
    """fxq ended with an error message."""


@dataclass(frozen=True)
class Fxq:
    program: str
    scratch: Path

    def __call__(self, *words: object) -> str:
        done = subprocess.run([self.program, *map(str, words)], capture_output=True, text=True)
        if done.returncode in (1, 2):
            raise Refused(done.stderr.strip())
        done.check_returncode()
        return done.stdout

    def run(self, model: Path, inputs: Arrays) -> Arrays:
        feed: dict[str, Any] = inputs
        np.savez(self.scratch / "in.npz", **feed)
        self("run", model, "--input", self.scratch / "in.npz", "-o", self.scratch / "out.npz")
        return load(self.scratch / "out.npz")

    def export(self, model: Path) -> Path:
        """Checks the file, too."""
        path = self.scratch / "exported.onnx"
        self("dump", model, "-o", path)
        onnx.checker.check_model(path, full_check=True)
        return path

    def quantize(self, model: Path, *options: object) -> Path:
        self("quantize", model, "-o", self.scratch / "quantized.fxq", *options)
        return self.scratch / "quantized.fxq"


def load(path: Path) -> Arrays:
    with np.load(path) as arrays:
        return dict(arrays)


def session(
    model: Path, optimized: Path | None = None, exact: bool = False
) -> ort.InferenceSession:
    """Without VNNI, its int8 sums saturate unless `exact` asks for slower kernels."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.optimized_model_filepath = str(optimized or "")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def calls(runner: ort.InferenceSession, inputs: Arrays) -> Iterator[Arrays]:
    """One call, or one for each sample if the model's batch is fixed at 1."""
    feed = {value.name: inputs[value.name] for value in runner.get_inputs()}
    counts = [len(feed[value.name]) for value in runner.get_inputs() if value.shape[:1] == [1]]
    if max(counts, default=1) == 1:
        yield feed
    else:
        for index in range(counts[0]):
            yield {name: array[index : index + 1] for name, array in feed.items()}


def run_ort(model: Path, inputs: Arrays, exact: bool = False) -> Arrays:
    return run_session(session(model, exact=exact), inputs)


def run_as_written(model: Path, inputs: Arrays) -> Arrays:
    """Its optimizer would quantize float weights that lie between pairs, with one scale each."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return run_session(ort.InferenceSession(model, options), inputs)


def run_session(runner: ort.InferenceSession, inputs: Arrays) -> Arrays:
    results = [runner.run(None, feed) for feed in calls(runner, inputs)]
    return {
        value.name: np.concatenate(parts) if len(parts) > 1 else parts[0]
        for value, parts in zip(runner.get_outputs(), zip(*results, strict=True), strict=True)
    }


def sqnr_db(expected: Arrays, actual: Arrays) -> float:
    """Of the worst output. A wrong type or shape, or a NaN of its own, gives minus infinity."""
    worst = np.inf
    for name, wanted in expected.items():
        if (wanted.dtype, wanted.shape) != (actual[name].dtype, actual[name].shape):
            return -np.inf
        x, y = wanted.astype(np.float64), actual[name].astype(np.float64)
        differs = ~((x == y) | (np.isnan(x) & np.isnan(y)))
        with np.errstate(all="ignore"):
            noise = np.sum((x[differs] - y[differs]) ** 2)
            db = 10 * np.log10(np.sum(x[np.isfinite(x)] ** 2) / noise) if noise else np.inf
        worst = min(worst, -np.inf if np.isnan(db) else db)
    return float(worst)


def optimized_ops(model: Path, scratch: Path) -> Counter[str]:
    session(model, scratch / "optimized.onnx")
    return Counter(node.op_type for node in onnx.load(scratch / "optimized.onnx").graph.node)


def cpu_milliseconds(models: list[Path], inputs: Arrays, rounds: int) -> list[float]:
    """The median CPU time of each on its first call. They take turns, to share any slow spell."""
    runners = [session(model) for model in models]
    feed = next(calls(runners[0], inputs))
    times = np.zeros((rounds, len(models)))
    for row in times:
        for index, runner in enumerate(runners):
            runner.run(None, feed)
            start = time.thread_time()
            runner.run(None, feed)
            row[index] = 1000 * (time.thread_time() - start)
    return [float(median) for median in np.median(times, axis=0)]
