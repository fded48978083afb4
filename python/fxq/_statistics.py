"""What calibration records."""

from collections.abc import Callable

from ._native import Context, FilePath, Pointer, c_string, lib, scratch_file


class Statistics:
    """What a model's float values were on some samples. They can be pickled."""

    def __init__(self, context: Context, stats: Pointer) -> None:
        self._context = context
        self._stats = context.own(stats, lib.fxq_stats_free)

    @staticmethod
    def load(path: FilePath) -> "Statistics":
        """Reads what save() or `fxq calibrate` wrote."""
        context = Context()
        with context as ctx:
            return Statistics(context, lib.fxq_stats_load(ctx, c_string(path)))

    def save(self, path: FilePath) -> None:
        with self._context:
            lib.fxq_stats_save(self._stats.pointer, c_string(path))

    @property
    def sample_count(self) -> int:
        with self._context:
            return int(lib.fxq_stats_sample_count(self._stats.pointer))

    def merge(self, other: "Statistics") -> None:
        """Adds the other's samples. Those of another model, or that it has already, are refused."""
        # One order for all threads, so that none waits for another that waits for it.
        first, second = sorted((self._context, other._context), key=id)
        with first, second:
            lib.fxq_stats_merge(self._stats.pointer, other._stats.pointer)

    def __repr__(self) -> str:
        return f"<fxq.Statistics of {self.sample_count} samples>"

    def __reduce__(self) -> tuple[Callable[[bytes], "Statistics"], tuple[bytes]]:
        with scratch_file("model.stats") as path:
            self.save(path)
            return _from_bytes, (path.read_bytes(),)


def _from_bytes(content: bytes) -> Statistics:
    with scratch_file("model.stats") as path:
        path.write_bytes(content)
        return Statistics.load(path)
