"""How far a quantized model is from float, and which layers are at fault."""

from dataclasses import dataclass
from pathlib import Path

from ._data import Data, Source, as_data, open_samples
from ._model import Model
from ._native import Context, FilePath, Memory, Progress, c_string, lib, text
from ._verdict import Verdict, read_verdict


@dataclass(frozen=True)
class Layer:
    name: str
    """Its origin in the float model, which the setting `exclude_node` accepts."""
    op: str
    sqnr_db: float
    """Of the worst output, with this layer alone quantized."""
    share: float
    """Of all the layers' noise, from 0 to 1."""
    macs: int
    is_estimate: bool = False
    """It was measured together with other quiet layers."""


@dataclass(frozen=True)
class Comparison:
    """Signal-to-noise ratios in decibels, the worst first. Infinity is exact."""

    samples: int
    outputs: dict[str, float]
    """Labels are left out, since they have no decibels; `verdict` has their agreement."""
    layers: list[Layer]
    verdict: Verdict


def compare(
    exact: Model,
    quantized: Model,
    data: Data | Source,
    *,
    report: FilePath | None = None,
    ranked_samples: int = 0,
    threads: int = 0,
    isa: str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """As `fxq compare`. `report` names an HTML page to write, with histograms and the drawing."""
    context = Context(progress)
    memory = Memory()
    options = memory.options(
        "fxq_harm_options",
        ranked_samples=ranked_samples,
        with_tensors=report is not None,
        isa=isa,
        threads=threads,
    )
    with context:
        before, after = exact._copy_into(context), quantized._copy_into(context)
        samples = open_samples(context, before, as_data(data))
        judging = memory.options("fxq_judge_options", isa=isa, threads=threads)
        judged = context.own(
            lib.fxq_judge(before.pointer, after.pointer, samples.pointer, judging),
            lib.fxq_verdict_free,
        )
        measured = lib.fxq_measure_harm(before.pointer, after.pointer, samples.pointer, options)
        owner = context.own(measured, lib.fxq_harm_free)
        harm = owner.pointer
        if report is not None:
            drawing = memory.options("fxq_drawing_options", compact=True, harm=harm)
            title = c_string(Path(report).stem)
            lib.fxq_save_report(after.pointer, c_string(report), title, drawing)
    verdict = read_verdict(judged.pointer)
    outputs = ((name, output.expected_db) for name, output in verdict.outputs.items())
    figures = [(name, db) for name, db in outputs if db is not None]
    layers = (harm.layers[i] for i in range(harm.layer_count))
    return Comparison(
        harm.samples,
        dict(sorted(figures, key=lambda figure: figure[1])),
        [
            Layer(text(x.name), text(x.op), x.sqnr_db, x.share, x.macs, bool(x.is_estimate))
            for x in layers
        ],
        verdict,
    )
