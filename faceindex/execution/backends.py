"""The three things that can run a graph: threads of our own, a cluster, or whatever Dask is set to use."""

import collections
import contextlib
import graphlib
import heapq
import queue
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, cast
lazy import asyncio

import dask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_async
from dask.typing import Graph, Key
lazy from distributed import Client, Future, as_completed, futures_of
lazy from tornado.platform.asyncio import BaseAsyncIOLoop

from faceindex.execution.graphs import shared
from faceindex.execution.progress import Advance, no_progress
lazy from faceindex.execution.remote.connection import Inspector
lazy from faceindex.execution.remote.vacancy import Vacancy

type Wait = Callable[[], list[Any]]  # Blocks until a graph has run, and returns its tasks' results.
_LOOK_SECONDS = 1  # While nothing ends, a job looks so often whether any worker is left.


@dataclass(frozen=True)
class Work:
    """One graph: the tasks whose results are wanted, and the parts whose ends move the progress."""

    tasks: Sequence[Delayed]
    parts: Sequence[Delayed] = ()
    sizes: Sequence[int] = ()  # Of the parts.
    advance: Advance = no_progress
    turns: Mapping[Key, int] | None = None  # If given, of the tasks that could start, the lowest does.

    def graph(self) -> dict[Key, Any]:
        """Return all that must run, by key. A layer that many tasks rest on is gone through once."""
        graphs = [each.dask for each in self.tasks]
        layers = {id(layer): layer for graph in graphs for layer in _layers(graph)}
        return {key: node for layer in layers.values() for key, node in layer.items()}

    def part_sizes(self) -> dict[Key, int]:
        return {part.key: size for part, size in zip(self.parts, self.sizes, strict=True)}

    def watched(self) -> list[tuple[Delayed, int]]:
        """Return what a client must ask for to see every part end, with sizes. The wanted tasks come first.

        To ask for an inner part itself would keep its result in memory, so a tiny task stands for it.
        """
        sizes = self.part_sizes()
        wanted = [(each, sizes.pop(each.key, 0)) for each in self.tasks]
        inner = [(_end_of(part), sizes[part.key]) for part in self.parts if part.key in sizes]
        return wanted + inner


def _layers(graph: Graph) -> Iterable[Graph]:
    return graph.layers.values() if isinstance(graph, HighLevelGraph) else [graph]


def _end_of(part: Delayed) -> Delayed:
    return dask.delayed(callable)(part, dask_key_name=f"ended-{uuid.uuid4()}")


class Backend(Protocol):
    def start(self, work: Work) -> Wait:
        """Hand a graph over. A cluster starts on it at once, and the others when they are waited for."""

    def hold(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Run tasks, and return stand-ins for their results, which stay where they were made."""


class DaskDefault:
    """Dask's current scheduler, for arrays that the user has made with it. It shows no progress."""

    def start(self, work: Work) -> Wait:
        return lambda: list(dask.compute(*work.tasks))

    def hold(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        return list(dask.persist(*tasks))


class OnThreads:
    """A pool of threads in this process."""

    def __init__(self, pool: futures.Executor, threads: int) -> None:
        self._pool = pool
        self._at_once = threads + 1  # With a task in the queue, no thread waits for the scheduler.

    def start(self, work: Work) -> Wait:
        if work.turns is None:
            return partial(self._run, work)
        return partial(self._run_in_turn, work, work.turns)

    def hold(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        return [shared(result) for result in self._run(Work(tasks))]

    def _run(self, work: Work) -> list[Any]:
        sizes = work.part_sizes()

        def after_task(key: Key, *_: object) -> None:
            work.advance(sizes.get(key, 0))

        # Dask's five callbacks are start, start_state, pretask, posttask and finish.
        callbacks = [(None, None, None, after_task, None)]
        keys = [each.key for each in work.tasks]
        # Not `dask.compute`, whose preparations take longer than a small graph does.
        return list(get_async(self._pool.submit, self._at_once, work.graph(), keys, callbacks=callbacks))

    def _run_in_turn(self, work: Work, turns: Mapping[Key, int]) -> list[Any]:
        """Schedule the graph ourselves, since Dask's local scheduler takes no priorities."""
        graph = work.graph()
        order = graphlib.TopologicalSorter({key: node.dependencies for key, node in graph.items()})
        order.prepare()
        readers = collections.Counter(key for node in graph.values() for key in node.dependencies)
        readers.update(each.key for each in work.tasks)
        sizes = work.part_sizes()

        ready: list[tuple[int, Key]] = []
        running: dict[futures.Future[object], Key] = {}
        results: dict[Key, object] = {}
        while order.is_active():
            for key in order.get_ready():
                heapq.heappush(ready, (turns[key], key))
            while ready and len(running) < self._at_once:
                _, key = heapq.heappop(ready)
                inputs = {name: results[name] for name in graph[key].dependencies}
                running[self._pool.submit(graph[key], inputs)] = key
            ended, _ = futures.wait(running, return_when=futures.FIRST_COMPLETED)
            for future in ended:
                key = running.pop(future)
                results[key] = future.result()
                order.done(key)
                work.advance(sizes.get(key, 0))
                for name in graph[key].dependencies:
                    readers[name] -= 1
                    if not readers[name]:
                        del results[name]
        return [results[each.key] for each in work.tasks]


class OnCluster:
    """A client's cluster. Workers that we did not start have an `inspector`."""

    def __init__(self, client: Client, inspector: Inspector | None = None) -> None:
        self.client = client
        self.inspector = inspector
        self._vacancy = Vacancy(client)
        self._futures: weakref.WeakSet[Future[object]] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._stopped = False

    def start(self, work: Work) -> Wait:
        watched = work.watched()
        if not watched:
            return list
        annotations = {} if work.turns is None else {"priority": partial(_priority, work.turns)}
        with dask.annotate(**annotations):
            started = self.client.compute([each for each, _ in watched], optimize_graph=False)
        self._track(started)
        sizes = {future: size for future, (_, size) in zip(started, watched, strict=True)}
        return partial(self._gather, started[: len(work.tasks)], sizes, work.advance)

    def hold(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Dask computes again any result that a worker loses."""
        held = self.client.persist(list(tasks), optimize_graph=False)
        self._track(futures_of(held))
        return held

    def stop(self) -> None:
        """Take this job's tasks off the cluster, and start no more."""
        with self._lock:
            self._stopped = True
            unfinished = list(self._futures)
        # Not `cancel`: if a task that nobody holds depends on one of them, that fails an assertion in the
        # scheduler, which then drops the client.
        for future in unfinished:
            future.release()

    def _track(self, started: list[Future[object]]) -> None:
        with self._lock:
            self._futures.update(started)
        if self._stopped:  # This thread ran beside one that failed.
            self.stop()
            raise futures.CancelledError

    def _gather(
        self, wanted: list[Future[object]], sizes: dict[Future[object], int], advance: Advance
    ) -> list[Any]:
        for future in self._as_they_end(list(sizes)):
            failed = future.status != "finished"
            if self.inspector:  # An unfit worker is the likeliest cause of a failure, and the plainest.
                self.inspector.check(patient=not failed)
            if failed:
                future.result()  # Which raises the task's error.
            advance(sizes[future])
        if self.inspector:
            self.inspector.check()
        return self._fetch(wanted)

    def _as_they_end(self, started: list[Future[object]]) -> Iterator[Future[object]]:
        ended = as_completed(started, loop=self.client.loop)
        for _ in started:
            yield self._next_of(ended.queue)

    def _fetch(self, wanted: list[Future[object]]) -> list[Any]:
        """Fetch results. That too can wait for workers, since one that leaves takes its results along."""

        async def gather() -> list[Any]:
            return await self.client.gather(wanted, asynchronous=True)

        event_loop = cast("BaseAsyncIOLoop", self.client.loop).asyncio_loop
        fetching = asyncio.run_coroutine_threadsafe(gather(), event_loop)
        fetched = queue.Queue[futures.Future[list[Any]]]()
        fetching.add_done_callback(fetched.put)
        try:
            return self._next_of(fetched).result()
        finally:
            fetching.cancel()

    def _next_of[Item](self, items: queue.Queue[Item]) -> Item:
        """Wait for an item, for as long as the cluster has workers or may get some."""
        while True:
            with contextlib.suppress(queue.Empty):
                item = items.get(timeout=_LOOK_SECONDS)
                self._vacancy.end()
                return item
            self._vacancy.check()


def _priority(turns: Mapping[Key, int], key: Key) -> int:
    """Dask starts the highest first. A task that only shows a part's end has no turn, and waits for none."""
    return -turns.get(key, 0)
