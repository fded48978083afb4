"""Fetches the benchmark's pretrained models and builds their input data."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Case:
    """A float ONNX model and its data, with samples along axis 0."""

    model: Path
    calibration: Arrays | None  # None asks for dynamic quantization
    scored: Arrays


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


def timm_case(name: str, cache: Path, photos: Path, _text: Path) -> Case:
    """Calibrates on every second photo and scores the others."""
    path = cache / f"{name}.onnx"
    if not path.exists():
        import timm
        import torch

        torch.onnx.export(
            timm.create_model(name, pretrained=True).eval(),
            (torch.zeros(1, 3, IMAGE_SIZE, IMAGE_SIZE),),
            path,
            input_names=["image"],
            output_names=["logits"],
            opset_version=17,
            dynamo=False,
        )
    files = sorted(p for p in photos.iterdir() if p.suffix.lower() in {".jpg", ".jpeg", ".png"})
    return Case(path, {"image": crops(files[0::2], 4)}, {"image": crops(files[1::2], 4)})


def encoder_case(repository: str, _cache: Path, _photos: Path, text: Path) -> Case:
    """Scores consecutive runs of those words of a text file that the model knows."""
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
    scored = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    return Case(Path(hf_hub_download(repository, "onnx/model.onnx")), None, scored)


CASES: dict[str, tuple[Callable[[str, Path, Path, Path], Case], str]] = {
    "resnet18": (timm_case, "resnet18.a1_in1k"),
    "resnet50": (timm_case, "resnet50.a1_in1k"),
    "minilm": (encoder_case, "Xenova/all-MiniLM-L6-v2"),
}


def load(name: str, cache: Path, photos: Path, text: Path) -> Case:
    build, source = CASES[name]
    return build(source, cache, photos, text)
