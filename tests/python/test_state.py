import fxq
import numpy as np
import pytest
from conftest import sqnr_db

DECODER = """fxir 1
%x = placeholder : f32[b, t, 2]
%past = placeholder "past_key_values.0" : f32[b, p, 2]
%position_ids = placeholder : s64[b, t]
%all = concat(%past, %x, axis=1)
%total = sum(%all, axes=[1])
%at = neg(%position_ids)
output("present.0" = %all, "total" = %total, "at" = %at)
"""
WEIGHTS = np.random.default_rng(0).uniform(0, 0.1, (16, 16)).round(3).ravel().tolist()
RECURRENT = f"""fxir 1
%x = placeholder : f32[1, 16]
%h = placeholder : f32[1, 16]
%w = get_attr : f32[16, 16] = {WEIGHTS}
%next = add(%h, %x)
%y = linear(%next, %w)
output("y" = %y, "next" = %next)
"""


def ones(tokens):
    return np.ones((1, tokens, 2), np.float32)


def test_a_session_keeps_copies_and_cuts_its_cache():
    session = fxq.parse(DECODER).compile().session()
    assert session.state_names == ("past_key_values.0",)
    session.run(ones(3))
    saved = session.copy()
    total, at = session.run(x=2 * ones(2))
    assert (total.ravel().tolist(), at.tolist(), session.length) == ([7, 7], [[-3, -4]], 5)
    session.truncate(4)
    assert session.get_state("past_key_values.0")[0, :, 0].tolist() == [1, 1, 1, 2]
    assert session.run(ones(1), np.array([[9]]))[1].tolist() == [[-9]]
    session.restore(saved)
    assert session.run(ones(1))[0].ravel().tolist() == [4, 4]
    session.set_state("past_key_values.0", 5 * ones(2))
    assert session.run(ones(1))[0].ravel().tolist() == [11, 11]
    session.reset()
    assert (session.length, saved.length) == (0, 3)


def test_mistakes_are_named_and_the_state_stays():
    program = fxq.parse(DECODER).compile()
    with pytest.raises(fxq.InvalidError, match="state 'a=b'"):
        program.session("a=b")
    session = program.session(["present.*=past_key_values.*"], cache_limit=3)
    session.run(ones(2))
    with pytest.raises(fxq.InvalidError, match="past its limit of 3"):
        session.run(ones(2))
    with pytest.raises(fxq.InvalidError, match="input 'x'"):
        session.run()
    with pytest.raises(fxq.InvalidError, match="'y' is not among"):
        session.run(y=ones(1))
    assert session.run(ones(1))[0].ravel().tolist() == [3, 3]


@pytest.mark.parametrize("form", [np.concatenate, list, iter])
def test_calibration_follows_a_stream(form):
    model = fxq.parse(RECURRENT)
    frames = np.random.default_rng(1).random((40, 1, 16), np.float32)
    int8 = fxq.quantize(model, form(frames), state="next=h")
    sessions = [m.compile().session("next=h") for m in (model, int8)]
    exact, actual = ([s.run(frame)[0] for frame in frames] for s in sessions)
    assert sqnr_db(exact, actual) > 20
    assert fxq.calibrate(model, form(frames), state="next=h").sample_count == 40
