"""Starting a LocalCluster or joining the user's, and checking that it can run the job."""

import contextlib
import logging
import os
import sys
import tempfile
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client, KilledWorker, LocalCluster
from distributed.client import FutureCancelledError
from distributed.comm import inproc
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

import faceindex
from faceindex.errors import ClusterError, InputError
from faceindex.locations import filesystem
from faceindex.pipeline.runner import Runner, progress_bars
from faceindex.retrieval.gallery import usable_cores
from faceindex.settings import Cluster
from faceindex.storage.objects import digest

_THREADS_A_PROCESS = 4  # More would queue for the GIL while decoding.
_CONNECT_SECONDS, _WORKER_SECONDS = 10, 600
_LOOPBACK = "127.0.0.1:0"
_LOCAL_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "2GB",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
    # The dashboards' routes import Bokeh and more, which a batch job does not need.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextlib.contextmanager
def start(settings: Cluster, client: Client | None = None, reach: Sequence[str] = ()) -> Iterator[Runner]:
    """A runner on `client`, on the settings' scheduler or Dask's configured one, or on a new LocalCluster.

    Workers that we did not start must have this faceindex, and see every location in `reach`.
    """
    import scipy.linalg  # noqa: F401  Its own BLAS must be loaded for the limit below to hold it.

    address = (
        settings.scheduler
        or dask.config.get("scheduler-address", None)
        or dask.config.get("scheduler-file", None)
    )
    local = settings.workers or settings.memory_limit
    if local and (client or settings.scheduler):
        raise InputError(
            "--workers and --memory-limit size a local cluster, so they do not go with a scheduler"
        )
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
        # One BLAS thread gives the same sums on any machine size; Dask's threads fill the cores.
        stack.enter_context(threadpool_limits(1))
        if client is None and (local or not address):
            client = stack.enter_context(_local_client(settings))
        else:
            client = client or stack.enter_context(_connect(address))
            _check_workers(client, reach)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        try:
            yield Runner(
                client,
                workers=len(workers),
                threads=max(worker["nthreads"] for worker in workers),
                memory=min(worker["memory_limit"] or float("inf") for worker in workers),
                bars=stack.enter_context(progress_bars()),
            )
        except KilledWorker as error:
            raise ClusterError(f"workers keep dying in {error.task}: give each more memory") from error
        except FutureCancelledError as error:
            raise ClusterError("the scheduler was lost: run the command again to resume") from error


@contextlib.contextmanager
def _local_client(settings: Cluster) -> Iterator[Client]:
    cores = usable_cores()
    workers = settings.workers or -(-cores // _THREADS_A_PROCESS)
    # The kernels release the GIL, so on a small machine threads do the work, with no processes to start.
    processes = bool(settings.workers or settings.memory_limit or workers > 1)
    try:
        memory = parse_bytes(settings.memory_limit or MEMORY_LIMIT // workers)
    except ValueError:
        raise InputError(f"--memory-limit {settings.memory_limit}: give a size such as 3GB") from None
    if memory < 500e6:
        raise InputError(f"--memory-limit {settings.memory_limit}: a worker needs 500MB or more")
    # In-process addresses are only labels, but Dask would look up a route to the internet to make them.
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
    with (
        _hidden_main() if processes else contextlib.nullcontext(),
        tempfile.TemporaryDirectory(
            prefix="faceindex-", dir=dask.config.get("temporary-directory", None)
        ) as spill,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1 if settings.workers else -(-cores // workers),
            processes=processes,
            # In our own process, Dask would count the caller's memory too, and could pause for ever.
            memory_limit=memory if processes else 0,
            local_directory=spill,
            host="127.0.0.1" if processes else None,
            dashboard_address=_LOOPBACK,
            worker_dashboard_address=_LOOPBACK,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def _hidden_main() -> Iterator[None]:
    """Keep new worker processes from running the caller's script again, and the caller's environment as it was."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    stand_in = types.ModuleType("__main__")
    vars(stand_in).update(
        {name: value for name, value in vars(main).items() if name not in ("__file__", "__spec__")}
    )
    sys.modules["__main__"] = stand_in
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
            os.environ.pop(name, None)
        os.environ.update(environment)


def _connect(address: str) -> Client:
    is_file = os.path.isfile(address) or (
        ":" not in address and ("/" in address or address.endswith(".json"))
    )
    if is_file and not os.path.exists(address):
        raise ClusterError(f"the scheduler file {address} does not exist")
    try:
        where = {"scheduler_file" if is_file else "address": address}
        with dask.config.set({"scheduler-address": None}):
            return Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[arg-type]
    except TypeError as error:
        raise ClusterError(
            f"the scheduler at {address} needs TLS: set DASK_CONFIG to its settings"
        ) from error
    except (OSError, ValueError, RuntimeError) as error:
        raise ClusterError(f"cannot reach the scheduler at {address}: {error}") from error


def installed_version() -> str:
    """The version, and a digest of the source, since a checkout can change without its version."""
    files = sorted(Path(faceindex.__file__).parent.rglob("*.py"))
    return f"{faceindex.__version__} ({digest(*(file.read_bytes() for file in files))[:8]})"


def find_fault(version: str, reach: Sequence[str]) -> str | None:
    if (found := installed_version()) != version:
        return f"has faceindex {found}, not {version}"
    for location in reach:
        system, path = filesystem(location)
        if not system.exists(path):
            return f"cannot reach {location}"
    return None


def _check_workers(client: Client, reach: Sequence[str]) -> None:
    def check(
        *arguments: Any,
    ) -> str | None:  # Nested, so that it is sent whole to where we are not installed.
        try:
            from faceindex.pipeline.cluster import find_fault

            return find_fault(*arguments)
        except Exception as error:
            return f"cannot run faceindex ({error})"

    if not client.nthreads():
        logging.getLogger("faceindex").warning("waiting for the scheduler to get a worker")
        try:
            client.submit(int, pure=False).result(_WORKER_SECONDS)  # A task makes an adaptive cluster grow.
        except TimeoutError:
            raise ClusterError(f"the scheduler got no worker in {_WORKER_SECONDS} seconds") from None
    version = installed_version()
    faults = {f"worker {address}": fault for address, fault in client.run(check, version, reach).items()}
    faults["the scheduler"] = client.run_on_scheduler(check, version, ())
    if found := [f"{who} {fault}" for who, fault in faults.items() if fault]:
        raise ClusterError("; ".join(found[:5]) + (f"; and {len(found) - 5} more" if found[5:] else ""))
