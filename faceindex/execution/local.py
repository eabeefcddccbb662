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
from typing import cast

import dask
from distributed import Client, LocalCluster
from distributed.utils import silence_logging_cmgr
from tornado.platform.asyncio import BaseAsyncIOLoop

from faceindex.execution import tls
from faceindex.execution.sizing import Size
from faceindex.system import allocator
from faceindex.system.process import while_wanted

_LOOPBACK = "127.0.0.1:0"
_SETTINGS = {
    "distributed.admin.system-monitor.gil.enabled": False,
    # By default a worker that is slow to restart is given up for good, and the job may be left with none.
    "distributed.deploy.lost-worker-timeout": "1000h",
    # With Dask's own limit of 64 kB, glibc asks the system anew for every temporary array.
    **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in allocator.SETTINGS.items()},
    # Each message in Dask's logs would keep its whole graph alive in this process.
    "distributed.admin.low-level-log-length": 0,
    "distributed.worker.profile.enabled": False,
    # The dashboards' routes import Bokeh and more, which a batch job does not need.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextlib.contextmanager
def local_client(size: Size) -> Iterator[Client]:
    """Start worker processes on this machine, and give a client of theirs."""
    tls.isolate_failures()  # For the scheduler, the nannies and the client, which all run here.
    with _prepared_process(), contextlib.ExitStack() as stack:
        if os.name == "posix":
            resource_tracker.ensure_running()  # Starting it later would let Ctrl-C through to the workers.
        temporary = dask.config.get("temporary-directory", None)
        with _interrupts_held():
            spill_folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="faceindex-", dir=temporary)
            )
            cluster = stack.enter_context(_start_cluster(size, spill_folder))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        # On a busy machine, messages are still under way when the cluster closes. Nobody waits for them.
        event_loop = cast("BaseAsyncIOLoop", cluster.loop).asyncio_loop
        stack.callback(event_loop.set_exception_handler, lambda *_: None)
        yield client


def _start_cluster(size: Size, spill_folder: str) -> LocalCluster:
    return LocalCluster(
        n_workers=size.workers,
        threads_per_worker=size.threads,
        processes=True,
        memory_limit=size.memory,
        local_directory=spill_folder,
        host="127.0.0.1",
        security=True,  # Throwaway TLS: a scheduler runs what it is sent, by any local user.
        preload=[*dask.config.get("distributed.worker.preload"), tls.__name__],
        dashboard_address=_LOOPBACK,
        worker_dashboard_address=_LOOPBACK,
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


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


@while_wanted
@contextlib.contextmanager
def _prepared_process() -> Iterator[None]:
    """Apply our settings, and keep workers from running the caller's script or changing its environment."""
    with (
        _environment_restored(),
        _script_hidden(),
        dask.config.set(_SETTINGS),
        silence_logging_cmgr(logging.CRITICAL),
    ):
        yield


@contextlib.contextmanager
def _script_hidden() -> Iterator[None]:
    """Swap `__main__` for a copy without a file, which a spawned process would otherwise run again."""
    main = sys.modules["__main__"]
    stand_in = types.ModuleType("__main__")
    names = {name: value for name, value in vars(main).items() if name not in ("__file__", "__spec__")}
    vars(stand_in).update(names)
    sys.modules["__main__"] = stand_in
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextlib.contextmanager
def _environment_restored() -> Iterator[None]:
    """Undo the variables that Dask's nannies set in this process, for their workers to inherit."""
    before = dict(os.environ)
    try:
        yield
    finally:
        configured = dask.config.get("distributed.nanny.pre-spawn-environ")
        for name in (*configured, *allocator.SETTINGS, "PYTHONHASHSEED", "__DASK_PARENT_PID"):
            os.environ.pop(name, None)
        os.environ.update(before)
