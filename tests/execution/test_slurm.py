"""cluster/slurm.py's relay of jobs, on a clock of the test's own. Stand-ins for SLURM keep a queue."""

import logging
import os
import runpy
import time
from pathlib import Path

import pytest
from distributed import Client, Worker

pytestmark = pytest.mark.slow
SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "cluster" / "slurm.py"))
COMMANDS = {
    "sbatch": '[ -e "$QUEUE.full" ] && echo over quota >&2 && exit 1; touch "$QUEUE/$$"; echo job $$',
    "scancel": 'rm "$QUEUE/$1"',
    "squeue": 'ls "$QUEUE"',
}
WALLTIME = 1000


class Slurm:
    """A relay of one job with two workers, which the test starts and stops."""

    def __init__(self, cluster, queue):
        self.cluster = cluster
        self.queue = queue
        self.relay = SCRIPT["Relay"](cluster, 1, WALLTIME)
        self.workers = []

    def at(self, now):
        """Take a step, and return the jobs that SLURM then has."""
        self.relay.step(now)
        return set(os.listdir(self.queue))

    def start(self, job_id):
        (name,) = (name for name, job in self.cluster.workers.items() if job.job_id == job_id)

        async def start_worker(number):
            options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
            return await Worker(
                self.cluster.scheduler_address, name=f"{name}-{number}", nthreads=1, **options
            )

        self.workers += [self.cluster.sync(start_worker, number) for number in range(2)]

    def stop_workers(self):
        while self.workers:
            self.cluster.sync(self.workers.pop().close)
        while self.cluster.scheduler.workers:
            time.sleep(0.01)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    jobqueue = pytest.importorskip("dask_jobqueue")
    (queue := tmp_path / "queue").mkdir()
    for name, command in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("QUEUE", str(queue))
    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    job = {"cores": 2, "processes": 2, "memory": "2GB"}
    with jobqueue.SLURMCluster(scheduler_options=scheduler, silence_logs=logging.CRITICAL, **job) as cluster:
        yield (slurm := Slurm(cluster, queue))
        slurm.stop_workers()
    assert os.listdir(queue) == []


def test_a_job_near_its_walltime_hands_its_results_to_a_successor(slurm):
    (first,) = slurm.at(0)
    assert slurm.at(5000) == {first}  # Time in the queue does not count.
    slurm.start(first)
    assert slurm.at(5001) == slurm.at(5890) == {first}
    with Client(slurm.cluster, set_as_default=False) as client:
        result = client.scatter(7)  # Which nothing could compute again.
        (second,) = slurm.at(5910) - {first}
        assert slurm.at(5960) == {first, second}
        slurm.start(second)
        assert slurm.at(5970) == slurm.at(6100) == {second}
        assert result.result() == 7 and len(client.nthreads()) == 2


def test_a_lost_job_is_replaced_once_slurm_takes_one(slurm, capsys):
    (first,) = slurm.at(0)
    (slurm.queue / first).unlink()  # Its node was broken.
    (second,) = slurm.at(100)
    assert f"Job {first} ended before it had a worker" in capsys.readouterr().err

    slurm.start(second)
    slurm.at(110)
    slurm.stop_workers()
    assert slurm.at(112) == {second}  # They may be restarting.
    (full := slurm.queue.with_suffix(".full")).touch()
    assert slurm.at(130) == slurm.at(131) == set()
    assert capsys.readouterr().err == "sbatch refused a job, and will be asked again: over quota\n"
    full.unlink()
    assert len(slurm.at(200)) == 1


def test_a_first_job_that_is_refused_ends_the_script(slurm):
    slurm.queue.with_suffix(".full").touch()
    with pytest.raises(SystemExit, match=r"^sbatch refused the job: over quota$"):
        slurm.at(0)


def test_a_walltime_is_read_as_sbatch_reads_it():
    seconds = {"5": 300, "5:07": 307, "4:00:01": 14_401, "1-2": 93_600, "1-2:03": 93_780, "1-0:0:5": 86_405}
    assert {text: SCRIPT["seconds_of"](text) for text in seconds} == seconds
