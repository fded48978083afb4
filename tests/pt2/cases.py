"""The programs that make_archives.py exports. Most return one result for each thing they try."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed
from torch import Tensor, nn, randn
from torch.nn import functional as F


@dataclass
class Case:
    module: nn.Module
    calls: list[tuple[Tensor, ...]]  # the first is the example
    free: list[list[int]] | None = None  # the free axes of each input
    shapes: Any = None  # or else dynamic_shapes in full
    decomposes: bool = True


class Program(nn.Module):
    """A function of (module, x, y), with submodules and parameters by keyword."""

    def __init__(self, function: Callable[..., Any], **members: Any) -> None:
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)
        for name, buffer in self.named_buffers():
            if "running" in name:
                buffer.uniform_(0.5, 2)
        for weight in self.parameters():
            if (weight == 0).all() or (weight == 1).all():
                weight.data.normal_()
        self.eval()

    def forward(self, x: Tensor, y: Tensor) -> Any:
        return self.function(self, x, y)


def pairs(*shapes: tuple[int, ...]) -> list[tuple[Tensor, ...]]:
    return [(randn(shape), randn(shape)) for shape in shapes]


def elementwise() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        p, unit, i, j = x.abs() + 0.1, x.tanh(), (x * 9).long(), (y * 4).int().abs() + 1
        a, b, odd = x > 0, y > 0, torch.where(x > 1, math.nan, x / (y > 0))
        anywhere = "abs neg relu sigmoid tanh erf erfc exp exp2 expm1 sin cos tan atan sinh cosh"
        anywhere += " asinh sign square frac floor ceil round trunc reciprocal"
        activations = "silu hardswish mish relu6 hardsigmoid hardtanh leaky_relu elu celu selu gelu"
        activations += " softplus logsigmoid hardshrink softshrink softsign tanhshrink glu"
        return (
            [getattr(torch, name)(x * 2) for name in anywhere.split()],
            [getattr(F, name)(x * 4) for name in activations.split()],
            (p.log(), p.log1p(), p.log2(), p.log10(), p.sqrt(), p.rsqrt(), (p + 1).acosh()),
            (unit.asin(), unit.acos(), (unit / 2).atanh(), x.round(decimals=1)),
            (F.elu(x, 0.3), F.celu(x, 2), F.leaky_relu(x, 0.2), F.softplus(x, 3, 1)),
            (F.gelu(x, approximate="tanh"), F.threshold(x, 0.1, 7), F.hardtanh(x, -0.2, 0.4)),
            (x.add(y, alpha=3), x.sub(2, alpha=0.5), 1 - x, x / y, 2 / x, p**y, 2**x, x**3),
            (x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x.atan2(y), x.hypot(y)),
            (
                i // j,
                i % j,
                i.fmod(j),
                i.div(j, rounding_mode="trunc"),
                i / j,
                i * 0.5,
                i + j,
                i**2,
            ),
            (i & 6, i | j, i ^ j, ~i, i << 2, i >> 1, i.floor(), i.clamp(-2, 3), i + (2**60 + 1)),
            (a & b, a | b, a ^ b, ~a, a + b, a * b, a == b, x.logical_and(i), x.logical_xor(i)),
            (x == y, x != 0, x < y, x <= 0.5, i > 0.5, i >= j, x.double() > 0.1, i.sqrt().isnan()),
            (x.max(y), x.min(y), x.clamp(min=y), x.clamp_max(0.2), x.clamp(-0.5, 0.5)),
            (x.addcmul(y, p, value=2), x.addcdiv(y, p), x.lerp(y, 0.3), x * y.double().sum()),
            (
                x.where(a, y),
                torch.where(a, 1, 0.5),
                x.masked_fill(b, -math.inf),
                i.masked_fill(a, 3),
            ),
            (odd.isnan(), odd.isinf(), odd.isfinite(), odd.nan_to_num(), odd.nan_to_num(1, 2, 3)),
            (x.half(), x.half().float(), i.to(torch.uint8), x.bool(), x.type_as(i)),
        )

    return Case(Program(run), pairs((3, 4)))


def reductions() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        a, i = x > 0.5, (x * 3).int()
        return (
            (
                x.sum(),
                x.sum((0, 2)),
                a.sum(1),
                i.sum(-1, keepdim=True),
                x.sum(1, dtype=torch.double),
            ),
            (x.mean(), x.mean(-1), x.prod(1), x.amax((1, 2)), x.amin(0, True), x.max(), x.min()),
            (
                *x.max(1),
                *x.min(-1, True),
                x.argmax(),
                x.argmin(1),
                x.argmax(2, True),
                x.sum().sum(0),
            ),
            (
                a.any(),
                a.all(1),
                a.any((0, 1), True),
                x.all(-1),
                x.cumsum(1),
                a.cumsum(2),
                x.cumprod(0),
            ),
            (
                x.var(),
                x.var(1, False),
                x.std((0, 2), correction=2),
                *torch.var_mean(x, 1, keepdim=True),
            ),
            (x.norm(), x.norm(1, 1), x.norm(3, (1, 2), True), x.norm(math.inf, 0), F.normalize(x)),
            (F.cosine_similarity(x, y[:1], 2), x.logsumexp(1), x.softmax(1), x.log_softmax(-1)),
            (*x.topk(2), *x.topk(1, 1, False), *x.sort(1, True), x.argsort()),
        )

    return Case(Program(run), pairs((2, 3, 4), (3, 5, 4)), [[0, 1]] * 2)


def shapes() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        n, m = x.shape[:2]
        image = x.reshape(n, 4, m, 1)
        return (
            (
                x.view(-1, 2),
                x.flatten(1),
                x.unflatten(2, (2, 2)),
                x[:, None].squeeze(1),
                x.view_as(y),
            ),
            (x.permute(2, 0, -2), x.transpose(0, -1), x[0].t(), x[0].T, x.mT, x.movedim(0, 2)),
            (x[:, :1].expand(-1, 5, -1), x[0, 0].expand_as(y), x[:, 1:], x[..., ::3], x[-1, -2:]),
            (x[:, : m // 2], x[:, -(m - 1) :], x.narrow(2, -3, 2), x[..., 9:], x[:, m - 1]),
            (*x.chunk(3, 2), *x.split([1, 3], -1), *x.split([1, m - 1], 1), *x.unbind(2)),
            (
                x.unfold(2, 2, 1),
                x.unfold(1, 2, 2),
                x[0, :3].diagonal(1),
                x.as_strided((2, 3), (1, 2), 1),
            ),
            (torch.cat([x, y.long(), torch.empty(0)], 1), torch.stack([x, y], -1), x.diff(dim=1)),
            (x.repeat(2, 1, 2, 3), x.tile((2,)), x.repeat_interleave(2, 1), x.repeat_interleave(2)),
            (x.roll((1, -5), (1, 2)), x.roll(3), x.flip((0, 2)), x.tril(), x.triu(1)),
            (F.pad(x, (1, -1, 0, 2), value=0.3), F.pad(x, (2, 1), "reflect")),
            (
                F.pad(x, (1, 2), "replicate"),
                F.pad(x, (1, 2), "circular"),
                F.channel_shuffle(image, 2),
            ),
            (F.pixel_shuffle(image, 2), F.pixel_unshuffle(x.repeat(1, 2, 1), 2)),
            (
                torch.arange(m),
                torch.arange(1, 2 * m, 2),
                torch.arange(0.5, 2, 0.25),
                torch.eye(m, 3),
            ),
            (torch.linspace(-1, 1, 5), torch.zeros(n, 2), x.new_ones(m), torch.full_like(x, 2.5)),
            (
                torch.full((2,), m),
                torch.tensor([1.5, 2]) * x[0, 0, :2],
                x / math.sqrt(4) * m,
                x * (1 / m),
            ),
            (
                *torch.meshgrid(x[0, 0], y[0, :, 0], indexing="xy"),
                *torch.broadcast_tensors(x[0], y),
            ),
            (n * m, None, x, x, torch.sym_int((m - 8) / 2), x * m**0.5),
        )

    return Case(Program(run), pairs((2, 5, 4), (3, 6, 4)), [[0, 1]] * 2)


def indexing() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        i, j = y[0, :2, 0].gt(0).long() * 2, torch.tensor([[0], [-1]])
        order, rows = y.argsort(1), torch.tensor([2, 0])
        return (
            (m.table(order), x.index_select(1, i), x.gather(1, order[:, :2]), F.one_hot(order, 4)),
            (x.take_along_dim(order[:1], 1), x[:, i], x[j, i], x[:, j, i], x[j, :, i], x[..., j]),
            (x.index_put((j, rows), y[0, 0]), x.index_put((j, i), y[0, 0], accumulate=True)),
            (x.index_copy(1, rows, y[:, :2]), x.index_add(2, i, y[..., :2], alpha=2)),
            (x.index_fill(1, i, 5), x.scatter(1, order[:, :2], y), x.scatter(1, order[:, :1], 7)),
            (x.scatter_add(1, order // 2, y), x.scatter_reduce(1, order // 2, y, "amax")),
            (x.slice_scatter(y[..., :2], 2, 1, None, 2), x.select_scatter(y[:, 0], 1, -1)),
        )

    return Case(Program(run, table=nn.Embedding(3, 2)), pairs((2, 3, 4)))


def writes() -> Case:
    def through_views(x: Tensor, y: Tensor) -> Any:
        a = x + 1
        row, flat, turned, before = a[0], a.view(-1), a.transpose(1, 2), a * 1
        a[:, 1] = y[:, 0]
        turned[..., 1:].mul_(2)
        a[..., 1::2] += row[:, :2].clone()
        flat[3] = 9
        left, right = a.chunk(2, 2)
        right.sigmoid_()
        a.unbind(2)[0].zero_()
        a.permute(2, 0, 1).unsqueeze(0)[0, 1, -1].fill_(4)
        return a, row, flat, turned, left, before

    def views_or_copies(x: Tensor) -> Any:
        a = x + 1
        same = [a.reshape(-1), a.contiguous(), a.to(torch.float32), F.dropout(a, 0.5, False)]
        same += [a.detach(), a[..., 1:].flatten(0, 1)]
        copies = (
            a.mT.reshape(-1),
            a.mT.contiguous(),
            a.double(),
            a.to(a.dtype, copy=True),
            a.clone(),
        )
        for index, tensor in enumerate([*same, *copies]):
            tensor.add_(2**index)
        return a, same, copies

    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        b, flags, grown = x * 2, x > 0, x + 3
        windows, spread = b.unfold(2, 2, 2), b[:1].expand(3, -1, -1)
        wide = torch.broadcast_tensors(y, b)[1]
        b[y > 0] = -1
        b[:, torch.tensor([1, 0])] = y[:, :2]
        b[..., y[0, 0] > 0] = 5
        b.masked_fill_(y < -1, 3).clamp_(-2, 4).add_(y.double())
        flags &= y > 0
        grown.unsqueeze_(0).transpose_(1, 2).relu_()
        results = through_views(x, y), views_or_copies(x), b, windows * 1, spread * 1, flags, grown
        return results, wide * 1, x.relu_() + y

    return Case(Program(run), pairs((2, 3, 4)))


def free_writes() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        z = x + 1
        turned = z.transpose(0, 1)
        z[:, 1:-1] = y[:, 2:]
        z[-1, ::2] *= 3
        return turned + 1

    return Case(Program(run), pairs((2, 5, 4), (3, 8, 4)), [[0, 1]] * 2)


def windows() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        line, cube, resize = x[:, :, 0], torch.stack([x, y], 2), F.interpolate
        return (
            (m.conv(x), m.conv(x[0]), m.same(x), m.line(line), m.cube(cube), m.up(x), m.mirror(x)),
            (F.max_pool2d(x, 3, 2, 1, ceil_mode=True), *F.max_pool2d(x, 2, return_indices=True)),
            (F.max_pool1d(line, 2, 1, dilation=2), F.max_pool3d(cube, 2), F.avg_pool1d(line, 2)),
            (F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x[0], 3, 2, 1, count_include_pad=False)),
            (F.avg_pool2d(x, 2, divisor_override=3), F.adaptive_avg_pool2d(x, 1)),
            (F.adaptive_avg_pool2d(x, (3, 2)), F.adaptive_avg_pool2d(x, (4, 9))),
            (F.adaptive_max_pool2d(x, (2, 3)), F.adaptive_avg_pool1d(line, 3)),
            (resize(x, scale_factor=2), resize(x, (4, 9)), resize(x, (4, 9), mode="nearest-exact")),
            (resize(x, scale_factor=1.5, mode="bilinear"), resize(line, 3, mode="linear")),
            (resize(x, (4, 9), mode="bilinear", align_corners=True), resize(x, 4, mode="bicubic")),
            (resize(x, 3, mode="bilinear", antialias=True), resize(cube, 3, mode="trilinear")),
            F.grid_sample(x, y[..., :2], padding_mode="border", align_corners=False),
            F.unfold(x, (2, 3), (1, 2), 1, 3),
        )

    layers = {
        "conv": nn.Conv2d(2, 4, 3, 2, (1, 2), groups=2),
        "same": nn.Conv2d(2, 1, (2, 4), padding="same", dilation=(3, 1), bias=False),
        "mirror": nn.Conv2d(2, 1, 3, padding=1, padding_mode="reflect"),
        "line": nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 3)),
        "cube": nn.Conv3d(2, 1, 2),
        "up": nn.ConvTranspose2d(2, 2, 3, 2, 1, 1, groups=2),
    }
    return Case(Program(run, **layers), pairs((1, 2, 6, 7)))


def free_image() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        z = F.max_pool2d(m.conv(x), 2, ceil_mode=True)
        return (
            (z.flatten(1), F.adaptive_avg_pool2d(z, 1), F.interpolate(z, scale_factor=1.5)),
            F.interpolate(z, y.shape[2:], mode="bilinear") + y,
        )

    program = Program(run, conv=nn.Conv2d(2, 2, 3, 2, 1))
    return Case(program, pairs((2, 2, 10, 12), (1, 2, 7, 9)), [[0, 2, 3]] * 2)


def derived_sizes() -> Case:
    half = torch.export.Dim("half", max=64)
    calls = [(randn(2 * n), randn(n + 1)) for n in (3, 5)]
    program = Program(lambda _, x, y: x.view(-1, 2) * y[1:, None])
    return Case(program, list(calls), shapes=[{0: 2 * half}, {0: half + 1}])


def layers() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        attend, heads = F.scaled_dot_product_attention, x.unflatten(2, (2, 2)).transpose(1, 2)
        scores, planes = x @ y.mT, x.mT
        return (
            (
                m.linear(x),
                m.linear(x[0, 0]),
                x @ m.linear.weight.T,
                scores,
                x @ y[0, 0],
                x[0, 0] @ planes,
            ),
            (
                x[0, 0].dot(y[0, 0]),
                x[0, 0].outer(y[0, 0]),
                scores.baddbmm(x, y.mT, beta=2, alpha=3),
            ),
            (torch.einsum("bik,bjk->bji", x, y), torch.einsum("...i,oi", x, m.linear.weight)),
            (m.norm(x), m.rms(x), m.wide(x.unflatten(2, (2, 2))), m.batch(planes), m.bare(planes)),
            (m.group(planes), m.instance(planes), m.prelu(planes)),
            F.batch_norm(planes, None, None, training=True),
            (attend(x, y, y), attend(x[0], y[0], x[0], is_causal=True, scale=0.3)),
            (attend(x, y, x, scores > 1), attend(heads, heads, heads, scores[0])),
            attend(heads.repeat(1, 2, 1, 1), heads, heads * 2, enable_gqa=True),
            m.attention(x, y, y),
        )

    members = {
        "linear": nn.Linear(4, 3),
        "norm": nn.LayerNorm(4),
        "wide": nn.LayerNorm((2, 2)),
        "rms": nn.RMSNorm(4),
        "batch": nn.BatchNorm1d(4),
        "bare": nn.BatchNorm1d(4, affine=False),
        "group": nn.GroupNorm(2, 4),
        "instance": nn.InstanceNorm1d(4, affine=True),
        "prelu": nn.PReLU(4),
        "attention": nn.MultiheadAttention(4, 2, batch_first=True),
    }
    return Case(Program(run, **members), pairs((2, 3, 4), (3, 5, 4)), [[0, 1]] * 2)


def encoder() -> Case:
    layer = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
    program = Program(lambda m, x, y: m.layer(x, src_key_padding_mask=y[..., 0] > 1), layer=layer)
    return Case(program, pairs((2, 3, 4), (3, 5, 4)), [[0, 1]] * 2)


def recurrent() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        state = y[0, :, :2]
        return m.lstm(x), m.gru(x, state[None]), m.rnn(x), m.cell(x[0], (state, -state))

    members = {
        "lstm": nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True),
        "gru": nn.GRU(3, 2),
        "rnn": nn.RNN(3, 2, nonlinearity="relu", bias=False),
        "cell": nn.LSTMCell(3, 2),
    }
    return Case(Program(run, **members), pairs((3, 2, 3)))


def weights() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        return (
            (m.head(m.body[0](x)), m.body[:2](y), x * m.turned, x + m.part, x + m.spread),
            (x * m.plain, x * m.kept, x + m.small, x + m.brain, x.where(m.flags, y), m.empty.sum()),
        )

    storage = randn(6, 8)
    body, head = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Tanh()), nn.Linear(4, 4)
    head.weight = body[0].weight
    members = {
        "turned": storage[:4, :3].T,
        "part": storage[1::2, 3:7],
        "spread": randn(4).expand(3, 4),
        "small": randn(4).half(),
        "brain": randn(4).bfloat16(),
        "empty": randn(0, 2),
    }
    parameters = {name: nn.Parameter(value) for name, value in members.items()}
    program = Program(run, body=body, head=head, plain=randn(4), **parameters)
    program.register_buffer("kept", randn(3, 1), persistent=False)
    program.register_buffer("flags", randn(4) > 0)
    return Case(program, pairs((3, 4)))


def precisions() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        return m.small(x).softmax(1), m.large(y).softmax(1)

    program = Program(run, small=nn.Linear(4, 3).half(), large=nn.Linear(4, 3).double())
    return Case(program, [(randn(2, 4).half(), randn(2, 4).double())])


def subgraphs() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        with torch.no_grad():
            z = m.linear(x).sin()
            with torch.autocast("cpu", enabled=False):
                w = z * 2
        picked = torch.cond(x.sum() > 0, lambda a, b: a + b, lambda a, b: a * b, (z, y))
        return w, picked, torch.cond(x.sum() > 0, lambda a: a[:1] + 1, lambda a: -a, (y,))

    calls = [(sign * randn(2, 4).abs(), randn(2, 4)) for sign in (1, -1)]
    return Case(Program(run, linear=nn.Linear(4, 4)), list(calls))


def data_dependent() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        count, kept, z = (y > 0).sum().item(), x[y > 0], x.clone()
        z[y > 0] = kept * 2
        return (
            (kept.view(-1, 1) + y[0], z, x[:, y[0] > 0], (y > 0).nonzero(), *torch.where(x > 0)),
            (x.masked_select(y[0] > 0), x * y.max().item(), x + count, torch.ones(count + 1)),
            x.flatten()[1:count],
        )

    return Case(Program(run), pairs((3, 4), (3, 4)))


def quantized() -> Case:
    ops, s8 = torch.ops.quantized_decomposed, (-128, 127, torch.int8)

    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        codes = ops.quantize_per_tensor(x, 0.02, 3, *s8)
        weight = ops.dequantize_per_channel(m.codes, m.scales, None, 0, *s8)
        z = F.linear(ops.dequantize_per_tensor(codes, 0.02, 3, *s8), weight, m.bias)
        z = ops.quantize_per_tensor(z, 0.05, 120, 0, 255, torch.uint8)
        chosen = ops.choose_qparams.tensor(y, -128, 127, 1e-7, torch.int8)
        by_token = ops.choose_qparams_per_token_asymmetric(y, torch.int8)
        tokens = ops.quantize_per_token(y, *by_token, *s8)
        groups = m.scales.repeat(2).view(3, 2)
        return (
            (codes, ops.dequantize_per_tensor(z, 0.05, 120, 0, 255, torch.uint8), chosen, by_token),
            ops.dequantize_per_tensor.tensor(
                ops.quantize_per_tensor.tensor(y, *chosen, *s8), *chosen, *s8
            ),
            (tokens, ops.dequantize_per_token(tokens, *by_token, *s8, torch.float32)),
            ops.quantize_per_channel(x.T, m.scales[:2], torch.tensor([1, -2]), 1, *s8),
            ops.dequantize_per_channel_group(m.codes, groups, None, *s8, 2, torch.float32),
            torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 15),
        )

    codes = torch.randint(-127, 127, (3, 4), dtype=torch.int8)
    program = Program(run, codes=codes, scales=torch.rand(3) / 50, bias=randn(3))
    return Case(program, pairs((2, 4)))


def compounds() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        edges, wide = torch.tensor([-1.0, 0, 1]), x.flatten(0, 1).repeat(5, 1)
        never = torch.full_like(x, -math.inf)
        z = x.clone()
        z.tensor_split([1, -1], -1)[1].mul_(2)
        return (
            (x.sigmoid().logit(), x.logit(0.1), x.round().sinc(), y.sinc()),
            (x.deg2rad(), x.rad2deg(), x.logaddexp(y * 50), never.logaddexp(never)),
            (torch.linalg.norm(x), torch.linalg.norm(x, dim=-1, keepdim=True)),
            (torch.linalg.norm(x, 1, 1), torch.linalg.norm(x, "fro", (0, 2))),
            (x.round().count_nonzero(), x.round().count_nonzero((0, 2)), x.aminmax(dim=1)),
            (F.pairwise_distance(x, y), F.pairwise_distance(x, y[0], 1, 0.5, True)),
            (torch.cdist(x, y[0]), torch.cdist(x, y, 1), torch.cdist(wide, y + 9)),
            (
                x.tensor_split([3, 1, 9], -1),
                z,
                torch._weight_norm_interface(x, y[:, :1, :1].abs(), 0)[0],
            ),
            (torch.hstack([x, y]), torch.hstack([x[0, 0], y.sum()]), torch.vstack([x[0], y[0, 0]])),
            (x.masked_scatter(y[0] > 0, y), x.masked_scatter(y > 99, y[:0])),
            (torch.bucketize(x.round(), edges), torch.bucketize(x.long(), edges, right=True)),
            torch.bucketize(x.log(), edges, out_int32=True),
            m.pair(x, y),
            (F.pad(x, (-1, 2), "circular"), F.pad(x, (1, -1, -1, 1), "circular")),
            F.fold(x.reshape(1, 4, 6), (3, 4), 2),
            F.fold(y.reshape(4, 6), (3, 5), (2, 1), dilation=(2, 1), padding=(1, 0), stride=(2, 2)),
        )

    module = Program(run, pair=nn.Bilinear(4, 4, 2))
    return Case(module, pairs((2, 3, 4)))


def guarded() -> Case:
    """The rows of x are from 3 to 6, its width is even and y is 2 * n + 1 long."""

    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        assert x.shape[1] % 2 == 0 and x.shape[1] * 0.7 < y.shape[0] + 20
        assert x.shape[1] != 10
        return m.head(x.view(x.shape[0], -1, 2).amax(1)), y[1:].view(-1, 2)

    rows, n = torch.export.Dim("rows", min=3, max=6), torch.export.Dim("n", min=50, max=51)
    calls = [(randn(4, 8), randn(101)), (randn(6, 12), randn(103)), (randn(3, 6), randn(101))]
    shapes = [{0: rows, 1: torch.export.Dim.AUTO}, {0: 2 * n + 1}]
    return Case(Program(run, head=nn.Linear(2, 3)), calls, shapes=shapes)


def squeezed() -> Case:
    """With one row, PyTorch's softmax is over the columns of y, while x keeps its values."""

    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        features = x.squeeze().relu()
        gated = features.view(x.shape[0], 4).softmax(0)
        return m.head(features).softmax(-1), gated, (y.squeeze(0) * 2).softmax(0)

    calls = [(randn(3, 4, 1, 1), randn(5, 4)), (randn(2, 4, 1, 1), randn(2, 4))]
    return Case(Program(run, head=nn.Linear(4, 3)), calls, [[0], [0]])


def asserted() -> Case:
    def checked_root(x: Tensor) -> Tensor:
        torch._assert_async(x[1] != 7, "seven has no root here")
        return x.abs().sqrt()

    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        count, five, small = y[0].item(), y[1].item(), y[2].item()
        torch._check(count >= 1)
        torch._check((count % 2 == 0) | (count == 3))
        torch._check(five == 5)
        torch.sym_constrain_range(small, min=-2, max=2)
        torch._assert_async(x.isfinite().all(), 'x must be "finite"')
        torch._check(x[2].item() < 100.5)
        places = x.nonzero()
        torch._check(places.shape[0] == 4)
        root = torch.cond(x[0] > 0, checked_root, torch.neg, (x,))
        return m.head(x / count + five * small), places, root

    values = [([1.0, 2, 3, 4], [2, 5, -2]), ([-1.0, 7, 3, 4], [3, 5, 2])]
    calls = [(torch.tensor(x), torch.tensor(y)) for x, y in values]
    return Case(Program(run, head=nn.Linear(4, 3)), calls)


def lookups() -> Case:
    """Each element of y is an index for one operator."""

    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        i, row = y.split(1), x[:1]
        return (
            (F.embedding(i[0], x), x.index_select(0, i[1]), x.gather(0, i[2][None])),
            (F.one_hot(i[3], 3), x.scatter(0, i[4][None], 1.0), x.index_add(0, i[5], row)),
            x.index_copy(0, i[6], row),
            (x[i[7]], x.take(i[7]), x.index_fill(0, i[7], 2), x.index_put((i[7],), row)),
        )

    return Case(Program(run), [(randn(3, 2), torch.tensor([2, 1, 0, 2, 1, 0, 2, -1]))])


def pixels() -> Case:
    """Sizes at which PyTorch's roundings show, in each of its kernels."""

    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        results = []
        for mode in ("nearest", "nearest-exact"):
            for before, after in ((2, 82), (26, 22), (14, 46), (2, 41), (2, 47), (6, 37)):
                line = x[..., :before]
                results += [F.interpolate(line, after, mode=mode)]
                results += [F.interpolate(line[:, None], (h, after), mode=mode) for h in (1, 128)]
            for scale in (0.3, 0.6, 1.02, 1.1, 1.7, 2.03):
                results += [F.interpolate(x, scale_factor=scale, mode=mode)]
                results += [F.interpolate(x[None], scale_factor=(1, scale), mode=mode)]
            last = y.contiguous(memory_format=torch.channels_last)
            results += [F.interpolate(v, scale_factor=(30, 1.1), mode=mode) for v in (y, last)]
        spoiled = torch.where(y > 2, math.nan, y)
        for mode in ("bilinear", "bicubic"):
            for antialias in (False, True):
                results += [F.interpolate(y, None, (1.1, 0.6), mode, antialias=antialias)]
            results += [F.interpolate(spoiled, (9, 13), mode=mode, align_corners=True)]
        return results

    # PyTorch's decompositions pick other pixels than its kernels.
    calls = [(torch.arange(30.0)[None, None], randn(1, 4, 5, 7))]
    return Case(Program(run), calls, decomposes=False)


def corners() -> Case:
    """What tools/check/aten_random.py has found. x and y hold each pair of some odd values."""

    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        scalar, whole = x[50], x.nan_to_num().clamp(-9, 9).long()
        image = torch.where(torch.eye(8) > 0, x[0], 1)[None, None]
        grid = torch.stack([y[:9].clamp(-1, 1), y[40:49].clamp(-1, 1)], -1)[None, None]
        steps = [torch.linspace(*ends, dtype=torch.int64) for ends in ((0, 1, 50), (9.7, -3.2, 8))]
        return (
            (x.sign(), x.hypot(y), x // y, x**0.5, x**-0.5, x.lerp(y, 0.5), x.lerp(y, 2)),
            (x.clamp(min=math.nan), F.relu6(whole), F.prelu(x[None], y), x.erfc().log(), steps),
            (scalar.argmax(0), scalar.min(0), scalar.cumsum(0), scalar.softmax(0), scalar.sort()),
            (F.cosine_similarity(scalar, y[50], 0), (x > 0).argsort(stable=True)),
            (scalar.nonzero(), (x > 0).index_put((y > 0,), scalar < 0, accumulate=True)),
            F.max_pool1d(x[:, None], 2, padding=1, dilation=2),
            F.interpolate(image, None, (1, 0.6), "bilinear", antialias=True),
            F.grid_sample(torch.ones(1, 1, 3, 3), grid, align_corners=True),
        )

    odd = torch.tensor([math.nan, math.inf, -math.inf, 0, 1e30, -2.5, 7, 0.5, -1])
    return Case(
        Program(run), [tuple(torch.cartesian_prod(odd, odd).T.contiguous())], decomposes=False
    )


def fourier() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        z, fft, results = torch.complex(x, y), torch.fft, []
        norms = itertools.cycle([None, "ortho", "forward", "backward", "ortho"])
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
            v = x if name in ("rfft", "ihfft") else z
            one, two, many = (getattr(fft, name + ending) for ending in ("", "2", "n"))
            results += [one(v), one(v, 7, 1, next(norms)), two(v, norm=next(norms))]
            results += [many(v, (3, -1), norm=next(norms)), many(v, None, (2, 0), next(norms))]
        shifts = fft.fftshift(z), fft.ifftshift(x, 1), fft.fftfreq(5, 0.5), fft.rfftfreq(6)
        return results, shifts, fft.fft(x), fft.ifftn(x), fft.rfft((x * 3).long(), 4)

    return Case(Program(run), pairs((2, 5, 6)))


def spectrograms() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        z = torch.stft(x, 16, 4, window=m.window, return_complex=True)
        short = torch.hamming_window(9, False)
        plain = torch.stft(y[0], 12, 5, 9, short, False, normalized=True, return_complex=True)
        return (
            (z.abs() ** 2, z[:, ::8].angle(), plain, torch.fft.irfft(torch.fft.rfft(x) * 2)),
            torch.stft(x, 8, win_length=5, onesided=False, return_complex=False),
            torch.stft(torch.complex(x, y), 8, 8, 8, torch.blackman_window(8), return_complex=True),
            (torch.hann_window(1), torch.hamming_window(6, True, 0.6, 0.3)),
        )

    program = Program(run)
    program.register_buffer("window", torch.hann_window(16))
    return Case(program, pairs((2, 40), (3, 56)), [[0, 1], [0, 1]])


def resynthesis() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        z, window = torch.polar(x.exp(), y), torch.hamming_window(8)
        return (
            torch.istft(z, 8, 2, window=window),
            torch.istft(z[0], 8, 3, 8, window, center=False, normalized=True, length=30),
            torch.istft(z, 9, 2, 8, window, length=7),
        )

    return Case(Program(run), pairs((2, 5, 6)), decomposes=False)


def complex_numbers() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        z, w = torch.complex(x, y), torch.polar(y.abs() + 0.5, x)
        modes = torch.zeros(2, 3, 4, dtype=torch.cfloat)
        modes[..., :2] = torch.einsum("bix,iox->box", z[..., :2], m.mixing)
        modes[0] *= w[1]
        modes.imag[1, 0] += 1
        turned = torch.view_as_complex(x.reshape(2, 3, 2, 2)) * m.mixing[0]
        return (
            (modes, torch.view_as_real(turned).flatten(2), z.real, z.imag, z.abs(), z.angle()),
            (z * w.conj(), z / w, z / 2, x / w, z * x, z + 1, x - z, 2j - z, -z, torch.exp(1j * x)),
            (z @ w.mT, z.sum(1), z.mean(), torch.cat([z, x], 1), torch.where(x > 0, z, y)),
            (z.flip(0), z.movedim(2, 0)[1], F.pad(z, (1, 0), value=2), z.chunk(2), z[:, [2, 0]]),
            (x.to(torch.cfloat), x.angle(), (z * 1e30).abs(), z.to(torch.cdouble) * 2),
        )

    mixing = nn.Parameter(randn(3, 3, 3, dtype=torch.cfloat)[..., 1:])
    return Case(Program(run, mixing=mixing), pairs((2, 3, 4)))


def complex_write() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        z = torch.complex(x, y)
        torch.view_as_real(z).mul_(2)
        return z.abs()

    return Case(Program(run), pairs((2,)), decomposes=False)


def complex_root() -> Case:
    return Case(Program(lambda _, x, y: torch.complex(x, y).sqrt()), pairs((2,)), decomposes=False)


def unsupported() -> Case:
    program = Program(lambda _, x, y: (x.lgamma(), x.digamma().lgamma(), y.view(torch.int32)))
    return Case(program, pairs((2,)), decomposes=False)


def stateful() -> Case:
    program = Program(lambda m, x, y: x + m.total[:1].add_(y.sum()))
    program.register_buffer("total", randn(2))
    return Case(program, pairs((2,)))


def diagonal_write() -> Case:
    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        z = x + y
        z.diagonal().zero_()
        return z

    return Case(Program(run), pairs((2, 2)), decomposes=False)


def training() -> Case:
    return Case(Program(lambda _, x, y: F.dropout(x + y)), pairs((2,)))


def noise() -> Case:
    """fxq draws other numbers than PyTorch, so the results are means, rounded to tenths."""

    def run(_: Any, x: Tensor, y: Tensor) -> Any:
        half = (x * y * 0).expand(40000) + 0.5
        weights = torch.tensor([0.0, 3, 1, 0, 1])
        drawn = (
            (torch.rand(len(half)), torch.rand_like(half), half.clone().uniform_(1, 2)),
            (
                torch.randn(len(half)) ** 2,
                (torch.randn_like(half) - torch.randn_like(half)) ** 2 / 2,
            ),
            (torch.normal(half, 0.5), half.clone().normal_(2, 0.5), half.clone().exponential_(2)),
            (half.clone().log_normal_(1, 0.5).log(), torch.randperm(6)),
            (torch.randint(-1, 3, half.shape), torch.randint_like(half, 2)),
            (
                torch.bernoulli(half),
                half.clone().bernoulli_(0.2),
                half.clone().bernoulli_(half / 5),
            ),
            (torch.multinomial(weights, len(half), True), torch.multinomial(weights, 3).sum()),
            torch.multinomial(weights.expand(len(half), 5), 1),
        )
        return [(t.float().mean() * 10).round() for t in torch.utils._pytree.tree_leaves(drawn)]

    return Case(Program(run), pairs((1,)))


def by_name(*cases: Callable[[], Case]) -> dict[str, Callable[[], Case]]:
    return {case.__name__: case for case in cases}


CASES = by_name(elementwise, reductions, shapes, indexing, writes, windows, free_image, encoder)
CASES |= by_name(derived_sizes, layers, recurrent, weights, precisions, subgraphs, quantized)
CASES |= by_name(
    data_dependent, free_writes, compounds, guarded, asserted, lookups, pixels, corners
)
CASES |= by_name(squeezed, fourier, spectrograms, resynthesis, complex_numbers, noise)
REFUSED = by_name(unsupported, stateful, diagonal_write, training, complex_write, complex_root)
