"""The name that `query` would give to most of a group's faces."""

import numpy as np

from faceindex.curation.filing.impostors import is_exact
from faceindex.curation.filing.naming import screened_deciding_rows
from faceindex.curation.groups import NO_GROUP
from faceindex.curation.library import Library
from faceindex.execution.rows import rows_where
from faceindex.fitting.naming import Naming, named_in_photo, number_pairs
from faceindex.fitting.searches import CodeSet, Searches
from faceindex.judging.judge import Enrolment, Judge
from faceindex.judging.tail import MIN_SUBJECTS
from faceindex.schema import SUBJECT_KEY
from faceindex.store.keys import shorten
from faceindex.workspace.objections import Objections

_VOTERS = 15  # Of each group, where the search is not exact.
_COUNTED_GROUPS = 65_536  # Whose votes are counted at a time.


def suggest_names(library: Library, rows: np.ndarray, numbers: np.ndarray, asked: str = "auto") -> np.ndarray:
    """Return, for each group number, a labelled row of the suggested subject, or −1.

    `asked` is the value of `--search`.
    """
    grouped = numbers != NO_GROUP
    labelled = _count_labelled(library)
    if not labelled or not grouped.any():
        return np.full(numbers.max(initial=NO_GROUP) + 1, -1, np.int32)
    faces = int(np.count_nonzero(grouped))
    judge = library.judge.under(library.catalog.snapshot.decision)
    threshold = _threshold(library, judge, labelled, faces)
    measures_all = is_exact(asked, faces + labelled, faces * labelled)
    votes = grouped if measures_all else grouped & _few_of_each(numbers)
    voters = rows[votes]
    groups = numbers[votes]
    if measures_all:
        deciding = _deciding_rows(library, judge, threshold, voters)
    else:
        deciding = screened_deciding_rows(library, judge, threshold, voters, groups)
    suggested = most_voted(voters, groups, deciding, library.identities.subjects, library.photos)
    return _unless_refused(library, suggested, rows, numbers)


def _count_labelled(library: Library) -> int:
    if not library.catalog.snapshot.labelled:  # The subjects then need not be read.
        return 0
    return int(np.count_nonzero(library.identities.subjects >= 0))


def _unless_refused(
    library: Library, suggested: np.ndarray, rows: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """Do `without_refused`, reading only the names that are suggested to a face which has refused any."""
    refusing = np.flatnonzero(np.isin(rows, library.objections.refusers) & (suggested >= 0)[numbers])
    examples = suggested[numbers[refusing]].tolist()
    key_of = library.catalog.values_at(examples, SUBJECT_KEY)
    name_keys = np.zeros(len(suggested), np.uint64)
    name_keys[numbers[refusing]] = [key_of[row] for row in examples]
    short_keys = shorten(name_keys)
    return without_refused(suggested, short_keys, rows[refusing], numbers[refusing], library.objections)


def most_voted(
    faces: np.ndarray, groups: np.ndarray, deciding: np.ndarray, subjects: np.ndarray, photos: np.ndarray
) -> np.ndarray:
    """Return, for each group, a labelled row of the subject that most of its faces are taken for, or −1.

    `deciding` has the labelled row that names each face, or −1. `subjects` and `photos` are of all the rows.
    """
    sizes = np.bincount(groups)
    voters = rows_where(deciding >= 0)
    # A face is not taken for someone who is named elsewhere in its photo.
    voters = voters[~named_in_photo(photos, subjects, faces[voters], subjects[deciding[voters]])]
    suggested = np.full(len(sizes), -1)
    _elect(groups[voters], deciding[voters], subjects, sizes, suggested)
    return suggested


def _elect(
    groups: np.ndarray, deciding: np.ndarray, subjects: np.ndarray, sizes: np.ndarray, suggested: np.ndarray
) -> None:
    """Count the votes into `suggested`, for a few groups at a time, since counting takes much memory."""
    for start in range(0, len(sizes), _COUNTED_GROUPS):
        own = np.flatnonzero((groups >= start) & (groups < start + _COUNTED_GROUPS))
        ballots = number_pairs(groups[own], subjects[deciding[own]])
        _, firsts, votes = np.unique(ballots, return_index=True, return_counts=True)
        first_votes = own[firsts]
        winning = first_votes[2 * votes > sizes[groups[first_votes]]]
        suggested[groups[winning]] = deciding[winning]


def without_refused(
    suggested: np.ndarray,
    name_keys: np.ndarray,
    faces: np.ndarray,
    groups: np.ndarray,
    objections: Objections,
) -> np.ndarray:
    """Withdraw each suggestion that a face of its group has refused. `name_keys` stand for the names."""
    refusing_groups = groups[objections.refuse(faces, name_keys[groups])]
    return np.where(np.isin(np.arange(len(suggested)), refusing_groups), -1, suggested)


def _threshold(library: Library, judge: Judge, labelled: int, faces: int) -> float:
    snapshot = library.catalog.snapshot
    threshold = None
    if judge.has_prior or snapshot.subjects >= MIN_SUBJECTS:
        threshold = judge.to_name(snapshot.decision, Enrolment(labelled, snapshot.subjects))
    # A suggestion is only that, so without a threshold for names, what joins a group will do.
    return library.strangers.squared(judge.same_person(faces)) if threshold is None else threshold


def _few_of_each(numbers: np.ndarray) -> np.ndarray:
    """Choose at most `_VOTERS` faces of each group, spread evenly over it."""
    sizes = np.bincount(numbers)
    stops = sizes.cumsum()
    is_large = sizes > _VOTERS
    from_the_end = sizes[is_large, None] * np.arange(_VOTERS) // _VOTERS
    places = stops[is_large, None] - 1 - from_the_end  # Among the faces, when they are sorted by group.
    is_chosen = ~is_large[numbers]
    is_chosen[np.argsort(numbers, kind="stable")[places]] = True
    return is_chosen


def _deciding_rows(library: Library, judge: Judge, threshold: float, rows: np.ndarray) -> np.ndarray:
    """Return the labelled row that names each of these faces, or −1."""
    gallery = CodeSet(library.codes, library.identities, rows_where(library.identities.subjects >= 0))
    searches = Searches(library.runner, gallery, CodeSet(library.codes, library.identities, rows), "nearest")
    nearest = searches.nearest_impostors()  # An unlabelled face has no subject of its own.
    naming = Naming(library.runner, judge, threshold, library.quality)
    return naming.deciding_rows(searches, nearest, judge.of_index(library.quality[rows]), as_strangers=True)
