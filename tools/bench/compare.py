"""Compares fxq with ONNX Runtime in accuracy and latency. `tools/dev bench` runs it.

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
from typing import Any

import models
import numpy as np
import onnxruntime as ort
import peers
from models import Arrays, Case
from numpy.typing import NDArray

WARMUP = 5


@dataclass
class Contestant:
    name: str
    output: NDArray[Any]
    time_round: Callable[[], float]
    ms: float = 0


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
    timing = ("--input", folder / "one.npz", "--repeats", args.repeats, "--warmup", WARMUP)
    return Contestant(
        name,
        np.load(folder / "out.npy"),
        lambda: float(fxq(args, "bench", model, *timing, *options)["median_ms"]),
    )


def time_session(session: ort.InferenceSession, inputs: Arrays, repeats: int) -> float:
    times = []
    for _ in range(WARMUP + repeats):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[WARMUP:])


def peer_contestant(args: argparse.Namespace, name: str, model: Path, case: Case) -> Contestant:
    session = peers.session(model, args.threads)
    calls = list(models.samples(case.scored))
    output = np.concatenate([session.run(None, inputs)[0] for inputs in calls])
    return Contestant(name, output, partial(time_session, session, calls[0], args.repeats))


def compare(args: argparse.Namespace, name: str, folder: Path) -> None:
    case = models.load(name, args.cache, args.photos, args.text)
    save(folder / "scored.npz", case.scored)
    one = save(folder / "one.npz", next(models.samples(case.scored)))
    how = (
        ["--calib", save(folder / "c.npz", case.calibration)] if case.calibration else ["--dynamic"]
    )
    quantized = folder / "int8.fxq"
    fxq(args, "quantize", case.model, *how, "-o", quantized)
    cost = fxq(args, "info", quantized, "--input", one)

    exact = peer_contestant(args, "ONNX Runtime float", case.model, case)
    theirs = [
        peer_contestant(args, f"ONNX Runtime int8: {form}", path, case)
        for form, path in peers.int8_forms(case, folder).items()
    ]
    ours = fxq_contestant(args, "fxq int8", quantized, folder)
    everyone = [exact, fxq_contestant(args, "fxq float", case.model, folder), *theirs, ours]
    rounds = [[c.time_round() for c in everyone] for _ in range(args.rounds)]

    print(f"\n### {name}\n\n| | ms | dB against ONNX Runtime float |\n|---|---:|---:|")
    for contestant, times in zip(everyone, zip(*rounds, strict=True), strict=True):
        contestant.ms = statistics.median(times)
        accuracy = sqnr_db(exact.output, contestant.output)
        print(f"| {contestant.name} | {contestant.ms:.2f} | {accuracy:.1f} |")
    speed = min(c.ms for c in theirs) / ours.ms
    best = max(sqnr_db(exact.output, c.output) for c in theirs)
    print(
        f"\nfxq int8: {speed:.2f} times the speed of their fastest form, "
        f"{sqnr_db(exact.output, ours.output) - best:+.1f} dB on their most accurate, "
        f"{cost['int8_macs'] / cost['macs']:.1%} of multiply-adds in int8.",
        flush=True,
    )


def describe_machine(args: argparse.Namespace) -> str:
    cpu = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    name = re.search(r"model name\s*: (.*)", cpu)
    flags = [flag for flag in ("avx2", "avx_vnni", "avx512_vnni", "amx_int8") if flag in cpu]
    version = subprocess.check_output([args.fxq, "--version"], text=True).strip()
    return (
        f"{version} (--isa {args.isa}), ONNX Runtime {ort.__version__}, batch 1, "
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
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--repeats", type=int, default=20, help="calls in each round")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    print(describe_machine(args))
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(args, name, Path(folder))


if __name__ == "__main__":
    main()
