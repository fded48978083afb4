"""Times entropy calibration of ResNet-50, and finds its peak memory. `tools/dev calibration`.

Each tool runs as a whole process, in turn, from the float ONNX file to a quantized
model. fxq's time also includes measuring the result against float.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from models import crops, samples, timm_case

PEER_COUNTS = (32, 64)
OWN_COUNTS = (*PEER_COUNTS, 256)


def onnxruntime_job(model: Path, data: Path, output: Path) -> None:
    from onnxruntime import quantization as oq

    reader = SimpleNamespace(get_next=partial(next, samples(dict(np.load(data))), None))
    oq.quantize_static(
        model, output, reader, per_channel=True, calibrate_method=oq.CalibrationMethod.Entropy
    )


def measure(folder: Path, *command: object) -> tuple[float, float]:
    """Seconds and megabytes, by GNU time: a child of ours would inherit our peak."""
    report = folder / "time"
    words = ["time", "-f", "%e %M", "-o", report, *command]
    subprocess.run(list(map(str, words)), check=True, capture_output=True)
    seconds, kilobytes = report.read_text().split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def main() -> None:
    if sys.argv[1:2] == ["--peer"]:
        onnxruntime_job(*map(Path, sys.argv[2:]))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", required=True)
    parser.add_argument("--cache", type=Path, required=True, help="where models are kept")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of photographs")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    case = timm_case("resnet50.a1_in1k", args.cache, args.photos, args.photos)
    model, (input_name,) = case.model, case.scored
    photos = sorted(p for p in args.photos.iterdir() if p.suffix.lower() in {".jpg", ".png"})
    images = crops(photos, -(-max(OWN_COUNTS) // len(photos)))
    np.random.default_rng(0).shuffle(images)

    print("| Samples | fxq s | fxq MB | ONNX Runtime s | ONNX Runtime MB | Speed-up |")
    print("|---:|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in OWN_COUNTS:
            data = folder / "data.npz"
            np.savez(data, allow_pickle=False, **{input_name: images[:count]})
            job = ("quantize", model, "--calib", data, "--method", "entropy")
            seconds, megabytes = measure(folder, args.fxq, *job, "-o", folder / "out.fxq")
            peer = "| | |"
            if count in PEER_COUNTS:
                script = (sys.executable, __file__, "--peer")
                theirs = measure(folder, *script, model, data, folder / "out.onnx")
                peer = f"{theirs[0]:.1f} | {theirs[1]:.0f} | {theirs[0] / seconds:.1f} |"
            print(f"| {count} | {seconds:.1f} | {megabytes:.0f} | {peer}", flush=True)


if __name__ == "__main__":
    main()
