"""The size and the speed of emitted C, and its bits on a Cortex-M.

Each model is a folder with model.onnx and input.npz, which is also what it is calibrated on. Every
emitted program must give the bytes of `fxq run`. Times are the lowest median of several rounds, in
which the programs take turns.
"""

import argparse
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BARE_METAL = ROOT / "examples/bare-metal"
DRIVER = ROOT / "tests/emit/driver.c"
FLAGS = ["-std=c11", "-O2"]
CORTEX_M = ["-std=c11", "-Os", "-mcpu=cortex-m4", "-mthumb", "-mgeneral-regs-only"]
ROUND_MS = 100
ROUNDS = 5

# Gives the peer's function the interface that the driver calls.
PEER_HEADER = """
#define MODEL_ARENA_BYTES 64
void peer();
static int model_run(void *arena, const void *const *in, void *const *out) {{
    peer({arguments});
    return !arena;
}}
"""

Timer = Callable[[int], float]


def output_of(*command: object, folder: Path | None = None) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} gave {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def code_bytes(path: Path, size: str = "size") -> int:
    return sum(map(int, re.findall(r"^\.text\S*\s+(\d+)", output_of(size, "-A", path), re.M)))


@dataclass
class Model:
    fxq: str
    path: Path
    data: Path

    def call(self, command: str, *options: object) -> Any:
        return json.loads(output_of(self.fxq, command, self.path, "--json", *options))

    def shapes(self) -> list[str]:
        arrays = np.load(self.data).items()
        return [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in arrays if x.ndim]

    def quantized(self, path: Path, *options: str) -> "Model":
        if not options and self.call("info", "--input", self.data)["int8_macs"]:
            return self
        self.call("quantize", "--calib", self.data, "--no-repair", "-o", path, *options)
        return Model(self.fxq, path, self.data)

    def bench(self, repeats: int) -> float:
        options = ("--input", self.data, "--threads", 1, "--repeats", repeats)
        return float(self.call("bench", *options)["median_ms"])


class Emitted:
    """Writes model.c and input.bin into the folder."""

    def __init__(self, model: Model, folder: Path, isa: str = "scalar") -> None:
        self.folder = folder
        self.summary = model.call("emit", "-o", folder / "model.c", "--isa", isa, *model.shapes())
        self.header = (folder / "model.h").read_text(encoding="ascii")
        model.call("run", "--input", model.data, "-o", folder / "expected.npz")
        inputs, outputs = np.load(model.data), np.load(folder / "expected.npz")
        given = b"".join(inputs[name].tobytes() for name in self.facts("INPUT", "NAME"))
        (folder / "input.bin").write_bytes(given)
        self.expected = b"".join(outputs[name].tobytes() for name in self.facts("OUTPUT", "NAME"))

    def facts(self, kind: str, fact: str) -> list[str]:
        return re.findall(rf'_{kind}_\d+_{fact} "?([^"\n]*)', self.header)

    def drive(self, program: str, repeats: int) -> subprocess.CompletedProcess[bytes]:
        sizes = [*self.facts("INPUT", "BYTES"), "/", *self.facts("OUTPUT", "BYTES")]
        command = [str(self.folder / program), "1", str(repeats), *sizes]
        given = (self.folder / "input.bin").read_bytes()
        return subprocess.run(command, input=given, capture_output=True, check=True)

    def time(self, program: str, repeats: int) -> float:
        return float(self.drive(program, repeats).stderr)

    def check(self, output: bytes) -> None:
        if output != self.expected:
            sys.exit(f"{self.folder.name} does not give the bytes of fxq run")

    def build(self) -> Timer:
        flags = re.findall(r" (-m\S+)", self.header.partition("*/")[0])
        output_of("cc", *FLAGS, *flags, "-c", "model.c", folder=self.folder)
        output_of("cc", *FLAGS, "-I.", DRIVER, "model.o", "-lm", "-o", "own", folder=self.folder)
        self.check(self.drive("own", 0).stdout)
        return partial(self.time, "own")

    def build_peer(self, onnx: Path) -> Timer:
        """The float C of emx-onnx-cgen, with its weights in the source and nothing on the heap."""
        folder = self.folder / "emx"
        folder.mkdir()
        tool = Path(sys.executable).with_name("emx-onnx-cgen")
        inline = ("--large-weight-threshold=0", "--large-temp-threshold=0", "--model-name=peer")
        output_of(tool, "compile", onnx, folder / "peer.c", *inline)
        names = [f"in[{i}]" for i in range(len(self.facts("INPUT", "NAME")))]
        names += [f"out[{i}]" for i in range(len(self.facts("OUTPUT", "NAME")))]
        (folder / "model.h").write_text(PEER_HEADER.format(arguments=", ".join(names)))
        output_of("cc", *FLAGS, "-I.", DRIVER, "peer.c", "-lm", "-o", "../peer", folder=folder)
        own, peer = (np.frombuffer(y, "f4") for y in (self.expected, self.drive("peer", 0).stdout))
        if np.linalg.norm(own - peer) > 1e-3 * np.linalg.norm(own):
            sys.exit(f"emx-onnx-cgen gives other results for {onnx}")
        return partial(self.time, "peer")


def race(*timers: Timer) -> list[float]:
    repeats = [min(max(int(ROUND_MS / timer(1)), 1), 5000) for timer in timers]
    pairs = list(zip(timers, repeats, strict=True))
    rounds = [[timer(count) for timer, count in pairs] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" + "|---:" * (len(cells) - 1) + "|")


def measure_native(models: dict[str, Model], work: Path) -> None:
    heading("Model", "Set", "`fxq bench`, ms", "Emitted, ms", "Ratio")
    for name, given in models.items():
        int8 = given.quantized(work / f"{name}.fxq")
        if int8 is not given:
            native_row(f"{name}, float", given, work / f"{name}-native-float")
        native_row(f"{name}, int8", int8, work / f"{name}-native-int8")


def native_row(label: str, model: Model, folder: Path) -> None:
    emitted = Emitted(model, folder, "auto")
    library, own = race(model.bench, emitted.build())
    row(label, emitted.summary["isa"], f"{library:.3g}", f"{own:.3g}", f"{own / library:.2f}")


def measure_sizes(models: dict[str, Model], work: Path) -> None:
    heading("Model", "Float code, kB", "Int8 code, kB")
    for name, given in models.items():
        int8 = given.quantized(work / f"{name}.fxq")
        cells = []
        for form, model in {"float": None if int8 is given else given, "int8": int8}.items():
            if model:
                Emitted(model, work / f"{name}-{form}").build()
            cells.append(model and round(code_bytes(work / f"{name}-{form}/model.o") / 1e3))
        row(name, *(cell or "" for cell in cells))


def measure_peer(models: dict[str, Model], work: Path) -> None:
    heading("Model", "emx-onnx-cgen float, ms", "fxq float, ms", "fxq int8, ms", "Gain in int8")
    for name, given in models.items():
        floats = Emitted(given, work / f"{name}-peer-float")
        codes = Emitted(given.quantized(work / f"{name}.fxq"), work / f"{name}-peer-int8")
        times = race(floats.build_peer(given.path), floats.build(), codes.build())
        row(name, *(f"{ms:.3g}" for ms in times), f"{times[0] / times[2]:.1f}")


def with_coded_input(model: Model, path: Path) -> Model:
    (port,) = model.call("info")["inputs"]
    codes = np.rint(np.load(model.data)[port["name"]] / port["scale"]) + port["zero_point"]
    np.savez(path, **{port["name"]: np.clip(codes, -128, 127).astype(np.int8)})
    return Model(model.fxq, model.path, path)


def measure_bare_metal(models: dict[str, Model], work: Path) -> None:
    heading("Model", "Code, B", "Linked code, B", "Constants, B", "Arena, B", "Live peak, B")
    for name, given in models.items():
        coded = given.quantized(work / f"{name}-npu.fxq", "--target", "integer-npu.yaml")
        model = with_coded_input(coded, work / f"{name}-codes.npz")
        folder = work / f"{name}-npu"
        emitted = Emitted(model, folder)
        output_of("cc", *FLAGS, "-mgeneral-regs-only", "-c", "model.c", folder=folder)
        output_of("arm-none-eabi-gcc", *CORTEX_M, "-c", "model.c", folder=folder)
        parts = ["model.o", BARE_METAL / "main.c", BARE_METAL / "startup.c"]
        link = ["-I.", "-nostartfiles", "-T", BARE_METAL / "cortex-m.ld", "-o", "model.elf"]
        output_of("arm-none-eabi-gcc", *CORTEX_M, *parts, *link, folder=folder)
        board = ["-M", "mps2-an386", "-nographic", "-monitor", "none", "-serial", "none"]
        output_of("qemu-system-arm", *board, "-semihosting", "-kernel", "model.elf", folder=folder)
        emitted.check((folder / "output.bin").read_bytes())
        code = [code_bytes(folder / f, "arm-none-eabi-size") for f in ("model.o", "model.elf")]
        peak = model.call("plan", "--isa", "scalar", "--threads", 1)["peak_bytes"]
        row(name, *code, emitted.summary["constant_bytes"], emitted.summary["arena_bytes"], peak)


TABLES = {
    "native": (
        measure_native,
        "vww-mobilenet ultraface-rfb-320 fastestdet ppocr-rec-en",
    ),
    "sizes": (measure_sizes, ""),
    "peer": (measure_peer, "mnist-cntk vww-mobilenet ultraface-rfb-320"),
    "bare-metal": (measure_bare_metal, "vww-mobilenet kws-dscnn-qdq"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fxq", default=shutil.which("fxq"))
    parser.add_argument("--models", type=Path, required=True, help="the folder of their folders")
    parser.add_argument("--table", choices=TABLES, action="append", help="by default, all")
    parser.add_argument("names", nargs="*", help="the models, in place of each table's own")
    args = parser.parse_args()
    # The peer keeps all its tensors on the stack.
    resource.setrlimit(
        resource.RLIMIT_STACK, (1 << 30, resource.getrlimit(resource.RLIMIT_STACK)[1])
    )
    folders = {path.parent.name: path.parent for path in args.models.resolve().glob("*/model.onnx")}
    with tempfile.TemporaryDirectory() as work:
        for table in args.table or TABLES:
            measure, usual = TABLES[table]
            models = {
                name: Model(args.fxq, folders[name] / "model.onnx", folders[name] / "input.npz")
                for name in args.names or usual.split() or sorted(folders)
            }
            measure({name: m for name, m in models.items() if can_run(m)}, Path(work))


def can_run(model: Model) -> bool:
    command = [model.fxq, "run", str(model.path), "--input", str(model.data)]
    done = subprocess.run(command, capture_output=True, text=True)
    print(done.stderr if done.returncode else "", end="", file=sys.stderr)
    return not done.returncode


if __name__ == "__main__":
    main()
