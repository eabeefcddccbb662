"""The next state of an index, while the stages work on it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from faceindex.execution.graphs import task
from faceindex.execution.rows import block_rows
from faceindex.execution.runner import Runner
from faceindex.results import Changes
from faceindex.settings.groups import Alignment
from faceindex.store.arrays import Array
from faceindex.store.commits.checkpoints import checkpoint_name, read_checkpoint, write_checkpoint
from faceindex.store.faces import by_segment, rewrite
from faceindex.store.objects import WORK, Staging, Store, digest
from faceindex.store.snapshot import Segment, Snapshot, SourceRecord
from faceindex.workspace.catalog import Catalog


def segment_rows(alignment: Alignment, vector_length: int | None) -> int:
    """Return the number of rows in a full segment."""
    row_bytes = 8 * vector_length if vector_length else int(np.prod(alignment.shape()))
    return block_rows(row_bytes)


@dataclass
class Draft:
    """The snapshot that a command will commit, and what its stages need in order to change it."""

    runner: Runner
    staging: Staging
    reading: Staging  # For the rows that this job reads, which outlast other writers' commits.
    snapshot: Snapshot
    changes: Changes = field(default_factory=Changes)  # For the summary.
    labelled_read: int = 0  # Labelled rows that this job has added or replaced.
    must_commit: bool = False  # Even if nothing has changed.
    defers_upkeep: bool = False  # Whether thresholds, merging and key files are left to the next write.
    has_counted_subjects: bool = False  # Whether the stages have kept the snapshot's number true.
    spared_jobs: set[str] | None = None  # After `remove`: the only unfinished jobs that keep their objects.

    @property
    def store(self) -> Store:
        return self.staging.store

    @property
    def catalog(self) -> Catalog:
        """The catalog as it is now. It does not follow later changes."""
        return Catalog(self.runner, self.store, self.snapshot)

    def alignment_of(self, url: str) -> Alignment:
        """Return the index's alignment, with detection on if that source was added with it."""
        alignment = self.snapshot.alignment
        detect = alignment.detect or self.snapshot.sources[url].detect
        return replace(alignment, detect=detect)

    # Changing the snapshot alone

    def change(self, **values: Any) -> None:
        """Set fields of the snapshot."""
        self.snapshot = replace(self.snapshot, **values)

    def change_segments(self, **values: Any) -> None:
        """Set fields of every segment."""
        self.change(segments=tuple(replace(segment, **values) for segment in self.snapshot.segments))

    def change_source(self, url: str, **values: Any) -> None:
        """Set fields of one source's record."""
        record = replace(self.snapshot.sources[url], **values)
        self.change(sources=self.snapshot.sources | {url: record})

    def forget_emptied(self, before: Snapshot, keep: str | None = None) -> None:
        """Drop the sources that have lost their last row, or hold nothing: an address can name a person."""
        rows_now = self.snapshot.rows_by_source()
        rows_before = before.rows_by_source()

        def stays(url: str, source: SourceRecord) -> bool:
            if url == keep or rows_now[source.key]:
                return True
            if rows_before[source.key]:
                return False
            return bool(source.rejects or source.faceless)

        sources = self.snapshot.sources
        self.change(sources={url: source for url, source in sources.items() if stays(url, source)})

    def forget_key_files(self, key_files: Collection[Array | None]) -> None:
        """Stop using these key files. The end of the write indexes their segments afresh."""
        segments = tuple(
            replace(segment, key_file=None, slot=0) if segment.key_file in key_files else segment
            for segment in self.snapshot.segments
        )
        self.change(segments=segments)

    # Rewriting segments on the workers

    def resume(
        self, checkpoints: Sequence[str], read: Callable[..., Any], *arguments: object
    ) -> dict[str, Any]:
        """Return what an interrupted job left on these checkpoints, as `read(store, name, *arguments)`."""
        present = sorted(self.store.names(WORK).intersection(checkpoints)) if checkpoints else []
        tasks = (task(read, self.store, checkpoint, *arguments) for checkpoint in present)
        results = self.runner.stream(tasks, "Resuming", [1 for _ in present], "steps")
        return {name: result for name, result in zip(present, results, strict=True) if result is not None}

    def remake(
        self,
        label: str,
        make: Callable[..., Segment],
        work: Mapping[int, tuple[object, ...]],
        key: object,
        lasting: bool = False,
    ) -> None:
        """Replace each segment whose number is in `work` by `make(staging, segment, *work[number])`.

        Each result gets a checkpoint, named from the label, the segment and `key`, so `key` must stand for
        all else that decides the result. `lasting` work on the rows that this job has read is kept with them.
        """
        segments = list(self.snapshot.segments)
        self.runner.expect(sum(segments[number].rows for number in work))
        stagings = {number: self._staging_for(segments[number], lasting) for number in work}
        checkpoints = {
            number: checkpoint_name(stagings[number], label, segments[number], key) for number in work
        }

        resumed = self.resume(list(checkpoints.values()), read_checkpoint, Segment)
        to_make = []
        for number, checkpoint in checkpoints.items():
            if checkpoint in resumed:
                segments[number] = resumed[checkpoint]
            else:
                to_make.append(number)

        tasks = (
            task(_make_segment, stagings[i], checkpoints[i], make, segments[i], *work[i], named=make)
            for i in to_make
        )
        made = list(self.runner.stream(tasks, label, [segments[number].rows for number in to_make]))
        for number, segment in zip(to_make, made, strict=True):
            segments[number] = segment
        self.change(segments=tuple(segments))

    def _staging_for(self, segment: Segment, lasting: bool) -> Staging:
        return self.reading if lasting and self.reading.owns(segment.catalog) else self.staging

    def drop(self, row_numbers: np.ndarray) -> None:
        """Take these sorted rows out. A segment that keeps some of its rows is rewritten."""
        dropped_by_segment = by_segment(self.snapshot.segments, row_numbers)
        remaining: list[Segment] = []
        work = {}
        for number, segment in enumerate(self.snapshot.segments):
            dropped = dropped_by_segment.get(number, ())
            if len(dropped) >= segment.rows:
                continue
            if len(dropped):
                work[len(remaining)] = (dropped,)
            remaining.append(segment)
        self.change(segments=tuple(remaining))
        self.remake("Rewriting", _without_rows, work, digest(row_numbers.tobytes()))


def _make_segment(
    staging: Staging, checkpoint: str, make: Callable[..., Segment], old: Segment, *arguments: object
) -> Segment:
    new = make(staging, old, *arguments)
    written = sorted(set(new.objects()) - set(old.objects()))
    write_checkpoint(staging, checkpoint, new, written)
    return new


def _without_rows(staging: Staging, segment: Segment, dropped: np.ndarray) -> Segment:
    is_kept = np.ones(segment.rows, bool)
    is_kept[dropped] = False
    rewritten = rewrite(staging, [segment], is_kept)
    # The key file may now name a segment that no longer has the key. That costs a reader one catalog.
    return replace(rewritten, key_file=segment.key_file, slot=segment.slot)
