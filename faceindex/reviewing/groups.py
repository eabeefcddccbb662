"""The unnamed faces in their groups.

Grouping takes long, so its last result is laid over each later generation: a face that has been decided on
since drops out, and a new one stands alone. Suggestions are quick, and are always of the present names.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.curation.group import groupable
from faceindex.curation.grouping.link import Keeping, link_faces
from faceindex.curation.groups import NO_GROUP
from faceindex.curation.library import Library
from faceindex.curation.suggestions import most_voted, without_refused
from faceindex.execution.rows import rows_where
from faceindex.model import Encoded
from faceindex.reviewing.faces import Faces
from faceindex.reviewing.layout import face_keys
from faceindex.reviewing.results import Group, GroupFaces, Person
from faceindex.reviewing.view import View, spread_over
from faceindex.schema import DIGEST, ID_KEY
from faceindex.settings.groups import Search
from faceindex.settings.options import QueryOptions
from faceindex.store.catalog import read_columns
from faceindex.store.snapshot import Snapshot
from faceindex.workspace.objections import Objection

_VOTERS = 9  # The faces of a group that are asked for its suggestion.
# As the group of a face that was not grouped: it was named or ignored then, or not yet in the index.
_PASSED_OVER = -1
_NEW = -2


class Grouping(NamedTuple):
    """A number and a key for each row of an earlier snapshot."""

    snapshot: Snapshot
    numbers: np.ndarray
    face_keys: np.ndarray

    def numbers_of(self, faces: Faces) -> np.ndarray:
        """Return the number of each row of a later one. Only those of rewritten segments are looked up."""
        spans = _spans(self.snapshot)
        numbers = np.full(len(faces), _NEW, np.int32)
        for images, span in _spans(faces.snapshot).items():
            if images in spans:
                numbers[span] = self.numbers[spans.pop(images)]
        rows = np.flatnonzero(numbers == _NEW)
        if spans and len(rows):
            former_rows = np.r_[*spans.values()]
            found = pc.index_in(faces.layout.face_keys[rows], pa.array(self.face_keys[former_rows]))
            numbers[rows] = pa.array(self.numbers[former_rows]).take(found).fill_null(_NEW)
        return numbers


def compute_grouping(keeping: Keeping, library: Library) -> Iterator[Grouping]:
    """Group the faces as `group` does."""
    snapshot = library.catalog.snapshot
    rows = rows_where(groupable(library))
    numbers = np.full(snapshot.images, _PASSED_OVER, np.int32)
    numbers[rows] = link_faces(library, rows, keeping=keeping).numbers
    numbers[library.objections.have(Objection.ALONE)] = _PASSED_OVER
    catalog = read_columns(library.catalog.store, snapshot, [ID_KEY, DIGEST])
    yield Grouping(snapshot, numbers, face_keys(catalog))


def _spans(snapshot: Snapshot) -> dict[str, slice]:
    """Return the rows of each segment, by the name of its faces, which no decision changes."""
    return {segment.images.name: span for segment, span in snapshot.spans}


@dataclass(frozen=True)
class Unnamed:
    """A grouping, laid over a view."""

    view: View
    grouping: Grouping | None
    _last_largest: dict[int | None, list[Group]] = field(default_factory=dict)

    @property
    def is_outdated(self) -> bool:
        """Whether some face could be in a group, and the grouping has not seen it."""
        return self._has_new_codes or bool((self._is_linkable & (self._as_grouped < NO_GROUP)).any())

    @property
    def is_superseded(self) -> bool:
        """Whether more than decisions have outdated it."""
        return self._has_new_codes or bool((self._is_linkable & (self._as_grouped == _NEW)).any())

    @property
    def _has_new_codes(self) -> bool:
        return self.grouping is None or self.grouping.snapshot.model_id != self.view.faces.snapshot.model_id

    @cached_property
    def ranked(self) -> np.ndarray:
        """The numbers of the groups of several faces, the largest first."""
        numbers = np.flatnonzero(self._sizes > 1)
        return numbers[np.argsort(-self._sizes[numbers], kind="stable")]

    @cached_property
    def singles(self) -> np.ndarray:
        """The rows of the unnamed faces that are in no group, the best pictures first."""
        rows = np.flatnonzero(self.view.faces.is_waiting & (self._sizes[self._numbers] <= 1))
        return rows[np.argsort(-self.view.quality(rows), kind="stable")]

    @property
    def single_count(self) -> int:
        return int(np.count_nonzero(self.view.faces.is_waiting) - self._sizes[self.ranked].sum())

    def largest(self, count: int | None) -> list[Group]:
        """The last answer is kept, since the app keeps asking while a newer grouping is on its way."""
        groups = self._last_largest.get(count)
        if groups is None:
            groups = self._described(self.ranked[:count])
            self._last_largest.clear()
            self._last_largest[count] = groups
        return deepcopy(groups)

    def _described(self, numbers: np.ndarray) -> list[Group]:
        members = self._members(numbers)
        return [
            Group(
                cover=self.view.faces.id_at(self.view.cover(rows)),
                stamp=self.view.faces.stamp_of(rows),
                faces=len(rows),
                suggestion=suggestion,
            )
            for rows, suggestion in zip(members, suggestions(self.view, members), strict=True)
        ]

    def group_of(self, row: int) -> GroupFaces:
        """Return the unnamed faces that were grouped with a face, whether or not it is still one of them."""
        number = self._as_grouped[row]
        if number > NO_GROUP:
            rows = np.flatnonzero(self._numbers == number)
        else:
            rows = np.array([row] if self.view.faces.is_waiting[row] else [], int)
        listed = self.view.faces.listed(self.view.least_typical_first(rows), None)
        return GroupFaces(**listed, suggestion=suggestions(self.view, [rows])[0] if len(rows) else None)

    @cached_property
    def _as_grouped(self) -> np.ndarray:
        """Each row's number in the grouping."""
        faces = self.view.faces
        return self.grouping.numbers_of(faces) if self.grouping else np.full(len(faces), _NEW, np.int32)

    @cached_property
    def _is_linkable(self) -> np.ndarray:
        return self.view.faces.is_waiting & ~self.view.faces.objections.have(Objection.ALONE)

    @cached_property
    def _numbers(self) -> np.ndarray:
        """Each row's group now."""
        return np.where(self._is_linkable, self._as_grouped.clip(min=NO_GROUP), NO_GROUP)

    @cached_property
    def _sizes(self) -> np.ndarray:
        sizes = np.bincount(self._numbers, minlength=1)
        sizes[NO_GROUP] = 0
        return sizes

    def _members(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Return the rows of each of these groups."""
        ranks = np.full(len(self._sizes), -1, np.int32)
        ranks[numbers] = np.arange(len(numbers))
        rank_of_row = ranks[self._numbers]
        rows = np.flatnonzero(rank_of_row >= 0)
        rows = rows[np.argsort(rank_of_row[rows], kind="stable")]
        return np.split(rows, self._sizes[numbers].cumsum())[:-1]


def suggestions(view: View, groups: list[np.ndarray]) -> list[Person | None]:
    """Return the person whom `query` takes most of each group's faces for, unless that has been refused."""
    if not groups or not view.faces.is_named.any():
        return [None] * len(groups)
    voters, voters_groups = _joined([spread_over(rows, _VOTERS) for rows in groups])
    deciding = _deciding_rows(view, voters)
    suggested = most_voted(voters, voters_groups, deciding, view.subjects, view.faces.layout.photos)
    name_keys = view.faces.name_keys[suggested]
    suggested = without_refused(suggested, name_keys, *_joined(groups), view.faces.objections)
    return [view.person(view.rows_with_name_of(row)) if row >= 0 else None for row in suggested]


def _joined(groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return all the rows, and the position of each one's group."""
    return np.concatenate(groups), np.repeat(np.arange(len(groups)), list(map(len, groups)))


def _deciding_rows(view: View, rows: np.ndarray) -> np.ndarray:
    """Return the labelled row that names each of these faces, or −1."""
    judge = view.contents.model.judge
    traits = judge.of_index(view.quality(rows))
    probes = Encoded(view.codes(rows), np.ones(len(rows), bool), *traits)
    # A suggestion is only that, so without a threshold for names, what joins a group will do.
    joining = judge.census.strangers.squared(judge.same_person(int(view.faces.is_waiting.sum())))

    ids = []
    for verdict in view.contents.decide(probes, QueryOptions(Search(k=0))):
        face = verdict.nearest
        is_near = face and verdict.decision == "uncalibrated" and face["distance"] ** 2 <= joining
        ids.append(face["id"] if face and (is_near or verdict.decision == "known") else "")
    return view.faces.rows_with_ids(ids)
