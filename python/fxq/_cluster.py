"""Calibration on a Dask cluster: a task for each shard, and a merge here.

All that a task needs is in the scheduler's graph, and nothing is scattered, so Dask can repeat
whatever a lost worker held.
"""

import os
import pickle
import uuid
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ._arrays import Array, view_of
from ._data import Data
from ._errors import InvalidError, ModelWarning
from ._job import Job
from ._model import Model
from ._native import Handle, Memory, Progress, lib
from ._settings import Setting
from ._statistics import Statistics

if TYPE_CHECKING:
    from distributed import Client

SHARDS_PER_WORKER = 4
MOST_SHARD_BYTES = 64 << 20

Results = Generator[tuple[Statistics, list[str]], None, None]


@dataclass
class Shard:
    data: Data  # a path with all the samples, or this shard's alone
    first: int  # the number of the first sample in `data`
    total: int
    settings: Mapping[str, Setting]
    threads: int
    isa: str | None


def calibrate_shard(pickled_model: bytes, shard: Shard) -> tuple[Statistics, list[str]]:
    job = Job(shard.settings, shard.threads, shard.isa)
    with job.context:
        graph, held = job.open(pickle.loads(pickled_model), shard.data)
        own = held.pointer
        if isinstance(shard.data.source, str) and own.count != shard.total:
            raise InvalidError(
                f"{shard.data.source}: a worker sees {own.count} samples, not {shard.total}"
            )
        read = job.context.callback(
            "fxq_samples", "read", lambda index: own.read(own.user, index - shard.first)
        )
        samples = Memory().options(
            "fxq_samples", count=shard.total, read=read, stackable=own.stackable
        )
        return job.calibrate(graph, samples), job.context.take_warnings()


def _copies(job: Job, graph: Handle, samples: Handle, indices: range) -> Iterator[list[Array]]:
    inputs = range(lib.fxq_graph_input_count(graph.pointer))
    for index in indices:
        tensors = samples.pointer.read(samples.pointer.user, index)
        job.context.check()
        yield [view_of(tensors + i, samples).copy() for i in inputs]


def _submit(client: "Client", *call: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(*call, key=f"fxq-calibrate-{uuid.uuid4().hex}")


def calibrate_on(
    client: "Client",
    model: Model,
    data: Data,
    count: int | None,
    settings: Mapping[str, Setting],
    threads: int,
    isa: str | None,
    progress: Progress | None,
) -> Statistics:
    if "shard" in settings or (count is not None and count < 1):
        raise InvalidError("with a client, give `shards` as a count from 1, and no `shard`")
    slots = max(sum(client.nthreads().values()), 1)
    job = Job(settings)
    with job.context:
        graph, samples = job.open(model, data)
        total = samples.pointer.count
        path = os.path.abspath(data.source) if isinstance(data.source, str | os.PathLike) else None
        if count is None:
            (sample,) = _copies(job, graph, samples, range(1))
            sent = 0 if path else total * sum(array.nbytes for array in sample)
            count = max(SHARDS_PER_WORKER * slots, sent // MOST_SHARD_BYTES + 1)
        bounds = [total * i // min(count, total) for i in range(min(count, total) + 1)]

        def shards() -> Iterator[Shard]:
            for i, (first, end) in enumerate(pairwise(bounds)):
                source = path or list(_copies(job, graph, samples, range(first, end)))
                state = data.state if path else False  # copies have theirs already
                part = Data(source, whole=data.whole, state=state, **data.options)
                named = {**settings, "shard": f"{i}/{len(bounds) - 1}"}
                # Dask gives a task one core.
                yield Shard(part, 0 if path else first, total, named, threads or 1, isa)

        return _merged(_results(client, model, shards(), 2 * slots), total, progress)


def _results(client: "Client", model: Model, shards: Iterator[Shard], most_pending: int) -> Results:
    """In order. Few tasks exist at once, so that the scheduler never holds all the samples."""
    shared = _submit(client, bytes, pickle.dumps(model))
    pending: deque[Any] = deque()
    try:
        for shard in shards:
            pending.append(_submit(client, calibrate_shard, shared, shard))
            if len(pending) > most_pending:
                yield pending[0].result()
                pending.popleft()
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        client.cancel([shared, *pending])


def _merged(results: Results, total: int, progress: Progress | None) -> Statistics:
    merged = None
    with closing(results):
        for stats, heard in results:
            for message in heard:
                warnings.warn(message, ModelWarning, stacklevel=4)
            if merged:
                merged.merge(stats)
            merged = merged or stats
            if progress:
                progress("calibrating", merged.sample_count, total)
    assert merged
    return merged
