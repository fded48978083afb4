"""Programs with torchao's quantized weights, for make_archives.py."""

from __future__ import annotations

from typing import Any

import torch
from cases import Case, Program, by_name
from torch import Tensor, nn, randn
from torchao import quantization as ao


def quantized(module: nn.Module, config: Any) -> nn.Module:
    ao.quantize_(nn.Sequential(module), config, lambda child, _: child is module)
    return module


def layers_of(configs: dict[str, Any], dtype: torch.dtype = torch.float32) -> Case:
    """Each config gets a linear layer of its own."""
    layers = {
        name: quantized(nn.Linear(32, 5, dtype=dtype), config) for name, config in configs.items()
    }
    program = Program(lambda m, x, _: [getattr(m, name)(x) for name in layers])
    for name, layer in layers.items():
        setattr(program, name, layer)
    calls: list[tuple[Tensor, ...]] = [
        (randn(2, tokens, 32).to(dtype), randn(1)) for tokens in (3, 2)
    ]
    return Case(program, calls, free=[[1], []])


def torchao_weights() -> Case:
    groups, asymmetric = ao.PerGroup(16), ao.MappingType.ASYMMETRIC
    return layers_of(
        {
            "rows8": ao.Int8WeightOnlyConfig(),
            "whole8": ao.Int8WeightOnlyConfig(granularity=ao.PerTensor()),
            "groups8": ao.Int8WeightOnlyConfig(granularity=groups),
            "groups4": ao.IntxWeightOnlyConfig(torch.int4, groups),
            "zeros4": ao.IntxWeightOnlyConfig(torch.int4, groups, asymmetric),
            "rows3": ao.IntxWeightOnlyConfig(torch.int3, ao.PerAxis(0), asymmetric),
            "groups6": ao.IntxWeightOnlyConfig(torch.int6, groups, asymmetric),
            "axis8": ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0)),
            "short4": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(4), asymmetric),
        }
    )


def torchao_dynamic() -> Case:
    int8, intx = ao.Int8DynamicActivationInt8WeightConfig, ao.Int8DynamicActivationIntxWeightConfig
    return layers_of(
        {
            "rows": int8(),
            "zeros": int8(act_mapping_type=ao.MappingType.ASYMMETRIC),
            "whole": int8(granularity=ao.PerTensor()),
            "mixed": int8(granularity=[ao.PerTensor(), ao.PerRow()]),
            "static": ao.Int8StaticActivationInt8WeightConfig(
                torch.full((1, 1, 1), 0.03),
                torch.full((1, 1, 1), -5, dtype=torch.int8),
                [ao.PerTensor(), ao.PerRow()],
                ao.MappingType.ASYMMETRIC,
            ),
            "axis8": intx(torch.int8, ao.PerAxis(0)),
            "groups4": intx(torch.int4, ao.PerGroup(16)),
        }
    )


def torchao_half() -> Case:
    int8 = ao.Int8DynamicActivationInt8WeightConfig
    configs = {
        "rows8": ao.Int8WeightOnlyConfig(),
        "groups4": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(16), ao.MappingType.ASYMMETRIC),
        "dynamic": int8(),
        "zeros": int8(act_mapping_type=ao.MappingType.ASYMMETRIC),
    }
    return layers_of(configs, torch.float16)


def torchao_small() -> Case:
    """Small enough to damage in every way, and to be a seed for fuzzing."""
    return layers_of(
        {
            "groups4": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(16)),
            "dynamic": ao.Int8DynamicActivationInt8WeightConfig(),
        }
    )


def torchao_tables() -> Case:
    def run(m: Any, x: Tensor, y: Tensor) -> Any:
        long = (x * 20).to(torch.int8).flatten().repeat(30).abs().view(2, -1) | 96
        rows = [table(y) for table in (m.table, m.bytes, m.rows8, m.whole8, m.groups8)]
        return rows, m.table(y + 1), m.conv(x), torch._int_mm(long, long.T)

    program = Program(run)
    program.table = quantized(
        nn.Embedding(9, 32), ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(16))
    )
    program.bytes = quantized(nn.Embedding(9, 32), ao.IntxWeightOnlyConfig())
    for name, each in (
        ("rows8", ao.PerRow()),
        ("whole8", ao.PerTensor()),
        ("groups8", ao.PerGroup(8)),
    ):
        setattr(
            program, name, quantized(nn.Embedding(9, 32), ao.Int8WeightOnlyConfig(granularity=each))
        )
    program.conv = quantized(
        nn.Conv2d(8, 3, 2), ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(4))
    )
    return Case(program, [(randn(1, 8, 3, 4), torch.tensor([[3, 0, 7]]))])


CASES = by_name(torchao_weights, torchao_dynamic, torchao_half, torchao_small, torchao_tables)
