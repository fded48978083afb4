"""Random calls of ATen operators, by name. Each module adds a family to CASES."""

from . import elementwise, layers, noise, shapes, spectra
from .draw import CASES, Call, spoiled

__all__ = ["CASES", "Call", "elementwise", "layers", "noise", "shapes", "spectra", "spoiled"]
