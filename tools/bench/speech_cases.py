"""Piper and Kokoro as whole tasks: from phonemes to sound."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from accuracy_cases import read_rows
from huggingface_hub import hf_hub_download
from models import Arrays
from numpy.typing import NDArray
from pipelines import Builder, Parts, Pipeline
from scipy.signal import stft
from scipy.spatial.distance import cdist

CALIBRATION_SENTENCES, SCORED_SENTENCES = 9, 6
FRAME, BANDS, AUDIBLE = 1024, 80, 1e-6

Floats = NDArray[np.float32]


def phonemes(text: Path) -> list[str]:
    """Of short captions from STS-B."""
    plain = (row[0] for row in read_rows(text / "stsb-dev.csv"))
    short = list(dict.fromkeys(s for s in plain if re.fullmatch(r"(\w+ ){3,4}\w+\.", s)))
    command = ["espeak-ng", "-q", "--ipa", "-v", "en-us"]
    return [
        subprocess.check_output([*command, sentence], encoding="utf-8").strip() + "."
        for sentence in short[: SCORED_SENTENCES + CALIBRATION_SENTENCES]
    ]


def mel_powers(sound: Floats, rate: int) -> Any:
    """As [frames, bands]."""
    hertz, _, spectra = stft(sound, rate, nperseg=FRAME, noverlap=FRAME * 3 // 4)
    mels = np.log1p(hertz / 700)
    edges = np.linspace(0, mels[-1], BANDS + 2)
    filters = np.stack([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(BANDS)])
    return (filters @ np.abs(spectra) ** 2).T


def log_mel_distance(exact: Floats, other: Floats, rate: int) -> float:
    """The mean difference in decibels, after the best warping of time: a pause that is a frame
    longer should count once, and not for all that follows."""
    powers = [mel_powers(sound, rate) for sound in (exact, other)]
    levels = [10 * np.log10(power + AUDIBLE * powers[0].max()) for power in powers]
    costs = cdist(levels[0], levels[1], "cityblock") / BANDS
    totals = np.cumsum(costs[0])
    for row in costs[1:]:
        entering = np.minimum(totals, np.r_[np.inf, totals[:-1]]) + row
        along = np.cumsum(row)
        totals = np.minimum.accumulate(entering - along) + along
    return float(totals[-1] / len(costs))


def synthesis(model: Path, calibration: list[Arrays], scored: list[Arrays], rate: int) -> Pipeline:
    def speak(parts: Parts, call: Arrays) -> Any:
        (sound,) = parts["model"]()(call).values()
        return sound.ravel()

    def distance(exact: list[Floats], others: list[Floats]) -> float:
        return float(np.mean([log_mel_distance(*p, rate) for p in zip(exact, others, strict=True)]))

    def lengths(exact: list[Floats], others: list[Floats]) -> str:
        kept = sum(len(a) == len(b) for a, b in zip(exact, others, strict=True))
        return f"{kept} of {len(exact)} lengths kept"

    name = "Log-mel distance, dB"
    return Pipeline({"model": model}, calibration, scored, speak, name, distance, True, lengths)


def piper(_cache: Path, _photos: Path, text: Path) -> Pipeline:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (
        Path(hf_hub_download("rhasspy/piper-voices", voice + e)) for e in ("", ".json")
    )
    settings = json.loads(config.read_text(encoding="utf-8"))
    numbers, usual = settings["phoneme_id_map"], settings["inference"]

    def call(said: str, noise: float) -> Arrays:
        tokens = [number for sound in f"^{said}" for number in numbers[sound] + numbers["_"]]
        tokens += numbers["$"]
        scales = [noise * usual["noise_scale"], usual["length_scale"], noise * usual["noise_w"]]
        return {
            "input": np.array([tokens], np.int64),
            "input_lengths": np.array([len(tokens)], np.int64),
            "scales": np.array(scales, np.float32),
        }

    said = phonemes(text)
    # Each runtime draws its own noise, so they can be compared only without it.
    scored = [call(sentence, 0) for sentence in said[:SCORED_SENTENCES]]
    calibration = [call(sentence, 1) for sentence in said[SCORED_SENTENCES:]]
    return synthesis(model, calibration, scored, settings["audio"]["sample_rate"])


def average_voice(model: Path) -> Any:
    """A style vector from the model's own weights. A layer that reads the style got the gradient of
    its bias times the style, so its weights lean along the mean style of the training data. At
    length 1 for the decoder and for the predictor that gives speech, and a random one does not."""
    graph = onnx.load(model).graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    halves = []
    for part in ("/decoder/", "/encoder/"):
        layers = (n for n in graph.node if n.op_type == "Gemm" and n.name.startswith(part))
        pairs = (
            [onnx.numpy_helper.to_array(weights[name]) for name in n.input[1:]] for n in layers
        )
        lean = np.sum([bias @ weight for weight, bias in pairs], axis=0)
        halves.append(lean / np.linalg.norm(lean))
    return np.hstack(halves)


def kokoro(_cache: Path, _photos: Path, text: Path) -> Pipeline:
    files = ("onnx/model.onnx", "tokenizer.json")
    model, words = (Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", f)) for f in files)
    numbers = json.loads(words.read_text(encoding="utf-8"))["model"]["vocab"]
    voice, rng = average_voice(model), np.random.default_rng(0)

    def call(said: str) -> Arrays:
        """A real voice, too, has another style for each length of sentence."""
        tokens = [numbers[sound] for sound in f"${said}$" if sound in numbers]
        return {
            "input_ids": np.array([tokens], np.int64),
            "style": (voice + rng.normal(0, 0.01, (1, len(voice)))).astype(np.float32),
            "speed": np.ones(1, np.float32),
        }

    calls = list(map(call, phonemes(text)))
    return synthesis(model, calls[SCORED_SENTENCES:], calls[:SCORED_SENTENCES], 24000)


PIPELINES: dict[str, Builder] = {"piper": piper, "kokoro": kokoro}
