"""What every write does last, so that the next costs no more: count subjects, merge segments, index keys."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from faceindex.execution.graphs import runs, task
from faceindex.execution.runner import Runner
from faceindex.execution.tables import Tables, join
from faceindex.sources.entries import SUBJECT_KEY
from faceindex.stages.draft import Draft, segment_rows
from faceindex.stages.lookup import FEW_ROWS, FINDABLE, Catalog, marks_in, run_spans
from faceindex.store.faces import rewrite
from faceindex.store.runs import RUN_ROWS, index_segments
from faceindex.store.snapshot import Snapshot

_LEAST_MERGED = 4
_LOOSE_ROWS = 16_384  # So many cost less to read than to look up.


def _distinct(*tables: pa.Table | None) -> int:
    keys = [table[SUBJECT_KEY].to_numpy() for table in tables if table is not None]
    return int(np.count_nonzero(np.unique(np.concatenate(keys)))) if keys else 0


def _gained(new: pa.Table | None, old: pa.Table | None, same: pa.Table | None) -> int:
    return _distinct(new, same) - _distinct(old, same)


def _count(table: pa.Table | None, key: str) -> int:
    return int(np.count_nonzero(np.unique(table[key]))) if table else 0


def count_subjects(runner: Runner, keys: Tables, key: str = SUBJECT_KEY) -> int:
    return sum(runner.compute(join(_count, key, [keys], key)))


def recount(draft: Draft, before: Snapshot) -> None:
    """From the segments that have come and gone, and those that share a subject with just one of the two."""
    now, then = draft.catalog, Catalog(draft.runner, draft.store, before)
    ours, theirs = (
        {s.catalog: i for i, s in enumerate(c.snapshot.segments) if s.labelled} for c in (now, then)
    )
    new = now.tables([SUBJECT_KEY], [i for name, i in ours.items() if name not in theirs])
    old = then.tables([SUBJECT_KEY], [i for name, i in theirs.items() if name not in ours])
    if not len(new + old):
        return
    same = {i for name, i in ours.items() if name in theirs}
    if same and len(new + old) <= FEW_ROWS:
        same &= set(now.holding(task(np.setxor1d, *(marks_in(side, [SUBJECT_KEY]) for side in (new, old)))))
    tasks = join(_gained, SUBJECT_KEY, [new, old, now.tables([SUBJECT_KEY], sorted(same))])
    draft.change(subjects=before.subjects + int(sum(draft.runner.compute(tasks))))


def to_merge(sizes: dict[int, int], full: int) -> list[list[int]]:
    """The smallest segments, up to the last that is no larger than all before it together.

    A row's segment so doubles at each merge, and few are ever small.
    """
    small, total, end = sorted((i for i in sizes if 2 * sizes[i] < full), key=sizes.__getitem__), 0, 0
    for count, i in enumerate(small, 1):
        end, total = count if sizes[i] <= total else end, total + sizes[i]
    chosen = sorted(small[:end]) if end >= _LEAST_MERGED else []
    return [chosen[span] for span in runs([sizes[i] for i in chosen], full) if chosen[span][1:]]


def merge(draft: Draft) -> None:
    snapshot, alike = draft.snapshot, defaultdict[tuple[object, ...], dict[int, int]](dict)
    for i, s in enumerate(snapshot.segments):
        alike[s.trained, s.columns, s.images.dtype, not s.descriptors, not s.codes][i] = s.rows
    full = segment_rows(snapshot.alignment, snapshot.vector_length)
    groups = [group for sizes in alike.values() for group in to_merge(sizes, full)]
    parts = [[snapshot.segments[i] for i in group] for group in groups]
    tasks = (task(rewrite, draft.staging, part) for part in parts)
    merged = draft.runner.each(tasks, "Merging", [sum(segment.rows for segment in part) for part in parts])
    firsts, gone = {g[0]: s for g, s in zip(groups, merged, strict=True)}, {i for g in groups for i in g[1:]}
    draft.change(segments=tuple(firsts.get(i, s) for i, s in enumerate(snapshot.segments) if i not in gone))


def index_keys(draft: Draft) -> None:
    """Put the segments that no run covers into runs, along with runs that are no larger."""
    segments, sizes = list(draft.snapshot.segments), Counter[object]()
    for segment in segments:
        sizes[segment.run] += segment.rows
    if (total := sizes.pop(None, 0)) <= _LOOSE_ROWS:
        return
    taken: set[object] = {None}
    for run, rows in reversed(sizes.most_common()):
        if rows <= min(total, RUN_ROWS // 2):
            total += rows
            taken.add(run)
    loose = [i for i, segment in enumerate(segments) if segment.run in taken]
    groups = [loose[span] for span in run_spans([segments[i] for i in loose])]
    parts = [[segments[i] for i in group] for group in groups]
    tasks = (task(index_segments, draft.staging, part, FINDABLE) for part in parts)
    made = draft.runner.each(tasks, "Indexing", [sum(segment.rows for segment in part) for part in parts])
    for group, run in zip(groups, made, strict=True):
        for slot, i in enumerate(group):
            segments[i] = replace(segments[i], run=run, slot=slot)
    draft.change(segments=tuple(segments))
