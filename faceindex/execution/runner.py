"""What every stage runs its tasks through, wherever they run.

- `run` returns the results of one graph.
- `stream` gives those of any number of independent tasks, in graphs of bounded size.
- `keep` leaves results on the workers, for later graphs.
"""

import collections
import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, overload

from dask.delayed import Delayed
from dask.typing import Key
lazy from distributed import Client

from faceindex.execution.backends import Backend, DaskDefault, OnCluster, OnThreads, Wait, Work
from faceindex.execution.graphs import Counted, Pass, shared, windows
from faceindex.execution.progress import Advance, Progress, no_progress
from faceindex.system.machine import usable_cores

_ENDING_SECONDS = 5
_COUNTED_ROWS = 100_000  # A pass over fewer ends before anyone asks how far it is.


@dataclass
class Runner:
    """Runs a job's graphs on a backend, shows their progress, and says how large the workers are."""

    backend: Backend = field(default_factory=DaskDefault)
    workers: int = 1  # At the start. A cluster's may come and go.
    threads: int = field(default_factory=usable_cores)  # Of each worker.
    memory: float = float("inf")  # Bytes, of the smallest worker.
    progress: Progress = field(default_factory=Progress)
    expect: Callable[[int], None] = lambda rows: None  # Told how many rows come next, it may start workers.

    @property
    def client(self) -> Client | None:
        """The cluster's client, if the job is on one."""
        return self.backend.client if isinstance(self.backend, OnCluster) else None

    @overload
    def run(self, tasks: Delayed, passing: Pass | None = None) -> Any: ...

    @overload
    def run(self, tasks: Sequence[Delayed], passing: Pass | None = None) -> list[Any]: ...

    def run(self, tasks: Delayed | Sequence[Delayed], passing: Pass | None = None) -> Any:
        """Run one task, or a list of them as one graph, and return the result or the list of results."""
        if isinstance(tasks, Delayed):
            return self.run([tasks], passing)[0]
        if passing is None or sum(passing.sizes) < _COUNTED_ROWS:
            return self._finish(Work(tasks))
        with self.step(passing.label, sum(passing.sizes)) as advance:
            return self._finish(Work(tasks, passing.parts, passing.sizes, advance))

    def stream(
        self,
        tasks: Iterable[Delayed | Counted],
        label: str | None,
        sizes: Sequence[int],
        unit: str = "faces",
        in_turn: bool = False,
    ) -> Iterator[Any]:
        """Give the results of any number of tasks that share no work, in order. `sizes` are in `unit`.

        Dask picks the order of work within a window, unless the tasks and their parts must start `in_turn`.
        """
        counted = map(_counted, tasks, sizes, strict=True)
        next_turn = itertools.count(1)
        started = collections.deque[Wait]()
        with self.step(label if sizes else None, sum(sizes), unit) as advance:
            for window in windows(counted):
                work = Work(
                    tasks=[each.whole for each in window],
                    parts=[part for each in window for part in each.parts],
                    sizes=[size for each in window for size in each.sizes],
                    advance=advance,
                    turns=_turns(window, next_turn) if in_turn else None,
                )
                started.append(self.backend.start(work))
                # The next window is with the scheduler before we wait for one, so that no worker idles.
                if len(started) > 1:
                    yield from started.popleft()()
            while started:
                yield from started.popleft()()

    def keep(
        self, tasks: Iterable[Delayed], label: str | None = None, sizes: Sequence[int] = ()
    ) -> list[Any]:
        """Run tasks, and return stand-ins for their results, which stay where they were made.

        A result lasts while its stand-in does, or a graph that has started needs it. A planned task may not
        keep it. With a label the tasks must share no work, may be any number, and show progress.
        """
        if not label:
            graph = list(tasks)
            return self.backend.hold(graph) if graph else []
        if not self.client:
            return [shared(result) for result in self.stream(tasks, label, sizes)]
        kept: list[Delayed] = []
        with self.step(label, sum(sizes)) as advance:
            for window in windows(Counted(each, (), ()) for each in tasks):
                held = self.backend.hold([each.whole for each in window])
                held_sizes = sizes[len(kept) : len(kept) + len(held)]
                self._finish(Work([], held, held_sizes, advance))
                kept += held
        return kept

    def _finish(self, work: Work) -> list[Any]:
        wait = self.backend.start(work)
        return wait()

    def require(self, paths: Sequence[str]) -> None:
        """Refuse the job unless every worker can see these paths, now and when it joins."""
        if isinstance(self.backend, OnCluster) and self.backend.inspector:
            self.backend.inspector.require(paths)

    def side_by_side[Item, Result](
        self, job: Callable[[Item], Result], items: Iterable[Item], label: str, unit: str, most: int = 5
    ) -> list[Result]:
        """Call a job for each item, enough at once to keep the workers busy. Each may run several graphs."""
        items = list(items)
        results = []
        pool = ThreadPoolExecutor(min(self.workers * self.threads, most))
        with self.step(label if items else None, len(items), unit) as advance:
            try:
                for result in pool.map(job, items):
                    results.append(result)
                    advance(1)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for the others.
        return results

    def step(
        self, label: str | None, total: int | None = None, unit: str = "faces"
    ) -> contextlib.AbstractContextManager[Advance]:
        """Show a step, if it has a label, and give the function that advances it."""
        if not label:
            return contextlib.nullcontext(no_progress)
        return self.progress.step(label, total, unit)


def _counted(task: Delayed | Counted, size: int) -> Counted:
    return task if isinstance(task, Counted) else Counted(task, [task], [size])


def _turns(window: list[Counted], next_turn: Iterator[int]) -> dict[Key, int]:
    """Number every task of a window: each part with what it needs, then their whole, then the next one's.

    A whole thus runs as soon as its parts have, which lets go of their results.
    """
    turns: dict[Key, int] = {}
    for each in window:
        for step in (*each.parts, each.whole):
            for key in step.dask:
                if key not in turns:
                    turns[key] = next(next_turn)
    return turns


@contextlib.contextmanager
def on_threads(threads: int, memory: float) -> Iterator[Runner]:
    """Give a runner on threads of this job's own. It starts at once, and opens no port."""
    pool = ThreadPoolExecutor(threads, "faceindex")
    try:
        yield Runner(OnThreads(pool, threads), threads=threads, memory=memory)
    finally:
        # Tasks that are still running must end before a failed job cleans up, but Ctrl-C cannot wait long.
        ending = threading.Thread(target=partial(pool.shutdown, cancel_futures=True))
        ending.start()
        ending.join(_ENDING_SECONDS)
