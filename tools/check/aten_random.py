#!/usr/bin/env python3
"""Compares `fxq run` with PyTorch on every ATen operator that fxq imports.

Each round draws an operator's sizes and arguments, some of them empty, and exports the call with
fixed or free sizes. It then runs on ordinary values, and on NaN, infinities, zeros and ties. Where
PyTorch raises an error, fxq must fail too. The exit status is 1 if any result differs, or if an
operator of docs/pt2.md was never compared.

    tools/check/aten_random.py --fxq build/tools/fxq --rounds 10 [--seed N] [NAME ...]
"""

import argparse
import io
import logging
import random
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from aten_cases import CASES, Call, spoiled
from numpy.typing import NDArray
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

Array = NDArray[Any]
MANUAL = Path(__file__).parents[2] / "docs/pt2.md"


class Refused(Exception):
    """fxq failed, and named the cause."""


class Module(torch.nn.Module):
    """A call whose tensors are inputs. With `weights`, the floats after the first are buffers."""

    def __init__(self, call: Call, weights: bool) -> None:
        super().__init__()
        self.call = call
        self.leaves, self.spec = tree_flatten((call.args, call.keywords))
        places = [i for i, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor)]
        self.fixed = [i for i in places[1:] if weights and self.leaves[i].is_floating_point()]
        self.free = [i for i in places if i not in self.fixed]
        for i in self.fixed:
            self.register_buffer(f"weight_{i}", self.leaves[i])

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        given = {i: getattr(self, f"weight_{i}") for i in self.fixed}
        given |= dict(zip(self.free, inputs, strict=True))
        leaves = [given.get(i, leaf) for i, leaf in enumerate(self.leaves)]
        args, keywords = tree_unflatten(leaves, self.spec)
        return list(tree_leaves(self.call.function(*args, **keywords))[: self.call.results])


def imported_operators() -> set[str]:
    """The `pt2` suite holds the manual to the importer's tables."""
    text = MANUAL.read_text()
    rows = text.partition("| Family | Operators |")[2].partition("\n\n")[0]
    return set(re.findall(r"`([\w.]+)`", rows))


def save(program: Any, path: Path, renamed: tuple[str, str] | None) -> set[str]:
    """Gives the archive's operators, in each way that the manual may list them."""
    whole = io.BytesIO()
    torch.export.save(program, whole)
    targets = []
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("models/model.json"):
                text = content.decode().replace(*renamed or ("", ""))
                targets = re.findall(r'"target": "(?:torch\.ops\.)?\w+\.([\w.]+)"', text)
                content = text.encode()
            target.writestr(name, content)
    return {*targets, *(name.partition(".")[0] for name in targets)}


def run_fxq(fxq: str, folder: Path, feed: dict[str, Array], backend: str) -> list[Array]:
    np.savez(folder / "in.npz", **feed)  # type: ignore[arg-type]
    command = [fxq, "run", "model.pt2", "--input", "in.npz", "-o", "out.npz", "--threads", "1"]
    done = subprocess.run(
        [*command, "--backend", backend], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise (Refused if done.returncode == 1 else RuntimeError)(done.stderr.strip())
    with np.load(folder / "out.npz") as outputs:
        return list(outputs.values())


def difference(want: Array, got: Array, call: Call, is_odd: bool) -> str | None:
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    same = want == got
    if want.dtype.kind == "f":
        largest = np.abs(want[np.isfinite(want)]).max(initial=1) if call.sums else 1
        same = np.isclose(got, want, rtol=2e-4, atol=call.atol * largest, equal_nan=True)
        if call.sums:
            same |= ~np.isfinite(want) & ~np.isfinite(got)
        if call.more_nan and is_odd:
            same |= np.isnan(got)
    if same.all():
        return None
    at = tuple(map(int, np.argwhere(~np.atleast_1d(same))[0]))[: want.ndim]
    return f"{got[at]} at {list(at)}, not {want[at]}"


def compare(fxq: str, folder: Path, module: Module, feed: dict[str, torch.Tensor]) -> str | None:
    """What is wrong, if anything."""
    try:
        results = module(*(tensor.clone() for tensor in feed.values()))
        expected = [np.asarray(result) for result in results]
    except (RuntimeError, IndexError, ZeroDivisionError) as error:
        expected, reason = None, str(error).partition("\n")[0]
    arrays = {name: tensor.numpy() for name, tensor in feed.items()}
    is_odd = not all(bool(tensor.isfinite().all()) for tensor in feed.values())
    for backend in ("cpu", "reference"):
        try:
            actual = run_fxq(fxq, folder, arrays, backend)
        except Refused as refusal:
            if expected is None:
                continue
            if re.search(module.call.may_refuse, str(refusal)):
                raise
            return str(refusal)
        if expected is None and not any(array.size for array in actual):
            continue  # fxq reads no index to make an empty result
        if expected is None:
            return f"{backend} gives a result, where PyTorch raises: {reason}"
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            if found := difference(*pair, module.call, is_odd):
                return f"{backend}, result {index}: {found}"
    return None


def try_round(fxq: str, folder: Path, call: Call, compared: set[str]) -> str:
    """Gives "same", "skipped", "refused", or what is wrong."""
    module = Module(call, weights=random.random() < 0.5)
    example = tuple(module.leaves[i] for i in module.free)
    is_free = random.random() < 0.3
    axes = tuple(dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in example)
    try:
        module(*(x.clone() for x in example))
        copies = tuple(x.clone() for x in example)
        program = torch.export.export(module, copies, dynamic_shapes=(axes,) if is_free else None)
        operators = save(program, folder / "model.pt2", call.renamed)
    except Exception:  # the arguments that were drawn do not suit the operator, or the exporter
        return "skipped"
    names = program.graph_signature.user_inputs
    for draw in range(3):
        odd = example[: call.spoils] if draw else ()
        inputs = [*(spoiled(x, call) for x in odd), *example[len(odd) :]]
        try:
            found = compare(fxq, folder, module, dict(zip(names, inputs, strict=True)))
        except Refused:
            return "refused"
        if found:
            values = [x.tolist() for x in inputs if x.numel() <= 12]
            return f"{call}{', free' * is_free}{f', {values}' * bool(values)}: {found}"
        compared |= operators
    return "same"


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME")
    parser.add_argument("--fxq", default="build/tools/fxq", type=Path)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    compared: set[str] = set()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        for name in options.names:
            outcomes: list[str] = []
            # A draw that PyTorch does not take counts for no round.
            while len(outcomes) - outcomes.count("skipped") < options.rounds:
                if len(outcomes) == 10 * options.rounds:
                    break
                random.seed(f"{options.seed} {name} {len(outcomes)}")
                torch.manual_seed(random.getrandbits(32))
                call = CASES[name]()
                outcome = try_round(str(options.fxq.resolve()), Path(folder), call, compared)
                if outcome not in ("same", "skipped", "refused"):
                    print(f"{name}{outcome}", flush=True)
                    outcome = "wrong"
                outcomes.append(outcome)
            counts.update(outcomes)
    wanted = imported_operators()
    missing = (wanted if options.names == list(CASES) else wanted & set(options.names)) - compared
    if missing:
        print("never compared:", *sorted(missing))
    print(f"{len(wanted & compared)} operators;", ", ".join(f"{n} {k}" for k, n in counts.items()))
    return int(bool(missing) or counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
