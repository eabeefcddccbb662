"""From stored faces to the features that a model projects."""

from functools import partial

from faceindex.errors import InputError
from faceindex.execution.rows import Rows
from faceindex.faces.descriptors import Descriptor, descriptor_named
from faceindex.settings import Recipe
from faceindex.stages.draft import Draft
from faceindex.store.arrays import read_array
from faceindex.store.faces import read_features, with_descriptors
from faceindex.store.objects import Staging, Store
from faceindex.store.snapshot import Segment, Snapshot
from faceindex.subspace.design import PRESETS


def descriptor_of(recipe: Recipe, vector_length: int | None) -> Descriptor:
    if vector_length and recipe.descriptor:
        raise InputError("--descriptor applies to images, and these are vectors")
    preset = PRESETS[recipe.preset]
    return descriptor_named(preset.for_vectors if vector_length else recipe.descriptor or preset.descriptor)


def _describe(staging: Staging, segment: Segment, descriptor: Descriptor) -> Segment:
    features = descriptor.describe(read_array(staging.store, segment.images))
    return with_descriptors(staging, segment, features)


def describe(draft: Draft, descriptor: Descriptor) -> None:
    """Store the features that segments lack, if they are worth storing."""
    if descriptor.stored:
        work = {
            i: (descriptor,) for i, segment in enumerate(draft.snapshot.segments) if not segment.descriptors
        }
        draft.remake("Describing", _describe, work, descriptor.name, lasting=True)


def stored_features(store: Store, snapshot: Snapshot, descriptor: Descriptor) -> Rows:
    blocks = [partial(read_features, store, segment, descriptor) for segment in snapshot.segments]
    width = descriptor.length(snapshot.alignment.shape(snapshot.vector_length))
    return Rows(
        blocks, [segment.rows for segment in snapshot.segments], width, descriptor.of_images
    ).coalesced()
