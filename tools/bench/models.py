"""Fetches the benchmark's pretrained models and builds their input data."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Arrays = dict[str, NDArray[Any]]

IMAGE_SIZE = 224
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
TOKENS = 128
# Optimum needs an older transformers than the other models do, so it has an environment of its own.
OPTIMUM_PACKAGES = ("optimum-onnx[onnxruntime]", "timm")


@dataclass(frozen=True)
class Case:
    """A float ONNX model and its data, with samples along axis 0."""

    model: Path
    calibration: Arrays | None  # None asks for dynamic quantization
    scored: Arrays
    trained: bool = True  # or else only its times mean anything
    calls: tuple[Arrays, ...] = ()  # to be timed in turn, if not just the first scored sample
    encoder: bool = False

    @property
    def timed(self) -> tuple[Arrays, ...]:
        return self.calls or (next(samples(self.scored)),)


def samples(arrays: Arrays) -> Iterator[Arrays]:
    """Each sample as a batch of one."""
    for index in range(len(next(iter(arrays.values())))):
        yield {name: array[index : index + 1] for name, array in arrays.items()}


def read_photo(path: Path) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def crops(paths: list[Path], per_photo: int) -> NDArray[np.float32]:
    """Seeded square crops, normalised as ImageNet models expect, in NCHW."""
    rng = np.random.default_rng(0)
    cropped = []
    for image in map(read_photo, paths):
        for _ in range(per_photo):
            side = int(min(image.size) * rng.uniform(0.6, 1.0))
            x, y = (int(rng.integers(extent - side + 1)) for extent in image.size)
            crop = image.crop((x, y, x + side, y + side)).resize((IMAGE_SIZE, IMAGE_SIZE))
            pixels = np.asarray(crop, np.float32) / 255
            cropped.append(((pixels - IMAGENET_MEAN) / IMAGENET_STD).transpose(2, 0, 1))
    return np.ascontiguousarray(cropped, np.float32)


def export(model: Any, inputs: Arrays, path: Path, free_axes: dict[int, str]) -> None:
    import torch

    unfinished = path.with_suffix(".partial")
    torch.onnx.export(
        model.eval(),
        (),
        unfinished,
        kwargs={name: torch.from_numpy(array[:1]) for name, array in inputs.items()},
        input_names=list(inputs),
        output_names=["result"],
        dynamic_axes=dict.fromkeys(inputs, free_axes),
        opset_version=17,
        dynamo=False,
    )
    unfinished.rename(path)


def timm_model(name: str, calibration: NDArray[np.float32]) -> Any:
    """A name without a tag after a dot gets seeded weights, and batch norms fitted to the data.

    One that timm lacks is torchvision's.
    """
    import timm
    import torch
    import torchvision

    torch.manual_seed(0)
    model = (
        timm.create_model(name, pretrained="." in name)
        if timm.is_model(name)
        else torchvision.models.get_model(name)
    )
    if "." not in name:
        with torch.no_grad():
            torch.optim.swa_utils.update_bn([torch.from_numpy(calibration)], model)
    return model


def photo_files(photos: Path) -> list[Path]:
    return sorted(p for p in photos.iterdir() if p.suffix.lower() in {".jpg", ".jpeg", ".png"})


def timm_case(name: str, cache: Path, photos: Path, _text: Path, batch: int = 1) -> Case:
    """Calibrates on every second photo and scores the others."""
    files = photo_files(photos)
    calibration, scored = {"x": crops(files[0::2], 4)}, {"x": crops(files[1::2], 4)}
    path = cache / f"{name}{'-batched' if batch > 1 else ''}.onnx"
    if not path.exists():
        export(timm_model(name, calibration["x"]), scored, path, {0: "batch"} if batch > 1 else {})
    calls = ({"x": np.resize(scored["x"], (batch, 3, IMAGE_SIZE, IMAGE_SIZE))},)
    return Case(path, calibration, scored, "." in name, calls)


def efficientdet_case(cache: Path, _photos: Path, _text: Path) -> Case:
    sys.path.append(str(Path(__file__).parents[1] / "check"))
    import efficientdet

    path = cache / "efficientdet-d0.onnx"
    if not path.exists():
        efficientdet.export(path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    calibration = efficientdet.images(efficientdet.CALIBRATION_IMAGES, seed=2)
    return Case(path, {"image": calibration}, {"image": efficientdet.images(1, seed=3)}, False)


def token_runs(repository: str, text: Path) -> Arrays:
    """Consecutive runs of those words of a text file that the model knows."""
    from huggingface_hub import hf_hub_download

    tokenizer = Path(hf_hub_download(repository, "tokenizer.json")).read_text(encoding="utf-8")
    vocabulary = json.loads(tokenizer)["model"]["vocab"]
    words = text.read_text(encoding="utf-8").lower().split()
    known = [vocabulary[word] for word in words if word in vocabulary]
    span = TOKENS - 2
    starts = range(0, len(known) - span + 1, span)[:16]
    if not starts:
        raise SystemExit(f"{text} has fewer than {span} known words")
    ids = np.array(
        [[vocabulary["[CLS]"], *known[i : i + span], vocabulary["[SEP]"]] for i in starts], np.int64
    )
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def published_encoder_case(repository: str, _cache: Path, _photos: Path, text: Path) -> Case:
    from huggingface_hub import hf_hub_download

    model = Path(hf_hub_download(repository, "onnx/model.onnx"))
    return Case(model, None, token_runs(repository, text), encoder=True)


def encoder_case(repository: str, cache: Path, _photos: Path, text: Path) -> Case:
    scored = token_runs(repository, text)
    path = cache / f"{Path(repository).name}.onnx"
    if not path.exists():
        import torch
        from transformers import AutoModel

        class HiddenStates(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.model = AutoModel.from_pretrained(repository, attn_implementation="eager")

            def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
                return self.model(input_ids, attention_mask, token_type_ids).last_hidden_state

        export(HiddenStates(), scored, path, {0: "batch", 1: "tokens"})
    return Case(path, None, scored, encoder=True)


def optimum_export(repository: str, task: str, cache: Path) -> Path:
    """The folder that `optimum-cli export onnx` writes, whose models have free sizes."""
    folder = cache / f"optimum-{Path(repository).name}-{task}"
    command = cache / "optimum" / "bin" / "optimum-cli"
    if not folder.exists():
        if not command.exists():
            subprocess.run([sys.executable, "-m", "venv", cache / "optimum"], check=True)
            subprocess.run([command.with_name("pip"), "install", *OPTIMUM_PACKAGES], check=True)
        unfinished = folder.with_suffix(".partial")
        options = ["--model", repository, "--task", task, str(unfinished)]
        subprocess.run([str(command), "export", "onnx", *options], check=True, stdout=sys.stderr)
        unfinished.rename(folder)
    return folder


def t5_case(cache: Path, _photos: Path, text: Path, tokens: int = 64) -> Case:
    folder = optimum_export("google-t5/t5-small", "text2text-generation", cache)
    pieces = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
    numbers = {piece: number for number, (piece, _score) in enumerate(pieces)}
    words = ("\u2581" + word for word in text.read_text(encoding="utf-8").split())
    known = [numbers[word] for word in words if word in numbers]
    if len(known) < tokens:
        raise SystemExit(f"{text} has fewer than {tokens} known words")
    ids = np.array([[*known[: tokens - 1], numbers["</s>"]]], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return Case(folder / "encoder_model.onnx", None, inputs, encoder=True)


def whisper_case(cache: Path, _photos: Path, _text: Path) -> Case:
    """Its 30 seconds of features are seeded noise."""
    folder = optimum_export("openai/whisper-tiny", "automatic-speech-recognition-with-past", cache)
    features = np.random.default_rng(0).normal(0, 0.3, (1, 80, 3000)).astype(np.float32)
    return Case(folder / "encoder_model.onnx", None, {"input_features": features}, encoder=True)


def detr_case(cache: Path, photos: Path, _text: Path) -> Case:
    folder = optimum_export("facebook/detr-resnet-50", "object-detection", cache)
    pixels = np.asarray(read_photo(photo_files(photos)[0]).resize((640, 480)), np.float32) / 255
    image = ((pixels - IMAGENET_MEAN) / IMAGENET_STD).transpose(2, 0, 1)
    return Case(folder / "model.onnx", None, {"pixel_values": np.ascontiguousarray(image[None])})


Builder = Callable[[Path, Path, Path], Case]  # of the cache, the photos and the text


def at_lengths(build: Builder, *lengths: int) -> Builder:
    def varied(*paths: Path) -> Case:
        case = build(*paths)
        calls = ({k: np.resize(a, (1, n)) for k, a in case.scored.items()} for n in lengths)
        return replace(case, calls=tuple(calls))

    return varied


def calibrated(build: Builder) -> Builder:
    def varied(*paths: Path) -> Case:
        case = build(*paths)
        return replace(case, calibration=case.scored)

    return varied


minilm = partial(published_encoder_case, "Xenova/all-MiniLM-L6-v2")

GROUPS: dict[str, dict[str, Builder]] = {
    "headline": {
        "resnet18": partial(timm_case, "resnet18.a1_in1k"),
        "resnet50": partial(timm_case, "resnet50.a1_in1k"),
        "mobilenetv2": partial(timm_case, "mobilenetv2_100"),
        "efficientnet-b0": partial(timm_case, "efficientnet_b0"),
        "minilm": minilm,
        "bert-base": partial(encoder_case, "google-bert/bert-base-uncased"),
    },
    "variants": {
        "resnet18-batch8": partial(timm_case, "resnet18.a1_in1k", batch=8),
        "mobilenetv2-batch8": partial(timm_case, "mobilenetv2_100", batch=8),
        "minilm-16": at_lengths(minilm, 16),
        "minilm-512": at_lengths(minilm, 512),
        "minilm-changing": at_lengths(minilm, 61, 17, 128, 40, 93),
        "minilm-static": calibrated(minilm),
    },
    "others": {
        "regnety": partial(timm_case, "regnety_008"),
        "densenet": partial(timm_case, "densenet121"),
        "ghostnet": partial(timm_case, "ghostnet_100"),
        "shufflenet": partial(timm_case, "shufflenet_v2_x1_0"),
        "resnext": partial(timm_case, "resnext50_32x4d"),
        "mixnet": partial(timm_case, "mixnet_s"),
        "rexnet": partial(timm_case, "rexnet_100"),
        "squeezenet": partial(timm_case, "squeezenet1_1"),
        "efficientdet-d0": efficientdet_case,
    },
    "free-sizes": {"t5-small": t5_case, "whisper-tiny": whisper_case, "detr": detr_case},
}
CASES = {name: build for group in GROUPS.values() for name, build in group.items()}
