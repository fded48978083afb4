"""Quantizing and calibrating."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

from ._cluster import calibrate_on
from ._data import Data, Source, as_data, open_samples
from ._errors import InvalidError
from ._job import Job, Setting
from ._model import Model
from ._native import Progress, ffi, lib
from ._statistics import Statistics

if TYPE_CHECKING:
    from distributed import Client


def quantize(
    model: Model,
    data: Data | Source | None = None,
    *,
    stats: Statistics | None = None,
    threads: int = 0,
    isa: str | None = None,
    progress: Progress | None = None,
    **settings: Setting,
) -> Model:
    """An int8 copy of the model, calibrated on `data` or by `stats`; `dynamic=True` needs neither.

    `settings` are those of docs/quantization.md, with underscores for dashes. `progress` is called
    with the stage, the steps done and their total; an exception from it ends the job.
    """
    job = Job(settings, threads, isa, progress)
    with job.context:
        graph = model._copy_into(job.context)
        samples = None if data is None else open_samples(job.context, graph, as_data(data))
        with stats._context if stats else nullcontext():
            job.options.stats = stats._stats.pointer if stats else ffi.NULL
            given = samples.pointer if samples else ffi.NULL
            quantized = Model(job.context, lib.fxq_quantize(graph.pointer, given, job.options))
    job.context.end_job()
    return quantized


def calibrate(
    model: Model,
    data: Data | Source,
    *,
    client: "Client | None" = None,
    shards: int | None = None,
    threads: int = 0,
    isa: str | None = None,
    progress: Progress | None = None,
    **settings: Setting,
) -> Statistics:
    """Records all that quantize() could need, under any settings.

    With a Dask `client`, its workers share the samples as that many `shards`. They need fxq, and
    if the data is a path they must see it too.
    """
    if client is not None:
        return calibrate_on(client, model, as_data(data), shards, settings, threads, isa, progress)
    if shards is not None:
        raise InvalidError('`shards` needs a `client`; for one part alone, give shard="I/N"')
    job = Job(settings, threads, isa, progress)
    with job.context:
        graph, samples = job.open(model, as_data(data))
        return job.calibrate(graph, samples.pointer)
