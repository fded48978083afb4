"""ONNX Runtime's and OpenVINO's int8 forms of a model, and calling them."""

import hashlib
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from models import Arrays, Case, samples
from numpy.typing import NDArray
from onnxruntime import quantization as oq
from onnxruntime.transformers.optimizer import optimize_model

# OpenVINO and NNCF send no telemetry when this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

Runner = Callable[[Arrays], NDArray[Any]]

VERSIONS = f"ONNX Runtime {ort.__version__}, OpenVINO {ov.__version__.split('-')[0]}"
PER_CHANNEL_OPSET = 13
U8, S8 = oq.QuantType.QUInt8, oq.QuantType.QInt8


class Reader:
    def __init__(self, arrays: Arrays) -> None:
        self.remaining: Iterator[Arrays] = samples(arrays)

    def get_next(self) -> Arrays | None:
        return next(self.remaining, None)


def static_forms(case: Case, calibration: Arrays, folder: Path) -> list[Path]:
    """In an encoder only the products are quantized, since masks would ruin the rest."""
    prepared = folder / "prepared.onnx"
    oq.quant_pre_process(case.model, prepared, skip_symbolic_shape=True)
    model = onnx.load(prepared)
    if any(not o.domain and o.version < PER_CHANNEL_OPSET for o in model.opset_import):
        onnx.save(onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET), prepared)
    settings = {
        "QDQ u8": (oq.QuantFormat.QDQ, U8),
        "QDQ s8": (oq.QuantFormat.QDQ, S8),
        "QOperator u8": (oq.QuantFormat.QOperator, U8),
    }
    forms = {name: folder / f"{name}.onnx" for name in settings}
    for name, (quant_format, activations) in settings.items():
        oq.quantize_static(
            prepared,
            forms[name],
            Reader(calibration),
            quant_format=quant_format,
            activation_type=activations,
            per_channel=True,
            op_types_to_quantize=["MatMul"] if case.encoder else None,
        )
    return list(forms.values())


def dynamic_forms(model: Path, folder: Path) -> list[Path]:
    """Both as exported, and after the transformer optimizer has fused attention."""
    fused = folder / "fused.onnx"
    optimize_model(str(model), "bert", opt_level=0).save_model_to_file(str(fused))
    forms = {}
    for label, source in {"plain": model, "fused": fused}.items():
        for per_channel in (False, True):
            name = f"{label}, per {'channel' if per_channel else 'tensor'}"
            forms[name] = folder / f"{name}.onnx"
            oq.quantize_dynamic(
                source,
                forms[name],
                op_types_to_quantize=["MatMul", "Attention"],
                per_channel=per_channel,
                weight_type=S8,
                extra_options={"DefaultTensorType": 1},
            )
    return list(forms.values())


def dynamic_matmuls(model: Path, path: Path) -> Path:
    """The form that suits any transformer: MatMul alone, per channel."""
    logging.disable(logging.WARNING)
    oq.quantize_dynamic(
        model,
        path,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        weight_type=S8,
        extra_options={"EnableSubgraph": True},
    )
    return path


def openvino_form(case: Case, path: Path) -> None:
    """NNCF quantizes statically, so an encoder is calibrated on the samples that are scored."""
    import nncf

    nncf.disable_logging()
    calls = list(samples(case.calibration or case.scored))
    model = ov.Core().read_model(case.model)
    kind = nncf.ModelType.TRANSFORMER if case.encoder else None
    quantized = nncf.quantize(model, nncf.Dataset(calls), subset_size=len(calls), model_type=kind)
    ov.save_model(quantized, path, compress_to_fp16=False)


def int8_forms(case: Case, cache: Path) -> list[Path]:
    """Made once for each model, data and release of the peers."""
    source = (VERSIONS, case.model.name, case.model.stat().st_size, case.calibration is None)
    digest = hashlib.sha256(repr(source).encode())
    for array in (case.calibration or case.scored).values():
        digest.update(array.tobytes())
    kept = cache / f"peers-{digest.hexdigest()[:16]}"
    if not kept.exists():
        logging.disable(logging.WARNING)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            work, made = Path(name), Path(name, "made")
            made.mkdir()
            forms = (
                static_forms(case, case.calibration, work)
                if case.calibration
                else dynamic_forms(case.model, work)
            )
            for path in forms:
                path.rename(made / path.name)
            openvino_form(case, made / "NNCF.xml")
            made.rename(kept)
    return sorted(path for path in kept.iterdir() if path.suffix != ".bin")


def openvino_runner(path: Path, threads: int, calls: Sequence[Arrays]) -> Runner:
    """It is fastest with fixed sizes, so it gets them where the calls allow."""
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    model = ov.Core().read_model(path)
    shapes = [{name: array.shape for name, array in call.items()} for call in calls]
    if all(shape == shapes[0] for shape in shapes):
        model.reshape(shapes[0])
    request = ov.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: np.asarray(request.infer(inputs, share_inputs=True)[0])


def onnx_runtime_session(model: Path, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Its workers must not spin on while the next contestant is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_runtime_runner(model: Path, threads: int, _calls: Sequence[Arrays] = ()) -> Runner:
    session = onnx_runtime_session(model, threads)
    return lambda inputs: np.asarray(session.run(None, inputs)[0])
