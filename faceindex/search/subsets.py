"""Some rows of an index's codes, which are searched by themselves, and follow its changes at little cost."""

from typing import NamedTuple

import numpy as np

from faceindex.search.gallery import Found, Gallery

GONE = -1  # As a row number.
_MOST_DRIFT = 1 / 16  # The share of the rows that may come and go before all are laid out again.
_SPARE = 16  # Rows that are found beyond those asked for, in case some have left.
_DEEPENING = 8  # How many times as many are found next, if those were too few.


class Subset(NamedTuple):
    """Most rows are in `main`, which later generations share. Those that joined since are in `extra`."""

    main: Gallery
    main_rows: np.ndarray  # Sorted, but for those that are GONE.
    extra: Gallery
    extra_rows: np.ndarray
    size: int

    @classmethod
    def of(cls, codes: np.ndarray, is_member: np.ndarray) -> Subset:
        rows = np.flatnonzero(is_member)
        is_whole = len(rows) == len(codes)
        main = Gallery(codes if is_whole else codes[rows])
        return cls(main, rows, Gallery(codes[:0]), rows[:0], len(rows))

    def updated(self, codes: np.ndarray, is_member: np.ndarray, moves: np.ndarray) -> Subset:
        """Return the subset of later codes. `moves` has each earlier row's new number, in the same order."""
        # As an index, GONE picks the value that is appended.
        main_rows = np.append(moves, GONE)[self.main_rows]
        stays = np.append(is_member, False)[main_rows]
        main_rows[~stays] = GONE
        is_extra = is_member.copy()
        is_extra[main_rows[stays]] = False
        extra_rows = np.flatnonzero(is_extra)
        staying = int(np.count_nonzero(stays))
        gone = len(main_rows) - staying
        if len(extra_rows) + gone > _MOST_DRIFT * len(codes):
            return self.of(codes, is_member)
        return Subset(self.main, main_rows, Gallery(codes[extra_rows]), extra_rows, staying + len(extra_rows))

    def nearest(self, probes: np.ndarray, k: int) -> Found:
        staying = self.size - len(self.extra)
        gone = len(self.main) - staying
        spare = min(gone, _SPARE) if k else 0
        in_main = self._nearest_in_main(probes, min(k, staying), spare)
        in_extra = self.extra.nearest(probes, k)
        return merge(in_main, Found(in_extra.squared, self.extra_rows[in_extra.rows]), k)

    def _nearest_in_main(self, probes: np.ndarray, k: int, spare: int) -> Found:
        found = self.main.nearest(probes, k + spare)
        rows = self.main_rows[found.rows]
        if not spare:
            return Found(found.squared, rows)
        first_staying = np.argsort(rows == GONE, axis=1, kind="stable")[:, :k]
        nearest = _at_columns(Found(found.squared, rows), first_staying)
        is_short = (nearest.rows == GONE).any(axis=1)
        if is_short.any():
            deeper = self._nearest_in_main(probes[is_short], k, _DEEPENING * spare)
            nearest.squared[is_short], nearest.rows[is_short] = deeper
        return nearest


def merge(one: Found, other: Found, k: int) -> Found:
    """Return each probe's k nearest rows of both."""
    both = Found(np.hstack([one.squared, other.squared]), np.hstack([one.rows, other.rows]))
    if not other.rows.size:
        return Found(both.squared[:, :k], both.rows[:, :k])
    return _at_columns(both, np.lexsort((both.rows, both.squared))[:, :k])


def _at_columns(found: Found, columns: np.ndarray) -> Found:
    return Found(*(np.take_along_axis(values, columns, axis=1) for values in found))
