"""How alike each subject's faces are, and whether they are several people. Its first piece tells."""

from typing import NamedTuple

import numpy as np

from faceindex.curation.filing.shelf import Block, Nearest, Shelf
from faceindex.execution.graphs import task
from faceindex.fitting.naming import number_pairs
from faceindex.judging.census import sort_into_people
from faceindex.judging.nearness import Strangers, closeness_of, squared_distances
from faceindex.kernels.compiling import compiled
from faceindex.search.labelled import CodeBlock
from faceindex.search.nearest import nearest_mates

_LEAST_FACES = 4  # For two people of two faces each.
_SORTED_FACES = 400  # Of a large subject. The others then go to the nearest person.
_STRANGER = 2.0  # Two people's faces are no nearer than this on average.


class Splits(NamedTuple):
    """For each distinct face of the subjects that are two or more people, who are each clearly one."""

    rows: np.ndarray
    subjects: np.ndarray
    people: np.ndarray  # Numbered within the subject.
    certainty: np.ndarray  # The subject's.

    @classmethod
    def join(cls, parts: list[Splits]) -> Splits:
        no_numbers = np.empty(0, np.int32)
        no_faces = cls(no_numbers, no_numbers, no_numbers, np.empty(0, np.float32))
        return cls(*map(np.concatenate, zip(no_faces, *parts, strict=True)))


class _People(NamedTuple):
    """Those of one subject."""

    means: np.ndarray
    certainty: float


class _Examined(NamedTuple):
    """The subjects that begin in one block."""

    subjects: np.ndarray
    cohesion: np.ndarray
    people: dict[int, _People]  # By subject, where there are several.


def examine_folders(shelf: Shelf, strangers: Strangers, same: float, cohesion: np.ndarray) -> Splits:
    """Return the splits, and fill in the `cohesion` of the shelf's subjects.

    That is the nearness of two of a subject's faces on average, and NaN for a single face.
    `same` is the nearness from which two faces are one person.
    """
    examined = shelf.runner.keep([task(_examine, block, strangers, same) for block in shelf.blocks])
    # A block may start within a large subject, whose first piece is in an earlier one.
    subject_starts = np.searchsorted(shelf.subjects, shelf.subjects[shelf.bounds[:-1]])
    homes = np.searchsorted(shelf.bounds, subject_starts, "right") - 1
    tasks = (
        task(_report, block, own, examined[home])
        for block, own, home in zip(shelf.blocks, examined, homes, strict=True)
    )
    parts = []
    for _, (subjects, own_cohesion, splits) in shelf.each_block(tasks, "Examining folders"):
        cohesion[subjects] = own_cohesion
        parts.append(splits._replace(rows=shelf.rows[splits.rows]))
    return Splits.join(parts)


def _examine(block: Block, strangers: Strangers, same: float) -> _Examined:
    faces = _distinct(block.faces, np.repeat(block.is_first, block.sizes))
    subjects, starts, counts = np.unique(faces.labels, return_index=True, return_counts=True)
    if not len(subjects):
        return _Examined(subjects, np.empty(0), {})
    with np.errstate(invalid="ignore"):
        to_mates = _summed_squared_to_mates(faces.codes, starts, counts) / np.repeat(counts - 1, counts)
    cohesion = strangers.nearness(np.add.reduceat(to_mates, starts) / counts)

    # A second person has a face that is far from its mates on average, and yet near to one.
    far = faces.take((strangers.nearness(to_mates) < same) & np.repeat(counts >= _LEAST_FACES, counts))
    nearest = Nearest.of_keys(nearest_mates(far, faces))
    suspects = np.unique(far.labels[strangers.nearness(nearest.squared) >= same])

    people = {}
    for number in np.searchsorted(subjects, suspects):
        found = _clear_people(faces.codes[starts[number] : starts[number] + counts[number]], strangers, same)
        if found:
            people[int(subjects[number])] = found
    return _Examined(subjects, cohesion, people)


def _report(block: Block, own: _Examined, earlier: _Examined) -> tuple[np.ndarray, np.ndarray, Splits]:
    """Return the subjects that begin in a block, their cohesion, and its splits, whose rows are positions."""
    people = earlier.people | own.people
    faces = _distinct(block.faces, np.isin(block.faces.labels, list(people)))
    parts = []
    subjects, starts, counts = np.unique(faces.labels, return_index=True, return_counts=True)
    for subject, start, count in zip(subjects, starts, counts, strict=True):
        folder = faces.slice(start, start + count)
        means, certainty = people[subject]
        nearest_person = squared_distances(folder.codes, means).argmin(axis=1).astype(np.int32)
        certainties = np.full(count, certainty, np.float32)
        parts.append(Splits(folder.rows, folder.labels, nearest_person, certainties))
    return own.subjects, own.cohesion, Splits.join(parts)


def _distinct(faces: CodeBlock, wanted: np.ndarray) -> CodeBlock:
    """Return the wanted faces, with only the first of a subject's copies of one photo."""
    positions = np.flatnonzero(wanted)
    photos = number_pairs(faces.labels[positions], faces.duplicates[positions].view(np.uint32))
    _, firsts = np.unique(photos, return_index=True)
    return faces.take(positions[np.sort(firsts)])


@compiled
def _summed_squared_to_mates(codes: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the sum of each face's squared distances to the others of its subject, from their sums."""
    totals = np.empty(len(codes), np.int64)
    sums = np.empty(codes.shape[1], np.int64)
    for subject in range(len(starts)):
        count = counts[subject]
        members = range(starts[subject], starts[subject] + count)
        sums[:] = 0
        norms = 0
        for face in members:
            for axis in range(len(sums)):
                sums[axis] += codes[face, axis]
                norms += codes[face, axis] * codes[face, axis]
        for face in members:
            total = norms
            for axis in range(len(sums)):
                total += codes[face, axis] * (count * codes[face, axis] - 2 * sums[axis])
            totals[face] = total
    return totals


def _clear_people(codes: np.ndarray, strangers: Strangers, same: float) -> _People | None:
    """Return the people among one subject's faces, if there are several."""
    sampled = codes[:: 1 + len(codes) // _SORTED_FACES]
    closeness = closeness_of(squared_distances(sampled, sampled), strangers.diameter)
    nearness = (closeness - strangers.middle) / strangers.spread
    people = sort_into_people(closeness, strangers)
    repeated = np.count_nonzero(people.sizes > 1)
    if repeated < 2:
        return None

    clear_people: list[np.ndarray] = []
    gaps = []
    for person in np.argsort(-people.sizes, kind="stable")[:repeated]:
        members = np.flatnonzero(people.numbers == person)
        within = np.median(nearness[np.ix_(members, members)][np.triu_indices(len(members), 1)])
        between = max((nearness[np.ix_(members, other)].mean() for other in clear_people), default=0)
        if within >= same and between < _STRANGER:
            clear_people.append(members)
            gaps.append(within - max(between, 0))
    if len(clear_people) < 2:
        return None
    means = np.array([sampled[members].mean(axis=0) for members in clear_people])
    return _People(means, float(min(gaps[:2])))
