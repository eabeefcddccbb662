"""Connecting to a scheduler that we did not start, and checking that its cluster can run the job."""

import json
import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import cast

from distributed import Client
from distributed.versions import VersionMismatchWarning

from faceindex.errors import ClusterError
from faceindex.execution import tls
from faceindex.execution.remote.vacancy import Vacancy, no_worker
from faceindex.version import installed_version

type _Versions = Mapping[str, Mapping[str, str]]  # What Dask reports of one process.
_CONNECT_SECONDS = 10
_CHECK_SECONDS = 1
_FAULTS_SHOWN = 5


def connect(address: str) -> Client:
    """Connect to an address, or to the one in a scheduler file."""
    is_file = _names_a_file(address)
    if is_file and not os.path.exists(address):
        raise ClusterError(f"the scheduler file {address} does not exist")
    try:
        # Given the file itself, Dask would prefer an address in its configuration.
        target = json.loads(Path(address).read_bytes())["address"] if is_file else address
        # The inspector names the mismatches that matter.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
    except TypeError as error:
        raise ClusterError(
            f"the scheduler at {address} needs TLS: set DASK_CONFIG to its settings"
        ) from error
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ClusterError(f"cannot reach the scheduler at {address}: {error}") from error


def _names_a_file(address: str) -> bool:
    if os.path.isfile(address):
        return True
    looks_like_path = "/" in address or address.endswith(".json")
    return looks_like_path and ":" not in address


class Inspector:
    """Checks the scheduler, and each worker whenever it joins.

    Each is first asked for its Python, which comes as plain data. Our own check goes as bytecode, which
    another Python could not run.
    """

    def __init__(self, client: Client, paths: Sequence[str]) -> None:
        tls.isolate_failures()
        self._client = client
        self._paths = list(paths)
        self._passed: set[str] = set()  # Workers' addresses.
        self._lock = threading.Lock()
        self._last_check = 0.0
        self._check_scheduler()
        self.check()
        if not self._passed:
            self._wait_for_worker()

    def require(self, paths: Sequence[str]) -> None:
        """Add paths that every worker must see, and check them all again."""
        with self._lock:
            self._paths += paths
            self._passed.clear()
        self.check()

    def check(self, patient: bool = False) -> None:
        """Refuse the job if a new worker is unfit. A `patient` call does nothing just after another."""
        with self._lock:
            if patient and time.monotonic() < self._last_check + _CHECK_SECONDS:
                return
            new_workers = sorted(self._client.nthreads().keys() - self._passed)
            if new_workers:
                self._check_workers(new_workers)
            self._last_check = time.monotonic()

    def _check_scheduler(self) -> None:
        versions = cast("Mapping[str, _Versions]", self._client.get_versions())
        _refuse({"the scheduler": _python_fault(versions["scheduler"])})
        fault = self._client.run_on_scheduler(_portable_check(), installed_version(), ())
        _refuse({"the scheduler": fault})

    def _check_workers(self, workers: list[str]) -> None:
        """A worker that has just left gives no answer, which is no fault."""
        client = self._client
        assert client.scheduler
        question = {"op": "versions"}
        versions = client.sync(client.scheduler.broadcast, msg=question, workers=workers, on_error="ignore")
        _refuse({f"worker {address}": _python_fault(found) for address, found in versions.items()})
        faults = client.run(
            _portable_check(), installed_version(), self._paths, workers=list(versions), on_error="ignore"
        )
        _refuse({f"worker {address}": fault for address, fault in faults.items()})
        self._passed.update(faults)

    def _wait_for_worker(self) -> None:
        logging.getLogger("faceindex").warning("waiting for the scheduler to get a worker")
        patience = Vacancy(self._client).patience
        idle_task = self._client.submit(int, pure=False)  # A task makes an adaptive cluster grow.
        try:
            self._client.wait_for_workers(1, patience)
        except TimeoutError:
            raise no_worker(patience) from None
        finally:
            idle_task.cancel()
        self.check()


def _python_fault(versions: _Versions) -> str | None:
    major, minor, *_ = versions["host"]["python"].split(".")
    theirs = f"{major}.{minor}"
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    if theirs == ours:
        return None
    return f"runs Python {theirs}, and this client {ours}: use the same on all"


def _portable_check() -> Callable[[str, Sequence[str]], str | None]:
    """Return `find_fault` in a nested function, which is sent whole and runs where we are not installed."""

    def check(version: str, paths: Sequence[str]) -> str | None:
        try:
            from faceindex.execution.installed import find_fault  # noqa: PLC0415

            return find_fault(version, paths)
        except Exception as error:
            return f"cannot run faceindex ({error})"

    return check


def _refuse(faults: Mapping[str, str | None]) -> None:
    """Raise an error that names the processes with a fault, if any has one."""
    found = [f"{who} {fault}" for who, fault in faults.items() if fault]
    if not found:
        return
    message = "; ".join(found[:_FAULTS_SHOWN])
    if len(found) > _FAULTS_SHOWN:
        message += f"; and {len(found) - _FAULTS_SHOWN} more"
    raise ClusterError(message)
