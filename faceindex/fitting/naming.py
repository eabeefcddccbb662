"""Naming very many probes on the workers, exactly as `query` would."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed

from faceindex.execution.graphs import shared, task, tree_reduce
from faceindex.execution.runner import Runner
from faceindex.fitting.search_tasks import positions_of
from faceindex.fitting.searches import HeldPart, Searches
from faceindex.judging.judge import Judge, Traits
from faceindex.judging.naming import SHORTLIST, Choice, LabelledFaces
from faceindex.kernels.top_k import split_keys
from faceindex.search.gallery import Found, Gallery
from faceindex.search.labelled import CodeBlock, References

_PROBES_A_TASK = 4096
_SHORTLISTED_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Naming:
    """How probes are named from an index's faces."""

    runner: Runner
    judge: Judge
    threshold: float
    quality: np.ndarray  # Of every row of the index.

    def deciding_rows(
        self, searches: Searches, nearest: Found, traits: Traits, as_strangers: bool
    ) -> np.ndarray:
        """Return the row that names each probe of a search that has run, or −1.

        `nearest` is what that search found, and it and `traits` are in the order of the probes' rows.
        `as_strangers` hides each probe's own subject from it.
        """
        near = np.flatnonzero(nearest.squared <= self.threshold)
        settled = np.zeros(len(nearest.rows), bool)
        settled[near] = self._are_settled(
            searches, Found(*(each[near] for each in nearest)), traits.take(near)
        )
        deciding = np.where(settled, nearest.rows, -1)

        unsettled = near[~settled[near]]
        if len(unsettled):
            choice = self._search_again(searches, unsettled, traits, as_strangers)
            deciding[unsettled] = np.where(choice.named, choice.rows, -1)
        return deciding

    def _are_settled(self, searches: Searches, nearest: Found, traits: Traits) -> np.ndarray:
        """Return whether each probe's nearest face names it. Its subject's block is enough to tell."""
        homes = list(searches.homes_of(nearest.rows))
        tasks = []
        for part, probes in homes:
            found = Found(nearest.squared[probes], nearest.rows[probes])
            gallery = self._labelled_faces(searches, part)
            tasks.append(task(_settles, gallery, part.references, found, traits.take(probes), self.threshold))
        settled = np.zeros(len(nearest.rows), bool)
        for (_, probes), flags in zip(homes, self.runner.run(tasks), strict=True):
            settled[probes] = flags
        return settled

    def _search_again(
        self, searches: Searches, unsettled: np.ndarray, traits: Traits, as_strangers: bool
    ) -> Choice:
        """Hear a shortlist for each of these probes, from every block of the gallery."""
        batches = np.split(unsettled, range(_PROBES_A_TASK, len(unsettled), _PROBES_A_TASK))
        probe_blocks = searches.probes.blocks([searches.probes.rows[batch] for batch in batches])
        galleries = [(self._labelled_faces(searches, part), part.references) for part in searches.held]
        choose = partial(_choose, threshold=self.threshold, as_strangers=as_strangers)
        tasks = []
        for batch, probes in zip(batches, probe_blocks, strict=True):
            own_traits = shared(traits.take(batch))
            choices = [task(choose, *gallery, probes, own_traits, named=_choose) for gallery in galleries]
            tasks.append(tree_reduce(Choice.best, choices))
        return Choice(*map(np.concatenate, zip(*self.runner.run(tasks), strict=True)))

    def _labelled_faces(self, searches: Searches, part: HeldPart) -> Delayed:
        subjects = searches.gallery.identities.subjects[part.rows]
        return task(_labelled_faces, shared(self.judge), part.references, subjects, self.quality[part.rows])


def named_in_photo(
    photos: np.ndarray, subjects: np.ndarray, rows: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Say whether a face in each row's photo has its wanted subject. The first two are of all the rows."""
    # Few photos have both a labelled face and one of these, and only those need be sorted.
    is_asked = np.zeros(photos.max(initial=0) + 1, bool)
    is_asked[photos[rows]] = True
    labelled = np.flatnonzero((subjects >= 0) & is_asked[photos])
    has_label = np.zeros_like(is_asked)
    has_label[photos[labelled]] = True
    result = has_label[photos[rows]]
    asked = number_pairs(photos[rows[result]], wanted[result])
    result[result] = np.isin(asked, number_pairs(photos[labelled], subjects[labelled]))
    return result


def number_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return one number for each pair of small ones."""
    return first.astype(np.int64) << 32 | second


def _labelled_faces(
    judge: Judge, references: References, subjects: np.ndarray, quality: np.ndarray
) -> LabelledFaces:
    return LabelledFaces(judge, references.sums, subjects, quality)


def _settles(
    gallery: LabelledFaces, references: References, nearest: Found, traits: Traits, threshold: float
) -> np.ndarray:
    positions = positions_of(references, nearest.rows)
    return gallery.choose(traits, nearest.squared[:, None], positions[:, None], threshold).settled


def _choose(
    gallery: LabelledFaces,
    references: References,
    probes: CodeBlock,
    traits: Traits,
    threshold: float,
    as_strangers: bool,
) -> Choice:
    """Choose for each probe within one block. A probe's own image, or its whole subject, is hidden."""
    of_faces = references.labels if as_strangers else references.member_duplicates
    of_probes = probes.labels if as_strangers else probes.duplicates
    _, counts = np.unique(of_faces[np.isin(of_faces, of_probes)], return_counts=True)
    length = min(SHORTLIST + int(counts.max(initial=0)), len(of_faces))
    searched = Gallery(references.sums)

    choices = []
    step = max(_SHORTLISTED_AT_ONCE // length, 1)
    for start in range(0, len(of_probes), step):
        batch = np.arange(start, min(start + step, len(of_probes)))
        squared, positions = split_keys(searched.keys(probes.codes[batch], length, reach=int(threshold)))
        longest = max((squared <= threshold).sum(axis=1).max(), 1)
        squared = squared[:, :longest]
        positions = positions[:, :longest]
        visible = of_faces[positions] != of_probes[batch, None]
        shortlisted = visible & (visible.cumsum(axis=1) <= SHORTLIST)
        choices.append(
            gallery.choose(traits.take(batch), np.where(shortlisted, squared, np.inf), positions, threshold)
        )
    standing, squared, positions = map(np.concatenate, zip(*choices, strict=True))
    return Choice(standing, squared, references.rows[positions])
