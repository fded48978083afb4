"""Views, movement and indexing."""

import random
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .draw import (
    Arguments,
    add,
    anything,
    axes,
    axis,
    between,
    bools,
    broadcast_with,
    flip,
    floats,
    given,
    indices,
    number,
    perhaps,
    pick,
    several,
    shape,
    size,
)

indexing = partial(add, indexes=True, atol=2e-5)


def some(least: int = 0, most: int = 3) -> Any:
    return lambda: anything(*shape(least, most))


def like(x: Tensor, *sizes: int) -> Tensor:
    return floats(*sizes).abs().to(x.dtype)


def resized(x: Tensor, along: int, length: int) -> list[int]:
    sizes = list(x.shape)
    sizes[along] = length
    return sizes


def along(rest: Any, least: int = 1) -> Any:
    """`rest` draws the arguments after the first from it and one of its axes."""
    return given(some(least), lambda x: rest(x, axis(x)))


def shuffled(x: Tensor) -> list[int]:
    return random.sample(range(x.ndim), x.ndim)


def position() -> int:
    return between(-6, 6)


add(
    "alias alias_copy clone contiguous detach detach_copy lift_fresh_copy positive ravel"
    " resolve_conj resolve_neg squeeze squeeze_copy flatten t t_copy numpy_T mT mH adjoint",
    lambda: [some()()],
)
add("lift_fresh", lambda: [some()()], renamed=("lift_fresh_copy.", "lift_fresh."))
DTYPES = [torch.float32, torch.float64, torch.float16, torch.int64, torch.int32, torch.bool]
# A cast of NaN or an infinity to an integer is undefined.
add("to", lambda: (some()(), pick(DTYPES)), odd_values=(0.0, -0.5, 2.5))
add("_to_copy", lambda: (some()(), {"dtype": pick([*DTYPES[:3], torch.bool])}))
add("type_as", lambda: (some()(), floats(1)))
add(
    "dropout alpha_dropout feature_dropout feature_alpha_dropout native_dropout",
    lambda: (floats(*shape(2)), 0.5, False),
    results=1,
)
add("view view_copy _unsafe_view reshape", given(some(), lambda x: [x.shape[::-1]]))
add("view_as reshape_as", given(some(), lambda x: [floats(*x.shape[::-1])]))
add("squeeze unsqueeze unsqueeze_copy unbind unbind_copy", along(lambda _, d: [d], 0))
add("unflatten", along(lambda x, d: (d, [1, x.shape[d]])))
add("permute permute_copy", given(some(0, 4), lambda x: [shuffled(x)]))
add(
    "transpose transpose_copy swapaxes swapdims movedim moveaxis flatten",
    given(some(0, 4), lambda x: (axis(x), axis(x))),
)
add(
    "expand expand_copy broadcast_to",
    given(some(), lambda x: [[size(), *(size() if n == 1 else n for n in x.shape)]]),
)
add("expand_as", given(some(), lambda x: [floats(size(), *x.shape)]))
add(
    "slice slice_copy",
    along(lambda _, d: (d, perhaps(position()), perhaps(position()), between(1, 3))),
)
add("narrow narrow_copy", along(lambda _, d: (d, between(-2, 2), between(0, 2))))
add("select select_copy", along(lambda _, d: (d, between(-2, 2))))
add(
    "split split_copy unsafe_split chunk unsafe_chunk tensor_split.sections",
    along(lambda _, d: (between(1, 4), d)),
)
add(
    "split_with_sizes split_with_sizes_copy unsafe_split_with_sizes",
    along(lambda x, d: ([1, 0, x.shape[d] - 1], d)),
)
add("tensor_split.indices", along(lambda _, d: ([position(), position()], d)))
add("select_scatter", along(lambda x, d: (like(x, *x.shape[1:]), 0, between(-2, 1))))
add("unfold", along(lambda _, d: (d, between(0, 3), between(1, 3))))
add("diagonal", given(some(2, 4), lambda x: (between(-4, 4), axis(x), axis(x))))
add("as_strided", lambda: (floats(40), several(2, 0, 4), several(2, 0, 5), between(0, 5)))


def slice_and_source(x: Tensor, d: int) -> Arguments:
    bounds = (perhaps(position()), perhaps(position()), between(1, 3))
    return like(x, *torch.ops.aten.slice(x, d, *bounds).shape), d, *bounds


def parts(d: int | None) -> list[Tensor]:
    x = some(1)()
    return [x, *(anything(*(x.shape if d is None else resized(x, d, size()))) for _ in range(2))]


def image(spatial: int) -> Tensor:
    return floats(size(), between(1, 3), *several(spatial, 1, 7))


add("slice_scatter", along(slice_and_source))
add("cat concat concatenate", lambda: (parts(-1), -1))
add("stack", lambda: (parts(None), between(-2, 1)))
add("vstack row_stack hstack", lambda: [parts(None)])
add("broadcast_tensors", lambda: [[x := some()(), anything(*broadcast_with(list(x.shape)))]])
add("meshgrid", lambda: ([floats(size()) for _ in range(3)], {"indexing": pick(["ij", "xy"])}))
add("repeat tile", lambda: (some()(), several(between(1, 4), 0, 3)))
add("repeat_interleave.self_int", along(lambda _, d: (between(0, 3), perhaps(d))))
add("roll", along(lambda _, d: ([between(-20, 20)], pick([[d], []]))))
add("flip", given(some(), lambda x: [axes(x)]))
add("tril triu", lambda: (some(2)(), position()))
add("diff", along(lambda x, d: (1, d, perhaps(like(x, *resized(x, d, 2))))))
add("constant_pad_nd", lambda: (some(2)(), several(pick([2, 4]), -2, 3), pick([0, 1, -1.5])))
add("pad", lambda: (image(2), several(4, -1, 3), pick(["reflect", "replicate", "circular"])))
for n in (1, 2, 3):
    add(
        f"reflection_pad{n}d replication_pad{n}d",
        partial(lambda n: (image(n), several(2 * n, -1, 2)), n),
    )
add("pixel_shuffle", lambda: (anything(size(), 8, size(), size()), between(1, 2)))
add("pixel_unshuffle", lambda: (anything(size(), 2, 6, 6 * size()), between(1, 3)))
add("channel_shuffle native_channel_shuffle", lambda: (floats(size(), 6, 2, size()), between(1, 3)))


def distinct(limit: int) -> Tensor:
    """Which of two writes to one place lasts is not defined."""
    return torch.randperm(limit)[: between(0, limit)]


def element_indices(x: Tensor, d: int) -> Tensor:
    sizes = [pick([n, n, max(n - 1, 0)]) for n in resized(x, d, size())]
    return indices(x.shape[d], *sizes)


def rows_and_source(x: Tensor, d: int) -> Arguments:
    rows = distinct(x.shape[d])
    return d, rows, like(x, *resized(x, d, len(rows)))


def scattered(x: Tensor, d: int) -> Arguments:
    places = element_indices(x, d)
    return d, places, like(x, *(n + between(0, 1) for n in places.shape))


def subscripts(x: Tensor) -> list[Tensor | None]:
    count = size()
    found = [perhaps(indices(n, *pick([[count], [2, 1], []]))) for n in x.shape]
    return pick([found, found, [bools(len(x))], [bools(*x.shape)]])


indexing("embedding", given(some(2, 2), lambda x: [indices(len(x), *shape())]))
indexing("index_select", along(lambda x, d: (d, indices(x.shape[d], *shape(0, 1)))))
indexing("gather", along(lambda x, d: (d, element_indices(x, d))))
indexing("take", given(some(), lambda x: [indices(x.numel(), *shape())]))
add("take_along_dim", along(lambda x, d: (indices(x.shape[d], *resized(x, d, 2)), perhaps(d))))
indexing("one_hot", lambda: (indices(5, *shape()), 5))
add("nonzero nonzero_numpy where.default", lambda: [some()()])
add("masked_select", given(some(), lambda x: [bools(*broadcast_with(list(x.shape)))]))
add("masked_scatter", given(some(), lambda x: (bools(*x.shape), like(x, x.numel() + 1))))
add("index _unsafe_index", given(some(1), lambda x: [subscripts(x)]))
add(
    "index_put _unsafe_index_put",
    given(some(1), lambda x: (subscripts(x), like(x), flip())),
    atol=2e-5,
)
add("index_copy", along(rows_and_source))
indexing("index_add", along(rows_and_source))
indexing("index_fill", along(lambda x, d: (d, indices(x.shape[d], size()), number())))
indexing("scatter", along(lambda x, d: (d, element_indices(x, d), number())))
indexing("scatter_add", along(scattered))
indexing(
    "scatter_reduce",
    along(lambda x, d: (*scattered(x, d), pick(["sum", "prod", "amax", "amin"]))),
)
add(
    "bucketize",
    lambda: (floats(*shape()), {"right": flip()}),
    lambda _, x, right: torch.bucketize(x, torch.tensor([-3.0, 0, 0, 1, 2.5]), right=right),
)
