"""Makers of random ONNX models of one operator, or of a few. Importing them fills FAMILIES."""

from . import classical, elementwise, fused, layers, quantized, shapes, standard, windows
from .case import FAMILIES, Array, Case

__all__ = [
    "FAMILIES",
    "Array",
    "Case",
    "classical",
    "elementwise",
    "fused",
    "layers",
    "quantized",
    "shapes",
    "standard",
    "windows",
]
