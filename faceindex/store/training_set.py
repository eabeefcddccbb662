"""Who and what a model was trained on, as fingerprints, so that an erased person's name is kept nowhere."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from faceindex.sources.entries import DIGEST


def fingerprints(table: pa.Table, column: str) -> np.ndarray:
    """A number for each row's `id` or `subject`; 0 for a null."""
    coded = pc.dictionary_encode(table[column].combine_chunks())
    # 53 bits, so that any JSON reader keeps them whole.
    numbers = [
        xxhash.xxh3_64_intdigest(f"{column}:{text}".encode()) >> 11 for text in coded.dictionary.to_pylist()
    ]
    return np.array([0, *numbers], np.int64)[coded.indices.fill_null(-1).to_numpy() + 1]


def training_set_of(catalog: pa.Table) -> pa.Table:
    """Equal for equal training sets, whatever the order of their rows."""
    columns = {name: fingerprints(catalog, name) for name in ("id", "subject")}
    return pa.table({**columns, DIGEST: catalog[DIGEST]}).sort_by("id")


def in_training_set(training_set: pa.Table, catalog: pa.Table, column: str) -> np.ndarray:
    """Whether each row's `id`, `subject` or digest is in the training set."""
    values = catalog[DIGEST].to_numpy() if column == DIGEST else fingerprints(catalog, column)
    return pc.is_in(values, training_set[column]).to_numpy(zero_copy_only=False) & (values != 0)
