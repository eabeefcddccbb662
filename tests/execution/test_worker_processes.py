"""Local worker processes. They are slow to start, so these tests share two clusters."""

import contextlib
import os
import signal

import dask
import numpy as np
import pytest
from distributed import get_task_stream
from tornado.iostream import SSLIOStream

import faceindex
from faceindex.execution import cluster, tls
from faceindex.execution.rows import Rows
from faceindex.fitting.pca import principal_components
from faceindex.imaging.synthetic import draw_faces
from faceindex.settings.groups import Cluster
from faceindex.system.paths import write_bytes
from tests.support import QUICK, clusters, face, files, group, photos, rows, save

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def two_workers(s3_server):
    """They start after the server, so that they inherit its address."""
    with cluster.start(Cluster(workers=2), 0, ()) as runner:
        yield runner.client


@pytest.fixture(scope="module")
def one_worker():
    """By the user's setting here, Dask would close for good a nanny whose worker was away for a moment."""
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        cluster.start(Cluster(workers=1), 0, ()) as runner,
    ):
        yield runner.client


@pytest.mark.parametrize("kind", ["covariance", "subspace", "vectors"])
def test_one_worker_and_two_write_identical_files(one_worker, two_workers, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("faceindex.execution.rows._BLOCK_ROWS", 300)
    monkeypatch.setattr("faceindex.sources.kinds.PART_ROWS", 300)
    labels = np.random.default_rng(0).integers(700, size=3100)
    if kind == "vectors":
        monkeypatch.setattr("faceindex.fitting.pca.exact.TASK_ROWS", 600)
        source = group(tmp_path / "source", labels, vectors=clusters(labels, 60))
        options = {}
    else:
        images = draw_faces(labels, np.arange(3100), QUICK["size"])
        source = group(tmp_path / "source", labels, images=images)
        options = {"solver": kind, **QUICK}
    faceindex.build(source, tmp_path / "one", client=one_worker, **options)
    faceindex.build(source, tmp_path / "two", client=two_workers, **options)
    assert files(tmp_path / "one") == files(tmp_path / "two")


def test_the_svd_has_the_same_bits_on_threads_and_on_any_workers(one_worker, two_workers):
    faces = draw_faces(np.arange(3000) // 3, np.arange(3000), (12, 16)).reshape(3000, -1)
    blocks = Rows(np.split(faces, 15), [200] * 15, faces.shape[1], is_bytes=True)
    found = []
    for client in (None, one_worker, two_workers):
        with cluster.start(Cluster(client=client), 0, ()) as runner:
            pca = principal_components(runner, blocks, 20, "svd")
        found.append(pca.axes.tobytes() + pca.variances.tobytes())
    assert found[0] == found[1] == found[2]


def curate(root, **where):
    """Build an index of six people and three strangers, and curate it. Return what the commands say."""
    photos(f"{root}/library", range(6), range(3))
    save(f"{root}/library/p1/copy.png", face(0, 0))
    for stranger in (20, 21, 22):
        for shot in range(2):
            save(f"{root}/library/unsorted/{stranger}-{shot}.png", face(stranger, shot))
    write_bytes(f"{root}/labels.csv", b"id,subject\nunsorted/20-0.png,Ada\n")
    index = f"{root}/index"
    faceindex.build(f"{root}/library", index, unlabelled="unsorted/*", **QUICK)
    said = {
        "group": faceindex.group(index, output=f"{root}/out/groups.csv", report=f"{root}/g.html", **where),
        "audit": faceindex.audit(index, output=f"{root}/out/audit.csv", report=f"{root}/a.html", **where),
        "label": faceindex.label(index, f"{root}/labels.csv", **where).changes,
        "find": faceindex.find(index, subject="Ada", output=f"{root}/out/ada.csv"),
    }
    for form in ("xmp", "photos", "faces"):
        said[form] = faceindex.export(index, f"{root}/{form}", as_=form, subject="Ada", **where)
    return said


def test_curating_on_s3_with_worker_processes_is_as_on_a_disk_with_threads(
    two_workers, directory_bucket, tmp_path
):
    expected = curate(tmp_path)
    with get_task_stream(two_workers) as stream:
        said = curate(directory_bucket, client=two_workers)
    assert len({task["worker"] for task in stream.data}) == 2
    assert repr(said).replace(directory_bucket, str(tmp_path)) == repr(expected)
    assert said["group"]["faces"] == 6 and said["audit"]["findings"]
    assert said["find"][0]["id"] == "unsorted/20-0.png"
    assert rows(f"{directory_bucket}/index") == rows(tmp_path / "index")
    for folder in ("out", "xmp", "photos/Ada", "faces"):
        written = files(f"{directory_bucket}/{folder}").values()
        on_disk = [data.replace(directory_bucket.encode(), bytes(tmp_path)) for data in written]
        assert on_disk and on_disk == list(files(tmp_path / folder).values())


def test_a_worker_that_cannot_do_the_job_is_named(one_worker, tmp_path):
    (address,) = one_worker.nthreads()
    photos(tmp_path / "photos")
    url = tmp_path / "index"
    # This path is each process's own working directory, so the worker sees another folder there.
    with contextlib.chdir(tmp_path), pytest.raises(faceindex.ClusterError) as error:
        faceindex.build("/proc/self/cwd/photos", url, client=one_worker)
    assert f"worker {address} cannot reach /proc/self/cwd/photos" in str(error.value)

    set_version = "import faceindex.version; faceindex.version.__version__ = {!r}".format
    one_worker.run(exec, set_version("0.0"))
    try:
        with pytest.raises(faceindex.ClusterError, match=f"worker {address} has faceindex 0.0"):
            faceindex.build(tmp_path / "photos", url, client=one_worker)
    finally:
        one_worker.run(exec, set_version(faceindex.__version__))
    assert not url.exists()


def test_a_worker_that_is_slow_to_restart_comes_back_with_its_tls_protection(one_worker):
    """Nothing but the worker's own start-up has run in the new process."""
    first = one_worker.submit(os.getpid, pure=False).result()
    os.kill(first, signal.SIGKILL)
    assert one_worker.submit(os.getpid, pure=False).result(timeout=300) != first
    modules = one_worker.run(lambda: SSLIOStream.close_fd.__module__)
    assert list(modules.values()) == [tls.__name__]
