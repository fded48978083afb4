import pickle
import re
from pathlib import Path

import fxq
import numpy as np
import pytest
from conftest import MODEL, ROOT, command, saved, sqnr_db


def test_an_object_a_file_and_the_command_give_one_model(model, images):
    target = fxq.Target(
        activations={"type": "s16", "symmetric": True},
        weights={"type": "s4", "range": np.array([-7, 7]), "symmetric": True, "per": "channel"},
        ops={"conv": {"class": "weighted", "fuses": {"relu"}}, "max_pool": "sharing"},
        settings={"correct_bias": False, "repair": False},
    )
    Path("mine").write_text(target.yaml)
    np.save("images.npy", images)
    command("quantize", MODEL, "--calib", "images.npy", "--target", "./mine", "-o", "command.fxq")
    for given in (target, pickle.loads(pickle.dumps(target)), Path("mine"), fxq.Target(target)):
        quantized = fxq.quantize(model, images, target=given)
        assert saved(quantized) == Path("command.fxq").read_bytes()
    types = {node.type.dtype for node in quantized.nodes if node.target == "quantize"}
    assert types == {"s16"}


def test_a_copy_of_a_built_in_target_gives_its_model(model, images):
    expected = saved(fxq.quantize(model, images, target="xnnpack"))
    assert saved(fxq.quantize(model, images, target=fxq.Target("xnnpack"))) == expected


def test_a_model_without_float_takes_and_gives_codes(model, images):
    npu = fxq.quantize(model, images, target=fxq.Target("integer-npu.yaml", requantize="even"))
    (image,), (scores,) = npu.inputs.values(), npu.outputs.values()
    codes = np.clip(np.rint(images / image.qparams.scale), -128, 127).astype(np.int8)
    (result,) = npu.run(codes)
    assert result.dtype == np.int8
    assert scores.qparams.zero_point == 0
    assert sqnr_db(model.run(images)[0], result * scores.qparams.scale) > 15
    assert next(iter(model.inputs.values())).qparams is None


def test_a_mistake_is_named_at_once():
    with pytest.raises(fxq.InvalidError, match=r"^target 'npu': there is no key 'wieghts'"):
        fxq.Target("cpu", name="npu", wieghts="s8")
    with pytest.raises(fxq.InvalidError, match=r"^target 'custom': conv: a layer is `weighted`"):
        fxq.Target("cpu", ops={"conv": "own"})
    with pytest.raises(fxq.FileError, match=r"missing\.yaml"):
        fxq.Target("missing.yaml")
    with pytest.raises(TypeError, match="cannot hold a complex"):
        fxq.Target("cpu", bias=1j)


def test_the_backend_of_the_guide_gives_the_bits_of_reference(images, capsys):
    page = (ROOT / "docs/your-device.md").read_text()
    blocks = dict(re.findall(r"```(yaml|python)\n(.*?)```", page, re.DOTALL))
    Path("acme.yaml").write_text(blocks["yaml"])
    np.savez("samples.npz", image=images)
    Path("model.onnx").symlink_to(MODEL)
    for words in re.findall(r"^\$ fxq ((?:quantize|run|emit) .*)", page, re.MULTILINE):
        command(*words.split())
    exec(blocks["python"], {})
    claim, device, golden = capsys.readouterr().out.splitlines()
    assert claim in page and device == golden and Path("model.c").exists()
