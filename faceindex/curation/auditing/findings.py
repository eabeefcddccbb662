"""What `audit` finds, in row numbers and subject numbers."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from faceindex.curation.graph.neighbours import Search
from faceindex.curation.groups import split_by

NOBODY = -1  # As the likely subject: the face is unlike anyone who is enrolled.


class Finding(NamedTuple):
    kind: Literal["misfiled", "alias", "mixed", "duplicate"]
    rows: np.ndarray
    subjects: tuple[int, ...]  # The filed one, and any likely one.
    certainty: float  # In standard deviations of strangers' nearness.
    parts: tuple[int, ...] = ()  # In a mixed folder: how many of the rows, in turn, each person has.


class Searched(NamedTuple):
    """Findings, and how the faces that they rest on were searched for."""

    findings: list[Finding]
    search: Search
    recall: float  # On a sample. An exact search has 1.


def rows_by_subject(subjects: np.ndarray, wanted: Sequence[int]) -> dict[int, np.ndarray]:
    """Return the sorted rows of each wanted subject. `subjects` has each row's, or −1."""
    is_wanted = np.zeros(subjects.max(initial=0) + 2, bool)  # −1 reads the spare last element.
    is_wanted[list(wanted)] = True
    return {subject: rows for (subject,), rows in split_by(np.flatnonzero(is_wanted[subjects]), subjects)}
