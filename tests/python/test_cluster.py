"""A scheduler in this process and two workers that it starts, all on loopback."""

import os
import signal

import fxq
import numpy as np
import pytest
from conftest import saved
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    # No dashboard, and the scheduler's own status pages stay on loopback too.
    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=local,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_workers_read_a_path_themselves(client, model, images):
    np.save("images.npy", images)
    stats = fxq.calibrate(model, fxq.Data("images.npy", limit=20), client=client)
    assert saved(fxq.quantize(model, stats=stats)) == saved(fxq.quantize(model, images[:20]))


def test_shards_may_be_alike_or_outnumber_the_samples(client, model, images):
    stats = fxq.calibrate(model, [images[:1]] * 3, client=client, shards=10)
    assert stats.sample_count == 3


def test_a_workers_warnings_and_errors_come_back(client, model, images):
    spoiled = images.copy()
    spoiled[17, 0, 0, 0] = np.nan
    with pytest.warns(fxq.ModelWarning, match="sample 17 gives NaN"):
        fxq.calibrate(model, spoiled, client=client)
    with pytest.raises(fxq.UnsupportedError, match="sse9"):
        fxq.calibrate(model, images, client=client, isa="sse9")
    for wrong in ({"shards": 2}, {"client": client, "shards": 0}):
        with pytest.raises(fxq.InvalidError, match="shards"):
            fxq.calibrate(model, images, **wrong)


def test_losing_a_worker_midway_changes_no_byte(client, model):
    images = np.random.default_rng(1).random((403, 1, 28, 28), np.float32)
    pids = client.run(os.getpid)
    ended = []

    def holders(dask_scheduler):
        workers = dask_scheduler.workers.items()
        return [address for address, worker in workers if worker.processing or worker.has_what]

    def end_a_busy_worker(_stage, done, total):
        if done > total / 4 and not ended:
            ended.append(client.run_on_scheduler(holders)[0])
            os.kill(pids[ended[0]], signal.SIGKILL)

    batches = iter(np.array_split(images, 7))
    stats = fxq.calibrate(model, batches, client=client, shards=20, progress=end_a_busy_worker)
    assert len(pids) == 2 and ended[0] not in client.nthreads()
    assert stats.sample_count == len(images)
    for method in ("minmax", "entropy"):
        single = fxq.quantize(model, images, method=method)
        assert saved(fxq.quantize(model, stats=stats, method=method)) == saved(single)
