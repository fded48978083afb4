"""Compares what quantizing costs in fxq, ONNX Runtime and NNCF. `tools/dev accuracy` runs it.

Every tool has its default settings, and is scored on data that it was not
calibrated on. The peers' models run in ONNX Runtime, with exact integer sums.
"""

import argparse
import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from accuracy_cases import TASKS, Outputs, Task
from compare import sqnr_db
from models import Arrays
from onnxruntime import quantization as oq

Peer = Callable[[Task, Path], None]


def onnxruntime_static(task: Task, path: Path, per_channel: bool = False) -> None:
    oq.quant_pre_process(task.model, path, skip_symbolic_shape=True)
    reader = SimpleNamespace(get_next=partial(next, iter(task.calibration), None))
    oq.quantize_static(path, path, reader, per_channel=per_channel)


def nncf_static(task: Task, path: Path) -> None:
    os.environ["NNCF_CI"] = "1"  # turns its telemetry off
    import nncf

    nncf.set_log_level(logging.ERROR)
    onnx.save(nncf.quantize(onnx.load(task.model), nncf.Dataset(task.calibration)), path)


STATIC_PEERS: dict[str, Peer] = {
    "ONNX Runtime": onnxruntime_static,
    "ONNX Runtime, per channel": partial(onnxruntime_static, per_channel=True),
    "NNCF": nncf_static,
}
DYNAMIC_PEERS: dict[str, Peer] = {
    "ONNX Runtime, dynamic": lambda task, path: oq.quantize_dynamic(task.model, path),
}


def open_session(model: Path, setting: str) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry(setting, "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_onnx(model: Path, calls: list[Arrays]) -> Outputs:
    """Without VNNI the default kernels saturate, which is no fault of the quantizer's."""
    try:
        session = open_session(model, "session.x64quantprecision")
    except Exception:  # that setting trips on some graphs; left unfused, they are exact too
        session = open_session(model, "session.disable_quant_qdq")
    return [session.run(None, call)[0] for call in calls]


def write_calls(folder: Path, calls: list[Arrays]) -> Path:
    folder.mkdir()
    for index, call in enumerate(calls):
        np.savez(folder / f"{index:05}.npz", allow_pickle=False, **call)
    return folder


def run_fxq(fxq: str, model: Path, calls: list[Arrays], folder: Path) -> Outputs:
    """Calls of one shape go together. No sample's result depends on the others."""
    by_shape: dict[tuple[int, ...], list[int]] = {}
    for index, call in enumerate(calls):
        by_shape.setdefault(next(iter(call.values())).shape, []).append(index)
    outputs: dict[int, Any] = {}
    for indices in by_shape.values():
        joined = {name: np.concatenate([calls[i][name] for i in indices]) for name in calls[0]}
        np.savez(folder / "in.npz", allow_pickle=False, **joined)
        command = [fxq, "run", model, "--input", folder / "in.npz", "-o", folder / "out.npy"]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        outputs.update(zip(indices, np.load(folder / "out.npy")[:, None], strict=True))
    return [outputs[index] for index in range(len(calls))]


def contestants(
    args: argparse.Namespace, task: Task, folder: Path
) -> Iterator[tuple[str, Outputs]]:
    calibration = write_calls(folder / "calibration", task.calibration)
    ways = {"fxq": ["--calib", str(calibration)]}
    if task.is_text and not args.variants:
        ways["fxq --dynamic"] = ["--dynamic"]
    for name, flags in ways.items() if args.own else ():
        for extra in args.variants or [""]:
            model = folder / "model.fxq"
            command = [args.fxq, "quantize", task.model, *flags, *extra.split(), "-o", model]
            report = json.loads(subprocess.check_output([*map(str, command), "--json"]))
            share = 100 * report["int8_macs"] / report["macs"]
            label = f"{name} {extra}".strip() + f" ({share:.1f}% int8)"
            yield label, run_fxq(args.fxq, model, task.scored, folder)
    peers = STATIC_PEERS | (DYNAMIC_PEERS if task.is_text else {})
    for name, quantize in peers.items() if args.peers else ():
        try:
            quantize(task, folder / "peer.onnx")
            yield name, run_onnx(folder / "peer.onnx", task.scored)
        except Exception as error:
            print(f"| | {name} | failed: {str(error).splitlines()[0][:80]} | |", flush=True)


def flat(outputs: Outputs) -> Any:
    return np.concatenate([output.ravel() for output in outputs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", required=True)
    parser.add_argument("--cache", type=Path, required=True, help="where models are kept")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of photographs")
    parser.add_argument("--text", type=Path, required=True, help="a folder with SST-2 and STS-B")
    parser.add_argument("--models", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument(
        "--variant", dest="variants", action="append", help="more flags for static fxq"
    )
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--own", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)

    print(
        f"ONNX Runtime {ort.__version__}\n\n| Model | Tool | SQNR dB | Score |\n|---|---|---:|---:|"
    )
    for name in args.models:
        build, source = TASKS[name]
        task = build(source, args.cache, args.photos, args.text)
        exact = run_onnx(task.model, task.scored)
        print(f"| {name} | float | | {task.measure_name} {task.measure(exact, exact):.2f} |")
        with tempfile.TemporaryDirectory() as folder:
            for label, outputs in contestants(args, task, Path(folder)):
                db, score = sqnr_db(flat(exact), flat(outputs)), task.measure(exact, outputs)
                print(f"| | {label} | {db:.1f} | {score:.2f} |", flush=True)


if __name__ == "__main__":
    main()
