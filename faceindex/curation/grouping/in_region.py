"""What a worker does with one region of groups: join those that meet in its cells.

A group travels as its mean code and a few totals. A mean is nearer to its person's other faces than any one
face is, so each join makes the next likelier, and leaves fewer rows to shuffle.
"""

from typing import NamedTuple

import numpy as np

from faceindex.curation.graph.cells import keys_in_cells
from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.regions import split_extras, with_extras
from faceindex.curation.graph.steps import Steps
from faceindex.curation.grouping.faces import StoredFaces
from faceindex.curation.grouping.linkage import Linkage, Rule, Sightings, Totals
from faceindex.execution.shuffle import expand
from faceindex.judging.blur import POOR

# A group's extras. The leader is a row of the index, and the norm and the blur are means over its faces.
GROUP = np.dtype([("leader", np.int32), ("size", np.int32), ("norm", np.float32), ("blur", np.float32)])
_NEIGHBOURS_IN_CELL = 8
_MOST_PASSES = 8
_FRUITFUL_SHARE = 0.1  # A pass that joins this share of the groups earns another.


class Round(NamedTuple):
    number: int
    rule: Rule
    passes: int  # The fewest.
    attaches: bool  # Whether poor faces may join groups yet.


class Joins(NamedTuple):
    """Groups that have joined others, as the rows that led each."""

    former: np.ndarray
    leaders: np.ndarray


def single_faces(faces: StoredFaces) -> np.ndarray:
    """Return a region in which each of these faces is a group."""
    codes, blur = faces.read()
    extras = np.empty(len(codes), GROUP)
    extras["leader"] = expand(faces.rows)
    extras["size"] = 1
    extras["norm"] = np.einsum("ij,ij->i", codes, codes, dtype=np.int32)
    extras["blur"] = blur
    return with_extras(codes, extras)


def join_in_region(
    region: np.ndarray, sightings: Sightings, round: Round, number: int, steps: Steps
) -> tuple[np.ndarray, Joins]:
    """Return the groups that are left of the region with this number, and the joins."""
    means, extras = split_extras(region, GROUP)
    random = np.random.default_rng([round.number, number])
    leaders = steps.of(round, number).once(_leaders, means, extras, sightings, round, random)
    has_joined = leaders != np.arange(len(leaders))
    joins = Joins(extras["leader"][has_joined], extras["leader"][leaders[has_joined]])
    return _merged(region, leaders), joins


def linkage_of(means: np.ndarray, extras: np.ndarray, sightings: Sightings, rule: Rule) -> Linkage:
    """Return a linkage of these groups. The sightings are those of all groups, by their leaders."""
    starts = np.searchsorted(sightings.groups, extras["leader"])
    counts = np.searchsorted(sightings.groups, extras["leader"], "right") - starts
    groups = np.repeat(np.arange(len(extras), dtype=np.int32), counts)
    own_starts = counts.cumsum() - counts
    own_sightings = np.arange(len(groups)) + np.repeat(starts - own_starts, counts)
    return Linkage(_totals(means, extras), Sightings(groups, sightings.photos[own_sightings]), rule)


def _totals(means: np.ndarray, extras: np.ndarray) -> Totals:
    sizes = extras["size"].astype(np.int64)
    sums = np.multiply(means, extras["size"][:, None], dtype=np.int32)
    return Totals(sizes, sums, extras["norm"] * sizes, extras["blur"] * sizes)


def _leaders(
    means: np.ndarray, extras: np.ndarray, sightings: Sightings, round: Round, random: np.random.Generator
) -> np.ndarray:
    """Return the position of the group that each of these ends in."""
    linkage = linkage_of(means, extras, sightings, round.rule)
    for done in range(1, _MOST_PASSES + 1):
        groups = linkage.unjoined()
        if not round.attaches:
            groups = groups[~linkage.is_poor[groups]]
        left, right = _edges_in_cells(linkage, groups, random)
        joined = linkage.join(left, right)
        linkage.attach(left, right)
        if done >= round.passes and joined <= _FRUITFUL_SHARE * len(groups):
            break
    # A poor face may have been put into a group that then joined another.
    return linkage.leaders[linkage.leaders]


def _edges_in_cells(
    linkage: Linkage, groups: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return edges between those of the groups that share a cell, nearest first by their faces' distances."""
    totals = linkage.totals
    means = totals.means(groups)
    everyone = np.ones(len(groups), bool)
    is_good = ~linkage.is_poor[groups]
    keys = keys_in_cells(
        means, groups, everyone, is_good, _NEIGHBOURS_IN_CELL + 1, linkage.rule.reach, random
    )
    edges = Edges.of_keys(keys, groups)

    # Two groups' faces are on average as far apart as their means, plus each group's scatter.
    scatter = np.zeros(len(totals.sizes))
    mean_norms = totals.norms[groups] / totals.sizes[groups]
    scatter[groups] = mean_norms - np.einsum("ij,ij->i", means, means, dtype=np.int32)
    between_faces = edges.squared + scatter[edges.probes] + scatter[edges.neighbours]
    near = np.flatnonzero(between_faces <= linkage.rule.farthest)
    order = near[np.argsort(between_faces[near], kind="stable")]
    return edges.probes[order], edges.neighbours[order]


def _merged(region: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Return the region's groups after the joins."""
    means, extras = split_extras(region, GROUP)
    is_left = leaders == np.arange(len(leaders))
    is_good = extras["blur"] <= POOR  # A poor face changes no total.
    has_grown = np.zeros(len(leaders), bool)
    has_grown[leaders[is_good & ~is_left]] = True
    members = np.flatnonzero(is_good & has_grown[leaders])
    members = members[np.argsort(leaders[members], kind="stable")]
    grown, starts = np.unique(leaders[members], return_index=True)

    of_members = _totals(means[members], extras[members])
    totals = Totals(*(np.add.reduceat(values, starts, dtype=values.dtype) for values in of_members))
    grown_extras = extras[grown]
    grown_extras["size"] = totals.sizes
    grown_extras["norm"] = totals.norms / totals.sizes
    grown_extras["blur"] = totals.blur / totals.sizes
    grown_rows = with_extras(totals.means(np.arange(len(grown))), grown_extras)
    return np.concatenate([region[is_left & ~has_grown], grown_rows])
