import itertools
import pickle
from pathlib import Path

import fxq
import numpy as np
import pytest
from conftest import MODEL, command, saved, sqnr_db


def by_command(images, *flags):
    np.save("images.npy", images)
    command("quantize", MODEL, "--calib", "images.npy", "-o", "command.fxq", *flags)
    return Path("command.fxq").read_bytes()


def test_the_main_job(model, images):
    fxq.quantize(model, np.split(images, 4)).save("int8.fxq")
    int8 = fxq.load("int8.fxq")
    assert Path("int8.fxq").stat().st_size < MODEL.stat().st_size / 3
    assert 20 < sqnr_db(model.run(images)[0], int8.run(images)[0]) < 60
    assert Path("int8.fxq").read_bytes() == by_command(images)


def test_every_form_of_data_gives_the_same_model(model, images):
    def reusing_one_array():
        batch = np.empty_like(images[:4])
        for part in np.split(images, 6):
            batch[...] = part
            yield batch

    (name,) = model.inputs
    expected = by_command(images)
    for data in (
        images,
        {name: images},
        "images.npy",
        Path("images.npy"),
        [images[:1], (images[1:10],), [images[10:11]], {name: images[11:], "label": "x"}],
        images.astype(np.float64),
        reusing_one_array(),
        fxq.Data(itertools.cycle(np.split(images, 3)), limit=24),
    ):
        assert saved(fxq.quantize(model, data)) == expected


def test_whole_batches_are_not_cut(model, images):
    assert fxq.calibrate(model, fxq.Data(np.split(images, 3), whole=True)).sample_count == 3


def test_images_are_read_with_their_options(model):
    Path("photos").mkdir()
    fxq.parse("fxir 1\n%x = placeholder : f32[1]\noutput(%x)").draw().save("photos/a.png")
    command("quantize", MODEL, "--calib", "photos", "-o", "a.fxq", "--mean", 0.5, "--fit", "pad")
    int8 = fxq.quantize(model, fxq.Data("photos", mean=0.5, fit="pad"))
    assert saved(int8) == Path("a.fxq").read_bytes() != saved(fxq.quantize(model, "photos"))
    with pytest.raises(fxq.InvalidError, match="no option 'maen'"):
        fxq.Data("photos", maen=0.5)


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"method": "percentile", "percentile": 99.5}, "--method percentile --percentile 99.5"),
        ({"weight_only": True, "target": None}, "--weight-only"),
        ({"correct_bias": False, "ops": ["conv", "relu"]}, "--no-correct-bias --ops conv,relu"),
        ({"qconfig_op": {"linear": "dynamic"}}, "--qconfig-op linear=dynamic"),
    ],
)
def test_settings_mean_what_the_flags_do(model, images, settings, flags):
    ours = saved(fxq.quantize(model, images, **settings))
    assert ours == by_command(images, *flags.split()) != by_command(images)


def test_a_wrong_setting_is_refused_before_any_data_is_taken(model, images):
    batches = iter([images])
    with pytest.raises(fxq.InvalidError, match="nearest is 'min-sqnr'"):
        fxq.quantize(model, batches, min_snr=20)
    assert next(batches) is images


def test_wrong_data_is_refused(model, images):
    for data, message in (
        (None, "no samples"),
        ([], "no samples"),
        (iter([]), "no samples"),
        (7, "not int"),
        ([images, images[:, 0]], "batch 1: input"),
        ([images, (images, images)], "batch 1: expected an array for each"),
        ([{"other": images}], "batch 0: input .* is missing"),
    ):
        with pytest.raises(fxq.InvalidError, match=message):
            fxq.quantize(model, data)


def test_warnings_are_pythons(model, images):
    spoiled = images.copy()
    spoiled[5, 0, 0, 0] = np.nan
    with pytest.warns(fxq.ModelWarning, match="sample 5 gives NaN") as heard:
        fxq.quantize(model, spoiled)
    assert heard[0].filename == __file__


def test_an_exception_from_progress_ends_the_job(model, images):
    seen = []

    def progress(stage, done, total):
        if stage == "calibrating":
            seen.append((stage, done, total))
            return 1 / (2 - done)

    with pytest.raises(ZeroDivisionError):
        fxq.quantize(model, images, progress=progress)
    assert sorted(set(seen)) == [("calibrating", done, 24) for done in range(3)]


def test_help_lists_the_settings_and_errors_give_their_reason(model):
    assert "from a FILE.yaml or built in: cpu, fbgemm" in fxq.quantize.__doc__
    assert "shard:" in fxq.calibrate.__doc__ and "shard:" not in fxq.quantize.__doc__
    with pytest.raises(fxq.InvalidError, match=r"^ops: there is no op") as caught:
        fxq.quantize(model, dynamic=True, ops=["linaer"])
    assert caught.value.reason == "there is no op 'linaer'; the nearest is 'linear'"


def test_statistics_pickle_and_merge(model, images):
    parts = [pickle.dumps(fxq.calibrate(model, part)) for part in np.split(images, [5, 6])]
    stats, *rest = map(pickle.loads, reversed(parts))
    for more in rest:
        stats.merge(more)
    for again in (stats, rest[0]):
        with pytest.raises(fxq.InvalidError, match="given twice"):
            stats.merge(again)
    assert stats.sample_count == 24
    assert saved(fxq.quantize(model, stats=stats)) == by_command(images)
    stats.save("all.stats")
    entropy = fxq.quantize(model, stats=fxq.Statistics.load("all.stats"), method="entropy")
    assert saved(entropy) == by_command(images, "--method", "entropy")


def test_compare_agrees_with_numpy_and_the_command(model, images):
    fxq.quantize(model, images).save("int8.fxq")
    int8 = fxq.load("int8.fxq")
    found = fxq.compare(model, int8, iter(np.split(images, 2)), report="report.html")
    (db,), (output,) = found.outputs.values(), found.verdict.outputs.values()
    exact, actual = model.run(images)[0], int8.run(images)[0]
    assert output.pooled_db == pytest.approx(sqnr_db(exact, actual), abs=0.01)
    centred = [y - y.mean(1, keepdims=True) for y in (exact, actual)]
    by_sample = sorted(map(sqnr_db, *centred))
    assert output.read_as == "scores" and output.agreement == 1
    assert output.typical_db == pytest.approx(by_sample[11], abs=0.01)
    assert output.worst_db == pytest.approx(by_sample[0], abs=0.01)
    assert output.worst_db < db == output.expected_db <= output.typical_db
    assert found.samples == 24 and sum(x.share for x in found.layers) == pytest.approx(1)
    np.save("images.npy", images)
    theirs = command("compare", MODEL, "int8.fxq", "--input", "images.npy")["layers"]
    assert [x.name for x in found.layers] == [x["name"] for x in theirs]
    assert "<svg" in Path("report.html").read_text()
    better = fxq.quantize(model, images, exclude_node=found.layers[0].name)
    assert found.layers[0].name not in [x.name for x in fxq.compare(model, better, images).layers]


def test_quantize_gives_its_verdict_and_its_repairs(model, images):
    verdict = fxq.quantize(model, images).verdict
    assert (verdict.grade, verdict.samples, verdict.no_basis) == ("good", 8, None)
    assert not verdict.repairs
    assert fxq.quantize(model, dynamic=True).verdict.grade is None
    spoiled = images.copy()
    spoiled[5] *= 1000
    verdict = fxq.quantize(model, spoiled).verdict
    assert verdict.grade == "good" and "sample 5 is" in verdict.repairs[0]
    spoiled[6] = spoiled[5]
    with pytest.warns(fxq.ModelWarning, match="far from the float model's"):
        assert fxq.quantize(model, spoiled, repair=False).verdict.grade == "useless"
