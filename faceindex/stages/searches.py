"""Labelled searches on the cluster, over blocks of probes and blocks of whole subjects."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.execution.rows import Rows, Shuffled, by_subject
from faceindex.execution.runner import Runner, task, tree_reduce
from faceindex.metrics.ranks import average_precision
from faceindex.metrics.rates import Histogram
from faceindex.search import labelled
from faceindex.search.labelled import CodeBlock, Impostors, Mates, References
from faceindex.stages.people import People

_Searched = Iterator[tuple[Delayed, Delayed, list[Delayed]]]  # Probes, their mates, and impostors by block.
_GALLERY_ROWS = 262_144
_PROBE_ROWS = 1024, 8192
_PAIRED_ROWS = 2048, 65_536  # In a block that is both probes and gallery,
_PAIRED_MATES = 128  # all of whose distances to their mates must fit in memory.


class CodeSet(NamedTuple):
    """The gallery or the probes: codes as tasks, who they are, and which rows take part."""

    codes: Rows | Shuffled
    people: People
    rows: np.ndarray

    def by_subject(self, about: int) -> list[np.ndarray]:
        return [self.rows[group] for group in by_subject(self.people.labels[self.rows], about)]

    def blocks(self, groups: list[np.ndarray]) -> list[Delayed]:
        blocks = self.codes.regroup(groups).blocks
        labels, duplicates = self.people.labels, self.people.duplicates
        return [
            task(CodeBlock, block, labels[rows], duplicates[rows], rows)
            for block, rows in zip(blocks, groups, strict=True)
        ]


class Outcome(NamedTuple):
    """A value for each probe. Distances are squared, and infinite where there is nothing to measure."""

    probes: np.ndarray  # Rows.
    ranks: np.ndarray  # At most max rank + 1; 0 for a probe without a mate.
    precisions: np.ndarray
    mate_distances: np.ndarray
    mates: np.ndarray  # Gallery rows, or −1.
    impostor_distances: np.ndarray
    impostors: np.ndarray

    @classmethod
    def merge(cls, parts: "list[Outcome]") -> "Outcome":
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0])
        return cls(*(column[order] for column in columns))


def by_fold(runner: Runner, search: Callable[[int], np.ndarray], folds: np.ndarray, label: str) -> np.ndarray:
    """A distance for each probe, from the search of its fold, which gives them in the probes' order."""
    used, distances = np.unique(folds), np.empty(len(folds))
    for number, found in zip(used, runner.side_by_side(search, used, label), strict=True):
        distances[folds == number] = found
    return distances


def _part(probes: CodeBlock, start: int, stop: int) -> CodeBlock:
    return CodeBlock(*(array[start:stop].copy() for array in probes))


def _outcome(probes: CodeBlock, mates: Mates, impostors: Impostors, max_rank: int) -> Outcome:
    ranks = np.where(mates.rows < 0, 0, 1 + np.minimum(impostors.subjects_ahead, max_rank))
    precisions = average_precision(mates.distances, impostors.ahead, max_rank)
    nearest = mates.distances[:, 0].copy()
    return Outcome(probes.rows, ranks, precisions, nearest, mates.rows, impostors.distances, impostors.rows)


class Searches:
    """The graphs for some probes against a gallery. No task holds more than a block of each."""

    def __init__(self, gallery: CodeSet, probes: CodeSet, match: str) -> None:
        groups = gallery.by_subject(_GALLERY_ROWS)
        same = (
            match == "nearest" and probes.codes is gallery.codes and np.array_equal(probes.rows, gallery.rows)
        )
        self._both = gallery if same else None
        self.references = [task(References.of, block, match) for block in gallery.blocks(groups)]
        self._probes = list(_probe_blocks(probes, gallery.people.labels[[group[0] for group in groups]]))
        self._seed = int(probes.rows[0])

    def outcome(self, max_rank: int) -> tuple[Delayed, Delayed]:
        """The Outcome, and the Histogram of genuine pairs."""
        both = self._both
        if both and min(max_rank, np.bincount(both.people.labels[both.rows]).max()) <= _PAIRED_MATES:
            searched = _each_pair_once(both, max_rank)
        else:
            searched = self._each_probe(max_rank)
        outcomes, genuine = [], []
        for probes, mates, impostors in searched:
            outcomes.append(
                task(_outcome, probes, mates, tree_reduce(labelled.merge_impostors, impostors), max_rank)
            )
            genuine.append(mates.pairs)
        return task(Outcome.merge, outcomes), tree_reduce(Histogram.merge, genuine)

    def _each_probe(self, max_rank: int) -> _Searched:
        for probes, home in self._probes:
            mates = task(labelled.find_mates, probes, self.references[home], max_rank)
            yield (
                probes,
                mates,
                [task(_impostors, probes, block, mates, max_rank) for block in self.references],
            )

    def nearest_impostors(self) -> Delayed:
        """For each probe, in the order of their rows: the squared distance to the nearest other subject."""
        parts = [
            task(
                _nearest,
                probes,
                tree_reduce(
                    labelled.merge_impostors, [task(_impostors, probes, r, None, 1) for r in self.references]
                ),
            )
            for probes, _ in self._probes
        ]
        return task(_by_row, parts)

    def nearest_mates(self) -> Delayed:
        """The same for the probe's own subject."""
        return self.outcome(1)[0].mate_distances

    def impostor_pairs(self, share: float) -> Delayed:
        parts = [
            task(labelled.impostor_pairs, probes, block, share, [self._seed, i, j])
            for i, (probes, _) in enumerate(self._probes)
            for j, block in enumerate(self.references)
        ]
        return tree_reduce(Histogram.merge, parts)

    def tables(self, runner: Runner) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Piece by piece: probes' rows, a gallery row for each subject, and the squared distances between."""
        references = runner.persist(self.references)
        for probes in runner.persist([probes for probes, _ in self._probes]):
            yield from runner.compute([task(_table, probes, block) for block in references])


def _each_pair_once(side: CodeSet, max_rank: int) -> _Searched:
    """For probes that are the gallery: two blocks meet in one task, which serves both."""
    blocks = side.blocks(side.by_subject(int(np.clip(len(side.rows) // 8 + 1, *_PAIRED_ROWS))))
    mates = [task(labelled.find_mates, b, task(References.of, b, "nearest"), max_rank) for b in blocks]
    within = [task(labelled.impostors_within, *own, max_rank) for own in zip(blocks, mates, strict=True)]
    found = {(i, i): part for i, part in enumerate(within)}
    for i, j in itertools.combinations(range(len(blocks)), 2):
        pair = task(labelled.impostors_between, *([of[i], of[j]] for of in (blocks, mates, within)), max_rank)
        found[i, j], found[j, i] = pair[0], pair[1]
    for i, block in enumerate(blocks):
        yield block, mates[i], [found[i, j] for j in range(len(blocks))]


def _probe_blocks(probes: CodeSet, first_labels: np.ndarray) -> Iterator[tuple[Delayed, int]]:
    """Blocks of probes, each with the one gallery block that holds its mates."""
    rows = probes.rows[np.argsort(probes.people.labels[probes.rows], kind="stable")]
    groups = np.split(rows, np.searchsorted(probes.people.labels[rows], first_labels[1:]))
    homes = [home for home, group in enumerate(groups) if len(group)]
    step = int(np.clip(len(rows) // 16, *_PROBE_ROWS))
    for home, block in zip(homes, probes.blocks([groups[home] for home in homes]), strict=True):
        for start in range(0, len(groups[home]), step):
            yield task(_part, block, start, start + step), home


def _impostors(probes: CodeBlock, references: References, mates: Mates | None, max_rank: int) -> Impostors:
    distances = mates.distances if mates else np.full((len(probes.rows), 1), np.inf)
    return labelled.find_impostors(probes, references, distances, max_rank)


def _nearest(probes: CodeBlock, impostors: Impostors) -> tuple[np.ndarray, np.ndarray]:
    return probes.rows, impostors.distances


def _by_row(parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    rows, distances = map(np.concatenate, zip(*parts, strict=True))
    return distances[np.argsort(rows)]


def _table(probes: CodeBlock, references: References) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    firsts = np.unique(references.labels, return_index=True)[1]
    return probes.rows, references.rows[firsts], labelled.subject_distances(probes, references)
