#!/usr/bin/env python3
"""Compares `fxq run` with ONNX Runtime on seeded forms of the operators that decoders ship in.

The exit status is 1 if fxq is wrong on, or refuses, any form that ONNX Runtime runs.

    tools/check/decoders.py --fxq build/tools/fxq --cases 100
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.random import Generator
from onnx import helper
from onnx_nodes import Array, judge


@dataclass
class Form:
    op: str
    inputs: list[Array | None]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = "com.microsoft"


def pick(rng: Generator, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def floats(rng: Generator, *shape: int) -> Array:
    return rng.uniform(-1, 1, shape).astype(np.float32)


def perhaps(rng: Generator, x: Array) -> Array | None:
    return x if rng.integers(3) == 0 else None


def group_query_attention(rng: Generator) -> Form:
    batch, heads, group, size = pick(rng, 1, 1, 3), pick(rng, 1, 2), pick(rng, 1, 3), 32
    tokens, past = pick(rng, 1, 1, 5, 40), pick(rng, 0, 7, 90)
    total = past + tokens
    lengths = np.full(batch, total)
    if rng.integers(2):
        lengths[1:] = rng.integers(tokens if past else 1, total + 1, batch - 1)
    room = pick(rng, past, past, total + 5)
    widths = [heads * group * size, heads * size, heads * size]
    inputs: list[Array | None] = [floats(rng, batch, tokens, width) for width in widths]
    if rng.integers(2):
        inputs = [floats(rng, batch, tokens, sum(widths)), None, None]
    inputs += [floats(rng, batch, heads, room, size) for _ in range(2)]
    inputs += [(lengths - 1).astype(np.int32), np.array(total, np.int32)]
    pairs = pick(rng, 0, 8, 16)
    inputs += [floats(rng, 200, pairs) if pairs else None for _ in range(2)]
    positions = rng.integers(0, 200, (batch, tokens))
    inputs += [perhaps(rng, positions) if pairs else None]
    inputs += [perhaps(rng, floats(rng, pick(rng, 1, batch), 1, tokens, total))]
    attributes = {
        "num_heads": heads * group,
        "kv_num_heads": heads,
        "do_rotary": int(pairs > 0),
        "rotary_interleaved": pick(rng, 0, 1),
        "local_window_size": pick(rng, -1, -1, 3, 70),
        "softcap": pick(rng, 0.0, 0.0, 0.7),
        "scale": pick(rng, 0.0, 0.4),
    }
    return Form("GroupQueryAttention", inputs, ["y", "keys", "values"], attributes)


def multi_head_attention(rng: Generator) -> Form:
    batch, heads, size, tokens = pick(rng, 1, 2), pick(rng, 1, 3), 8, pick(rng, 1, 4, 20)
    new, past = pick(rng, tokens, tokens, 23), pick(rng, None, 0, 6, 70)
    by_heads = past is None and rng.integers(2)
    total = new + (past or 0)
    inputs: list[Array | None] = [floats(rng, batch, tokens, heads * size)]
    shape = (batch, heads, new, size) if by_heads else (batch, new, heads * size)
    inputs += [floats(rng, *shape), floats(rng, *shape)]
    inputs += [perhaps(rng, floats(rng, 3 * heads * size))]
    flags = rng.integers(0, 2, pick(rng, (batch, total), (batch, tokens, total)), np.int32)
    flags[..., 0] = 1
    inputs += [pick(rng, None, flags, rng.integers(1, total + 1, batch, np.int32))]
    inputs += [perhaps(rng, floats(rng, pick(rng, 1, batch), pick(rng, 1, heads), tokens, total))]
    inputs += [] if past is None else [floats(rng, batch, heads, past, size) for _ in range(2)]
    attributes = {"num_heads": heads, "unidirectional": pick(rng, 0, 1)}
    outputs = ["y"] if past is None else ["y", "keys", "values"]
    return Form("MultiHeadAttention", inputs, outputs, attributes)


def rotary_embedding(rng: Generator) -> Form:
    batch, heads, tokens, turned = pick(rng, 1, 2), 3, pick(rng, 1, 5), pick(rng, 0, 4, 12)
    x = floats(rng, *pick(rng, (batch, tokens, heads * 12), (batch, heads, tokens, 12)))
    tables = [floats(rng, 30, (turned or 12) // 2) for _ in range(2)]
    positions = rng.integers(0, 30, (batch, tokens))
    attributes = {"interleaved": pick(rng, 0, 1), "rotary_embedding_dim": turned}
    attributes["num_heads"] = heads
    if rng.integers(2):
        return Form("RotaryEmbedding", [x, *tables, positions], ["y"], attributes, "")
    attributes["num_heads"] = heads if turned else pick(rng, 0, heads)
    positions = pick(rng, positions, np.array([7]))
    return Form("RotaryEmbedding", [x, positions, *tables], ["y"], attributes)


def norm(rng: Generator) -> Form:
    x, weight = floats(rng, 2, 3, 20), floats(rng, 20)
    op = pick(rng, "Skip", "SkipSimplified", "Simplified") + "LayerNormalization"
    if not op.startswith("Skip"):
        return Form(op, [x, weight], ["y"], {"epsilon": 0.01}, "")
    skip = floats(rng, *pick(rng, (2, 3, 20), (1, 3, 20), (3, 20)))
    vectors = [perhaps(rng, floats(rng, 20)) for _ in range(1 if "Simplified" in op else 2)]
    return Form(op, [x, skip, weight, *vectors], ["y", "", "", "sum"], {"epsilon": 0.01})


MAKERS: list[Callable[[Generator], Form]] = [
    group_query_attention,
    multi_head_attention,
    group_query_attention,
    rotary_embedding,
    norm,
]


def model_of(form: Form, has_free_sizes: bool) -> onnx.ModelProto:
    names = ["" if x is None else f"x{i}" for i, x in enumerate(form.inputs)]
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            [None if has_free_sizes and axis < x.ndim - 1 else n for axis, n in enumerate(x.shape)],
        )
        for name, x in zip(names, form.inputs, strict=True)
        if x is not None
    ]
    outputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in form.outputs
        if name
    ]
    node = helper.make_node(form.op, names, form.outputs, domain=form.domain, **form.attributes)
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "form", inputs, outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fxq", default="fxq", help="the command to test")
    parser.add_argument("--cases", type=int, default=100)
    args = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(args.cases):
            rng = np.random.default_rng(seed)
            form = MAKERS[seed % len(MAKERS)](rng)
            model = model_of(form, pick(rng, False, True))
            given = [x for x in form.inputs if x is not None]
            feeds = {value.name: x for value, x in zip(model.graph.input, given, strict=True)}
            try:
                session = onnxruntime.InferenceSession(model.SerializeToString(), options)
                expected = session.run(None, feeds)
            except Exception:  # its errors share no narrower base class
                counts["that ONNX Runtime refuses"] += 1
                continue
            verdict, reason = judge(args.fxq, model, [given, expected], Path(scratch))
            counts[verdict] += 1
            if verdict != "pass":
                shapes = [None if x is None else x.shape for x in form.inputs]
                print(f"{verdict}: seed {seed}: {form.op} {form.attributes} {shapes}: {reason}")
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(counts["wrong"] + counts["crashed"] + counts["refused"] > 0 or not counts["pass"])


if __name__ == "__main__":
    sys.exit(main())
