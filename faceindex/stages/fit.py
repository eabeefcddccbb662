"""From an index's features and labels to its model."""

from dataclasses import asdict, replace

import numpy as np

from faceindex.execution.runner import task
from faceindex.faces.descriptors import Descriptor
from faceindex.model import Model
from faceindex.scenes import SAMPLE, FaceSpace
from faceindex.settings import Recipe
from faceindex.stages.calibrate import calibrate
from faceindex.stages.cross_fit import CrossFit
from faceindex.stages.describe import describe, descriptor_of, stored_features
from faceindex.stages.draft import Draft
from faceindex.stages.fitter import Fitter, Training, encoded
from faceindex.stages.people import People
from faceindex.store.checkpoints import checkpoint_name, write_checkpoint
from faceindex.store.faces import read_faces, sample_rows
from faceindex.store.model import write_model
from faceindex.store.objects import MODELS, Store, has_content
from faceindex.store.snapshot import Fit, Segment, restore
from faceindex.store.tables import to_parquet
from faceindex.store.training_set import training_set_of
from faceindex.subspace.design import rows_to_fit


def fit(draft: Draft, recipe: Recipe, force: bool = False, strict: bool = True) -> None:
    """Fit a model on every row, unless the present one is of these very rows and this recipe.

    Unless `strict`, dimensions that the user typed shrink to what the rows support.
    """
    former, descriptor = draft.snapshot.fit, descriptor_of(recipe, draft.snapshot.vector_length)
    catalog = draft.catalog
    placed = 2 * len(catalog) - catalog["_box"].null_count - catalog["_eyes"].null_count
    draft.change(alignment=replace(draft.snapshot.alignment, located=2 * placed > len(catalog)))
    training_set = to_parquet(training_set_of(catalog))
    same = former is not None and former.descriptor == descriptor.name
    current = former and same and former.recipe == recipe and not former.outdated
    if former and current and has_content(former.training_set, training_set) and not force:
        return
    segments = draft.snapshot.segments
    draft.change(
        segments=tuple(replace(s, codes=None, descriptors=s.descriptors if same else None) for s in segments)
    )
    describe(draft, descriptor)

    checkpoint = checkpoint_name(draft.staging, draft.snapshot.segments, recipe)
    if result := draft.resume([checkpoint]).get(checkpoint):
        record = restore(Fit, result, recipe=recipe)
    else:
        model, design, images = _fit_model(draft, recipe, descriptor, strict)
        names = write_model(draft.staging, model), draft.staging.write(MODELS, "parquet", training_set)
        record = Fit(recipe, descriptor.name, design, images, *names)
        write_checkpoint(draft.staging, checkpoint, asdict(record), list(names))
    draft.change(fit=record)
    draft.changes["fitted"] = True


def _learn_faces(store: Store, segments: tuple[Segment, ...]) -> dict[str, np.ndarray]:
    aspect = max(segments, key=lambda segment: segment.rows).aspect
    return FaceSpace.learn(read_faces(store, segments, sample_rows(segments, SAMPLE)), aspect).arrays()


def _fit_model(
    draft: Draft, recipe: Recipe, descriptor: Descriptor, strict: bool
) -> tuple[Model, dict[str, object], int]:
    runner, store, people = draft.runner, draft.staging.store, People.of(draft.catalog)
    features = stored_features(store, draft.snapshot, descriptor)
    trained = rows_to_fit(recipe, people.subjects, descriptor.trained)
    fitter = Fitter(runner, Training(features, people.subjects, descriptor).where(trained), recipe, strict)
    with runner.step("Fitting"):
        fitted = fitter.fit()
    codes = encoded(features, fitted.projection)
    tail, floor = calibrate(CrossFit(fitter, fitted.projection, features, codes, people, trained))
    face_space = (
        runner.result(task(_learn_faces, store, draft.snapshot.segments)) if descriptor.of_images else {}
    )
    model = Model(descriptor, fitted.projection, tail, fitted.radius, floor, face_space)
    return model, asdict(fitted.design), len(fitter.training.rows)
