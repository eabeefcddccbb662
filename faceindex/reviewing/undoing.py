"""Taking a decision back. That is refused if anything which it changed has changed again."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.editing.label.plan import Labelling, Renames, refuse_erased
from faceindex.execution.tables import ROW_NUMBER
from faceindex.reviewing.faces import DECIDED_COLUMNS, Faces
from faceindex.reviewing.layout import ABSENT
from faceindex.reviewing.seen import stale
from faceindex.schema import DIGEST, ID_KEY, PHOTO_SUBJECT, REFUSED, SUBJECT_KEY
from faceindex.store.catalog import as_shown

_NAMES = {"subject", PHOTO_SUBJECT}  # These are only ever stored together.


@dataclass(frozen=True)
class Undo:
    """The rows that one decision changed, and the sources' renames, before and after it."""

    before: pa.Table
    after: pa.Table
    renames_before: dict[str, Renames]
    renames_after: dict[str, Renames]
    # The short keys of the names that the rows had or refused, and that someone still had afterwards.
    lasting_names: np.ndarray

    @classmethod
    def of(cls, labellings: list[Labelling], before: Faces, after: Faces) -> Undo:
        rows = np.unique(np.concatenate([each.labels[ROW_NUMBER].to_numpy() for each in labellings]))
        former = before.take(rows)
        changed_sources = [
            url
            for url, source in before.snapshot.sources.items()
            if source.renames != after.snapshot.sources[url].renames
        ]
        former_names = np.union1d(before.name_keys[rows], pc.list_flatten(former[REFUSED]).to_numpy())
        return cls(
            before=former,
            after=after.take(rows),
            renames_before={url: before.snapshot.sources[url].renames for url in changed_sources},
            renames_after={url: after.snapshot.sources[url].renames for url in changed_sources},
            lasting_names=former_names[np.isin(former_names, after.name_keys) & (former_names != 0)],
        )

    def plan(self, faces: Faces) -> list[Labelling]:
        rows = faces.layout.rows_with_keys(self.after[ID_KEY].to_numpy())
        compared = [DIGEST, *DECIDED_COLUMNS]
        if (rows == ABSENT).any() or faces.take(rows).select(compared) != self.after.select(compared):
            raise stale("some of these faces")
        sources = faces.snapshot.sources
        if any(url not in sources or sources[url].renames != own for url, own in self.renames_after.items()):
            raise stale("the names")
        if not np.isin(self.lasting_names, faces.name_keys).all():  # It would bring an old name back.
            raise stale("the name that these faces had")
        refuse_erased(pc.unique(as_shown(self.before)["subject"]), faces.snapshot)

        changed = {name for name in DECIDED_COLUMNS if self.before[name] != self.after[name]}
        if changed & _NAMES:
            changed |= _NAMES
        labels = self.before.select(sorted(changed)).append_column(ROW_NUMBER, pa.array(rows, pa.int32()))
        relabelled = self.before[SUBJECT_KEY].to_numpy() != self.after[SUBJECT_KEY].to_numpy()
        return [Labelling(labels, int(relabelled.sum()), self.renames_before)]
