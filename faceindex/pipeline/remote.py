"""Connecting to a scheduler that we did not start, and checking that its cluster can run the job."""

import functools
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distributed import Client

import faceindex
from faceindex.errors import ClusterError
from faceindex.locations import filesystem
from faceindex.storage.objects import digest

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 600


def connect(address: str) -> Client:
    """To an address, or to the one in a scheduler file."""
    is_file = os.path.isfile(address) or (
        ":" not in address and ("/" in address or address.endswith(".json"))
    )
    if is_file and not os.path.exists(address):
        raise ClusterError(f"the scheduler file {address} does not exist")
    try:
        # Given the file itself, Dask would prefer an address in its configuration.
        target = json.loads(Path(address).read_bytes())["address"] if is_file else address
        return Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
    except TypeError as error:
        raise ClusterError(
            f"the scheduler at {address} needs TLS: set DASK_CONFIG to its settings"
        ) from error
    except (OSError, ValueError, KeyError, RuntimeError) as error:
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


def check_workers(client: Client, reach: Sequence[str]) -> None:
    def check(
        *arguments: Any,
    ) -> str | None:  # Nested, so that it is sent whole to where we are not installed.
        try:
            from faceindex.pipeline.remote import find_fault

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
