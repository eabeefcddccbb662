"""Work on a whole index that takes too long to wait for, such as grouping it. It runs on a thread."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

from faceindex.curation.library import Library
from faceindex.execution.progress import Progress
from faceindex.querying.judged_model import judged_model
from faceindex.settings.groups import InProcess
from faceindex.store.commits.history import consistently
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot
from faceindex.system.threads import map_on_threads
from faceindex.workspace.catalog import on_workers

_QUICK = 2.0  # Seconds. What took no longer is done again unasked, whenever it is out of date.
_NICENESS = 10

type Compute[Result] = Callable[[Library], Iterator[Result]]  # It may give a part first, and the whole last.


@dataclass(frozen=True)
class _HeldStore(Store):
    """An index whose catalogs and codes are held in memory, since every decision deletes some of them."""

    held: Callable[[str], list[bytes] | None] = field(compare=False, repr=False)

    def read(self, name: str) -> list[bytes]:
        return self.held(name) or super().read(name)


class Survey[Result]:
    """The last result of one kind of such work, and any run that is under way."""

    def __init__(self, store: Store, compute: Compute[Result]) -> None:
        self._store = store
        self._compute = compute
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        self._is_stopped = False
        self._progress = Progress()
        self._error: Exception | None = None
        self._seconds = 0.0
        self.result: Result | None = None

    @property
    def is_working(self) -> bool:
        return not self._idle.is_set()

    @property
    def is_quick(self) -> bool:
        return self._seconds <= _QUICK

    @property
    def step(self) -> str | None:
        """What the run is doing, and how far it is."""
        return self._progress.line()

    def begin(self, after: Survey[Any] | None = None) -> None:
        """Start the first run, unless there has been one. It lets the run of another survey end first."""
        with self._lock:
            if self.result is None and self._error is None:
                self._start(after)

    def update(self, is_due: Callable[[], bool], patience: float | None) -> None:
        """Start a run if one is due, and wait so many seconds for it, or to its end. Its error is raised."""
        with self._lock:
            if not self.is_working and self._error is None and (self.result is None or is_due()):
                self._start()
        self._idle.wait(patience)
        error, self._error = self._error, None
        if error:
            raise error

    def stop(self, patience: float) -> None:
        """End any run at its next read, and start no other."""
        self._is_stopped = True
        self._idle.wait(patience)

    def _start(self, after: Survey[Any] | None = None) -> None:
        if not self.is_working and not self._is_stopped:
            self._idle.clear()
            threading.Thread(target=self._run, args=(after,), daemon=True).start()

    def _run(self, after: Survey[Any] | None) -> None:
        _give_way()
        if after:
            after._idle.wait(_QUICK)
        began = time.monotonic()
        try:
            self.result = consistently(self._store, self._compute_on)
        except Exception as error:
            self._error = None if self._is_stopped else error
        self._seconds = time.monotonic() - began
        self._idle.set()

    def _compute_on(self, snapshot: Snapshot) -> Result:
        store = self._holding(snapshot)
        model = judged_model(store, snapshot)
        is_first = self.result is None
        with on_workers(store, snapshot, InProcess()) as catalog:
            catalog.runner.progress = self._progress
            for result in self._compute(Library(catalog, model)):
                if is_first:  # Otherwise the last whole result shows more than a part of this one.
                    self.result = result
        return result

    def _holding(self, snapshot: Snapshot) -> Store:
        names = [name for segment in snapshot.segments for name in (segment.catalog, segment.codes) if name]
        objects = dict(zip(names, map_on_threads(self._store.read, names, self._store.readers), strict=True))

        def held(name: str) -> list[bytes] | None:
            if self._is_stopped:
                raise CancelledError
            return objects.get(name)

        return _HeldStore(self._store.url, held)


def _give_way() -> None:
    """Let queries and decisions have the cores before this thread, and those that it starts."""
    if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
        with contextlib.suppress(OSError):
            os.nice(_NICENESS)
