"""Checks well-known networks against PyTorch, from each exporter: float results, then int8.

usage: zoo.py FXQ CACHE [--models NAME ...] [--routes ROUTE ...] [--free-batch]

Needs torch, torchvision, transformers, onnx and onnxscript to export. CACHE keeps the exports,
about 12 GB for all; a later run needs only NumPy.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

ROUTES = {"pt2": ".pt2", "pt2-decomposed": ".pt2", "onnx-old": ".onnx", "onnx-new": ".onnx"}
LEAST_FLOAT_DB = 60
LEAST_INT8_DB = 15
LEAST_INT8_SHARE = 0.99
# Attention's own two products stay in float.
LEAST_SHARE_WITH_ATTENTION = 0.85
# If two inputs gave results this alike, matching them would prove little.
MOST_LIKENESS_DB = 40
# Ops that remain only where a layer norm, a GELU or an attention was not recognised.
PIECES = ("erf", "softmax", "matmul")

# With the numbers of layer norms, GELUs and attentions that each must have once simplified.
MODELS = {
    "alexnet": (0, 0, 0),
    "convnext_tiny": (23, 18, 0),
    "densenet121": (0, 0, 0),
    "efficientnet_b0": (0, 0, 0),
    "efficientnet_v2_s": (0, 0, 0),
    "googlenet": (0, 0, 0),
    "inception_v3": (0, 0, 0),
    "maxvit_t": (45, 45, 22),
    "mnasnet0_5": (0, 0, 0),
    "mobilenet_v2": (0, 0, 0),
    "mobilenet_v3_small": (0, 0, 0),
    "regnet_y_400mf": (0, 0, 0),
    "resnet18": (0, 0, 0),
    "resnext50_32x4d": (0, 0, 0),
    "shufflenet_v2_x0_5": (0, 0, 0),
    "squeezenet1_1": (0, 0, 0),
    "swin_t": (29, 12, 12),
    "swin_v2_t": (29, 12, 12),
    "vgg11": (0, 0, 0),
    "vit_b_32": (25, 12, 12),
    "wide_resnet50_2": (0, 0, 0),
    "vit": (25, 12, 12),
    "bert": (25, 12, 12),
    "distilbert": (13, 6, 6),
    "distilgpt2": (13, 6, 6),
}


def fxq(program: Path, *arguments: object) -> Any:
    command = [str(part) for part in (program, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.strip() or f"exit status {done.returncode}")
    return json.loads(done.stdout) if "--json" in command else None


def sqnr_db(expected: Any, actual: Any) -> float:
    if expected.shape != actual.shape or not np.isfinite(actual).all():
        return -np.inf
    noise = np.square(expected.astype(float) - actual).sum()
    return float(10 * np.log10(np.square(expected.astype(float)).sum() / max(noise, 1e-30)))


def worst_db(program: Path, model: Path, folder: Path, scratch: Path) -> float:
    """The least SQNR against PyTorch, over the saved calls."""
    scores = []
    for inputs in sorted((folder / "inputs").iterdir()):
        fxq(program, "run", model, "--input", inputs, "--threads", 1, "-o", scratch / "y.npy")
        expected = np.load(folder / "expected" / f"{inputs.stem}.npy")
        scores.append(sqnr_db(expected, np.load(scratch / "y.npy")))
    return min(scores)


def likeness_db(folder: Path) -> float:
    first, second = (np.load(folder / "expected" / f"{index}.npy") for index in (0, 1))
    return sqnr_db(first.reshape(-1, first.shape[-1])[0], second.reshape(-1, first.shape[-1])[0])


def check(program: Path, name: str, model: Path, scratch: Path) -> Iterator[tuple[str, bool]]:
    """Gives each finding, and whether it is acceptable."""
    folder = model.parent
    simple, quantized = scratch / "simple.fxq", scratch / "int8.fxq"
    if likeness_db(folder) > MOST_LIKENESS_DB:
        yield "the result hardly depends on the input", False
    score = worst_db(program, model, folder, scratch)
    yield f"float {score:5.1f} dB", score >= LEAST_FLOAT_DB

    fxq(program, "opt", model, "--passes", "simplify", "-o", simple)
    ops = fxq(program, "info", simple, "--json")["ops"]
    gelus = ops.get("gelu", 0) + ops.get("gelu_tanh", 0)
    found = (ops.get("layer_norm", 0), gelus, ops.get("attention", 0))
    left = "".join(f", {ops[op]} {op}" for op in PIECES if op in ops)
    counts = "/".join(map(str, found))
    yield f"norm/gelu/attention {counts}{left}", found == MODELS[name] and not left

    data = folder / "calibration"
    report = fxq(
        program, "quantize", model, "--calib", data, "--threads", 1, "-o", quantized, "--json"
    )
    share = report["int8_macs"] / report["macs"]
    yield (
        f"{share:6.1%} int8",
        share >= (LEAST_SHARE_WITH_ATTENTION if found[2] else LEAST_INT8_SHARE),
    )
    score = worst_db(program, quantized, folder, scratch)
    yield f"at {score:4.1f} dB", score >= LEAST_INT8_DB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fxq", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--free-batch", action="store_true", help="of the image models, too")
    options = parser.parse_args()
    failures = 0
    for name in options.models:
        folder = options.cache / (name + "-free-batch" * options.free_batch)
        paths = {route: folder / (route + ROUTES[route]) for route in options.routes}
        if missing := {route: path for route, path in paths.items() if not path.exists()}:
            import zoo_models

            zoo_models.export(name, missing, options.free_batch)
        for route, path in paths.items():
            findings: list[tuple[str, bool]] = []
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    findings += check(options.fxq, name, path, Path(scratch))
                except RuntimeError as error:
                    findings.append((str(error), False))
            failures += not all(good for _, good in findings)
            line = "  ".join(text + " (FAILS)" * (not good) for text, good in findings)
            print(f"{name:19} {route:15} {line}", flush=True)
    print(f"{failures} of {len(options.models) * len(options.routes)} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
