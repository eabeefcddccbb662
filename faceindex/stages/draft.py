"""The next state of an index, while the stages work on it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.execution.runner import Runner, task
from faceindex.settings import Alignment
from faceindex.sources.names import canonical_names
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
    labelled_read: int = 0  # Labelled rows that this job has added or replaced.
    must_commit: bool = False  # Even if nothing has changed.
    _catalogs: dict[tuple[str, ...], pa.Table] = field(default_factory=dict)

    def change(self, **values: Any) -> None:
        self.snapshot = replace(self.snapshot, **values)

    @property
    def catalog(self) -> pa.Table:
        key = tuple(segment.catalog for segment in self.snapshot.segments)
        if key not in self._catalogs:
            self._catalogs = {key: read_catalog(self.staging.store, self.snapshot)}
        return self._catalogs[key]

    @property
    def homes(self) -> np.ndarray:
        """Each row's source."""
        return self.for_rows(np.array([segment.source for segment in self.snapshot.segments], object))

    def for_rows(self, values: np.ndarray) -> np.ndarray:
        """A value for each segment, repeated for its rows."""
        return np.repeat(values, [segment.rows for segment in self.snapshot.segments])

    def by_segment(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([segment.rows for segment in self.snapshot.segments], dtype=int))[
            :-1
        ]

    def alignment_of(self, url: str) -> Alignment:
        """The index's, or detection where that source was added with it."""
        alignment = self.snapshot.alignment
        return replace(alignment, detect=alignment.detect or self.snapshot.sources[url].detect)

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
        masks = zip(self.snapshot.segments, self.by_segment(~doomed), strict=True)
        kept = [(segment, keep) for segment, keep in masks if keep.any()]
        self.change(segments=tuple(segment for segment, _ in kept))
        work = {i: (keep,) for i, (_, keep) in enumerate(kept) if not keep.all()}
        self.remake("Rewriting", filter_segment, work, np.packbits(doomed).tobytes())

    def forget_emptied(self, before: Snapshot, keep: str | None = None) -> None:
        """Drop the sources that have lost their last row, or hold nothing: an address can name a person."""
        live, former = ({segment.source for segment in each.segments} for each in (self.snapshot, before))
        sources = self.snapshot.sources.items()
        self.change(
            sources={u: s for u, s in sources if u in live or u == keep or (s.rejects and u not in former)}
        )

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

    @property
    def subjects(self) -> int:
        return pc.count_distinct(canonical_names(self.catalog["subject"])).as_py()
