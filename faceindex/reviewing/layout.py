"""Which face each row is. Decisions change none of it, so the generations between two builds share one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.schema import DIGEST, ID_KEY, SOURCE_KEY
from faceindex.store.keys import mixed

ABSENT = -1  # As a row number.
LAYOUT_COLUMNS = ["_location", "_row", ID_KEY, SOURCE_KEY, DIGEST]


@dataclass(frozen=True)
class Layout:
    _table: pa.Table

    def rows_with_keys(self, id_keys: np.ndarray) -> np.ndarray:
        """Return the row that has each id's key, or ABSENT."""
        if not len(self._table):
            return np.full(len(id_keys), ABSENT)
        own_keys = self._table[ID_KEY].to_numpy()
        positions = np.searchsorted(own_keys, id_keys, sorter=self._by_id_key)
        rows = self._by_id_key[positions.clip(max=len(own_keys) - 1)]
        return np.where(own_keys[rows] == id_keys, rows, ABSENT)

    @cached_property
    def _by_id_key(self) -> np.ndarray:
        return np.argsort(self._table[ID_KEY].to_numpy())

    @cached_property
    def face_keys(self) -> np.ndarray:
        return face_keys(self._table)

    @cached_property
    def photos(self) -> np.ndarray:
        """A number for each row, which the faces of one photo share."""
        locations = pc.dictionary_encode(self._table["_location"].combine_chunks()).indices.to_numpy()
        rows_in_file = self._table["_row"].fill_null(0).to_numpy()
        photo_keys = mixed(self._table[SOURCE_KEY].to_numpy(), locations, rows_in_file)
        return pa.array(photo_keys).dictionary_encode().indices.to_numpy()


def face_keys(catalog: pa.Table) -> np.ndarray:
    """Return a key for each row's id and pixels together. Nothing can be learnt from it without the index."""
    return mixed(catalog[ID_KEY].to_numpy(), catalog[DIGEST].to_numpy())
