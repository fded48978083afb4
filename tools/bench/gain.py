"""Times int8 against fxq's own float, for each folder with a model.onnx and an input.npz.

The input also calibrates. The two forms are timed in turn, and a figure is the median of the
rounds' medians.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path


def fxq(args: argparse.Namespace, *words: object) -> subprocess.CompletedProcess[str]:
    command = [str(word) for word in (args.fxq, *words, "--json")]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def median_ms(args: argparse.Namespace, model: Path, data: Path) -> float:
    done = fxq(args, "bench", model, "--input", data, "--threads", args.threads)
    done.check_returncode()
    return float(json.loads(done.stdout)["median_ms"])


def row(args: argparse.Namespace, folder: Path, quantized: Path) -> str:
    model, data = folder / "model.onnx", folder / "input.npz"
    done = fxq(args, "quantize", model, "--calib", data, "-o", quantized)
    if done.returncode:
        return f"| {folder.name} | not quantized (status {done.returncode}) | | |"
    rounds = [[median_ms(args, m, data) for m in (model, quantized)] for _ in range(args.rounds)]
    floats, codes = map(statistics.median, zip(*rounds, strict=True))
    return f"| {folder.name} | {floats:.3f} | {codes:.3f} | {floats / codes:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", type=Path, required=True, help="the fxq command")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("folders", type=Path, nargs="+")
    args = parser.parse_args()
    print("| Model | Float | int8 | Speed-up |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as work:
        for folder in args.folders:
            print(row(args, folder, Path(work, "int8.fxq")), flush=True)


if __name__ == "__main__":
    main()
