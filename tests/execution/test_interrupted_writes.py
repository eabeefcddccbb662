"""A client that dies, or storage that fails, leaves the old index or the new one, and a rerun finishes."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
import s3fs

import faceindex
from faceindex import Index
from faceindex.store.objects import Store
from faceindex.system.paths import filesystem, write_bytes
from tests.support import files, photos, rows

pytestmark = pytest.mark.slow
FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1.zip"
# How many changes to storage each step of the story makes, at least.
STORAGE_CHANGES = [19, 15, 22, 30, 30]
STEPS = range(len(STORAGE_CHANGES))


def contents(url):
    """Return what a reader finds: each id's distance from one code, or None where there is no index."""
    try:
        index = Index.open(url)
    except faceindex.InputError:
        return None
    found = index.search_codes(np.ones((1, index.info()["code_length"]), np.int8), k=999)
    return dict(zip(found["id"].to_pylist(), found["distance"].to_pylist(), strict=True))


@dataclass
class Step:
    """A command, with the index before it and after it."""

    command: str
    sources: list[Path]
    options: dict[str, str]
    before: Path
    after: Path

    def run(self, url):
        getattr(faceindex, self.command)(*self.sources, url, **self.options)

    def command_line(self, url):
        flags = [f"--{name}={value}" for name, value in self.options.items()]
        return [self.command, *map(str, self.sources), str(url), *flags]

    def copy_before(self, url):
        for name, data in files(self.before).items():
            write_bytes(f"{url}/{name}", data)

    @cached_property
    def old_and_new(self):
        return contents(self.before), contents(self.after)

    def assert_old_or_new_then_finished(self, url):
        found = contents(url)
        assert found in self.old_and_new
        assert found is None or faceindex.verify(url)["ok"]
        self.run(url)
        assert rows(url) == rows(self.after)
        assert faceindex.verify(url)["ok"]
        system, path = filesystem(str(url))
        kept = [name for name in system.find(path) if not name.startswith(f"{path}/work/")]
        assert len(kept) == len(files(self.after))


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Five steps. The fourth merges segments, and the last migrates an index of format 1."""
    folder = tmp_path_factory.mktemp("story")
    index = folder / "index"
    steps = []

    def take_step(command, sources, **options):
        step = Step(command, sources, options, folder / f"before{len(steps)}", folder / f"after{len(steps)}")
        if index.exists():
            shutil.copytree(index, step.after)
            index.rename(step.before)
        step.run(step.after)
        shutil.copytree(step.after, index)
        steps.append(step)
        return step

    take_step("build", [photos(folder / "photos", range(5), range(3))], preset="paper", size="16x24")
    take_step("add", [photos(folder / "more", [20, 21])])
    take_step("remove", [], subject="p2")
    for number in range(3):
        faceindex.add(photos(folder / str(number), [30 + number], [0]), index)
    merging = take_step("add", [photos(folder / "last", [33], [0])])
    assert len(files(merging.after / "codes")) == len(files(merging.before / "codes")) - 2
    shutil.rmtree(index)
    shutil.unpack_archive(FORMAT_1, folder)
    take_step("remove", [], id="p2/0.png")
    return steps


# Runs each command line in a process that dies, without any clean-up, at its nth change to storage. That may
# be before or after the commit. The processes are forked, so that the libraries are imported only once.
DIE = """
import itertools, json, os, signal, sys
import cv2, numba, scipy.linalg, zarr
import faceindex.api, faceindex.cli.display, faceindex.writing.build, faceindex.writing.commands
from faceindex.cli.main import main
from faceindex.store.objects import Store

def deadly(method, changes_left):
    def call(*arguments, **options):
        if next(changes_left) <= 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return method(*arguments, **options)
    return call

exit_codes = []
for moment, command_line in json.loads(sys.argv[1]):
    child = os.fork()
    if not child:
        changes_left = itertools.count(moment, -1)
        for name in ("put", "delete", "publish"):
            setattr(Store, name, deadly(getattr(Store, name), changes_left))
        os._exit(main(command_line))
    exit_codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(json.dumps(exit_codes))
"""


@pytest.fixture(scope="module")
def killed(story, tmp_path_factory):
    """For each step, four indexes whose client was killed at seeded moments."""
    folder = tmp_path_factory.mktemp("killed")
    urls = {number: [] for number in STEPS}
    jobs = []
    for number, step in enumerate(story):
        moments = np.random.default_rng(number).choice(
            np.arange(1, STORAGE_CHANGES[number]), 4, replace=False
        )
        for moment in moments.tolist():
            url = folder / f"{number}-{moment}"
            step.copy_before(url)
            urls[number].append(url)
            jobs.append((moment, step.command_line(url)))
    done = subprocess.run([sys.executable, "-c", DIE, json.dumps(jobs)], stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout.splitlines()[-1]) == [-signal.SIGKILL for _ in jobs]
    return urls


@pytest.mark.parametrize("number", STEPS)
def test_a_killed_client_leaves_the_old_index_or_the_new(story, killed, number):
    for url in killed[number]:
        story[number].assert_old_or_new_then_finished(url)


def fill_disk(monkeypatch, writes):
    """Make every write fail after so many."""
    writes_left = itertools.count(writes, -1)

    def fsync(_):
        if next(writes_left) <= 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


def break_s3(monkeypatch, writes):
    """Make every write fail after so many."""
    writes_left = itertools.count(writes, -1)
    call = s3fs.S3FileSystem._call_s3

    async def failing(system, method, *arguments, **options):
        if method in ("put_object", "copy_object", "delete_object") and next(writes_left) <= 0:
            raise OSError(errno.EIO, "We encountered an internal error")
        return await call(system, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", failing)


# Merging is the same on any storage, and on S3 it is the slowest step.
@pytest.mark.parametrize(
    ("place", "number"),
    [*(("disk", each) for each in STEPS), *(("s3", each) for each in STEPS if each != 3)],
    indirect=["place"],
)
def test_storage_that_fails_at_any_write_loses_nothing(story, number, place, monkeypatch):
    step = story[number]
    on_s3 = place.startswith("s3:")
    fail_after = break_s3 if on_s3 else fill_disk
    for moment in itertools.count(number, 13 if on_s3 else 11):
        url = f"{place}/{moment}"
        step.copy_before(url)
        with monkeypatch.context() as patch:
            fail_after(patch, moment)
            try:
                step.run(url)
            except OSError as error:
                assert error.errno in (errno.ENOSPC, errno.EIO)
            else:
                break
        step.assert_old_or_new_then_finished(url)
    assert moment > 4


def test_a_rerun_skips_the_work_that_was_finished(tmp_path, client, monkeypatch):
    monkeypatch.setattr("faceindex.execution.rows._BLOCK_ROWS", 8)
    monkeypatch.setattr("faceindex.store.commits.transaction.WORTH_RESUMING", 0)
    source = photos(tmp_path / "photos")
    url = tmp_path / "index"
    put = Store.put
    folders_written = []

    def die_at_first_commit(store, name, *arguments, **options):
        folder = name.partition("/")[0]
        folders_written.append(folder)
        if folder == "manifests" and folders_written.count("manifests") == 1:
            raise OSError("the machine died")
        put(store, name, *arguments, **options)

    monkeypatch.setattr(Store, "put", die_at_first_commit)
    with pytest.raises(OSError, match="died"):
        faceindex.build(source, url, client=client)
    next((url / "staged").iterdir()).write_bytes(b"torn")
    first_run = len(folders_written)
    assert len(faceindex.build(source, url, client=client)) == 32
    assert faceindex.verify(url)["ok"]
    written_again = [folder for folder in folders_written[first_run:] if folder != "work"]
    # The torn part, and the model with the census of its codes.
    assert written_again[:3] == ["staged", "models", "manifests"]
