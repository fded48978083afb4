"""Compares fxq with ONNX Runtime and OpenVINO. `tools/dev bench` runs it.

Every contestant is timed in turn, round after round, so that a slow spell of
the machine hits them all. A figure is the median of the rounds' medians.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np
import peers
from models import Arrays, Case
from numpy.typing import NDArray

WARMUP = 2
LEAST_CALLS = 3


@dataclass
class Contestant:
    name: str
    output: NDArray[Any]
    time_round: Callable[[int], float]  # the median of that many calls
    ms: float = 0


class Summary(NamedTuple):
    """In milliseconds. `theirs` is ONNX Runtime's fastest int8 form."""

    name: str
    ours: float
    theirs: float
    openvino: float
    our_float: float
    their_float: float


def sqnr_db(exact: NDArray[Any], approximate: NDArray[Any]) -> float:
    signal = exact.astype(np.float64)
    noise = np.sum((signal - approximate) ** 2)
    return float(10 * np.log10(np.sum(signal**2) / noise)) if noise else float("inf")


def fxq(args: argparse.Namespace, *words: object) -> dict[str, Any]:
    command = [str(word) for word in (args.fxq, *words, "--json")]
    report: dict[str, Any] = json.loads(subprocess.check_output(command))
    return report


def save(path: Path, arrays: Arrays) -> Path:
    np.savez(path, allow_pickle=False, **arrays)
    return path


def fxq_contestant(args: argparse.Namespace, name: str, model: Path, folder: Path) -> Contestant:
    options = ("--isa", args.isa, "--threads", args.threads)
    fxq(args, "run", model, "--input", folder / "scored.npz", "-o", folder / "out.npy", *options)
    timing = ("--input", folder / "one.npz", "--warmup", WARMUP, *options)
    return Contestant(
        name,
        np.load(folder / "out.npy"),
        lambda calls: float(fxq(args, "bench", model, *timing, "--repeats", calls)["median_ms"]),
    )


def time_calls(run: peers.Runner, inputs: Arrays, repeats: int) -> float:
    times = []
    for _ in range(WARMUP + repeats):
        start = time.perf_counter()
        run(inputs)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[WARMUP:])


def peer_contestant(args: argparse.Namespace, name: str, model: Path, case: Case) -> Contestant:
    runner = peers.openvino_runner if model.suffix == ".xml" else peers.onnx_runtime_runner
    run = runner(model, args.threads)
    calls = list(models.samples(case.scored))
    output = np.concatenate([run(inputs) for inputs in calls])
    return Contestant(name, output, partial(time_calls, run, calls[0]))


def race(args: argparse.Namespace, everyone: list[Contestant]) -> None:
    """A contestant gets as many calls in each round as fill its share of time."""
    calls = [max(LEAST_CALLS, int(args.round_ms / c.time_round(1))) for c in everyone]
    rounds = [
        [c.time_round(count) for c, count in zip(everyone, calls, strict=True)]
        for _ in range(args.rounds)
    ]
    for contestant, times in zip(everyone, zip(*rounds, strict=True), strict=True):
        contestant.ms = statistics.median(times)


def compare(args: argparse.Namespace, name: str, folder: Path) -> Summary:
    case = models.load(name, args.cache, args.photos, args.text)
    save(folder / "scored.npz", case.scored)
    one = save(folder / "one.npz", next(models.samples(case.scored)))
    how = (
        ["--calib", save(folder / "c.npz", case.calibration)] if case.calibration else ["--dynamic"]
    )
    quantized = folder / "int8.fxq"
    fxq(args, "quantize", case.model, *how, "-o", quantized)
    cost = fxq(args, "info", quantized, "--input", one)

    forms = peers.int8_forms(case, args.cache)
    exact = peer_contestant(args, "ONNX Runtime float", case.model, case)
    theirs = [
        peer_contestant(args, f"ONNX Runtime int8: {path.stem}", path, case)
        for path in forms
        if path.suffix == ".onnx"
    ]
    nncf_form = next(path for path in forms if path.suffix == ".xml")
    openvino = peer_contestant(args, "OpenVINO int8", nncf_form, case)
    floats = fxq_contestant(args, "fxq float", case.model, folder)
    ours = fxq_contestant(args, "fxq int8", quantized, folder)
    everyone = [exact, floats, *theirs, openvino, ours]
    race(args, everyone)

    print(f"\n### {name}\n\n| | ms | dB against ONNX Runtime float |\n|---|---:|---:|")
    for c in everyone:
        accuracy = f"{sqnr_db(exact.output, c.output):.1f}" if case.trained else "untrained"
        print(f"| {c.name} | {c.ms:.2f} | {accuracy} |")
    print(f"\n{cost['int8_macs'] / cost['macs']:.1%} of fxq's multiply-adds are int8.", flush=True)
    return Summary(name, ours.ms, min(c.ms for c in theirs), openvino.ms, floats.ms, exact.ms)


def summarise(rows: list[Summary]) -> None:
    print("\n| Model | fxq int8 | ONNX Runtime | Speed-up | OpenVINO | Speed-up ", end="")
    print("| fxq float | ONNX Runtime float |\n|---|" + "---:|" * 7)
    for r in rows:
        cells = (r.ours, r.theirs, r.theirs / r.ours, r.openvino, r.openvino / r.ours, *r[-2:])
        print(f"| {r.name} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |")
    over_theirs = statistics.geometric_mean(r.theirs / r.ours for r in rows)
    over_openvino = statistics.geometric_mean(r.openvino / r.ours for r in rows)
    print(f"| Geometric mean | | | {over_theirs:.2f} | | {over_openvino:.2f} | | |")


def describe_machine(args: argparse.Namespace) -> str:
    cpu = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    name = re.search(r"model name\s*: (.*)", cpu)
    flags = [flag for flag in ("avx2", "avx_vnni", "avx512_vnni", "amx_int8") if flag in cpu]
    version = subprocess.check_output([args.fxq, "--version"], text=True).strip()
    return (
        f"{version} (--isa {args.isa}), {peers.VERSIONS}, batch 1, "
        f"{args.threads} thread(s), {name[1] if name else 'unknown processor'} ({', '.join(flags)})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", type=Path, required=True, help="the fxq command")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of JPEG and PNG files")
    parser.add_argument("--text", type=Path, required=True, help="a file of English text")
    parser.add_argument("--cache", type=Path, required=True, help="where exported models are kept")
    parser.add_argument("--models", nargs="+", choices=models.CASES, default=list(models.CASES))
    parser.add_argument("--isa", default="auto", help="for fxq alone")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--round-ms", type=float, default=200, help="for each contestant")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    print(describe_machine(args))
    rows = []
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(args, name, Path(folder)))
    summarise(rows)


if __name__ == "__main__":
    main()
