import ctypes
import subprocess

import fxq
import numpy as np
import pytest

RUNNING_TOTAL = """fxir 1
%x = placeholder : f32[n]
%past = placeholder : f32[n]
%total = add(%x, %past)
%y = neg(%total)
output("y" = %y, "total" = %total)
"""


def test_emitted_code_keeps_its_state(tmp_path):
    model = fxq.parse(RUNNING_TOTAL)
    with pytest.raises(fxq.UnsupportedError, match="input 'x' has the shape"):
        model.emit(tmp_path / "total.c")
    made = model.emit(tmp_path / "total.c", shapes={"x": [3]}, state="total=past")
    assert made.isa == "scalar" and 0 < made.state_bytes < made.arena_bytes
    subprocess.run(
        ["cc", "-shared", "-fPIC", "total.c", "-o", "total.so"], cwd=tmp_path, check=True
    )
    run = ctypes.CDLL(str(tmp_path / "total.so")).total_run
    memory = np.zeros(made.arena_bytes + 64, np.uint8)
    arena = ctypes.c_void_p(memory.ctypes.data + -memory.ctypes.data % 64)
    x, y = np.float32([1, 2, 3]), np.zeros(3, np.float32)
    pointers = ctypes.c_void_p * 2
    for call in (1, 2):
        assert run(arena, pointers(x.ctypes.data), pointers(y.ctypes.data)) == 0
        assert y.tolist() == (-call * x).tolist()
