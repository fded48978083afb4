"""Checks EfficientDet-D0, with box decoding and suppression inside the graph.

Exports the `effdet` package's detector with random weights, compares fxq with ONNX Runtime in
float, then quantizes it and runs the result.

    python tools/check/efficientdet.py --fxq build/tools/fxq
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float32]

SIZE = 512
STEADY_SIZE = 0.02  # small enough that SiLU does not blow up the largest values
CALIBRATION_IMAGES = 4
LEAST_FLOAT_DB = 60.0
LEAST_FOUND = 0.5


def images(count: int, seed: int) -> Floats:
    """Smooth noise, so that some places in an image stand out from the others."""
    coarse = torch.randn(count, 3, 32, 32, generator=torch.Generator().manual_seed(seed))
    result: Floats = torch.nn.functional.interpolate(coarse, size=SIZE, mode="bicubic").numpy()
    return result


def condition(network: torch.nn.Module) -> None:
    """Scales each layer's result to a steady size.

    Left as they start, the weights let the signal die out, and every box gets the same score.
    Fresh batch statistics would instead make the network chaotic, so that rounding moves every box.
    """

    def rescale(norm: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        norm.get_buffer("running_var").fill_(inputs[0].square().mean() / STEADY_SIZE**2)

    norms = [m for m in network.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.eps = 1e-12
    hooks = [norm.register_forward_pre_hook(rescale) for norm in norms]
    network.eval()(torch.from_numpy(images(2, seed=1)))
    for hook in hooks:
        hook.remove()
    for head in ("class_net", "box_net"):
        network.get_parameter(f"{head}.predict.conv_pw.weight").div_(STEADY_SIZE)


def export(path: Path) -> None:
    # Scripted, effdet's post-processing does not export; and newer PyTorch has no such decorator.
    with mock.patch("torch.jit.script", lambda function: function, create=True):
        from effdet import DetBenchPredict, create_model

    torch.manual_seed(0)
    network = create_model("efficientdet_d0", pretrained=False, pretrained_backbone=False)
    with torch.no_grad():
        condition(network)
    torch.onnx.export(
        DetBenchPredict(network).eval(),
        (torch.from_numpy(images(1, seed=1)),),
        str(path),
        input_names=["image"],
        output_names=["detections"],
        opset_version=17,
        dynamo=False,
    )


def detect(fxq: str, model: Path, image: Floats, folder: Path) -> Floats:
    """Rows of four corners, a score and a class."""
    given, result = folder / "image.npy", folder / "detections.npy"
    np.save(given, image)
    subprocess.run(
        [fxq, "run", model, "--input", given, "-o", result], check=True, stdout=subprocess.DEVNULL
    )
    detections: Floats = np.load(result)[0]
    return detections


def agreement_db(expected: Floats, actual: Floats) -> float:
    """The worst column's SQNR. Rows are paired first, since rounding may swap equal scores."""
    if expected.shape != actual.shape:
        return -np.inf
    nearest = np.abs(expected[:, None] - actual[None]).sum(axis=2).argmin(axis=1)
    signal = np.square(expected, dtype=np.float64).sum(axis=0)
    noise = np.square(expected - actual[nearest], dtype=np.float64).sum(axis=0)
    return float(10 * np.log10((signal / np.maximum(noise, 1e-30)).min()))


def share_found(expected: Floats, actual: Floats) -> float:
    """The share of the boxes that come back with their class, and overlap by over a half."""
    a, b = expected[:, None], actual[None]
    sides = np.minimum(a[..., 2:4], b[..., 2:4]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(axis=2)
    areas = (a[..., 2:4] - a[..., :2]).prod(axis=2) + (b[..., 2:4] - b[..., :2]).prod(axis=2)
    same = (shared > (areas - shared) / 2) & (a[..., 5] == b[..., 5])
    return float(same.any(axis=1).mean())


def check(fxq: str, model: Path, folder: Path) -> bool:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    calibration, quantized = folder / "calibration.npy", folder / "int8.fxq"
    np.save(calibration, images(CALIBRATION_IMAGES, seed=2))
    subprocess.run([fxq, "quantize", model, "--calib", calibration, "-o", quantized], check=True)
    passed = True
    for seed in (3, 4):
        image = images(1, seed)
        expected = session.run(None, {"image": image})[0][0]
        float_db = agreement_db(expected, detect(fxq, model, image, folder))
        found = share_found(expected, detect(fxq, quantized, image, folder))
        print(f"{len(expected)} boxes: float agrees to {float_db:.1f} dB; int8 finds {found:.0%}")
        passed = passed and float_db >= LEAST_FLOAT_DB and found >= LEAST_FOUND
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", default="build/tools/fxq", help="the command to check")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the exported model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = (args.cache or folder) / "efficientdet_d0.onnx"
        if not model.exists():
            model.parent.mkdir(parents=True, exist_ok=True)
            export(model)
        passed = check(args.fxq, model, folder)
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
