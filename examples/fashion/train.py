"""Trains the demo's Fashion-MNIST classifier and writes it as ONNX.

    python examples/fashion/train.py examples/fashion/model.onnx

Needs torch, onnx and Debian's dataset-fashion-mnist. The test images are
scored once, after the last epoch, and play no part in training.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

BATCH = 128


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    """Returns images as [N, 1, 28, 28] in 0..1, and their labels."""

    def payload(name: str, header_bytes: int) -> Tensor:
        raw = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.from_numpy(np.frombuffer(raw, np.uint8, offset=header_bytes).copy())

    return payload("images-idx3", 16).view(-1, 1, 28, 28) / 255, payload("labels-idx1", 8).long()


def conv_bn(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )


class Classifier(nn.Module):
    """Three convolutions, one of them residual, and a linear head."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_bn(1, 32)
        self.widen = conv_bn(32, 64)
        self.residual = conv_bn(64, 64)
        self.dropout = nn.Dropout(0.3)
        self.head = nn.Linear(64 * 7 * 7, 10)

    def forward(self, image: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.stem(image).relu(), 2)
        x = nn.functional.max_pool2d(self.widen(x).relu(), 2)
        x = (self.residual(x) + x).relu()
        logits: Tensor = self.head(self.dropout(x.flatten(1)))
        return logits


def train(model: nn.Module, images: Tensor, labels: Tensor, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    steps = epochs * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps)
    for epoch in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=8)
    args = parser.parse_args()

    torch.manual_seed(0)
    model = Classifier()
    train(model, *read_split(args.data, "train"), args.epochs)

    model.eval()
    images, labels = read_split(args.data, "t10k")
    with torch.no_grad():
        guesses = torch.cat([model(part).argmax(1) for part in images.split(500)])
    print(f"test accuracy {(guesses == labels).float().mean().item():.2%}")

    # Batch norm stays in the file so that the demo shows fxq folding it.
    torch.onnx.export(
        model,
        (images[:1],),
        args.output,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        do_constant_folding=False,
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
