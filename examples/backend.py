"""A backend for a device that has only int8 linear layers. usage: backend.py INT8_MODEL"""

import sys
from collections.abc import Callable

import fxq
import numpy as np
from fxq.backend import Arrays, Layer
from numpy.typing import NDArray

npu = fxq.Backend("npu", form="lowered", layout="channels-first", activations="s8")


def is_plain(layer: Layer) -> bool | str:
    x = layer.arg("x")
    if x is None or x.scale is None:
        return "its input's scale is not constant"
    if layer.arg("residual") or layer.literal("function") != "none":
        return "it has a fused residual or function"
    return True


@npu.converter("qlinear", supports=is_plain)
def linear(layer: Layer) -> Callable[[Arrays], NDArray[np.generic]]:
    x, weight, bias, y = layer.arg("x"), layer.arg("weight"), layer.arg("bias"), layer.result
    assert x and weight and x.scale is not None and weight.zero_point is not None
    centred = weight.data - weight.zero_point[:, None]
    low, high, qmin, qmax = (
        np.array(layer.literal(name)) for name in ("min", "max", "qmin", "qmax")
    )

    def run(arrays: Arrays) -> NDArray[np.generic]:
        sums = (arrays[x] - x.zero_point) @ centred.T
        real = np.clip(sums * x.scale * weight.scale + (arrays[bias] if bias else 0), low, high)
        if y.scale is not None:
            real = np.clip(np.rint(real / y.scale) + y.zero_point, qmin, qmax)
        return np.asarray(real, y.dtype)

    return run


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: backend.py MODEL")
    model = fxq.load(sys.argv[1])
    taken = model.partition(npu)
    print(f"npu takes {taken.claimed_macs} of {taken.macs} multiply-adds")
    for claim in taken.claims:
        print(f"  {claim.op:12} {claim.reason or 'taken'}")


if __name__ == "__main__":
    main()
