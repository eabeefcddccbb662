"""A LocalCluster that listens on loopback alone, and leaves the caller's process as it found it."""

import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
import types
from collections.abc import Iterator
from multiprocessing import resource_tracker
from typing import NamedTuple

import dask
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster
from distributed.comm import inproc

from faceindex.errors import InputError
from faceindex.machine import usable_cores, usable_memory
from faceindex.settings import Cluster

_THREADS_A_PROCESS = 4  # More would queue for the GIL while decoding.
_MODEST_ROWS = 500_000
_WORKER_BYTES = 4e9  # What any fit that `auto` chooses fits in.
_THREAD_BYTES, _LEAST_BYTES = 400e6, 500e6
_LOOPBACK = "127.0.0.1:0"


class Size(NamedTuple):
    processes: bool  # If not, the one worker runs in ours.
    workers: int
    threads: int  # Of each,
    memory: int  # and its bytes.


def local_size(settings: Cluster, rows: int, cores: int, memory: int) -> Size:
    """As many of the cores as the memory can keep busy."""
    try:
        limit = parse_bytes(settings.memory_limit) if settings.memory_limit else None
    except ValueError:
        raise InputError(f"--memory-limit {settings.memory_limit}: give a size such as 3GB") from None
    if limit is not None and limit < _LEAST_BYTES:
        raise InputError(f"--memory-limit {settings.memory_limit}: a worker needs 500MB or more")
    affordable = max(1, int(memory // (limit or _WORKER_BYTES)))
    workers = settings.workers or min(-(-cores // _THREADS_A_PROCESS), affordable)
    # The kernels release the GIL, so threads do a modest job with no processes to start. A large one needs
    # workers that spill to disk.
    modest = rows <= (_MODEST_ROWS if workers == 1 else _MODEST_ROWS // 100)
    processes = bool(settings.workers or limit or not modest)
    workers = workers if processes else 1
    each = limit or memory // workers
    if settings.workers and each < _LEAST_BYTES:
        raise InputError(
            f"--workers {workers} leaves each {format_bytes(each)} of the {format_bytes(memory)} here, "
            "and a worker needs 500MB or more"
        )
    threads = 1 if settings.workers else min(-(-cores // workers), max(1, int(each // _THREAD_BYTES)))
    return Size(processes, workers, threads, each)


@contextlib.contextmanager
def local_client(settings: Cluster, rows: int) -> Iterator[Client]:
    processes, workers, threads, memory = local_size(settings, rows, usable_cores(), usable_memory())
    # In-process addresses are only labels, but Dask would look up a route to the internet to make them.
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
    with contextlib.ExitStack() as stack:
        if processes:
            stack.enter_context(_hidden_main())
            resource_tracker.ensure_running()  # Starting it later would let Ctrl-C through to the workers.
        spill = tempfile.TemporaryDirectory(
            prefix="faceindex-", dir=dask.config.get("temporary-directory", None)
        )
        with _interrupts_held():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                processes=processes,
                # In our own process, Dask would count the caller's memory too, and could pause for ever.
                memory_limit=memory if processes else 0,
                local_directory=stack.enter_context(spill),
                host="127.0.0.1" if processes else None,
                dashboard_address=_LOOPBACK,
                worker_dashboard_address=_LOOPBACK,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        yield client


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put Ctrl-C off until the cluster has started and can be closed.

    Its processes inherit the blocked signal, so they are stopped by us, in order, without a traceback each.
    """
    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return
    caught = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if caught:
        signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def _hidden_main() -> Iterator[None]:
    """Keep worker processes from running the caller's script again, or changing its environment."""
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
