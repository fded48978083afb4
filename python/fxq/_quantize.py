"""Quantizing and calibrating."""

import warnings
from contextlib import nullcontext
from typing import TYPE_CHECKING

from ._cluster import calibrate_on
from ._data import Data, Source, as_data
from ._errors import InvalidError, ModelWarning
from ._job import Job
from ._model import Model
from ._native import Progress, ffi, lib
from ._session import State
from ._settings import Setting, described
from ._statistics import Statistics
from ._verdict import read_verdict

if TYPE_CHECKING:
    from distributed import Client


def quantize(
    model: Model,
    data: Data | Source | None = None,
    *,
    stats: Statistics | None = None,
    state: State = False,
    threads: int = 0,
    isa: str | None = None,
    progress: Progress | None = None,
    **settings: Setting,
) -> Model:
    """A quantized copy of the model, calibrated on `data` or by `stats`.

    `dynamic=True`, `weight_only=True` and `weight_bits=4` need neither. Nor does a model that is
    quantized already, which needs a `target`: a built-in one's name, a YAML file or a Target.

    `settings` are those of docs/quantization.md, with underscores for dashes. `progress` is called
    with the stage, the steps done and their total; an exception from it ends the job. The result's
    `verdict` says how good it is. With `state`, the data is a stream: see Data.
    """
    job = Job(settings, threads, isa, progress)
    job.options.verdict = slot = ffi.new("fxq_verdict **")
    with job.context:
        graph, samples = (
            (model._copy_into(job.context), None)
            if data is None
            else job.open(model, as_data(data, state))
        )
        with stats._context if stats else nullcontext():
            job.options.stats = stats._stats.pointer if stats else ffi.NULL
            given = samples.pointer if samples else ffi.NULL
            quantized = Model(job.context, lib.fxq_quantize(graph.pointer, given, job.options))
            owner = job.context.own(slot[0], lib.fxq_verdict_free)
    job.context.end_job()
    quantized.verdict = verdict = read_verdict(owner.pointer)
    failing = [name for name, output in verdict.outputs.items() if output.grade == verdict.grade]
    if verdict.grade not in (None, "good"):
        summary = verdict.outputs[failing[0]].summary
        message = f"output '{failing[0]}' is far from the float model's: {summary}"
        warnings.warn(message, ModelWarning, stacklevel=2)
    return quantized


def calibrate(
    model: Model,
    data: Data | Source,
    *,
    client: "Client | None" = None,
    shards: int | None = None,
    state: State = False,
    threads: int = 0,
    isa: str | None = None,
    progress: Progress | None = None,
    **settings: Setting,
) -> Statistics:
    """Records all that quantize() could need, under any settings.

    With a Dask `client`, its workers share the samples as that many `shards`. They need fxq, and
    if the data is a path they must see it too.
    """
    data = as_data(data, state)
    if client is not None:
        return calibrate_on(client, model, data, shards, settings, threads, isa, progress)
    if shards is not None:
        raise InvalidError('`shards` needs a `client`; for one part alone, give shard="I/N"')
    job = Job(settings, threads, isa, progress)
    with job.context:
        graph, samples = job.open(model, data)
        return job.calibrate(graph, samples.pointer)


quantize.__doc__ = (quantize.__doc__ or "") + described(lib.FXQ_SETTING_FOR_QUANTIZE)
calibrate.__doc__ = (calibrate.__doc__ or "") + described(lib.FXQ_SETTING_FOR_CALIBRATE)
