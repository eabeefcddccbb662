"""Going on from the last grouping: only the faces that have come since are searched.

The index keeps a number for each face's group, by segment. It holds nothing else of any face, and a segment
that has been rewritten since counts as new.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.exact import exact_neighbours
from faceindex.curation.graph.neighbours import Search
from faceindex.curation.grouping.along_edges import link_along
from faceindex.curation.grouping.faces import Faces, Linked
from faceindex.curation.grouping.linkage import LEFT_OUT, NEIGHBOURS
from faceindex.execution.graphs import shared, task
from faceindex.store.commits.scratch import read_numbers, write_numbers
from faceindex.store.objects import Staging, Store
from faceindex.store.snapshot import Snapshot
from faceindex.version import installed_version

_FOLDER = "groups"
_NAME = f"{_FOLDER}/last.npz"
_UNSEEN = -2  # As the group of a face that the last grouping did not have.
_MOST_DRIFT = 0.2  # When so many of the faces have come since all were searched, they all are again.
_MOST_NEW_FACES = 50_000  # An exact search for more takes longer than to group all the faces in cells.


class Last(NamedTuple):
    groups: np.ndarray  # For each row of the index as it is now: a number, LEFT_OUT or _UNSEEN.
    search: Search
    recall: float
    drift: int  # As `Linked.drift`.
    has_lost_segments: bool  # If so it must be replaced, since it may have the groups of erased faces.


def remember(store: Store, snapshot: Snapshot, faces: Faces, linked: Linked) -> None:
    """Keep a grouping for the next, if the index can be written."""
    groups = np.full(snapshot.images, _UNSEEN, np.int32)
    groups[faces.rows] = linked.leaders[faces.rows]
    write_numbers(
        Staging(store, snapshot.generation),
        _NAME,
        basis=np.array(_basis(snapshot)),
        segments=np.array([segment.images.name for segment in snapshot.segments]),
        starts=np.array(snapshot.starts[:-1]),
        groups=groups,
        search=np.array(linked.search),
        recall=np.array(linked.recall),
        drift=np.array(linked.drift),
    )


def forget(store: Store) -> None:
    """Delete any kept grouping, if the index can be written. It may have the groups of erased faces."""
    with contextlib.suppress(OSError):
        if _NAME in store.names(_FOLDER):
            store.delete(_NAME)


def last_grouping(store: Store, snapshot: Snapshot) -> Last | None:
    """Return the grouping that the index keeps, if it was of today's codes."""
    kept = read_numbers(store, _NAME)
    if not kept or kept["basis"].item() != _basis(snapshot):
        return None
    earlier_start = dict(zip(kept["segments"].tolist(), kept["starts"].tolist(), strict=True))
    groups = np.full(snapshot.images, _UNSEEN, np.int32)
    for segment, start in zip(snapshot.segments, snapshot.starts, strict=False):
        earlier = earlier_start.pop(segment.images.name, None)
        if earlier is not None:
            groups[start : start + segment.rows] = kept["groups"][earlier : earlier + segment.rows]
    search, recall, drift = (kept[key].item() for key in ("search", "recall", "drift"))
    return Last(groups, search, recall, drift, has_lost_segments=bool(earlier_start))


def link_from_last(faces: Faces, last: Last) -> Linked | None:
    """Link the new faces to the last groups and to one another. Return None if there are too many."""
    leaders = _present_leaders(faces, last.groups)
    is_new = leaders[faces.rows] == _UNSEEN
    new_rows = faces.rows[is_new]
    drift = last.drift + len(new_rows)
    cells_are_quicker = last.search == "cells" and len(new_rows) > _MOST_NEW_FACES
    if drift > _MOST_DRIFT * len(faces.rows) or cells_are_quicker:
        return None
    if len(new_rows):
        leaders[new_rows] = new_rows
        edges = _edges_of(faces, new_rows, faces.rows[~is_new])
        leaders = _joined(faces, leaders, new_rows, edges)
    return Linked(leaders, last.search, last.recall, len(new_rows), drift)


def _basis(snapshot: Snapshot) -> str:
    assert snapshot.fit
    return f"{installed_version()} {snapshot.fit.model_id or snapshot.fit.model}"


def _present_leaders(faces: Faces, groups: np.ndarray) -> np.ndarray:
    """Let a good face that is still there lead each group. The poor faces of a group without one are new."""
    good_rows = faces.not_poor(faces.rows)
    seen_rows = good_rows[groups[good_rows] >= 0]
    # LEFT_OUT and _UNSEEN read the two spare elements at the end.
    leader_of = np.full(groups.max(initial=0) + 3, _UNSEEN, np.int32)
    leader_of[LEFT_OUT] = LEFT_OUT
    leader_of[groups[seen_rows]] = seen_rows
    leaders = np.full(len(groups), LEFT_OUT, np.int32)
    leaders[faces.rows] = leader_of[groups[faces.rows]]
    leaders[good_rows[leaders[good_rows] == LEFT_OUT]] = _UNSEEN  # The judge no longer finds these poor.
    return leaders


def _edges_of(faces: Faces, new_rows: np.ndarray, old_rows: np.ndarray) -> Edges:
    """Search the old and the new faces apart, or a burst's frames would find only one another."""
    reach = faces.rule.reach
    parts = []
    for gallery in (faces.not_poor(old_rows), faces.not_poor(new_rows)):
        parts += exact_neighbours(
            faces.runner, faces.codes, new_rows, gallery, NEIGHBOURS, reach, faces.steps
        )
    return faces.runner.run(task(Edges.join, parts))


def _joined(faces: Faces, leaders: np.ndarray, new_rows: np.ndarray, edges: Edges) -> np.ndarray:
    """Return every row's leader after linking along the edges. Only the groups that they touch are read."""
    touched = np.union1d(new_rows, leaders[edges.neighbours])
    members = np.flatnonzero(np.isin(leaders, touched)).astype(np.int32)
    rows = np.union1d(faces.not_poor(members), new_rows)
    groups = np.searchsorted(touched, leaders[rows]).astype(np.int32)
    leader_of_group = np.empty(len(touched), np.int32)
    leader_of_group[groups] = link_along(faces, rows, groups, [shared(edges)])
    leaders[members] = leader_of_group[np.searchsorted(touched, leaders[members])]
    return leaders
