"""Test vectors of an integer-only model."""

import gc

import fxq
import numpy as np

QDQ = """fxir 1
%x = placeholder : s8[n, 3]
%s = get_attr : f32[] = [0.5]
%z = get_attr : s32[] = [0]
%codes = get_attr : s8[2, 3] = [1, 2, 3, -4, 5, -6]
%d = dequantize(%x, %s, %z, dtype=s8, qmin=-128, qmax=127)
%w = dequantize(%codes, %s, %z, dtype=s8, qmin=-128, qmax=127)
%r = linear(%d, %w) from "fc"
%y = quantize(%r, %s, %z, dtype=s8, qmin=-128, qmax=127)
output(%y)
"""


def test_a_step_has_its_inputs_constants_and_outputs(tmp_path):
    (tmp_path / "qdq.fxir").write_text(QDQ)
    model = fxq.load(tmp_path / "qdq.fxir").run_passes("lower-integers(rounding=floor)")
    x = np.array([[7, -9, 11], [1, 0, 0]], np.int8)
    (step,) = [step for step in model.vectors(x) if step.op == "int_linear"]
    gc.collect()
    assert (step.origin, step.kernel) == ("fc", "integer-layer")
    assert "rounding=floor" in step.statement
    np.testing.assert_array_equal(step.inputs["x"], x)
    sums = x.astype(np.int32) @ step.inputs["weight"].T
    np.testing.assert_array_equal(step.outputs["result"], sums >> 1)
    np.testing.assert_array_equal(step.outputs["result"], model.run(x)[0])
