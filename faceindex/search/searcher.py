"""Searching an index's codes in memory, and naming the matches."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from faceindex.search.gallery import Found
from faceindex.search.subsets import Subset, merge


class Nearest(NamedTuple):
    """What a search finds for each probe."""

    faces: Found  # The k nearest faces, labelled or not.
    labelled: Found  # The nearest labelled face. It has no column if no face is labelled.


class MatchTables(NamedTuple):
    """Two tables with a row for each match. They are apart because their column names may clash."""

    ranked: pa.Table  # query, rank, id, subject, distance
    carried: pa.Table  # The columns that came from the source.


class Earlier(NamedTuple):
    """The searcher of an earlier generation, whose layout of the codes can be kept."""

    searcher: Searcher
    moves: np.ndarray  # Where each of its rows is now.


class Searcher:
    """An index's codes, and a table with the `id`, `subject` and carried columns of each.

    The rows come sorted by id, which so breaks ties. An unlabelled face may be anyone, so it can match but
    takes no part in a decision. Nor does one that has its name from `label --accept`.
    """

    def __init__(
        self, names: pa.Table, codes: np.ndarray, is_accepted: np.ndarray, earlier: Earlier | None = None
    ) -> None:
        self.names = names
        self.codes = codes
        is_labelled = names["subject"].is_valid().to_numpy() & ~is_accepted
        self.labelled_count = int(np.count_nonzero(is_labelled))
        if earlier:
            former, moves = earlier
            self._labelled: Subset = former._labelled.updated(codes, is_labelled, moves)
            self._unlabelled: Subset = former._unlabelled.updated(codes, ~is_labelled, moves)
        else:
            self._labelled = Subset.of(codes, is_labelled)
            self._unlabelled = Subset.of(codes, ~is_labelled)

    def nearest(self, probes: np.ndarray, k: int) -> Nearest:
        """Return each probe's k nearest faces, which may be none, and its nearest labelled one."""
        labelled = self._labelled.nearest(probes, max(k, 1))
        unlabelled = self._unlabelled.nearest(probes, k)
        nearest_labelled = Found(labelled.squared[:, :1], labelled.rows[:, :1])
        return Nearest(merge(labelled, unlabelled, k), nearest_labelled)

    def nearest_labelled(self, probes: np.ndarray, k: int) -> Found:
        return self._labelled.nearest(probes, k)

    def tables(self, found: Found) -> MatchTables:
        """Describe each match, probe by probe and nearest first."""
        probe_numbers, ranks_from_zero = np.indices(found.rows.shape).reshape(2, -1)
        matched = self.names.take(found.rows.ravel())
        ranked = {
            "query": probe_numbers,
            "rank": ranks_from_zero + 1,
            "id": matched["id"].cast(pa.string()),
            "subject": matched["subject"].cast(pa.string()),
            "distance": np.sqrt(found.squared.ravel()),
        }
        return MatchTables(pa.table(ranked), matched.drop_columns(["id", "subject"]))
