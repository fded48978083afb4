#!/usr/bin/env python3
"""Compares `fxq run` with ONNX Runtime on every imported operator, in seeded random cases.

The makers in onnx_cases/ draw sizes and attributes, and the `onnx` package's examples add theirs.
A case may then get another dtype, NaN and infinities, free sizes, and constants for its inputs.
ONNX's reference evaluator decides where ONNX Runtime refuses a case or departs from the standard.
The exit status is 1 if fxq agrees with neither, or if an operator has no case on which it agrees.

    tools/check/onnx_random.py --fxq build/tools/fxq --rounds 20
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx_cases import FAMILIES, Array, Case
from onnx_cases.departures import WEAK_IN_REFERENCE, departure
from onnx_cases.standard import examples
from onnx_cases.variants import build, declare_outputs, vary

Feed = dict[str, Any]
Results = list[Array]
VERDICTS = ("agree", "follow the reference", "depart as documented", "have no answer", "differ")
AGREES, FOLLOWS_REFERENCE, DEPARTS, NO_ANSWER, DIFFERS = VERDICTS
# ONNX Runtime declares it, but has no kernel for it. The quantized-onnx suite has its case.
WITHOUT_PEER = {"com.microsoft.QLinearReduceMean"}
# ONNX Runtime gives dictionaries, and fxq a matrix. The onnx-operators suite has its case.
WITHOUT_PEER |= {"ai.onnx.ml.ZipMap"}
# decoders.py and onnx_blocks.py have the random cases of these.
CHECKED_APART = {
    "SimplifiedLayerNormalization",
    "com.microsoft.GatherBlockQuantized",
    "com.microsoft.GroupQueryAttention",
    "com.microsoft.MatMulNBits",
    "com.microsoft.MultiHeadAttention",
    "com.microsoft.RotaryEmbedding",
    "com.microsoft.SkipLayerNormalization",
    "com.microsoft.SkipSimplifiedLayerNormalization",
}
# optimized.py has those of this domain.
BLOCKED = "com.microsoft.nchwc"


def imported_operators() -> set[str]:
    """From the table that the operator-table suite keeps equal to the importer's."""
    page = Path(__file__).resolve().parents[2] / "docs/onnx-operators.md"
    rows = re.findall(r"^\| (?:[A-Z]|`([\w.]+)`) \| (.*) \|$", page.read_text(), re.MULTILINE)
    rows = [(domain, ops) for domain, ops in rows if domain != BLOCKED]
    return {full_name(domain, op) for domain, ops in rows for op in ops.split(", ")}


def full_name(domain: str, op: str) -> str:
    return f"{domain}.{op}" if domain else op


def in_onnxruntime(model: bytes, feed: Feed) -> Results:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.set_default_logger_severity(4)
    return list(onnxruntime.InferenceSession(model, options).run(None, feed))


def in_reference(model: bytes, feed: Feed) -> Results:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feed)]


class Peers:
    """Runs them in another process, since some inputs crash them."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1)

    def ask(
        self, peer: Callable[[bytes, Feed], Results], model: bytes, feed: Feed
    ) -> Results | None:
        try:
            return self._pool.submit(peer, model, feed).result()
        except BrokenProcessPool:
            self._pool = ProcessPoolExecutor(1)
        except Exception:  # Their errors have no common base.
            pass
        return None


def in_fxq(command: list[str], model: onnx.ModelProto, feed: Feed, folder: Path) -> Results | str:
    """The results, or else the message."""
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "in.npz", **feed)
    arguments = ["model.onnx", "--input", "in.npz", "-o", "out.npz", "--threads", "1"]
    done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"fxq ended with status {done.returncode}: {done.stderr}")
    if done.returncode:
        return done.stderr.strip()
    with np.load(folder / "out.npz") as results:
        return [results[output.name] for output in model.graph.output]


def are_close(case: Case, wanted: Array, found: Array) -> Array:
    if wanted.dtype.kind != "f":
        requantizes = case.op.startswith(("QLinear", "QGemm"))  # Each rounds in its own way.
        return np.asarray(
            np.abs(found.astype(int) - wanted) <= 1 if requantizes else found == wanted
        )
    halves = any(x is not None and x.dtype == np.float16 for x in case.inputs)
    # This one quantizes its state at each step, and fxq does not.
    rough = halves or case.op == "DynamicQuantizeLSTM"
    wanted, found = wanted.astype(np.float64), found.astype(np.float64)
    top = max(np.abs(wanted[np.isfinite(wanted)]).max(initial=0), 1)
    relative, absolute = (1e-2, 1e-2 * top) if rough else (1e-3, 2e-5 * top)
    return np.isclose(found, wanted, rtol=relative, atol=absolute, equal_nan=True)


def difference(case: Case, expected: Results, actual: Results | str) -> str:
    """Empty if there is none."""
    if isinstance(actual, str):
        return actual
    for index, (wanted, found) in enumerate(zip(expected, actual, strict=False)):
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            return f"output {index} is {found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}"
        wrong = ~np.asarray(are_close(case, wanted, found))
        if wrong.any():
            share = f"{wrong.sum()} of {wrong.size}"
            return f"output {index} has {found[wrong][0]}, not {wanted[wrong][0]} ({share})"
    return ""


def judge(case: Case, actual: Results | str, ask: Callable[..., Results | None]) -> tuple[str, str]:
    """One of VERDICTS and its reason. `ask` gives a peer's results, if it has any."""
    expected = ask(in_onnxruntime)
    problem = "" if expected is None else difference(case, expected, actual)
    if expected is not None and not problem:
        return AGREES, ""
    standard = ask(in_reference)
    if standard is not None and not difference(case, standard, actual):
        return FOLLOWS_REFERENCE, problem
    # The evaluator accepts much that is not valid, so it does not count against a refusal.
    is_weak = isinstance(actual, str) or re.fullmatch(WEAK_IN_REFERENCE, case.op)
    if expected is None and (standard is None or is_weak):
        return NO_ANSWER, actual if isinstance(actual, str) and standard else ""
    problem = problem or "against the reference, " + difference(case, standard or [], actual)
    known = departure(case, actual)
    return (DEPARTS, f"{known}: {problem}") if known else (DIFFERS, problem)


def makers(rounds: int) -> Iterator[tuple[str, Callable[[], Case]]]:
    for maker, share in FAMILIES:
        for index in range(share * rounds):
            yield f"{maker.__name__}:{index}", partial(varied, maker)
    known = imported_operators()
    for op, cases in examples().items():
        for index, case in enumerate(cases if op in known else []):
            yield f"{op}:example{index}", partial(replace, case)
        for index in range(rounds // 2 if op in known else 0):
            yield f"{op}:{index}", partial(varied, partial(random.choice, cases))


def varied(maker: Callable[[], Case]) -> Case:
    return vary(maker())


def describe(case: Case) -> str:
    def shown(x: Array | None) -> str:
        return "-" if x is None else f"{x.dtype}{x.tolist() if 0 < x.size < 5 else x.shape}"

    settings = " ".join(str(case.attributes).split())
    inputs = ", ".join(map(shown, case.inputs))
    return f"{case.op}-{case.opset}({inputs}) {settings[:300]}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fxq", default="build/tools/fxq", help="the path of the command to test")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--rounds", type=int, default=20, help="each has about 200 cases")
    parser.add_argument("--only", default="", help="a regular expression for the cases' labels")
    parser.add_argument("--verbose", action="store_true", help="list every disagreement")
    args = parser.parse_args()

    command = [str(Path(args.fxq).resolve()), "run", "--backend", args.backend]
    counts: Counter[str] = Counter()
    untried, peers = imported_operators() - WITHOUT_PEER - CHECKED_APART, Peers()
    with tempfile.TemporaryDirectory() as folder:
        for label, maker in makers(args.rounds):
            if not re.search(args.only, label):
                continue
            random.seed(label)
            np.random.seed(random.getrandbits(32))
            case = maker()
            model, feed = build(case)
            ask = cache(partial(peers.ask, model=model.SerializeToString(), feed=feed))
            declare_outputs(model, ask(in_onnxruntime) or ask(in_reference) or [])
            verdict, reason = judge(case, in_fxq(command, model, feed, Path(folder)), ask)
            counts[verdict] += 1
            if verdict in (AGREES, FOLLOWS_REFERENCE):
                untried -= {full_name(node.domain, node.op_type) for node in model.graph.node}
            if verdict == DIFFERS or (args.verbose and reason):
                print(f"{label} [{verdict}] {describe(case)}: {reason}", flush=True)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))
    if untried and not args.only:
        print("without a case on which fxq agrees:", ", ".join(sorted(untried)))
    return int(counts[DIFFERS] > 0 or bool(untried and not args.only))


if __name__ == "__main__":
    sys.exit(main())
