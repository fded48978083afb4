"""The networks that zoo.py checks, their weights, and the four ways of exporting them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import Tensor, nn

Call = dict[str, Tensor]
LENGTHS = (1, 7, 33)
CALIBRATION_CALLS = 4
IMAGE_SIZES = {"inception_v3": 107, "maxvit_t": 224, "vit_b_32": 224, "alexnet": 224, "vgg11": 224}
VISION_OPTIONS = {
    "googlenet": {"aux_logits": False, "init_weights": False, "transform_input": True},
    "inception_v3": {"aux_logits": False, "init_weights": False, "transform_input": True},
}


@dataclass
class Network:
    module: nn.Module
    example: Call
    free_axes: dict[int, str]
    tests: list[Call]
    calibration: list[Call]


class Text(nn.Module):
    """A transformers model that takes and gives plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class Image(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(pixel_values=x)[0]


def images(count: int, size: int) -> Call:
    """Blobs under noise: plain noise looks the same to every global pool."""
    blobs = nn.functional.interpolate(torch.randn(count, 3, 3, 3), size, mode="bilinear")
    return {"x": nn.functional.group_norm(blobs + 0.5 * torch.randn(count, 3, size, size), 1)}


def tokens(count: int, length: int) -> Call:
    mask = torch.ones(count, length, dtype=torch.int64)
    mask[-1, length - length // 3 :] = 0
    return {"input_ids": torch.randint(1000, (count, length)), "attention_mask": mask}


def scale_to_unit_output(layer: Any, _inputs: Any, output: Tensor) -> Tensor:
    spread = output.std()
    layer.weight /= spread
    if layer.bias is not None:
        layer.bias /= spread
    return output / spread


def learn_statistics(norm: Any, inputs: tuple[Tensor]) -> None:
    """A deep random network is chaotic unless its activations work mostly above their bends."""
    norm.weight.uniform_(0.4, 0.8)
    norm.bias.normal_(0.8, 0.3)
    norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
    norm.running_var.copy_(inputs[0].var((0, 2, 3)) + 0.1)


def initialize(module: nn.Module, call: Call) -> None:
    """Default weights have zero heads, idle norms and fading signals, which would hide faults."""
    for name, weight in module.named_parameters():
        if weight.dim() > 1 and weight[0].numel() > 1:
            weight.normal_(std=weight[0].numel() ** -0.5)
        elif name.endswith("bias"):
            weight.normal_(std=0.1)
        else:
            weight.uniform_(0.5, 1.2)
    hooks = []
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(learn_statistics))
        elif isinstance(layer, nn.Conv2d | nn.Linear | transformers.Conv1D):
            hooks.append(layer.register_forward_hook(scale_to_unit_output))
    module(**call)
    for hook in hooks:
        hook.remove()


def image_network(module: nn.Module, size: int, free_batch: bool) -> Network:
    initialize(module.eval(), images(4, size))
    return Network(
        module,
        images(1 + free_batch, size),
        {0: "batch"} if free_batch else {},
        [images(1, size), images(1 + 2 * free_batch, size)],
        [images(1, size) for _ in range(CALIBRATION_CALLS)],
    )


def text_network(model: nn.Module) -> Network:
    module = Text(model).eval()
    initialize(module, tokens(2, 16))
    return Network(
        module,
        tokens(2, 9),
        {0: "batch", 1: "tokens"},
        [tokens(1 + index % 2, length) for index, length in enumerate(LENGTHS)],
        [tokens(1, 8 + 4 * index) for index in range(CALIBRATION_CALLS)],
    )


def make(name: str, free_batch: bool) -> Network:
    torch.manual_seed(0)
    t = transformers
    text_models: dict[str, Callable[[], nn.Module]] = {
        "bert": lambda: t.BertModel(t.BertConfig(use_cache=False), add_pooling_layer=False),
        "distilbert": lambda: t.DistilBertModel(t.DistilBertConfig()),
        "distilgpt2": lambda: t.GPT2LMHeadModel(t.GPT2Config(n_layer=6, use_cache=False)),
    }
    if name in text_models:
        return text_network(text_models[name]())
    if name == "vit":
        tiny = t.ViTConfig(hidden_size=192, num_attention_heads=3, intermediate_size=768)
        return image_network(Image(t.ViTForImageClassification(tiny)), 224, free_batch)
    module = torchvision.models.get_model(name, **VISION_OPTIONS.get(name, {}))
    return image_network(module, IMAGE_SIZES.get(name, 96), free_batch)


def save_calls(network: Network, folder: Path) -> None:
    for kind in ("calibration", "inputs", "expected"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for index, call in enumerate(network.calibration):
        np.savez(folder / "calibration" / f"{index}.npz", **call)
    for index, call in enumerate(network.tests):
        np.savez(folder / "inputs" / f"{index}.npz", **call)
        np.save(folder / "expected" / f"{index}.npy", network.module(**call))


def decomposed(program: Any) -> Any:
    """PyTorch's decomposition of attention changes its strides, which breaks a view in GPT-2."""
    try:
        return program.run_decompositions()
    except ValueError:
        table = torch.export.default_decompositions()
        del table[torch.ops.aten.scaled_dot_product_attention.default]
        return program.run_decompositions(table)


def export(name: str, paths: dict[str, Path], free_batch: bool) -> None:
    """Writes the files, which are keyed by route, with inputs and expected outputs beside them."""
    with torch.no_grad():
        network = make(name, free_batch)
        save_calls(network, next(iter(paths.values())).parent)
    arguments = tuple(network.example.values())
    names = list(network.example)
    free = [dict.fromkeys(network.free_axes, torch.export.Dim.DYNAMIC) for _ in names]
    program = torch.export.export(network.module, arguments, dynamic_shapes=free)
    writers: dict[str, Callable[[Path], object]] = {
        "pt2": lambda path: torch.export.save(program, path),
        "pt2-decomposed": lambda path: torch.export.save(decomposed(program), path),
        "onnx-old": lambda path: torch.onnx.export(
            network.module,
            arguments,
            path,
            input_names=names,
            dynamic_axes=dict.fromkeys(names, network.free_axes),
            dynamo=False,
        ),
        "onnx-new": lambda path: torch.onnx.export(
            program, (), path, input_names=names, external_data=False, verbose=False
        ),
    }
    for route, path in paths.items():
        unfinished = path.with_stem("unfinished")
        writers[route](unfinished)
        unfinished.rename(path)
