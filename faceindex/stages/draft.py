"""The next state of an index, while the stages work on it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.execution.runner import Runner, task
from faceindex.store.catalog import read_catalog
from faceindex.store.checkpoints import checkpoint_name, read_checkpoint, write_checkpoint
from faceindex.store.faces import filter_segment
from faceindex.store.objects import REJECTS, WORK, Staging
from faceindex.store.snapshot import Segment, Snapshot
from faceindex.store.tables import write_table


def _remake(staging: Staging, checkpoint: str, make: Callable[..., Segment], *arguments: Any) -> Segment:
    segment = make(staging, *arguments)
    made = [name for name in segment.objects() if name not in arguments[0].objects()]
    write_checkpoint(staging, checkpoint, asdict(segment), made)
    return segment


@dataclass
class Draft:
    runner: Runner
    staging: Staging
    snapshot: Snapshot
    changes: dict[str, Any] = field(default_factory=dict)  # For the summary.
    _catalogs: dict[tuple[str, ...], pa.Table] = field(default_factory=dict)

    def change(self, **values: Any) -> None:
        self.snapshot = replace(self.snapshot, **values)

    @property
    def catalog(self) -> pa.Table:
        key = tuple(segment.catalog for segment in self.snapshot.segments)
        if key not in self._catalogs:
            self._catalogs = {key: read_catalog(self.staging.store, self.snapshot)}
        return self._catalogs[key]

    def resume(self, checkpoints: Sequence[str]) -> dict[str, Any]:
        """The results that an interrupted run left for these checkpoints."""
        found = sorted(set(checkpoints) & set(self.staging.store.sizes(WORK))) if checkpoints else []
        results = self.runner.compute(
            [task(read_checkpoint, self.staging.store, name) for name in found], "Resuming"
        )
        return {name: result for name, result in zip(found, results, strict=True) if result is not None}

    def remake(
        self, label: str, make: Callable[..., Segment], work: dict[int, tuple[Any, ...]], key: Any
    ) -> None:
        """Replace segment i by `make(staging, segment, *work[i])`. `key` is what else decides it."""
        segments = list(self.snapshot.segments)
        checkpoints = {i: checkpoint_name(self.staging, label, segments[i], key) for i in work}
        done = {name: Segment(**result) for name, result in self.resume(list(checkpoints.values())).items()}
        todo = {
            name: task(_remake, self.staging, name, make, segments[i], *work[i], named=make)
            for i, name in checkpoints.items()
            if name not in done
        }
        done |= dict(zip(todo, self.runner.compute(list(todo.values()), label), strict=True))
        self.change(segments=tuple(done[checkpoints[i]] if i in work else s for i, s in enumerate(segments)))

    def drop(self, doomed: np.ndarray) -> None:
        """Take these rows of the catalog out, rewriting the segments that hold some."""
        segments = self.snapshot.segments
        masks = np.split(~doomed, np.cumsum([segment.rows for segment in segments])[:-1])
        kept = [(segment, keep) for segment, keep in zip(segments, masks, strict=False) if keep.any()]
        self.change(segments=tuple(segment for segment, _ in kept))
        work = {i: (keep,) for i, (_, keep) in enumerate(kept) if not keep.all()}
        self.remake("Rewriting", filter_segment, work, np.packbits(doomed).tobytes())

    def set_rejects(self, url: str, rejects: pa.Table) -> None:
        source = self.snapshot.sources[url]
        name = (
            write_table(self.staging, REJECTS, rejects.combine_chunks(), source.rejects)
            if len(rejects)
            else None
        )
        self.change(
            sources=self.snapshot.sources | {url: replace(source, rejected=len(rejects), rejects=name)}
        )

    def count_subjects(self) -> None:
        self.change(subjects=pc.count_distinct(self.catalog["subject"]).as_py())
