"""Other libraries' tensors, through DLPack, and results that are written in place."""

import tracemalloc

import fxq
import numpy as np
import pytest
from conftest import saved

NEGATE = "fxir 1\n%x = placeholder : f32[n]\n%y = neg(%x)\noutput(%y)"
SELECT = """fxir 1
%x = placeholder : f32[n]
%zero = get_attr : f32[] = [0]
%mask = less(%zero, %x)
%ones = cast(%mask, dtype=s64)
%total = sum(%ones, axes=[0])
%read = read_sizes(%total, sizes=[k])
%places = nonzero(%mask, count=k)
%flat = reshape(%places, shape=[k])
%kept = gather(%x, %flat)
%y = neg(%x)
output(%kept, %y)"""


class Foreign:
    """A tensor that NumPy can reach only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Remote:
    def __dlpack__(self, **options):
        raise BufferError("it is on another device")

    def __dlpack_device__(self):
        return (2, 0)


def test_any_dlpack_tensor_serves_as_an_input_or_as_data(model, images):
    assert np.array_equal(model.run(Foreign(images))[0], model.run(images)[0])
    assert np.array_equal(model.run(Foreign(images[::2]))[0], model.run(images[::2])[0])
    expected = saved(fxq.quantize(model, images))
    assert saved(fxq.quantize(model, Foreign(images))) == expected
    assert saved(fxq.quantize(model, map(Foreign, np.split(images, 2)))) == expected


def test_a_tensor_that_cannot_be_shared_is_copied_or_refused():
    class Copyable(Remote):
        def __array__(self):
            return np.float32([1, 2])

    model = fxq.parse(NEGATE)
    assert model.run(Copyable())[0].tolist() == [-1, -2]
    with pytest.raises(fxq.InvalidError, match="input 'x': it is on another device"):
        model.run(Remote())
    with pytest.raises(fxq.InvalidError, match="output 0: it is on another device"):
        model.compile().run_into([Copyable()], np.float32([1, 2]))


def test_neither_an_input_nor_a_result_is_copied():
    program = fxq.parse(NEGATE).compile(threads=1)
    x, y = np.ones(1 << 18, np.float32), np.zeros(1 << 18, np.float32)
    tracemalloc.start()
    program.run_into([y], Foreign(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4 and (y == -1).all()
    first, second = program.run(x)[0], program.run(y)[0]
    assert (first == -1).all() and (second == 1).all() and first.ctypes.data % 64 == 0
    assert np.from_dlpack(first).ctypes.data == first.ctypes.data


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="imports are read-only")
def test_results_go_into_a_dlpack_tensor():
    y = np.zeros(2, np.float32)
    fxq.parse(NEGATE).compile().run_into([Foreign(y)], x=np.float32([1, 2]))
    assert y.tolist() == [-1, -2]


def test_a_size_that_depends_on_data_needs_only_room():
    program = fxq.parse(SELECT).compile()
    x = np.float32([1, -2, 3])
    assert [y.tolist() for y in program.run(x)] == [[1, 3], [-1, 2, -3]]
    outputs = [np.zeros(3, np.float32), np.zeros(3, np.float32)]
    kept, _ = program.run_into(outputs, x)
    assert kept.tolist() == [1, 3] and np.shares_memory(kept, outputs[0])
    with pytest.raises(fxq.InvalidError, match="needs 8 bytes, but its buffer has 4"):
        program.run_into([outputs[0][:1], outputs[1]], x)


def test_unfit_outputs_are_refused():
    program = fxq.parse(NEGATE).compile()
    x = np.float32([1, 2])
    for outputs, error in [
        (x.copy(), "a list of 1 arrays"),
        ([[0.0, 0.0]], "expected an array, not list"),
        ([np.zeros(2, np.int32)], r"expected f32\[2\], not int32\[2\]"),
        ([np.zeros(3, np.float32)], r"expected f32\[2\], not float32\[3\]"),
        ([np.zeros(4, np.float32)[::2]], "contiguous and writable"),
        ([np.frombuffer(bytes(8), np.float32)], "contiguous and writable"),
        ([x], "overlaps input 'x'"),
    ]:
        with pytest.raises(fxq.InvalidError, match=error):
            program.run_into(outputs, x)
    assert x.tolist() == [1, 2]
