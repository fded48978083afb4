"""The time and the memory from a quantized model's file to its first result.

Neither time includes starting the process and loading its libraries. fxq's memory is that of its
whole process, and ONNX Runtime's leaves out Python and its imports.
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROUNDS = 5


class Start(NamedTuple):
    ms: float
    megabytes: float


def status_megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text(encoding="ascii"))
    assert found
    return int(found[1]) * 1024 / 1e6


def start_peer_here(model: str, data: str, threads: str) -> Start:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = int(threads)
    options.log_severity_level = 3
    inputs = dict(np.load(data))
    before = status_megabytes("VmRSS")
    start = time.perf_counter()
    ort.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, inputs)
    return Start(1e3 * (time.perf_counter() - start), status_megabytes("VmHWM") - before)


def start_peer(args: argparse.Namespace, model: Path, data: Path) -> Start:
    command = [sys.executable, __file__, model, data, args.threads]
    return Start(*map(float, subprocess.check_output(list(map(str, command))).split()))


def whole_process(*command: object) -> Start:
    """The peak is GNU time's, since a child of ours would inherit our own."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *map(str, command)], check=True, capture_output=True)
    return Start(1e3 * (time.perf_counter() - start), int(done.stderr.split()[-1]) * 1024 / 1e6)


def start_fxq(args: argparse.Namespace, model: Path, data: Path) -> Start:
    idle_ms = min(whole_process(args.fxq, "--version").ms for _ in range(ROUNDS))
    options = ("--input", data, "--threads", args.threads, "--isa", args.isa)
    run = whole_process(args.fxq, "run", model, *options)
    return Start(run.ms - idle_ms, run.megabytes)


def compare(args: argparse.Namespace, ours: Path, theirs: Path, data: Path) -> list[Start]:
    rounds = [(start_fxq(args, ours, data), start_peer(args, theirs, data)) for _ in range(ROUNDS)]
    return [
        Start(*map(statistics.median, zip(*starts, strict=True)))
        for starts in zip(*rounds, strict=True)
    ]


if __name__ == "__main__":
    print(*start_peer_here(*sys.argv[1:]))
