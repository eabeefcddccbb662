"""Examining the labels: the workers gather the evidence, and `mistakes.py` weighs it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from faceindex.curation.auditing import mistakes
from faceindex.curation.auditing.findings import Finding, Searched, rows_by_subject
from faceindex.curation.auditing.folders import Splits, examine_folders
from faceindex.curation.auditing.measuring import Part, shelve_for_measuring
from faceindex.curation.filing.impostors import Screen, exact_impostors, is_exact
from faceindex.curation.filing.shelf import Nearest
from faceindex.curation.graph.neighbours import Search
from faceindex.curation.graph.steps import Steps
from faceindex.curation.library import Library
from faceindex.execution.rows import rows_where
from faceindex.judging.nearness import Strangers

_SAMPLED_FACES = 1024  # Of the strays, and as many of the rest, to measure the recall.
_CONVERTED_AT_ONCE = 1 << 18

type _Finder = Callable[[np.ndarray, np.ndarray | None], Nearest]  # From probes, and any hidden faces.


def label_findings(library: Library, asked: str, steps: Steps) -> Searched:
    """Find the mistakes in the labels, by the search that `--search` has `asked` for."""
    identities = library.identities
    # A poor face is unlike its own person and like any poor face, whatever its label.
    is_examined = (identities.subjects >= 0) & ~library.is_poor
    if not is_examined.any():
        return Searched([], "exact", 1.0)
    same = library.judge.same_person(int(np.count_nonzero(is_examined)))
    measuring = shelve_for_measuring(library, rows_where(is_examined))
    del is_examined
    searches = _Searches(measuring.by_image, library.strangers, same, asked, steps)
    faces = searches.neighbours()

    cohesion = np.full(faces.subjects[-1] + 1, np.nan, np.float32)
    examine = partial(examine_folders, strangers=library.strangers, same=same, cohesion=cohesion)
    splits = Splits.join(list(map(examine, measuring.by_subject)))
    jumbled = mistakes.jumbled_folders(faces, cohesion, same)
    ignored = np.zeros(len(cohesion), bool)
    ignored[[finding.subjects[0] for finding in jumbled]] = True

    # A misfiled face hides whoever lies behind it: its person's own folder, or their second name.
    hidden = mistakes.drawn_elsewhere(faces, ignored, same)
    searches.look_behind(faces, hidden)
    recall = searches.recall(faces, hidden)
    wrong = mistakes.wrong_names(faces, ignored, same)

    misfiled_rows = np.concatenate([faces.rows[:0], *(finding.rows for finding in wrong)])
    shared = mistakes.split_folders(splits, ignored, misfiled_rows)
    findings = jumbled + shared + _with_aliases_rows(wrong, identities.subjects)
    return Searched(findings, searches.search, recall)


def _with_aliases_rows(findings: list[Finding], subjects: np.ndarray) -> list[Finding]:
    """Give each alias all the faces of its lesser name."""
    lesser_names = [finding.subjects[0] for finding in findings if finding.kind == "alias"]
    rows_of = rows_by_subject(subjects, lesser_names)
    return [
        finding._replace(rows=rows_of[finding.subjects[0]]) if finding.kind == "alias" else finding
        for finding in findings
    ]


class _Searches:
    """The searches for mates and impostors, each face's on the shelf that measures it."""

    def __init__(
        self, parts: list[Part], strangers: Strangers, same: float, asked: str, steps: Steps
    ) -> None:
        self._parts = parts
        self._strangers = strangers
        self._same = same
        reach = int(strangers.squared(mistakes.least_nearness(same)))
        self._shelf, _ = parts[0]  # Any will do for the order of the faces.
        measures_all = is_exact(asked, len(self._shelf), self._shelf.impostor_pairs)
        self.search: Search = "exact" if measures_all else "cells"
        self._exact_finders: list[_Finder] = [partial(exact_impostors, shelf, reach) for shelf, _ in parts]
        self._finders = self._exact_finders
        if not measures_all:
            self._finders = [
                Screen.of(shelf, reach, strangers.diameter, steps.of("looks", number)).impostors
                for number, (shelf, _) in enumerate(parts)
            ]

    def neighbours(self) -> mistakes.Neighbours:
        """Find each face's nearest mate and nearest impostor."""
        first = self._shelf
        everyone = np.broadcast_to(True, len(first))
        impostor, impostor_nearness = self._judged(self._impostors(everyone))
        mates = first.mates()
        for shelf, is_measured in self._parts[1:]:
            mates.put(is_measured, shelf.mates().take(is_measured))
        mate, mate_nearness = self._judged(mates)
        return mistakes.Neighbours(
            first.rows, first.subjects, mate, mate_nearness, impostor, impostor_nearness
        )

    def look_behind(self, faces: mistakes.Neighbours, hidden: np.ndarray) -> None:
        """Give the faces whose nearest impostor is hidden their nearest among those that are not."""
        affected = (faces.impostor >= 0) & hidden[faces.impostor]
        if affected.any() and not hidden.all():
            again = self._judged(self._impostors(affected, hidden))
            faces.impostor[affected], faces.impostor_nearness[affected] = again

    def recall(self, faces: mistakes.Neighbours, hidden: np.ndarray) -> float:
        """Return the share that was found of a sample's impostors that matter, behind the `hidden` ones.

        A stray's must be of the right subject. Any other face needs only to have one that is the same person.
        """
        if self.search == "exact":
            return 1.0
        is_stray = faces.mate_nearness < mistakes.least_nearness(self._same)
        random = np.random.default_rng(0)
        is_sampled = np.zeros(len(is_stray), bool)
        for kind in map(rows_where, (is_stray, ~is_stray)):
            is_sampled[random.choice(kind, min(len(kind), _SAMPLED_FACES), replace=False)] = True
        nearest, nearness = self._judged(self._impostors(is_sampled, hidden, self._exact_finders))

        is_stray = is_stray[is_sampled]
        matters = np.where(is_stray, nearest >= 0, nearness >= self._same)
        found = faces.impostor[is_sampled]
        is_same_subject = (found >= 0) & (faces.subjects[found] == faces.subjects[nearest])
        enough = np.where(is_stray, nearness, self._same)
        is_as_good = is_same_subject | (faces.impostor_nearness[is_sampled] >= enough)
        return float(is_as_good[matters].mean()) if matters.any() else 1.0

    def _impostors(
        self, is_probe: np.ndarray, hidden: np.ndarray | None = None, finders: Sequence[_Finder] = ()
    ) -> Nearest:
        """Return the nearest impostor of each chosen face, in their order."""
        finders = finders or self._finders
        if len(finders) == 1:  # Where the faces may be very many, this saves a copy.
            return finders[0](rows_where(is_probe), hidden)
        found = Nearest.none(int(np.count_nonzero(is_probe)))
        for find, (_, is_measured) in zip(finders, self._parts, strict=True):
            found.put(is_measured[is_probe], find(rows_where(is_probe & is_measured), hidden))
        return found

    def _judged(self, found: Nearest) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions that were found, and their nearness or NaN, written over the distances."""
        nearness = found.squared.view(np.float32)
        for start in range(0, len(nearness), _CONVERTED_AT_ONCE):
            span = slice(start, start + _CONVERTED_AT_ONCE)
            nearness[span] = self._strangers.nearness(found.squared[span])
        nearness[found.positions < 0] = np.nan
        return found.positions, nearness
