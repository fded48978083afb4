"""Random operators. fxq's numbers are not PyTorch's, so the moments of many draws are compared."""

from typing import Any

import torch
from torch import Tensor

from .draw import Arguments, add, between, flip, operator_named, pick

DRAWS = 400_000


def moments(name: str, x: Tensor, *args: Any, **keywords: Any) -> Tensor:
    """A tensor among the arguments stands for DRAWS copies of `x`."""
    given = [x.expand(DRAWS).clone() if isinstance(arg, Tensor) else arg for arg in args]
    drawn = operator_named(name)(*given, **keywords).float()
    return torch.stack([drawn.mean(), drawn.std()]) + x


def shares(name: str, weights: Tensor, count: int, replacement: bool) -> Tensor:
    drawn = operator_named(name)(weights.expand(DRAWS // 4, -1), count, replacement)
    return (drawn[..., None] == torch.arange(len(weights))).float().mean(0)


def compare(names: str, *choices: Arguments) -> None:
    add(names, lambda: (torch.rand(1), *pick(choices)), moments, atol=0.03, odd_values=())


LIKE = torch.empty(0)
compare("rand randn", [[DRAWS]], [[2, DRAWS], {"dtype": torch.float64}])
compare("rand_like randn_like bernoulli", [LIKE])
compare("uniform normal_functional", [LIKE], [LIKE, 1.0, 2.0])
compare("normal", [LIKE, 2.0], [1.0, LIKE], [LIKE, LIKE], [1.0, 2.0, [DRAWS]])
compare("log_normal", [LIKE, 0.0, 0.5])
compare("exponential", [LIKE], [LIKE, 3.0])
compare("bernoulli", [LIKE, 0.2])
compare("randint", [3, [DRAWS]], [-4, 2, [DRAWS]])
compare("randint_like", [LIKE, 3], [LIKE, -4, 2])
compare("randperm", [17])
add(
    "multinomial",
    lambda: (torch.rand(between(3, 9)), between(1, 3), flip()),
    shares,
    atol=0.015,
    odd_values=(),
)
