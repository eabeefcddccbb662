"""Linking in rounds. Each shuffles the groups into new regions, where the workers join those that meet.

The rounds end when a sample's exact edges would join hardly any more. The client holds one number a row.
"""

import operator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.exact import sampled_edges
from faceindex.curation.graph.recall import ENOUGH, MOST_ROUNDS, PASSES, recall_of
from faceindex.curation.graph.regions import into_regions, split_extras
from faceindex.curation.grouping.faces import Faces, Linked
from faceindex.curation.grouping.in_region import (
    GROUP,
    Joins,
    Round,
    join_in_region,
    linkage_of,
    single_faces,
)
from faceindex.curation.grouping.linkage import LEFT_OUT, NEIGHBOURS, Rule, Sightings
from faceindex.execution.graphs import shared, task
from faceindex.execution.rows import Rows
from faceindex.judging.blur import POOR

_ROUNDS_FOR_POOR_FACES = 8  # The last of the most rounds are theirs, even if the good faces are not done.


class _Recall(NamedTuple):
    of_good_faces: float
    of_all: float


def link_in_cells(faces: Faces) -> Linked:
    """Link all the faces, without the whole graph."""
    good_rows = faces.not_poor(faces.rows)
    rule = faces.rule
    sample = sampled_edges(
        faces.runner, faces.codes, faces.rows, good_rows, NEIGHBOURS + 1, rule.reach, faces.steps
    )
    has_poor_faces = len(good_rows) < len(faces.rows)
    del good_rows

    groups = _Groups(faces)
    # Faces that are stored together are often one person's, so a first pass takes them as they lie.
    groups.join(Round(0, rule, passes=1, attaches=False))
    # A poor face stays in the first group that will have it, so it waits until the groups are whole.
    attaches = not has_poor_faces
    for number in range(1, MOST_ROUNDS + 1):
        groups.shuffle(seed=number)
        groups.join(Round(number, rule, PASSES, attaches))
        recall = groups.recall(sample)
        if attaches and min(recall) >= ENOUGH:
            break
        attaches |= recall.of_good_faces >= ENOUGH or number >= MOST_ROUNDS - _ROUNDS_FOR_POOR_FACES

    leaders = groups.leaders
    is_poor = faces.blur > POOR
    leaders[is_poor[leaders]] = LEFT_OUT  # A poor face that leads itself has joined no group.
    return Linked(leaders, "cells", recall.of_all, len(faces.rows))


class _Groups:
    """The groups so far, which the workers hold."""

    def __init__(self, faces: Faces) -> None:
        self._faces = faces
        self._runner = faces.runner
        self.leaders = np.full(len(faces.codes), LEFT_OUT, np.int32)
        self.leaders[faces.rows] = faces.rows
        stored = faces.stored(faces.rows)
        blocks = [task(single_faces, shared(each)) for each in stored]
        sizes = [len(each.rows) for each in stored]
        self._regions = Rows(blocks, sizes, faces.codes.width + GROUP.itemsize, is_bytes=True)
        (self._sightings,) = self._runner.keep([shared(Sightings(faces.sighted_rows, faces.sighted_photos))])

    def shuffle(self, seed: int) -> None:
        self._regions = into_regions(self._runner, self._regions, self._faces.codes.width, seed)

    def join(self, round: Round) -> None:
        """Join the groups that meet in each region."""
        runner = self._runner
        sizes = self._regions.sizes
        results = runner.keep(
            task(join_in_region, block, self._sightings, round, number, self._faces.steps)
            for number, block in enumerate(self._regions.blocks)
        )
        self._regions = replace(self._regions, blocks=runner.keep(_part(result, 0) for result in results))

        leader_of = np.arange(len(self.leaders) + 1, dtype=np.int32)
        leader_of[LEFT_OUT] = LEFT_OUT  # The spare last element.
        sizes_left = []
        label = f"Grouping, round {round.number + 1}"
        all_joins = runner.stream([_part(result, 1) for result in results], label, sizes, "groups")
        for joins, size in zip(all_joins, sizes, strict=True):
            leader_of[joins.former] = joins.leaders
            sizes_left.append(size - len(joins.former))
        self.leaders = leader_of[self.leaders]
        self._regions = replace(self._regions, sizes=sizes_left)
        if len(self._faces.sighted_rows):
            kept_joins = [_part(result, 1) for result in results]
            (self._sightings,) = runner.keep([task(_follow, self._sightings, kept_joins)])

    def recall(self, sample: Edges) -> _Recall:
        """Return the share of the sample's edges that lie within a group, of those that should.

        An edge between two groups should not, if the linkage would keep them apart all the same.
        """
        left = self.leaders[sample.probes]
        right = self.leaders[sample.neighbours]
        is_found = left == right
        is_counted = is_found.copy()
        if not is_found.all():
            apart = left[~is_found], right[~is_found]
            wanted = shared(np.union1d(*apart))
            parts = [task(_groups_led_by, block, wanted) for block in self._regions.blocks]
            is_counted[~is_found] = self._runner.run(
                task(_would_join, parts, *apart, self._sightings, self._faces.rule)
            )
        is_good = self._faces.blur[sample.probes] <= POOR
        # A poor face that is in one group is not looked for in another.
        is_counted &= is_good | is_found | (left == sample.probes)

        def recall_among(chosen: np.ndarray) -> float:
            return recall_of(sample.probes[chosen], is_found[chosen])

        return _Recall(recall_among(is_counted & is_good), recall_among(is_counted))


def _part(result: Delayed, position: int) -> Delayed:
    return task(operator.getitem, result, position)


def _follow(sightings: Sightings, all_joins: list[Joins]) -> Sightings:
    """Give each sighting its group's new leader."""
    leader_of = np.arange(sightings.groups[-1] + 1, dtype=np.int32)
    for joins in all_joins:
        may_be_sighted = joins.former < len(leader_of)
        leader_of[joins.former[may_be_sighted]] = joins.leaders[may_be_sighted]
    return Sightings.of(leader_of[sightings.groups], sightings.photos)


def _groups_led_by(region: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    _, extras = split_extras(region, GROUP)
    return region[np.isin(extras["leader"], leaders)]


def _would_join(
    parts: list[np.ndarray], left: np.ndarray, right: np.ndarray, sightings: Sightings, rule: Rule
) -> np.ndarray:
    """Say for each pair of leaders whether their groups are one person."""
    means, extras = split_extras(np.concatenate(parts), GROUP)
    order = np.argsort(extras["leader"])
    extras = extras[order]
    ends = (np.searchsorted(extras["leader"], leaders).astype(np.int32) for leaders in (left, right))
    return linkage_of(means[order], extras, sightings, rule).would_join(*ends)
