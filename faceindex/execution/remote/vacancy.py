"""Waiting on a cluster that has no workers: long enough for a batch queue to send more, and not for ever."""

import logging
import threading
import time
from functools import cached_property

from dask.utils import format_time
from distributed import Client

from faceindex.errors import ClusterError

_USUAL_SECONDS = 600
_QUIET_SECONDS = 30  # A worker that is only restarting is back by then.


class Vacancy:
    """Times how long a job's tasks have had no worker."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._since: float | None = None
        self._has_warned = False

    @cached_property
    def patience(self) -> float:
        """The seconds to wait for a worker: the scheduler's `no-workers-timeout`, if it has one."""
        timeout = self._client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.no_workers_timeout)
        return timeout or _USUAL_SECONDS

    def end(self) -> None:
        """Note that there is a worker."""
        with self._lock:
            self._since = None
            self._has_warned = False

    def check(self) -> None:
        """Fail the job if the cluster has been without workers for too long."""
        try:
            if self._client.status != "running" or self._client.nthreads():
                self.end()
                return
            patience = self.patience
        except OSError:  # The scheduler is lost, which cancels the tasks.
            return
        with self._lock:
            self._since = self._since or time.monotonic()
            waited = time.monotonic() - self._since
            if waited > patience:
                raise no_worker(patience)
            if waited > _QUIET_SECONDS and not self._has_warned:
                self._has_warned = True
                logging.getLogger("faceindex").warning(
                    f"all the workers are gone: waiting up to {format_time(patience)} for another"
                )


def no_worker(seconds: float) -> ClusterError:
    return ClusterError(
        f"the cluster has had no worker for {format_time(seconds)}: "
        "start some, and run the command again to resume"
    )
