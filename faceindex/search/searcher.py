"""From codes to their matches, and to a decision on each."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.search.gallery import Gallery


class Verdict(NamedTuple):
    decision: str
    subject: str | None
    distance: float | None  # To the nearest labelled face, on which the decision rests.
    matches: list[dict[str, Any]]


class Searcher:
    """An index's codes, with the `id` and `subject` of each. They are sorted by id, the order of ties.

    An unlabelled face may be anyone, so it can match but takes no part in a decision.
    """

    def __init__(self, names: pa.Table, codes: np.ndarray) -> None:
        order = pc.sort_indices(names["id"]).to_numpy().astype(np.intp)
        self._names = names.take(order)
        labelled = self._names["subject"].is_valid().to_numpy()
        self._rows = np.flatnonzero(labelled), np.flatnonzero(~labelled)
        self._galleries = [Gallery(codes.take(order[rows], axis=0)) for rows in self._rows]
        self.labelled = len(self._rows[0])

    def matches(self, codes: np.ndarray, k: int) -> pa.Table:
        return self._table(*self._nearest(codes, k)[0])

    def decide(
        self, codes: np.ndarray, face_like: np.ndarray, thresholds: Sequence[float | None], k: int
    ) -> list[Verdict]:
        """Each code has a threshold, a squared distance, or None where the index has none."""
        nearest, labelled = self._nearest(codes, k)
        found, step = (
            self._table(*nearest).select(["id", "subject", "distance"]).to_pylist(),
            nearest[1].shape[1],
        )
        best = self._table(*labelled).select(["subject", "distance"]).to_pylist() or [{}] * len(codes)
        verdicts = []
        for place, (first, plausible, threshold) in enumerate(zip(best, face_like, thresholds, strict=True)):
            known = (
                first and plausible and threshold is not None and first["distance"] <= math.sqrt(threshold)
            )
            decision = "known" if known else "uncalibrated" if threshold is None else "unknown"
            matches = found[place * step : (place + 1) * step]
            verdicts.append(
                Verdict(decision, first["subject"] if known else None, first.get("distance"), matches)
            )
        return verdicts

    def _nearest(self, codes: np.ndarray, k: int) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        """Squared distances and rows: of the k nearest faces, and of the nearest labelled one."""
        (near, places), (other, others) = (gallery.nearest(codes, k) for gallery in self._galleries)
        squared, rows = np.hstack([near, other]), np.hstack([self._rows[0][places], self._rows[1][others]])
        labelled = near[:, :1], rows[:, : min(self.labelled, 1)]
        if not other.size:
            return (squared, rows), labelled
        order = np.lexsort((rows, squared))[:, :k]
        return (np.take_along_axis(squared, order, 1), np.take_along_axis(rows, order, 1)), labelled

    def _table(self, squared: np.ndarray, rows: np.ndarray) -> pa.Table:
        positions, places = np.indices(rows.shape).reshape(2, -1)
        found = self._names.take(rows.ravel())
        names = (found[name].cast(pa.string()) for name in ("id", "subject"))
        columns = [positions, places + 1, *names, np.sqrt(squared.ravel())]
        return pa.table(columns, names=["query", "rank", "id", "subject", "distance"])
