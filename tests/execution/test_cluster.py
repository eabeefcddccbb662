"""Real processes: LocalClusters, and a scheduler and workers that were started separately."""

import contextlib
import gc
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import faceindex
from faceindex.execution import cluster
from faceindex.settings.groups import Cluster
from tests.support import QUICK, face, files, json_lines, photos, rows, shell

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def test_a_plain_script_and_a_notebook_need_no_guard(tmp_path):
    photos(tmp_path / "photos", range(2), range(2))
    (tmp_path / "script.py").write_text(
        "import asyncio, os, faceindex\n"
        "before = os.environ.get('OMP_NUM_THREADS')\n"
        "print(len(faceindex.build('photos', 'a', preset='paper', workers=1)))\n"
        "async def cell(): print(len(faceindex.build('photos', 'b', preset='paper')))\n"
        "asyncio.run(cell())\n"
        "print(os.environ.get('OMP_NUM_THREADS') == before)\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr) == ("4\n4\nTrue\n", "")


@pytest.mark.parametrize("workers", [[], ["--workers", "2"]])
def test_nothing_listens_beyond_loopback(tmp_path, workers):
    source = photos(tmp_path / "photos", range(2), range(2))
    command = [
        sys.executable,
        "-m",
        "faceindex",
        "build",
        source,
        tmp_path / "index",
        "--preset=paper",
        *workers,
    ]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    hosts = set()
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for member in (process, *process.children(recursive=True)):
                hosts |= {
                    link.laddr.ip for link in member.net_connections() if link.status == psutil.CONN_LISTEN
                }
        time.sleep(0.05)
    assert process.returncode == 0 and hosts == ({"127.0.0.1"} if workers else set())


@pytest.fixture
def separate(s3, tmp_path):
    """Runs a command against cluster/start-local.sh, which has TLS and working directories of its own."""
    folder = tmp_path / "cluster"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = ["bash", ROOT / "cluster" / "start-local.sh", folder, "2"]
    with subprocess.Popen(script, stdout=subprocess.PIPE, env=environment) as process:
        try:
            assert b"--scheduler" in process.stdout.readline()
            secure = environment | {"DASK_CONFIG": str(folder / "dask.yaml")}
            yield lambda *arguments, env=secure: shell(
                *arguments, "--scheduler", folder / "scheduler.json", "--json", env=env, cwd=tmp_path
            )
        finally:
            process.terminate()


def test_the_whole_job_on_a_separate_cluster_over_s3(separate, s3, tmp_path):
    for root in (s3, tmp_path):
        photos(f"{root}/photos", range(5), range(3))
    photos(tmp_path / "more", [30])
    local = tmp_path / "index"
    faceindex.build(tmp_path / "photos", local)
    faceindex.add(tmp_path / "more", local)
    faceindex.remove(local, subject="p1")
    expected = faceindex.evaluate(local)

    url = f"{s3}/index"
    for arguments in (
        ["build", f"{s3}/photos", url],
        ["add", "more", url],  # Relative to the client, not to the workers.
        ["remove", url, "--subject", "p1"],
        ["evaluate", url, "--report", f"{s3}/report.html"],
    ):
        done = separate(*arguments)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert rows(url) == rows(local) and json_lines(done.stdout)[0]["cmc"] == expected["cmc"]
    assert faceindex.Index.open(url).search(f"{s3}/photos/p2/0.png") == faceindex.Index.open(local).search(
        face(2, 0)
    )
    assert faceindex.verify(url)["ok"] and "report.html" in files(s3)
    assert not any(b"dummy-" in data for data in files(s3).values())  # The keys.

    insecure = separate("evaluate", url, env=os.environ)
    assert insecure.returncode == 1 and insecure.stderr.count("\n") == 1 and "needs TLS" in insecure.stderr


THREADS = """
import copy, os, sys, dask, distributed, faceindex
from concurrent.futures import ThreadPoolExecutor
def state():
    return copy.deepcopy(dask.config.config), dict(os.environ), sys.modules["__main__"]
def work(index, calls):
    for number in range(calls):
        size = len(faceindex.add(f"more/{number}", index, **eval(sys.argv[2])))
    return size
import faceindex.writing.commands
before = state()
print(*ThreadPoolExecutor(3).map(work, "abc", eval(sys.argv[1])), state() == before)
"""


@pytest.mark.parametrize(("calls", "options"), [([4, 4, 4], {}), ([2, 1], {"workers": 1})])
def test_threads_each_add_to_their_own_index_and_leave_the_process_as_it_was(tmp_path, calls, options):
    for number in range(max(calls)):
        photos(tmp_path / "more" / str(number), [20, 21], [2 * number, 2 * number + 1])
    faceindex.build(photos(tmp_path / "photos"), tmp_path / "a", **QUICK)
    for name in "bc":
        shutil.copytree(tmp_path / "a", tmp_path / name)
    command = [sys.executable, "-c", THREADS, str(calls), repr(options)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == ([*(str(32 + 4 * count) for count in calls), "True"], "")


def test_a_message_lost_in_closing_is_not_printed(caplog):
    with cluster.start(Cluster(workers=1), 0, ()) as runner:
        lost = runner.client.loop.asyncio_loop.create_future()
        lost.set_exception(ConnectionResetError())
    del lost
    gc.collect()
    assert "never retrieved" not in caplog.text


def test_a_process_keeps_dasks_settings_after_its_first_cluster():
    script = (
        "import dask\n"
        "from faceindex.execution.cluster import _large_graphs\n"
        "with _large_graphs():\n"
        "    import distributed\n"
        "dask.config.get('distributed.nanny')"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=180).returncode == 0
