"""Compares fxq with ONNX Runtime and OpenVINO. `tools/dev bench` runs it.

Every contestant is timed in turn, round after round, so that a slow spell of
the machine hits them all. A figure is the median of the rounds' medians.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np
import peers
import startup
from models import Arrays, Case
from numpy.typing import NDArray

WARMUP = 2
LEAST_CALLS = 3


@dataclass
class Contestant:
    name: str
    model: Path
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
    our_start: startup.Start
    their_start: startup.Start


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
    fxq(args, "run", model, "--input", folder / "scored.npz", "-o", folder / "out.npz", *options)
    timing = ("--input", folder / "calls", "--warmup", WARMUP, *options)
    return Contestant(
        name,
        model,
        next(iter(np.load(folder / "out.npz").values())),
        lambda calls: float(fxq(args, "bench", model, *timing, "--repeats", calls)["median_ms"]),
    )


def time_calls(run: peers.Runner, calls: Sequence[Arrays], repeats: int) -> float:
    times = []
    for index in range(WARMUP + repeats):
        start = time.perf_counter()
        run(calls[index % len(calls)])
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[WARMUP:])


def peer_contestant(args: argparse.Namespace, name: str, model: Path, case: Case) -> Contestant:
    runner = peers.openvino_runner if model.suffix == ".xml" else peers.onnx_runtime_runner
    scored = list(models.samples(case.scored))
    output = np.concatenate(list(map(runner(model, args.threads, scored), scored)))
    run = runner(model, args.threads, case.timed)
    return Contestant(name, model, output, partial(time_calls, run, case.timed))


def race(args: argparse.Namespace, everyone: list[Contestant], cycle: int = 1) -> None:
    """In each round a contestant gets as many whole cycles of calls as fill its share of time."""
    filling = [max(LEAST_CALLS, args.round_ms / c.time_round(cycle)) for c in everyone]
    calls = [math.ceil(count / cycle) * cycle for count in filling]
    rounds = [
        [c.time_round(count) for c, count in zip(everyone, calls, strict=True)]
        for _ in range(args.rounds)
    ]
    for contestant, times in zip(everyone, zip(*rounds, strict=True), strict=True):
        contestant.ms = statistics.median(times)


def compare(args: argparse.Namespace, name: str, folder: Path) -> Summary:
    case = models.CASES[name](args.cache, args.photos, args.text)
    save(folder / "scored.npz", case.scored)
    (folder / "calls").mkdir()
    one, *_ = [save(folder / "calls" / f"{i}.npz", call) for i, call in enumerate(case.timed)]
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
    race(args, everyone, len(case.timed))

    print(f"\n### {name}\n\n| | ms | dB against ONNX Runtime float |\n|---|---:|---:|")
    for c in everyone:
        accuracy = f"{sqnr_db(exact.output, c.output):.1f}" if case.trained else "untrained"
        print(f"| {c.name} | {c.ms:.2f} | {accuracy} |")
    print(f"\n{cost['int8_macs'] / cost['macs']:.1%} of fxq's multiply-adds are int8.", flush=True)
    fastest = min(theirs, key=lambda c: c.ms)
    starts = startup.compare(args, quantized, fastest.model, one)
    return Summary(name, ours.ms, fastest.ms, openvino.ms, floats.ms, exact.ms, *starts)


def compare_free_sizes(args: argparse.Namespace, name: str, folder: Path) -> str:
    """A row of a table: dynamic int8 at free sizes, against the same at fixed ones and the peer."""
    case = models.CASES[name](args.cache, args.photos, args.text)
    save(folder / "scored.npz", case.scored)
    (folder / "calls").mkdir()
    save(folder / "calls" / "0.npz", case.timed[0])
    shapes = [f"--shape={k}={'x'.join(map(str, a.shape))}" for k, a in case.timed[0].items()]
    everyone = []
    for label, options in {"free": [], "fixed": shapes}.items():
        fxq(args, "quantize", case.model, "--dynamic", *options, "-o", folder / f"{label}.fxq")
        everyone.append(fxq_contestant(args, label, folder / f"{label}.fxq", folder))
    peer = peers.dynamic_matmuls(case.model, folder / "peer.onnx")
    everyone.append(peer_contestant(args, "ONNX Runtime", peer, case))
    exact = peers.onnx_runtime_runner(case.model, args.threads)(case.timed[0])
    race(args, everyone)
    free, fixed, theirs = everyone
    times = (free.ms, fixed.ms, theirs.ms, theirs.ms / free.ms)
    cells = [f"{t:.2f}" for t in times] + [
        f"{sqnr_db(exact, c.output):.1f}" for c in (free, theirs)
    ]
    return f"| {name} | " + " | ".join(cells) + " |"


def summarise(rows: list[Summary]) -> None:
    print("\n| Model | fxq int8 | ONNX Runtime | OpenVINO | Over the faster ", end="")
    print("| fxq float | ONNX Runtime float |\n|---|" + "---:|" * 6)
    leads = [min(r.theirs, r.openvino) / r.ours for r in rows]
    for r, lead in zip(rows, leads, strict=True):
        cells = (r.ours, r.theirs, r.openvino, lead, r.our_float, r.their_float)
        print(f"| {r.name} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |")
    means = [
        statistics.geometric_mean(ratios)
        for ratios in (
            [r.theirs / r.ours for r in rows],
            [r.openvino / r.ours for r in rows],
            leads,
        )
    ]
    print("| Speed-up, geometric mean | | {:.2f} | {:.2f} | {:.2f} | | |".format(*means))
    print("\n| To the first result | fxq ms | MB | ONNX Runtime ms | MB |\n|---|" + "---:|" * 4)
    for r in rows:
        starts = (*r.our_start, *r.their_start)
        print(f"| {r.name} | " + " | ".join(f"{cell:.0f}" for cell in starts) + " |")


def describe_machine(args: argparse.Namespace) -> str:
    cpu = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    name = re.search(r"model name\s*: (.*)", cpu)
    flags = [f for f in ("avx2", "avx512bw", "avx_vnni", "avx512_vnni", "amx_int8") if f in cpu]
    version = subprocess.check_output([args.fxq, "--version"], text=True).strip()
    return (
        f"{version} (--isa {args.isa}), {peers.VERSIONS}, "
        f"{args.threads} thread(s), {name[1] if name else 'unknown processor'} ({', '.join(flags)})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", type=Path, required=True, help="the fxq command")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of JPEG and PNG files")
    parser.add_argument("--text", type=Path, required=True, help="a file of English text")
    parser.add_argument("--cache", type=Path, required=True, help="where exported models are kept")
    names = [*models.GROUPS, *models.CASES]
    parser.add_argument("--models", nargs="+", choices=names, default=["headline"])
    parser.add_argument("--isa", default="auto", help="for fxq alone")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--round-ms", type=float, default=200, help="for each contestant")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    print(describe_machine(args))
    rows, free_rows = [], []
    for name in [name for given in args.models for name in models.GROUPS.get(given, [given])]:
        with tempfile.TemporaryDirectory() as folder:
            if name in models.GROUPS["free-sizes"]:
                free_rows.append(compare_free_sizes(args, name, Path(folder)))
            else:
                rows.append(compare(args, name, Path(folder)))
    if rows:
        summarise(rows)
    if free_rows:
        print("\n| Model | fxq | With `--shape` | ONNX Runtime | Speed-up | fxq dB | Its dB |")
        print("|---|" + "---:|" * 6, *free_rows, sep="\n")


if __name__ == "__main__":
    main()
