"""How good a quantized model is. docs/accuracy.md explains the figures."""

import math
from dataclasses import dataclass

from ._native import Pointer, text

READINGS = ("numbers", "scores", "labels")
GRADES = ("good", "poor", "useless")


@dataclass(frozen=True)
class OutputVerdict:
    """Labels have no decibels, and plain numbers no agreement."""

    read_as: str
    grade: str
    expected_db: float | None
    typical_db: float | None
    worst_db: float | None
    pooled_db: float | None
    worst_sample: int
    agreement: float | None
    clear_decisions: int
    changed_decisions: int
    summary: str
    kl_nats: float | None = None
    """A language model's mean KL divergence from float. `agreement` is then of top tokens."""
    is_cache: bool = False
    """A language model reads it back, so it is graded good whatever its figures."""
    spectral_distance_db: float | None = None
    """Of synthesized sound from the float model's. A small one is good, whatever the waveform."""


@dataclass(frozen=True)
class Verdict:
    grade: str | None
    """Of the worst output: "good", "poor" or "useless". None for "good" with no basis."""
    samples: int
    outputs: dict[str, OutputVerdict]
    no_basis: str | None
    """Why the figures do not predict new data, if they do not."""
    repairs: list[str]
    """What quantize() changed unasked, and why."""


def _known(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


def _read_output(output: Pointer) -> OutputVerdict:
    return OutputVerdict(
        READINGS[output.reading],
        GRADES[output.grade],
        _known(output.expected_db),
        _known(output.typical_db),
        _known(output.worst_db),
        _known(output.pooled_db),
        output.worst_sample,
        _known(output.agreement),
        output.clear_decisions,
        output.changed_decisions,
        text(output.summary),
        _known(output.kl_nats),
        bool(output.is_cache),
        _known(output.spectral_distance_db),
    )


def read_verdict(verdict: Pointer) -> Verdict:
    outputs = [verdict.outputs[i] for i in range(verdict.output_count)]
    return Verdict(
        GRADES[verdict.grade] if verdict.grade or not verdict.no_basis else None,
        verdict.samples,
        {text(output.name): _read_output(output) for output in outputs},
        text(verdict.no_basis) if verdict.no_basis else None,
        [text(verdict.repairs[i]) for i in range(verdict.repair_count)],
    )
