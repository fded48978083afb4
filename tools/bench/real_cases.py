"""Whisper, wav2vec2 and DETR as whole tasks: from speech to words, and from photos to boxes."""

import io
import json
import re
import subprocess
import wave
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from accuracy_cases import read_rows
from models import IMAGENET_MEAN, IMAGENET_STD, optimum_export, photo_files, read_photo
from numpy.typing import NDArray
from pipelines import Builder, Parts, Pipeline
from scipy.optimize import linear_sum_assignment
from scipy.signal import resample_poly
from scipy.special import softmax

SAMPLE_RATE = 16000
CALIBRATION_SENTENCES, SCORED_SENTENCES = 12, 24
MOST_TOKENS = 40
SHORTER_SIDE = 320
CONFIDENT, PLAUSIBLE, SAME_BOX = 0.7, 0.3, 0.7

Floats = NDArray[np.float32]


def sentences(text: Path, count: int) -> list[str]:
    """Different ones of STS-B's captions, with plain words only."""
    plain = (row[0] for row in read_rows(text / "stsb-dev.csv"))
    return list(dict.fromkeys(s for s in plain if re.fullmatch(r"(\w+ ){7,11}\w+\.", s)))[:count]


def spoken(sentence: str) -> Floats:
    command = ["espeak-ng", "-v", "en-us", "-s", "150", "--stdout", sentence]
    with wave.open(io.BytesIO(subprocess.check_output(command))) as sound:
        levels = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 2**15
        return np.asarray(resample_poly(levels, SAMPLE_RATE, sound.getframerate()), np.float32)


def word_error_rate(truths: list[str], transcripts: list[str]) -> float:
    errors = total = 0
    for pair in zip(truths, transcripts, strict=True):
        said, heard = (re.findall(r"[\w']+", text.lower()) for text in pair)
        row = list(range(len(heard) + 1))
        for word in said:
            above, row = row, [row[0] + 1]
            for i, other in enumerate(heard):
                row.append(min(above[i] + (word != other), above[i + 1] + 1, row[i] + 1))
        errors, total = errors + row[-1], total + len(said)
    return 100 * errors / total


def transcription(models: dict[str, Path], text: Path, prepare: Any, apply: Any) -> Pipeline:
    said = sentences(text, CALIBRATION_SENTENCES + SCORED_SENTENCES)
    samples = [prepare(spoken(sentence)) for sentence in said]
    return Pipeline(
        models,
        samples[SCORED_SENTENCES:],
        samples[:SCORED_SENTENCES],
        apply,
        "Word errors, %",
        lambda _exact, heard: word_error_rate(said[:SCORED_SENTENCES], heard),
    )


def whisper(cache: Path, _photos: Path, text: Path) -> Pipeline:
    from transformers import WhisperProcessor

    folder = optimum_export("openai/whisper-tiny", "automatic-speech-recognition-with-past", cache)
    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
    tokenizer = processor.tokenizer
    prompt = tokenizer.convert_tokens_to_ids(
        ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    )

    def features(sound: Floats) -> Any:
        extracted = processor.feature_extractor(sound, sampling_rate=SAMPLE_RATE)
        return np.array(extracted.input_features, np.float32)

    def transcribe(parts: Parts, sample: Floats) -> str:
        heard = parts["encoder"]()({"input_features": sample})["last_hidden_state"]
        decode, new = parts["decoder"](), prompt
        tokens: list[int] = []
        while len(tokens) < MOST_TOKENS and new != [tokenizer.eos_token_id]:
            call = {"input_ids": np.array([new], np.int64), "encoder_hidden_states": heard}
            new = [int(decode(call)["logits"][0, -1].argmax())]
            tokens += new
        return str(tokenizer.decode(tokens, skip_special_tokens=True))

    models = {
        "encoder": folder / "encoder_model.onnx",
        "decoder": folder / "decoder_model_merged.onnx",
    }
    return transcription(models, text, features, transcribe)


def wav2vec2(cache: Path, _photos: Path, text: Path) -> Pipeline:
    folder = optimum_export("facebook/wav2vec2-base-960h", "automatic-speech-recognition", cache)
    vocabulary = json.loads((folder / "vocab.json").read_text(encoding="utf-8"))
    letters = {number: letter for letter, number in vocabulary.items() if len(letter) == 1}

    def standardized(sound: Floats) -> Any:
        return ((sound - sound.mean()) / sound.std())[None]

    def transcribe(parts: Parts, sample: Floats) -> str:
        best = parts["model"]()({"input_values": sample})["logits"][0].argmax(1)
        changes = best[np.diff(best, prepend=-1) != 0]
        return "".join(letters.get(number, "") for number in changes).replace("|", " ")

    return transcription({"model": folder / "model.onnx"}, text, standardized, transcribe)


class Detections(NamedTuple):
    classes: NDArray[np.int64]
    confidences: Floats
    corners: Floats


def overlaps(a: Floats, b: Floats) -> Any:
    """Intersection over union, of each box in `a` with each in `b`."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(2)
    area_a, area_b = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (a, b))
    return shared / (area_a[:, None] + area_b - shared)


def confirmed(claims: Detections, witness: Detections) -> tuple[int, int]:
    """How many confident detections the other side has too, and how many there are."""
    sure, seen = claims.confidences > CONFIDENT, witness.confidences > PLAUSIBLE
    same = overlaps(claims.corners[sure], witness.corners[seen]) > SAME_BOX
    same &= claims.classes[sure, None] == witness.classes[seen]
    return int(same[linear_sum_assignment(same, maximize=True)].sum()), int(sure.sum())


def detections_shared(exact: list[Detections], actual: list[Detections]) -> float:
    counts = [confirmed(*pair) for pair in zip(exact + actual, actual + exact, strict=True)]
    found, total = np.sum(counts, axis=0)
    return float(100 * found / total)


def detr(cache: Path, photos: Path, _text: Path) -> Pipeline:
    folder = optimum_export("facebook/detr-resnet-50", "object-detection", cache)

    def pixels(path: Path) -> Any:
        """Photos keep their proportions up to 5:3, so the sizes differ."""
        photo = read_photo(path)
        size = [SHORTER_SIDE * min(side / min(photo.size), 5 / 3) for side in photo.size]
        levels = np.asarray(photo.resize((round(size[0]), round(size[1]))), np.float32) / 255
        return ((levels - IMAGENET_MEAN) / IMAGENET_STD).transpose(2, 0, 1)[None].copy()

    def detect(parts: Parts, sample: Floats) -> Detections:
        outputs = parts["model"]()({"pixel_values": sample})
        scores = softmax(outputs["logits"][0], axis=1)[:, :-1]  # the last class is "no object"
        centres, sizes = np.hsplit(outputs["pred_boxes"][0], 2)
        corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
        return Detections(scores.argmax(1), scores.max(1), corners)

    samples = [pixels(path) for path in photo_files(photos)]
    # Few of the photos show anything that it knows, so their mirror images are scored too.
    scored = samples[0::2] + [sample[..., ::-1].copy() for sample in samples[0::2]]
    models = {"model": folder / "model.onnx"}
    measure = "Detections shared, %"
    return Pipeline(models, samples[1::2], scored, detect, measure, detections_shared, True)


PIPELINES: dict[str, Builder] = {"whisper": whisper, "wav2vec2": wav2vec2, "detr": detr}
