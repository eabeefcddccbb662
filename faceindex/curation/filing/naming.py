"""Naming very many faces from very many others, by `query`'s rule, but among only the looks that are near."""

import numpy as np

from faceindex.curation.filing.impostors import Screen
from faceindex.curation.filing.shelf import BLOCK_ROWS, Block, Nearest, Shelf
from faceindex.curation.graph.steps import NOT_KEPT
from faceindex.curation.library import Library
from faceindex.execution.graphs import shared, task
from faceindex.execution.rows import rows_where
from faceindex.judging.judge import Judge
from faceindex.judging.naming import LabelledFaces
from faceindex.judging.standing import DISPUTED, DOUBTED, SOUND


def screened_deciding_rows(
    library: Library, judge: Judge, threshold: float, faces: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return the labelled row that names each of these sorted, unlabelled rows, or −1.

    Each of their `groups` is shelved as a subject, after the true ones.
    """
    shelf, first_group = _shelve(library, faces, groups)
    screen = Screen.of(shelf, int(threshold), library.strangers.diameter, NOT_KEPT, first_group)
    labelled = len(shelf) - len(faces)
    standing = _standings(shelf, judge, library.quality, labelled)

    deciding = np.full(len(shelf), -1, np.int32)
    is_pending = shelf.subjects >= first_group
    for wanted in (SOUND, DISPUTED):
        probes = rows_where(is_pending)
        found = screen.impostors(probes, hidden=standing != wanted)
        is_named = _within_reach(judge, threshold, library.quality, shelf, probes, found)
        deciding[probes[is_named]] = shelf.rows[found.positions[is_named]]
        is_pending[probes[is_named]] = False
    return deciding[labelled:][np.argsort(shelf.rows[labelled:])]


def _shelve(library: Library, faces: np.ndarray, groups: np.ndarray) -> tuple[Shelf, int]:
    identities = library.identities
    first_group = int(identities.subjects.max()) + 1
    subjects = identities.subjects.copy()
    subjects[faces] = first_group + groups
    rows = rows_where(subjects >= 0)
    subjects = subjects[rows]
    return Shelf.of(library.runner, library.codes, rows, subjects, identities.duplicates), first_group


def _standings(shelf: Shelf, judge: Judge, quality: np.ndarray, labelled: int) -> np.ndarray:
    """Return the standing at each position. Only the first so many are `labelled`, and can give a name."""
    sent_judge = shared(judge)
    spans = [slice(span.start, min(span.stop, labelled)) for span in shelf.spans if span.start < labelled]
    standing = np.full(len(shelf), DOUBTED, np.int8)
    tasks = [
        task(_standings_in, block, sent_judge, quality[shelf.rows[span]])
        for block, span in zip(shelf.blocks, spans, strict=False)
    ]
    standing[:labelled] = np.concatenate(shelf.runner.run(tasks))
    return standing


def _standings_in(block: Block, judge: Judge, quality: np.ndarray) -> np.ndarray:
    """Return the standing of the block's first faces, which have this quality."""
    faces = block.by_piece.slice(0, len(quality))
    return LabelledFaces(judge, faces.codes, faces.labels, quality).standings(np.arange(len(quality)))


def _within_reach(
    judge: Judge, threshold: float, quality: np.ndarray, shelf: Shelf, probes: np.ndarray, found: Nearest
) -> np.ndarray:
    """Say whether each probe has found a face that is near enough, for the quality of the two."""
    is_near = found.positions >= 0
    near = rows_where(is_near)
    for batch in np.split(near, range(BLOCK_ROWS, len(near), BLOCK_ROWS)):
        ones = judge.of_index(quality[shelf.rows[probes[batch]]])
        others = judge.of_index(quality[shelf.rows[found.positions[batch]]])
        is_near[batch] = found.squared[batch] <= judge.reach(threshold, ones, others)
    return is_near
