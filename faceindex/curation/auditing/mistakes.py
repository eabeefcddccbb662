"""From each labelled face's nearest mate and nearest impostor, to mistakes in the labels."""

from typing import NamedTuple

import numpy as np

from faceindex.curation.auditing.findings import NOBODY, Finding
from faceindex.curation.auditing.folders import Splits
from faceindex.curation.groups import split_by
from faceindex.fitting.naming import number_pairs

# A folder of so many faces is mixed if they are only this share as alike as is usual.
_MIXED_FACES = 5
_MIXED_SHARE = 0.35
_INTRUDER_SHARE = 0.2
_USUAL_QUANTILE = 0.6
_STRANGER = 1.5  # A nearness that says nothing for two faces' being one person.
_CLEAR_GAP = 2  # By so much, a misfiled face is nearer another subject than its own.
_ALIAS_SHARE = 1 / 2  # Two names are one person if over this share of one's faces are nearest to the other's,
_RETURNED_SHARE = 1 / 3  # and this share of the other's point back.


class Neighbours(NamedTuple):
    """For each labelled face. A position is among these faces, and is −1 where the nearness is NaN."""

    rows: np.ndarray
    subjects: np.ndarray  # Sorted.
    mate: np.ndarray  # The position of its nearest mate.
    mate_nearness: np.ndarray
    impostor: np.ndarray  # That of its nearest face under another name, if that is near enough to matter.
    impostor_nearness: np.ndarray

    @property
    def likely(self) -> np.ndarray:
        """The subject of each face's nearest impostor."""
        likely = self.subjects[self.impostor]
        likely[self.impostor < 0] = NOBODY
        return likely

    def sizes(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """Return how many faces each subject has, or how many of the chosen."""
        counts = np.zeros(self.subjects[-1] + 1, np.int32)
        # Unlike `bincount`, this makes no wider copy of the subjects.
        np.add.at(counts, self.subjects if chosen is None else self.subjects[chosen], np.int32(1))
        return counts

    def rows_at(self, positions: np.ndarray) -> np.ndarray:
        return np.sort(self.rows[positions])


def least_nearness(same: float) -> float:
    """Return the nearness below which a mate leaves a face a stray, and an impostor does not matter."""
    return same - 1


def jumbled_folders(faces: Neighbours, cohesion: np.ndarray, same: float) -> list[Finding]:
    """Find the folders of many people. `cohesion` has each subject's, or NaN."""
    sizes = faces.sizes()
    measured = cohesion[np.isfinite(cohesion)]
    usual = np.quantile(measured, _USUAL_QUANTILE) if len(measured) else 0
    is_mixed = (sizes >= _MIXED_FACES) & (cohesion < _MIXED_SHARE * usual)

    # One person's folder is no jumble for having had several others' photos dropped into it.
    misfiled = drawn_elsewhere(faces, np.zeros(len(sizes), bool), same)
    intruders = faces.sizes(misfiled)
    agreeing = faces.sizes(~misfiled & (faces.mate_nearness >= same))
    has_few_intruders = intruders < _INTRUDER_SHARE * sizes
    rest_disagree = agreeing < np.maximum(sizes - intruders - 1, sizes / 3)
    is_mixed &= has_few_intruders | rest_disagree
    return [
        Finding("mixed", faces.rows_at(members), (subject,), float(usual - cohesion[subject]))
        for (subject,), members in split_by(np.flatnonzero(is_mixed[faces.subjects]), faces.subjects)
    ]


def split_folders(splits: Splits, ignored: np.ndarray, misfiled_rows: np.ndarray) -> list[Finding]:
    """Report the folders of a few people, unless all but one of them are known to be misfiled there."""
    is_misfiled = np.isin(splits.rows, misfiled_rows)
    findings = []
    for (subject,), members in split_by(np.flatnonzero(~ignored[splits.subjects]), splits.subjects):
        people = [own for _, own in split_by(members, splits.people)]
        if sum(is_misfiled[own].mean() <= 1 / 2 for own in people) > 1:
            people.sort(key=len, reverse=True)
            rows = np.concatenate([np.sort(splits.rows[own]) for own in people])
            certainty = float(splits.certainty[members[0]])
            findings.append(Finding("mixed", rows, (subject,), certainty, tuple(map(len, people))))
    return findings


def drawn_elsewhere(faces: Neighbours, ignored: np.ndarray, same: float) -> np.ndarray:
    """Return whether each face is far from its own subject, and clearly nearer to another."""
    heard = ~ignored[faces.subjects] & ~ignored[faces.likely]
    is_stray = faces.mate_nearness < least_nearness(same)
    is_drawn = faces.impostor_nearness >= least_nearness(same)
    return heard & is_stray & is_drawn & (faces.impostor_nearness - faces.mate_nearness >= _CLEAR_GAP)


def wrong_names(faces: Neighbours, ignored: np.ndarray, same: float) -> list[Finding]:
    """Find misfiled faces and aliases, outside the `ignored` subjects.

    `same` is the nearness from which two faces are one person.
    """
    misfiled = drawn_elsewhere(faces, ignored, same)
    aliases, vouching = _names_that_point_at_each_other(faces, misfiled, ignored, same)
    misfiled |= vouching
    is_stray = ~ignored[faces.subjects] & (faces.mate_nearness < least_nearness(same))

    findings = aliases
    for subjects, members in split_by(np.flatnonzero(misfiled), faces.subjects, faces.likely):
        at_home = np.where(is_stray[members], np.maximum(faces.mate_nearness[members], 0), _STRANGER)
        certainty = float((faces.impostor_nearness[members] - at_home).max())
        findings.append(Finding("misfiled", faces.rows_at(members), subjects, certainty))

    # A face of someone who is nowhere else, among faces that agree.
    agreeing = faces.sizes(faces.mate_nearness >= same)
    mostly_agree = 2 * agreeing > faces.sizes()
    is_lost = is_stray & ~misfiled & (faces.mate_nearness < _STRANGER + 1) & mostly_agree[faces.subjects]
    for (subject,), members in split_by(np.flatnonzero(is_lost), faces.subjects):
        certainty = float((same - _STRANGER - faces.mate_nearness[members]).max())
        findings.append(Finding("misfiled", faces.rows_at(members), (subject, NOBODY), certainty))
    return findings


def _names_that_point_at_each_other(
    faces: Neighbours, misfiled: np.ndarray, ignored: np.ndarray, same: float
) -> tuple[list[Finding], np.ndarray]:
    """Return the aliases, and whether each face is one of a few misfiled ones that vouch for one another."""
    likely = faces.likely
    heard = ~ignored[faces.subjects] & ~ignored[likely] & ~misfiled & ~misfiled[faces.impostor]
    voters = np.flatnonzero(heard & (faces.impostor_nearness >= same))
    sizes = np.maximum(faces.sizes(~misfiled), 1)
    voters = voters[_has_a_majority(faces.subjects[voters], likely[voters], sizes)]
    votes = dict(split_by(voters, faces.subjects, likely))

    aliases = []
    vouching = np.zeros(len(misfiled), bool)
    for (one, other), forth in votes.items():
        back = votes.get((other, one), forth[:0])
        share = len(forth) / sizes[one]
        returned = len(back) / sizes[other]
        if share > _ALIAS_SHARE and returned >= _RETURNED_SHARE:
            lesser, greater = sorted((one, other), key=lambda subject: (sizes[subject], subject))
            nearness = float(np.median(faces.impostor_nearness[np.concatenate([forth, back])]))
            is_reported_once = one == lesser or returned <= _ALIAS_SHARE
            # The fewer the faces, the likelier a look-alike.
            if is_reported_once and nearness >= same + 1 / sizes[lesser]:
                aliases.append(Finding("alias", np.empty(0, int), (lesser, greater), nearness - _STRANGER))
        elif share <= _ALIAS_SHARE < returned and np.isin(faces.mate[forth], forth).all():
            vouching[forth] = True
    return aliases, vouching


def _has_a_majority(voting: np.ndarray, voted: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Say for each vote whether most of either subject's faces vote for the other."""
    forth = number_pairs(voting, voted)
    _, firsts, votes = np.unique(forth, return_index=True, return_counts=True)
    majorities = forth[firsts[votes > _ALIAS_SHARE * sizes[voting[firsts]]]]
    return np.isin(forth, majorities) | np.isin(number_pairs(voted, voting), majorities)
