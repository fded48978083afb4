"""Shows how fxq's cost grows with the size of the graph. `tools/dev scale` runs it.

fxq is timed as a whole process, from ONNX file to .fxq file. PyTorch is timed
for prepare, calibrate and convert alone, after its imports.
"""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 16
SAMPLES = np.random.default_rng(1).standard_normal((8, WIDTH), np.float32)
SMALL_STACK = 256 << 10


def write_chain(path: Path, layers: int) -> Path:
    """Linear and ReLU layers, close enough to the identity that values stay in range."""
    rng = np.random.default_rng(0)
    weight = np.eye(WIDTH, dtype=np.float32)
    nodes, weights = [], []
    for i in range(layers):
        noise = rng.standard_normal((WIDTH + 1, WIDTH), np.float32) * 1e-4
        weights.append(numpy_helper.from_array(weight + noise[1:], f"w_{i}"))
        weights.append(numpy_helper.from_array(noise[0], f"b_{i}"))
        nodes.append(helper.make_node("Gemm", [f"x{i}", f"w_{i}", f"b_{i}"], [f"h{i}"], transB=1))
        nodes.append(helper.make_node("Relu", [f"h{i}"], [f"x{i + 1}"]))
    ends = [
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["batch", WIDTH])
        for i in (0, layers)
    ]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def limit_stack() -> None:
    resource.setrlimit(resource.RLIMIT_STACK, (SMALL_STACK, SMALL_STACK))


def seconds(*command: object) -> float:
    """Deleting the last run's output is not part of the job, so it is done first."""
    if "-o" in command:
        Path(str(command[command.index("-o") + 1])).unlink(missing_ok=True)
    start = time.perf_counter()
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return time.perf_counter() - start


def peak_megabytes(folder: Path, *command: object) -> float:
    """Through GNU time, since a child of this process would inherit its peak."""
    seconds("time", "-f", "%M", "-o", folder / "peak", *command)
    return int((folder / "peak").read_text(encoding="ascii")) / 1024


def quantize_command(fxq: Path, model: Path) -> tuple[object, ...]:
    data = model.with_name("samples.npy")
    np.save(data, SAMPLES)
    output = model.with_suffix(".fxq")
    return (fxq, "quantize", model, "--calib", data, "--method", "minmax", "-o", output)


def pytorch_seconds(layers: int) -> float:
    import torch
    from torch.ao.quantization import QConfig, QConfigMapping, observer, quantize_fx

    parts = [m for _ in range(layers) for m in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU())]
    model = torch.nn.Sequential(*parts).eval()
    config = QConfig(observer.MinMaxObserver, observer.default_per_channel_weight_observer)
    batch = torch.from_numpy(SAMPLES)
    start = time.perf_counter()
    prepared = quantize_fx.prepare_fx(model, QConfigMapping().set_global(config), (batch,))
    prepared(batch)
    quantize_fx.convert_fx(prepared)
    return time.perf_counter() - start


def against_pytorch(fxq: Path, folder: Path) -> None:
    command = quantize_command(fxq, write_chain(folder / "small.onnx", 1000))
    rounds = [
        (statistics.median(seconds(*command) for _ in range(5)), pytorch_seconds(1000))
        for _ in range(3)
    ]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"1,000 layers: fxq {ours:.3f} s, PyTorch {theirs:.2f} s, {theirs / ours:.0f} times")


def growth(fxq: Path, folder: Path) -> None:
    sizes = (10_000, 100_000)
    commands = [quantize_command(fxq, write_chain(folder / f"{n}.onnx", n)) for n in sizes]
    rounds = [[seconds(*command) for command in commands] for _ in range(5)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    peaks = [peak_megabytes(folder, *command) for command in commands]
    for layers, taken, peak in zip(sizes, times, peaks, strict=True):
        print(f"{layers:,} layers: {taken:.2f} s, {peak:.0f} MiB")
    print(f"growth: {times[1] / times[0]:.1f} in time, {peaks[1] / peaks[0]:.1f} in memory")


def million_nodes(fxq: Path, folder: Path) -> None:
    """Four nodes to a layer, with a stack that any recursion over the graph would overflow."""
    model = write_chain(folder / "million.onnx", 250_000)
    every_pass = "simplify,prepare(dynamic),convert,fold,lower,cpu"
    jobs: list[tuple[object, ...]] = [
        ("opt", model, "--passes", every_pass, "--verify-each", "-o", folder / "lowered.fxq"),
        ("dump", model, "-o", folder / "million.fxir"),
        ("dump", folder / "million.fxir", "-o", folder / "million.xml"),
        ("diff", folder / "million.xml", folder / "million.fxir"),
        ("dump", model, "-o", folder / "million.svg"),
    ]
    limit_stack()
    for job in jobs:
        print(f"a million nodes, {job[0]} {Path(str(job[-1])).name}: {seconds(fxq, *job):.1f} s")


def repeated_names(fxq: Path, folder: Path) -> None:
    """Nodes without a module path all ask for the attribute name _scale_0."""
    for count in (10_000, 100_000):
        lines = [f"%v{i + 1} = observer(%v{i}, scale=1)" for i in range(count)]
        source = folder / "names.fxir"
        body = "\n".join(["fxir 1", "%v0 = placeholder : f32[1]", *lines, f"output(%v{count})"])
        source.write_text(body, encoding="ascii")
        taken = seconds(fxq, "opt", source, "--passes", "convert", "-o", folder / "names.fxq")
        print(f"{count:,} requests for one name: {taken:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", type=Path, required=True, help="the fxq command")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for part in (against_pytorch, growth, repeated_names, million_nodes):
            part(args.fxq, Path(folder))


if __name__ == "__main__":
    main()
