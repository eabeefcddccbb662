"""Sorting faces into groups, in the way that suits their number."""

import contextlib
from typing import NamedTuple

import numpy as np

from faceindex.curation.graph.neighbours import Search, choose_search
from faceindex.curation.graph.steps import NOT_KEPT, Steps, resumable
from faceindex.curation.grouping.along_edges import bytes_to_link, link_exactly
from faceindex.curation.grouping.faces import Faces, Linked
from faceindex.curation.grouping.from_last import forget, last_grouping, link_from_last, remember
from faceindex.curation.grouping.in_cells import link_in_cells
from faceindex.curation.grouping.linkage import LEFT_OUT, Rule
from faceindex.curation.groups import NO_GROUP
from faceindex.curation.library import Library
from faceindex.fitting.identities import first_rows
from faceindex.workspace.objections import Objection

LONG_JOB_FACES = 65_536  # Fewer are grouped in a few seconds, so the index keeps nothing of it.
_USABLE_MEMORY = 0.7  # The share of a worker's that linking along the exact graph may take.


class Numbered(NamedTuple):
    numbers: np.ndarray  # Each face's group, from 1 for the largest, or NO_GROUP.
    search: Search
    recall: float
    searched: int


class Keeping(NamedTuple):
    """What a long job may do with the index."""

    reuses: bool = True  # Whether it goes on from the last grouping.
    keeps: bool = True  # Whether it keeps its groups for the next.
    writes: bool = True  # If not, it keeps neither those nor its steps.


_IN_FULL = Keeping()


def link_faces(
    library: Library, rows: np.ndarray, search: str = "auto", keeping: Keeping = _IN_FULL
) -> Numbered:
    """Sort the faces in these sorted rows into groups, by the search that `--search` asks for."""
    store = library.catalog.store
    snapshot = library.catalog.snapshot
    is_long = len(rows) >= LONG_JOB_FACES
    replaces_last = keeping.writes and keeping.keeps
    if replaces_last and not is_long:
        forget(store)

    rule = Rule.of(library.judge, len(rows))
    linkable_rows = rows[~library.objections.have(Objection.ALONE)[rows]]
    if not len(linkable_rows):
        nobody = Linked(np.full(snapshot.images, LEFT_OUT, np.int32), "exact", 1.0, len(rows))
        return _numbered(library, rows, nobody)

    job = resumable(store, snapshot.generation, linkable_rows, rule)
    with job if is_long and keeping.writes else contextlib.nullcontext(NOT_KEPT) as steps:
        faces = _faces(library, linkable_rows, rule, steps)
        last = last_grouping(store, snapshot) if is_long and keeping.reuses else None
        linked = link_from_last(faces, last) if last and search in ("auto", last.search) else None
        has_lost_segments = bool(last and last.has_lost_segments)
        del last  # It has a number for every row.
        if not linked:
            linked = link_exactly(faces) if _is_exact(faces, search) else link_in_cells(faces)
            linked = linked._replace(searched=len(rows))  # Those that stay alone are grouped anew too.
        if is_long and replaces_last and (linked.searched or has_lost_segments):
            remember(store, snapshot, faces, linked)
    return _numbered(library, rows, linked)


def _faces(library: Library, rows: np.ndarray, rule: Rule, steps: Steps) -> Faces:
    sighted_rows = rows[:0]
    sighted_photos = rows[:0]
    if not library.catalog.snapshot.vector_length:
        photos = library.photos[rows]
        shares_photo = (np.bincount(photos) > 1)[photos]
        sighted_rows = rows[shares_photo]
        sighted_photos = photos[shares_photo]
    blur = library.judge.blur(library.quality)
    return Faces(library.runner, rule, steps, rows, library.codes, blur, sighted_rows, sighted_photos)


def _is_exact(faces: Faces, search: str) -> bool:
    count = len(faces.rows)
    fits = bytes_to_link(count, faces.codes.width) <= _USABLE_MEMORY * faces.runner.memory
    if search == "auto" and not fits:
        return False
    return choose_search(search, count**2) == "exact"


def _numbered(library: Library, rows: np.ndarray, linked: Linked) -> Numbered:
    """Number the groups from 1: the largest first, and then as their first faces come."""
    leaders = linked.leaders[rows]
    is_alone = library.objections.have(Objection.ALONE)[rows]
    alone_rows = rows[is_alone]
    leaders[is_alone] = np.where(library.is_poor[alone_rows], LEFT_OUT, alone_rows)

    members = leaders[leaders != LEFT_OUT]
    first_faces = first_rows(members)
    groups = members[first_faces]
    order = np.lexsort((first_faces, -np.bincount(members)[groups]))
    number_of = np.zeros(len(linked.leaders) + 1, np.int32)  # LEFT_OUT reads the spare last element.
    number_of[LEFT_OUT] = NO_GROUP
    number_of[groups[order]] = np.arange(1, len(order) + 1)
    return Numbered(number_of[leaders], linked.search, linked.recall, linked.searched)
