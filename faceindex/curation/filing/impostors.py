"""Each probe's nearest face of another subject on a shelf, within a reach.

An exact search measures every such pair. A screened one finds the looks whose centres are near one another,
and measures only their faces. A large subject's first piece stands for it there.
"""

import math
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from faceindex.curation.filing.looks import Looks, sort_into_looks
from faceindex.curation.filing.shelf import BLOCK_ROWS, Block, Nearest, Shelf
from faceindex.curation.graph.edges import Edges
from faceindex.curation.graph.neighbours import choose_search, neighbours
from faceindex.curation.graph.steps import Steps
from faceindex.execution.graphs import PASS_TASKS, shared, task, tree_reduce
from faceindex.execution.rows import Rows, rows_where
from faceindex.fitting.naming import number_pairs
from faceindex.search.labelled import CodeBlock
from faceindex.search.nearest import nearest_impostors, nearest_mates

_EXACT_PAIRS = 200_000**2  # Of faces, or of centres. So many take half a minute on two cores.
_EXACT_FACES = 1_000_000  # An exact search costs memory for every face, however few it meets.
_PROBE_ROWS = 16_384  # In a task of an exact search.
_NEAR_CENTRES = 8  # Itself, and its subject's other looks, count among them.
_SEARCHED_LOOKS = 4  # For each face.


def is_exact(asked: str, faces: int, pairs: int) -> bool:
    """Say whether to measure all these pairs of so many faces. `asked` is the value of `--search`."""
    if asked == "auto" and faces > _EXACT_FACES:
        return False
    return choose_search(asked, pairs, _EXACT_PAIRS) == "exact"


def exact_impostors(
    shelf: Shelf, reach: int, probes: np.ndarray, hidden: np.ndarray | None = None
) -> Nearest:
    """Search for these sorted positions. `hidden` says for every position whether it must not be found."""
    found = Nearest.none(len(probes))
    if not len(probes):
        return found
    step = max(_PROBE_ROWS, math.ceil(len(probes) / PASS_TASKS))
    spans = [slice(start, start + step) for start in range(0, len(probes), step)]
    groups = [probes[span] for span in spans]
    probe_blocks = shelf.runner.keep(shelf.gathered(groups, [shelf.subjects[group] for group in groups]))
    galleries = [
        (block, _hidden_in(hidden, span))
        for block, span in zip(shelf.blocks, shelf.spans, strict=True)
        if hidden is None or not hidden[span].all()
    ]
    if not galleries:
        return found

    def search(probe_block: Delayed) -> Delayed:
        parts = [task(_keys_in_block, probe_block, *gallery, reach) for gallery in galleries]
        return task(Nearest.of_keys, tree_reduce(_least_keys, parts))

    results = shelf.runner.stream(map(search, probe_blocks), "Searching", list(map(len, groups)))
    for span, part in zip(spans, results, strict=True):
        found.put(span, part)
    return found


class _Pairs(NamedTuple):
    """Of looks: whose faces search, and among whose."""

    probes: np.ndarray
    targets: np.ndarray

    def take(self, chosen: np.ndarray) -> _Pairs:
        return _Pairs(self.probes[chosen], self.targets[chosen])


@dataclass(frozen=True)
class Screen:
    """A shelf's looks, and which of them are near one another."""

    shelf: Shelf
    reach: int
    looks: np.ndarray  # At each position.
    first_looks: np.ndarray  # Of each block, and after the last the number of looks.
    held_looks: list[Delayed]  # The `Looks` of each block.
    pairs: _Pairs  # Sorted by probe, and then the nearest first.

    @classmethod
    def of(
        cls, shelf: Shelf, reach: int, diameter: float | None, steps: Steps, first_probe: int | None = None
    ) -> Screen:
        """Pair all the subjects' looks, or those from the subject `first_probe` on with those before it."""
        runner = shelf.runner
        sorted_blocks = [task(sort_into_looks, block, reach, diameter) for block in shelf.blocks]
        # Both halves are kept in one call, so that each block is sorted once.
        held = runner.keep([task(itemgetter(half), each) for half in (0, 1) for each in sorted_blocks])
        held_looks = held[: len(sorted_blocks)]
        held_centres = held[len(sorted_blocks) :]
        looks, counts = _joined(shelf, held_looks)
        centres = Rows(held_centres, counts, shelf.width, is_bytes=True)

        is_probe = looks.subjects >= (first_probe or 0)
        is_target = is_probe if first_probe is None else ~is_probe
        probes = rows_where(is_probe)
        gallery = rows_where(is_target & looks.is_first)  # Or a large subject's pieces would hide all else.
        search = choose_search("auto", len(probes) * len(gallery), _EXACT_PAIRS)
        graph = neighbours(runner, centres, probes, gallery, _NEAR_CENTRES, reach, search, steps)
        edges = Edges.join(runner.run(graph.parts))
        edges = edges.take(looks.subjects[edges.probes] != looks.subjects[edges.neighbours])
        if first_probe is None:  # A look that is found searches its finder too.
            edges = Edges.join([edges, Edges(edges.neighbours, edges.probes, edges.squared)])
        return cls(shelf, reach, looks.numbers, np.cumsum([0, *counts]), held_looks, _nearest_first(edges))

    def impostors(self, probes: np.ndarray, hidden: np.ndarray | None = None) -> Nearest:
        """Do what `exact_impostors` does, in the few looks that are nearest to each probe's own."""
        pairs = self.pairs
        if hidden is not None:
            is_visible = np.zeros(self.first_looks[-1], bool)
            is_visible[self.looks[~hidden]] = True
            pairs = pairs.take(is_visible[pairs.targets])
        ranks = np.arange(len(pairs.probes)) - np.searchsorted(pairs.probes, pairs.probes)

        found = Nearest.none(len(probes))
        for rank in range(_SEARCHED_LOOKS):
            ranked = pairs.take(ranks == rank)
            target_of_look = np.full(self.first_looks[-1], -1, np.int32)
            target_of_look[ranked.probes] = ranked.targets
            self._search_looks(probes, target_of_look[self.looks[probes]], hidden, found)
        return found

    def _search_looks(
        self, probes: np.ndarray, targets: np.ndarray, hidden: np.ndarray | None, found: Nearest
    ) -> None:
        """Search each probe's target look, unless that is −1, and put into `found` what is nearer."""
        shelf = self.shelf
        searching = rows_where(targets >= 0)
        if not len(searching):
            return
        searching = searching[np.argsort(targets[searching], kind="stable")]
        block_starts = np.searchsorted(targets[searching], self.first_looks)
        # A task has a group of probes, whose targets all lie in one block: its home.
        cuts = np.union1d(block_starts, np.arange(0, len(searching), BLOCK_ROWS))
        groups = np.split(searching, cuts[1:-1])
        homes = np.searchsorted(block_starts, cuts[:-1], "right") - 1

        first_looks = self.first_looks[homes].tolist()
        own_targets = [targets[group] - first for group, first in zip(groups, first_looks, strict=True)]
        probe_blocks = shelf.gathered([probes[group] for group in groups], own_targets)
        tasks = []
        for block, home in zip(probe_blocks, homes, strict=True):
            own_hidden = _hidden_in(hidden, shelf.spans[home])
            tasks.append(
                task(_nearest_in_looks, block, shelf.blocks[home], self.held_looks[home], own_hidden)
            )
        for group, part in zip(groups, shelf.runner.run(tasks), strict=True):
            is_nearer = (part.squared <= self.reach) & (part.squared < found.squared[group])
            found.put(group[is_nearer], part.take(is_nearer))


def _joined(shelf: Shelf, held_looks: list[Delayed]) -> tuple[Looks, list[int]]:
    """Fetch the blocks' looks, and number them through. Also return how many each block has."""
    numbers = np.empty(len(shelf), np.int32)
    subjects = []
    is_first = []
    count = 0
    for span, looks in shelf.each_block(held_looks, "Sorting into looks"):
        numbers[span] = looks.numbers + count
        count += len(looks.subjects)
        subjects.append(looks.subjects)
        is_first.append(looks.is_first)
    return Looks(numbers, np.concatenate(subjects), np.concatenate(is_first)), list(map(len, subjects))


def _nearest_first(edges: Edges) -> _Pairs:
    _, distinct = np.unique(number_pairs(edges.probes, edges.neighbours), return_index=True)
    edges = edges.take(distinct)
    order = np.argsort(number_pairs(edges.probes, edges.squared), kind="stable")
    return _Pairs(edges.probes[order], edges.neighbours[order])


def _hidden_in(hidden: np.ndarray | None, span: slice) -> Delayed | None:
    """Return the flags of one block for its tasks, if any is set."""
    return shared(hidden[span]) if hidden is not None and hidden[span].any() else None


def _visible(faces: CodeBlock, hidden: np.ndarray | None) -> CodeBlock:
    return faces if hidden is None else faces.take(~hidden)


def _keys_in_block(probes: CodeBlock, block: Block, hidden: np.ndarray | None, reach: int) -> np.ndarray:
    return nearest_impostors(probes, _visible(block.faces, hidden), reach)


def _least_keys(parts: list[np.ndarray]) -> np.ndarray:
    return np.min(parts, axis=0)


def _nearest_in_looks(probes: CodeBlock, block: Block, looks: Looks, hidden: np.ndarray | None) -> Nearest:
    """Return each probe's nearest face in the look that is its label."""
    faces = _visible(block.faces._replace(labels=looks.numbers), hidden)
    wanted = np.flatnonzero(np.isin(faces.labels, probes.labels))
    by_look = faces.take(wanted[np.argsort(faces.labels[wanted], kind="stable")])
    return Nearest.of_keys(nearest_mates(probes, by_look))
