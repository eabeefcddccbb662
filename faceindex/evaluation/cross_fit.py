"""Search every probe, each with a model that its label did not inform."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from faceindex.errors import InputError
from faceindex.execution.rows import Rows, Shuffled
from faceindex.execution.runner import Runner, task
from faceindex.metrics.rates import Histogram
from faceindex.model import Model
from faceindex.sources.entries import DIGEST
from faceindex.stages.describe import stored_features
from faceindex.stages.fitter import Fitter, Training, encoded
from faceindex.stages.people import People
from faceindex.stages.read import LoadedSource
from faceindex.stages.searches import CodeSet, Outcome, Searches, by_fold
from faceindex.store.codes import read_codes
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot
from faceindex.store.tables import read_table
from faceindex.store.training_set import in_training_set

EXACT_PAIRS, SAMPLED_PAIRS = 10**8, 4 * 10**6
STORED = -1  # In place of a fold: the index's own model may score this probe.


@dataclass(frozen=True)
class Results:
    outcome: Outcome
    stranger_distances: np.ndarray  # For each probe, searched without its own subject.
    genuine: Histogram
    impostor: Histogram
    sampled: bool


class _Folds(NamedTuple):
    training: np.ndarray  # The fold of each training row.
    probes: np.ndarray  # The fold that each probe's model must leave out, or STORED.
    enrolled: bool  # Whether a fold's images stay in the gallery that its probes search.


class Evaluation:
    """An index and its probes: a source's images, or else all of its own that are labelled."""

    def __init__(
        self,
        runner: Runner,
        store: Store,
        snapshot: Snapshot,
        model: Model,
        catalog: pa.Table,
        loaded: LoadedSource | None,
    ) -> None:
        assert snapshot.fit
        self.runner, self.model, self.catalog = runner, model, catalog
        self.probe_catalog = loaded.catalog if loaded else catalog
        columns = ["subject", DIGEST]
        everyone = People.of(
            pa.concat_tables([t.select(columns) for t in [catalog, *([loaded.catalog] if loaded else [])]])
        )
        self.gallery = everyone[: len(catalog)]
        self.people = everyone[len(catalog) :] if loaded else self.gallery
        self.probes = np.arange(len(loaded.catalog)) if loaded else np.flatnonzero(self.people.subjects >= 0)
        if not len(self.probes):
            raise InputError("the index has no labelled image to search for: give --probes")

        self._features = stored_features(store, snapshot, model.descriptor)
        self._probe_features = loaded and loaded.features(runner, model.descriptor, self._features.width)
        parts = [task(read_codes, store, segment.codes) for segment in snapshot.segments]
        self._codes = Rows(parts, [segment.rows for segment in snapshot.segments], 0, True)
        self._trained = in_training_set(read_table(store, snapshot.fit.training_set), catalog, DIGEST)
        training = Training(
            self._features.where(self._trained),
            self.gallery.subjects[self._trained],
            steady=model.descriptor.steady,
        )
        self._fitter = Fitter(runner, training, snapshot.fit.recipe, strict=False)

    def folds(self, as_indexed: bool) -> tuple[_Folds, _Folds]:
        """For mated searches, folds of images; for non-mated ones, folds of subjects."""
        trained, probes = self.gallery[self._trained], self.people[self.probes]
        if as_indexed or not len(trained.subjects):
            none = _Folds(np.empty(0), np.full(len(self.probes), STORED), True)
            return none, none
        images, subjects = trained.image_folds(), trained.subject_folds()
        by_subject = _look_up(trained.labels, subjects, probes.labels)
        by_duplicate = _look_up(trained.duplicates, subjects, probes.duplicates)
        return (
            # Images that a model has not seen lie closer to one another than to those that it has. Left in
            # the gallery, they would make the rate up to 5 points lower than new probes will find it.
            _Folds(images, _look_up(trained.duplicates, images, probes.duplicates), enrolled=False),
            _Folds(subjects, np.where(by_subject == STORED, by_duplicate, by_subject), enrolled=True),
        )

    def _searches(self, folds: _Folds, match: str, fold: int) -> Searches:
        projection = self.model.projection
        codes: Rows | Shuffled = self._codes
        if fold != STORED:
            try:
                projection, codes = self._fitter.refit(folds.training != fold, projection.scale)
            except InputError as error:
                raise InputError(f"too few images to cross-fit ({error}): use --as-indexed") from None
            codes = codes if self._trained.all() else encoded(self._features, projection)
        probe_codes = encoded(self._probe_features, projection) if self._probe_features else codes
        enrolled = np.ones(len(self.catalog), bool)
        if fold != STORED and not folds.enrolled:
            enrolled[self._trained] = folds.training != fold
        gallery = CodeSet(codes, self.gallery, np.flatnonzero(enrolled))
        return Searches(gallery, CodeSet(probe_codes, self.people, self.probes[folds.probes == fold]), match)

    def references(self, match: str) -> int:
        return len(self.catalog) if match == "nearest" else len(np.unique(self.gallery.labels))

    def run(self, match: str, max_rank: int, as_indexed: bool) -> Results:
        mated, non_mated = self.folds(as_indexed)
        pairs = len(self.probes) * self.references(match)
        share = 1.0 if pairs <= EXACT_PAIRS else SAMPLED_PAIRS / pairs

        def search(fold: int) -> list[Any]:
            searches = self._searches(mated, match, fold)
            return self.runner.compute([*searches.outcome(max_rank), searches.impostor_pairs(share)])

        parts = self.runner.side_by_side(search, np.unique(mated.probes), "Searching")
        outcomes, genuine, impostor = map(list, zip(*parts, strict=True))
        outcome = Outcome.merge(outcomes)

        # Where the stored model serves both searches, the first has already found the nearest impostor.
        distances, again = outcome.impostor_distances.copy(), non_mated.probes != STORED
        strangers = partial(self._strangers, non_mated, match)
        distances[again] = by_fold(self.runner, strangers, non_mated.probes[again], "Searching as strangers")
        return Results(outcome, distances, Histogram.merge(genuine), Histogram.merge(impostor), share < 1)

    def _strangers(self, folds: _Folds, match: str, fold: int) -> np.ndarray:
        return self.runner.result(self._searches(folds, match, fold).nearest_impostors())

    def tables(self, match: str, as_indexed: bool) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Every probe's distance to every subject, by the mated searches' models, piece by piece."""
        mated = self.folds(as_indexed)[0]
        for fold in np.unique(mated.probes):
            yield from self._searches(mated, match, fold).tables(self.runner)

    def duplicates(self) -> int:
        """Pairs of a probe and another image with the same bytes, which no search compares."""
        copies = np.bincount(self.gallery.duplicates, minlength=self.people.duplicates.max() + 1)
        return int(copies[self.people.duplicates[self.probes]].sum()) - (
            0 if self._probe_features else len(self.probes)
        )


def _look_up(keys: np.ndarray, folds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    table = np.full(max(keys.max(), wanted.max()) + 1, STORED)
    table[keys] = folds
    return table[wanted]
