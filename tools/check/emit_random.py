"""Emits the random models of onnx_random.py as C, and compares their bytes with those of `fxq run`.

Each model is small, so its code has little besides what it needs, and anything that the emitter has
wrongly left out shows. Half are quantized first. The instruction set is drawn too.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from onnx_cases.variants import build
from onnx_random import describe, makers

DRIVER = Path(__file__).resolve().parents[2] / "tests/emit/driver.c"
FAILED = "failed"


def check(fxq: str, compiler: str, isa: str, folder: Path) -> tuple[str, str]:
    def call(*command: object, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, input=given)

    inputs = np.load(folder / "x.npz")
    model = "model.onnx"
    quantize = ("quantize", model, "--calib=x.npz", "--no-repair", "-o", "model.fxq")
    form = random.choice(
        [[], [], ["--dynamic"], ["--target=integer-npu.yaml"], ["--target=16x8.yaml"]]
    )
    if random.random() < 0.5 and not call(fxq, *quantize, *form).returncode:
        model = "model.fxq"
    if call(fxq, "run", model, "--input=x.npz", "-o", "y.npz", "--isa", isa).returncode:
        return "not run", ""
    shapes = [f"--shape={k}={'x'.join(map(str, x.shape))}" for k, x in inputs.items() if x.ndim]
    emitted = call(fxq, "emit", model, "-o", "model.c", "--isa", isa, *shapes)
    if emitted.returncode:
        reason = emitted.stderr.decode()
        return ("refused" if "cannot be emitted" in reason else FAILED), reason
    header = (folder / "model.h").read_text()
    flags = re.findall(r" (-m\S+)", header.partition("*/")[0])
    built = call(*compiler.split(), *flags, "-I.", "model.c", DRIVER, "-lm", "-o", "driver")
    if built.returncode:
        return FAILED, built.stderr.decode()[:1000]
    sizes = [re.findall(rf"_{kind}_\d+_BYTES (\d+)", header) for kind in ("INPUT", "OUTPUT")]
    names = [re.findall(rf'_{kind}_\d+_NAME "(.*)"', header) for kind in ("INPUT", "OUTPUT")]
    given = b"".join(inputs[name].tobytes() for name in names[0])
    if len(given) != sum(map(int, sizes[0])):
        return "not run", ""  # the command has converted the inputs
    ran = call("./driver", 1, 0, *sizes[0], "/", *sizes[1], given=given)
    if ran.returncode:
        return FAILED, f"status {ran.returncode} {ran.stderr.decode()[:1000]}"
    offset = 0
    for name in names[1]:
        y = np.load(folder / "y.npz")[name].ravel()
        own = np.frombuffer(ran.stdout, y.dtype, y.size, offset)
        offset += y.nbytes
        is_nan = (y != y) & (own != own)  # whose sign and payload may differ
        if y[~is_nan].tobytes() != own[~is_nan].tobytes():
            return FAILED, f"{name} differs"
    return "same", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", default="build/tools/fxq", help="the path of the command to test")
    parser.add_argument("--cc", default="cc -std=c11 -Wall -Wextra -Werror")
    parser.add_argument("--isa", action="append", help="by default, scalar and auto")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        for label, maker in makers(args.rounds):
            if not re.search(args.only, label):
                continue
            random.seed(label)
            np.random.seed(random.getrandbits(32))
            case = maker()
            model, feed = build(case)
            Path(name, "model.onnx").write_bytes(model.SerializeToString())
            np.savez(Path(name, "x.npz"), **feed)
            isa = random.choice(args.isa or ["scalar", "auto"])
            verdict, reason = check(str(Path(args.fxq).resolve()), args.cc, isa, Path(name))
            counts[verdict] += 1
            if verdict == FAILED:
                print(f"{label} on {isa}, {describe(case)}: {reason}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())))
    return int(counts[FAILED] > 0 or not counts["same"])


if __name__ == "__main__":
    sys.exit(main())
