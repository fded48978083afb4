"""ONNX Runtime's int8 forms of a model."""

import logging
from collections.abc import Iterator
from pathlib import Path

import onnxruntime as ort
from models import Arrays, Case, samples
from onnxruntime import quantization as oq
from onnxruntime.transformers.optimizer import optimize_model

U8, S8 = oq.QuantType.QUInt8, oq.QuantType.QInt8


class Reader:
    def __init__(self, arrays: Arrays) -> None:
        self.remaining: Iterator[Arrays] = samples(arrays)

    def get_next(self) -> Arrays | None:
        return next(self.remaining, None)


def static_forms(model: Path, calibration: Arrays, folder: Path) -> dict[str, Path]:
    prepared = folder / "prepared.onnx"
    oq.quant_pre_process(model, prepared, skip_symbolic_shape=True)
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
        )
    return forms


def dynamic_forms(model: Path, folder: Path) -> dict[str, Path]:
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
    return forms


def int8_forms(case: Case, folder: Path) -> dict[str, Path]:
    logging.disable(logging.WARNING)
    if case.calibration is None:
        return dynamic_forms(case.model, folder)
    return static_forms(case.model, case.calibration, folder)


def session(model: Path, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Its workers must not spin on while the next contestant is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
