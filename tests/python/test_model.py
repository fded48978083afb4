import pickle
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata, resources
from pathlib import Path
from xml.etree import ElementTree

import fxq
import numpy as np
import pytest
from conftest import MODEL, ROOT, command, saved, sqnr_db

LAYER = """fxir 1
%x = placeholder : f32[n, 2]
%y = placeholder : f32[n, 2]
%w = get_attr "fc.weight" : f32[2, 2] = [1.0, 2.0, 3.0, 4.0]
%fc = linear(%x, %w)
%sum = add(%fc, %y)
%flat = reshape(%sum, shape=[2*n])
output(%flat)
"""
X = np.array([[1, 0], [0, 1], [1, 1]], np.float32)
Y = np.full((3, 2), 10, np.float32)
FLAT = [11, 13, 12, 14, 13, 17]


def test_the_package_is_typed_and_has_the_librarys_version():
    assert (resources.files("fxq") / "py.typed").is_file()
    assert fxq.__version__ == metadata.version("fxq")


def test_a_seed_repeats_the_sequence_of_runs():
    model = fxq.parse("fxir 1\n%k = run_key()\n%y = random(%k, shape=[2])\noutput(%y)")

    def draws(seed, threads):
        program = model.compile(seed=seed)
        with ThreadPoolExecutor(threads) as pool:
            return set(pool.map(lambda _: program.run()[0].tobytes(), range(20)))

    assert len(draws(5, 1)) == 20
    assert draws(5, 1) == draws(5, 4)
    assert not draws(5, 1) & draws(2**64 - 1, 1)
    with pytest.raises(fxq.InvalidError, match="seed"):
        model.compile(seed=-1)


def test_metadata_survives_pickling_and_export():
    Path("m.fxir").write_text(LAYER.replace("fxir 1", 'fxir 2\nmetadata "stride" = "32"'))
    pickle.loads(pickle.dumps(fxq.load("m.fxir"))).save("m.onnx")
    assert fxq.load("m.onnx").metadata == {"stride": "32"}


def test_inputs_go_in_order_or_by_name():
    layer = fxq.parse(LAYER)
    for (result,) in (layer.run(X, Y), layer.run(X, y=Y), layer.run(y=Y, x=X)):
        assert result.tolist() == FLAT


def test_an_array_may_lie_in_memory_in_any_way():
    layer = fxq.parse(LAYER)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (np.asfortranarray(X), X.astype(">f4"), np.repeat(X, 2, 0)[::2], unaligned):
        assert layer.run(x, np.broadcast_to(np.float32(10), (3, 2)))[0].tolist() == FLAT


@pytest.mark.parametrize("code", ["f2", "f4", "f8", "?", *(k + n for k in "ui" for n in "1248")])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_type_comes_back_as_it_went_in(code, shape):
    x = np.random.default_rng(0).integers(0, 100, shape).astype(code)
    name = "bool" if code == "?" else f"{code[0].replace('i', 's')}{8 * x.itemsize}"
    (y,) = fxq.parse(f"fxir 1\n%x = placeholder : {name}{list(shape)}\noutput(%x)").run(x)
    np.testing.assert_array_equal(y, x, strict=True)
    assert not np.shares_memory(x, y)


def test_a_result_outlives_the_next_run():
    layer = fxq.parse(LAYER)
    (first,) = layer.run(X, Y)
    layer.run(X * 2, Y)
    assert first.tolist() == FLAT and first.flags.writeable


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ((X,), {}, r"each of \['x', 'y'\], not 1"),
        ((X, Y), {"x": X}, "'x' is not among"),
        ((X,), {"z": Y}, "'z' is not among"),
        ((), {"x": X}, "input 'y' is missing"),
        ((X, Y.astype(np.float64)), {}, "input 'y'.*f64"),
        ((X, Y[:2]), {}, "input 'y'"),
        ((X, "text"), {}, "input 'y': expected real numbers"),
        ((X, np.zeros((1,) * 9)), {}, "more than 8 axes"),
    ],
)
def test_wrong_inputs_are_refused_and_the_next_run_works(inputs, named, message):
    layer = fxq.parse(LAYER)
    with pytest.raises(fxq.InvalidError, match=message):
        layer.run(*inputs, **named)
    assert layer.run(X, Y)[0].tolist() == FLAT


def test_each_status_has_its_exception(model):
    with pytest.raises(OSError, match=r"missing\.onnx"):
        fxq.load("missing.onnx")
    Path("cut.onnx").write_bytes(MODEL.read_bytes()[:1000])
    with pytest.raises(fxq.FormatError, match=r"cut\.onnx"):
        fxq.load("cut.onnx")
    with pytest.raises(fxq.UnsupportedError, match="unsupported operator"):
        fxq.load(ROOT / "tests/pt2/data/unsupported.pt2")
    with pytest.raises(fxq.InvalidError, match="NUL"):
        fxq.load(f"{MODEL}\0")
    with pytest.raises(fxq.UnsupportedError, match="gpu"):
        model.compile(backend="gpu")
    with pytest.raises(fxq.InvalidError, match="threads"):
        model.compile(threads=-1)
    with pytest.raises(fxq.InvalidError, match=r"must end in one of \.fxq"):
        model.save("model.bin")
    with pytest.raises(fxq.FileError, match="no/model"):
        model.save("no/model.fxq")


def test_an_error_names_its_node():
    pick = fxq.parse(
        "fxir 1\n%x = placeholder : f32[3]\n%i = placeholder : s64[1]\n"
        "%y = gather(%x, %i)\noutput(%y)"
    )
    with pytest.raises(fxq.Error) as caught:
        pick.run(np.zeros(3, np.float32), np.array([7]))
    assert pickle.loads(pickle.dumps(caught.value)).node == "y"


def test_walking_the_graph():
    layer = fxq.parse(LAYER)
    x, y, w, fc, total, flat, output = layer.nodes
    assert [n.kind for n in (x, w, fc, output)] == [
        "placeholder",
        "get_attr",
        "call_function",
        "output",
    ]
    assert (w.name, w.target, fc.target) == ("w", "fc.weight", "linear")
    assert fc.args == (x, w, None) and fc.users == (total,) and output.users == ()
    assert x.type == ("f32", ("n", 2)) and output.type is None
    assert flat.literals == {"shape": ("2*n",)}
    assert w.value.tolist() == [[1, 2], [3, 4]] and fc.value is None
    assert layer.inputs == {"x": x, "y": y} and list(layer.outputs.values()) == [flat]
    assert repr(total).startswith("%sum = add(%fc, %y)") and repr(total) in str(layer)
    with pytest.raises(ValueError, match="WRITEABLE"):
        w.value.flags.writeable = True


def test_passes_give_a_new_model(model, images):
    before = str(model)
    simple = model.run_passes("simplify, prepare")
    assert "observer" in {node.target for node in simple.nodes}
    assert str(model) == before
    assert "simplify" in fxq.passes()
    with pytest.raises(fxq.InvalidError, match="simplify"):
        model.run_passes("simplfy")


@pytest.mark.parametrize("extension", ["fxq", "onnx", "fxir", "xml"])
def test_every_format_reads_back(model, images, extension):
    path = Path(f"modèle.{extension}")
    model.save(path)
    (name,) = model.inputs
    loaded = fxq.load(path, shapes={name: (24, -1, -1, -1)})
    assert loaded.inputs[name].type.shape == images.shape
    assert sqnr_db(model.run(images)[0], loaded.run(images)[0]) > 100


def test_a_pickled_model_is_the_same(model):
    assert saved(pickle.loads(pickle.dumps(model))) == saved(model)


def test_it_runs_as_the_command_does(model, images):
    np.save("images.npy", images)
    command("run", MODEL, "--input", "images.npy", "-o", "out.npy", "--backend", "reference")
    (ours,) = model.compile(backend="reference", threads=1).run(images)
    np.testing.assert_array_equal(ours, np.load("out.npy"))
    assert model.compile(isa="scalar").isa == "scalar"


def test_a_notebook_gets_a_drawing():
    def words(shown):
        return " ".join(ElementTree.fromstring(shown._repr_svg_()).itertext())

    layer = fxq.parse(LAYER)
    assert "linear" in words(layer) and "reshape" in words(layer)
    assert "linear" not in words(layer.draw(around="flat", depth=1))
    layer.draw().save("layer.png")
    assert Path("layer.png").read_bytes().startswith(b"\x89PNG")
