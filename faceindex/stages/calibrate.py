"""How near strangers come: held-out subjects are searched against a model that never saw them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from dask.delayed import Delayed

from faceindex.errors import InputError
from faceindex.execution.rows import on_block
from faceindex.faces.descriptors import Descriptor
from faceindex.faces.likeness import likeness, likeness_floor
from faceindex.search.threshold import FEW_SUBJECTS, ImpostorTail
from faceindex.stages.fitter import Fitter
from faceindex.stages.people import FOLDS, People
from faceindex.stages.searches import CodeSet, Searches, by_fold
from faceindex.subspace.projection import Projection

Measure = Callable[[Searches], Delayed]
_SEARCHES = 4000  # Bounded, so that a build stays linear in the number of images.
_ENOUGH_SUBJECTS = 1000


def calibrate(
    fitter: Fitter, people: People, descriptor: Descriptor, projection: Projection
) -> tuple[ImpostorTail | None, float]:
    """The impostor tail, and the least likeness to the training faces that may get a name."""
    runner, rows, folds = fitter.runner, fitter.training.rows, people.subject_folds()
    named = _named(people)
    sample, floor = _sample(people, folds, named), -1.0
    if descriptor.of_images and len(sample):
        masks = rows.split(np.isin(np.arange(len(rows)), sample))
        tasks = [
            on_block(_likeness, block, np.flatnonzero(mask), descriptor, projection.mean)
            for block, mask in zip(rows.blocks, masks, strict=True)
            if mask.any()
        ]
        likenesses = np.concatenate(runner.compute(tasks))
        floor = likeness_floor(likenesses)
        sample = sample[likenesses >= floor]  # The others get no name in any case.

    def search(folds: np.ndarray, measure: Measure, fold: int) -> np.ndarray:
        probes = sample[folds[sample] == fold]
        try:
            _, codes = fitter.refit(folds != fold, projection.scale)
        except InputError:  # Too little is left to fit anything.
            return np.full(len(probes), np.inf)
        searches = Searches(
            CodeSet(codes, people, np.flatnonzero(named)), CodeSet(codes, people, probes), "nearest"
        )
        return runner.result(measure(searches))

    def cross_fitted(folds: np.ndarray, measure: Measure, label: str) -> np.ndarray:
        return by_fold(runner, partial(search, folds, measure), folds[sample], label)

    strangers, mated = cross_fitted(folds, Searches.nearest_impostors, "Calibrating"), None
    if len(np.unique(people.labels[sample])) < min(FEW_SUBJECTS, len(sample)):
        mated = cross_fitted(people.image_folds(), Searches.nearest_mates, "Calibrating on mates")
    return ImpostorTail.fit(strangers, people.labels[sample], len(rows), mated), floor


def _likeness(block: np.ndarray, places: np.ndarray, descriptor: Descriptor, mean: np.ndarray) -> np.ndarray:
    parts = np.array_split(places, 1 + len(places) // 64)
    return np.concatenate([likeness(descriptor, block[part], mean) for part in parts])


def _named(people: People) -> np.ndarray:
    """The images that can stand for strangers to one another.

    An unlabelled image may show anyone, and one filed under two names is misfiled under one of them: a
    near match to either is no false alarm. Where no image has a name, each stands for a person.
    """
    if not (labelled := people.subjects >= 0).any():
        return ~labelled
    pairs = np.unique(people.duplicates[labelled].astype(np.int64) << 32 | people.subjects[labelled])
    return labelled & (
        np.bincount(pairs >> 32, minlength=people.duplicates.max() + 1)[people.duplicates] == 1
    )


def _sample(people: People, folds: np.ndarray, named: np.ndarray) -> np.ndarray:
    """Seeded rows, from as few folds as hold enough subjects, since each fold costs a refit."""
    subjects = np.cumsum([len(np.unique(people.labels[named & (folds == fold)])) for fold in range(FOLDS)])
    rows = np.flatnonzero(named & (folds <= np.searchsorted(subjects, _ENOUGH_SUBJECTS)))
    return np.sort(np.random.default_rng(0).permutation(rows)[:_SEARCHES])
