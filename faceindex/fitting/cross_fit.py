"""Giving each probe a model that its label did not inform."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from faceindex.execution.rows import Rows, Shuffled
from faceindex.execution.runner import Runner
from faceindex.fitting.describe import stored_features
from faceindex.fitting.fitter import Fitter, encoded
from faceindex.fitting.identities import FOLDS, Identities
from faceindex.fitting.space import Training
from faceindex.model import Model
from faceindex.store.codes import read_codes
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot
from faceindex.subspace.design import rows_to_fit
from faceindex.subspace.projection import Projection
from faceindex.workspace.catalog import Catalog

STORED = -1  # Instead of a fold: the index's own model may score this probe.
_SIDE_BY_SIDE_ROWS = 2_000_000  # Over more, one fold at a time keeps the workers busy, and the client small.


def stored_codes(store: Store, snapshot: Snapshot, model: Model) -> Rows:
    """Return the index's codes, a block for each segment. Nothing is read yet."""
    blocks = [partial(read_codes, store, str(segment.codes)) for segment in snapshot.segments]
    sizes = [segment.rows for segment in snapshot.segments]
    return Rows(blocks, sizes, model.code_length, is_bytes=True)


class Folds(NamedTuple):
    training: np.ndarray  # The fold of each training row.
    probes: np.ndarray  # The fold that each probe's model must leave out, or STORED.


@dataclass(frozen=True)
class CrossFit:
    """An index's rows, their model, and the means to fit it again without a fold."""

    fitter: Fitter
    projection: Projection
    features: Rows
    codes: Rows  # By that projection.
    identities: Identities
    trained: np.ndarray  # Whether each row was in its training set.

    @classmethod
    def of_index(
        cls, catalog: Catalog, model: Model, identities: Identities, among: np.ndarray | None = None
    ) -> CrossFit:
        """Take all the rows, or else those where `among` is true, which are then numbered anew."""
        snapshot = catalog.snapshot
        assert snapshot.fit
        descriptor = model.descriptor
        recipe = snapshot.fit.recipe_for_refits(model.code_length)
        features = stored_features(catalog.store, snapshot, descriptor)
        codes = stored_codes(catalog.store, snapshot, model)
        # Of the rows that were there at the fit, the recipe may have used only some.
        trained = catalog.was_trained_on()
        trained[trained] = rows_to_fit(recipe, identities.subjects[trained], descriptor.trained)
        if among is not None and not among.all():
            features = features.where(among)
            codes = codes.where(among)
            identities = identities[among]
            trained = trained[among]
        training = Training(features.where(trained), identities.subjects[trained], descriptor)
        fitter = Fitter(catalog.runner, training, recipe, strict=False)
        return cls(fitter, model.projection, features, codes, identities, trained)

    def by_image(self, probes: Identities) -> Folds:
        """Return folds for searches for a mate, in which a probe's model has not seen that image."""
        training = self.identities[self.trained]
        folds = training.image_folds()
        return Folds(folds, _fold_of(probes.duplicates, training.duplicates, folds))

    def by_subject(self, probes: Identities) -> Folds:
        """Return folds for searches as a stranger, in which a probe's model has not seen that person."""
        training = self.identities[self.trained]
        folds = training.subject_folds()
        if probes is not training:
            # Where the probes' people are no more than a fold, one fit without just them serves for all.
            of_probes = _shows_a_probes_subject(training, probes)
            if FOLDS * of_probes.sum() <= len(of_probes):
                folds = (~of_probes).astype(np.int8)
        by_label = _fold_of(probes.labels, training.labels, folds)
        by_duplicate = _fold_of(probes.duplicates, training.duplicates, folds)
        return Folds(folds, np.where(by_label == STORED, by_duplicate, by_label))

    def without(self, folds: Folds, fold: int) -> tuple[Projection, Rows | Shuffled]:
        """Return the projection for a fold's probes, and every row's code by it."""
        if fold == STORED:
            return self.projection, self.codes
        projection, training_codes = self.fitter.refit(folds.training != fold, self.projection)
        if self.trained.all():
            return projection, training_codes
        return projection, encoded(self.features, projection)


def _fold_of(wanted: np.ndarray, numbers: np.ndarray, folds: np.ndarray | int) -> np.ndarray:
    """Look up the fold of each wanted number. It is STORED for one that is not among `numbers`."""
    highest = max(numbers.max(initial=0), wanted.max(initial=0))
    table = np.full(highest + 1, STORED, np.int8)
    table[numbers] = folds
    return table[wanted]


def _is_among(wanted: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Do what `np.isin` does, with a byte for each number and no sort."""
    return _fold_of(wanted, numbers, 0) != STORED


def _shows_a_probes_subject(training: Identities, probes: Identities) -> np.ndarray:
    """Return whether each training row is of a subject who has a probe's label, or a probe's very image."""
    shared_with_probe = _is_among(training.labels, probes.labels)
    shared_with_probe |= _is_among(training.duplicates, probes.duplicates)
    return _is_among(training.labels, training.labels[shared_with_probe])


def each_fold[Result](
    runner: Runner, search: Callable[[int], Result], folds: np.ndarray, label: str, rows: int
) -> list[Result]:
    """Call `search` for each fold that occurs, lowest first. `rows` is the size of the gallery."""
    at_once = FOLDS if rows <= _SIDE_BY_SIDE_ROWS else 1
    return runner.side_by_side(search, np.unique(folds).tolist(), label, "folds", at_once)


def by_fold(
    runner: Runner, search: Callable[[int], np.ndarray], folds: np.ndarray, label: str, rows: int
) -> np.ndarray:
    """Return a distance for each probe. `search` gives those of one fold's probes, in their order."""
    results = each_fold(runner, search, folds, label, rows)
    distances = np.empty(len(folds))
    for fold, found in zip(np.unique(folds), results, strict=True):
        distances[folds == fold] = found
    return distances
