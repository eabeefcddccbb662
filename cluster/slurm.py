"""Run a scheduler here and workers as SLURM jobs, with TLS, until interrupted. Needs dask-jobqueue.

    cluster/make-certs.sh DIR
    python cluster/slurm.py DIR --interface ib0 --jobs 8

DIR, this folder and this Python environment must be on a file system that the nodes share.
Shortly before a job's walltime another is submitted, and takes over its results. A lost job is replaced.
"""

import argparse
import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

lazy from dask_jobqueue.slurm import SLURMCluster, SLURMJob
lazy from distributed import Security
lazy from distributed.deploy import ProcessInterface

LOOK_SECONDS = 1
ASK_SECONDS = 60  # The controller is shared, so it is seldom asked.
LOST_SECONDS = 15  # A worker that is only restarting is back by then.
# Of a job's time, the last tenth is for its successor to start, and the last half of that to hand over.
OVERLAP_SHARE = 0.1
MOST_OVERLAP_SECONDS = 1200


def seconds_of(walltime: str) -> float:
    """Read a time limit as sbatch does: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if walltime.upper() in ("INFINITE", "UNLIMITED"):
        return float("inf")
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", walltime)
    if not match:
        raise ValueError(f"--walltime {walltime}: give a time such as 04:00:00")
    days, clock = match.groups()
    fields = list(map(int, clock.split(":")))
    units = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    seconds = 86_400 * int(days or 0) + sum(field * unit for field, unit in zip(fields, units, strict=False))
    return seconds or float("inf")


class Relay:
    """Keeps so many jobs running or queued.

    Neither `scale` nor `adapt` does. Dask sees that a job has ended only if it bears its worker's name, which
    a job of several workers does not.
    """

    def __init__(self, cluster: SLURMCluster, jobs: int, walltime: float) -> None:
        self._cluster = cluster
        self._jobs = jobs
        overlap = min(OVERLAP_SHARE * walltime, MOST_OVERLAP_SECONDS)
        self._age_to_replace = walltime - overlap
        self._age_to_retire = walltime - overlap / 2
        self._first_seen: dict[str, float] = {}  # By job: when it first had a worker,
        self._last_seen: dict[str, float] = {}  # and when it last had one.
        self._has_had_a_worker = False
        self._next_squeue = 0.0
        self._next_sbatch = 0.0

    def step(self, now: float) -> None:
        """Submit the jobs that are lacking, and end those whose time is up."""
        workers = self._workers_by_job()
        for job in workers:
            self._first_seen.setdefault(job, now)
            self._last_seen[job] = now
            self._has_had_a_worker = True
        ages = {job: now - first for job, first in self._first_seen.items()}
        old = {job for job, age in ages.items() if age >= self._age_to_replace}
        retiring = {job for job, age in ages.items() if age >= self._age_to_retire}
        if workers.keys() <= old:  # Nobody could take over yet, so they work to the end.
            retiring.clear()
        lost = {job for job, last in self._last_seen.items() if now - last >= LOST_SECONDS}
        lost |= self._failed_to_start(now)

        ending = retiring | lost
        leaving_workers = [address for job in ending for address in workers.get(job, ())]
        self._cluster.sync(self._end, ending, leaving_workers)
        for job in ending:
            self._first_seen.pop(job, None)
            self._last_seen.pop(job, None)
        lacking = self._jobs - len(self._cluster.workers.keys() - old)
        if lacking > 0 and now >= self._next_sbatch:
            self._submit(lacking, now)

    async def _end(self, jobs: set[str], workers: list[str]) -> None:
        """Move these workers' results to the others, and cancel their jobs."""
        if workers:
            await self._cluster.scheduler.retire_workers(workers)
        if jobs:
            await self._cluster.scale_down(jobs)

    def _submit(self, count: int, now: float) -> None:
        try:
            for _ in range(count):
                self._cluster.sync(self._submit_one)
        except (RuntimeError, OSError) as error:  # Such as a controller that is down, or a full quota.
            cause = " ".join(str(error).rpartition("stderr:")[2].split())
            if not self._cluster.workers and not self._has_had_a_worker:
                sys.exit(f"sbatch refused the job: {cause}")
            print(f"sbatch refused a job, and will be asked again: {cause}", file=sys.stderr)
            self._next_sbatch = now + ASK_SECONDS

    async def _submit_one(self) -> None:
        """Submit a job under a name that none has had, since the scheduler may still know an old worker's."""
        name = f"faceindex-{uuid.uuid4().hex[:12]}"
        self._cluster.worker_spec[name] = self._cluster.new_spec
        try:
            await self._cluster
        except RuntimeError, OSError:
            await ProcessInterface.close(self._cluster.workers[name])  # Or the cluster could not close.
            await self._cluster.scale_down([name])
            raise

    def _workers_by_job(self) -> dict[str, list[str]]:
        """Return the addresses of each job's workers. They are called JOB, or JOB-0 and so on."""
        jobs = self._cluster.worker_spec
        found: dict[str, list[str]] = {}
        for address, worker in list(self._cluster.scheduler.workers.items()):
            name = str(worker.name)
            job = name if name in jobs else name.rpartition("-")[0]
            if job in jobs:
                found.setdefault(job, []).append(address)
        return found

    def _failed_to_start(self, now: float) -> set[str]:
        """Return the jobs that left SLURM's queue without ever having a worker, as on a broken node."""
        unseen = {
            name: job.job_id for name, job in self._cluster.workers.items() if name not in self._first_seen
        }
        if not unseen or now < self._next_squeue:
            return set()
        self._next_squeue = now + ASK_SECONDS
        try:
            queued = subprocess.check_output(
                ["squeue", "--me", "--noheader", "--format=%i"], text=True, timeout=30
            )
        except OSError, subprocess.SubprocessError:
            return set()
        failed = {name: job_id for name, job_id in unseen.items() if job_id not in queued.split()}
        for job_id in failed.values():
            print(f"Job {job_id} ended before it had a worker: see its log", file=sys.stderr)
        return set(failed)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder that make-certs.sh filled")
    parser.add_argument("--interface", required=True, help="the network that joins the nodes, such as ib0")
    parser.add_argument("--jobs", type=int, default=4, help="SLURM jobs (4)")
    parser.add_argument("--cores", type=int, default=8, help="cores of a job, with one worker on each (8)")
    parser.add_argument("--memory", default="24GB", help="memory of a job (24GB)")
    parser.add_argument("--walltime", default="04:00:00", help="time limit of a job (04:00:00)")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account", help="the account to charge")
    parser.add_argument("--dry-run", action="store_true", help="print the job script, and start nothing")
    arguments = parser.parse_args()
    try:
        seconds_of(arguments.walltime)
    except ValueError as error:
        parser.error(str(error))
    if not (arguments.folder / "dask.yaml").is_file():
        parser.error(f"no certificates: run cluster/make-certs.sh {arguments.folder}")
    folder = str(arguments.folder.resolve())
    if shlex.quote(folder) != folder:
        parser.error("dask-jobqueue does not quote paths: choose a DIR without spaces or special characters")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.folder.resolve()
    settings = {
        "DASK_ROOT_CONFIG": str(Path(__file__).resolve().with_name("dask.yaml")),
        "DASK_CONFIG": str(folder / "dask.yaml"),
    }
    os.environ.update(settings)  # Dask reads them as it is imported, which is lazy.

    job: dict[str, object] = {
        "cores": arguments.cores,
        "processes": arguments.cores,
        "memory": arguments.memory,
        "walltime": arguments.walltime,
        "queue": arguments.queue,
        "account": arguments.account,
        "interface": arguments.interface,
        "protocol": "tls://",
        "security": Security(),
        "job_name": "faceindex",
        "log_directory": str(folder / "logs"),
        "job_script_prologue": [f"export {name}={shlex.quote(path)}" for name, path in settings.items()],
        # The status pages have no TLS, so they stay on loopback.
        "worker_extra_args": ["--dashboard-address", "127.0.0.1:0"],
    }
    if arguments.dry_run:
        print(SLURMJob("tls://SCHEDULER", name="faceindex", **job).job_script())
        return

    address_file = folder / "scheduler.json"
    scheduler = {"dashboard_address": "127.0.0.1:0", "scheduler_file": str(address_file)}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Leaving the block cancels the jobs.
    with SLURMCluster(scheduler_options=scheduler, **job) as cluster, contextlib.suppress(KeyboardInterrupt):
        relay = Relay(cluster, arguments.jobs, seconds_of(arguments.walltime))
        print("Waiting for the first job to start", file=sys.stderr)
        while not cluster.scheduler.workers:
            relay.step(time.monotonic())
            time.sleep(LOOK_SECONDS)
        command = f"faceindex build SOURCE INDEX --scheduler {address_file}"
        print(f"DASK_CONFIG={settings['DASK_CONFIG']} {command}", flush=True)
        while True:
            relay.step(time.monotonic())
            time.sleep(LOOK_SECONDS)


if __name__ == "__main__":
    main()
