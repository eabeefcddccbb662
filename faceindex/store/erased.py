"""The marks that `remove` leaves: numbers by which a person or a photo is known again, and no more."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.sources.entries import CONTENT, DIGEST
from faceindex.sources.names import canonical_names
from faceindex.store.training_set import fingerprints


def name_marks(names: pa.Array | pa.ChunkedArray, column: str) -> np.ndarray:
    """(n, 2) for subjects or ids: of the one spelling, and of the name as written, which 0.1.0 marked."""
    spelt = canonical_names(names) if column == "subject" else pc.utf8_normalize(names, "NFC")
    one, other = (pa.table({column: form}) for form in (spelt, names))
    marks = fingerprints(one, column)
    return np.column_stack([marks, marks if one == other else fingerprints(other, column)])


def content_marks(catalog: pa.Table) -> np.ndarray:
    """(n, 1 or 2): of the aligned pixels, and of the file's bytes, which no new alignment changes."""
    digests = [
        catalog[name].fill_null(0).to_numpy() for name in (DIGEST, CONTENT) if name in catalog.column_names
    ]
    return (np.column_stack(digests) >> np.uint64(11)).astype(np.int64)


def is_marked(marks: np.ndarray, erased: np.ndarray | tuple[int, ...]) -> np.ndarray:
    """For each row. 0 stands for a null."""
    return (np.isin(marks, erased) & (marks != 0)).any(axis=1)
