"""Writes tests/pt2/data: small torch.export archives, with inputs and PyTorch's results.

usage: make_archives.py [CASE ...]

Each case is saved as it is exported and again after decomposition. Stack traces and the pickled
example inputs are dropped, and the rest is deflated, to keep the files small. With PyTorch 2.9,
`make_archives.py --suffix=-2.9 weights` writes the archive of that version. The cases of
torchao_cases.py need torchao.
"""

from __future__ import annotations

import argparse
import importlib.util
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cases import CASES, REFUSED, Case

DATA = Path(__file__).parent / "data"
ACCEPTED = dict(CASES)
if importlib.util.find_spec("torchao"):
    ACCEPTED |= importlib.import_module("torchao_cases").CASES


def without_traces(value: Any) -> Any:
    if isinstance(value, list):
        return [without_traces(item) for item in value]
    if not isinstance(value, dict):
        return value
    dropped = ("stack_trace", "from_node", "torch_fn", "source_fn_stack")
    return {key: without_traces(item) for key, item in value.items() if key not in dropped}


def save(program: Any, path: Path) -> None:
    whole = io.BytesIO()
    torch.export.save(program, whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(".json"):
                content = json.dumps(without_traces(json.loads(content))).encode()
            if "sample_inputs" not in name and "serialization_id" not in name:
                target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def export(case: Case) -> Any:
    example = tuple(tensor.clone() for tensor in case.calls[0])
    free = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in case.free or []]
    return torch.export.export(case.module, example, dynamic_shapes=case.shapes or free or None)


def save_calls(case: Case, path: Path) -> None:
    """The arrays are each call's inputs and then its results, in order."""
    arrays = []
    for call in case.calls:
        with torch.no_grad():
            results = case.module(*(tensor.clone() for tensor in call))
        leaves = torch.utils._pytree.tree_leaves(results)
        for value in (*call, *(leaf for leaf in leaves if leaf is not None)):
            tensor = torch.as_tensor(value).detach()
            tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
            plain = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            arrays.append(plain.resolve_neg().contiguous().numpy())
    np.savez_compressed(path, *arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*ACCEPTED, *REFUSED])
    parser.add_argument("--suffix", default="")
    options = parser.parse_args()
    DATA.mkdir(exist_ok=True)
    for name in options.cases:
        torch.manual_seed(0)
        case = (ACCEPTED | REFUSED)[name]()
        program = export(case)
        stem = name + options.suffix
        save(program, DATA / f"{stem}.pt2")
        if case.decomposes:
            save(program.run_decompositions(), DATA / f"{stem}-decomposed.pt2")
        if name in ACCEPTED:
            save_calls(case, DATA / f"{stem}.npz")


if __name__ == "__main__":
    main()
