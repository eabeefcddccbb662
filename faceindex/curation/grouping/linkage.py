"""Average linkage along the edges of a graph.

Two groups join only if their faces are near on average, so one stray face cannot chain two people together.
The mean squared distance between two groups follows from their sums, and no matrix is formed.
"""

import math
from typing import NamedTuple

import numpy as np

from faceindex.judging.blur import POOR, handicap
from faceindex.judging.judge import Judge
from faceindex.judging.nearness import squared_at
from faceindex.kernels.compiling import compiled, inner

LEFT_OUT = -1  # The group of a poor face that joins none.
NEIGHBOURS = 16
# A group's faces average out some of a stranger's chance likeness to it. The rest is likeness to the person.
_LASTING_SHARE = 0.8
_TOGETHER_MARGIN = 2.5  # More nearness, for two groups that are always in photos together.
_POOR_MARGIN = 0.5  # More nearness, for a poor face.


class Rule(NamedTuple):
    """When two groups are one person. It is the judge's, in plain numbers that compiled code can take."""

    middle: float
    spread: float
    diameter: float  # 0 if the codes lie on no sphere.
    nearness: float  # That two single sharp faces need.
    lasting_share: float

    @classmethod
    def of(cls, judge: Judge, faces: int) -> Rule:
        strangers = judge.census.strangers
        lasting_share = _LASTING_SHARE if judge.trained else 1.0
        diameter = strangers.diameter or 0.0
        return cls(strangers.middle, strangers.spread, diameter, judge.same_person(faces), lasting_share)

    @property
    def reach(self) -> int:
        """The squared distance within which two single sharp faces join."""
        return int(self._squared(self.nearness))

    @property
    def farthest(self) -> float:
        """The mean squared distance beyond which not even two large groups join."""
        return self._squared(self.lasting_share * self.nearness)

    def _squared(self, nearness: float) -> float:
        return float(squared_at(self.middle + nearness * self.spread, self.diameter or None))


class Totals(NamedTuple):
    """What the linkage needs to know of each group. A poor face is always a group to itself."""

    sizes: np.ndarray  # int64.
    sums: np.ndarray  # Of the codes, as int32,
    norms: np.ndarray  # of their squared lengths, as float64,
    blur: np.ndarray  # and of the faces' blur, as float64.

    @classmethod
    def empty(cls, groups: int, code_length: int) -> Totals:
        sums = np.zeros((groups, code_length), np.int32)
        return cls(np.zeros(groups, np.int64), sums, np.zeros(groups), np.zeros(groups))

    def add(self, codes: np.ndarray, blur: np.ndarray, groups: np.ndarray) -> None:
        """Count each face into its group."""
        _add_faces(codes, blur.astype(np.float64), groups.astype(np.int32), self)

    def means(self, groups: np.ndarray) -> np.ndarray:
        """Return these groups' mean codes, rounded to be codes themselves."""
        return _rounded_means(self.sums, self.sizes, groups.astype(np.int32))


class Sightings(NamedTuple):
    """The faces that share a photo with another, sorted by group."""

    groups: np.ndarray
    photos: np.ndarray  # A number, equal for the faces of one photo.

    @classmethod
    def of(cls, groups: np.ndarray, photos: np.ndarray) -> Sightings:
        order = np.argsort(groups, kind="stable")
        return cls(groups[order].astype(np.int32), photos[order])


class _Groups(NamedTuple):
    """A group goes by the number of one of the groups that it was made from, where its totals are."""

    leaders: np.ndarray  # For each of the first groups, the group that it is now in.
    next_member: np.ndarray  # Links those that have one leader in a ring.
    first_sighting: np.ndarray  # Of each of the first groups, and then the number of sightings.
    sighted: np.ndarray  # The first group of each sighting.
    next_in_photo: np.ndarray  # Links each photo's sightings in a ring.
    sizes: np.ndarray
    sums: np.ndarray
    norms: np.ndarray
    blur: np.ndarray


class Linkage:
    """Groups that join along edges. The edges name the groups as they were at first, as int32."""

    def __init__(self, totals: Totals, sightings: Sightings, rule: Rule) -> None:
        count = len(totals.sizes)
        self.totals = totals  # A leader's are of its whole group.
        self.leaders = np.arange(count, dtype=np.int32)
        self.is_poor = totals.blur > POOR * totals.sizes
        self.rule = rule
        self._poor_rule = rule._replace(nearness=rule.nearness + _POOR_MARGIN)
        self._groups = _Groups(
            self.leaders,
            self.leaders.copy(),
            np.searchsorted(sightings.groups, np.arange(count + 1)).astype(np.int32),
            sightings.groups,
            _rings(sightings.photos),
            *totals,
        )

    def unjoined(self) -> np.ndarray:
        """Return the groups that have not joined another."""
        return np.flatnonzero(self.leaders == np.arange(len(self.leaders))).astype(np.int32)

    def join(self, left: np.ndarray, right: np.ndarray) -> int:
        """Join groups that are not poor along edges, which come nearest first. Return how many joined."""
        return _join_along(left, right, self.is_poor, self._groups, self.rule)

    def attach(self, left: np.ndarray, right: np.ndarray) -> None:
        """Put each poor face on the left into the first group on the right that will have it.

        That changes no total, so poor faces can neither found a group nor merge two.
        """
        _attach(left, right, self.is_poor, self._groups, self._poor_rule)

    def would_join(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Say for each edge whether the groups at its ends are one person."""
        as_good = _judge_each(left, right, self._groups, self.rule)
        as_poor = _judge_each(left, right, self._groups, self._poor_rule)
        return np.where(self.is_poor[left], as_poor, as_good)


def _rings(photos: np.ndarray) -> np.ndarray:
    """Return the next sighting in each sighting's photo. The last one's is the first."""
    rings = np.empty(len(photos), np.int32)
    if not len(photos):
        return rings
    order = np.argsort(photos, kind="stable")
    starts = np.flatnonzero(np.diff(photos[order], prepend=-1))
    lasts = np.append(starts[1:], len(order)) - 1
    following = np.roll(order, -1)
    following[lasts] = order[starts]
    rings[order] = following
    return rings


@compiled
def _add_faces(codes: np.ndarray, blur: np.ndarray, groups: np.ndarray, totals: Totals) -> None:
    for face in range(len(codes)):
        group = groups[face]
        code = codes[face]
        sums = totals.sums[group]
        norm = np.int32(0)
        for axis in range(len(code)):
            value = np.int32(code[axis])
            sums[axis] += value
            norm += value * value
        totals.sizes[group] += 1
        totals.norms[group] += norm
        totals.blur[group] += blur[face]


@compiled
def _rounded_means(sums: np.ndarray, sizes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    means = np.empty((len(groups), sums.shape[1]), np.int8)
    for position, group in enumerate(groups):
        size = np.float32(sizes[group])
        own_sums = sums[group]
        mean = means[position]
        for axis in range(len(mean)):
            mean[axis] = np.int32(np.rint(np.float32(own_sums[axis]) / size))
    return means


@compiled
def _join_along(left: np.ndarray, right: np.ndarray, is_poor: np.ndarray, groups: _Groups, rule: Rule) -> int:
    """Take the edges in turn, and again while any joins: a join may bring two groups within reach."""
    joined = 0
    before = -1
    while joined > before:
        before = joined
        for edge in range(len(left)):
            if is_poor[left[edge]]:
                continue
            small, large = _ends(left[edge], right[edge], groups)
            if small != large and _are_one_person(small, large, groups, rule):
                _merge(small, large, groups)
                joined += 1
    return joined


@compiled
def _attach(left: np.ndarray, right: np.ndarray, is_poor: np.ndarray, groups: _Groups, rule: Rule) -> None:
    for edge in range(len(left)):
        face = left[edge]
        group = groups.leaders[right[edge]]
        if is_poor[face] and groups.leaders[face] == face and _are_one_person(face, group, groups, rule):
            groups.leaders[face] = group


@compiled
def _judge_each(left: np.ndarray, right: np.ndarray, groups: _Groups, rule: Rule) -> np.ndarray:
    verdicts = np.empty(len(left), np.bool_)
    for edge in range(len(left)):
        small, large = _ends(left[edge], right[edge], groups)
        verdicts[edge] = _are_one_person(small, large, groups, rule)
    return verdicts


@inner
def _ends(left: int, right: int, groups: _Groups) -> tuple[int, int]:
    """Return the groups at an edge's ends, the smaller first."""
    one = groups.leaders[left]
    other = groups.leaders[right]
    return (other, one) if groups.sizes[one] > groups.sizes[other] else (one, other)


@inner
def _are_one_person(small: int, large: int, groups: _Groups, rule: Rule) -> bool:
    small_size = groups.sizes[small]
    large_size = groups.sizes[large]
    closeness = _mean_closeness(small, large, groups, rule.diameter)
    closeness -= handicap(groups.blur[small] / small_size, groups.blur[large] / large_size)
    nearness = (closeness - rule.middle) / rule.spread

    fading_share = 1 - rule.lasting_share
    small_variance = rule.lasting_share + fading_share / small_size
    large_variance = rule.lasting_share + fading_share / large_size
    surplus = nearness - rule.nearness * math.sqrt(small_variance * large_variance)
    if surplus < 0:
        return False
    # Two faces of one photo are usually two people. A collage or a mirror is rare, and leaves no doubt.
    return surplus >= _TOGETHER_MARGIN or not _are_together(small, large, groups, surplus / _TOGETHER_MARGIN)


@inner
def _mean_closeness(one: int, other: int, groups: _Groups, diameter: float) -> float:
    """Return `closeness_of` the mean squared distance between the faces of two groups."""
    product = np.int64(0)
    for axis in range(groups.sums.shape[1]):
        product += np.int64(groups.sums[one, axis]) * groups.sums[other, axis]
    mean_norms = groups.norms[one] / groups.sizes[one] + groups.norms[other] / groups.sizes[other]
    squared = max(mean_norms - 2 * product / (groups.sizes[one] * groups.sizes[other]), 0.5)
    opposite = max(diameter - squared, 0.5) if diameter else 1.0
    return 0.5 * math.log(opposite / squared)


@inner
def _are_together(small: int, large: int, groups: _Groups, allowed_share: float) -> bool:
    """Return whether more than this share of one group's faces are in a photo with the other group."""
    together = 0
    member = small
    while True:
        for sighting in range(groups.first_sighting[member], groups.first_sighting[member + 1]):
            companion = groups.next_in_photo[sighting]
            while companion != sighting and groups.leaders[groups.sighted[companion]] != large:
                companion = groups.next_in_photo[companion]
            together += companion != sighting
            if together > allowed_share * groups.sizes[small]:
                return True
        member = groups.next_member[member]
        if member == small:
            return False


@inner
def _merge(small: int, large: int, groups: _Groups) -> None:
    member = small
    while groups.leaders[member] == small:
        groups.leaders[member] = large
        member = groups.next_member[member]
    ring = groups.next_member
    ring[small], ring[large] = ring[large], ring[small]
    for axis in range(groups.sums.shape[1]):
        groups.sums[large, axis] += groups.sums[small, axis]
    groups.sizes[large] += groups.sizes[small]
    groups.norms[large] += groups.norms[small]
    groups.blur[large] += groups.blur[small]
