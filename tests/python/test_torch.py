"""`tools/dev torch` runs these, and `tools/dev networks` those that download a model."""

import copy
import gc
import logging
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import fxq
import pytest
import torch
from conftest import sqnr_db
from torch import nn
from torch.utils._pytree import tree_leaves


@pytest.fixture(autouse=True)
def fresh(caplog):
    torch.compiler.reset()
    torch.manual_seed(0)
    caplog.set_level(logging.INFO, "fxq")
    with torch.no_grad():
        yield


@pytest.fixture
def runs(monkeypatch):
    """The program of each run in fxq."""
    programs = []
    run = fxq.Program.run
    monkeypatch.setattr(fxq.Program, "run", lambda p, *a: programs.append(p) or run(p, *a))
    return programs


def left(caplog):
    return [r.message for r in caplog.records if r.name == "fxq" and r.levelno >= logging.WARNING]


def small():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 5)).eval()


def agree(compiled, eager, *inputs):
    ours, theirs = compiled(*copy.deepcopy(inputs)), eager(*copy.deepcopy(inputs))
    torch.testing.assert_close(ours, theirs, check_stride=True, atol=1e-5, rtol=1e-4)
    return ours


def test_the_entry_point_needs_no_import():
    source = """
import logging, torch
logging.basicConfig(); logging.getLogger("fxq").setLevel("INFO")
assert torch.compile(lambda x: x * 2 + 1, backend="fxq")(torch.ones(1)) == 3
"""
    done = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, check=True
    )
    assert "fxq runs 2 calls in 1 region" in done.stderr


def test_from_torch_then_quantize_from_a_data_loader():
    module, x = small(), torch.randn(16, 3, 9, 9)
    model = fxq.from_torch(module, x[:2], dynamic_shapes=[{0: torch.export.Dim("batch")}])
    assert sqnr_db(module(x), model.run(x)[0]) > 100
    int8 = fxq.quantize(model, torch.utils.data.DataLoader(x, batch_size=5))
    assert 30 < sqnr_db(module(x), int8.run(x)[0]) < 70


def test_from_torch_takes_the_arrays_that_run_takes():
    module, x = small(), torch.randn(2, 3, 9, 9)
    for example in (x.numpy(), [x.numpy()], {"input": x.numpy()}):
        model = fxq.from_torch(module, example)
        assert sqnr_db(module(x), model.run(x.numpy())[0]) > 100
    with pytest.raises(fxq.InvalidError, match=r"put \*\* before it"):
        model.run({"input": x})


def test_from_torch_names_what_it_lacks():
    class Odd(nn.Module):
        def forward(self, x):
            return torch.lgamma(x)

    with pytest.raises(fxq.UnsupportedError, match=r"^unsupported operator: aten\.lgamma"):
        fxq.from_torch(Odd(), {"x": torch.ones(2)})


def test_one_program_serves_every_size(runs, caplog):
    module = small()
    compiled = torch.compile(module, backend="fxq", dynamic=True)
    for shape in ((2, 3, 10, 10), (5, 3, 14, 14), (3, 3, 22, 22)):
        agree(compiled, module, torch.randn(shape))
    assert len(runs) == 3 and len(set(runs)) == 1 and not left(caplog)


@pytest.mark.parametrize("dynamic", [False, True])
def test_what_is_unsupported_stays_in_pytorch(runs, caplog, dynamic):
    def f(x, n):
        y = torch.lgamma(x.exp() + 1).reshape(x.shape[0] * 2, -1)
        return y.sin() * n + torch.digamma(y + 9), x.shape[0]

    compiled = torch.compile(f, backend="fxq", dynamic=dynamic)
    agree(compiled, f, torch.randn(3, 4), 5)
    assert len(runs) == 3
    assert left(caplog) == [
        f"fxq leaves to PyTorch aten.{op}.default: there is no such operator in fxq [{op}]"
        for op in ("lgamma", "digamma")
    ]
    agree(compiled, f, torch.randn(7, 6), 9)


def test_a_later_region_knows_sizes_that_came_through_strides(runs, caplog):
    first, second = nn.Conv1d(1, 4, 10, 5), nn.Conv1d(4, 4, 3, 2)

    def f(x):
        y = second(torch.lgamma(first(x) + 9)).transpose(1, 2)
        return nn.functional.layer_norm(y.reshape(-1, 4), [4]).view(y.shape)[:, 1:].exp()

    compiled = torch.compile(f, backend="fxq", dynamic=True)
    for shape in ((2, 1, 100), (3, 1, 173)):
        agree(compiled, f, torch.randn(shape))
    assert len(runs) == 4 and len(set(runs)) == 2 and len(left(caplog)) == 1


def test_computed_filters_and_transposed_volumes_run_in_fxq(runs, caplog):
    normed = nn.utils.parametrizations.weight_norm(nn.Conv2d(2, 2, 3, padding=1))
    cubic = nn.Sequential(nn.ConvTranspose3d(2, 2, 2), nn.Conv3d(2, 2, 2))

    def f(x):
        x = normed(x)
        return cubic(nn.functional.conv2d(x, x[..., :2, :2])[..., None])

    agree(torch.compile(f, backend="fxq"), f, torch.randn(2, 2, 5, 5))
    assert not left(caplog) and len(runs) == 1


def test_a_sum_of_sizes(runs, caplog):
    def f(x):
        return x.new_ones(torch.sym_sum([-1, x.shape[0], x.shape[1]])) * x.sum()

    compiled = torch.compile(f, backend="fxq", dynamic=True)
    for shape in ((2, 3), (5, 4)):
        agree(compiled, f, torch.randn(shape))
    assert len(runs) == 2 and not left(caplog)


def test_floats_that_may_vary_split_no_region(runs, caplog):
    def f(x, eps, heat):
        return ((x.exp() + eps).rsqrt() / heat).softmax(-1) * (eps * heat)

    compiled = torch.compile(f, backend="fxq", dynamic=True)
    for numbers in ((0.1, 0.7), (0.3, 1.5)):
        agree(compiled, f, torch.randn(3, 4), *numbers)
    assert len(runs) == 2 and len(set(runs)) == 1 and not left(caplog)


@torch.library.custom_op("fxq_test::halves", mutates_args=())
def halves(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x / 2, x - x / 2


halves.register_fake(lambda x: (torch.empty_like(x), torch.empty_like(x)))


def random_numbers(x):
    torch.manual_seed(1)
    return (x + 1) * torch.rand(4) + torch.randn(4) + torch.multinomial(x[0, 0].exp(), 4)


def attention_with_dropout(x):
    torch.manual_seed(1)
    return nn.functional.scaled_dot_product_attention(x + 1, x, x, dropout_p=0.5)


def breaks(x):
    y = x.cos()
    return y * 2 if y.sum() > 0 else y - 1


AWKWARD = {
    "custom operator": lambda x: torch.mul(*halves(x + 1)),
    "float64": lambda x: ((x + 1).double().softmax(-1) * 1e9 % 1).float() + 1,
    "bfloat16": lambda x: ((x + 1).bfloat16() * 3.3 + 0.1).float() + 1,
    "complex": lambda x: torch.fft.rfft(x + 1).abs() * 2,
    "random": random_numbers,
    "attention with dropout": attention_with_dropout,
    "graph break": breaks,
    "constant": lambda x: (x + 1) * torch.tensor([1.0, 2, 3, 4]),
    "view of other strides": lambda x: torch.lgamma(
        (x.transpose(0, 2).exp()).permute(2, 1, 0).view(-1)
    ),
    "as_strided": lambda x: (x + 1)[1].as_strided((2, 2), (1, 5), 3) * 2,
    "several results": lambda x: (
        *(x + torch.arange(4) / 8).topk(2),
        *(x + 1).split(2, -1),
        x.sum(),
        x > 0,
    ),
    "size from data": lambda x: (x + 1)[x > 0].exp(),
    "cond": lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x + 1,)) * 2,
    "nine axes": lambda x: ((x + 1).reshape(2, 3, 4, *[1] * 6) * 2).flatten().exp(),
    "empty": lambda x: (x[:0] + 1).sum(0),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs_agree_with_eager(runs, name, dynamic):
    compiled = torch.compile(AWKWARD[name], backend="fxq", dynamic=dynamic)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        agree(compiled, AWKWARD[name], torch.randn(2, 3, 4).round())
    assert runs


def test_writes_and_aliases_are_kept(runs):
    def f(x):
        x.add_(1)
        y = x * 2
        return y, y[0], x.t()

    x = torch.ones(2, 3)
    y, row, transposed = torch.compile(f, backend="fxq")(x)
    row += 1
    transposed *= 10
    assert y.tolist() == [[5] * 3, [4] * 3] and x.tolist() == [[20] * 3] * 2 and runs


def test_channels_last(runs):
    module = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
    agree(torch.compile(module, backend="fxq"), module, x)
    assert runs


def test_each_module_keeps_its_own_weights_and_may_change_them(runs):
    modules, x = [small(), small()], torch.randn(2, 3, 8, 8)
    compiled = [torch.compile(module, backend="fxq") for module in modules]
    for index in (0, 1, 0, 1):
        agree(compiled[index], modules[index], x)
    assert runs[:2] == runs[2:] and runs[0] is not runs[1]
    changes = [
        lambda m: m.load_state_dict(small().state_dict()),
        lambda m: m[1].running_mean.add_(1),
        lambda m: setattr(m[0].weight, "data", torch.randn(8, 3, 3, 3)),
        lambda m: m[5].weight.data.mul_(2),
        lambda m: setattr(m[5], "bias", nn.Parameter(torch.randn(5))),
    ]
    for change in changes:
        change(modules[0])
        agree(compiled[0], modules[0], x)
        agree(compiled[0], modules[0], x)
    assert len(runs) == 14 and len(set(runs)) == 7


def test_a_buffer_that_the_graph_writes_is_an_input(runs):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(1))

        def forward(self, x):
            return self.total.add_(x) * 2

    compiled = torch.compile(Total(), backend="fxq")
    assert [compiled(torch.ones(1)).item() for _ in range(4)] == [2, 4, 6, 8]
    assert len(runs) == 4 and len(set(runs)) == 1


def test_weights_that_never_rest_are_not_compiled_each_time(runs, caplog):
    module, x = nn.Linear(4, 4), torch.randn(2, 4)
    compiled = torch.compile(module, backend="fxq")
    for _ in range(6):
        module.weight.mul_(1.5)
        agree(compiled, module, x)
    assert len(runs) == 2 and "change on every call" in "".join(left(caplog))
    agree(compiled, module, x)
    assert len(runs) == 3


def test_gradients_stay_right(runs, caplog):
    module, x = small(), torch.randn(2, 3, 8, 8)
    with torch.enable_grad():
        ours, theirs = (
            torch.autograd.grad(f(x).sum(), module[0].weight)
            for f in (torch.compile(module, backend="fxq"), module)
        )
    torch.testing.assert_close(ours, theirs)
    assert not runs and "no_grad" in left(caplog)[0]


def test_inference_mode(runs):
    with torch.inference_mode():
        module = small()
        compiled = torch.compile(module, backend="fxq")
        for _ in range(2):
            agree(compiled, module, torch.randn(2, 3, 8, 8))
            module[1].running_mean += 1
    assert len(runs) == 2


def test_any_row_of_a_buffer_may_change_in_inference_mode(runs):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("rows", torch.zeros(200, 32)[:, :16])

        def forward(self, x):
            return self.rows @ x

    with torch.inference_mode():
        module = Cache()
        compiled = torch.compile(module, backend="fxq")
        for row in (0, 1, 199, 100):
            module.rows[row] = 1
            agree(compiled, module, torch.randn(16))
            agree(compiled, module, torch.randn(16))
    assert len(runs) == 8 and len(set(runs)) == 4


def flip_signs(flat):
    """These three cancel in a hash that only multiplies by a constant and shifts."""
    flat[[1, 8, 9]] *= -1


def swap_blocks(flat):
    flat[: 1 << 17] = flat[: 1 << 17].view(2, -1).flip(0).flatten()


UNCOUNTED = {
    "first element": lambda w: w.data.view(-1)[0].add_(1),
    "last element": lambda w: w.data.view(-1)[-1].add_(1),
    "a row": lambda w: w.data[700].zero_(),
    "a column": lambda w: w.data[:, 3].mul_(2),
    "signs": lambda w: flip_signs(w.data.view(-1)),
    "blocks": lambda w: swap_blocks(w.data.view(-1)),
}


@pytest.mark.parametrize("threads", [1, 2])
def test_no_write_through_data_goes_unnoticed(runs, threads):
    module, x = nn.Linear(1031, 1025), torch.eye(1031)
    compiled = torch.compile(module, backend="fxq", options={"threads": threads})
    for write in (lambda _: None, *UNCOUNTED.values()):
        write(module.weight)
        agree(compiled, module, x)
        agree(compiled, module, x)
    assert len(runs) == 14 and len(set(runs)) == 7


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_numpy_view_from_before_compiling_may_be_written(runs, mode):
    with mode():
        module, x = nn.Linear(60, 50), torch.eye(60)
        module.weight = nn.Parameter(torch.randn(60, 100).t()[::2])
        view = module.weight.detach().numpy()
        compiled = torch.compile(module, backend="fxq")
        for place in ((0, 0), (49, 59), (49, 0)):
            view[place] += 1
            agree(compiled, module, x)
            agree(compiled, module, x)
    assert len(runs) == 6 and len(set(runs)) == 3


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
def test_a_fused_step_that_moves_one_row_is_noticed(runs, optimizer):
    module, x = nn.Linear(64, 64, bias=False), torch.randn(2, 64)
    step = optimizer(module.parameters(), lr=0.5, weight_decay=0, fused=True).step
    compiled = torch.compile(module, backend="fxq")
    module.weight.grad = torch.zeros(64, 64)
    module.weight.grad[0] = 1
    for _ in range(3):
        agree(compiled, module, x)
        agree(compiled, module, x)
        step()
    assert len(runs) == 6 and len(set(runs)) == 3


@pytest.mark.parametrize(("options", "programs"), [({}, 1), ({"float16": True}, 2)])
def test_an_embedding_is_read_in_place_unless_it_is_converted(runs, options, programs):
    module, ids = nn.Embedding(500, 64), torch.tensor([499])
    module.weight.round_()
    compiled = torch.compile(module, backend="fxq", options=options)
    for _ in range(2):
        agree(compiled, module, ids)
        module.weight.data[499] += 1
    assert len(runs) == 2 and len(set(runs)) == programs


def test_frozen_weights_follow_only_the_writes_that_pytorch_counts(runs):
    module, x = nn.Linear(4, 4), torch.randn(2, 4)
    compiled = torch.compile(module, backend="fxq", options={"frozen": True})
    before = agree(compiled, module, x)
    module.bias.data[0] += 1
    assert torch.equal(compiled(x), before)
    torch.autograd.graph.increment_version(module.bias)
    agree(compiled, module, x)
    assert len(runs) == 3 and len(set(runs)) == 2


def test_a_negative_token_is_an_error_as_in_eager():
    compiled = torch.compile(nn.Embedding(5, 2), backend="fxq")
    with pytest.raises(fxq.InvalidError, match="index -1 is outside"):
        compiled(torch.tensor([-1]))


def test_a_program_goes_with_its_module(runs):
    module = small()
    torch.compile(module, backend="fxq")(torch.randn(2, 3, 8, 8))
    program = weakref.ref(runs.pop())
    assert program()
    del module
    gc.collect()
    assert not program()


def test_threads_share_a_compiled_module(runs):
    module = small().requires_grad_(False)
    compiled, batches = torch.compile(module, backend="fxq"), torch.randn(40, 2, 3, 8, 8)
    with torch.enable_grad(), ThreadPoolExecutor(4) as pool:
        compiled(batches[0])
        list(pool.map(lambda x: agree(compiled, module, x), batches))
    assert len(runs) == 41 and len(set(runs)) == 1


def test_settings_know_modules_by_their_paths():
    module = nn.Sequential(nn.Linear(64, 64), nn.Sequential(nn.ReLU(), nn.Linear(64, 64)))
    module[0].weight.copy_(torch.eye(64))
    x = torch.randn(8, 64)
    found = []
    for excluded in ([], ["1.1"]):
        options = {"weight_only": True, "exclude_node": excluded}
        found.append(sqnr_db(module(x), torch.compile(module, backend="fxq", options=options)(x)))
    assert 30 < found[0] < 70 and found[1] > 100


@pytest.mark.parametrize(
    "rule",
    [
        {"exclude_node": ["last"]},
        {"exclude_node": "last"},
        {"exclude_pattern": ["^la.t$"]},
        {"qconfig_name": {"last": "float"}},
        {"qconfig_call": {"last:linear:0": "float"}},
    ],
)
def test_a_setting_may_name_a_node_of_another_region(runs, caplog, rule):
    class Split(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.middle, self.last = (nn.Linear(64, 64) for _ in range(3))

        def forward(self, x):
            y = self.first(x)
            x = torch.lgamma(x + y * 0)
            return y, self.middle(x), self.last(x)

    module, x = Split(), torch.randn(8, 64)
    compiled = torch.compile(module, backend="fxq", options={"weight_only": True, **rule})
    first, middle, last = map(sqnr_db, module(x), compiled(x))
    assert 30 < first < 70 and 30 < middle < 70 and last > 100
    assert len(runs) == 2 and "matches no node" in left(caplog)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"dinamic": True}}, "nearest is 'dynamic'"),
        ({"options": {"method": "entropy"}}, "has no samples"),
        ({"options": {"frozen": "yes"}}, "expected True or False"),
        ({"mode": "max-autotune"}, "no mode"),
    ],
)
def test_wrong_options_are_refused(arguments, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        torch.compile(small(), backend="fxq", **arguments)(torch.randn(1, 3, 8, 8))


def check_network(module, calls, runs, caplog, least_int8_db):
    def meant(result, call):
        """What a text model gives for padding means nothing."""
        first = torch.as_tensor(tree_leaves(result)[0])
        return first[call["attention_mask"] == 1] if "attention_mask" in call else first

    expected = [meant(module(**call), call) for call in calls]
    model = fxq.from_torch(module, calls[0])
    for options, least, most in (({}, 90, 200), ({"dynamic": True}, least_int8_db, 70)):
        direct = (fxq.quantize(model, **options) if options else model).run(*calls[0].values())
        runs.clear()
        torch.compiler.reset()
        compiled = torch.compile(module, backend="fxq", options=options)
        results = [meant(compiled(**call), call) for call in calls]
        for exact, result in zip(expected, results, strict=True):
            assert least < sqnr_db(exact, result) < most
        assert sqnr_db(meant(direct, calls[0]), results[0]) > 90
        # Dynamo compiles once more when a size first changes, and then for good.
        assert len(runs) == len(calls) and len(set(runs)) == 2 and not left(caplog)


@pytest.mark.networks
def test_resnet18(runs, caplog):
    import timm

    module = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    calls = [{"x": torch.randn(batch, 3, 224, 224)} for batch in (1, 2, 3)]
    check_network(module, calls, runs, caplog, 35)


@pytest.mark.networks
def test_distilbert(runs, caplog):
    import transformers

    name = "distilbert/distilbert-base-uncased"
    module = transformers.AutoModel.from_pretrained(name).eval()
    tokenize = transformers.AutoTokenizer.from_pretrained(name)
    options = {"padding": True, "return_tensors": "pt", "return_token_type_ids": False}
    sentence = "The ferry leaves at dawn, unless the fog is too thick. "
    calls = [dict(tokenize(["Hello.", sentence * n], **options)) for n in (1, 2, 3)]
    check_network(module, calls, runs, caplog, 18)


def test_istft_fails_where_its_windows_leave_a_gap():
    class Inverse(torch.nn.Module):
        def forward(self, spectrum, window):
            return torch.istft(torch.view_as_complex(spectrum), 8, 8, window=window)

    spectrum, flat = torch.randn(5, 4, 2), torch.ones(8)
    model = fxq.from_torch(Inverse(), (spectrum, flat))
    (signal,) = model.run(spectrum.numpy(), flat.numpy())
    torch.testing.assert_close(torch.from_numpy(signal), Inverse()(spectrum, flat))
    with pytest.raises(fxq.Error, match="leave a gap"):
        model.run(spectrum.numpy(), torch.hann_window(8).numpy())


def test_tensors_pass_through_dlpack():
    program = fxq.parse("fxir 1\n%x = placeholder : f32[n]\n%y = neg(%x)\noutput(%y)").compile()
    x, y = torch.tensor([1.0, 2.0]), torch.zeros(2)
    (result,) = program.run(x)
    assert torch.from_dlpack(result).data_ptr() == result.ctypes.data
    program.run_into([y], x)
    assert y.tolist() == result.tolist() == [-1, -2]
    for unfit, cause in [
        (torch.complex(x, x).conj().imag, "resolve_neg"),
        (x.bfloat16(), "input 'x'"),
    ]:
        with pytest.raises(fxq.InvalidError, match=cause):
            program.run(unfit)
    with torch.enable_grad(), pytest.raises(fxq.InvalidError, match="detach"):
        program.run(x.requires_grad_())
