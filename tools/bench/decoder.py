"""Compares fxq with ONNX Runtime and llama.cpp on a small decoder. `tools/dev decoder` runs it.

Every contestant is timed in turn, round after round. A figure is the median of the rounds' medians.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import decoder_peers as peers
import models
import numpy as np
import startup
from decoder_peers import Logits, Tokens
from scipy.special import log_softmax
from tokenizers import Tokenizer

CACHED = (64, 1024, 2048)
PROMPT = 512
SEQUENCES, SEQUENCE_TOKENS = 8, 256
TOKEN_CALLS, PROMPT_CALLS, WARMUP = 20, 2, 1


@dataclass
class Contestant:
    name: str
    megabytes: float
    logits: Callable[[Tokens], Logits]
    token_ms: Callable[[int], float]  # with that many tokens in the cache
    prompt_ms: Callable[[], float]


def megabytes(model: Path) -> float:
    """With any external data."""
    return sum(part.stat().st_size for part in model.parent.glob(f"{model.name}*")) / 1e6


def fxq(args: argparse.Namespace, *words: object) -> str:
    return subprocess.check_output([str(word) for word in (args.fxq, *words)], text=True)


def fxq_contestant(args: argparse.Namespace, name: str, model: Path, folder: Path) -> Contestant:
    def logits(tokens: Tokens) -> Logits:
        np.savez(folder / "in.npz", input_ids=tokens[None])
        files = ("--input", folder / "in.npz", "-o", folder / "out.npz")
        fxq(args, "run", model, *files, "--state", "present.*=past_key_values.*")
        return np.asarray(np.load(folder / "out.npz")["logits"][0])

    def bench(flag: str, repeats: int, tokens: int) -> float:
        options = ("--threads", args.threads, "--warmup", WARMUP, "--repeats", repeats, "--json")
        return float(json.loads(fxq(args, "bench", model, flag, tokens, *options))["median_ms"])

    token_ms = partial(bench, "--cached", TOKEN_CALLS)
    prompt_ms = partial(bench, "--prompt", PROMPT_CALLS, PROMPT)
    return Contestant(name, megabytes(model), logits, token_ms, prompt_ms)


def peer_contestant(name: str, model: Path, start: Callable[[], peers.Decoder]) -> Contestant:
    """It has a decoder for each length, so that each cache is filled once."""
    tokens = np.arange(max(CACHED), dtype=np.int64)
    decoders = {length: start() for length in (0, *CACHED)}
    for length in CACHED:
        decoders[length].feed(tokens[:length], 0)

    def median_ms(new: int, repeats: int, cached: int) -> float:
        times = []
        for _ in range(WARMUP + repeats):
            began = time.perf_counter()
            decoders[cached].feed(tokens[:new], cached)
            times.append(1e3 * (time.perf_counter() - began))
        return statistics.median(times[WARMUP:])

    logits = partial(decoders[0].feed, cached=0, every_row=True)
    prompt_ms = partial(median_ms, PROMPT, PROMPT_CALLS, 0)
    return Contestant(name, megabytes(model), logits, partial(median_ms, 1, TOKEN_CALLS), prompt_ms)


def token_runs(export: Path, text: Path) -> tuple[Tokens, Tokens]:
    """Sequences to calibrate on from the text's first half, and to score from its second."""
    tokenizer = Tokenizer.from_file(str(export.with_name("tokenizer.json")))
    ids = np.array(tokenizer.encode(text.read_text(encoding="utf-8")).ids, np.int64)
    if len(ids) < 2 * SEQUENCES * SEQUENCE_TOKENS:
        raise SystemExit(f"{text} has fewer than {2 * SEQUENCES * SEQUENCE_TOKENS} tokens")
    runs = np.array([part[:SEQUENCE_TOKENS] for part in np.array_split(ids, 2 * SEQUENCES)])
    return runs[:SEQUENCES], runs[SEQUENCES:]


def accuracy(c: Contestant, scored: Tokens, exact: list[Logits]) -> str:
    nats, agreement = [], []
    for tokens, theirs in zip(scored, exact, strict=True):
        p, q = log_softmax(theirs, axis=1), log_softmax(c.logits(tokens), axis=1)
        nats.append((np.exp(p) * (p - q)).sum(axis=1).mean())
        agreement.append((p.argmax(axis=1) == q.argmax(axis=1)).mean())
    return f"{np.mean(nats):.3f} | {np.mean(agreement):.0%}"


def contestants(
    args: argparse.Namespace, export: Path, calibration: Tokens, folder: Path
) -> list[Contestant]:
    np.savez(folder / "calibration.npz", input_ids=calibration)
    samples = ("--calib", folder / "calibration.npz", "--state", "present.*=past_key_values.*")
    forms: dict[str, tuple[object, ...]] = {
        "`--weight-bits 4 --calib`": ("--weight-bits", 4, *samples),
        "`--weight-bits 4`": ("--weight-bits", 4),
        "`--dynamic`": ("--dynamic",),
    }
    everyone = []
    for index, (label, options) in enumerate(forms.items()):
        fxq(args, "quantize", export, *options, "-o", folder / f"{index}.fxq")
        everyone.append(fxq_contestant(args, f"fxq {label}", folder / f"{index}.fxq", folder))
    genai = peers.genai_file(args.model, args.cache)
    everyone.append(fxq_contestant(args, "fxq on the GenAI file", genai, folder))
    room = max(CACHED) + 1
    runtime = partial(peers.OnnxRuntime, genai, args.threads, room)
    everyone.append(peer_contestant("ONNX Runtime on the GenAI file", genai, runtime))
    gguf = peers.gguf_file(args.model, args.cache)
    for label, flash in {"": False, ", flash attention": True}.items():
        llama = partial(peers.LlamaCpp, gguf, args.threads, room, flash)
        everyone.append(peer_contestant(f"llama.cpp Q4_0{label}", gguf, llama))
    return everyone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", type=Path, required=True, help="the fxq command")
    parser.add_argument("--text", type=Path, required=True, help="a file of English text")
    parser.add_argument("--cache", type=Path, required=True, help="where exported models are kept")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    print(f"{fxq(args, '--version').strip()}, {peers.VERSIONS}, {args.threads} thread(s)")
    export = models.optimum_export(args.model, "text-generation-with-past", args.cache)
    calibration, scored = token_runs(export / "model.onnx", args.text)
    exact = peers.float_logits(export / "model.onnx", scored)
    with tempfile.TemporaryDirectory() as name:
        everyone = contestants(args, export / "model.onnx", calibration, Path(name))
        scores = [accuracy(c, scored, exact) for c in everyone]
        rounds = [
            [[*map(c.token_ms, CACHED), c.prompt_ms()] for c in everyone]
            for _ in range(args.rounds)
        ]
        longest = ("--cached", max(CACHED), "--repeats", 1, "--threads", args.threads)
        peak = startup.whole_process(args.fxq, "bench", Path(name, "0.fxq"), *longest).megabytes
    lengths = " | ".join(f"ms at {length}" for length in CACHED)
    print(f"\n| | {lengths} | ms for a prompt of {PROMPT} | KL, nats | Same top token | MB |")
    print("|---|" + "---:|" * (len(CACHED) + 4))
    for c, times, score in zip(everyone, np.median(rounds, axis=0), scores, strict=True):
        cells = " | ".join(f"{ms:.1f}" for ms in times)
        print(f"| {c.name} | {cells} | {score} | {c.megabytes:.0f} |")
    print(f"\nThe first row's peak memory at {max(CACHED)} tokens is {peak:.0f} MB.")


if __name__ == "__main__":
    main()
