"""Products, windows, resampling, normalization, recurrent layers and quantization."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .draw import (
    Arguments,
    add,
    between,
    bools,
    flip,
    floats,
    operator_named,
    perhaps,
    pick,
    several,
    shape,
    size,
)

layer = partial(add, sums=True, atol=2e-5)


def sized(count: int, arguments: Any) -> Any:
    return lambda: arguments(*(size() for _ in range(count)))


def factors() -> dict[str, float]:
    return {"beta": pick([1, 1, 0, 0.5]), "alpha": pick([1, 1, -2.0])}


layer("mm", sized(3, lambda m, k, n: (floats(m, k), floats(k, n))))
layer("bmm", sized(4, lambda b, m, k, n: (floats(b, m, k), floats(b, k, n))))
layer("mv", sized(2, lambda m, k: (floats(m, k), floats(k))))
layer("dot", sized(1, lambda k: (floats(k), floats(k))))
layer("outer", sized(2, lambda m, n: (floats(m), floats(n))))
layer(
    "matmul",
    sized(3, lambda b, k, n: (floats(*shape(0, 2), k), floats(*pick([[k], [k, n], [b, k, n]])))),
)
layer("linear", sized(2, lambda k, n: (floats(*shape(), k), floats(n, k), perhaps(floats(n)))))
layer("addmm", sized(3, lambda m, k, n: (floats(n), floats(m, k), floats(k, n), factors())))
layer("addmv", sized(2, lambda m, k: (floats(m), floats(m, k), floats(k), factors())))
layer(
    "baddbmm",
    sized(4, lambda b, m, k, n: (floats(m, n), floats(b, m, k), floats(b, k, n), factors())),
)
layer(
    "bilinear",
    sized(4, lambda b, i, j, o: (floats(b, i), floats(b, j), floats(o, i, j), perhaps(floats(o)))),
)


def einsum() -> Arguments:
    equation = pick(["ij,jk->ik", "bij,bkj->bki", "ii->i", "ij->", "i,j->ji", "ij,jk,kb->ib"])
    lengths = {letter: size() for letter in "bijk"}
    terms = equation.partition("->")[0].split(",")
    return equation, [floats(*(lengths[letter] for letter in term)) for term in terms]


def heads() -> list[Tensor]:
    batch, queries, keys, depth = size(), size(), max(size(), 1), between(1, 9)
    return [floats(batch, 2, tokens, depth) for tokens in (queries, keys, keys)]


def attention() -> Arguments:
    q, k, v = heads()
    seen = bools(q.shape[2], k.shape[2])
    mask = pick([None, seen, torch.where(seen, floats(*seen.shape), -math.inf)])
    return q, k, v, mask, 0.0, mask is None and flip(), {"scale": perhaps(0.3)}


layer("einsum", einsum)
# On infinite scores, and on NaN that a mask hides, PyTorch's own kernels disagree.
FINITE = (0.0, 1.0, -3.0)
layer("scaled_dot_product_attention", attention, odd_values=FINITE)
layer("scaled_dot_product_attention", heads, odd_values=(math.nan, *FINITE), more_nan=True)
layer(
    "_scaled_dot_product_flash_attention_for_cpu",
    lambda: (*(floats(2, 2, 5, 4) for _ in range(3)), 0.0, flip()),
    results=1,
    odd_values=FINITE,
)


def image(spatial: int, channels: int = 0) -> Tensor:
    batch = pick([0, 1, 1, 1, 2, 2, 3])
    sides = several(spatial, 1, (40, 13, 7)[spatial - 1])
    return floats(batch, channels or pick([1, 2, 5]), *sides)


def convolution(spatial: int, form: str) -> Arguments:
    groups, inputs, outputs = pick([1, 1, 2, 3]), pick([1, 2, 8]), pick([1, 3, 8])
    transposed = form == "transposed" or (form.endswith("general") and flip())
    filters = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    tensors = (
        image(spatial, groups * inputs),
        floats(*filters, *several(spatial, 1, 3)),
        perhaps(floats(groups * outputs)),
    )
    stride, dilation = several(spatial, 1, pick([1, 3])), several(spatial, 1, pick([1, 2]))
    padding, extra = several(spatial, 0, 2), [between(0, n - 1) * transposed for n in stride]
    general = (stride, padding, dilation, transposed, extra, groups)
    return tensors + {
        "plain": (stride, pick([padding, padding, "same", "valid"]), dilation, groups),
        "transposed": (stride, padding, extra, groups, dilation),
        "general": general,
        "tuned general": (*general, False, False, True, True),
    }[form]  # fmt: skip


def window(spatial: int) -> Arguments:
    kernel = several(spatial, 1, 4)
    stride = pick([[], several(spatial, 1, 3)])
    return image(spatial), kernel, stride, [between(0, n // 2) for n in kernel]


def max_pool(spatial: int) -> Arguments:
    return *window(spatial), several(spatial, 1, 2), flip()


def avg_pool(spatial: int) -> Arguments:
    return *window(spatial), flip(), flip(), *[pick([None, None, 3])] * (spatial > 1)


def adaptive(spatial: int) -> Arguments:
    return image(spatial), several(spatial, 1, 9)


def resampling(spatial: int, *flags: Any) -> Arguments:
    """The arguments of a `vec` overload. Long sides take other kernels in PyTorch."""
    x = image(spatial)
    if spatial == 2 and flip():
        x = x.contiguous(memory_format=torch.channels_last)
    scales = [0.3, 0.5, 0.6, 1 / 3, 1.0, 1.05, 1.1, 1.5, 1.7, 2.0, 2.03, 3.0, 11.3]
    if flip():
        return x, None, *flags, [pick(scales) for _ in range(spatial)]
    return x, several(spatial, 1, (200, 90, 12)[spatial - 1]), *flags, None


def smooth(spatial: int) -> Arguments:
    return resampling(spatial, flip())


# Whether padding meets a filter that is not finite depends on the kernel.
convolving = partial(layer, spoils=1)
transposing = partial(convolving, more_nan=True, may_refuse="the padding leaves no result")
FRACTIONAL = "too complex a way"  # of a free size
for n, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    convolving(f"conv{n}d", partial(convolution, n, "plain"))
    transposing(f"conv_transpose{n}d", partial(convolution, n, "transposed"))
    transposing("convolution", partial(convolution, n, "general"))
    add(f"max_pool{n}d max_pool{n}d_with_indices", partial(max_pool, n))
    layer(f"avg_pool{n}d", partial(avg_pool, n), may_refuse="divisor_override")
    layer(f"adaptive_avg_pool{n}d" + f" _adaptive_avg_pool{n}d" * (n > 1), partial(adaptive, n))
    add(f"adaptive_max_pool{n}d", partial(adaptive, n), results=1)
    add(
        f"upsample_nearest{n}d _upsample_nearest_exact{n}d",
        partial(resampling, n),
        may_refuse=FRACTIONAL,
    )
    layer(f"upsample_{linear}{n}d", partial(smooth, n), may_refuse=FRACTIONAL)
transposing("_convolution", partial(convolution, 2, "tuned general"))
layer("upsample_bicubic2d", partial(smooth, 2), may_refuse=FRACTIONAL)
layer(
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa",
    partial(resampling, 2, False),
    may_refuse=FRACTIONAL,
)


def sampling(spatial: int) -> Arguments:
    x = image(spatial)
    grid = floats(len(x), *several(spatial, 1, 4), spatial) / 2
    return grid, x, between(0, 4 - spatial), between(0, 2), flip()


def patches() -> list[list[int]]:
    return [several(2, 1, 3), several(2, 1, 2), several(2, 0, 2), several(2, 1, 3)]


def columns() -> Arguments:
    x, settings = floats(between(1, 2), 2, *several(2, 5, 9)), patches()
    return torch.ops.aten.im2col(x, *settings), list(x.shape[2:]), *settings


# PyTorch converts an infinite coordinate to an integer, which is undefined.
# At a border, it also reads pixels whose weight is zero, so only the grid gets NaN.
sampler = partial(
    layer,
    using=lambda name, grid, x, *rest: operator_named(name)(x, grid, *rest),
    odd_values=(math.nan, *FINITE),
    spoils=1,
    more_nan=True,
)
sampler("grid_sampler grid_sampler_2d", partial(sampling, 2))
sampler("grid_sampler_3d", partial(sampling, 3))
add("im2col", lambda: (image(2), *patches()))
layer("col2im", columns)


def rows(count: int) -> Arguments:
    inner = shape(1, 2)
    return floats(size(), *inner), inner, *(perhaps(floats(*inner)) for _ in range(count)), 1e-5


def channels() -> Arguments:
    return image(between(1, 3), 6), perhaps(floats(6)), perhaps(floats(6))


def running() -> Arguments:
    return *channels(), floats(6), floats(6).abs() + 0.1


def native_groups() -> Arguments:
    x, weight, bias = channels()
    return x, weight, bias, len(x), 6, math.prod(x.shape[2:]), pick([1, 2, 6]), 1e-5


def groups() -> Arguments:
    x, weight, bias = channels()
    return x, pick([1, 2, 6]), weight, bias


def statistics() -> Arguments:
    return pick([(*running(), False), (*channels(), None, None, True)])


norm = partial(add, sums=True, atol=2e-4, results=1)
norm("layer_norm native_layer_norm", partial(rows, 2))
norm("rms_norm _fused_rms_norm", partial(rows, 1))
norm("group_norm", groups)
norm("native_group_norm", native_groups)
norm("batch_norm instance_norm", lambda: (*statistics(), 0.1, 1e-5, False))
norm("native_batch_norm", lambda: (*statistics(), 0.1, 1e-5))
norm(
    "_native_batch_norm_legit _native_batch_norm_legit_functional",
    lambda: (*running(), False, 0.1, 1e-5),
)
norm("_native_batch_norm_legit_no_training _batch_norm_no_update", lambda: (*running(), 0.1, 1e-5))


def gate_weights(gates: int, inputs: int, hidden: int, has_bias: bool) -> list[Tensor]:
    sizes = [[inputs], [hidden], [], []][: 4 if has_bias else 2]
    return [floats(gates * hidden, *rest) / 4 for rest in sizes]


def state(gates: int, *sizes: int) -> Any:
    return [floats(*sizes), floats(*sizes)] if gates == 4 else floats(*sizes)


def cell(gates: int) -> Arguments:
    batch, inputs, hidden = size(), between(1, 9), between(1, 9)
    weights = gate_weights(gates, inputs, hidden, flip())
    return floats(batch, inputs), state(gates, batch, hidden), *weights


def network(gates: int) -> Arguments:
    steps, batch, inputs, hidden = several(4, 1, 5)
    layers, ways, has_bias, batch_first = between(1, 2), between(1, 2), flip(), flip()
    weights = [
        weight
        for index in range(layers * ways)
        for weight in gate_weights(
            gates, inputs if index < ways else ways * hidden, hidden, has_bias
        )
    ]
    x = floats(*((batch, steps) if batch_first else (steps, batch)), inputs)
    start = state(gates, layers * ways, batch, hidden)
    return x, start, weights, has_bias, layers, 0.0, False, ways == 2, batch_first


for name, gates in (("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)):
    layer(f"{name}_cell", partial(cell, gates))
    layer(f"{name}.input", partial(network, gates))

S8 = (-128, 127, torch.int8)
# A run that must give NaN a code fails, by design.
quantizing = partial(add, odd_values=(0.0, 1.0, -1.0, 0.5, 2.5, 1e3, -1e3))


def codes(*sizes: int) -> Tensor:
    return torch.randint(-128, 128, sizes, dtype=torch.int8)


def coded(name: str, x: Tensor, sizes: list[int], *rest: Any) -> Any:
    """Scales and zero points of those sizes are constants."""
    count = math.prod(sizes)
    scales = (torch.arange(count).view(sizes) + 1) / 16
    zeros = torch.arange(count, dtype=torch.int32).view(sizes) % 3
    return operator_named(name)(x, scales, zeros, *rest)


quantizing("quantize_per_tensor", lambda: (floats(*shape()), pick([0.1, 0.5]), 3, *S8))
quantizing("dequantize_per_tensor", lambda: (codes(*shape()), 0.1, between(-5, 5), *S8))
quantizing("quantize_per_channel", lambda: (floats(size(), 3), [3], 1, *S8), coded)
quantizing("dequantize_per_channel", lambda: (codes(3, size()), [3], 0, *S8), coded)
quantizing("quantize_per_token", lambda: (floats(3, size()), [3, 1], *S8), coded)
quantizing("dequantize_per_token", lambda: (codes(3, size()), [3, 1], *S8, torch.float32), coded)
quantizing("quantize_per_channel_group", lambda: (floats(3, 8), [3, 2], *S8, 4), coded)
quantizing(
    "dequantize_per_channel_group", lambda: (codes(3, 8), [3, 2], *S8, 4, torch.float32), coded
)
quantizing(
    "fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask",
    lambda: (floats(*shape()), pick([0.1, 0.5]), 3, 0, 15),
    results=1,
)
quantizing(
    "fake_quant_per_channel fake_quantize_per_channel_affine"
    " fake_quantize_per_channel_affine_cachemask",
    lambda: (floats(size(), 3), [3], 1, -8, 7),
    coded,
    results=1,
)
quantizing(
    "choose_qparams choose_qparams_symmetric",
    lambda: (floats(*shape(1)), -128, 127, 1e-7, torch.int8),
)
quantizing(
    "choose_qparams_per_token choose_qparams_per_token_asymmetric",
    lambda: (floats(*shape(2)), torch.int8),
    # PyTorch records other types than it computes.
    lambda name, *args: [result.double() for result in operator_named(name)(*args)],
)
