"""Running graphs, and showing their progress."""

import contextlib
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import dask
from dask.delayed import Delayed
from dask.local import get_async
from dask.utils import funcname

from faceindex.machine import usable_cores

if TYPE_CHECKING:
    from distributed import Client
    from rich.progress import Progress

_ENDING_SECONDS = 5
_DEFAULT_LOCK = threading.Lock()
Item = TypeVar("Item")
Result = TypeVar("Result")


def task(function: Callable[..., Any], *arguments: Any, named: Callable[..., Any] | None = None) -> Any:
    """A call with a key of its own. Keys hashed from the arguments would outlive a changed file.

    Dashboards and errors show the name of the function, or of the one `named` that it only wraps.
    """
    return dask.delayed(function)(*arguments, dask_key_name=f"{funcname(named or function)}-{uuid.uuid4()}")


def shared(value: Any) -> Delayed:
    """A large argument of many tasks, which then travels to each worker once."""
    return dask.delayed(value, name=f"shared-{uuid.uuid4().hex}", traverse=False)


def tree_reduce(merge: Callable[[list[Any]], Any], parts: Sequence[Delayed], fan_in: int = 8) -> Delayed:
    """Merge as a tree whose shape depends on the number of parts alone."""
    while len(parts) > 1:
        parts = [task(merge, list(parts[start : start + fan_in])) for start in range(0, len(parts), fan_in)]
    return parts[0]


@dataclass(frozen=True)
class Runner:
    """Runs graphs on a client's cluster, with a local scheduler's `get`, or else on Dask's current one."""

    client: "Client | None" = None
    get: Callable[..., Any] | None = None
    workers: int = 1
    threads: int = field(default_factory=usable_cores)  # Of each worker.
    memory: float = float("inf")  # Bytes, of the smallest worker.
    bars: "Progress | None" = None

    def compute(self, tasks: Sequence[Any], label: str | None = None) -> list[Any]:
        with self.step(label, len(tasks)) as advance:
            if self.client:
                from distributed import as_completed

                futures = self.client.compute(list(tasks))
                for future in as_completed(futures, loop=self.client.loop):
                    if future.status == "error":
                        future.result()
                    advance()
                return self.client.gather(futures)
            if self.get is None:
                return list(dask.compute(*tasks))
            wanted = {each.key for each in tasks}
            after_each = None, None, None, lambda key, *_: key in wanted and advance(), None
            return list(dask.compute(*tasks, scheduler=self.get, callbacks=[after_each]))

    def result(self, single: Any) -> Any:
        return self.compute([single])[0]

    def persist(self, tasks: Sequence[Delayed]) -> list[Any]:
        """Keep the tasks' results where they are made. Dask redoes any that a worker loses."""
        if self.get or not tasks:
            return list(map(shared, self.compute(tasks)))
        return self.client.persist(list(tasks)) if self.client else list(dask.persist(*tasks))

    @contextlib.contextmanager
    def as_default(self) -> Iterator[None]:
        """Make this where libraries compute. The setting is process-wide, so callers take turns."""
        with contextlib.ExitStack() as stack:
            if scheduler := self.client or self.get:
                stack.enter_context(_DEFAULT_LOCK)
                stack.enter_context(dask.config.set(scheduler=scheduler))
            yield

    def side_by_side(
        self, job: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
    ) -> list[Result]:
        """Run jobs that each submit several graphs in turn, enough at once to keep the workers busy."""
        items = list(items)
        pool = ThreadPoolExecutor(min(self.workers * self.threads, 5))
        with self.step(label, len(items)) as advance:
            try:
                return [(result, advance())[0] for result in pool.map(job, items)]
            finally:
                pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for the others.

    @contextlib.contextmanager
    def step(self, label: str | None, total: int = 1) -> Iterator[Callable[[], None]]:
        """Show a bar, and give the function that advances it."""
        if self.bars is None or label is None or not total:
            yield lambda: None
            return
        bars, bar = self.bars, self.bars.add_task(label, total=total if total > 1 else None)
        yield lambda: bars.advance(bar)
        bars.update(bar, total=total, completed=total)
        bars.stop_task(bar)


@contextlib.contextmanager
def on_threads(threads: int, memory: float) -> Iterator[Runner]:
    """Dask's local scheduler, on threads of this job's own. It starts at once, and opens no port."""
    pool = ThreadPoolExecutor(threads, "faceindex")
    try:
        # One task more than threads is handed over, so that none waits for the scheduler.
        yield Runner(get=partial(get_async, pool.submit, threads + 1), threads=threads, memory=memory)
    finally:
        # Tasks that are still running must end before a failed job cleans up, but Ctrl-C cannot wait long.
        ending = threading.Thread(target=partial(pool.shutdown, cancel_futures=True))
        ending.start()
        ending.join(_ENDING_SECONDS)


@contextlib.contextmanager
def progress_bars() -> "Iterator[Progress | None]":
    """Bars on standard error, if a person is watching it."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        yield bars
