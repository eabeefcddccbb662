"""Planning a stage's graphs for 100 million faces and 400 workers, without running any."""

import contextlib
import functools
from dataclasses import replace

import numpy as np
import pytest
from dask.delayed import Delayed

from faceindex.execution.backends import OnCluster
from faceindex.execution.graphs import shared
from faceindex.execution.runner import Runner
from faceindex.faces.descriptors import descriptor_named
from faceindex.fitting.identities import Identities
from faceindex.ingestion.listing import Listed, Outline
from faceindex.settings.groups import Recipe
from faceindex.store.arrays import Array
from faceindex.store.objects import Staging, Store
from faceindex.store.snapshot import Fit, Segment, Snapshot, SourceRecord
from faceindex.workspace.draft import Draft

ROWS = 100_000_000
MOST_TASKS = 16_000
GABOR = descriptor_named("gabor")


class Stopped(Exception):
    """The stage has asked for a result that the test does not supply."""


class MeasuringCluster(OnCluster):
    """Counts the tasks of each graph, and runs none.

    Each of the `answers` serves one graph: it is given a task's number, and returns that task's result.
    """

    def __init__(self, answers):
        super().__init__(client=object())
        self.answers = list(answers)
        self.graph_sizes = []

    def measure(self, tasks):
        self.graph_sizes.append(len({key for each in tasks for key in each.dask}))

    def hold(self, tasks):
        self.measure(tasks)
        return [Delayed(each.key, {each.key: None}) for each in tasks]

    def start(self, work):
        watched = [each for each, _ in work.watched()]
        self.measure(watched)

        def wait():
            if not watched:
                return []
            if not self.answers:
                raise Stopped
            answer = self.answers.pop(0)
            return [answer(number) for number in range(len(work.tasks))]

        return wait


@contextlib.contextmanager
def bounded(*answers):
    """Give a runner that stops a stage when the answers run out, and check that no graph was too large."""
    cluster = MeasuringCluster(answers)
    with pytest.raises(Stopped):
        yield Runner(cluster, workers=400, threads=4, memory=16e9)
    assert 1 < max(cluster.graph_sizes) <= MOST_TASKS


@functools.cache
def huge_snapshot():
    def segment(number, rows):
        images = Array(f"images/000001-{number:032x}.zarr", (rows, 96, 64), "uint8", "face")
        return Segment(rows, rows, ((1, rows),), None, "", f"catalogs/000001-{number:032x}.parquet", images)

    segments = tuple(segment(n, min(4096, ROWS - start)) for n, start in enumerate(range(0, ROWS, 4096)))
    model = Fit(Recipe(), "gabor", {}, ROWS, "model", (), 0)
    return Snapshot(1, sources={"/photos": SourceRecord(1)}, segments=segments, fit=model)


def huge_draft(runner, **changes):
    staging = Staging(Store("/no/such/index"), 2)
    return Draft(runner, staging, staging, replace(huge_snapshot(), **changes))


def huge_identities():
    labels = np.tile(np.arange(ROWS // 4, dtype=np.int32), 4)  # No subject's faces lie together.
    return Identities(labels, labels, np.arange(ROWS, dtype=np.int32))


def listed():
    sizes = [min(131_072, ROWS - start) for start in range(0, ROWS, 131_072)]
    return Listed([shared(None) for _ in sizes], [Outline(size, 4096, "") for size in sizes])
