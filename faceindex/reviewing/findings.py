"""The audit's findings, laid over a later generation. A face that has been decided on since drops out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faceindex.curation.auditing import findings as auditing
from faceindex.curation.auditing.duplicates import find_copies
from faceindex.curation.auditing.labels import label_findings
from faceindex.curation.graph.steps import NOT_KEPT
from faceindex.curation.library import Library
from faceindex.reviewing.layout import ABSENT
from faceindex.reviewing.results import Finding, FindingKind
from faceindex.reviewing.view import View, spread_over
from faceindex.schema import DIGEST, ID_KEY, SUBJECT_KEY
from faceindex.store.catalog import read_columns
from faceindex.store.keys import mixed, shorten
from faceindex.workspace.objections import Objection

_EXAMPLES = 5
_EXAMPLE_CHOICES = 64


class Audited(NamedTuple):
    """Findings, the surest first, by what stays the same from one generation to the next."""

    state: int | None  # Of the whole index. None while there are more findings to come.
    # For each finding:
    kinds: np.ndarray
    certainties: np.ndarray
    likely_keys: np.ndarray  # The short key of the name that its faces are likely to have, or 0.
    least_parts: np.ndarray  # With fewer left, it is cured.
    # For each face of each finding in turn:
    owners: np.ndarray  # The finding's number.
    parts: np.ndarray  # A number for its part of the finding. They only grow.
    id_keys: np.ndarray
    states: np.ndarray


def compute_audit(library: Library) -> Iterator[Audited]:
    """Give the duplicates, and then all that `audit` finds. It keeps what is dismissed, for an undo."""
    catalog = library.catalog
    keys = read_columns(catalog.store, catalog.snapshot, [ID_KEY, DIGEST, SUBJECT_KEY])
    id_keys, digests, subject_keys = (column.to_numpy() for column in keys.columns)
    states = mixed(digests, subject_keys)
    subjects = library.identities.subjects
    name_keys = np.zeros(subjects.max(initial=0) + 2, np.int64)  # By subject, with a last 0 for NOBODY.
    name_keys[subjects] = shorten(subject_keys)

    if not len(id_keys):
        yield _audited([], name_keys, id_keys, states)._replace(state=0)
        return
    copies = find_copies(library, "auto", NOT_KEPT)
    yield _audited(copies.findings, name_keys, id_keys, states)
    labels = label_findings(library, "auto", NOT_KEPT)
    whole = _audited(copies.findings + labels.findings, name_keys, id_keys, states)
    yield whole._replace(state=int(states.sum()))


def _audited(
    found: list[auditing.Finding], name_keys: np.ndarray, id_keys: np.ndarray, states: np.ndarray
) -> Audited:
    found = sorted(found, key=lambda each: (-each.certainty, each.rows[0]))
    rows = np.concatenate([np.empty(0, int), *(each.rows for each in found)])
    part_sizes = np.array([*(each.parts or [len(each.rows)]) for each in found], int)
    likely = [each.subjects[1] if each.kind in ("misfiled", "alias") else auditing.NOBODY for each in found]
    return Audited(
        state=None,
        kinds=np.array([each.kind for each in found], str),
        certainties=np.array([each.certainty for each in found]),
        likely_keys=name_keys[likely],
        least_parts=np.array([2 if each.parts else 1 for each in found]),
        owners=np.repeat(np.arange(len(found)), np.array([len(each.rows) for each in found], int)),
        parts=np.repeat(np.arange(len(part_sizes)), part_sizes),
        id_keys=id_keys[rows],
        states=states[rows],
    )


@dataclass(frozen=True)
class OpenFindings:
    """An audit, laid over a view."""

    view: View
    audited: Audited | None

    @cached_property
    def is_outdated(self) -> bool:
        return self.audited is None or self.audited.state != int(self._states.sum())

    def kinds(self) -> dict[str, int]:
        """Count those of each kind."""
        return dict(Counter(self._open_kinds.tolist()))

    def surest(self, kind: FindingKind | None, count: int | None) -> list[Finding]:
        numbers = self._open[self._open_kinds == kind] if kind else self._open
        return [self._described(number) for number in numbers[:count]]

    @cached_property
    def _open_kinds(self) -> np.ndarray:
        return self.audited.kinds[self._open] if self.audited else np.empty(0, str)

    @cached_property
    def _states(self) -> np.ndarray:
        """A number for each row, of all that the audit knows of it."""
        return mixed(self.view.faces.column(DIGEST), self.view.faces.column(SUBJECT_KEY))

    @cached_property
    def _rows(self) -> np.ndarray:
        """The row of each face of each finding, or ABSENT if it is no longer as it was audited."""
        assert self.audited
        rows = self.view.faces.layout.rows_with_keys(self.audited.id_keys)
        return np.where(self._states[rows] == self.audited.states, rows, ABSENT)

    @cached_property
    def _open(self) -> np.ndarray:
        """The numbers of the findings that still apply."""
        audited = self.audited
        faces = self.view.faces
        if audited is None or not len(audited.kinds) or not len(faces):
            return np.empty(0, int)

        def count(owners: np.ndarray) -> np.ndarray:
            return np.bincount(owners, minlength=len(audited.kinds))

        is_there = self._rows != ABSENT
        owners = audited.owners[is_there]
        starts_a_part = np.diff(audited.parts[is_there], prepend=-1) != 0
        kinds, kind_numbers = np.unique(audited.kinds, return_inverse=True)
        dismissals = np.array([Objection.against(kind).value for kind in kinds])[kind_numbers]
        is_dismissed = (faces.objections.flags[self._rows[is_there]] & dismissals[owners]) != 0

        applies = (count(owners[~is_dismissed]) > 0) & (count(owners[starts_a_part]) >= audited.least_parts)
        applies &= (audited.kinds != "duplicate") | (count(owners) > 1)
        applies &= (audited.kinds != "alias") | np.isin(audited.likely_keys, faces.name_keys[faces.is_named])
        return np.flatnonzero(applies)

    def _described(self, number: int) -> Finding:
        view = self.view
        audited = self.audited
        assert audited
        own = np.arange(*np.searchsorted(audited.owners, [number, number + 1]))
        own = own[self._rows[own] != ABSENT]
        rows = self._rows[own]
        kind = audited.kinds[number].item()
        likely_key = audited.likely_keys[number]
        filed_rows = rows[:0] if kind == "duplicate" else view.rows_with_name_of(rows[0])
        likely_rows = np.flatnonzero(view.faces.name_keys == likely_key) if likely_key else rows[:0]
        filed, likely = (view.person(theirs) if len(theirs) else None for theirs in (filed_rows, likely_rows))

        examples = {}
        for person, theirs in ((filed, filed_rows), (likely, likely_rows)):
            others = spread_over(np.setdiff1d(theirs, rows), _EXAMPLE_CHOICES)
            if person and len(others):
                examples[person["name"]] = view.faces.records(view.least_typical_first(others)[-_EXAMPLES:])
        parts = np.split(rows, np.flatnonzero(np.diff(audited.parts[own])) + 1)
        return Finding(
            kind=kind,
            filed=filed,
            likely=likely,
            parts=[view.faces.records(part) for part in parts],
            examples=examples,
            certainty=round(audited.certainties[number].item(), 1),
        )
