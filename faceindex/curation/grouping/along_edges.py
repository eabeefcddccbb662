"""Linking along exact edges, in one task on a worker."""

from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.curation.graph.edges import Edges, nearest_keys
from faceindex.curation.graph.exact import exact_neighbours
from faceindex.curation.grouping.faces import Faces, Linked, StoredFaces
from faceindex.curation.grouping.linkage import LEFT_OUT, NEIGHBOURS, Linkage, Rule, Sightings, Totals
from faceindex.execution.graphs import shared, task
from faceindex.execution.shuffle import compact, expand
from faceindex.kernels.top_k import ROW_BITS

_CROWDED = 4  # So many faces may be one another's only neighbours.
_OTHER_GROUPS = 8  # That a crowded group is compared with, itself among them.
# What the task needs: for each face, and for each axis of its code.
_FACE_BYTES = 24 * NEIGHBOURS
_AXIS_BYTES = 4


class _Ends(NamedTuple):
    """Edges between groups, nearest first."""

    left: np.ndarray
    right: np.ndarray


def bytes_to_link(faces: int, code_length: int) -> int:
    return faces * (_FACE_BYTES + _AXIS_BYTES * code_length)


def link_exactly(faces: Faces) -> Linked:
    """Link all the faces along the exact graph."""
    good_rows = faces.not_poor(faces.rows)
    reach = faces.rule.reach
    edges = exact_neighbours(
        faces.runner, faces.codes, faces.rows, good_rows, NEIGHBOURS + 1, reach, faces.steps
    )
    alone = np.arange(len(faces.rows), dtype=np.int32)
    leaders = np.full(len(faces.codes), LEFT_OUT, np.int32)
    leaders[faces.rows] = link_along(faces, faces.rows, alone, edges)
    return Linked(leaders, "exact", 1.0, len(faces.rows))


def link_along(faces: Faces, rows: np.ndarray, groups: np.ndarray, edges: list[Delayed]) -> np.ndarray:
    """Return the leader of each of these sorted rows, which start in `groups`, numbered without a gap.

    The edges are among the rows, and end in faces that are not poor. The list is emptied.
    """
    runner = faces.runner
    is_among = np.isin(faces.sighted_rows, rows)
    sighted_groups = groups[np.searchsorted(rows, faces.sighted_rows[is_among])]
    sightings = Sightings.of(sighted_groups, faces.sighted_photos[is_among])
    with runner.step("Grouping"):
        (ends,) = runner.keep([task(_nearest_first, edges, compact(rows), compact(groups))])
        edges.clear()  # The workers let go of the graph before they need the room.
        stored = shared(faces.stored(rows))
        return runner.run(
            task(_link, stored, compact(groups), sightings, ends, faces.rule, faces.codes.width)
        )


def link(linkage: Linkage, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Join along edges, nearest first, and return each group's leader. A poor face may be LEFT_OUT."""
    linkage.join(left, right)
    # The frames of a burst are one another's only neighbours. As a group they have others.
    while linkage.join(*_between_crowded_groups(linkage)):
        linkage.join(left, right)
    linkage.attach(left, right)
    return np.where(linkage.is_poor[linkage.leaders], LEFT_OUT, linkage.leaders)


def _nearest_first(parts: list[Edges], rows: np.ndarray | range, groups: np.ndarray | range) -> _Ends:
    """Return the edges between rows as edges between their groups."""
    # Sorting keys of distance and position, in place, takes less memory than an argsort.
    order = np.concatenate([np.empty(0, np.int64), *(part.squared for part in parts)])
    order <<= ROW_BITS
    order |= np.arange(len(order), dtype=np.int32)
    order.sort()
    order &= (1 << ROW_BITS) - 1

    group_of_row = np.empty(rows[-1] + 1, np.int32)
    group_of_row[expand(rows)] = expand(groups)

    def in_order(row_parts: list[np.ndarray]) -> np.ndarray:
        group_parts = (group_of_row[part] for part in row_parts)
        return np.concatenate([np.empty(0, np.int32), *group_parts])[order]

    return _Ends(in_order([part.probes for part in parts]), in_order([part.neighbours for part in parts]))


def _link(
    stored: list[StoredFaces],
    groups: np.ndarray | range,
    sightings: Sightings,
    ends: _Ends,
    rule: Rule,
    code_length: int,
) -> np.ndarray:
    """Total the groups from their faces, link them, and return the row that leads each face."""
    groups = expand(groups)
    totals = Totals.empty(groups.max() + 1, code_length)
    row_of_group = np.empty(len(totals.sizes), np.int32)
    start = 0
    for faces in stored:
        own_groups = groups[start : start + len(faces.rows)]
        totals.add(*faces.read(), own_groups)
        row_of_group[own_groups] = expand(faces.rows)
        start += len(own_groups)
    leaders = link(Linkage(totals, sightings, rule), *ends)[groups]
    return np.where(leaders == LEFT_OUT, LEFT_OUT, row_of_group[leaders])


def _between_crowded_groups(linkage: Linkage) -> _Ends:
    """Return edges from each crowded group to the others with the nearest means."""
    groups = linkage.unjoined()
    crowded = groups[linkage.totals.sizes[groups] >= _CROWDED]
    if len(crowded) < 2:
        return _Ends(crowded, crowded)
    means = linkage.totals.means(crowded)
    keys = nearest_keys(means, means, crowded, _OTHER_GROUPS, linkage.rule.reach)
    edges = Edges.of_keys(keys, crowded)
    edges = edges.take(np.argsort(edges.squared, kind="stable"))
    return _Ends(edges.probes, edges.neighbours)
