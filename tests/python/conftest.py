"""These tests import the installed package. `tools/dev python` installs it and runs them."""

import json
import subprocess
import sys
from pathlib import Path

import fxq
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "examples/fashion/model.onnx"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model():
    return fxq.load(MODEL)


@pytest.fixture(scope="session")
def images():
    return np.random.default_rng(0).random((24, 1, 28, 28), np.float32)


def command(*words):
    """Runs the `fxq` that was installed with the package."""
    program = Path(sys.executable).with_name("fxq")
    return json.loads(subprocess.check_output([program, *map(str, words), "--json"]))


def saved(model):
    model.save("saved.fxq")
    return Path("saved.fxq").read_bytes()


def sqnr_db(exact, approximate):
    exact, approximate = np.asarray(exact, np.float64), np.asarray(approximate, np.float64)
    assert exact.shape == approximate.shape
    return 10 * np.log10(np.sum(exact**2) / max(np.sum((exact - approximate) ** 2), 1e-300))
