"""Choosing where a job runs: on threads, on local worker processes, or on someone else's cluster."""

import contextlib
from collections.abc import Iterator, Sequence

import dask
lazy import distributed
lazy from distributed import KilledWorker
lazy from distributed.client import FutureCancelledError
lazy from distributed.scheduler import NoValidWorkerError, NoWorkerError

from faceindex.errors import ClusterError, InputError
from faceindex.execution import progress
from faceindex.execution.backends import OnCluster
from faceindex.execution.runner import Runner, on_threads
from faceindex.execution.sizing import Size, local_size
from faceindex.kernels.blas import one_blas_thread
from faceindex.settings.groups import Cluster, InProcess
from faceindex.system.allocator import return_freed_memory
from faceindex.system.machine import usable_cores, usable_memory
from faceindex.system.process import while_wanted
lazy from faceindex.execution import local
lazy from faceindex.execution.remote import connection, vacancy


@contextlib.contextmanager
def start(settings: Cluster, rows: int, paths: Sequence[str]) -> Iterator[Runner]:
    """Give a runner on the user's client or scheduler, on Dask's configured one, or on this machine.

    `rows` is how many the job is known to have. Workers that we did not start must have this faceindex,
    and see all the `paths`.
    """
    if isinstance(settings, InProcess):
        size = local_size(settings, 0, usable_cores(), usable_memory())
        with one_blas_thread(), on_threads(size.threads, size.memory) as runner:
            yield runner
        return
    sized = settings.workers or settings.memory_limit
    if sized and (settings.client or settings.scheduler):
        raise InputError(
            "--workers and --memory-limit size a local cluster, so they do not go with a scheduler"
        )
    address = settings.scheduler or _configured_scheduler()
    if settings.client is None and (sized or not address):
        running = _on_this_machine(settings, rows)
    else:
        running = _on_their_cluster(settings, address, paths)
    with one_blas_thread(), running as runner, progress.shown() as shown:
        runner.progress = shown
        yield runner


def _configured_scheduler() -> str:
    return dask.config.get("scheduler-address", None) or dask.config.get("scheduler-file", None) or ""


@contextlib.contextmanager
def _on_this_machine(settings: Cluster, rows: int) -> Iterator[Runner]:
    """Start on threads, and move to worker processes when the runner is told to expect many rows."""
    cores = usable_cores()
    memory = usable_memory()
    smallest = local_size(settings, 0, cores, memory)
    with on_threads(smallest.threads, smallest.memory) as runner, contextlib.ExitStack() as later:

        def expect(rows: int) -> None:
            size = local_size(settings, rows, cores, memory)
            if size.processes and not runner.client:
                later.enter_context(_on_processes(runner, size))

        runner.expect = expect
        expect(rows)
        yield runner


@contextlib.contextmanager
def _on_processes(runner: Runner, size: Size) -> Iterator[None]:
    with _large_graphs(), local.local_client(size) as client, _moved_to(runner, OnCluster(client)):
        yield


@contextlib.contextmanager
def _on_their_cluster(settings: Cluster, address: str, paths: Sequence[str]) -> Iterator[Runner]:
    with _large_graphs(), contextlib.ExitStack() as stack:
        client = settings.client or stack.enter_context(connection.connect(address))
        backend = OnCluster(client, connection.Inspector(client, paths))
        runner = Runner()
        with _moved_to(runner, backend):
            yield runner


@while_wanted
def _large_graphs() -> contextlib.AbstractContextManager[object]:
    """Silence Dask's warning of large graphs, since ours carry projections."""
    # Its defaults must be loaded first, or undoing this setting would take them all away.
    distributed.config  # noqa: B018
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"})


@contextlib.contextmanager
def _moved_to(runner: Runner, backend: OnCluster) -> Iterator[None]:
    """Run the rest of the job on a cluster, and take its tasks off however it ends."""
    workers = backend.client.scheduler_info(n_workers=-1)["workers"].values()
    runner.backend = backend
    return_freed_memory()
    if workers:  # The last may have just left.
        runner.workers = len(workers)
        runner.threads = max(worker["nthreads"] for worker in workers)
        runner.memory = min(worker["memory_limit"] or usable_memory() for worker in workers)
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(f"workers keep dying in {error.task}: give each more memory") from error
    except (NoWorkerError, NoValidWorkerError) as error:  # The scheduler gave up waiting before we did.
        raise vacancy.no_worker(error.timeout) from error
    except FutureCancelledError as error:
        raise ClusterError("the scheduler was lost: run the command again to resume") from error
    finally:
        backend.stop()
