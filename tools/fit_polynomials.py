"""Fits the polynomials of lib/base/maths/, and prints their terms from the highest power down."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Function = Callable[[float], float]


class Fit(NamedTuple):
    """`weight` turns the polynomial's error into that of the function that uses it."""

    degree: int
    low: float
    high: float
    target: Function
    weight: Function


def odd_series(function: Function, degree: int, high: float) -> Fit:
    """function(x) = x + x^3 P(x^2)"""
    return Fit(
        degree,
        1e-4,
        high**2,
        lambda z: (function(z**0.5) - z**0.5) / z**1.5,
        lambda z: z**1.5 / function(z**0.5),
    )


def scaled_erfc(u: float) -> float:
    t = 2 * (1 + u) / (1 - u)
    return math.erfc(t) * math.exp(t * t) * (t + 2)


FITS = {
    "expm1": Fit(
        4, -0.3467, 0.3467, lambda r: (math.expm1(r) - r) / r**2, lambda r: r * r / math.expm1(r)
    ),
    "exp2": Fit(4, -0.5, 0.5, lambda f: (2**f - 1) / f, lambda f: f / 2**f),
    "exp2m1": Fit(5, -0.5, 0.5, lambda f: (2**f - 1) / f, lambda f: f / (2**f - 1)),
    "coarse weight": Fit(2, 1, 2, lambda m: 252 / 256 * 2**m, lambda m: 2**-m),
    "log1p": Fit(
        7, -0.293, 0.4143, lambda f: (math.log1p(f) - f) / f**2, lambda f: f * f / math.log1p(f)
    ),
    "softplus": Fit(
        8, 1e-4, 1, lambda f: (math.log1p(f) - f) / f**2, lambda f: f * f / math.log1p(f)
    ),
    "sinh": odd_series(math.sinh, 2, 1),
    "sin": odd_series(math.sin, 2, 0.8),
    "cos": Fit(3, 1e-4, 0.64, lambda z: (math.cos(z**0.5) - 1) / z, lambda z: z),
    "asin": odd_series(math.asin, 4, 0.5),
    "atan": odd_series(math.atan, 7, 1),
    "erf": Fit(
        7,
        1e-4,
        4,
        lambda t: math.log2(math.erfc(t)) / t,
        lambda t: t * math.log(2) * math.erfc(t) / math.erf(t),
    ),
    "erfc": Fit(9, -1, 0.675, scaled_erfc, lambda u: 1 / scaled_erfc(u)),
}


def minimax(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Lawson's method: least squares, with the points reweighted by their errors."""
    emphasis = np.ones(len(values))
    sizes = np.abs(basis).max(axis=0)
    for _ in range(60):
        root = np.sqrt(emphasis)
        terms = np.linalg.lstsq(basis / sizes * root[:, None], values * root, rcond=None)[0] / sizes
        emphasis *= np.abs(basis @ terms - values) + 1e-30
        emphasis /= emphasis.sum()
    return np.asarray(terms)


def solve(fit: Fit) -> tuple[list[float], float]:
    """Rounds one term at a time to float, and lets the higher ones make up for it."""
    points = fit.low + (fit.high - fit.low) * (1 - np.cos(np.linspace(0, np.pi, 400))) / 2
    weights = np.array([abs(fit.weight(x)) for x in points])
    rest = np.array([fit.target(x) for x in points]) * weights
    basis = np.vander(points, fit.degree + 1, increasing=True) * weights[:, None]
    terms = []
    for power in range(fit.degree + 1):
        terms.append(float(np.float32(minimax(basis[:, power:], rest)[0])))
        rest -= terms[-1] * basis[:, power]
    return terms[::-1], float(np.abs(rest).max())


def solve_normal_tail() -> tuple[list[float], list[float]]:
    """The normal tail over exp(-t^2 / 2), as a ratio. Each round solves a linear problem."""
    t = 13 * (1 - np.cos(np.linspace(0, np.pi, 400))) / 2
    ratio = np.array([math.erfc(x / 2**0.5) / 2 * math.exp(x * x / 2) for x in t])
    basis = np.stack([t**k for k in (3, 2, 1)] + [-ratio * t**k for k in (4, 3, 2, 1)], axis=1)
    below = [1.0]
    for _ in range(6):
        weights = 1 / ratio / (1 + t * t / 2) / np.polyval(below, t)
        terms = minimax(basis * weights[:, None], (ratio - 0.5) * weights)
        below = [*terms[3:], 1.0]
    return [*terms[:3], 0.5], below


def spell(terms: list[float]) -> str:
    return ", ".join(f"{np.float32(term):.9g}F" for term in terms)


if __name__ == "__main__":
    for name, row in FITS.items():
        found, error = solve(row)
        print(f"{name} (error {error:.1e}): {spell(found)}")
    print("normal tail:", " over ".join(map(spell, solve_normal_tail())))
