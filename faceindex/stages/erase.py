"""Take people or images out of an index, for good."""

import numpy as np
import pyarrow as pa

from faceindex.errors import InputError
from faceindex.settings import Erasing
from faceindex.sources.entries import DIGEST
from faceindex.stages.draft import Draft
from faceindex.store.tables import read_table
from faceindex.store.training_set import fingerprints, in_training_set


def erase(draft: Draft, erasing: Erasing) -> None:
    snapshot, store, catalog = draft.snapshot, draft.staging.store, draft.catalog
    asked = {
        column: pa.table({column: pa.array(names, pa.string())}) for column, names in vars(erasing).items()
    }
    marks = {column: fingerprints(table, column) for column, table in asked.items()}

    def doomed(table: pa.Table) -> np.ndarray:
        return np.any([np.isin(fingerprints(table, column), marks[column]) for column in marks], axis=0)

    rejects = {
        url: read_table(store, source.rejects) for url, source in snapshot.sources.items() if source.rejects
    }
    training_set = snapshot.fit and read_table(store, snapshot.fit.training_set)
    for column, names in vars(erasing).items():
        known = [
            np.array(snapshot.erased, np.int64),
            *(fingerprints(table, column) for table in (catalog, *rejects.values())),
        ]
        known += [training_set[column].to_numpy()] if training_set else []
        if not (found := np.isin(marks[column], np.concatenate(known))).all():
            raise InputError(f"the index has no {column} {names[found.argmin()]!r}")

    rows = doomed(catalog)
    trained = bool(training_set) and (
        any(in_training_set(training_set, table, column).any() for column, table in asked.items())
        or in_training_set(training_set, catalog.filter(rows), DIGEST).any()
    )
    draft.drop(rows)
    for url, table in rejects.items():
        draft.set_rejects(url, table.filter(~doomed(table)))
    # A source's address can name the person too.
    live = {segment.source for segment in draft.snapshot.segments}
    draft.change(sources={url: s for url, s in draft.snapshot.sources.items() if url in live or s.rejects})
    draft.change(erased=tuple(sorted({*snapshot.erased, *np.concatenate(list(marks.values())).tolist()})))
    draft.changes |= {"removed": int(rows.sum()), "trained_on": bool(trained)}
