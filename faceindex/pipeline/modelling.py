"""The stages after ingest: describe, fit and encode."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pyarrow as pa

from faceindex.errors import InputError
from faceindex.imaging import descriptors
from faceindex.model import Model
from faceindex.pipeline.calibration import calibrate
from faceindex.pipeline.draft import Draft
from faceindex.pipeline.fitting import Fitter, Training
from faceindex.pipeline.rows import Rows
from faceindex.pipeline.runner import shared, task
from faceindex.pipeline.searching import People
from faceindex.scenes import SAMPLE, FaceSpace
from faceindex.settings import Recipe
from faceindex.storage.arrays import read_array, write_array
from faceindex.storage.manifest import Fit, Manifest, Segment, restore
from faceindex.storage.models import read_model, write_model
from faceindex.storage.objects import DESCRIPTORS, MODELS, Stage, Store, has_content
from faceindex.storage.roster import make_roster
from faceindex.storage.segments import read_faces, read_features, sample_rows
from faceindex.storage.tables import carried_schema, read_table, to_parquet, write_codes
from faceindex.storage.transaction import receipt_name, write_receipt
from faceindex.storage.verify import damage
from faceindex.subspace.design import PRESETS
from faceindex.subspace.projection import Projection


def descriptor_of(recipe: Recipe, vector_length: int | None) -> str | None:
    if vector_length and recipe.descriptor:
        raise InputError("--descriptor applies to images, and these are vectors")
    return None if vector_length else recipe.descriptor or PRESETS[recipe.preset].descriptor


def feature_length(descriptor: str | None, size: tuple[int, int], vector_length: int | None) -> int:
    return descriptors.length(descriptor, size) if descriptor else vector_length or 0


def stored_features(store: Store, manifest: Manifest, descriptor: str | None) -> Rows:
    blocks = [partial(read_features, store, segment) for segment in manifest.segments]
    width = feature_length(descriptor, manifest.framing.size, manifest.vector_length)
    return Rows(
        blocks, [segment.rows for segment in manifest.segments], width, descriptor is not None
    ).coalesced()


def _describe(stage: Stage, segment: Segment, descriptor: str) -> Segment:
    rows = descriptors.describe(descriptor, read_array(stage.store, segment.images))
    return replace(segment, descriptors=write_array(stage, DESCRIPTORS, rows))


def describe(draft: Draft, descriptor: str | None) -> None:
    """Store the descriptors that segments lack. Pixels and vectors need none."""
    if descriptor not in (None, "pixels"):
        work = {
            i: (descriptor,) for i, segment in enumerate(draft.manifest.segments) if not segment.descriptors
        }
        draft.remake("Describing", _describe, work, descriptor)


def fit(draft: Draft, recipe: Recipe, force: bool = False) -> None:
    """Fit a model on every row, unless the present one is of these very rows and this recipe."""
    former, descriptor = draft.manifest.fit, descriptor_of(recipe, draft.manifest.vector_length)
    catalog = draft.catalog
    placed = 2 * len(catalog) - catalog["_box"].null_count - catalog["_eyes"].null_count
    draft.change(framing=replace(draft.manifest.framing, located=2 * placed > len(catalog)))
    roster = to_parquet(make_roster(catalog))
    if former and former.recipe == recipe and has_content(former.roster, roster) and not force:
        return
    same = former is not None and former.descriptor == descriptor
    segments = draft.manifest.segments
    draft.change(
        segments=tuple(replace(s, codes=None, descriptors=s.descriptors if same else None) for s in segments)
    )
    describe(draft, descriptor)

    receipt = receipt_name(draft.stage, draft.manifest.segments, recipe)
    if result := draft.redeem([receipt]).get(receipt):
        record = restore(Fit, result, recipe=recipe)
    else:
        model, design = _fit_model(draft, recipe, descriptor)
        names = write_model(draft.stage, model), draft.stage.write(MODELS, "parquet", roster)
        record = Fit(recipe, descriptor, design, draft.manifest.images, *names)
        write_receipt(draft.stage, receipt, asdict(record), list(names))
    draft.change(fit=record)
    draft.changes["fitted"] = True


def _learn_faces(store: Store, segments: tuple[Segment, ...]) -> dict[str, np.ndarray]:
    aspect = max(segments, key=lambda segment: segment.rows).aspect
    return FaceSpace.learn(read_faces(store, segments, sample_rows(segments, SAMPLE)), aspect).arrays()


def _fit_model(draft: Draft, recipe: Recipe, descriptor: str | None) -> tuple[Model, dict[str, object]]:
    runner, store, people = draft.runner, draft.stage.store, People.of(draft.catalog)
    fitter = Fitter(
        runner, Training(stored_features(store, draft.manifest, descriptor), people.labels), recipe
    )
    learning = runner.persist([task(_learn_faces, store, draft.manifest.segments)] if descriptor else [])
    with runner.step("Fitting"):
        fitted = fitter.fit()
    tail, floor = calibrate(fitter, people, descriptor, fitted.projection)
    face_space = runner.result(learning[0]) if learning else {}
    return Model(descriptor, fitted.projection, tail, fitted.radius, floor, face_space), asdict(fitted.design)


def _encode(stage: Stage, segment: Segment, projection: Projection, carried: pa.Schema) -> Segment:
    codes = projection.encode(read_features(stage.store, segment))
    return replace(
        segment, codes=write_codes(stage, read_table(stage.store, segment.catalog), codes, carried)
    )


def forget_damaged(draft: Draft) -> None:
    """Let go of descriptors and codes that are not whole, so that `encode` makes them again."""
    segments = draft.manifest.segments
    tasks = [
        task(damage, draft.stage.store, [name for name in (s.descriptors, s.codes) if name]) for s in segments
    ]
    faults = draft.runner.compute(tasks, "Checking")
    draft.change(
        segments=tuple(
            replace(s, descriptors=None, codes=None) if fault else s
            for s, fault in zip(segments, faults, strict=True)
        )
    )


def encode(draft: Draft) -> None:
    """Write the parts that segments lack, or all of them if the carried columns have changed."""
    record = draft.manifest.fit
    if record is None:
        raise InputError(f"{draft.stage.store.url} has no model yet: run `faceindex fit`")
    describe(draft, record.descriptor)
    carried = carried_schema(draft.catalog)
    columns = ", ".join(f"{column.name}: {column.type}" for column in carried)
    outdated = columns != draft.manifest.columns
    if stale := [i for i, segment in enumerate(draft.manifest.segments) if outdated or not segment.codes]:
        projection = shared(read_model(draft.stage.store, record.model).projection)
        draft.remake(
            "Encoding", _encode, dict.fromkeys(stale, (projection, carried)), (record.model, columns)
        )
    draft.change(encoded=True, columns=columns)
