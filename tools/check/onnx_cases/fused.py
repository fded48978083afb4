"""The operators that ONNX Runtime's optimizers write."""

from typing import Any

import numpy as np

from .case import Array, Case, between, family_of, flags, floats, perhaps, pick, several, whole
from .quantized import MICROSOFT, codes, scales


@family_of(2)
def fused_conv() -> Case:
    name, parameters = pick(
        [
            (pick(["Relu", "Sigmoid", "Tanh"]), []),
            ("LeakyRelu", [0.1]),
            ("Clip", [-0.5, 1.5]),
            ("HardSigmoid", [0.3, 0.4]),
        ]
    )
    settings: dict[str, Any] = {"activation": name, "pads": [1, 1, 1, 1]}
    settings |= {"activation_params": parameters} if parameters else {}
    image = several(2, 1, 6)
    inputs = [floats(2, 3, *image), floats(4, 3, 3, 3), floats(4), perhaps(floats(2, 4, *image))]
    return Case("FusedConv", inputs, settings, domain=MICROSOFT)


@family_of(2)
def fused_gemm() -> Case:
    name, parameters = pick(
        [
            (pick(["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]), []),
            (pick(["Elu", "LeakyRelu", "ThresholdedRelu"]), ["alpha"]),
            ("HardSigmoid", ["alpha", "beta"]),
            ("Selu", ["alpha", "gamma"]),
        ]
    )
    settings = flags("transA", "transB") | {"activation": name, "alpha": pick([1.0, 0.5])}
    settings |= {f"activation_{each}": pick([0.25, 0.75]) for each in parameters}
    inputs = [floats(3, 3), floats(3, 3), perhaps(floats(3))]
    # The two differ on NaN in ThresholdedRelu, as they do without the Gemm.
    return Case("FusedGemm", inputs, settings, domain=MICROSOFT, finite=name == "ThresholdedRelu")


@family_of(3)
def fused_matmul() -> Case:
    op, rank = pick(["FusedMatMul", "FusedMatMul", "TransposeMatMul"]), between(2, 4)
    settings = flags("transA", "transB") | {"alpha": pick([1.0, 0.5])}
    settings |= flags("transBatchA", "transBatchB") if op == "FusedMatMul" and rank > 2 else {}
    return Case(op, [floats(*[3] * rank), floats(*[3] * rank)], settings, domain=MICROSOFT)


@family_of(4)
def gelu_or_pool() -> Case:
    x, bias = floats(*several(between(0, 2), 1, 4), 5), floats(5)
    window = {"kernel_shape": [2, 3], "strides": several(2, 1, 2), "pads": several(4, 0, 1)}
    case = pick(
        [
            Case("Gelu", [x]),
            Case("BiasGelu", [x, bias]),
            Case("FastGelu", [x, perhaps(bias)]),
            Case("QuickGelu", [x], pick([{}, {"alpha": 1.0}, {"alpha": 0.5}])),
            Case("NhwcMaxPool", [codes(pick([np.uint8, np.int8]), 2, 5, 6, 3)], window),
        ]
    )
    case.domain = MICROSOFT
    return case


def key_mask(samples: int, queries: int, keys: int) -> Array | None:
    """Each form of `mask_index`. Every query sees a key."""
    ends = whole(1, keys, [samples], np.int32)
    shown = whole(0, 1, pick([[samples, keys], [samples, queries, keys]]), np.int32)
    shown[..., 0] = 1
    starts = whole(0, keys, [samples], np.int32) % ends
    return pick([None, ends, np.concatenate([ends, starts]), shown])


@family_of(6)
def self_attention() -> Case:
    samples, tokens, heads, size, earlier = several(5, 1, 4)
    width, past = heads * size, perhaps(floats(2, samples, heads, earlier, size))
    keys = tokens if past is None else earlier + tokens
    mask, outputs = key_mask(samples, tokens, keys), 1 if past is None else 2
    settings: dict[str, Any] = {"num_heads": heads} | pick([{}, {"scale": 0.3}])
    # A query that sees only padding has no meaningful result.
    settings |= {} if mask is not None and mask.ndim == 1 else flags("unidirectional")
    if between(0, 2) == 0:
        each = pick([[], [3 * width]])
        x, weight = codes(np.uint8, samples, tokens, 6), codes(np.int8, 6, 3 * width)
        inputs = [x, weight, floats(3 * width), np.asarray(scales() / 10), scales(*each), mask]
        inputs += [codes(np.uint8), codes(np.int8, *each), past]
        return Case("QAttention", inputs, settings, outputs, domain=MICROSOFT)
    widths = [width, width, width if past is not None else heads * between(1, 4)]
    settings |= {"qkv_hidden_sizes": widths} if widths[2] != width else {}
    bias = perhaps(floats(samples, heads, tokens, keys)) if past is None else None
    inputs = [floats(samples, tokens, 6), floats(6, sum(widths)), floats(sum(widths)), mask, past]
    # ONNX Runtime lets a later token's NaN through to the earlier ones.
    finite = bool(settings.get("unidirectional"))
    return Case("Attention", [*inputs, bias], settings, outputs, domain=MICROSOFT, finite=finite)


@family_of(3)
def embeddings() -> Case:
    shape = several(2, 1, 4)
    ids, segments = whole(0, 4, shape, np.int32), perhaps(whole(0, 1, shape, np.int32))
    shapes = [[5, 6], [4, 6], None if segments is None else [2, 6], [6], [6]]
    mask, settings = perhaps(whole(0, 1, shape, np.int32)), {"epsilon": 0.01}
    if between(0, 1):
        tables = [floats(*each) if each else None for each in shapes]
        positions = perhaps(whole(0, 3, [pick([1, shape[0]]), shape[1]], np.int32))
        inputs = [ids, segments, *tables, mask, positions]
        return Case("EmbedLayerNormalization", inputs, settings, between(2, 3), domain=MICROSOFT)
    inputs = [ids, segments, *[codes(np.uint8, *each) if each else None for each in shapes], mask]
    inputs += [scales() if each else None for each in shapes]
    inputs += [codes(np.uint8) if each else None for each in shapes]
    return Case("QEmbedLayerNormalization", inputs, settings, 2, domain=MICROSOFT)
