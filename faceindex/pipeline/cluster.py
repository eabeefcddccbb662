"""Choosing the cluster, and checking that it can run the job."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker
from distributed.client import FutureCancelledError

import faceindex
from faceindex.errors import ClusterError, InputError
from faceindex.kernels.blas import one_blas_thread
from faceindex.locations import filesystem
from faceindex.machine import usable_memory
from faceindex.pipeline.local import local_client
from faceindex.pipeline.runner import Runner, progress_bars
from faceindex.settings import Cluster, pick
from faceindex.storage.objects import digest

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 600
_LOCAL_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "2GB",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",  # Each tick takes the GIL from the threads at work.
    "distributed.worker.profile.enabled": False,
    # The dashboards' routes import Bokeh and more, which a batch job does not need.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextlib.contextmanager
def start(options: Mapping[str, Any], rows: int, reach: Sequence[str]) -> Iterator[Runner]:
    """A runner on the given client or scheduler, on Dask's configured one, or on a LocalCluster for `rows`.

    Workers that we did not start must have this faceindex, and see every location in `reach`.
    """
    settings, client = pick(Cluster, options), options.get("client")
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
        stack.enter_context(one_blas_thread())
        if client is None and (local or not address):
            client = stack.enter_context(local_client(settings, rows))
        else:
            client = client or stack.enter_context(_connect(address))
            _check_workers(client, reach)
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        try:
            yield Runner(
                client,
                workers=len(workers),
                threads=max(worker["nthreads"] for worker in workers),
                memory=min(worker["memory_limit"] or usable_memory() for worker in workers),
                bars=stack.enter_context(progress_bars()),
            )
        except KilledWorker as error:
            raise ClusterError(f"workers keep dying in {error.task}: give each more memory") from error
        except FutureCancelledError as error:
            raise ClusterError("the scheduler was lost: run the command again to resume") from error


def _connect(address: str) -> Client:
    is_file = os.path.isfile(address) or (
        ":" not in address and ("/" in address or address.endswith(".json"))
    )
    if is_file and not os.path.exists(address):
        raise ClusterError(f"the scheduler file {address} does not exist")
    try:
        where = {"scheduler_file" if is_file else "address": address}
        with dask.config.set({"scheduler-address": None}):
            return Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except TypeError as error:
        raise ClusterError(
            f"the scheduler at {address} needs TLS: set DASK_CONFIG to its settings"
        ) from error
    except (OSError, ValueError, RuntimeError) as error:
        raise ClusterError(f"cannot reach the scheduler at {address}: {error}") from error


@functools.cache
def _source_digest() -> str:
    files = sorted(Path(faceindex.__file__).parent.rglob("*.py"))
    return digest(*(file.read_bytes() for file in files))[:8]


def installed_version() -> str:
    """With a digest of the source, since a checkout can change without its version."""
    return f"{faceindex.__version__} ({_source_digest()})"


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
