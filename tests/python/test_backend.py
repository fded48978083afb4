"""Backends that are written in Python, and plans."""

import gc
import importlib.util
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import fxq
import numpy as np
import pytest
from conftest import MODEL, ROOT, command, sqnr_db

CHAIN = """fxir 1
%x = placeholder : f32[n, 4]
%k = get_attr : f32[4] = [1, 2, 3, 4]
%a = neg(%x) from "flip"
%b = mul(%a, %k)
%c = tanh(%b)
%y = neg(%c)
output(%y)
"""
X = np.arange(8, dtype=np.float32).reshape(2, 4) / 9


def arithmetic(kind=fxq.Backend, **options):
    backend = kind("acme", **options)

    @backend.converter("neg")
    def neg(layer):
        x = layer.arg("x")
        return lambda arrays: -arrays[x]

    @backend.converter("mul")
    def mul(layer):
        a, b = layer.args
        return lambda arrays: arrays[a] * arrays[b]

    return backend


@pytest.fixture(scope="module")
def int8(model, images):
    return fxq.quantize(model, images, repair=False)


@pytest.mark.parametrize(("single", "regions"), [(False, 2), (True, 3)])
def test_regions_or_single_layers_give_the_same_results(single, regions):
    chain = fxq.parse(CHAIN)
    backend = arithmetic(single_layers=single)
    program = chain.compile(backend=backend)
    for x in (X, X[:1], X[:0], X):
        np.testing.assert_array_equal(program.run(x)[0], chain.run(x)[0], strict=True)
    assert [step.kernel for step in program.plan(X).steps].count("acme") == regions
    taken = chain.partition(backend)
    assert taken.region_count == regions
    assert [(c.op, c.reason) for c in taken.claims if c.region is None] == [
        ("tanh", "no converter takes this op")
    ]


def test_build_makes_a_network_for_each_region_and_shape():
    built = []

    class Device(fxq.Backend):
        def build(self, region):
            built.append((region.index, region.inputs[0].shape, [x.op for x, _ in region.layers]))
            return super().build(region)

    program = fxq.parse(CHAIN).compile(backend=arithmetic(Device))
    for x in (X, X, X[:1]):
        program.run(x)
    ops = [["neg", "mul"], ["neg"]]
    assert built == [(i, shape, ops[i]) for shape in [(2, 4), (1, 4)] for i in range(2)]


def test_an_op_may_have_several_results():
    backend = fxq.Backend("acme")

    @backend.converter("topk")
    def topk(layer):
        assert layer.results[0] is None
        x = layer.args[0]
        return lambda arrays: (None, np.argsort(-arrays[x])[:, :2])

    top = fxq.parse(
        "fxir 1\n%x = placeholder : f32[2, 4]\n%t = topk(%x, count=2, axis=1)\n"
        "%i = getitem(%t, index=1)\noutput(%i)"
    )
    assert top.partition(backend).region_count == 1
    assert top.compile(backend=backend).run(X)[0].tolist() == [[3, 2], [3, 2]]


def test_the_example_runs_linear_layers_on_signed_codes(int8, images):
    spec = importlib.util.spec_from_file_location("example", ROOT / "examples/backend.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    taken = int8.partition(example.npu)
    weights = [n.args[3].value for n in taken.model.nodes if n.target == "qlinear"]
    assert 0 < taken.claimed_macs == sum(w.size for w in weights) < taken.macs
    assert int8.partition(example.npu, images).claimed_macs == len(images) * taken.claimed_macs
    assert sqnr_db(int8.run(images)[0], int8.compile(backend=example.npu).run(images)[0]) > 60


@pytest.mark.parametrize("layout", ["channels-first", "channels-last"])
@pytest.mark.parametrize(("codes", "dtype"), [("u8", np.uint8), ("s8", np.int8)])
def test_a_qdq_pattern_shows_codes_scales_and_literals(int8, layout, codes, dtype):
    backend = fxq.Backend("acme", form="qdq", layout=layout, activations=codes, weights=codes)
    seen = []

    def look(layer):
        x, w = layer.arg("x"), layer.arg("w")
        assert (x.dtype, w.dtype, x.data, x.shape[0]) == (dtype, dtype, None, None)
        assert x.shape[1 if layout == "channels-first" else 3] == w.shape[1]
        assert np.array_equal(w.scale, layer.arg("ws").data) and len(w.scale) == w.shape[w.axis]
        assert x.zero_point.tolist() == [layer.arg("xz").data]
        assert layer.literal("channels_last", of="c") is (layout == "channels-last")
        assert layer.literal("dilation", of="c") == (1, 1)
        seen.append(w.data)
        return "only looking"

    pattern = "c@conv(dequantize(x, xs, xz), dequantize(w, ws, wz), b?)"
    backend.converter(pattern, supports=look)(print)
    reasons = [claim.reason for claim in int8.partition(backend).claims if claim.op == "conv"]
    assert seen and reasons == ["only looking"] * len(seen)


def failing(where, error):
    def step(name, result):
        if name == where:
            raise error
        return result

    class Device(fxq.Backend):
        def build(self, region):
            return step("build", super().build(region))

    backend = Device("acme")
    backend.converter("neg", supports=lambda _: step("supports", True))(
        lambda layer: step("convert", lambda arrays, x=layer.args[0]: step("run", -arrays[x]))
    )
    return backend


@pytest.mark.parametrize("where", ["supports", "convert", "build", "run"])
def test_an_exception_is_the_cause_of_an_error(where):
    cause = ZeroDivisionError("no such register")
    with pytest.raises(fxq.Error, match=r"'acme'.*ZeroDivisionError: no such register") as raised:
        fxq.parse(CHAIN).compile(backend=failing(where, cause)).run(X)
    assert raised.value.__cause__ is cause
    with pytest.raises(KeyboardInterrupt):
        fxq.parse(CHAIN).compile(backend=failing(where, KeyboardInterrupt())).run(X)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda _: lambda _: X.astype(float), r"must be float32\[2, 4\], not float64\[2, 4\]"),
        (lambda _: lambda _: X[0], r"not float32\[4\]"),
        (lambda _: lambda _: None, "must be an array, not NoneType"),
        (lambda _: None, "the converter for neg must return a function"),
        (lambda layer: layer.arg("weight"), "flip.*no argument `weight`"),
        (lambda layer: layer.literal("axis"), "literal `axis`"),
        (lambda layer: lambda _: layer.arg("x"), "only in `supports` and in its converter"),
    ],
)
def test_a_converters_mistake_is_named(convert, message):
    backend = fxq.Backend("acme")
    backend.converter("neg")(convert)
    with pytest.raises(fxq.InvalidError, match=message):
        fxq.parse(CHAIN).compile(backend=backend).run(X)


def test_a_wrong_definition_is_named():
    chain = fxq.parse(CHAIN)
    with pytest.raises(fxq.InvalidError, match=r"`layout` must be .*nhwc"):
        chain.compile(backend=fxq.Backend("acme", layout="nhwc"))
    for pattern, supports, message in [("nag", None, "no such op"), ("neg", id, "must return")]:
        backend = fxq.Backend("acme")
        backend.converter(pattern, supports=supports)(print)
        with pytest.raises(fxq.InvalidError, match=message):
            chain.compile(backend=backend)


def test_a_program_works_again_after_a_failure_and_on_many_threads():
    backend = fxq.Backend("acme")
    inner = fxq.parse("fxir 1\n%x = placeholder : f32[n, 4]\n%y = neg(%x)\noutput(%y)")

    @backend.converter("neg")
    def neg(layer):
        x = layer.arg("x")
        assert x.shape[0] != 3
        return lambda arrays: inner.run(arrays[x])[0]

    chain = fxq.parse(CHAIN)
    program = chain.compile(backend=backend, threads=1)

    def run(rows):
        x = np.full((rows, 4), rows / 8, np.float32)
        try:
            return np.array_equal(program.run(x)[0], chain.run(x)[0])
        except fxq.Error as error:
            return isinstance(error.__cause__, AssertionError) and rows == 3

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, [1, 3, 3, 2, 4] * 20))


@pytest.mark.parametrize("seed", range(5))
def test_a_backend_and_its_objects_may_die_in_any_order(seed):
    backend = arithmetic()
    kept = []

    @backend.converter("tanh")
    def tanh(layer):
        x = layer.arg("x")
        return lambda arrays: kept.append((layer, arrays)) or np.tanh(arrays[x])

    program = fxq.parse(CHAIN.replace("output(%y)", 'output("y" = %y, "next" = %c)'))
    program = backend.own_program = program.compile(backend=backend)
    session = program.session("next=x")
    session.set_state("x", X)
    program.run(X)
    uses = [
        (program, lambda p: p.run(X)[0].tolist()),
        (session, lambda s: s.copy().run()[0].tolist()),
        (program.plan(X), str),
        (kept[0], lambda k: [repr(k[0]), *(a.tobytes() for a in k[1].values())]),
        (backend, repr),
    ]
    uses = [(thing, use, use(thing)) for thing, use in uses]
    gone = [weakref.ref(thing) for thing in (backend, program._program, session._session)]
    del backend, program, session
    random.Random(seed).shuffle(uses)
    while uses:
        uses.pop()
        gc.collect()
        assert all(use(thing) == first for thing, use, first in uses)
    gc.collect()
    assert [ref() for ref in gone] == [None] * 3


def test_a_plan_is_that_of_the_command(model, images):
    np.save("x.npy", images[:3])
    reported = command("plan", MODEL, "--input", "x.npy", "--threads", 1)
    plan = model.compile(threads=1).plan(images[:3])
    assert (plan.arena_bytes, plan.peak_bytes) == (reported["arena_bytes"], reported["peak_bytes"])
    assert [buffer._asdict() for buffer in plan.buffers] == reported["buffers"]
    assert [step.kernel for step in plan.steps] == [step["kernel"] for step in reported["steps"]]
    assert f"arena {plan.arena_bytes} bytes" in str(plan)
    assert len(ElementTree.fromstring(plan._repr_svg_()).findall(".//{*}title")) == len(
        plan.buffers
    )


def test_only_fixed_sizes_need_no_inputs():
    with pytest.raises(fxq.InvalidError, match="input 'x' has free sizes"):
        fxq.parse(CHAIN).compile().plan()
    plan = fxq.parse(CHAIN.replace("[n,", "[8,")).compile().plan()
    assert plan.steps[-1].results[0].type == ("f32", (8, 4))
