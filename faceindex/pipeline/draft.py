"""The next state of an index, while the stages work on it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.pipeline.runner import Runner, task
from faceindex.storage.manifest import Manifest, Segment
from faceindex.storage.objects import REJECTS, WORK, Stage
from faceindex.storage.segments import filter_segment
from faceindex.storage.tables import read_catalog, write_table
from faceindex.storage.transaction import receipt_name, redeem, write_receipt


def _remake(stage: Stage, receipt: str, make: Callable[..., Segment], *arguments: Any) -> Segment:
    segment = make(stage, *arguments)
    made = [name for name in segment.objects() if name not in arguments[0].objects()]
    write_receipt(stage, receipt, asdict(segment), made)
    return segment


@dataclass
class Draft:
    runner: Runner
    stage: Stage
    manifest: Manifest
    changes: dict[str, Any] = field(default_factory=dict)  # For the summary.
    _catalogs: dict[tuple[str, ...], pa.Table] = field(default_factory=dict)

    def change(self, **values: Any) -> None:
        self.manifest = replace(self.manifest, **values)

    @property
    def catalog(self) -> pa.Table:
        key = tuple(segment.catalog for segment in self.manifest.segments)
        if key not in self._catalogs:
            self._catalogs = {key: read_catalog(self.stage.store, self.manifest)}
        return self._catalogs[key]

    def redeem(self, receipts: Sequence[str]) -> dict[str, Any]:
        """The results that an interrupted run left for these receipts."""
        found = sorted(set(receipts) & set(self.stage.store.sizes(WORK))) if receipts else []
        results = self.runner.compute([task(redeem, self.stage.store, name) for name in found], "Resuming")
        return {name: result for name, result in zip(found, results, strict=True) if result is not None}

    def remake(
        self, label: str, make: Callable[..., Segment], work: dict[int, tuple[Any, ...]], key: Any
    ) -> None:
        """Replace segment i by `make(stage, segment, *work[i])`. `key` names what else decides the result."""
        segments = list(self.manifest.segments)
        receipts = {i: receipt_name(self.stage, label, segments[i], key) for i in work}
        done = {name: Segment(**result) for name, result in self.redeem(list(receipts.values())).items()}
        todo = {
            name: task(_remake, self.stage, name, make, segments[i], *work[i], named=make)
            for i, name in receipts.items()
            if name not in done
        }
        done |= dict(zip(todo, self.runner.compute(list(todo.values()), label), strict=True))
        self.change(segments=tuple(done[receipts[i]] if i in work else s for i, s in enumerate(segments)))

    def drop(self, doomed: np.ndarray) -> None:
        """Take these rows of the catalog out, rewriting the segments that hold some."""
        segments = self.manifest.segments
        masks = np.split(~doomed, np.cumsum([segment.rows for segment in segments])[:-1])
        kept = [(segment, keep) for segment, keep in zip(segments, masks, strict=False) if keep.any()]
        self.change(segments=tuple(segment for segment, _ in kept))
        work = {i: (keep,) for i, (_, keep) in enumerate(kept) if not keep.all()}
        self.remake("Rewriting", filter_segment, work, np.packbits(doomed).tobytes())

    def set_rejects(self, url: str, rejects: pa.Table) -> None:
        source = self.manifest.sources[url]
        name = (
            write_table(self.stage, REJECTS, rejects.combine_chunks(), source.rejects)
            if len(rejects)
            else None
        )
        self.change(
            sources=self.manifest.sources | {url: replace(source, rejected=len(rejects), rejects=name)}
        )

    def count_subjects(self) -> None:
        self.change(subjects=pc.count_distinct(self.catalog["subject"]).as_py())
