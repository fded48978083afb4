"""Does real tasks with fxq and ONNX Runtime, in float and int8. `tools/dev real` runs it.

fxq quantizes with no flags. Each model's files and scores are kept in the cache, so that
`--only time` can time them later, on an idle machine.
"""

import argparse
import json
import logging
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import real_cases
import speech_cases
from accuracy import write_calls
from compare import describe_machine, sqnr_db
from models import Arrays
from onnxruntime import quantization as oq
from peers import S8, U8, dynamic_matmuls
from pipelines import Builder, Parts, Pipeline, fxq_part, onnx_runtime_part

PIPELINES: dict[str, Builder] = real_cases.PIPELINES | speech_cases.PIPELINES
CALLS_PER_SAMPLE = 3

Calls = dict[str, list[Arrays]]  # by part


@dataclass
class Contestant:
    name: str
    files: dict[str, str]  # by part
    verdict: str = ""
    db: float | None = None
    score: float = 0

    def load(self, threads: int) -> Parts:
        runtime = fxq_part if self.name.startswith("fxq") else onnx_runtime_part
        return {part: runtime(Path(file), threads) for part, file in self.files.items()}


def record(args: argparse.Namespace, task: Pipeline, samples: list[Any]) -> Calls:
    """The calls that the float model gets. Of a sample's many, a few from first to last."""
    calls: Calls = {part: [] for part in task.models}
    kept: Calls = {part: [] for part in task.models}
    parts = {p: onnx_runtime_part(file, args.threads, calls[p]) for p, file in task.models.items()}
    for sample in samples:
        task.apply(parts, sample)
        for part, made in calls.items():
            chosen = np.unique(np.linspace(0, len(made) - 1, CALLS_PER_SAMPLE).astype(int))
            kept[part] += [made[index] for index in chosen]
            made.clear()
    return kept


def fxq_int8(args: argparse.Namespace, model: Path, calls: list[Arrays] | None, path: Path) -> str:
    """Gives the verdict. Without calls the form is dynamic, and there is none."""
    with tempfile.TemporaryDirectory() as folder:
        how = ["--calib", write_calls(Path(folder, "calls"), calls)] if calls else ["--dynamic"]
        command = [args.fxq, "quantize", model, *how, "--threads", args.threads, "-o", path]
        report = json.loads(subprocess.check_output([*map(str, command), "--json"]))
    return f"{report['grade']}, {report['int8_macs'] / report['macs']:.0%}" if calls else ""


def onnx_runtime_int8(task: Pipeline, model: Path, calls: list[Arrays], path: Path) -> None:
    if not task.is_convolutional:
        dynamic_matmuls(model, path)
        return
    oq.quant_pre_process(model, path, skip_symbolic_shape=True)
    reader = SimpleNamespace(get_next=partial(next, iter(calls), None))
    # It must see each relu to fuse a convolution, and quantizing all else ruins a transformer.
    ops = ["Conv", "Relu", "MatMul"]
    oq.quantize_static(
        path,
        path,
        reader,
        activation_type=U8,
        weight_type=S8,
        per_channel=True,
        op_types_to_quantize=ops,
    )


def contestants(args: argparse.Namespace, task: Pipeline, folder: Path) -> list[Contestant]:
    """The first is ONNX Runtime in float."""
    calls = record(args, task, list(task.calibration))

    def quantized(name: str, ending: str, make: Callable[[str, Path], str | None]) -> Contestant:
        files = {part: folder / f"{part}-{ending}" for part in task.models}
        verdicts = [make(part, path) for part, path in files.items()]
        return Contestant(
            name,
            {part: str(path) for part, path in files.items()},
            "; ".join(filter(None, verdicts)),
        )

    files = task.models
    floats = {part: str(path) for part, path in files.items()}
    return [
        Contestant("ONNX Runtime float", floats),
        quantized(
            f"ONNX Runtime {'static' if task.is_convolutional else 'dynamic'}",
            "peer.onnx",
            lambda part, path: onnx_runtime_int8(task, files[part], calls[part], path),
        ),
        Contestant("fxq float", floats),
        quantized(
            "fxq `--calib`", "static.fxq", lambda p, to: fxq_int8(args, files[p], calls[p], to)
        ),
        quantized(
            "fxq `--dynamic`", "dynamic.fxq", lambda p, to: fxq_int8(args, files[p], None, to)
        ),
    ]


def with_first_outputs(task: Pipeline, parts: Parts) -> tuple[list[Any], list[Any]]:
    """The results, and for each sample the first output of the last part's first call."""
    *_, last = parts
    outputs: list[Any] = []

    def start() -> Callable[[Arrays], Arrays]:
        run, count = parts[last](), len(outputs)

        def watched(call: Arrays) -> Arrays:
            results = run(call)
            if len(outputs) == count:
                outputs.append(next(iter(results.values())).ravel())
            return results

        return watched

    return [task.apply({**parts, last: start}, sample) for sample in task.scored], outputs


def score(args: argparse.Namespace, task: Pipeline, everyone: list[Contestant]) -> None:
    runs = [with_first_outputs(task, c.load(args.threads)) for c in everyone]
    exact_results, exact_outputs = runs[0]
    for c, (results, outputs) in zip(everyone, runs, strict=True):
        c.score = task.measure(exact_results, results)
        if task.lengths:
            c.verdict = "; ".join(filter(None, [c.verdict, task.lengths(exact_results, results)]))
        elif c is not everyone[0]:
            c.db = sqnr_db(np.concatenate(exact_outputs), np.concatenate(outputs))


def race(args: argparse.Namespace, task: Pipeline, everyone: list[Contestant]) -> list[float]:
    """Each does the first scored sample in turn, round after round. The first round warms up."""

    def milliseconds(parts: Parts) -> float:
        start = time.perf_counter()
        task.apply(parts, task.scored[0])
        return 1e3 * (time.perf_counter() - start)

    loaded = [c.load(args.threads) for c in everyone]
    rounds = [list(map(milliseconds, loaded)) for _ in range(1 + args.rounds)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def report(args: argparse.Namespace, name: str) -> None:
    task = PIPELINES[name](args.cache, args.photos, args.text)
    folder = args.cache.resolve() / f"real-{name}"
    scores = folder / "scores.json"
    if args.only != "time":
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        made = contestants(args, task, folder)
        score(args, task, made)
        scores.write_text(json.dumps(list(map(asdict, made))), encoding="utf-8")
    elif not scores.exists():
        raise SystemExit(f"{name} has not been scored: run with `--only score` first")
    everyone = [Contestant(**c) for c in json.loads(scores.read_text(encoding="utf-8"))]
    times = race(args, task, everyone) if args.only != "score" else []
    print(f"\n| {name} | {task.measure_name} | dB | ms | MB | Verdict, share in int8 |")
    print("|---|---:|---:|---:|---:|---|")
    for index, c in enumerate(everyone):
        db = "" if c.db is None else f"{c.db:.1f}"
        ms = f"{times[index]:.0f}" if times else ""
        size = sum(Path(file).stat().st_size for file in c.files.values()) / 1e6
        print(f"| {c.name} | {c.score:.1f} | {db} | {ms} | {size:.0f} | {c.verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", type=Path, required=True, help="the fxq command")
    parser.add_argument("--cache", type=Path, required=True, help="where models are kept")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of photographs")
    parser.add_argument("--text", type=Path, required=True, help="a folder with STS-B")
    parser.add_argument("--models", nargs="+", choices=PIPELINES, default=list(PIPELINES))
    parser.add_argument("--only", choices=["score", "time"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args(namespace=argparse.Namespace(isa="auto"))
    args.cache.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    print(describe_machine(args))
    for name in args.models:
        report(args, name)


if __name__ == "__main__":
    main()
