"""The accuracy benchmark's pretrained models, with their data and their measures."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from models import IMAGE_SIZE, IMAGENET_MEAN, IMAGENET_STD, Arrays, crops, samples, timm_case
from numpy.typing import NDArray

Outputs = list[NDArray[Any]]

CALIBRATION_SENTENCES = 128


@dataclass(frozen=True)
class Task:
    """Each item of the two lists is one call. `measure` takes the float outputs, then others."""

    model: Path
    calibration: list[Arrays]
    scored: list[Arrays]
    measure_name: str
    measure: Callable[[Outputs, Outputs], float]
    is_text: bool = False


def top1_agreement(exact: Outputs, actual: Outputs) -> float:
    return 100 * float(np.mean(np.concatenate(exact).argmax(1) == np.concatenate(actual).argmax(1)))


def timm_task(name: str, cache: Path, photos: Path, text: Path) -> Task:
    case = timm_case(name, cache, photos, text)
    assert case.calibration is not None
    halves = list(samples(case.calibration)), list(samples(case.scored))
    return Task(case.model, *halves, "top-1 agreement", top1_agreement)


def export(path: Path, loader: str, repository: str, inputs: dict[str, Any], output: str) -> Path:
    """Token inputs get a free batch size and length."""
    import torch
    import transformers

    class OneOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = getattr(transformers, loader).from_pretrained(repository)

        def forward(self, *values: Any) -> Any:
            return self.model(**dict(zip(inputs, values, strict=True)))[0]

    free = {name: {0: "batch", 1: "tokens"} for name, value in inputs.items() if value.ndim == 2}
    torch.onnx.export(
        OneOutput().eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        path,
        input_names=list(inputs),
        output_names=[output],
        dynamic_axes=free,
        opset_version=17,
        dynamo=False,
    )
    return path


def vit_task(repository: str, cache: Path, photos: Path, _text: Path) -> Task:
    path = cache / "vit-base.onnx"
    if not path.exists():
        example = {"pixel_values": np.zeros((1, 3, IMAGE_SIZE, IMAGE_SIZE), np.float32)}
        export(path, "AutoModelForImageClassification", repository, example, "logits")
    files = sorted(p for p in photos.iterdir() if p.suffix.lower() in {".jpg", ".jpeg", ".png"})
    mean, std = IMAGENET_MEAN[:, None, None], IMAGENET_STD[:, None, None]
    calibration, scored = (
        list(samples({"pixel_values": (crops(half, 4) * std + mean) * 2 - 1}))
        for half in (files[0::2], files[1::2])
    )
    return Task(path, calibration, scored, "top-1 agreement", top1_agreement)


def tokenized(repository: str, sentences: list[str], names: list[str]) -> list[Arrays]:
    """One sentence to a call, with no padding."""
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(repository)(sentences, return_token_type_ids=True)
    return [
        {name: np.array([tokens[name][i]], np.int64) for name in names}
        for i in range(len(sentences))
    ]


def read_rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line.split("\t") for line in lines] if path.suffix == ".tsv" else [*csv.reader(lines)]


def text_calibration(repository: str, text: Path, names: list[str]) -> list[Arrays]:
    rows = read_rows(text / "sst2-calibration.tsv")[:CALIBRATION_SENTENCES]
    return tokenized(repository, [row[0] for row in rows], names)


def sst2_task(repository: str, cache: Path, _photos: Path, text: Path) -> Task:
    names = ["input_ids", "attention_mask"]
    path = cache / "distilbert-sst2.onnx"
    if not path.exists():
        example = dict.fromkeys(names, np.tri(2, 8, 6, np.int64))
        export(path, "AutoModelForSequenceClassification", repository, example, "logits")
    rows = read_rows(text / "sst2-dev.tsv")
    labels = np.array([int(row[1]) for row in rows])

    def accuracy(_exact: Outputs, actual: Outputs) -> float:
        return 100 * float(np.mean(np.concatenate(actual).argmax(1) == labels))

    scored = tokenized(repository, [row[0] for row in rows], names)
    return Task(path, text_calibration(repository, text, names), scored, "accuracy", accuracy, True)


def stsb_task(repository: str, cache: Path, _photos: Path, text: Path) -> Task:
    from scipy.stats import spearmanr

    names = ["input_ids", "attention_mask", "token_type_ids"]
    path = cache / "minilm-stsb.onnx"
    if not path.exists():
        export(
            path, "AutoModel", repository, dict.fromkeys(names, np.tri(2, 8, 6, np.int64)), "tokens"
        )
    rows = read_rows(text / "stsb-dev.csv")

    def spearman(_exact: Outputs, actual: Outputs) -> float:
        pooled = np.array([tokens[0].mean(0) for tokens in actual], np.float64)
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        cosines = (pooled[0::2] * pooled[1::2]).sum(1)
        return 100 * float(spearmanr(cosines, [float(row[2]) for row in rows])[0])

    scored = tokenized(repository, [sentence for row in rows for sentence in row[:2]], names)
    return Task(path, text_calibration(repository, text, names), scored, "Spearman", spearman, True)


TASKS: dict[str, tuple[Callable[[str, Path, Path, Path], Task], str]] = {
    "resnet18": (timm_task, "resnet18.a1_in1k"),
    "resnet50": (timm_task, "resnet50.a1_in1k"),
    "vit": (vit_task, "google/vit-base-patch16-224"),
    "distilbert": (sst2_task, "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
    "minilm": (stsb_task, "sentence-transformers/all-MiniLM-L6-v2"),
}
