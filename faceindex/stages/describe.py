"""From stored faces to the features that a model projects."""

from functools import partial

import numpy as np
from dask.delayed import Delayed

from faceindex.errors import InputError
from faceindex.execution.graphs import PASS_TASKS, task
from faceindex.execution.rows import Rows
from faceindex.faces.descriptors import Descriptor, descriptor_named
from faceindex.settings import Alignment, Recipe
from faceindex.stages.draft import Draft
from faceindex.store.arrays import Array, read_rows
from faceindex.store.faces import read_features, with_descriptors
from faceindex.store.objects import Staging, Store
from faceindex.store.snapshot import Segment, Snapshot
from faceindex.subspace.design import PRESETS
from faceindex.weights import Weights

_SLOW_ROWS = 48  # In a task, at least.


def descriptor_of(
    recipe: Recipe, vector_length: int | None, alignment: Alignment, network: Weights | None = None
) -> Descriptor:
    if vector_length and (recipe.descriptor or recipe.preset == "deep"):
        option = "--descriptor" if recipe.descriptor else "--preset deep"
        raise InputError(f"{option} applies to images, and these are vectors")
    preset = PRESETS[recipe.preset]
    usual = preset.for_detected if alignment.detect and alignment.straighten else preset.descriptor
    return descriptor_named(preset.for_vectors if vector_length else recipe.descriptor or usual, network)


def _features(store: Store, faces: Array, start: int, stop: int, descriptor: Descriptor) -> np.ndarray:
    return descriptor.describe(read_rows(store, faces, start, stop))


def _describe(staging: Staging, segment: Segment, descriptor: Descriptor, parts: list[np.ndarray]) -> Segment:
    return with_descriptors(
        staging, segment, *parts or [_features(staging.store, segment.images, 0, segment.rows, descriptor)]
    )


def describe(draft: Draft, descriptor: Descriptor) -> None:
    """Store the features that segments lack, if they are worth storing. A few segments are shared out."""
    lacking = {i: s for i, s in enumerate(draft.snapshot.segments) if descriptor.stored and not s.descriptors}
    step = max(sum(s.rows for s in lacking.values()) // PASS_TASKS, _SLOW_ROWS)

    def parts(segment: Segment) -> list[Delayed]:
        starts = range(0, segment.rows, step) if descriptor.slow and segment.rows > step else ()
        return [
            task(_features, draft.store, segment.images, at, min(at + step, segment.rows), descriptor)
            for at in starts
        ]

    work = {i: (descriptor, parts(segment)) for i, segment in lacking.items()}
    draft.remake("Describing", _describe, work, (descriptor.name, descriptor.weights), lasting=True)


def stored_features(store: Store, snapshot: Snapshot, descriptor: Descriptor) -> Rows:
    blocks = [partial(read_features, store, segment, descriptor) for segment in snapshot.segments]
    width = descriptor.length(snapshot.alignment.shape(snapshot.vector_length))
    return Rows(
        blocks, [segment.rows for segment in snapshot.segments], width, descriptor.of_images
    ).coalesced()
