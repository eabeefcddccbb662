"""From stored faces to the features that a model projects."""

from functools import partial

import numpy as np
from dask.delayed import Delayed

from faceindex.execution.graphs import PASS_TASKS, task
from faceindex.execution.rows import Rows
from faceindex.faces.descriptors import Descriptor, descriptor_named
from faceindex.settings.groups import Alignment, Recipe
from faceindex.settings.presets import resolve_descriptor
from faceindex.settings.weights import Weights
from faceindex.store.arrays import Array, read_rows
from faceindex.store.faces import read_features, with_descriptors
from faceindex.store.objects import Staging, Store
from faceindex.store.snapshot import Segment, Snapshot
from faceindex.workspace.draft import Draft

_SLOW_ROWS = 24  # The least rows in a task of a slow descriptor.


def descriptor_of(
    recipe: Recipe, vector_length: int | None, alignment: Alignment, network: Weights | None = None
) -> Descriptor:
    """Return the descriptor that a recipe uses on these faces or vectors."""
    name = resolve_descriptor(recipe, alignment, vector_length)
    return descriptor_named(name, network)


def describe(draft: Draft, descriptor: Descriptor) -> None:
    """Store the features that segments lack, if they are worth storing."""
    segments = draft.snapshot.segments
    lacking = [i for i, segment in enumerate(segments) if descriptor.stored and not segment.descriptors]
    lacking_rows = sum(segments[i].rows for i in lacking)
    task_rows = max(lacking_rows // PASS_TASKS, _SLOW_ROWS)
    work = {i: (descriptor, _shared_out(draft.store, segments[i], descriptor, task_rows)) for i in lacking}
    draft.remake("Describing", _describe, work, (descriptor.name, descriptor.weights), lasting=True)


def stored_features(store: Store, snapshot: Snapshot, descriptor: Descriptor) -> Rows:
    """Return the features of every row. Nothing is read yet."""
    blocks = [partial(read_features, store, segment, descriptor) for segment in snapshot.segments]
    sizes = [segment.rows for segment in snapshot.segments]
    width = descriptor.length(snapshot.alignment.shape(snapshot.vector_length))
    return Rows(blocks, sizes, width, is_bytes=descriptor.of_images).coalesced()


def _shared_out(store: Store, segment: Segment, descriptor: Descriptor, task_rows: int) -> list[Delayed]:
    """Cut a slow descriptor's work on a segment into tasks, so that a few segments keep all workers busy.

    Return none where one task will do.
    """
    if not descriptor.slow or segment.rows <= task_rows:
        return []
    return [
        task(_features, store, segment.images, start, min(start + task_rows, segment.rows), descriptor)
        for start in range(0, segment.rows, task_rows)
    ]


def _features(store: Store, faces: Array, start: int, stop: int, descriptor: Descriptor) -> np.ndarray:
    return descriptor.describe(read_rows(store, faces, start, stop))


def _describe(staging: Staging, segment: Segment, descriptor: Descriptor, parts: list[np.ndarray]) -> Segment:
    """Store a segment's features, which are measured here unless other tasks have given their `parts`."""
    if not parts:
        parts = [_features(staging.store, segment.images, 0, segment.rows, descriptor)]
    return with_descriptors(staging, segment, *parts)
