"""Freeing, threads, signals and forks."""

import gc
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import fxq
import numpy as np
import pytest
from conftest import MODEL, saved
from fxq import _native


@pytest.mark.parametrize("seed", range(5))
def test_objects_may_be_dropped_in_any_order(images, seed, monkeypatch):
    gc.collect()
    alive = set()
    own, release = _native.Handle.__init__, _native._release
    early = []

    def record(handle, pointer, free, *needs):
        alive.add(pointer)
        own(handle, pointer, free, *needs)

    def check(free, pointer, pid, *needs):
        needed = [x for need in needs for x in (need, *getattr(need, "lenders", ()))]
        early.extend(x for x in needed if hasattr(x, "pointer") and x.pointer not in alive)
        alive.remove(pointer)
        release(free, pointer, pid)

    monkeypatch.setattr(_native.Handle, "__init__", record)
    monkeypatch.setattr(_native, "_release", check)
    model = fxq.load(MODEL)
    stats = fxq.calibrate(model, images[:2])
    int8 = fxq.quantize(model.run_passes("dce"), stats=stats)
    weight = next(node for node in model.nodes if node.kind == "get_attr")
    uses = [
        (model, str),
        (stats, repr),
        (int8, saved),
        (int8.compile(), lambda program: program.run(images[:1])[0].tolist()),
        (weight, repr),
        (weight.value, np.ndarray.tobytes),
    ]
    cycles = [[thing, use, use(thing)] for thing, use in uses]
    del model, stats, int8, weight, uses
    random.Random(seed).shuffle(cycles)
    while cycles:
        cycles[-1].append(cycles.pop())
        gc.collect()
        assert all(use(thing) == before for thing, use, before in cycles)
    gc.collect()
    gc.collect()
    assert not early and not alive


def test_threads_share_a_model_a_program_and_statistics(model, images):
    program = model.compile(threads=1)
    stats = fxq.calibrate(model, images)

    def refused(i):
        with pytest.raises(fxq.Error, match=f"no{i}/"):
            model.save(f"no{i}/model.fxq")

    jobs = [
        lambda i: program.run(images[: 1 + i % 5])[0].tolist(),
        lambda i: str(fxq.quantize(model, images[: 1 + i % 5], threads=1)),
        lambda i: str(fxq.quantize(model, stats=stats)),
        lambda i: str(model.run_passes("simplify")) + str(model),
        lambda i: len(model._repr_svg_()),
        refused,
    ]
    work = [(job, i) for i in range(8) for job in jobs]
    random.Random(0).shuffle(work)
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda pair: pair[0](pair[1]), work))
    assert together == [job(i) for job, i in work]


def test_a_long_job_does_not_hold_its_model(model, images):
    def use_from_another_thread(*_step):
        assert pool.submit(str, model).result(timeout=60)

    with ThreadPoolExecutor(1) as pool:
        assert fxq.calibrate(model, images[:2], progress=use_from_another_thread).sample_count == 2


def test_other_threads_run_during_a_call(model, images):
    """With so long an interval, only a call that lets go of the GIL lets the other thread in."""
    program = model.compile(backend="reference", threads=1)
    woken, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(woken.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        woken.set()
        assert not ran
        for _ in range(200):
            if not ran:
                program.run(images[:1])
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


PRELUDE = f"""
import os, signal, sys, threading, numpy as np, fxq
model = fxq.load({str(MODEL)!r})
x = np.random.default_rng(0).random((200, 1, 28, 28), np.float32)
"""


def child(source):
    # The C library then overwrites what is freed, so a use after that shows.
    environment = {**os.environ, "MALLOC_PERTURB_": "165"}
    words = [sys.executable, "-c", PRELUDE + source]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment)


def finish(process):
    try:
        return process.communicate(timeout=120)[0], process.returncode
    finally:
        process.kill()


def test_ctrl_c_stops_a_calibration_of_hours():
    process = child("""
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    said = []
    def begun(stage, done, total):
        if (stage, done) == ("calibrating", 1) and not said:
            said.append(print("begun", flush=True))
    fxq.quantize(model, [x] * 20000, isa="scalar", progress=begun)
except KeyboardInterrupt:
    print("stopped", fxq.quantize(model, x[:2]).run(x[:3])[0].shape)
""")
    assert process.stdout.readline() == "begun\n"
    process.send_signal(signal.SIGINT)
    assert finish(process) == ("stopped (3, 10)\n", 0)


def test_ctrl_c_stops_a_run_between_its_steps():
    process = child("""
signal.signal(signal.SIGALRM, signal.default_int_handler)
layers = "".join(f"%v{i + 1} = matmul(%v{i}, %v0)\\n" for i in range(20000))
source = f"fxir 1\\n%v0 = placeholder : f32[n, n]\\n{layers}output(%v20000)"
program = fxq.parse(source).compile(threads=1, isa="scalar")
large = np.zeros((700, 700), np.float32)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    program.run(large)
except KeyboardInterrupt:
    print("stopped", program.run(large[:2, :2])[0].shape)
""")
    assert finish(process) == ("stopped (2, 2)\n", 0)


def test_exiting_while_a_thread_runs():
    process = child("""
program, running = model.compile(threads=2), threading.Event()
def run():
    while True:
        program.run(x[:20])
        running.set()
threading.Thread(target=run, daemon=True).start()
running.wait()
""")
    assert finish(process) == ("", 0)


def test_a_forked_child_runs_and_frees_a_program():
    process = child("""
program = model.compile(threads=3)
(before,) = program.run(x[:4])
if os.fork() == 0:
    same = np.array_equal(program.run(x[:4])[0], before)
    del program
    os._exit(7 if same else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
""")
    assert finish(process) == ("7\n", 0)
