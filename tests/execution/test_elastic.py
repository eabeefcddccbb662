"""Clusters whose workers come and go, and jobs that end early."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import get_worker, versions

import faceindex
from faceindex import ClusterError
from faceindex.execution import cluster
from faceindex.execution.graphs import task
from faceindex.execution.rows import Rows
from faceindex.fitting.pca import principal_components
from faceindex.settings.groups import Cluster
from faceindex.subspace import moments
from tests.support import QUICK, photos

pytestmark = pytest.mark.slow


def join(client):
    client.cluster.scale(2)
    client.wait_for_workers(2, timeout=300)


def test_a_late_worker_shares_in_the_covariance(small_cluster, monkeypatch):
    monkeypatch.setattr("faceindex.fitting.pca.exact.TASK_ROWS", 16)
    values = np.random.default_rng(0).integers(0, 256, (640, 6), np.uint8)
    used = set()
    both_used = threading.Event()
    byte_moments = moments.byte_moments

    def watched(*arguments):
        if not used:
            threading.Thread(target=join, args=[small_cluster]).start()
        used.add(get_worker().name)
        if len(used) == 2:
            both_used.set()
        both_used.wait(3)  # The first worker cannot get far alone.
        return byte_moments(*arguments)

    monkeypatch.setattr(moments, "byte_moments", watched)
    with cluster.start(Cluster(client=small_cluster), 0, ()) as runner:
        pca = principal_components(runner, Rows(np.split(values, 40), [16] * 40, 6, True), 3, "covariance")
    assert len(used) == 2 and np.allclose(pca.mean, values.mean(axis=0))


@pytest.mark.parametrize("fault", ["path", "python"])
def test_a_late_worker_is_checked(small_cluster, tmp_path, monkeypatch, fault):
    needed = tmp_path / "needed"
    needed.touch()
    expected = "cannot reach .*needed" if fault == "path" else r"runs Python 3\.99, and this client 3\.\d+"
    with (
        pytest.raises(ClusterError, match=f"worker tcp://.* {expected}"),
        cluster.start(Cluster(client=small_cluster), 0, [str(needed)]) as runner,
    ):
        assert runner.run(task(int, 7)) == 7
        join(small_cluster)
        if fault == "path":
            needed.unlink()
        else:
            monkeypatch.setattr(versions, "get_system_info", lambda: {"python": "3.99.0.final.0"})
        runner.run(task(int, 7))


def lose_workers(client):
    client.cluster.scale(0)
    while client.nthreads():
        time.sleep(0.01)


@pytest.mark.parametrize("moment", ["at the start", "between stages", "before results are fetched"])
@pytest.mark.parametrize("timer", ["ours", "the scheduler's"])
def test_a_job_without_workers_waits_and_then_says_so(small_cluster, monkeypatch, moment, timer):
    if timer == "ours":
        monkeypatch.setattr("faceindex.execution.backends._LOOK_SECONDS", 0.01)
        monkeypatch.setattr("faceindex.execution.remote.vacancy._USUAL_SECONDS", 0.05)
    else:
        monkeypatch.setattr("faceindex.execution.backends._LOOK_SECONDS", 1000)
        small_cluster.cluster.scheduler.no_workers_timeout = 0.05
    if moment == "at the start":
        lose_workers(small_cluster)
    with (
        pytest.raises(ClusterError, match=r"^the cluster has had no worker for 50\.00 ms: start some"),
        cluster.start(Cluster(client=small_cluster), 0, ()) as runner,
    ):
        if moment == "between stages":
            lose_workers(small_cluster)
        else:
            runner.backend.inspector.check = lambda patient=False: patient or lose_workers(small_cluster)
        runner.run(task(int, 7))


def test_a_job_goes_on_when_workers_come_back(small_cluster, monkeypatch, caplog):
    monkeypatch.setattr("faceindex.execution.backends._LOOK_SECONDS", 0.01)
    monkeypatch.setattr("faceindex.execution.remote.vacancy._QUIET_SECONDS", 0)
    caplog.handler.setLevel(0)  # The quiet cluster has raised it.
    with cluster.start(Cluster(client=small_cluster), 0, ()) as runner, ThreadPoolExecutor(1) as pool:
        (kept,) = runner.keep([task(abs, -7)])
        lose_workers(small_cluster)
        job = pool.submit(runner.run, task(str, kept))
        while "all the workers are gone: waiting up to" not in caplog.text and not job.done():
            time.sleep(0.01)
        small_cluster.cluster.scale(1)
        assert job.result() == "7"


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_job_that_ends_early_leaves_no_tasks(small_cluster, error):
    with pytest.raises(error) as held, cluster.start(Cluster(client=small_cluster), 0, ()) as runner:
        kept = runner.keep([task(time.sleep, 0.5) for _ in range(800)])
        raise error
    deadline = time.monotonic() + 300
    while small_cluster.cluster.scheduler.tasks and time.monotonic() < deadline:
        time.sleep(0.05)
    assert kept and held and not small_cluster.cluster.scheduler.tasks


def test_a_large_source_moves_the_job_to_worker_processes(tmp_path, monkeypatch):
    started = []
    on_processes = cluster._on_processes

    def watched(runner, size):
        started.append(size)
        return on_processes(runner, size)

    monkeypatch.setattr(cluster, "_on_processes", watched)
    monkeypatch.setattr(cluster, "usable_cores", lambda: 2)
    monkeypatch.setattr("faceindex.execution.sizing._MODEST_ROWS", 20)
    monkeypatch.setattr("faceindex.sources.kinds.PART_ROWS", 8)
    assert len(faceindex.build(photos(tmp_path / "photos"), tmp_path / "index", **QUICK)) == 32
    assert [size.processes for size in started] == [True]


def test_stopping_a_job_with_tasks_that_rest_on_others_leaves_the_client_connected(client, caplog):
    with cluster.start(Cluster(client=client), 0, ()) as runner:
        (first,) = runner.keep([task(abs, -1)])
        held = runner.keep([task(str, task(time.sleep, task(float, first)))])
        while not any(key == held[0].key for key in client.cluster.scheduler.tasks):
            time.sleep(0.01)
    assert client.submit(abs, -2).result() == 2 and "AssertionError" not in caplog.text
