"""Take people or images out of an index, for good."""

import numpy as np
import pyarrow as pa

from faceindex.errors import InputError
from faceindex.pipeline.draft import Draft
from faceindex.settings import Erasing
from faceindex.sources.entries import DIGEST
from faceindex.storage.roster import fingerprints, listed
from faceindex.storage.tables import read_table


def erase(draft: Draft, erasing: Erasing) -> None:
    manifest, store, catalog = draft.manifest, draft.stage.store, draft.catalog
    asked = {
        column: pa.table({column: pa.array(names, pa.string())}) for column, names in vars(erasing).items()
    }
    marks = {column: fingerprints(table, column) for column, table in asked.items()}

    def doomed(table: pa.Table) -> np.ndarray:
        return np.any([np.isin(fingerprints(table, column), marks[column]) for column in marks], axis=0)

    rejects = {
        url: read_table(store, source.rejects) for url, source in manifest.sources.items() if source.rejects
    }
    roster = manifest.fit and read_table(store, manifest.fit.roster)
    for column, names in vars(erasing).items():
        known = [
            np.array(manifest.erased, np.int64),
            *(fingerprints(table, column) for table in (catalog, *rejects.values())),
        ]
        known += [roster[column].to_numpy()] if roster else []
        if not (found := np.isin(marks[column], np.concatenate(known))).all():
            raise InputError(f"the index has no {column} {names[found.argmin()]!r}")

    rows = doomed(catalog)
    trained = bool(roster) and (
        any(listed(roster, table, column).any() for column, table in asked.items())
        or listed(roster, catalog.filter(rows), DIGEST).any()
    )
    draft.drop(rows)
    for url, table in rejects.items():
        draft.set_rejects(url, table.filter(~doomed(table)))
    # A source's address can name the person too.
    live = {segment.source for segment in draft.manifest.segments}
    draft.change(sources={url: s for url, s in draft.manifest.sources.items() if url in live or s.rejects})
    draft.change(erased=tuple(sorted({*manifest.erased, *np.concatenate(list(marks.values())).tolist()})))
    draft.changes |= {"removed": int(rows.sum()), "trained_on": bool(trained)}
