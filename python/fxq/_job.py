"""What quantizing and calibrating share: a graph of their own, and fxq_quantize_options."""

from collections.abc import Mapping
from os import PathLike

from ._data import Data, open_samples
from ._model import Model
from ._native import Context, Handle, Memory, Pointer, Progress, lib
from ._settings import Setting, rows_of
from ._statistics import Statistics
from ._target import Target, register


class Job:
    """Use it inside `with job.context`. The settings are checked at once."""

    def __init__(
        self,
        settings: Mapping[str, Setting],
        threads: int = 0,
        isa: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.context = Context(progress)
        self._memory = Memory()
        target = settings.get("target")
        if isinstance(target, Target | PathLike | str):
            with self.context as ctx:
                settings = {**settings, "target": register(ctx, target)}
        rows = self._memory.new("fxq_setting[]", rows_of(settings))
        self.options = self._memory.options(
            "fxq_quantize_options",
            settings=rows,
            setting_count=len(rows),
            threads=threads,
            isa=isa,
        )
        with self.context as ctx:
            lib.fxq_quantize_check(ctx, self.options)

    def open(self, model: Model, data: Data) -> tuple[Handle, Handle]:
        """Its copy of the graph, and the samples."""
        graph = model._copy_into(self.context)
        return graph, open_samples(self.context, graph, data, self.options)

    def calibrate(self, graph: Handle, samples: Pointer) -> Statistics:
        stats = Statistics(self.context, lib.fxq_calibrate(graph.pointer, samples, self.options))
        self.context.end_job()
        return stats
