"""Making tasks, in graphs of bounded size."""

import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import dask
from dask.delayed import Delayed, unpack_collections
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task
from dask.utils import funcname

PASS_TASKS = 1024  # The most that one pass over the rows is cut into. With more rows, tasks grow.
WINDOW_TASKS = 4096  # Tasks that share no work go to the scheduler about so many at a time.
_SERIAL_NUMBERS = itertools.count()


def task(
    function: Callable[..., object], *arguments: object, named: Callable[..., object] | None = None
) -> Any:
    """Return the task `function(*arguments)`. Its type is open, since it stands in for the result.

    Dashboards and errors show the name of the function, or of the one `named` that it only wraps.
    """
    name = funcname(named or function)
    # A key hashed from the arguments would outlive a changed file, so each is unique. It starts with a
    # serial number because Dask breaks ties by key, and should then follow the order in which we made them.
    key = f"{name}-{next(_SERIAL_NUMBERS):012x}{uuid.uuid4().hex[-20:]}"
    needs: list[Delayed] = []
    node = Task(key, function, *[_as_node(argument, needs) for argument in arguments])
    return Delayed(key, HighLevelGraph.from_collections(key, {key: node}, dependencies=needs))


def _as_node(argument: object, needs: list[Delayed]) -> object:
    """Return an argument as a graph holds it, and note the tasks in it.

    Dask would copy the whole graph below each task of a list, which takes half the time of planning.
    """
    if type(argument) is not list:
        node, tasks = unpack_collections(argument)
        needs += tasks
        return node
    needed_before = len(needs)
    items = [_as_node(item, needs) for item in argument]
    return List(*items) if len(needs) > needed_before else argument


def shared(value: object) -> Delayed:
    """Wrap a large argument of many tasks, so that it travels to each worker once."""
    return dask.delayed(value, name=f"shared-{uuid.uuid4()}", traverse=False)


def batched[Item](items: Sequence[Item], size: int) -> list[list[Item]]:
    """Cut items into lists of that size. Dask takes a list, unlike a tuple, for plain data."""
    return [list(batch) for batch in itertools.batched(items, size, strict=False)]


def tree_reduce[Part](
    merge: Callable[[list[Part]], object], parts: Sequence[Delayed], fan_in: int = 8
) -> Delayed:
    """Merge the parts as a tree, whose shape depends on their number alone."""
    while len(parts) > 1:
        parts = [task(merge, few) if len(few) > 1 else few[0] for few in batched(parts, fan_in)]
    return parts[0]


def consecutive(sizes: Sequence[int], most: float) -> list[slice]:
    """Cut items into spans whose sizes add up to at most so much. A larger item gets a span to itself."""
    if not len(sizes):
        return []
    starts = [0]
    total = 0
    for number, size in enumerate(sizes):
        if total and total + size > most:
            starts.append(number)
            total = 0
        total += size
    return [slice(start, stop) for start, stop in itertools.pairwise([*starts, len(sizes)])]


def bundles(sizes: Sequence[int], least: int = 0, count: int = PASS_TASKS) -> list[slice]:
    """Cut items into at most `count` spans. They are bundled up to a size of `least`, or more if need be."""
    limit: float = least
    if len(sizes) > count:
        limit = max(least, sum(sizes) / count)
    spans = consecutive(sizes, limit)
    while len(spans) > count:
        limit *= 1.25
        spans = consecutive(sizes, limit)
    return spans


class Pass(NamedTuple):
    """The tasks of a graph that go over the rows, with their sizes. Progress moves as each one ends."""

    label: str
    parts: Sequence[Delayed]
    sizes: Sequence[int]


class Counted(NamedTuple):
    """A task, and the tasks within it whose ends move the progress, with their sizes."""

    whole: Delayed
    parts: Sequence[Delayed]
    sizes: Sequence[int]


def windows(tasks: Iterable[Counted]) -> Iterator[list[Counted]]:
    """Group tasks into lists that each make a graph of bounded size. None is taken before it is needed."""
    window = []
    size = 0
    for each in tasks:
        window.append(each)
        size += len(each.whole.dask) + len(each.parts)
        if size >= WINDOW_TASKS:
            yield window
            window = []
            size = 0
    if window:
        yield window
