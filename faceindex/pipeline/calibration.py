"""How near strangers come: held-out subjects are searched against a model that never saw them."""

import numpy as np

from faceindex.errors import InputError
from faceindex.imaging.descriptors import likeness, likeness_floor
from faceindex.pipeline.fitting import Fitter
from faceindex.pipeline.searching import FOLDS, People, Searches, Side, encoded
from faceindex.retrieval.thresholds import ImpostorTail
from faceindex.subspace.projection import Projection

_SEARCHES = 4000  # Bounded, so that a build stays linear in the number of images.
_ENOUGH_SUBJECTS = 1000


def calibrate(
    fitter: Fitter, people: People, descriptor: str | None, projection: Projection
) -> tuple[ImpostorTail | None, float]:
    """The impostor tail, and the least likeness to the training faces that may get a name."""
    runner, rows, folds = fitter.runner, fitter.training.rows, people.subject_folds()
    named = _named(people)
    sample, floor = _sample(people, folds, named), -1.0
    if descriptor and len(sample):
        sampled = rows.where(np.isin(np.arange(len(rows)), sample)).map(
            _likeness, 1, descriptor, projection.mean
        )
        likenesses = np.concatenate(runner.compute(sampled.blocks))
        floor = likeness_floor(likenesses)
        sample = sample[likenesses >= floor]  # The others get no name in any case.

    def search(fold: int) -> np.ndarray:
        probes = sample[folds[sample] == fold]
        try:
            codes = encoded(rows, fitter.refit(folds != fold, projection.scale))
        except InputError:  # Too little is left to fit anything.
            return np.full(len(probes), np.inf)
        gallery = Side(codes, people, np.flatnonzero(named))
        return runner.result(Searches(gallery, Side(codes, people, probes), "nearest").nearest_impostors())

    used = np.unique(folds[sample])
    distances = np.empty(len(sample))
    for fold, found in zip(used, runner.side_by_side(search, used, "Calibrating"), strict=True):
        distances[folds[sample] == fold] = found
    return ImpostorTail.fit(distances, people.owners[sample], len(rows)), floor


def _likeness(block: np.ndarray, descriptor: str, mean: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [likeness(descriptor, part, mean) for part in np.array_split(block, 1 + len(block) // 64)]
    )


def _named(people: People) -> np.ndarray:
    """The images that can stand for strangers to one another.

    An unlabelled image may show anyone, and one filed under two names is misfiled under one of them: a
    near match to either is no false alarm. Where no image has a name, each stands for a person.
    """
    if not (labelled := people.labels >= 0).any():
        return ~labelled
    pairs = np.unique(people.twins[labelled].astype(np.int64) << 32 | people.labels[labelled])
    return labelled & (np.bincount(pairs >> 32, minlength=people.twins.max() + 1)[people.twins] == 1)


def _sample(people: People, folds: np.ndarray, named: np.ndarray) -> np.ndarray:
    """Seeded rows, from as few folds as hold enough subjects, since each fold costs a refit."""
    subjects = np.cumsum([len(np.unique(people.owners[named & (folds == fold)])) for fold in range(FOLDS)])
    rows = np.flatnonzero(named & (folds <= np.searchsorted(subjects, _ENOUGH_SUBJECTS)))
    return np.sort(np.random.default_rng(0).permutation(rows)[:_SEARCHES])
