"""One generation of an index as a reviewer sees it: its faces with their codes, and its people."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import AbsentError, abridged
from faceindex.names import canonical
from faceindex.querying.contents import Contents
from faceindex.reviewing.faces import Faces
from faceindex.reviewing.layout import ABSENT
from faceindex.reviewing.results import People, Person

_COVER_CHOICES = 32  # So that a list of people or groups costs the same however large they are.


@dataclass(frozen=True)
class View:
    contents: Contents
    faces: Faces  # Of the same snapshot.

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self.contents.held.rows.codes[self._positions(rows)]

    def quality(self, rows: np.ndarray) -> np.ndarray:
        return self.contents.held.rows.quality[self._positions(rows)]

    def values(self, column: str, rows: np.ndarray) -> pa.ChunkedArray:
        """Return what these rows have in one of the codes' other columns."""
        return self.contents.held.rows.names[column].take(self._positions(rows))

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        return self.contents.held.positions[rows]

    def least_typical_first(self, rows: np.ndarray) -> np.ndarray:
        """Sort one person's faces by their distance from their mean, so that any stranger comes first."""
        if not len(rows):
            return rows
        codes = self.codes(rows).astype(np.float32)
        offsets = codes - codes.mean(axis=0)
        return rows[np.argsort(-np.vecdot(offsets, offsets), kind="stable")]

    def cover(self, rows: np.ndarray) -> int:
        """Return the row of a typical face among one person's. It is a poor one only if all are."""
        typical_first = self.least_typical_first(spread_over(rows, _COVER_CHOICES))[::-1]
        is_poor = self.contents.model.judge.is_poor(self.quality(typical_first))
        return int(typical_first[is_poor.argmin()])

    # People

    def rows_of(self, name: str) -> np.ndarray:
        rows = self.faces.rows_named(canonical(name))
        if not len(rows):
            raise AbsentError(f"the index has no subject {abridged(name)!r}")
        return rows

    def person(self, rows: np.ndarray) -> Person:
        """Describe the person whose faces these are."""
        cover = self.cover(rows)
        return Person(
            name=self.faces.names[cover].as_py(),
            cover=self.faces.id_at(cover),
            stamp=self.faces.stamp_of(rows),
            faces=len(rows),
            key=self.faces.key_of(cover),
        )

    def whose(self, key: str) -> Person:
        row = self.faces.row_with_key(key)
        if row == ABSENT or not self.faces.is_named[row]:
            raise AbsentError(f"nobody has the face with the key {abridged(key)!r}")
        return self.person(self.rows_with_name_of(row))

    def rows_with_name_of(self, row: int) -> np.ndarray:
        """Return all the faces of the person whom a labelled row shows."""
        return self._rows_of_number(self.subjects[row])

    def people(self, matching: str, count: int | None) -> People:
        """List those whose name has each of the words: the best match first, and then by faces and name."""
        wanted = _plain(pa.array([canonical(matching)]))[0].as_py()
        has_words = np.ones(len(self._plain_names), bool)
        for word in wanted.split():
            has_words &= pc.match_substring(self._plain_names, word).to_numpy(zero_copy_only=False)
        names = self._plain_names.filter(has_words)
        ranking = {
            "is_whole": pc.equal(names, wanted),
            "starts_a_word": pc.or_(pc.starts_with(names, wanted), pc.match_substring(names, f" {wanted}")),
            "faces": np.diff(self._starts)[has_words],
        }
        order = [*((key, "descending") for key in ranking), ("name", "ascending")]
        best_first = pc.sort_indices(pa.table({**ranking, "name": names}), order).to_numpy()
        numbers = np.flatnonzero(has_words)[best_first]
        people = [self.person(self._rows_of_number(number)) for number in numbers[:count]]
        return People(total=len(numbers), people=people)

    @cached_property
    def subjects(self) -> np.ndarray:
        """A number for each row's subject, or −1."""
        is_named = self.faces.is_named
        numbers = np.full(len(is_named), -1, np.int32)
        numbers[is_named] = pa.array(self.faces.name_keys[is_named]).dictionary_encode().indices
        return numbers

    def _rows_of_number(self, subject: int) -> np.ndarray:
        return self._by_subject[self._starts[subject] : self._starts[subject + 1]]

    @cached_property
    def _by_subject(self) -> np.ndarray:
        named = np.flatnonzero(self.faces.is_named)
        return named[np.argsort(self.subjects[named], kind="stable")]

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where each subject starts in `_by_subject`, and then where the last one ends."""
        return np.bincount(self.subjects[self._by_subject] + 1, minlength=1).cumsum()

    @cached_property
    def _plain_names(self) -> pa.Array:
        return _plain(self.faces.names.take(self._by_subject[self._starts[:-1]]).combine_chunks())


def spread_over(rows: np.ndarray, most: int) -> np.ndarray:
    """Return up to so many of the rows, evenly from first to last."""
    return rows[:: 1 + (len(rows) - 1) // most] if len(rows) else rows


def _plain(names: pa.Array) -> pa.Array:
    """Return names as they are compared with what someone types: without case, accents or underscores."""
    lower = pc.utf8_lower(pc.utf8_normalize(names, "NFKD"))
    return pc.replace_substring(pc.replace_substring_regex(lower, r"[\x{300}-\x{36f}]", ""), "_", " ")
