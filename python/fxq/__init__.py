"""Graph rewriting and int8 quantization. See docs/python.md.

model = fxq.load("model.onnx")
int8 = fxq.quantize(model, batches)
(logits,) = int8.run(images)
"""

from ._compare import Comparison, Layer, compare
from ._data import Data
from ._errors import Error, FileError, FormatError, InvalidError, ModelWarning, UnsupportedError
from ._model import Drawing, Emitted, Model, from_torch, load, parse, passes
from ._native import lib as _lib
from ._native import text as _text
from ._node import Node, QParams, TensorType
from ._partition import Claim, Partition
from ._plan import Plan, PlanBuffer, PlanStep, PlanValue
from ._program import Program
from ._quantize import calibrate, quantize
from ._session import Session
from ._statistics import Statistics
from ._target import Target
from ._vectors import VectorStep
from ._verdict import OutputVerdict, Verdict
from .backend import Backend

__version__ = _text(_lib.fxq_version())

__all__ = [
    "Backend",
    "Claim",
    "Comparison",
    "Data",
    "Drawing",
    "Emitted",
    "Error",
    "FileError",
    "FormatError",
    "InvalidError",
    "Layer",
    "Model",
    "ModelWarning",
    "Node",
    "OutputVerdict",
    "Partition",
    "Plan",
    "PlanBuffer",
    "PlanStep",
    "PlanValue",
    "Program",
    "QParams",
    "Session",
    "Statistics",
    "Target",
    "TensorType",
    "UnsupportedError",
    "VectorStep",
    "Verdict",
    "calibrate",
    "compare",
    "from_torch",
    "load",
    "parse",
    "passes",
    "quantize",
]
