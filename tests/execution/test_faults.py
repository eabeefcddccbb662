"""Workers that die, writers that race, and a source that stops answering."""

import itertools
import os
import signal
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pyarrow.parquet as pq
import pytest
import s3fs
from botocore.exceptions import ClientError
from distributed import WorkerPlugin, get_task_stream

import faceindex
from faceindex import Index
from faceindex.execution import cluster
from faceindex.settings.groups import Cluster
from tests.support import QUICK, face, files, photos, rows

# The name of one task from each stage of `build` and `evaluate`.
STAGES = {
    "_list_part",
    "_differ",
    "load",
    "_store",
    "_describe",
    "_solve_gram",
    "scatter_block",
    "nearest_impostor",
    "_encode",
    "find_mates",
}


def task_name(key):
    return str(key).rpartition("-")[0]


class KillOnce(WorkerPlugin):
    """Kills the first worker to start a task of each of these names, and leaves a file of that name."""

    def __init__(self, folder, names):
        self.folder = folder
        self.names = names

    def transition(self, key, start, finish, **_):
        name = task_name(key)
        if finish == "executing" and name in self.names and not (self.folder / name).exists():
            (self.folder / name).touch()
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_killed_in_each_stage_changes_nothing(tmp_path, client, monkeypatch):
    monkeypatch.setattr("faceindex.execution.rows._BLOCK_ROWS", 16)
    monkeypatch.setattr("faceindex.sources.kinds.PART_ROWS", 16)
    source = photos(tmp_path / "photos", range(12))
    calm = tmp_path / "calm"
    with get_task_stream(client) as stream:
        faceindex.build(source, calm, client=client)
        expected = faceindex.evaluate(calm, client=client)
    ran = {task_name(each["key"]) for each in stream.data}
    assert ran >= STAGES, f"no task is named {sorted(STAGES - ran)}: mend STAGES from {sorted(ran)}"

    rough = tmp_path / "rough"
    killed = tmp_path / "killed"
    killed.mkdir()
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # The workers cannot import the plugin.
    with cluster.start(Cluster(workers=2), 0, ()) as runner:
        runner.client.register_plugin(KillOnce(killed, STAGES))
        faceindex.build(source, rough, client=runner.client)
        runner.client.wait_for_workers(2, timeout=300)
        result = faceindex.evaluate(rough, client=runner.client)
    assert set(files(killed)) == STAGES
    assert files(rough) == files(calm)
    assert result == expected | {"index": str(rough)}


def test_racing_writers_lose_no_rows_and_readers_get_right_answers(tmp_path, place, client):
    faceindex.build(photos(tmp_path / "photos", range(7)), place, client=client, **QUICK)
    # With the racers' segments, this one makes enough to merge.
    faceindex.add(photos(tmp_path / "more", [7]), place)
    finished = threading.Event()
    start = threading.Barrier(3)

    def write(subject):
        source = photos(tmp_path / str(subject), [subject])
        start.wait()
        return faceindex.add(source, place).changes["added"]

    def read():
        while not finished.is_set():
            found = Index.open(place).search(face(3, 1), k=99)
            assert found["id"][0].as_py() == "p3/1.png"
            assert len(found) in (32, 36, 40, 44)
            finished.wait(1 if place.startswith("s3:") else 0.2)  # The writers share this process.

    with ThreadPoolExecutor(4) as pool:
        reader = pool.submit(read)
        try:
            added = sum(pool.map(write, (20, 21, 22)))
        finally:
            finished.set()
        reader.result()
    assert added == 12
    assert len(rows(place)) == 44
    assert faceindex.verify(place)["ok"]
    assert len(files(f"{place}/codes")) == 2


@pytest.fixture(scope="module")
def photos_on_s3(s3_server):
    bucket = uuid.uuid4().hex
    s3fs.S3FileSystem().mkdir(bucket)
    return photos(f"s3://{bucket}/photos")


def refuse_photos(monkeypatch, code, refused):
    """Make S3 answer 403 to the photos whose keys `refused` picks. As on AWS, a HEAD does not say why."""
    call = s3fs.S3FileSystem._call_s3

    async def refusing(system, method, *arguments, **options):
        if options.get("Key", "").endswith(".png") and refused(options["Key"]):
            answer = {"Error": {"Code": "403" if method == "head_object" else code}}
            raise s3fs.errors.translate_boto_error(ClientError(answer, method))
        return await call(system, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", refusing)


@pytest.mark.parametrize("code", ["ExpiredToken", "InvalidAccessKeyId", "AccessDenied"])
@pytest.mark.parametrize("requests", [4, 10**6])
def test_keys_that_fail_midway_fail_the_job(photos_on_s3, tmp_path, monkeypatch, code, requests):
    monkeypatch.setattr("faceindex.store.commits.transaction.WORTH_RESUMING", 0)
    url = tmp_path / "index"
    count = itertools.count()
    with monkeypatch.context() as patch:
        refuse_photos(patch, code, lambda _: 26 <= next(count) < 26 + requests)
        with pytest.raises(OSError, match=r"cannot read|access to the source was lost"):
            faceindex.build(photos_on_s3, url, **QUICK)
    with pytest.raises(faceindex.InputError):
        Index.open(url)
    assert len(faceindex.build(photos_on_s3, url, **QUICK)) == 32


@pytest.mark.parametrize(("code", "reason"), [("InvalidObjectState", "archived"), ("AccessDenied", "denied")])
def test_an_object_that_alone_cannot_be_had_is_a_reject(photos_on_s3, tmp_path, monkeypatch, code, reason):
    refuse_photos(monkeypatch, code, lambda key: key.endswith("p2/1.png"))
    info = faceindex.build(photos_on_s3, tmp_path / "index", **QUICK).info()
    assert info["images"] == 31
    assert reason in pq.read_table(info["rejects"][0])["reason"][0].as_py()
