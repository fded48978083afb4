"""Telling whether weights have changed.

PyTorch counts no write through `.data` or a NumPy view, by a fused optimizer, or in inference mode.
Only reading every byte shows those.
"""

import secrets
from collections.abc import Collection, Hashable, Sequence

import torch
from torch.fx import Node

from .._native import ffi, lib
from .part import value_of

_KEY = ffi.new("uint64_t[]", [secrets.randbits(64), secrets.randbits(64)])


def _extent(weight: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last, as far as its storage has them."""
    if weight.is_contiguous():
        length = weight.nbytes
    else:
        steps = zip(weight.shape, weight.stride(), strict=True)
        length = (1 + sum((size - 1) * step for size, step in steps)) * weight.itemsize
    stored = weight.untyped_storage().nbytes() - weight.storage_offset() * weight.itemsize
    return int(max(min(length, stored), 0))


def content_state(weights: Sequence[torch.Tensor], threads: int) -> Hashable:
    """Changes with any write."""
    spans = [number for weight in weights for number in (weight.data_ptr(), _extent(weight))]
    fingerprint = lib.fxq_python_fingerprint(spans, len(weights), _KEY, threads)
    return fingerprint, *(weight.stride() for weight in weights)


def counted_state(weights: Sequence[torch.Tensor]) -> Hashable:
    """Changes with the writes that PyTorch counts, and costs next to nothing."""
    return tuple((w.data_ptr(), 0 if w.is_inference() else w._version) for w in weights)


def lookup_tables(weights: Collection[Node]) -> set[Node]:
    """Those that only embeddings read. A call needs few rows, so it can read them in place."""

    def is_table(node: Node) -> bool:
        fake = value_of(node)
        return (
            all(user.target is torch.ops.aten.embedding.default for user in node.users)
            and isinstance(fake, torch.Tensor)
            and fake.is_floating_point()
            and fake.is_contiguous()
        )

    return set(filter(is_table, weights))
