"""From an index's features and labels to its model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from faceindex.execution.graphs import task
from faceindex.faces.descriptors import Descriptor
from faceindex.fitting.calibration.strangers import Measured, calibrate
from faceindex.fitting.cross_fit import CrossFit
from faceindex.fitting.describe import describe, descriptor_of, stored_features
from faceindex.fitting.fitter import Fitted, Fitter, encoded
from faceindex.fitting.identities import Identities
from faceindex.fitting.networks import refuse_blind_network
from faceindex.fitting.space import Training
from faceindex.judging.census import Census
from faceindex.judging.judge import Judge
from faceindex.kernels.choice import chosen_tile
from faceindex.model import Model
from faceindex.scenes import SAMPLE, FaceSpace
from faceindex.settings.groups import Recipe
from faceindex.settings.presets import preset_of
from faceindex.settings.weights import Weights
from faceindex.store.arrays import Array
from faceindex.store.commits.checkpoints import checkpoint_name, read_checkpoint, write_checkpoint
from faceindex.store.faces import read_faces, sample_rows
from faceindex.store.key_files import TRAINING_KEYS, index_segments
from faceindex.store.keys import set_digest, short_keys_of
from faceindex.store.model import model_id, write_model
from faceindex.store.networks import hold
from faceindex.store.objects import Store
from faceindex.store.snapshot import Fit, Segment
from faceindex.subspace.design import Design, rows_to_fit
from faceindex.workspace.catalog import key_file_spans
from faceindex.workspace.draft import Draft


class _RowFacts(NamedTuple):
    """What one pass over some rows of the catalog tells."""

    digest: int  # Of the rows as a training set. Those of different rows add up.
    located: int  # The boxes, and the pairs of eyes, that came with them.


class _Wanted(NamedTuple):
    """All that decides a model."""

    recipe: Recipe
    descriptor: Descriptor
    network: Weights | None
    training_digest: int

    def has_features_of(self, former: Fit) -> bool:
        return former.descriptor == self.descriptor.name and former.network == self.network

    def is_met_by(self, former: Fit) -> bool:
        same_rows = former.training_digest == self.training_digest
        return same_rows and former.recipe == self.recipe and former.paired and self.has_features_of(former)


class _NewModel(NamedTuple):
    model: Model
    design: Design
    images: int  # That it was trained on.


def fit(
    draft: Draft, recipe: Recipe, network: Weights | None, force: bool = False, strict: bool = True
) -> None:
    """Fit a model on every row, unless the present one is of these very rows and this recipe.

    Unless `strict`, dimensions that the user typed shrink to what the rows support.
    """
    snapshot = draft.snapshot
    network = hold(draft.reading, network)
    descriptor = descriptor_of(recipe, snapshot.vector_length, snapshot.alignment, network)
    rows = _row_facts(draft)
    mostly_located = 2 * rows.located > snapshot.images
    draft.change(alignment=replace(snapshot.alignment, located=mostly_located))

    wanted = _Wanted(recipe, descriptor, network, rows.digest)
    former = snapshot.fit
    if force or former is None or not wanted.is_met_by(former):
        draft.change_segments(codes=None)
        if former is None or not wanted.has_features_of(former):
            draft.change_segments(descriptors=None)
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(chosen_tile)  # Or the fit would load its kernels while the other cores idle.
            describe(draft, descriptor)
        draft.change(fit=_resume_or_fit(draft, wanted, strict))
        draft.changes["fitted"] = True
    else:
        draft.change(fit=replace(former, network=network))  # Its trial may be new.
    draft.change_segments(trained=True)


def _row_facts(draft: Draft) -> _RowFacts:
    catalog = draft.catalog.tables([*TRAINING_KEYS, "_box", "_eyes"])
    parts = draft.runner.run(catalog.map(_facts_of_part))
    digest = sum(part.digest for part in parts) % 2**64
    return _RowFacts(digest, sum(part.located for part in parts))


def _facts_of_part(catalog: pa.Table) -> _RowFacts:
    with_box = len(catalog) - catalog["_box"].null_count
    with_eyes = len(catalog) - catalog["_eyes"].null_count
    digest = set_digest(short_keys_of(catalog, *TRAINING_KEYS))
    return _RowFacts(digest, with_box + with_eyes)


def _resume_or_fit(draft: Draft, wanted: _Wanted, strict: bool) -> Fit:
    """Fit and store the model, unless an interrupted job has done so. Return its record."""
    checkpoint = checkpoint_name(draft.staging, draft.snapshot.segments, wanted.recipe, wanted.network)
    saved = draft.resume([checkpoint], read_checkpoint, Fit).get(checkpoint)
    if saved:
        return saved

    draft.runner.expect(draft.snapshot.images)
    new = _fit_model(draft, wanted.recipe, wanted.descriptor, strict)
    record = Fit(
        recipe=wanted.recipe,
        descriptor=wanted.descriptor.name,
        design=asdict(new.design),
        images=new.images,
        model=write_model(draft.staging, new.model),
        training_set=_write_training_set(draft),
        training_digest=wanted.training_digest,
        network=wanted.network,
        paired=True,
        model_id=model_id(new.model),
    )
    write_checkpoint(draft.staging, checkpoint, record, record.objects())
    return record


def _fit_model(draft: Draft, recipe: Recipe, descriptor: Descriptor, strict: bool) -> _NewModel:
    former = draft.snapshot.fit
    identities = Identities.of_index(draft.catalog)
    features = stored_features(draft.store, draft.snapshot, descriptor)
    if descriptor.weights and (former is None or former.network != descriptor.weights):
        refuse_blind_network(draft.runner, descriptor, features, identities)
    trained = rows_to_fit(recipe, identities.subjects, descriptor.trained)
    quality = draft.catalog.quality()

    def fit_on(rows: np.ndarray, misfiled: np.ndarray | None = None) -> tuple[Fitted, Measured, bool]:
        training = Training(features, identities.subjects, descriptor).where(rows)
        fitter = Fitter(draft.runner, training, recipe, strict)
        with draft.runner.step("Fitting"):
            fitted = fitter.fit()
        codes = encoded(features, fitted.projection)
        cross_fit = CrossFit(fitter, fitted.projection, features, codes, identities, rows)
        has_prior = descriptor.has_prior and fitted.design.blend is not None
        return fitted, calibrate(cross_fit, quality, has_prior, misfiled=misfiled), has_prior

    fitted, measured, has_prior = fit_on(trained)
    measured.warn(descriptor)
    if len(measured.misfiled) and not preset_of(recipe).as_published and not descriptor.trained:
        # The fit has learnt to take each of those faces for the wrong person.
        trained[measured.misfiled] = False
        fitted, measured, has_prior = fit_on(trained, measured.misfiled)
    judge = Judge(
        census=Census.not_taken(),  # It is taken from the codes, once they are written.
        calibration=measured.calibration,
        has_prior=has_prior,
        trained=descriptor.trained,
        code_length=fitted.design.code_length,
        radius=fitted.radius,
        first_tail=measured.labelled_tail,
        first_faces=draft.snapshot.images,
    )
    model = Model(
        descriptor, fitted.projection, judge, measured.likeness_floor, _face_space(draft, descriptor)
    )
    return _NewModel(model, fitted.design, int(trained.sum()))


def _face_space(draft: Draft, descriptor: Descriptor) -> dict[str, np.ndarray]:
    """Learn what finds faces in a scene. Vectors have no scenes, and a detector needs no such help."""
    if not descriptor.of_images or draft.snapshot.alignment.detector:
        return {}
    # Within `partial`, Dask does not search the segments for tasks.
    learn = partial(_learn_faces, draft.store, draft.snapshot.segments)
    return draft.runner.run(task(learn))


def _learn_faces(store: Store, segments: tuple[Segment, ...]) -> dict[str, np.ndarray]:
    largest = max(segments, key=lambda segment: segment.rows)
    faces = read_faces(store, segments, sample_rows(segments, SAMPLE))
    return FaceSpace.learn(faces, largest.aspect).arrays()


def _write_training_set(draft: Draft) -> tuple[Array, ...]:
    """Write the key files that tell which ids, subjects and pixels the model has seen."""
    segments = draft.snapshot.segments
    spans = key_file_spans(segments)
    tasks = [task(index_segments, draft.staging, segments[span], TRAINING_KEYS) for span in spans]
    return tuple(draft.runner.run(tasks))
