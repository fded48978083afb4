"""Complex numbers and Fourier transforms. Inputs and results are real, with pairs for parts."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .draw import Arguments, add, between, flip, floats, operator_named, perhaps, pick, several


def on_reals(name: str, *args: Any) -> Any:
    y = operator_named(name)(*args)
    return torch.view_as_real(y.resolve_conj()) if y.is_complex() else y.resolve_neg()


def on_pairs(name: str, pairs: Tensor, *args: Any) -> Any:
    return on_reals(name, torch.view_as_complex(pairs), *args)


def signal(*last: int) -> Tensor:
    return floats(*several(between(2, 3), 2, 9), *last)


def norm() -> str | None:
    return pick([None, "forward", "backward", "ortho"])


def along_one(*last: int) -> Arguments:
    return signal(*last), perhaps(between(2, 12)), between(-2, 1), norm()


def along_two(*last: int) -> Arguments:
    return signal(*last), perhaps(several(2, 2, 12)), pick([[-2, -1], [1, 0]]), norm()


def framing() -> Arguments:
    width = between(5, 8)
    return 8, between(1, 4), width, floats(width).abs() + 0.5


real = partial(add, using=on_reals, sums=True, atol=2e-5, spoils=0)
paired = partial(real, using=on_pairs)

paired("real imag angle conj _conj conj_physical _conj_physical", lambda: [signal(2)])
paired("view_as_real abs exp neg", lambda: [signal(2)])
real("view_as_complex", lambda: [signal(2)])
real("complex polar", lambda: [floats(3, 4), floats(pick([1, 4]))])
real("fft_fft fft_ifft fft_rfft fft_ihfft", along_one)
paired("fft_fft fft_ifft fft_irfft fft_hfft", partial(along_one, 2))
real("fft_rfft2 fft_rfftn fft_ihfft2 fft_ihfftn", along_two)
paired("fft_fft2 fft_fftn fft_ifft2 fft_ifftn", partial(along_two, 2))
paired("fft_irfft2 fft_irfftn fft_hfft2 fft_hfftn", partial(along_two, 2))
real("_fft_r2c", lambda: [signal(), pick([[1], [0, 1]]), between(0, 2), flip()])
paired("_fft_c2c", lambda: [signal(2), pick([[1], [0, 1]]), between(0, 2), flip()])
paired("_fft_c2r", lambda: [floats(3, 5, 2), pick([[1], [0, 1]]), between(0, 2), between(8, 9)])
real("stft.default", lambda: [floats(2, between(8, 30)), *framing(), flip(), flip(), True])
paired("istft", lambda: [floats(2, 5, between(3, 9), 2), *framing(), True, flip()])
real("hann_window hamming_window blackman_window", lambda: [between(0, 9), flip()])
real("fft_fftshift fft_ifftshift", lambda: [signal(), pick([None, [0], [-1, 0]])])
real("fft_fftfreq fft_rfftfreq", lambda: [between(1, 9), pick([1.0, 0.25])])
