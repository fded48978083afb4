"""Elementwise operators, Python's arithmetic on numbers, reductions and creation."""

import math
import operator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .draw import (
    FAR_VALUES,
    ODD_VALUES,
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
    integers,
    number,
    operator_named,
    perhaps,
    pick,
    shape,
    size,
)

each = partial(add, odd_values=ODD_VALUES + FAR_VALUES)
summing = partial(add, sums=True, atol=2e-5)


def some() -> Tensor:
    return anything(*shape())


def reals() -> Tensor:
    return floats(*shape())


def like(x: Tensor, make: Any = anything) -> Any:
    return make(*broadcast_with(list(x.shape)))


def whole() -> Tensor:
    return pick([integers, integers, bools])(*shape())


each(
    "abs neg relu sigmoid tanh erf erfc special_erfc exp exp2 expm1 log log1p log2 log10 sqrt rsqrt"
    " reciprocal sin cos tan asin acos atan sinh cosh asinh acosh atanh sign sgn square"
    " special_expit deg2rad rad2deg frac floor ceil round trunc fix isnan isinf isposinf isneginf"
    " isfinite logical_not silu hardswish mish relu6 hardsigmoid selu log_sigmoid nan_to_num",
    lambda: [some()],
)
add("sinc special_sinc", lambda: [some()])
each("log_sigmoid_forward", lambda: [reals()], results=1)
add("round.decimals", lambda: (reals(), {"decimals": between(-1, 2)}))
add("logit special_logit", lambda: (reals().sigmoid(), pick([None, 1e-6, 0.2, 0.6])), atol=2e-5)
each("nan_to_num", lambda: (reals(), perhaps(number()), perhaps(7.0), perhaps(-7.0)))
each("leaky_relu celu", lambda: (reals(), pick([0.01, 0.3, 2.0, -0.5])))
each("hardshrink softshrink", lambda: (reals(), pick([0.0, 0.5, 1.0])))
each("elu", lambda: (reals(), number(), pick([1, 2.0]), pick([1, 0.5, 3])))
# PyTorch's kernels disagree on the GELU of infinity.
add(
    "gelu",
    lambda: (reals(), {"approximate": pick(["none", "tanh"])}),
    odd_values=(math.nan, 0.0, *FAR_VALUES),
)
each("softplus", lambda: (reals(), pick([1, 1, 0.5, 3, -2]), pick([20, 20, 1, 50])))
each("threshold", lambda: (some(), number(), number()))
each("hardtanh", lambda: (some(), pick([-1, 0, -0.5]), pick([1, 6, 0.5])))
each("clamp clip", lambda: (some(), perhaps(number()), perhaps(number())))
each("clamp.Tensor", given(some, lambda x: (perhaps(like(x)), perhaps(like(x)))))
each("clamp_min clamp_max", given(some, lambda x: [pick([number(), like(x), math.nan])]))
add("glu", lambda: (floats(size(), 2 * size(), 2), between(1, 2)))
each("prelu", given(lambda: floats(*shape(2)), lambda x: [floats(pick([1, x.shape[1]]))]))

WITH_NUMBERS = (
    "add sub subtract rsub mul multiply div divide true_divide pow float_power eq ne not_equal"
    " lt less le less_equal gt greater ge greater_equal"
)
ON_TENSORS = (
    "atan2 hypot logaddexp minimum maximum min.other max.other logical_and logical_or logical_xor"
)
each(f"{WITH_NUMBERS} {ON_TENSORS}", given(some, lambda x: [like(x)]))
each(WITH_NUMBERS, lambda: (some(), number()))
each("pow", lambda: (some(), pick([0.5, -0.5, -1, -2, 3])))
each("pow.Scalar", lambda: (number(), some()))
add("floor_divide remainder fmod", given(some, lambda x: [pick([like(x), like(x), number()])]))
add("div", given(some, lambda x: (like(x), {"rounding_mode": pick(["floor", "trunc"])})))
add("add sub rsub", given(some, lambda x: (like(x), {"alpha": number()})), atol=1e-5)
add("addcmul addcdiv", given(reals, lambda x: (like(x), like(x), {"value": number()})), atol=2e-5)
add(
    "lerp",
    given(reals, lambda x: (like(x, floats), pick([like(x, floats), number()]))),
    atol=2e-5,
)
each("where", given(lambda: bools(*shape()), lambda x: (like(x), pick([like(x), number()]))))
each("masked_fill", given(some, lambda x: (like(x, bools), pick([number(), -math.inf]))))
add("bitwise_not", lambda: [whole()])
add(
    "bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__",
    given(whole, lambda x: [pick([like(x, integers), like(x, bools), 6])]),
)
add(
    "bitwise_left_shift bitwise_right_shift __lshift__ __rshift__",
    given(whole, lambda x: [pick([like(x, integers), 3, 70])]),
)
add(
    "__iand__ __ior__ __ixor__ __ilshift__ __irshift__",
    lambda: (integers(*shape()), between(0, 5)),
    lambda name, x, y: operator_named(name)(x.clone(), y),
)

FUNCTIONS = {"sym_sqrt": torch._sym_sqrt, "pos": torch.sym_float}


def on_numbers(name: str, x: Tensor, y: Tensor) -> Tensor:
    """Python's operator of that name, on numbers that come from data."""
    function = FUNCTIONS.get(name) or getattr(operator, name, None) or getattr(torch, name)
    a, b = x.item(), y.item()
    arguments = {
        "and_": (a > 0, b > 0),
        "or_": (a > 0, b > 0),
        "sym_not": (a > b,),
        "sym_ite": (a > b, a, b),
        "lshift": (a, 2),
        "rshift": (a, 2),
        "sym_int": (a / 4,),
    }.get(name, (a * a,) if name.endswith(("sqrt", "float", "pos")) else (a, b))
    return torch.scalar_tensor(function(*arguments))


def two_numbers() -> Arguments:
    return torch.tensor(between(-9, 9)), torch.tensor(pick([-4, -1, 2, 3]))


add(
    "and_ or_ floordiv truediv mod lshift rshift sym_max sym_min sym_not sym_ite _sym_sqrt"
    " sym_float",
    two_numbers,
    on_numbers,
)
add("sym_sqrt", two_numbers, on_numbers, renamed=("torch._sym_sqrt", "torch.sym_sqrt"))
add("sym_int", two_numbers, on_numbers, renamed=("math.trunc", "torch.sym_int"))
add("pos", two_numbers, on_numbers, renamed=("torch.sym_float", "_operator.pos"))


def over_axes(x: Tensor) -> Arguments:
    return axes(x), flip()


def over_axis(x: Tensor) -> Arguments:
    return axis(x), flip()


def order() -> float:
    return pick([2, 2, 1, 0, 3, 0.5, -1, math.inf, -math.inf])


summing("sum mean prod", lambda: [some()])
summing("sum mean logsumexp", given(some, over_axes))
summing("prod", given(some, over_axis))
each("max min argmax argmin any all count_nonzero aminmax", lambda: [some()])
each("amax amin any all", given(some, over_axes))
each("max.dim min.dim argmax argmin any all", given(some, over_axis))
each("count_nonzero", given(some, lambda x: [axes(x)]))
each("aminmax", given(some, lambda x: [{"dim": axis(x), "keepdim": flip()}]))
summing(
    "var std var_mean std_mean",
    given(reals, lambda x: (axes(x), {"correction": pick([0, 1, 2, 0.5]), "keepdim": flip()})),
)
summing("linalg_vector_norm norm", given(reals, lambda x: (order(), axes(x) or [0], flip())))
summing("linalg_norm", given(reals, lambda x: (order(), [axis(x)], flip())))
summing("linalg_norm", lambda: (floats(size(), size()), pick([None, "fro"])))
summing("cumsum cumprod", given(some, lambda x: [axis(x)]))
add("softmax log_softmax _safe_softmax", given(reals, lambda x: [axis(x)]), atol=1e-5)
add("_softmax _log_softmax", given(reals, lambda x: (axis(x), False)), atol=1e-5)
each(
    "sort argsort", given(some, lambda x: [{"stable": True, "dim": axis(x), "descending": flip()}])
)
# PyTorch does not say which of equal elements topk takes.
each("topk", given(some, lambda x: (between(0, 3), axis(x), flip())), results=1)
add("topk", given(reals, lambda x: (between(0, 3), axis(x), flip())), odd_values=())
summing("cosine_similarity", given(reals, lambda x: (like(x, floats), axis(x))))
summing("pairwise_distance", given(reals, lambda x: (like(x, floats), order(), 1e-6, flip())))
add(
    "cdist _cdist_forward",
    lambda: (floats(2, pick([size(), 30]), 3), floats(2, size(), 3), abs(order()), None),
    sums=True,
    atol=2e-4,
    more_nan=True,
)
summing(
    "_weight_norm _weight_norm_interface",
    given(lambda: floats(size(), size()), lambda v: (floats(len(v), 1), 0)),
    results=1,
)


def plus(name: str, x: Tensor, *args: Any, **keywords: Any) -> Any:
    """A program needs an input."""
    return x + 1, operator_named(name)(*args, **keywords)


def emptied(name: str, x: Tensor, *args: Any) -> Tensor:
    takes_tensor = name.startswith("new_") or name.endswith("_like")
    return operator_named(name)(*[x] * takes_tensor, *args).fill_(2) + x.sum()


def typed() -> dict[str, Any]:
    return {"dtype": pick([None, torch.float32, torch.float64, torch.int64, torch.int32])}


def end() -> float:
    return pick([between(-9, 40), between(-90, 400) / 10])


add("zeros ones", lambda: (floats(), shape(), typed()), plus)
add("full", lambda: (floats(), shape(), number(), typed()), plus)
add("eye", lambda: (floats(), size(), size(), typed()), plus)
add("scalar_tensor", lambda: (floats(), number(), typed()), plus)
add(
    "arange",
    lambda: (floats(), end(), end(), pick([1, 2, 0.3, -1, -0.7]), typed()),
    plus,
    atol=1e-5,
)
add("arange", lambda: (floats(), end(), typed()), plus)
add("linspace", lambda: (floats(), end(), end(), between(0, 50), typed()), plus, atol=1e-5)
add("zeros_like ones_like", lambda: (some(), typed()))
add("full_like", lambda: (some(), number(), typed()))
add("new_zeros new_ones", lambda: (some(), shape()))
add("new_full", lambda: (some(), shape(), number()))
add("zero", lambda: [some()])
add("fill", lambda: (some(), number()))
add("copy", given(reals, lambda x: [like(x)]))
add("empty new_empty", lambda: (floats(), shape()), emptied)
add("empty_like", lambda: [floats(size())], emptied)
add("empty_strided new_empty_strided", lambda: (floats(), [2, 3], [1, 2]), emptied)
add("empty_permuted", lambda: (floats(), [size(), size()], [1, 0]), emptied)
add(
    "item _local_scalar_dense",
    lambda: [pick([floats(), floats(1), integers(1)])],
    lambda name, x: torch.ones(2) * operator_named(name)(x),
)
add(
    "_assert_tensor_metadata",
    lambda: [reals()],
    lambda name, x: (operator_named(name)(x, dtype=torch.float32), x + 1)[1],
)
