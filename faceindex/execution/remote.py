"""Connecting to a scheduler that we did not start, and checking that its cluster can run the job."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distributed import Client

from faceindex.errors import ClusterError
from faceindex.execution.installed import installed_version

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


def check_workers(client: Client, paths: Sequence[str]) -> None:
    def check(
        *arguments: Any,
    ) -> str | None:  # Nested, so that it is sent whole to where we are not installed.
        try:
            from faceindex.execution.installed import find_fault

            return find_fault(*arguments)
        except Exception as error:
            return f"cannot run faceindex ({error})"

    if not client.nthreads():
        logging.getLogger("faceindex").warning("waiting for the scheduler to get a worker")
        try:
            client.submit(int, pure=False).result(_WORKER_SECONDS)  # A task makes an adaptive cluster grow.
        except TimeoutError:
            raise ClusterError(f"the scheduler got no worker in {_WORKER_SECONDS} seconds") from None
    wanted = installed_version()
    faults = {f"worker {address}": fault for address, fault in client.run(check, wanted, paths).items()}
    faults["the scheduler"] = client.run_on_scheduler(check, wanted, ())
    if found := [f"{who} {fault}" for who, fault in faults.items() if fault]:
        raise ClusterError("; ".join(found[:5]) + (f"; and {len(found) - 5} more" if found[5:] else ""))
