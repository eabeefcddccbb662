"""From codes to their matches, and to a decision on each."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.search.gallery import Gallery


class Searcher:
    """An index's codes, with the `id` and `subject` of each. They are sorted by id, the order of ties."""

    def __init__(self, names: pa.Table, codes: np.ndarray) -> None:
        order = pc.sort_indices(names["id"]).to_numpy().astype(np.intp)
        self._names, self._gallery = names.take(order), Gallery(codes.take(order, axis=0))

    def matches(self, codes: np.ndarray, k: int) -> pa.Table:
        squared, rows = self._gallery.nearest(codes, k)
        positions, places = np.indices(rows.shape).reshape(2, -1)
        found = self._names.take(rows.ravel())
        columns = [positions, places + 1, found["id"], found["subject"], np.sqrt(squared.ravel())]
        return pa.table(columns, names=["query", "rank", "id", "subject", "distance"])

    def decide(
        self, codes: np.ndarray, face_like: np.ndarray, threshold: float | None, k: int
    ) -> list[dict[str, Any]]:
        """Each code's `decision`, `subject` and `matches`. The threshold is a squared distance."""
        found = self.matches(codes, k).select(["id", "subject", "distance"]).to_pylist()
        step, decisions = len(found) // max(len(codes), 1), []
        for place, plausible in enumerate(face_like):
            matches = found[place * step : (place + 1) * step]
            near = matches and threshold is not None and matches[0]["distance"] <= math.sqrt(threshold)
            subject = matches[0]["subject"] if near and plausible else None
            decision = "known" if subject is not None else "uncalibrated" if threshold is None else "unknown"
            decisions.append({"decision": decision, "subject": subject, "matches": matches})
        return decisions
