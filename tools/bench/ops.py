"""Times every operator, in its usual forms, against ONNX Runtime. `tools/dev ops` runs it.

Both run in this process, in turn, on the same input memory, and neither copies an input or a
result. A figure is the least time of a call, less that side's time for a model of one element,
which is the cost of calling it from Python. The exit status is 1 if any results differ.
"""

import argparse
import ctypes
import math
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper, shape_inference
from op_forms import FORMS, Op, Random, floats

Arrays = dict[str, NDArray[Any]]
OPSET = 21
OPSET_OF = {"Attention": 23, "RMSNormalization": 23, "RotaryEmbedding": 23, "DeformConv": 22}
DTYPES = ("f4", "f8", "f2", "bfloat16", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "bool")
ALIGNMENT = 64
LEAST_CALLS = 2
SPINNING_S = 0.05  # how long one side's idle threads may keep the cores from the other


class Runner(NamedTuple):
    call: Callable[[], object]
    results: list[NDArray[Any]]
    kernels: list[str]


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def build(form: Op, path: Path) -> Arrays:
    """Writes the model, and returns its inputs."""
    rng = np.random.default_rng(0)
    nodes, constants = [], []
    inputs: Arrays = {}
    names: dict[int, str] = {id(None): ""}

    def name_of(value: Any) -> str:
        if id(value) in names:
            return names[id(value)]
        name = names[id(value)] = f"v{len(names)}"
        if isinstance(value, Op):
            operands = [name_of(operand) for operand in value.operands]
            results = [name, *(f"{name}_{i}" for i in range(1, value.outputs))]
            nodes.append(helper.make_node(value.kind, operands, results, **value.attributes))
            return name
        array = np.asarray(value.make(rng, value.shape) if isinstance(value, Random) else value)
        if isinstance(value, Random) and not value.constant:
            inputs[name] = aligned(array)
        else:
            constants.append(numpy_helper.from_array(array, name))
        return name

    name_of(form)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    versions = {"": OPSET_OF.get(form.kind, OPSET), "com.microsoft": 1}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    graph = helper.make_graph(nodes, "form", declared, outputs, constants)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    path.write_bytes(shape_inference.infer_shapes(model).SerializeToString())
    return inputs


def onnx_runtime_runner(model: Path, inputs: Arrays, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    results = [aligned(result) for result in session.run(None, inputs)]
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_input(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    for output, y in zip(session.get_outputs(), results, strict=True):
        binding.bind_output(output.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return Runner(partial(session.run_with_iobinding, binding), results, [])


# The leading members of the structs of fxq/tensor.h and fxq/run.h.
class Tensor(ctypes.Structure):
    _fields_ = (("dtype", c_int), ("rank", c_int), ("shape", c_int64 * 8), ("data", c_void_p))


class Step(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("index", c_int), ("node", c_void_p), ("kernel", c_char_p))


StepHook = ctypes.CFUNCTYPE(None, c_void_p, POINTER(Step))


class CompileOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("backend", c_char_p), ("isa", c_char_p))


class SessionOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("threads", c_int), ("user", c_void_p), ("hook", StepHook))


def load(path: Path) -> ctypes.CDLL:
    """The library is called directly, so that any build can be timed without installing it."""
    fxq = ctypes.CDLL(str(path.resolve()))
    for name in ("context_new", "import", "compile", "session_new"):
        getattr(fxq, f"fxq_{name}").restype = type("Handle", (c_void_p,), {})
    fxq.fxq_run.restype = POINTER(Tensor)
    fxq.fxq_error_message.restype = c_char_p
    return fxq


def tensor_of(x: NDArray[Any]) -> Tensor:
    code = "bool" if x.dtype == bool else x.dtype.str[1:]
    return Tensor(DTYPES.index(code), x.ndim, x.shape, x.ctypes.data)


def array_of(t: Tensor) -> NDArray[Any]:
    dtype, shape = np.dtype(DTYPES[t.dtype]), t.shape[: t.rank]
    data = ctypes.string_at(t.data, math.prod(shape) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape)


@contextmanager
def fxq_runner(args: argparse.Namespace, model: Path, inputs: Arrays) -> Iterator[Runner]:
    fxq = args.library
    kernels: list[str] = []
    tensors = (Tensor * len(inputs))(*map(tensor_of, inputs.values()))
    with ExitStack() as owned:

        def own(kind: str, handle: Any) -> Any:
            owned.callback(getattr(fxq, f"fxq_{kind}_free"), handle)
            return handle

        def new_call(hook: Any) -> Callable[[], Any]:
            options = SessionOptions(ctypes.sizeof(SessionOptions), args.threads, None, hook)
            session = own("session", fxq.fxq_session_new(context, program, ctypes.byref(options)))
            return partial(fxq.fxq_run, session, tensors, len(tensors))

        context = own("context", fxq.fxq_context_new(None))
        graph = own("graph", fxq.fxq_import(context, bytes(model), None))
        how = CompileOptions(ctypes.sizeof(CompileOptions), None, args.isa.encode())
        program = own("program", fxq.fxq_compile(graph, ctypes.byref(how)))
        note_kernel = StepHook(lambda _, step: kernels.append(step.contents.kernel.decode()))
        outputs = new_call(note_kernel)()
        if not outputs:
            raise RuntimeError(fxq.fxq_error_message(context).decode())
        results = [array_of(t) for t in outputs[: fxq.fxq_graph_output_count(graph)]]
        yield Runner(new_call(StepHook()), results, kernels)


def agree(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    if ours.dtype.kind == "f":
        # As coarse as float16, and as ONNX Runtime's coordinates in Resize and angles in DFT.
        return bool(np.allclose(ours, theirs, 1e-3, 1e-3 * np.median(np.abs(theirs)) + 1e-6))
    # A code may round the other way.
    slack = 1 if ours.dtype in (np.uint8, np.int8) else 0
    return bool(np.abs(ours.astype(np.int64) - theirs).max(initial=0) <= slack)


def least_us(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < LEAST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * min(times)


class Outcome(NamedTuple):
    ours: float
    theirs: float
    agrees: bool
    kernels: list[str]


def race(args: argparse.Namespace, form: Op, model: Path) -> Outcome:
    inputs = build(form, model)
    theirs = onnx_runtime_runner(model, inputs, args.threads)
    with fxq_runner(args, model, inputs) as ours:
        agrees = all(agree(*pair) for pair in zip(ours.results, theirs.results, strict=True))
        times = []
        for runner in [ours, theirs] * args.rounds:
            time.sleep(SPINNING_S if args.threads > 1 else 0)
            times.append(least_us(runner.call, args.round_ms / 1e3))
    return Outcome(min(times[::2]), min(times[1::2]), agrees, ours.kernels)


def sweep(args: argparse.Namespace, names: list[str], model: Path) -> bool:
    idle = race(args, Op("Neg", floats(1)), model)
    print(f"ONNX Runtime {onnxruntime.__version__}, {args.threads} thread(s), --isa {args.isa}\n")
    print(f"| {'Form':44} | fxq us | ONNX Runtime us | Ratio | Kernels |\n|---|---:|---:|---:|---|")
    ratios, faults = {}, []
    for name in names:
        try:
            outcome = race(args, FORMS[name], model)
        except Exception as error:  # ONNX Runtime's errors have no other base
            print(f"| {name:44} | | | | FAILED: {error} |")
            faults.append(name)
            continue
        ours, theirs = max(outcome.ours - idle.ours, 0.1), max(outcome.theirs - idle.theirs, 0.1)
        ratios[name] = ours / theirs
        kernels = " ".join(dict.fromkeys(k for k in outcome.kernels if k != "view"))
        if not outcome.agrees:
            kernels += " RESULTS DIFFER"
            faults.append(name)
        print(f"| {name:44} | {ours:8.1f} | {theirs:8.1f} | {ratios[name]:5.2f} | {kernels} |")
    slower = sum(ratio > 1 for ratio in ratios.values())
    mean = statistics.geometric_mean(ratios.values()) if ratios else math.nan
    print(f"\n{slower} of {len(ratios)} forms are slower in fxq. Geometric mean ratio: {mean:.2f}")
    if faults:
        print("Failed or different:", ", ".join(faults))
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions for the forms' names")
    parser.add_argument("--library", type=lambda p: load(Path(p)), help="the path of libfxq-io.so")
    parser.add_argument("--list", action="store_true", help="only print the names")
    parser.add_argument("--isa", default="auto", help="for fxq alone")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--round-ms", type=float, default=3, help="for each side")
    args = parser.parse_args()
    names = [n for n in FORMS if any(re.search(p, n, re.I) for p in args.patterns or [""])]
    if not names:
        parser.error("no form has such a name; see --list")
    if args.list:
        print("\n".join(names))
        return
    if not args.library:
        parser.error("--library is required")
    onnxruntime.set_default_logger_severity(4)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if sweep(args, names, Path(folder) / "model.onnx") else 1)


if __name__ == "__main__":
    main()
