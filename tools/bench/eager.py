"""Times torch.compile(backend="fxq") against eager PyTorch. `tools/dev eager` runs it.

The contestants are timed in turn, round after round, so that a slow spell of
the machine hits them all. A figure is the median of the rounds' medians.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers

TEXT = (
    "The ferry leaves at dawn unless the fog is too thick, and then the islanders wait in the "
    "harbour cafe, argue about the price of diesel, and watch the gulls steal from the boats. "
)
OPTIONS = {
    "float": {},
    "float, frozen": {"frozen": True},
    "dynamic int8": {"dynamic": True},
    "dynamic int8, frozen": {"dynamic": True, "frozen": True},
}

Inputs = dict[str, Any]


def resnet18() -> tuple[Any, Inputs]:
    module = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
    return module, {"x": torch.randn(1, 3, 224, 224)}


def distilbert() -> tuple[Any, Inputs]:
    name = "distilbert/distilbert-base-uncased"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        TEXT * 4, truncation=True, max_length=128, return_tensors="pt", return_token_type_ids=False
    )
    return transformers.AutoModel.from_pretrained(name), dict(tokens)


MODELS = {"ResNet-18": resnet18, "DistilBERT, 128 tokens": distilbert}


def timed(run: Callable[..., Any], inputs: Inputs) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run(**inputs)
    return time.perf_counter() - start, getattr(result, "last_hidden_state", result)


def compare(label: str, module: Any, inputs: Inputs, rounds: int, calls: int) -> None:
    torch.compiler.reset()
    contestants = {"eager": module}
    for name, options in OPTIONS.items():
        contestants[name] = torch.compile(module, backend="fxq", options=options)
    first = {name: timed(run, inputs) for name, run in contestants.items()}
    medians: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            medians[name].append(statistics.median(timed(run, inputs)[0] for _ in range(calls)))
    eager = statistics.median(medians["eager"])
    exact = first["eager"][1].double()
    for name in OPTIONS:
        ours = statistics.median(medians[name])
        seconds, result = first[name]
        db = 20 * torch.log10(exact.norm() / (exact - result).norm())
        print(
            f"| {label} | {name} | {1e3 * eager:.1f} | {1e3 * ours:.1f} | {eager / ours:.2f} "
            f"| {db:.0f} | {seconds:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--calls", type=int, default=5, help="in each round")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"PyTorch {torch.__version__}, batch 1, threads: {args.threads}\n")
    print("| Model | Mode | Eager ms | fxq ms | Speed-up | dB | First call s |")
    print("|---|---|---:|---:|---:|---:|---:|")
    with torch.no_grad():
        for label, make in MODELS.items():
            module, inputs = make()
            compare(label, module.eval(), inputs, args.rounds, args.calls)


if __name__ == "__main__":
    main()
